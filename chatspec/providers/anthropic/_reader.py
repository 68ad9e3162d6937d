"""Anthropic requests, responses and events to Chat data."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

from chatspec.messages import Json, parse_object
from chatspec.providers._events import Translator
from chatspec.providers._reading import (
    Thread,
    Turn,
    at,
    choice,
    completion,
    function_tool,
    inline_part,
    keywords,
    listed,
    named_choice,
    native,
    rest,
    schema_format,
    simplest,
    tagged,
    undumped,
    usage,
)
from chatspec.stream import checked_index
from chatspec.types import Completion

_PROVIDER = "anthropic"
_MODES = {"auto": "auto", "none": "none", "any": "required"}
_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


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
    role, content = message["role"], message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if role == "assistant":
        _read_blocks(blocks, thread.turn())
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
        said = {"role": role, "content": simplest(others)}
        thread.add(tagged(said, _PROVIDER, joined=bool(results), inline=role == "system"))


def _content(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(block) for block in content] or ""


def _result(block: Json) -> Json:
    content = _content(block.get("content") or "")
    message = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    extra = rest(block, "type", "tool_use_id", "content", *["is_error"] * failed)
    return tagged(message, _PROVIDER, extra=extra, is_error=failed)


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
    media_type = "application/pdf" if form == "url" and kind == "document" else None
    extra = rest(block, "type", "text", "source")
    return tagged(part, _PROVIDER, extra=extra, media_type=media_type, own=part["type"] == "file")


def _read_blocks(blocks: list[Json], turn: Turn) -> None:
    for block in blocks:
        if block["type"] == "text":
            start, text = turn.length, block["text"]
            extra = rest(block, "type", "text", "parsed_output", "__json_buf")
            turn.text(text, extra=extra if block.get("citations") else rest(extra, "citations"))
            turn.keep_origin = turn.keep_origin or text[-1:].isspace()
            for citation in block.get("citations") or ():
                citation.pop("file_id", None)  # Replies have it, and requests may not.
                if citation.get("url"):
                    turn.cite(citation["url"], citation.get("title"), start, turn.length)
        elif block["type"] == "tool_use":
            extra = rest(block, "type", "id", "name", "input")
            turn.call(block["id"], block["name"], block.get("input"), extra=extra)
        else:
            turn.block(undumped(block))


def read_response(response: Json) -> Completion:
    turn = Turn(_PROVIDER)
    blocks = listed(response, "content")
    with at("content"):
        _read_blocks(blocks, turn)
    if response.get("stop_reason") == "schema_enforcement_failed":
        for call in turn.calls:
            tagged(call, _PROVIDER, must_not_run=True)
    extra = rest(response, "id", "type", "role", "model", "content", "stop_reason")
    return completion(
        [choice(turn, response.get("stop_reason"), _FINISH)],
        response.get("id"),
        response.get("model"),
        usage=_usage(response["usage"]) if response.get("usage") else None,
        provider_data={"provider": _PROVIDER, "extra": extra},
    )


def _usage(counts: Json) -> Json | None:
    cached, written = (
        counts.get("cache_read_input_tokens"),
        counts.get("cache_creation_input_tokens"),
    )
    return usage(
        [counts.get("input_tokens"), cached, written],
        [counts.get("output_tokens")],
        cached=cached,
        written=written,
        reasoning=(counts.get("output_tokens_details") or {}).get("thinking_tokens"),
    )


class AnthropicEvents(Translator):
    def __init__(self, read: Callable[[Json], Completion]) -> None:
        super().__init__()
        self._read = read
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}

    def read(self, event: Json) -> None:
        kind = event["type"]
        if kind == "content_block_delta":
            self._read_delta(checked_index(event["index"]), event["delta"])
        elif kind == "content_block_start":
            self._start(checked_index(event["index"]), event["content_block"])
        elif kind == "message_start":
            self._message = event["message"]
            self.head.update(rest({key: self._message.get(key) for key in ("id", "model")}))
            for index, block in enumerate(self._message.get("content") or ()):
                self._start(index, block)
        elif kind == "message_delta":
            counts = (self._message.get("usage") or {}) | rest(event.get("usage") or {})
            self._message |= rest(event["delta"]) | rest(event, "type", "delta") | {"usage": counts}
        elif kind == "error":
            self.fail(event.get("error"))

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index], self._pieces[index] = block, {}
        if block["type"] == "tool_use":
            self.open_call(index, block["id"], block["name"])
        elif block["type"] == "text":
            self.send_text(block["text"])

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, block = delta["type"], self._blocks[index]
        if kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
            return
        # Blocks that we have never seen stream like the others: strings grow, the rest is replaced.
        for key, value in delta.items():
            if value is None or key == "type":
                continue
            if isinstance(value, str) and key != "signature":
                self._pieces[index].setdefault(key, []).append(value)
            else:
                block[key] = value
        if kind == "text_delta" and block["type"] == "text":
            self.send_text(delta["text"])
        elif kind == "thinking_delta":
            self.send_reasoning(delta["thinking"])
        elif kind == "input_json_delta":
            self.send_arguments(index, delta["partial_json"])

    def response(self) -> Completion:
        for index, block in self._blocks.items():
            for key, pieces in self._pieces[index].items():
                text = "".join(pieces)
                if key != "partial_json":
                    block[key] = (block.get(key) or "") + text
                elif text:  # Input that was cut off stays text, so that it is never run.
                    block["input"] = text if (parsed := parse_object(text)) is None else parsed
        last = self._blocks[max(self._blocks)] if self._blocks else {}
        finished = self._message.get("stop_reason") not in (None, "max_tokens")
        if last.get("type") == "tool_use" and not last.get("input") and not finished:
            last["input"] = (
                "{}" if any(self._pieces[max(self._blocks)].get("partial_json", ())) else ""
            )
        return self._read(
            {**self._message, "content": [self._blocks[k] for k in sorted(self._blocks)]}
        )
