"""Clean a thread for a Chat Completions server.

Messages are cleaned in place, since the request owns them. A reply is first restated in the
server's terms, which may add keys; then every message loses the keys that the server does not take.
"""

from __future__ import annotations

from functools import partial
from typing import cast

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import (
    SAID_BESIDE_CONTENT,
    call_name,
    call_text,
    parts_of,
    refusal_of,
    text_of,
)
from chatspec._core.json_data import Json, strip_call_artefacts
from chatspec._core.replies import is_blank
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._request import Request
from chatspec.providers._servers import Server
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers._writing import PLACEHOLDER_SIGNATURE
from chatspec.providers.chat._parts import write_part
from chatspec.providers.chat._tools import write_choice, write_format, write_tools

_ALWAYS_SENT = frozenset(("role", "content"))
_ALWAYS_SENT_IN_A_RESULT = _ALWAYS_SENT | {"tool_call_id"}
_DROPPED_WHEN_BLANK = frozenset(("refusal", "audio", "function_call"))
_NEVER_SENT = frozenset(("provider_data", "annotations", "parsed", "executed_tools", "channel"))
_NO_CONTENT = {"assistant": None, "tool": ""}
_CALL_KEYS = {kind: frozenset(("id", "type", kind)) for kind in CALL_TEXT_KEY}
_BODY_KEYS = {kind: frozenset(("name", text_key)) for kind, text_key in CALL_TEXT_KEY.items()}


def write(request: Request, server: Server) -> Json:
    """Return a request body."""
    body = {
        "messages": _Writer(request, server).messages(),
        "tools": write_tools(request, server) or None,
        "tool_choice": write_choice(request, server),
        "parallel_tool_calls": request.parallel_tool_calls,
        "response_format": write_format(request, server),
    }
    return without_nulls(body)


class _Writer:
    def __init__(self, request: Request, server: Server) -> None:
        self._request = request
        self._server = server
        self._takes_refusals = server.takes_anything or "refusal" in server.reply_keys

    def messages(self) -> list[ChatMessage]:
        written: list[ChatMessage] = []
        for turn in (*self._request.system, *self._request.turns):
            message = turn.message
            self._clean(turn)
            if turn.role == "assistant" and not _says_something(message):
                continue
            if turn.joins_previous and written and _may_join(written[-1], message):
                written[-1] = _joined(written[-1], message)
            else:
                written.append(message)
            for result in turn.results:
                self._clean(result)
                written.append(result.message)
        if self._server.prefill_key and written and written[-1]["role"] == "assistant":
            _set(written[-1], self._server.prefill_key, True)
        return written

    def _clean(self, turn: Turn) -> None:
        message = turn.message
        if turn.role == "assistant":
            self._restate_reply(message)
        elif turn.role == "developer" and not self._server.developer_role:
            message["role"] = "system"
        if type(message.get("content")) is list:
            message["content"] = self._content(turn)
        always_sent = _ALWAYS_SENT_IN_A_RESULT if turn.role == "tool" else _ALWAYS_SENT
        if always_sent.issuperset(message):
            return
        for key in tuple(message):
            if key not in always_sent and not self._is_sent(key, message):
                del cast(Json, message)[key]

    def _is_sent(self, key: str, message: ChatMessage) -> bool:
        if message.get(key) is None or key in _NEVER_SENT:
            return False
        if key == "tool_calls" or key == "tool_call_id":
            return True
        role = message["role"]
        if key == "name" and role == "tool":
            return False
        if self._server.takes_anything:
            return True
        return key in self._server.reply_keys and (role == "assistant" or key == "name")

    def _restate_reply(self, reply: ChatMessage) -> None:
        calls = reply.get("tool_calls")
        if calls:
            self._restate_calls(reply, calls)
        if not _DROPPED_WHEN_BLANK.isdisjoint(reply):
            _drop_placeholders(reply)
        if not self._takes_refusals:
            refusal = refusal_of(reply)
            if refusal:
                reply["content"] = text_of(reply) + refusal
        reasoning_key = self._server.reasoning_key
        if reasoning_key and not reply.get(reasoning_key):
            _set(reply, reasoning_key, reply.get("reasoning") or reply.get("reasoning_content"))

    def _restate_calls(self, reply: ChatMessage, calls: list[ChatCall]) -> None:
        for position, call in enumerate(calls):
            kind = call["type"]
            if not (_CALL_KEYS[kind].issuperset(call) and _BODY_KEYS[kind].issuperset(call[kind])):
                calls[position] = cast(ChatCall, self._without_unsent_keys(call))
        if self._server.calls_need_reasoning and not reply.get("reasoning_content"):
            _set(reply, "reasoning_content", "")
        if self._server.calls_need_signature and not calls[0].get("extra_content"):
            signature = {"thought_signature": PLACEHOLDER_SIGNATURE}
            _set(calls[0], "extra_content", {"google": signature})

    def _without_unsent_keys(self, call: ChatCall) -> Json:
        kind = call["type"]
        kept = other_keys(call, "provider_data", "custom" if kind == "function" else "function")
        strip_call_artefacts(kept)
        if self._server.takes_anything:
            return kept
        body = {"name": call_name(call), CALL_TEXT_KEY[kind]: call_text(call)}
        taken = {key: kept[key] for key in self._server.call_keys if key in kept}
        return {"id": call["id"], "type": kind, kind: body, **taken}

    def _content(self, turn: Turn) -> str | list[ChatPart] | None:
        parts = self._request.parts(turn, partial(write_part, self._server, turn.role))
        if not parts:
            return _NO_CONTENT.get(turn.role, EMPTY)
        if self._server.flat_text and all(part["type"] == "text" for part in parts):
            return "\n\n".join(part["text"] for part in parts)
        return parts


def _drop_placeholders(reply: ChatMessage) -> None:
    """Drop what is blank, and all of a spoken reply but the id that the server finds it by."""
    for key in ("refusal", "audio", "function_call"):
        if key in reply and is_blank(reply[key]):
            del reply[key]
    audio = reply.get("audio")
    if audio:
        reply["audio"] = {"id": audio.get("id")}


def _says_something(reply: ChatMessage) -> bool:
    if reply.get("content") or reply.get("tool_calls"):
        return True
    return any(map(reply.get, SAID_BESIDE_CONTENT))


def _set(holder: ChatMessage | ChatCall, key: str, value: object) -> None:
    """Set a key that is a server's own."""
    cast(Json, holder)[key] = value


def _may_join(earlier: ChatMessage, later: ChatMessage) -> bool:
    return earlier["role"] == later["role"] and "tool_calls" not in earlier


def _joined(earlier: ChatMessage, later: ChatMessage) -> ChatMessage:
    joined: ChatMessage = {**earlier, **later, "content": _joined_content(earlier, later)}
    for key in ("reasoning", "reasoning_content"):
        thoughts = [one for one in (earlier.get(key), later.get(key)) if isinstance(one, str)]
        if thoughts:
            _set(joined, key, "\n\n".join(filter(None, thoughts)))
    if earlier.get("name") != later.get("name"):  # Neither speaker said all of it.
        joined.pop("name", None)
    return joined


def _joined_content(earlier: ChatMessage, later: ChatMessage) -> str | list[ChatPart]:
    said = [message for message in (earlier, later) if message.get("content")]
    if all(type(message["content"]) is str for message in said):
        return "\n\n".join(map(text_of, said))
    return [part for message in said for part in parts_of(message)]
