"""Messages as Pydantic models, for people who like attributes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Generic, Literal, TypeAlias, cast

from pydantic import Field, field_validator
from typing_extensions import TypeVar

from chatspec._core.chat import ChatMessage, Role
from chatspec._core.content import reasoning_of, text_of
from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.packing import FactsByPosition, MessagesLike, pack
from chatspec._core.replies import ReplyFacts
from chatspec.errors import ToolCallError
from chatspec.models._base import WireModel, viewer
from chatspec.models._parts import Part, parts_in

T = TypeVar("T", default=Any)
Content: TypeAlias = str | Iterable[object]

_ABSENT: Any = object()
"""The default of an argument whose key stays out of the message. None would be a null."""

# Packing calls this for every model, and a method is slow to find on a class with __getattr__.
_wire_of = WireModel.__chatspec_wire__


def _given(**fields: object) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value is not _ABSENT}


class Function(WireModel):
    """The name and raw arguments of a function call."""

    name: str
    arguments: str


class Custom(WireModel):
    """The name and input of a custom call."""

    name: str
    input: str


class ToolCall(WireModel):
    """One call. Build it from its wire fields, or as `ToolCall(id, name, arguments)`."""

    id: str
    type: Literal["function", "custom"]
    function: Function | None = None
    custom: Custom | None = None

    def __init__(
        self, /, id: str = _ABSENT, name: str = _ABSENT, arguments: object = "{}", **fields: object
    ) -> None:
        has_body = "function" in fields or "custom" in fields
        if name is not _ABSENT and not has_body:
            if not isinstance(arguments, str):
                arguments = encode(copy_json(arguments)).decode()
            fields["function"] = {"name": name, "arguments": arguments}
        fields.setdefault("type", "function" if "function" in fields else "custom")
        super().__init__(**_given(id=id), **fields)

    @property
    def name(self) -> str:
        """The tool's name."""
        return str(getattr(self, self.type).name)

    @property
    def raw_arguments(self) -> str:
        """The arguments as the model wrote them, or a custom call's input."""
        body = getattr(self, self.type)
        return str(body.arguments if self.type == "function" else body.input)

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments, parsed. Raises `ToolCallError` if they are not a JSON object."""
        from chatspec.schema._slips import read_object

        arguments = read_object(self.raw_arguments)
        if arguments is None:
            raise ToolCallError(f"The arguments for {self.name} are not a JSON object.")
        return arguments

    def __chatspec_wire__(self) -> Json:
        """Unwrap the usual body too, for speed. Packing unwraps any other model that it meets."""
        wire = _wire_of(self).copy()
        body = wire.get("function")
        if type(body) is Function:
            wire["function"] = _wire_of(body)
        return wire


_wire_of_call = ToolCall.__chatspec_wire__


class Message(WireModel):
    """A message of any role. Messages are equal when they pack to the same dict."""

    role: Role
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None

    def __init__(
        self, /, role: Role = _ABSENT, content: Content | None = _ABSENT, **fields: object
    ) -> None:
        super().__init__(**_given(role=role, content=content), **fields)

    @field_validator("content", mode="before")
    @classmethod
    def _own_copy(cls, content: object) -> object:
        return content if type(content) is str else copy_json(content)

    @property
    def text(self) -> str:
        """The text parts, joined."""
        return text_of(cast(ChatMessage, self.__dict__))

    @property
    def reasoning(self) -> str:
        """The readable reasoning, whichever key or block the provider put it in."""
        return reasoning_of(cast(ChatMessage, _wire_of(self)))

    @property
    def parts(self) -> list[Part]:
        """The reasoning, text, media and calls, in order."""
        return parts_in(pack(self)[0])


class SystemMessage(Message):
    """Instructions for the model."""

    role: Literal["system"]
    content: str | list[dict[str, Any]]

    def __init__(
        self, /, content: Content = _ABSENT, *, role: Role = "system", **fields: object
    ) -> None:
        super().__init__(role, content, **fields)


class DeveloperMessage(Message):
    """Instructions, in the role that reasoning models use."""

    role: Literal["developer"]
    content: str | list[dict[str, Any]]

    def __init__(
        self, /, content: Content = _ABSENT, *, role: Role = "developer", **fields: object
    ) -> None:
        super().__init__(role, content, **fields)


class UserMessage(Message):
    """Text, or a list of text and media parts."""

    role: Literal["user"]
    content: str | list[dict[str, Any]]

    def __init__(
        self, /, content: Content = _ABSENT, *, role: Role = "user", **fields: object
    ) -> None:
        super().__init__(role, content, **fields)


class ToolMessage(Message):
    """The result of a call. `name` is for your own use: `State.window` does not send it."""

    role: Literal["tool"]
    content: str | list[dict[str, Any]]
    tool_call_id: str

    def __init__(
        self,
        /,
        tool_call_id: str = _ABSENT,
        name: str | None = _ABSENT,
        content: Content = _ABSENT,
        *,
        role: Role = "tool",
        **fields: object,
    ) -> None:
        super().__init__(role, content, **_given(tool_call_id=tool_call_id, name=name), **fields)


class AssistantMessage(Message):
    """A model's turn."""

    __slots__ = ("_facts",)

    role: Literal["assistant"]
    tool_calls: list[ToolCall] | None = None
    refusal: str | None = None
    audio: dict[str, Any] | None = None
    function_call: dict[str, Any] | None = None

    def __init__(
        self,
        /,
        content: Content | None = _ABSENT,
        tool_calls: Iterable[object] | None = _ABSENT,
        *,
        role: Role = "assistant",
        **fields: object,
    ) -> None:
        if tool_calls is not _ABSENT:
            fields["tool_calls"] = copy_json(tool_calls)
        super().__init__(role, content, **fields)

    def __chatspec_wire__(self) -> Json:
        wire = _wire_of(self)
        calls = wire.get("tool_calls")
        if not calls:
            return wire
        wire = wire.copy()
        wire["tool_calls"] = plain_calls = []
        for call in calls:  # Nothing checks what a user appends to the list, until it is packed.
            plain_calls.append(_wire_of_call(call) if type(call) is ToolCall else call)
        return wire

    def __chatspec_facts__(self) -> ReplyFacts | None:
        """Return what the completion said about this message, if it came from one."""
        try:
            facts: ReplyFacts = _FACTS_SLOT.__get__(self)
        except AttributeError:
            return None
        return facts

    def run_tool_calls(
        self, tools: Iterable[object], *, context: object = None
    ) -> list[ToolMessage]:
        """Run this message's calls with a `Toolbox` or a list of tools, and return the results."""
        from chatspec.tools._toolbox import as_toolbox

        answers = as_toolbox(tools).run(self, context=context)
        return [
            ToolMessage(call.id, call.name, answer["content"])
            for call, answer in zip(self.tool_calls or (), answers, strict=True)
        ]


# The slot is used directly, past the model's own `__getattr__` and `__setattr__`.
_FACTS_SLOT = vars(AssistantMessage)["_facts"]


def attach_facts(message: Message, facts: ReplyFacts) -> None:
    """Keep a completion's facts beside its message, for `State` and `Toolbox` to read."""
    if isinstance(message, AssistantMessage):
        _FACTS_SLOT.__set__(message, facts)


class FormattedAssistantMessage(AssistantMessage, Generic[T]):
    """A reply with its parsed answer in `formatted`, which is not packed."""

    formatted: T = Field(exclude=True)

    def __init__(
        self, /, content: Content | None = _ABSENT, *, formatted: T, **fields: Any
    ) -> None:
        super().__init__(content, formatted=formatted, **fields)

    def __chatspec_wire__(self) -> Json:
        wire = super().__chatspec_wire__()
        return {key: value for key, value in wire.items() if key != "formatted"}


_VIEWERS = {
    "system": viewer(SystemMessage),
    "developer": viewer(DeveloperMessage),
    "user": viewer(UserMessage),
    "assistant": viewer(AssistantMessage),
    "tool": viewer(ToolMessage),
    "function": viewer(Message),
}
_BODY_VIEWERS = {"function": viewer(Function), "custom": viewer(Custom)}
_view_call = viewer(ToolCall)


def unpack_messages(messages: MessagesLike) -> list[Message]:
    """Return one message or many, in any accepted form, as validated models.

    >>> unpack_messages({"role": "user", "content": "Hi"})
    [UserMessage(role='user', content='Hi')]
    """
    models = []
    facts: FactsByPosition = {}
    for message in pack(messages, facts=facts):
        calls = message.get("tool_calls")
        if calls:
            _view_in_place(calls)
        models.append(_VIEWERS[message["role"]](message))
    for position, known in facts.items():
        attach_facts(models[position], known)
    return models


def _view_in_place(calls: list[Any]) -> None:
    """Replace each validated call with its model."""
    for index, call in enumerate(calls):
        kind = call["type"]
        call[kind] = _BODY_VIEWERS[kind](call[kind])
        calls[index] = _view_call(call)
