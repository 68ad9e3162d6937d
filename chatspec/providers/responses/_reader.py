"""Responses requests, responses and events to Chat data."""

from __future__ import annotations

from typing import Any

from chatspec.messages import CALL_TEXT_KEY, Json, split_data_url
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
    tagged,
    undumped,
    usage,
)
from chatspec.providers.responses._writer import CALL_TYPES
from chatspec.stream import checked_index
from chatspec.types import Completion

_PROVIDER = "responses"
_CALL_KINDS = {item_type: kind for kind, item_type in CALL_TYPES.items()}
_FINISH = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}


def read_request(body: Json) -> dict[str, Any]:
    thread = Thread(_PROVIDER)
    if body.get("instructions"):
        system = {"role": "system", "content": body["instructions"]}
        thread.add(tagged(system, _PROVIDER, instructions=True))
    is_text = isinstance(body.get("input"), str)
    items = [{"role": "user", "content": body["input"]}] if is_text else listed(body, "input")
    for index, item in enumerate(items):
        with at("input", index):
            _read_input(item, thread)
    messages = thread.messages()
    held = rest({key: body.get(key) for key in ("previous_response_id", "conversation")})
    for first in messages[bool(body.get("instructions")) :][:1]:
        tagged(first, _PROVIDER, continues=held)
    if held or any(map(_is_reference, items)):
        made = {call["id"] for message in messages for call in message.get("tool_calls", ())}
        for result in (message for message in messages if message["role"] == "tool"):
            tagged(result, _PROVIDER, call_is_held=result["tool_call_id"] not in made)
    written = (body.get("text") or {}).get("format")
    if written and written["type"] == "json_schema":
        written = schema_format(_PROVIDER, rest(written, "type"))
    return keywords(
        messages,
        tools=[_tool(one) for one in body.get("tools") or ()],
        tool_choice=_choice(body.get("tool_choice")),
        parallel_tool_calls=body.get("parallel_tool_calls"),
        response_format=written,
    )


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference" or item.keys() == {"id"}


def _tool(tool: Json) -> Json:
    if tool["type"] == "function":
        return function_tool(_PROVIDER, tool, tool.get("parameters"), "type", "parameters")
    if tool["type"] != "custom":
        return native(_PROVIDER, tool)
    body = rest({key: tool.get(key) for key in ("name", "description", "format")})
    if body.get("format", {}).get("type") == "grammar":
        body["format"] = {"type": "grammar", "grammar": rest(body["format"], "type")}
    return tagged({"type": "custom", "custom": body}, _PROVIDER, extra=rest(tool, "type", *body))


def _choice(chosen: Any) -> Any:
    if not isinstance(chosen, dict):
        return chosen
    named = chosen["tools"] if chosen["type"] == "allowed_tools" else [chosen]
    if any(one["type"] not in CALL_TYPES for one in named):
        return native(_PROVIDER, chosen)
    tools = [named_choice(one["name"], one["type"]) for one in named]
    if chosen["type"] != "allowed_tools":
        return tools[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": chosen["mode"], "tools": tools}}


def _read_input(item: Json, thread: Thread) -> None:
    kind = item.get("type") or ("message" if "role" in item else "")
    if kind.removesuffix("_output") in _CALL_KINDS and kind.endswith("_output"):
        result = {
            "role": "tool",
            "tool_call_id": item["call_id"],
            "content": _content(item["output"]),
        }
        is_usual = ("type",) if kind == "function_call_output" else ()
        thread.add(tagged(result, _PROVIDER, extra=rest(item, "call_id", "output", *is_usual)))
    elif kind == "message" and item["role"] != "assistant":
        said = {"role": item["role"], "content": _content(item["content"])}
        thread.add(tagged(said, _PROVIDER, extra=rest(item, "role", "content")))
    else:
        _read_output(item, thread.turn(join=True))


def _content(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(part) for part in content] or ""


def _part(given: Json) -> Json:
    kind = given["type"]
    source = given.get("file_data") or given.get("file_url")
    taken = ["type", "prompt_cache_breakpoint"]
    if kind == "input_text":
        part, taken = {"type": "text", "text": given["text"]}, [*taken, "text"]
    elif kind == "input_image" and given.get("image_url"):
        image = rest({"url": given["image_url"], "detail": given.get("detail")})
        part, taken = {"type": "image_url", "image_url": image}, [*taken, "image_url", "detail"]
    elif kind == "input_file":
        file = {
            "file_data": source,
            "file_id": given.get("file_id"),
            "filename": given.get("filename"),
        }
        part, taken = {"type": "file", "file": rest(file)}, [*taken, *file, "file_url"]
    elif kind == "input_audio" and (inline := split_data_url(given.get("audio_url") or "")):
        part, taken = inline_part(*inline), [*taken, "audio_url"]
    else:
        return native(_PROVIDER, given)
    part |= rest({"prompt_cache_breakpoint": given.get("prompt_cache_breakpoint")})
    return tagged(part, _PROVIDER, extra=rest(given, *taken), own=bool(given.get("file_url")))


def _read_output(item: Json, turn: Turn) -> None:
    item = undumped(item)
    kind = item.get("type") or ("message" if "role" in item else "")
    if kind in _CALL_KINDS:
        text_key = CALL_TEXT_KEY[_CALL_KINDS[kind]]
        extra = rest(item, "type", "call_id", "name", text_key, "parsed_arguments")
        turn.call(
            item["call_id"], item["name"], item.get(text_key) or "", _CALL_KINDS[kind], extra=extra
        )
    elif kind == "message":
        content = item["content"]
        parts = [{"type": "output_text", "text": content}] if isinstance(content, str) else content
        own = rest(item, "content") if turn.length or len(item) > 2 else None
        for position, part in enumerate(parts):
            _read_output_part(part, turn, own if position == 0 else None)
    else:
        turn.block(item, is_content=_is_reference(item))


def _read_output_part(part: Json, turn: Turn, item: Json | None) -> None:
    if part["type"] == "refusal":
        turn.refusal(part["refusal"], item=item)
    elif part["type"] in ("output_text", "input_text"):
        for note in part.get("annotations") or ():
            if note["type"] == "url_citation":
                start, end = (turn.length + note[key] for key in ("start_index", "end_index"))
                turn.cite(note["url"], note.get("title"), start, end)
        # Log probabilities spell out the text, so they would outlive a redaction of it.
        copies = ("logprobs",) if part.get("logprobs") else ()
        turn.text(part["text"], item=item, extra=rest(part, "type", "text", "parsed", *copies))
    else:
        turn.block(part, item=item, inside=True)


def read_response(response: Json) -> Completion:
    turn, logprobs = Turn(_PROVIDER), list[Json]()
    for index, item in enumerate(listed(response, "output")):
        with at("output", index):
            _read_output(item, turn)
            if item.get("type") == "message" and isinstance(item["content"], list):
                logprobs += [one for part in item["content"] for one in part.get("logprobs") or ()]
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    only = choice(turn, reason, _FINISH) | ({"logprobs": {"content": logprobs}} if logprobs else {})
    return completion(
        [only],
        response.get("id"),
        response.get("model"),
        created=int(response.get("created_at") or 0),
        usage=_usage(response["usage"]) if response.get("usage") else None,
        provider_data={
            "provider": _PROVIDER,
            "extra": rest({key: response.get(key) for key in ("error", "usage")}),
        },
    )


def _usage(counts: Json) -> Json | None:
    given = counts.get("input_tokens_details") or {}
    return usage(
        [counts.get("input_tokens")],
        [counts.get("output_tokens")],
        cached=given.get("cached_tokens"),
        written=given.get("cache_write_tokens"),
        reasoning=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )


class ResponsesEvents(Translator):
    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._finished: set[int] = set()
        self._pieces: dict[int, list[str]] = {}

    def read(self, event: Json) -> None:
        kind = event.get("type", "error").removeprefix("response.")
        if kind.endswith(".delta"):
            self._read_delta(kind.removesuffix(".delta"), event)
        elif kind in ("output_item.added", "output_item.done"):
            index, item = checked_index(event["output_index"]), event["item"]
            if index not in self._items and item["type"] in _CALL_KINDS:
                self.open_call(index, item["call_id"], item["name"], _CALL_KINDS[item["type"]])
            self._items[index] = item
            if kind.endswith("done"):
                self._finished.add(index)
        elif kind == "error":
            self.fail(event.get("error") or event)
        elif kind == "failed":
            self.fail(event["response"].get("error"))
        elif kind in ("created", "completed", "incomplete"):
            response = event["response"]
            self._response = {**response, "status": None} if kind == "created" else response
            self.head.update(rest({key: response.get(key) for key in ("id", "model")}))
            self.head["created"] = int(response.get("created_at") or 0)

    def _read_delta(self, kind: str, event: Json) -> None:
        index, text = checked_index(event.get("output_index") or 0), event.get("delta")
        if not isinstance(text, str):
            return
        if kind in ("reasoning_summary_text", "reasoning_text"):
            self.send_reasoning(text)
        elif kind == "refusal":
            self.send({"refusal": text})
        elif kind == "output_text":
            self._pieces.setdefault(index, []).append(text)
            self.send_text(text)
        elif kind in ("function_call_arguments", "custom_tool_call_input"):
            self._pieces.setdefault(index, []).append(text)
            self.send_arguments(index, text)

    def response(self) -> Completion:
        if self._response.get("status") and self._response.get("output"):
            return read_response(self._response)
        output = []
        for index in sorted(self._items.keys() | self._pieces.keys()):
            item = self._items.get(index, {"type": "message"})
            text = "".join(self._pieces.get(index, ()))
            if index in self._finished:
                output.append(item)
            elif item["type"] in _CALL_KINDS:
                output.append({**item, CALL_TEXT_KEY[_CALL_KINDS[item["type"]]]: text})
            elif item["type"] == "message":  # Other unfinished items are of no use to anyone.
                output.append({**item, "role": "assistant", "content": text})
        return read_response({**self._response, "output": output})
