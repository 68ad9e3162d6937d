"""Request messages and their parts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from typing_extensions import NotRequired, Required, TypedDict

# Only Iterable[Any] is assignable both to and from every SDK version's nested types. At run time
# it is a list, because Pydantic would turn an Iterable into a one-shot iterator.
if TYPE_CHECKING:
    Items: TypeAlias = Iterable[Any]
else:
    Items = list[Any]


class CacheBreakpoint(TypedDict):
    """Marks the end of a prefix that the provider should cache."""

    mode: Literal["explicit"]
    ttl: NotRequired[Literal["30m", "12h"]]


class _Cacheable(TypedDict, total=False):
    prompt_cache_breakpoint: CacheBreakpoint


class TextPartParam(_Cacheable):
    """Text within a list of content parts."""

    type: Literal["text"]
    text: str


class ImageURL(TypedDict):
    """A web URL or a data URL."""

    url: str
    detail: NotRequired[Literal["auto", "low", "high", "original"]]


class ImagePartParam(_Cacheable):
    """An image in a user message."""

    type: Literal["image_url"]
    image_url: ImageURL


class InputAudio(TypedDict):
    """Bare base64, not a data URL."""

    data: str
    format: Literal["wav", "mp3"]


class AudioPartParam(_Cacheable):
    """Sound in a user message."""

    type: Literal["input_audio"]
    input_audio: InputAudio


class File(TypedDict, total=False):
    """A data URL with its file name, or the id of an upload."""

    file_data: str
    file_id: str
    filename: str


class FilePartParam(_Cacheable):
    """A document in a user message."""

    type: Literal["file"]
    file: File


class RefusalPartParam(TypedDict):
    """A refusal in an assistant message."""

    type: Literal["refusal"]
    refusal: str


class FunctionCall(TypedDict):
    """`arguments` is the text that the model wrote, and may not be JSON."""

    name: str
    arguments: str


class FunctionToolCallParam(TypedDict):
    """A call of a function tool."""

    id: str
    type: Literal["function"]
    function: FunctionCall


class CustomCall(TypedDict):
    """`input` is free text."""

    name: str
    input: str


class CustomToolCallParam(TypedDict):
    """A call of a custom tool."""

    id: str
    type: Literal["custom"]
    custom: CustomCall


class AudioReference(TypedDict):
    """Points to an earlier spoken reply."""

    id: str


class SystemMessageParam(TypedDict):
    """Instructions for the model."""

    role: Literal["system"]
    content: str | Items
    name: NotRequired[str]


class DeveloperMessageParam(TypedDict):
    """Instructions, in the role that reasoning models use."""

    role: Literal["developer"]
    content: str | Items
    name: NotRequired[str]


class UserMessageParam(TypedDict):
    """Text, or a list of text and media parts."""

    role: Literal["user"]
    content: str | Items
    name: NotRequired[str]


class AssistantMessageParam(TypedDict, total=False):
    """A model's turn. `content` may be null or absent beside calls."""

    role: Required[Literal["assistant"]]
    content: str | Items | None
    name: str
    refusal: str | None
    tool_calls: Items
    audio: AudioReference | None
    function_call: FunctionCall | None


class VendorAssistantMessageParam(AssistantMessageParam, total=False):
    """An assistant message with the keys that other servers and our converters add."""

    reasoning: str | None
    reasoning_content: str | None
    reasoning_details: Items
    extra_content: dict[str, Any]
    provider_data: dict[str, Any]


class ToolMessageParam(TypedDict):
    """The result of one call."""

    role: Literal["tool"]
    tool_call_id: str
    content: str | Items


class FunctionMessageParam(TypedDict):
    """The result of a deprecated `function_call`."""

    role: Literal["function"]
    name: str
    content: str | None


ContentPartParam: TypeAlias = (
    TextPartParam | ImagePartParam | AudioPartParam | FilePartParam | RefusalPartParam
)
ToolCallParam: TypeAlias = FunctionToolCallParam | CustomToolCallParam
MessageParam: TypeAlias = (
    SystemMessageParam
    | DeveloperMessageParam
    | UserMessageParam
    | AssistantMessageParam
    | VendorAssistantMessageParam
    | ToolMessageParam
    | FunctionMessageParam
)
