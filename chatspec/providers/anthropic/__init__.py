"""Anthropic's Messages API. Thinking that was written for another prefix is left out."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from chatspec._core.blocks import needs_binding
from chatspec._core.json_data import Json
from chatspec._core.provider_data import Binding, data_of
from chatspec.providers._binding import bind_to_prefix, tools_digest
from chatspec.providers._format import Format, call_with_keywords
from chatspec.providers._rules import Rules
from chatspec.providers.anthropic import _reader as reader
from chatspec.providers.anthropic._events import AnthropicEvents
from chatspec.providers.anthropic._prefix import SentPrefix
from chatspec.providers.anthropic._schemas import PROPERTY_PATTERN, STRICT
from chatspec.providers.anthropic._writer import write
from chatspec.thread._tokens import Overheads

__all__ = ["FORMAT", "adapt", "from_request", "from_response", "to_chunks", "to_request"]

_CHAT_PARTS = ("image_url", "input_audio", "file", "refusal", "native")
_CHAT_TOOL_KEYS = frozenset(("function", "parameters", "provider_data"))


def _read_request(body: Json) -> Mapping[str, object]:
    """The thinking in a request was written for that request's own turns and tools."""
    found = reader.read_request(body)
    if any(map(needs_binding, found["messages"])):
        # The digest is of the tools as we would send them, and any message will do to get those.
        tools = _body_of({**found, "messages": ["-"]}).get("tools", ())
        bind_to_prefix(found["messages"], "", tools_digest(tools))
    return found


def _binding_of(sent: Json) -> Binding:
    """Return a request's digests. It is a body, or the keyword arguments of `to_request`."""
    body = sent if _is_body(sent) else _body_of(sent)
    prefix = SentPrefix(body.get("system") or ()).digest(body["messages"])
    return {"sent": prefix, "tools": tools_digest(body.get("tools") or ())}


def _body_of(keywords: Json) -> Json:
    options: Json = {key: keywords.get(key) for key in ("tools", "tool_choice")}
    return to_request(keywords["messages"], on_loss="drop", **options)


def _is_body(sent: Json) -> bool:
    """Tell a request body from the keyword arguments of `to_request`. Both have `messages`.

    Anything of Chat's shows that it is no body. So does a string as a turn's content, which we
    never write, unless `system` or a `tool_result` shows a body that was written by hand.
    """
    tools, messages = sent.get("tools") or [], sent["messages"]
    if type(tools) is not list or type(messages) is not list:
        return False
    if not all(type(tool) is dict and _CHAT_TOOL_KEYS.isdisjoint(tool) for tool in tools):
        return False
    has_string_content = False
    block_types = set()
    for position, message in enumerate(messages):
        if type(message) is not dict or "tool_calls" in message or "provider_data" in message:
            return False
        is_late_system = message["role"] == "system" and position > 0
        if is_late_system:
            continue
        content = message.get("content")
        if message["role"] not in ("user", "assistant") or type(content) not in (str, list):
            return False
        if type(content) is str:
            has_string_content = True
            continue
        for block in message["content"]:
            if type(block) is not dict or block["type"] in _CHAT_PARTS:
                return False
            block_types.add(block["type"])
    return not has_string_content or "system" in sent or "tool_result" in block_types


def _call(create: Callable[..., object], body: Json, params: Json) -> Callable[[], object]:
    """Code that waits for a result needs its container's id, beside the caller's settings."""
    if "container" in body and "container" in params:
        given = params["container"] or body["container"]
        if isinstance(given, Mapping) and not given.get("id"):
            given = {**given, "id": body["container"]}
        params = {**params, "container": given}
    return call_with_keywords(create, body, params)


FORMAT = Format(
    "anthropic",
    write,
    reader.read_reply,
    Rules(
        id_pattern=r"[A-Za-z0-9_-]+",
        system_after=(),
        fits_in_result=lambda part, result: not data_of(result).get("is_error"),
        strict_dialect=STRICT,
        property_pattern=PROPERTY_PATTERN,
        max_bytes=32_000_000,
        overheads=Overheads(request=200, tools=420),
    ),
    _read_request,
    AnthropicEvents,
    _call,
    title="Anthropic",
    binding_of=_binding_of,
)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
