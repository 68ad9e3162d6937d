"""Anthropic requests and responses to Chat data."""

from __future__ import annotations

import base64

from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.json_data import Json
from chatspec._core.provider_data import ProviderData, attach
from chatspec.providers._raw import at, listed, other_keys, undumped
from chatspec.providers._reading import (
    ChatOption,
    file_link,
    function_tool,
    image_link,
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
    total_of,
    usage,
)
from chatspec.providers.anthropic._blocks import (
    SERVER_CALLS,
    waits_for_a_result,
    without_declined_work,
)
from chatspec.types import Usage

_PROVIDER = "anthropic"
_MODES = {"auto": "auto", "none": "none", "any": "required"}
_STOP_REASONS = StopReasons(
    _PROVIDER,
    in_chat={
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content_filter",
    },
    failed=("schema_enforcement_failed", "server_timeout"),
    paused=("pause_turn", "compaction"),
)
_BILLED_APART = ("compaction", "advisor_message")  # The steps that the totals leave out.
_SDK_TEXT_KEYS = ("parsed_output", "__json_buf")


def read_request(body: Json) -> Json:
    """Return the keyword arguments of `to_request` for a body."""
    thread = Thread(_PROVIDER)
    if body.get("system"):
        with at("system"):
            thread.add({"role": "system", "content": _content(body["system"])})
    running: set[str] = set()
    for index, message in enumerate(listed(body, "messages")):
        with at("messages", index):
            _read_message(message, thread, running)
    chosen = body.get("tool_choice") or {}
    is_serial = chosen.get("disable_parallel_tool_use")
    return keywords(
        thread.messages(),
        tools=[_tool(tool) for tool in body.get("tools") or ()],
        tool_choice=_tool_choice(chosen),
        parallel_tool_calls=None if is_serial is None else not is_serial,
        response_format=_format(body),
    )


def _tool(tool: Json) -> ChatOption:
    if "input_schema" not in tool:
        return native(_PROVIDER, tool)
    return function_tool(_PROVIDER, tool, tool["input_schema"], "input_schema")


def _tool_choice(chosen: Json) -> str | ChatOption | None:
    if not chosen:
        return None
    if chosen["type"] == "tool":
        return named_choice(chosen["name"])
    return _MODES.get(chosen["type"]) or native(_PROVIDER, chosen)


def _format(body: Json) -> ChatOption | None:
    config = body.get("output_config") or {}
    output = config.get("format") or body.get("output_format")
    if not output:
        return None
    return schema_format(_PROVIDER, {"schema": output["schema"], "strict": True})


def _read_message(message: Json, thread: Thread, running: set[str]) -> None:
    """`running` has the ids of the calls whose first result said that they still run."""
    role = message["role"]
    is_system = role == "system"
    blocks = message.get("content", "") if is_system else message["content"]
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    if role == "assistant":
        _read_blocks(blocks, thread.reply())
        return

    results, parts = [], []
    for block in blocks:
        # Chat has one result for a call, so those after a "running" one stay native parts.
        if block["type"] != "tool_result" or block["tool_use_id"] in running:
            parts.append(_part(block))
            continue
        results.append(_result(block))
        if block.get("status") == "running":
            running.add(block["tool_use_id"])
    thread.add(*results)
    if results and not parts:
        return
    said: ChatMessage = {"role": role, "content": simplest(parts)}
    data: ProviderData = {"joined": bool(results), "inline": is_system}
    if is_system:
        data["extra"] = other_keys(message, "role", "content")
    thread.add(attach(said, _PROVIDER, data))


def _content(content: str | list[Json]) -> str | list[ChatPart]:
    if isinstance(content, str):
        return content
    return [_part(block) for block in content] or ""


def _result(block: Json) -> ChatMessage:
    message = tool_message(block["tool_use_id"], _content(block.get("content") or ""))
    has_failed = bool(block.get("is_error")) or block.get("status") == "failed"
    extra = other_keys(block, "type", "tool_use_id", "content")
    if has_failed:  # An explicit False stays, so that it goes back as it came.
        extra.pop("is_error", None)
    return attach(message, _PROVIDER, {"extra": extra, "is_error": has_failed})


def _part(block: Json) -> ChatPart:
    kind = block["type"]
    source = block["source"] if kind in ("image", "document") else {}
    form = source.get("type")
    data: ProviderData = {"extra": other_keys(block, "type", "text", "source")}
    if kind == "text":
        part = text_part(block["text"])
    elif form == "base64":
        part = inline_part(source["media_type"], source["data"])
    elif form == "text":
        part = inline_part("text/plain", base64.b64encode(source["data"].encode()).decode())
    elif form == "url" and kind == "image":
        part = image_link(source["url"])
    elif form == "url":
        part = file_link(source["url"])
        data["media_type"] = "application/pdf"
    else:
        return native_part(_PROVIDER, block)
    if block.get("cache_control"):
        part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    data["own"] = part["type"] == "file"  # Chat's writer checks only a file that shows its origin.
    return attach(part, _PROVIDER, data)


def _read_blocks(blocks: list[Json], reply: Reply) -> None:
    for block in blocks:
        kind = block["type"]
        if kind == "text":
            _read_text(block, reply)
        elif kind == "tool_use":
            extra = other_keys(block, "type", "id", "name", "input")
            reply.call(block["id"], block["name"], block.get("input"), extra=extra)
        else:
            if kind in SERVER_CALLS:
                reply.set_apart()
            reply.block(undumped(block))


def _read_text(block: Json, reply: Reply) -> None:
    text, citations = block["text"], block.get("citations") or ()
    extra = other_keys(block, "type", "text", *_SDK_TEXT_KEYS)
    if not citations:
        extra.pop("citations", None)
    start = reply.text(text, extra=extra)
    if text[-1:].isspace():  # Other replies are trimmed on their way here; this one must not be.
        reply.keep_origin = True
    for citation in citations:
        citation.pop("file_id", None)  # Replies have it, and requests may not.
        if citation.get("url"):
            reply.cite(citation["url"], citation.get("title"), start, reply.length)


def read_reply(response: Json) -> ReadCompletion:
    """Return a response as a Chat completion."""
    reply = Reply(_PROVIDER)
    blocks = listed(response, "content")
    with at("content"):
        _read_blocks(without_declined_work(blocks), reply)
    if response.get("container") and waits_for_a_result(blocks):
        reply.data["container"] = response["container"]["id"]
    extra = other_keys(response, "id", "type", "role", "model", "content", "stop_reason")
    return completion(
        [_STOP_REASONS.choice(reply, response.get("stop_reason"))],
        reply_id=response.get("id"),
        model=response.get("model"),
        used=_usage(response.get("usage") or {}),
        data={"provider": _PROVIDER, "extra": extra},
    )


def _usage(counts: Json) -> Usage | None:
    steps = [step for step in counts.get("iterations") or () if step.get("type") in _BILLED_APART]

    def total(key: str) -> int | None:
        return total_of([billed.get(key) for billed in (counts, *steps)])

    cached, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    details = counts.get("output_tokens_details") or {}
    return usage(
        [total("input_tokens"), cached, written],
        [total("output_tokens")],
        cached=cached,
        written=written,
        reasoning=details.get("thinking_tokens"),
    )
