"""What each OpenAI-compatible server takes. docs/providers.md gives the same in words.

It is outside `chat/` because every `Format` names `Server`, and `chat/` imports `Format`.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from chatspec.errors import UsageError
from chatspec.thread._tokens import Overheads

_ANY_TEMPLATE = Overheads(request=170, tools=420)
_LISTS = ("reply_keys", "call_keys", "parts", "part_keys", "file_types", "system_after")


@dataclass(frozen=True)
class Server:
    """The quirks of one Chat Completions server. The defaults are what nearly all of them take."""

    name: str
    """What errors call it."""
    reply_keys: Collection[str] = ("name",)
    """The keys of an assistant message that it takes, beside the role, content and calls."""
    call_keys: Collection[str] = ()
    """The keys of a call that it takes, beside Chat's own."""
    parts: Collection[str] = ("image_url",)
    """The types of content part that it takes, beside text."""
    part_keys: Collection[str] = ()
    """The keys of a part that it takes, beside the part's own, such as `cache_control`."""
    file_types: Collection[str] | None = None
    """The media types that an inline file may have. None allows all but sound and video."""
    file_urls: bool = False
    """A file part may hold a web URL, sound or video."""
    flat_files: bool = False
    """Files go as `document_url` parts, and a `file_id` with no object around it."""
    flat_media: bool = False
    """An image or audio part may hold a bare string."""
    flat_text: bool = False
    """Content that is all text must be one string."""
    developer_role: bool = False
    system_after: Collection[str] = ("user", "assistant", "tool", "system")
    """The roles that a late system message may follow. Elsewhere it becomes marked user text."""
    alternates: bool = False
    """Neighbours of one role are merged."""
    reply_after_results: bool = False
    """A short reply goes between results and a user message."""
    prefill_key: str | None = None
    """A final assistant message needs this key set, and no other may have it."""
    id_pattern: str = r"(?s).{1,40}"
    made_id_length: int | None = None
    """The ids that we make have this many letters and digits."""
    reasoning_key: str | None = None
    """Reasoning from either usual key goes back under this one."""
    calls_need_reasoning: bool = False
    """A reply with calls must have `reasoning_content`, even if that is empty."""
    calls_need_signature: bool = False
    """A reply's first call must have a thought signature, or the placeholder for one."""
    custom_tools: bool = False
    strict: bool = True
    needs_parameters: bool = False
    allowed_tools: bool = False
    """It has that kind of tool choice. Otherwise the other tools are left out."""
    json_schema: bool = True
    max_bytes: int | None = 50_000_000
    overheads: Overheads = _ANY_TEMPLATE
    """The tokens that its chat template adds."""
    takes_anything: bool = False
    """No key or part is left out for being unknown."""

    def __post_init__(self) -> None:
        for field in _LISTS:
            names = getattr(self, field)
            if isinstance(names, str):
                raise UsageError(f"{field} must be a list of names; got {names!r}.")
            if names is not None:
                object.__setattr__(self, field, tuple(names))  # So that it can be hashed.


ANY_SERVER = Server(
    "Chat Completions",
    developer_role=True,
    custom_tools=True,
    allowed_tools=True,
    flat_media=True,
    takes_anything=True,
)

_KNOWN = (
    Server(
        "openai",
        reply_keys=("name", "refusal", "audio", "function_call"),
        parts=("image_url", "input_audio", "file", "refusal"),
        part_keys=("prompt_cache_breakpoint",),
        file_types=("application/pdf",),
        developer_role=True,
        custom_tools=True,
        allowed_tools=True,
        overheads=Overheads(),
    ),
    Server(
        "groq",
        reply_keys=("name", "reasoning", "function_call"),
        parts=("image_url", "document"),
        flat_text=True,
    ),
    Server(
        "mistral",
        reply_keys=(),
        parts=("image_url", "input_audio", "file", "document_url", "reference", "thinking"),
        part_keys=("document_name", "reference_ids", "signature", "closed"),
        flat_files=True,
        flat_media=True,
        system_after=("user", "system"),
        reply_after_results=True,
        prefill_key="prefix",
        id_pattern=r"[A-Za-z0-9]{9}",
        made_id_length=9,
        needs_parameters=True,
    ),
    Server(
        "deepseek",
        reply_keys=("name", "reasoning_content", "prefix"),
        flat_text=True,
        calls_need_reasoning=True,
        json_schema=False,
    ),
    Server(
        "openrouter",
        reply_keys=("name", "refusal", "reasoning", "reasoning_details", "images"),
        parts=("image_url", "input_audio", "file", "video_url"),
        part_keys=("prompt_cache_breakpoint", "cache_control"),
        file_urls=True,
        developer_role=True,
        custom_tools=True,
    ),
    Server("ollama", reply_keys=("name", "reasoning"), strict=False),
    Server(
        "vllm",
        reply_keys=("name", "reasoning"),
        parts=("image_url", "input_audio", "audio_url", "video_url"),
        system_after=(),
        alternates=True,
        reasoning_key="reasoning",
    ),
    Server(
        "gemini",
        reply_keys=("name", "extra_content"),
        call_keys=("extra_content",),
        parts=("image_url", "input_audio"),
        calls_need_signature=True,
        max_bytes=20_000_000,
    ),
)
SERVERS = {server.name: server for server in _KNOWN}
