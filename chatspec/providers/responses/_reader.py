"""Responses requests and responses to Chat data.

The API has a flat list of items where Chat has messages. Each run of the model's items becomes one
assistant message, and each output of a call that the client ran becomes a tool message.

- A *plain* call is a function's or a custom tool's. The API's own kinds of call, such as a shell's,
  are run by the server or else by the *client*, which is our user. The module `_client_calls`
  reads those that the client runs.
- A call is *held* if it is in an earlier turn that only the server has.
- *Commentary* is what the model says on the way to its final answer.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart, MediaBody
from chatspec._core.content import call_text, calls_of, parse_object
from chatspec._core.json_data import Json
from chatspec._core.media import split_data_url
from chatspec._core.provider_data import attach
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._raw import at, listed, only_keys, other_keys, undumped
from chatspec.providers._reading import (
    ChatOption,
    function_tool,
    inline_part,
    keywords,
    limited_choice,
    named_choice,
    native,
    native_part,
    schema_format,
    text_part,
    tool_message,
)
from chatspec.providers._replies import (
    ReadChoice,
    ReadCompletion,
    Reply,
    StopReasons,
    Thread,
    completion,
    usage,
)
from chatspec.providers.responses import _client_calls as client
from chatspec.providers.responses._wire import CALL_TYPES
from chatspec.types import Usage

_PROVIDER = "responses"
CALL_KINDS = {item_type: kind for kind, item_type in CALL_TYPES.items()}
CONTINUED_BY = ("previous_response_id", "conversation")
_STOP_REASONS = StopReasons(
    _PROVIDER,
    in_chat={
        "completed": "stop",
        "max_output_tokens": "length",
        "content_filter": "content_filter",
    },
    failed=("failed", "cancelled", "queued", "in_progress"),
)
_PLAIN_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_BARE_MESSAGE_KEYS = frozenset(("role", "content"))


def read_request(body: Json) -> Json:
    """Return the keyword arguments of `to_request` for a body."""
    return keywords(
        _messages(body),
        tools=[_tool(tool) for tool in body.get("tools") or ()],
        tool_choice=_tool_choice(body.get("tool_choice")),
        parallel_tool_calls=body.get("parallel_tool_calls"),
        response_format=_format(body.get("text") or {}),
    )


def _messages(body: Json) -> list[ChatMessage]:
    if isinstance(body.get("input"), str):
        items = [{"role": "user", "content": body["input"]}]
    else:
        items = listed(body, "input")
    reader = _InputReader()
    for index, item in enumerate(items):
        with at("input", index):
            reader.read(item)
    messages = reader.thread.messages()

    continues = only_keys(body, *CONTINUED_BY)
    if messages:
        attach(messages[0], _PROVIDER, {"continues": continues})
    if continues or any(map(_is_reference, items)):
        _mark_results_of_held_calls(messages)
    if body.get("instructions"):
        system: ChatMessage = {"role": "system", "content": body["instructions"]}
        messages.insert(0, attach(system, _PROVIDER, {"instructions": True}))
    return messages


def _mark_results_of_held_calls(messages: list[ChatMessage]) -> None:
    """The server has earlier turns, so a result whose call is not in view is no orphan."""
    in_view = {call["id"] for message in messages for call in calls_of(message)}
    for message in messages:
        if message["role"] == "tool" and message["tool_call_id"] not in in_view:
            attach(message, _PROVIDER, {"call_is_held": True})


def _is_reference(item: Mapping[str, object]) -> bool:
    return item.get("type") == "item_reference" or item.keys() == {"id"}


def _tool(tool: Json) -> ChatOption:
    if tool["type"] == "function":
        return function_tool(_PROVIDER, tool, tool.get("parameters"), "type", "parameters")
    if tool["type"] != "custom":
        return native(_PROVIDER, tool)
    body = only_keys(tool, "name", "description", "format")
    if body.get("format", {}).get("type") == "grammar":
        body["format"] = {"type": "grammar", "grammar": other_keys(body["format"], "type")}
    custom: ChatOption = {"type": "custom", "custom": body}
    return attach(custom, _PROVIDER, {"extra": other_keys(tool, "type", *body)})


def _tool_choice(chosen: str | Json | None) -> str | ChatOption | None:
    if not isinstance(chosen, dict):
        return chosen
    is_limited = chosen["type"] == "allowed_tools"
    named = chosen["tools"] if is_limited else [chosen]
    if any(tool["type"] not in CALL_TYPES for tool in named):
        return native(_PROVIDER, chosen)
    tools = [named_choice(tool["name"], tool["type"]) for tool in named]
    return limited_choice(chosen["mode"], tools) if is_limited else tools[0]


def _format(text: Json) -> ChatOption | Json | None:
    given: Json | None = text.get("format")
    if given and given["type"] == "json_schema":
        return schema_format(_PROVIDER, other_keys(given, "type"))
    return given  # Chat spells the other formats alike.


def _kind_of(item: Mapping[str, object]) -> str:
    kind = item.get("type")
    if kind:
        return str(kind)
    return "message" if "role" in item else ""


def is_commentary(item: Mapping[str, object]) -> bool:
    """Tell a message that is no final answer. New phases count as commentary too."""
    return item.get("phase") not in (None, "final_answer")


def ends_commentary(item: Json, last_message: Mapping[str, object]) -> bool:
    """Tell whether an item shows that the last message, which gave no `phase`, was commentary.

    The call or output of a tool that the server runs does, since the answer is still to come.
    """
    kind = _kind_of(item)
    if last_message.get("phase") or kind in CALL_KINDS or client.is_for_the_client(item):
        return False
    return kind.endswith("_call") or client.is_output(item)


class _InputReader:
    """Reads a request's items, which may be the user's, the client's or the model's."""

    def __init__(self) -> None:
        self.thread = Thread(_PROVIDER)
        self._output = _OutputReader()
        self._client_calls: dict[str, str] = {}  # Their item types, by id.
        self._other_call_ids: set[str] = set()  # Of plain calls, and those that the server ran.

    def read(self, item: Json) -> None:
        kind, call_id = _kind_of(item), client.call_id_of(item)
        if kind in _PLAIN_OUTPUTS:
            self.thread.add(self._plain_result(item, call_id))
            return
        if kind == "message" and item["role"] != "assistant":
            said: ChatMessage = {"role": item["role"], "content": _content(item["content"])}
            self.thread.add(attach(said, _PROVIDER, {"extra": other_keys(item, "role", "content")}))
            return
        answered_type = self._answered_type(item, call_id)
        if answered_type:
            self.thread.add(client.read_output(item, answered_type))
            return
        if client.is_for_the_client(item):
            self._client_calls[call_id] = kind
        else:
            self._other_call_ids.add(call_id)
        self._output.read(item, self.thread.reply(join=True))

    def _plain_result(self, item: Json, call_id: str) -> ChatMessage:
        if not call_id:  # It answers nothing, and Chat has no such thing.
            said: ChatMessage = {"role": "user", "content": [native_part(_PROVIDER, item)]}
            return attach(said, _PROVIDER, {"is_item": True})
        extra = other_keys(item, "call_id", "output")
        if item["type"] == "function_call_output" and call_id not in self._client_calls:
            del extra["type"]  # Only as the answer to a client's kind of call is it worth storing.
        return attach(tool_message(call_id, _content(item["output"])), _PROVIDER, {"extra": extra})

    def _answered_type(self, item: Json, call_id: str) -> str | None:
        """Return the type of the client's call that an item answers, in view or not."""
        if not client.is_output(item):
            return None
        if call_id in self._client_calls:
            return self._client_calls[call_id]
        if call_id in self._other_call_ids:
            return None
        # The call is held, so we make it up from its output, whose keys also say who ran it.
        call_type = client.call_type_of(item["type"])
        held_call = {**item, "type": call_type, "id": call_id}
        return call_type if client.is_for_the_client(held_call) else None


def _content(content: str | list[Json]) -> str | list[ChatPart]:
    if isinstance(content, str):
        return content
    return [_part(part) for part in content] or ""


def _part(given: Json) -> ChatPart:
    kind = given["type"]
    audio = split_data_url(given.get("audio_url") or "") if kind == "input_audio" else None
    if kind == "input_text":
        part = text_part(given["text"])
        taken = ["text"]
    elif kind == "input_image" and given.get("image_url"):
        part = _image_part(given["image_url"], given.get("detail"))
        taken = ["image_url", "detail"]
    elif kind == "input_file":
        source = given.get("file_data") or given.get("file_url")
        part = _file_part(source, given.get("file_id"), given.get("filename"))
        taken = ["file_data", "file_url", "file_id", "filename"]
    elif audio:
        part = inline_part(audio.media_type, audio.base64)
        taken = ["audio_url"]
    else:
        return native_part(_PROVIDER, given)
    if given.get("prompt_cache_breakpoint") is not None:
        part["prompt_cache_breakpoint"] = given["prompt_cache_breakpoint"]
    extra = other_keys(given, "type", "prompt_cache_breakpoint", *taken)
    # Chat may not take a link to a file, and its writer checks only files that have provider data.
    is_file_link = bool(given.get("file_url"))
    return attach(part, _PROVIDER, {"extra": extra, "own": is_file_link})


def _image_part(url: str, detail: str | None) -> ChatPart:
    image: MediaBody = {"url": url}
    if detail is not None:
        image["detail"] = detail
    return {"type": "image_url", "image_url": image}


def _file_part(source: str | None, file_id: str | None, filename: str | None) -> ChatPart:
    file: MediaBody = {}
    if source is not None:
        file["file_data"] = source
    if file_id is not None:
        file["file_id"] = file_id
    if filename is not None:
        file["filename"] = filename
    return {"type": "file", "file": file}


class _OutputReader:
    """Reads a model's items. `answered` has the ids of the calls that the server has run."""

    def __init__(self, answered: Container[str] = ()) -> None:
        self._answered = answered
        self._last_message: Json = {}

    def read(self, item: Json, reply: Reply) -> None:
        item = undumped(item)
        kind = _kind_of(item)
        if kind in CALL_KINDS or client.is_for_the_client(item, self._answered):
            call = _read_call(item, kind, reply)
            if _is_unfinished(call, item.get("status")):
                attach(call, _PROVIDER, {"must_not_run": True})
        elif kind == "message" and item.get("role", "assistant") == "assistant":
            self._read_message(item, reply)
        else:
            if ends_commentary(item, self._last_message):
                reply.set_apart()
            # A message here is the user's own, which a compaction has kept.
            reply.block(item, is_content=kind == "message" or _is_reference(item))

    def _read_message(self, item: Json, reply: Reply) -> None:
        parts = item["content"]
        if isinstance(parts, str):
            parts = [{"type": "output_text", "text": parts}]
        # The writer opens a bare message for a reply's first text anyway, so that is not stored.
        is_implied = item.keys() == _BARE_MESSAGE_KEYS and not reply.length
        opened = None if is_implied else other_keys(item, "content")
        reply.set_apart(starts_answer=is_commentary(self._last_message))
        self._last_message = item
        for part in parts:
            _read_output_part(part, reply, opened)
            opened = None


def _is_unfinished(call: ChatCall, status: object) -> bool:
    if status != "in_progress":
        return status == "incomplete"
    # Some servers leave this status on whole calls, so the arguments decide.
    text = call_text(call)
    if call["type"] == "custom":
        return not text
    return parse_object(text) is None


def _read_call(item: Json, item_type: str, reply: Reply) -> ChatCall:
    if item_type not in CALL_KINDS:
        return client.read_call(item, reply)
    kind = CALL_KINDS[item_type]
    text_key = CALL_TEXT_KEY[kind]
    extra = other_keys(item, "type", "call_id", "name", text_key, "parsed_arguments")
    return reply.call(item["call_id"], item["name"], item.get(text_key) or "", kind, extra=extra)


def _read_output_part(part: Json, reply: Reply, opened: Json | None) -> None:
    """`opened` is the message that this part is the first of, if it must be restored."""
    if part["type"] == "refusal":
        reply.refusal(part["refusal"], item=opened)
        return
    if part["type"] not in ("output_text", "input_text"):
        reply.block(part, item=opened, inside=True)
        return
    extra = other_keys(part, "type", "text", "parsed")
    if part.get("logprobs"):  # They spell out the text, so they would outlive a redaction of it.
        del extra["logprobs"]
    offset = reply.text(part["text"], item=opened, extra=extra)
    for note in part.get("annotations") or ():
        if note["type"] == "url_citation":  # One with no offsets is for the whole text.
            start = offset + (note.get("start_index") or 0)
            end = reply.length if note.get("end_index") is None else offset + note["end_index"]
            reply.cite(note["url"], note.get("title"), start, end)


def read_reply(response: Json) -> ReadCompletion:
    """Return a response as a Chat completion."""
    items = listed(response, "output")
    with at("output"):
        answered = {client.call_id_of(item) for item in items if client.is_output(item)}
    reader, reply = _OutputReader(answered), Reply(_PROVIDER)
    logprobs: list[Json] = []
    for index, item in enumerate(items):
        with at("output", index):
            reader.read(item, reply)
            if item.get("type") == "message" and isinstance(item["content"], list):
                for part in item["content"]:
                    logprobs += part.get("logprobs") or ()

    details = response.get("incomplete_details") or {}
    choice = _finished_choice(reply, response.get("status"), details.get("reason"))
    if response.get("error") is not None:
        choice["error"] = response["error"]
    if logprobs:
        choice["logprobs"] = {"content": logprobs}
    return completion(
        [choice],
        reply_id=response.get("id"),
        model=response.get("model"),
        created=int(response.get("created_at") or 0),
        used=_usage(response.get("usage") or {}),
        data={"provider": _PROVIDER, "extra": only_keys(response, "error", "usage")},
    )


def _finished_choice(reply: Reply, status: str | None, why_incomplete: str | None) -> ReadChoice:
    reason = why_incomplete or status
    meanings = _STOP_REASONS
    # New reasons keep coming, and none of them makes an incomplete reply an answer.
    if status == "incomplete" and reason not in meanings.in_chat:
        meanings = StopReasons(_PROVIDER, in_chat={}, failed=(str(reason),))
    return meanings.choice(reply, reason)


def _usage(counts: Json) -> Usage | None:
    input_details = counts.get("input_tokens_details") or {}
    output_details = counts.get("output_tokens_details") or {}
    return usage(
        [counts.get("input_tokens")],
        [counts.get("output_tokens")],
        cached=input_details.get("cached_tokens"),
        written=input_details.get("cache_write_tokens"),
        reasoning=output_details.get("reasoning_tokens"),
    )
