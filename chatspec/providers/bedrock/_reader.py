"""Converse requests and responses to Chat data. A block is an object with one key, its kind."""

from __future__ import annotations

from collections.abc import Mapping

from chatspec._core.chat import ChatMessage, ChatPart, Role
from chatspec._core.json_data import Json, decode, encode
from chatspec._core.provider_data import ProviderData, attach
from chatspec.providers._raw import at, listed, other_keys
from chatspec.providers._reading import (
    ChatOption,
    function_tool,
    inline_part,
    keywords,
    named_choice,
    native,
    native_part,
    schema_format,
    simplest,
    text_part,
    tool_message,
)
from chatspec.providers._replies import (
    ReadCompletion,
    Reply,
    StopReasons,
    Thread,
    completion,
    usage,
)
from chatspec.providers.bedrock._media import MEDIA_TYPES
from chatspec.types import Usage

_PROVIDER = "bedrock"
_STOP_REASONS = StopReasons(
    _PROVIDER,
    in_chat={
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "guardrail_intervened": "content_filter",
        "content_filtered": "content_filter",
    },
    failed=("malformed_model_output", "malformed_tool_use"),
)


def is_server_run(use: Mapping[str, object]) -> bool:
    """Tell a call that the server has made itself."""
    return use.get("type") == "server_tool_use"


def read_request(body: Json) -> Json:
    """Return the keyword arguments of `to_request` for a body."""
    thread = Thread(_PROVIDER)
    if body.get("system"):
        with at("system"):
            thread.add({"role": "system", "content": simplest(_parts(body["system"]))})
    for index, message in enumerate(listed(body, "messages")):
        with at("messages", index):
            if message["role"] == "assistant":
                _read_blocks(listed(message, "content"), thread.reply())
            else:
                thread.add(*_user_messages(message["role"], listed(message, "content")))
    config = body.get("toolConfig") or {}
    return keywords(
        thread.messages(),
        tools=[_tool(tool) for tool in config.get("tools") or ()],
        tool_choice=_tool_choice(config.get("toolChoice")),
        response_format=_format(body.get("outputConfig") or {}),
    )


def _tool(tool: Json) -> ChatOption:
    if "toolSpec" not in tool:
        return native(_PROVIDER, tool)
    spec = tool["toolSpec"]
    return function_tool(_PROVIDER, spec, spec["inputSchema"]["json"], "inputSchema")


def _tool_choice(chosen: Json | None) -> str | ChatOption | None:
    if not chosen:
        return None
    if "tool" in chosen:
        return named_choice(chosen["tool"]["name"])
    return "required" if "any" in chosen else "auto"


def _format(config: Json) -> ChatOption | None:
    if "textFormat" not in config:
        return None
    given = config["textFormat"]["structure"]["jsonSchema"]
    return schema_format(_PROVIDER, {**given, "schema": decode(given["schema"]), "strict": True})


def _user_messages(role: Role, blocks: list[Json]) -> list[ChatMessage]:
    results: list[ChatMessage] = []
    others: list[Json] = []
    for block in blocks:
        follows_a_result = bool(results) and not others
        if "toolResult" in block:
            results.append(_result(block["toolResult"]))
        elif "cachePoint" in block and follows_a_result:
            attach(results[-1], _PROVIDER, {"cache_point": block["cachePoint"]})
        else:
            others.append(block)
    if results and not others:
        return results
    said: ChatMessage = {"role": role, "content": simplest(_parts(others))}
    return [*results, attach(said, _PROVIDER, {"joined": bool(results)})]


def _result(given: Json) -> ChatMessage:
    content = simplest(_parts(given.get("content") or []))
    data: ProviderData = {
        "extra": other_keys(given, "toolUseId", "content"),
        "is_error": given.get("status") == "error",
        "own": isinstance(content, list),  # So that its media stay in it.
    }
    return attach(tool_message(given["toolUseId"], content), _PROVIDER, data)


def _parts(blocks: list[Json]) -> list[ChatPart]:
    """A cache point is a block after what it marks. In Chat, the mark is on the part."""
    parts: list[ChatPart] = []
    for block in blocks:
        if "cachePoint" in block and parts and parts[-1]["type"] != "native":
            parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
            attach(parts[-1], _PROVIDER, {"cache_point": block["cachePoint"]})
        else:
            parts.append(_part(block))
    return parts


def _part(block: Json) -> ChatPart:
    if "text" in block:
        return text_part(block["text"])
    if "json" in block:
        return attach(text_part(encode(block["json"]).decode()), _PROVIDER, {"object": True})
    kind = next((kind for kind in MEDIA_TYPES if kind in block), None)
    if kind is not None:
        body = block[kind]
        media_type = MEDIA_TYPES[kind].get(body.get("format"))
        data = body["source"].get("bytes")
        if media_type and isinstance(data, str):
            part = inline_part(media_type, data, body.get("name"))
            extra = other_keys(body, "format", "name", "source")
            return attach(part, _PROVIDER, {"extra": extra, "media_type": media_type})
    return native_part(_PROVIDER, block)


def _read_blocks(blocks: list[Json], reply: Reply) -> None:
    for block in blocks:
        if "text" in block:
            reply.text(block["text"])
        elif "citationsContent" in block:
            _read_cited(block["citationsContent"], reply)
        elif "toolUse" in block and not is_server_run(block["toolUse"]):
            use = block["toolUse"]
            extra = other_keys(use, "toolUseId", "name", "input")
            reply.call(use["toolUseId"], use["name"], use.get("input"), extra=extra)
        else:
            if "toolUse" in block:
                reply.set_apart()
            is_media = not block.keys().isdisjoint(MEDIA_TYPES)
            reply.block(block, is_content=is_media)


def _read_cited(cited: Json, reply: Reply) -> None:
    text = "".join(piece["text"] for piece in cited.get("content") or ())
    citations = cited.get("citations") or []
    start = reply.text(text, extra={"citations": citations})
    for citation in citations:
        url = citation.get("location", {}).get("web", {}).get("url")
        if url:
            reply.cite(url, citation.get("title"), start, reply.length)


def read_reply(response: Json) -> ReadCompletion:
    """Return a response as a Chat completion."""
    reply = Reply(_PROVIDER)
    with at("output", "message"):
        _read_blocks(listed(response["output"]["message"], "content"), reply)
    extra = other_keys(response, "output", "stopReason", "ResponseMetadata")
    return completion(
        [_STOP_REASONS.choice(reply, response.get("stopReason"))],
        reply_id=response.get("ResponseMetadata", {}).get("RequestId"),
        used=_usage(response.get("usage") or {}),
        data={"provider": _PROVIDER, "extra": extra},
    )


def _usage(counts: Json) -> Usage | None:
    cached, written = counts.get("cacheReadInputTokens"), counts.get("cacheWriteInputTokens")
    prompt = [counts.get("inputTokens"), cached, written]
    return usage(prompt, [counts.get("outputTokens")], cached=cached, written=written)
