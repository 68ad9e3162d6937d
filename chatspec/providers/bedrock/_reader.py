"""Converse requests and responses to Chat data. A block is an object with one key, its kind."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from chatspec._core.json_data import MAX_DEPTH, Json, decode, encode
from chatspec._core.provider_data import attach
from chatspec.providers._raw import at, listed, other_keys, plain
from chatspec.providers._reading import (
    function_tool,
    inline_part,
    keywords,
    named_choice,
    native,
    schema_format,
    simplest,
)
from chatspec.providers._replies import Reply, StopReasons, Thread, completion, usage
from chatspec.providers.bedrock._media import MEDIA_TYPES

_PROVIDER = "bedrock"
_STOP_REASONS = StopReasons(
    _PROVIDER,
    {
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


def with_base64(value: Any) -> Json:
    """Return boto3's data, or the REST API's, as the REST API's."""
    return plain(_encoded(value, MAX_DEPTH))


def _encoded(value: Any, room: int) -> Any:
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if room and isinstance(value, Mapping):
        return {key: _encoded(item, room - 1) for key, item in value.items()}
    if room and isinstance(value, list):
        return [_encoded(item, room - 1) for item in value]
    return value


def is_server_run(use: Json) -> bool:
    """Tell a call that the server has made itself."""
    return use.get("type") == "server_tool_use"


def read_request(body: Json) -> Json:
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
        tool_choice=_choice(config.get("toolChoice")),
        response_format=_format(body.get("outputConfig") or {}),
    )


def _tool(tool: Json) -> Json:
    if "toolSpec" not in tool:
        return native(_PROVIDER, tool)
    spec = tool["toolSpec"]
    return function_tool(_PROVIDER, spec, spec["inputSchema"]["json"], "inputSchema")


def _choice(chosen: Json | None) -> Any:
    if not chosen:
        return None
    if "tool" in chosen:
        return named_choice(chosen["tool"]["name"])
    return "required" if "any" in chosen else "auto"


def _format(config: Json) -> Json | None:
    if "textFormat" not in config:
        return None
    given = config["textFormat"]["structure"]["jsonSchema"]
    return schema_format(_PROVIDER, {**given, "schema": decode(given["schema"]), "strict": True})


def _user_messages(role: str, blocks: list[Json]) -> list[Json]:
    messages: list[Json] = []
    others: list[Json] = []
    for block in blocks:
        if "toolResult" in block:
            messages.append(_result(block["toolResult"]))
        elif "cachePoint" in block and messages and not others:
            attach(messages[-1], _PROVIDER, {"cache_point": block["cachePoint"]})
        else:
            others.append(block)
    if others or not messages:
        said = {"role": role, "content": simplest(_parts(others))}
        messages.append(attach(said, _PROVIDER, {"joined": bool(messages)}))
    return messages


def _result(given: Json) -> Json:
    content = simplest(_parts(given.get("content") or []))
    message = {"role": "tool", "tool_call_id": given["toolUseId"], "content": content}
    extra = other_keys(given, "toolUseId", "content")
    has_failed, has_media = given.get("status") == "error", isinstance(content, list)
    return attach(message, _PROVIDER, {"extra": extra, "is_error": has_failed, "own": has_media})


def _parts(blocks: list[Json]) -> list[Json]:
    parts: list[Json] = []
    for block in blocks:
        if "cachePoint" in block and parts and parts[-1]["type"] != "native":
            parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
            attach(parts[-1], _PROVIDER, {"cache_point": block["cachePoint"]})
        else:
            parts.append(_part(block))
    return parts


def _part(block: Json) -> Json:
    if "text" in block:
        return {"type": "text", "text": block["text"]}
    if "json" in block:
        part = {"type": "text", "text": encode(block["json"]).decode()}
        return attach(part, _PROVIDER, {"object": True})
    for kind in block.keys() & MEDIA_TYPES.keys():
        body = block[kind]
        media_type, data = MEDIA_TYPES[kind].get(body.get("format")), body["source"].get("bytes")
        if media_type and isinstance(data, str):
            part = inline_part(media_type, data, body.get("name"))
            extra = other_keys(body, "format", "name", "source")
            return attach(part, _PROVIDER, {"extra": extra, "media_type": media_type})
    return native(_PROVIDER, block)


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
            reply.block(block, is_content=not block.keys().isdisjoint(MEDIA_TYPES))


def _read_cited(cited: Json, reply: Reply) -> None:
    text = "".join(piece["text"] for piece in cited.get("content") or ())
    citations = cited.get("citations") or []
    start = reply.text(text, extra={"citations": citations})
    for citation in citations:
        if url := citation.get("location", {}).get("web", {}).get("url"):
            reply.cite(url, citation.get("title"), start, reply.length)


def read_reply(response: Json) -> Json:
    reply = Reply(_PROVIDER)
    with at("output", "message"):
        _read_blocks(listed(response["output"]["message"], "content"), reply)
    counts = response.get("usage") or {}
    cached, written = counts.get("cacheReadInputTokens"), counts.get("cacheWriteInputTokens")
    prompt = [counts.get("inputTokens"), cached, written]
    extra = other_keys(response, "output", "stopReason", "ResponseMetadata")
    return completion(
        [_STOP_REASONS.choice(reply, response.get("stopReason"))],
        response.get("ResponseMetadata", {}).get("RequestId"),
        None,
        usage=usage(prompt, [counts.get("outputTokens")], cached=cached, written=written),
        provider_data={"provider": _PROVIDER, "extra": extra},
    )
