"""Anthropic requests, responses and events to Chat data."""

from __future__ import annotations

import base64
from typing import Any

from chatspec._core.json_data import Json
from chatspec._core.provider_data import attach
from chatspec.providers._raw import at, listed, other_keys, undumped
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
from chatspec.providers.anthropic._blocks import (
    SERVER_CALLS,
    waits_for_a_result,
    without_declined_work,
)

_PROVIDER = "anthropic"
_MODES = {"auto": "auto", "none": "none", "any": "required"}
_IN_CHAT = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_STOP_REASONS = StopReasons(
    _PROVIDER,
    _IN_CHAT,
    failed=("schema_enforcement_failed", "server_timeout"),
    paused=("pause_turn", "compaction"),
)
_BILLED_APART = ("compaction", "advisor_message")  # The steps that the totals leave out.


def read_request(body: Json) -> dict[str, Any]:
    thread, running = Thread(_PROVIDER), set[str]()
    if body.get("system"):
        with at("system"):
            thread.add({"role": "system", "content": _content(body["system"])})
    for index, message in enumerate(listed(body, "messages")):
        with at("messages", index):
            _read_message(message, thread, running)
    chosen = body.get("tool_choice") or {}
    output = (body.get("output_config") or {}).get("format") or body.get("output_format")
    serial = chosen.get("disable_parallel_tool_use")
    return keywords(
        thread.messages(),
        tools=[_tool(one) for one in body.get("tools") or ()],
        tool_choice=_choice(chosen) if chosen else None,
        parallel_tool_calls=None if serial is None else not serial,
        response_format=output
        and schema_format(_PROVIDER, {"schema": output["schema"], "strict": True}),
    )


def _tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return native(_PROVIDER, tool)
    return function_tool(_PROVIDER, tool, tool["input_schema"], "input_schema")


def _choice(chosen: Json) -> Any:
    if chosen["type"] == "tool":
        return named_choice(chosen["name"])
    return _MODES.get(chosen["type"]) or native(_PROVIDER, chosen)


def _read_message(message: Json, thread: Thread, running: set[str]) -> None:
    role = message["role"]
    content = message.get("content", "") if role == "system" else message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if role == "assistant":
        _read_blocks(blocks, thread.reply())
        return
    results, others = [], []
    for block in blocks:
        # Chat has one result for a call, so those after a "running" one stay native parts.
        if block["type"] == "tool_result" and block["tool_use_id"] not in running:
            results.append(_result(block))
            running.update([block["tool_use_id"]] if block.get("status") == "running" else [])
        else:
            others.append(_part(block))
    thread.add(*results)
    if others or not results:
        extra = other_keys(message, "role", "content") if role == "system" else {}
        said = {"role": role, "content": simplest(others)}
        thread.add(
            attach(
                said,
                _PROVIDER,
                {"joined": bool(results), "inline": role == "system", "extra": extra},
            )
        )


def _content(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(block) for block in content] or ""


def _result(block: Json) -> Json:
    content = _content(block.get("content") or "")
    message = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    extra = other_keys(block, "type", "tool_use_id", "content", *["is_error"] * failed)
    return attach(message, _PROVIDER, {"extra": extra, "is_error": failed})


def _part(block: Json) -> Json:
    kind = block["type"]
    source = block["source"] if kind in ("image", "document") else {}
    form = source.get("type")
    if kind == "text":
        part = {"type": "text", "text": block["text"]}
    elif form == "base64":
        part = inline_part(source["media_type"], source["data"])
    elif form == "text":
        part = inline_part("text/plain", base64.b64encode(source["data"].encode()).decode())
    elif form == "url" and kind == "image":
        part = {"type": "image_url", "image_url": {"url": source["url"]}}
    elif form == "url":
        part = {"type": "file", "file": {"file_data": source["url"]}}
    else:
        return native(_PROVIDER, block)
    if block.get("cache_control"):
        part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    media_type = "application/pdf" if form == "url" and kind == "document" else ""
    extra = other_keys(block, "type", "text", "source")
    return attach(
        part, _PROVIDER, {"extra": extra, "media_type": media_type, "own": part["type"] == "file"}
    )


def _read_blocks(blocks: list[Json], reply: Reply) -> None:
    for block in blocks:
        if block["type"] == "text":
            text = block["text"]
            extra = other_keys(block, "type", "text", "parsed_output", "__json_buf")
            start = reply.text(
                text, extra=extra if block.get("citations") else other_keys(extra, "citations")
            )
            reply.keep_origin = reply.keep_origin or text[-1:].isspace()
            for citation in block.get("citations") or ():
                citation.pop("file_id", None)  # Replies have it, and requests may not.
                if citation.get("url"):
                    reply.cite(citation["url"], citation.get("title"), start, reply.length)
        elif block["type"] == "tool_use":
            extra = other_keys(block, "type", "id", "name", "input")
            reply.call(block["id"], block["name"], block.get("input"), extra=extra)
        else:
            if block["type"] in SERVER_CALLS:
                reply.set_apart()
            reply.block(undumped(block))


def read_reply(response: Json) -> Json:
    reply = Reply(_PROVIDER)
    blocks = listed(response, "content")
    with at("content"):
        _read_blocks(without_declined_work(blocks), reply)
    if response.get("container") and waits_for_a_result(blocks):
        reply.data["container"] = response["container"]["id"]
    extra = other_keys(response, "id", "type", "role", "model", "content", "stop_reason")
    return completion(
        [_STOP_REASONS.choice(reply, response.get("stop_reason"))],
        response.get("id"),
        response.get("model"),
        usage=_usage(response["usage"]) if response.get("usage") else None,
        provider_data={"provider": _PROVIDER, "extra": extra},
    )


def _usage(counts: Json) -> Json | None:
    steps = [one for one in counts.get("iterations") or () if one.get("type") in _BILLED_APART]

    def total(key: str) -> int | None:
        given = [step[key] for step in (counts, *steps) if step.get(key) is not None]
        return sum(given) if given else None

    cached, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return usage(
        [total("input_tokens"), cached, written],
        [total("output_tokens")],
        cached=cached,
        written=written,
        reasoning=(counts.get("output_tokens_details") or {}).get("thinking_tokens"),
    )
