"""Responses requests, responses and events to Chat data."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from chatspec._core.content import call_text, parse_object
from chatspec._core.json_data import Json
from chatspec._core.media import split_data_url
from chatspec._core.provider_data import ProviderData, attach
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._raw import at, listed, other_keys, undumped, without_nulls
from chatspec.providers._reading import (
    function_tool,
    inline_part,
    keywords,
    named_choice,
    native,
    schema_format,
)
from chatspec.providers._replies import Reply, StopReasons, Thread, completion, usage
from chatspec.providers.responses import _client_calls as client
from chatspec.providers.responses._writer import CALL_TYPES

_PROVIDER = "responses"
CALL_KINDS = {item_type: kind for kind, item_type in CALL_TYPES.items()}
CONTINUED_BY = ("previous_response_id", "conversation")
_STOP_REASONS = StopReasons(
    _PROVIDER,
    {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"},
    failed=("failed", "cancelled", "queued", "in_progress"),
)
_PLAIN_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def read_request(body: Json) -> dict[str, Any]:
    thread = Thread(_PROVIDER)
    if body.get("instructions"):
        system = {"role": "system", "content": body["instructions"]}
        thread.add(attach(system, _PROVIDER, {"instructions": True}))
    is_text = isinstance(body.get("input"), str)
    items = [{"role": "user", "content": body["input"]}] if is_text else listed(body, "input")
    reader = _InputReader(thread)
    for index, item in enumerate(items):
        with at("input", index):
            reader.read(item)
    messages = thread.messages()
    held = without_nulls({key: body.get(key) for key in CONTINUED_BY})
    for first in messages[bool(body.get("instructions")) :][:1]:
        attach(first, _PROVIDER, {"continues": held})
    if held or any(map(_is_reference, items)):
        made = {call["id"] for message in messages for call in message.get("tool_calls", ())}
        for result in (message for message in messages if message["role"] == "tool"):
            attach(result, _PROVIDER, {"call_is_held": result["tool_call_id"] not in made})
    written = (body.get("text") or {}).get("format")
    if written and written["type"] == "json_schema":
        written = schema_format(_PROVIDER, other_keys(written, "type"))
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
    body = without_nulls({key: tool.get(key) for key in ("name", "description", "format")})
    if body.get("format", {}).get("type") == "grammar":
        body["format"] = {"type": "grammar", "grammar": other_keys(body["format"], "type")}
    return attach(
        {"type": "custom", "custom": body}, _PROVIDER, {"extra": other_keys(tool, "type", *body)}
    )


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


def _kind_of(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else ""))


def is_commentary(item: Json) -> bool:
    """Tell a message that is no final answer. New phases count as commentary too."""
    return item.get("phase") not in (None, "final_answer")


def ends_commentary(item: Json, last_message: Json) -> bool:
    """Tell the server's own use of a tool, after words that do not claim to be the answer."""
    kind = _kind_of(item)
    if last_message.get("phase") or kind in CALL_KINDS or client.is_for_the_client(item):
        return False
    return kind.endswith("_call") or client.is_output(item)


class _InputReader:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._output = _OutputReader()
        self._client_calls: dict[str, str] = {}  # Their item types, by id.
        self._server_calls: set[object] = set()

    def read(self, item: Json) -> None:
        kind, call_id = _kind_of(item), client.call_id_of(item)
        if (
            kind in _PLAIN_OUTPUTS and not call_id
        ):  # It answers nothing, and Chat has no such thing.
            said = {"role": "user", "content": [native(_PROVIDER, item)]}
            self._thread.add(attach(said, _PROVIDER, {"is_item": True}))
        elif kind in _PLAIN_OUTPUTS:
            is_usual = kind == "function_call_output" and call_id not in self._client_calls
            extra = other_keys(item, "call_id", "output", *(["type"] if is_usual else []))
            self._add_result(call_id, _content(item["output"]), {"extra": extra})
        elif client.is_output(item) and (item_type := self._answered_type(item)):
            content, extra = client.read_output(item)
            has_failed = item.get("status") == "failed"
            data: ProviderData = {"extra": extra, "item_type": item_type, "is_error": has_failed}
            self._add_result(call_id, content, data)
        elif kind == "message" and item["role"] != "assistant":
            said = {"role": item["role"], "content": _content(item["content"])}
            self._thread.add(
                attach(said, _PROVIDER, {"extra": other_keys(item, "role", "content")})
            )
        else:
            if client.is_for_the_client(item):
                self._client_calls[call_id] = kind
            else:
                self._server_calls.add(call_id)
            self._output.read(item, self._thread.reply(join=True))

    def _answered_type(self, output: Json) -> str | None:
        """Return the type of the client's call that an output answers, in view or not."""
        call_id = client.call_id_of(output)
        if call_id in self._client_calls:
            return self._client_calls[call_id]
        call = {**output, "type": client.call_type_of(output), "id": call_id}
        is_held = call_id not in self._server_calls and client.is_for_the_client(call)
        return str(call["type"]) if is_held else None

    def _add_result(self, call_id: str, content: Any, data: ProviderData) -> None:
        result = {"role": "tool", "tool_call_id": call_id, "content": content}
        self._thread.add(attach(result, _PROVIDER, data))


def _content(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(part) for part in content] or ""


def _part(given: Json) -> Json:
    kind = given["type"]
    source = given.get("file_data") or given.get("file_url")
    taken = ["type", "prompt_cache_breakpoint"]
    if kind == "input_text":
        part, taken = {"type": "text", "text": given["text"]}, [*taken, "text"]
    elif kind == "input_image" and given.get("image_url"):
        image = without_nulls({"url": given["image_url"], "detail": given.get("detail")})
        part, taken = {"type": "image_url", "image_url": image}, [*taken, "image_url", "detail"]
    elif kind == "input_file":
        file = {
            "file_data": source,
            "file_id": given.get("file_id"),
            "filename": given.get("filename"),
        }
        part, taken = {"type": "file", "file": without_nulls(file)}, [*taken, *file, "file_url"]
    elif kind == "input_audio" and (inline := split_data_url(given.get("audio_url") or "")):
        part, taken = inline_part(*inline), [*taken, "audio_url"]
    else:
        return native(_PROVIDER, given)
    part |= without_nulls({"prompt_cache_breakpoint": given.get("prompt_cache_breakpoint")})
    return attach(
        part, _PROVIDER, {"extra": other_keys(given, *taken), "own": bool(given.get("file_url"))}
    )


class _OutputReader:
    """Reads a model's items. `answered` has the ids of the calls that the server has run."""

    def __init__(self, answered: Container[object] = ()) -> None:
        self._answered = answered
        self._last_message: Json = {}

    def read(self, item: Json, reply: Reply) -> None:
        item = undumped(item)
        kind = _kind_of(item)
        if kind in CALL_KINDS or client.is_for_the_client(item, self._answered):
            call = _read_call(item, kind, reply)
            attach(call, _PROVIDER, {"must_not_run": _is_unfinished(call, item.get("status"))})
        elif kind == "message" and item.get("role", "assistant") == "assistant":
            self._read_message(item, reply)
        else:  # A message here is the user's own, which a compaction has kept.
            if ends_commentary(item, self._last_message):
                reply.set_apart()
            reply.block(item, is_content=kind == "message" or _is_reference(item))

    def _read_message(self, item: Json, reply: Reply) -> None:
        content = item["content"]
        parts = [{"type": "output_text", "text": content}] if isinstance(content, str) else content
        is_plain = item.keys() == {"role", "content"} and not reply.length
        reply.set_apart(starts_answer=is_commentary(self._last_message))
        self._last_message = item
        for position, part in enumerate(parts):
            opens_item = position == 0 and not is_plain
            _read_output_part(part, reply, other_keys(item, "content") if opens_item else None)


def _is_unfinished(call: Json, status: object) -> bool:
    if status != "in_progress":
        return status == "incomplete"
    # Some servers leave this status on whole calls, so the arguments decide.
    text = call_text(call)
    return not text or (call["type"] == "function" and parse_object(text) is None)


def _read_call(item: Json, kind: str, reply: Reply) -> Json:
    if kind in CALL_KINDS:
        text_key = CALL_TEXT_KEY[CALL_KINDS[kind]]
        extra = other_keys(item, "type", "call_id", "name", text_key, "parsed_arguments")
        text = item.get(text_key) or ""
        return reply.call(item["call_id"], item["name"], text, CALL_KINDS[kind], extra=extra)
    extra = without_nulls({key: item.get(key) for key in client.BOOKKEEPING})
    arguments = other_keys(item, "type", "call_id", *client.BOOKKEEPING)
    call = reply.call(client.call_id_of(item), kind, arguments, extra=extra)
    reply.keep_origin = True
    return attach(call, _PROVIDER, {"item_type": kind})


def _read_output_part(part: Json, reply: Reply, item: Json | None) -> None:
    if part["type"] == "refusal":
        reply.refusal(part["refusal"], item=item)
    elif part["type"] in ("output_text", "input_text"):
        # Log probabilities spell out the text, so they would outlive a redaction of it.
        copies = ("logprobs",) if part.get("logprobs") else ()
        extra = other_keys(part, "type", "text", "parsed", *copies)
        start = reply.text(part["text"], item=item, extra=extra)
        for note in part.get("annotations") or ():
            if note["type"] == "url_citation":  # One with no offsets is for the whole text.
                end = reply.length if note.get("end_index") is None else start + note["end_index"]
                reply.cite(
                    note["url"], note.get("title"), start + (note.get("start_index") or 0), end
                )
    else:
        reply.block(part, item=item, inside=True)


def read_reply(response: Json) -> Json:
    reply, logprobs = Reply(_PROVIDER), list[Json]()
    items = listed(response, "output")
    with at("output"):
        reader = _OutputReader(
            {client.call_id_of(item) for item in items if client.is_output(item)}
        )
    for index, item in enumerate(items):
        with at("output", index):
            reader.read(item, reply)
            if item.get("type") == "message" and isinstance(item["content"], list):
                logprobs += [one for part in item["content"] for one in part.get("logprobs") or ()]
    only = _choice_for(reply, response) | without_nulls({"error": response.get("error")})
    if logprobs:
        only["logprobs"] = {"content": logprobs}
    return completion(
        [only],
        reply_id=response.get("id"),
        model=response.get("model"),
        created=int(response.get("created_at") or 0),
        used=_usage(response["usage"]) if response.get("usage") else None,
        data={
            "provider": _PROVIDER,
            "extra": without_nulls({key: response.get(key) for key in ("error", "usage")}),
        },
    )


def _choice_for(reply: Reply, response: Json) -> Json:
    status = response.get("status")
    reason = (response.get("incomplete_details") or {}).get("reason") or status
    # New reasons keep coming, and none of them makes an incomplete reply an answer.
    if status == "incomplete" and reason not in _STOP_REASONS.in_chat:
        return _STOP_REASONS._replace(failed=(str(reason),)).choice(reply, reason)
    return _STOP_REASONS.choice(reply, reason)


def _usage(counts: Json) -> Json | None:
    given = counts.get("input_tokens_details") or {}
    return usage(
        [counts.get("input_tokens")],
        [counts.get("output_tokens")],
        cached=given.get("cached_tokens"),
        written=given.get("cache_write_tokens"),
        reasoning=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
