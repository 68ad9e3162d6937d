"""Read a page's post. The browser can forge any of it, so only its last message is looked at."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

from chatspec._core.content import parts_of
from chatspec._core.json_data import Json, decode, describe
from chatspec._core.media import AUDIO_FORMATS
from chatspec._core.packing import pack
from chatspec.errors import ConflictError, MessageError, ToolError, UsageError
from chatspec.messages import audio_part, file_part, image_part
from chatspec.schema import CallInfo
from chatspec.state import State
from chatspec.state._aliases import Turn, add_alias, find_turn, last_turn
from chatspec.state._state import thread_of
from chatspec.types import UserMessageParam

_KINDS: dict[type, str] = {list: "a list", str: "a string", Mapping: "an object"}
_LONGEST_ID = 200
_URL_SCHEMES = ("data:", "https://", "http://")  # Not `gs:` or `s3:`, which use your credentials.


def receive(
    body: Mapping[str, Any] | str | bytes, state: State, may_approve: Collection[str] = ()
) -> UserMessageParam | None:
    """Apply a post to its thread, and return its new user message or None. Pass that to a run.

    It applies outside results, an edit or a regeneration, and decisions on the tools that are named
    in `may_approve`. It blocks, like `State`'s own methods.
    """
    if isinstance(may_approve, str):
        raise UsageError("may_approve must be a list of tool names.")
    post = _expect(decode(body) if isinstance(body, (str, bytes)) else body, Mapping)
    messages = _expect(post.get("messages"), list, "messages")
    if not messages:
        raise MessageError("expected at least one message.", "messages")
    try:
        last = _expect(messages[-1], Mapping)
        parts = _expect(last.get("parts"), list, "parts")
        if last.get("role") == "assistant":
            _apply_decisions(parts, state, may_approve)
            return None
        if last.get("role") != "user":
            raise MessageError(f"expected 'user'; got {describe(last.get('role'))}.", "role")
        page_id = _expect(last.get("id", ""), str, "id")[:_LONGEST_ID]
        message = _user_message(parts)
    except MessageError as error:
        raise error.under("messages", len(messages) - 1) from None
    return cast("UserMessageParam | None", _place(message, page_id, post, state))


def _place(message: Json, page_id: str, post: Mapping[str, Any], state: State) -> Json | None:
    """Return a message that is still to be stored, having removed what it replaces."""
    named_id = post.get("messageId")
    if post.get("trigger") == "regenerate-message":
        turn = find_turn(thread_of(state).log, page_id, named_id)
        if turn is None and (last := _last_turn_if_same(message, state)) and not last.has_alias:
            turn = last  # It was stored without `receive`, so only its words can tell.
        if turn is not None:
            if turn.next_id is not None:
                state.undo(to=turn.next_id)
            return None
    elif named_id == page_id:
        if edited := find_turn(thread_of(state).log, page_id):
            state.undo(to=edited.question_id)
    elif (turn := _last_turn_if_same(message, state)) and page_id in turn.ids:
        return None  # The same post again.
    if page_id:
        add_alias(thread_of(state).log, page_id)
    return message


def _last_turn_if_same(message: Json, state: State) -> Turn | None:
    turn = last_turn(thread_of(state).log)
    return turn if turn and parts_of(turn.question) == parts_of(message) else None


def _expect(value: Any, kind: type, *path: str | int) -> Any:
    if not isinstance(value, kind):
        raise MessageError(f"expected {_KINDS[kind]}; got {describe(value)}.", *path)
    return value


def _user_message(parts: list[Any]) -> Json:
    content: list[Any] = []
    for position, part in enumerate(parts):
        try:
            content += _content_of(_expect(part, Mapping))
        except MessageError as error:
            raise error.under("parts", position) from None
    if not content:
        raise MessageError("the message has no text and no file.", "parts")
    is_plain = len(content) == 1 and content[0]["type"] == "text"
    return pack({"role": "user", "content": content[0]["text"] if is_plain else content})[0]


def _content_of(part: Mapping[str, Any]) -> Iterator[Any]:
    if part.get("type") == "text":
        if _expect(part.get("text"), str, "text").strip():
            yield {"type": "text", "text": part["text"]}
    elif part.get("type") == "file":
        url = _expect(part.get("url"), str, "url")
        media_type = _expect(part.get("mediaType"), str, "mediaType")
        if not url.startswith(_URL_SCHEMES):
            raise MessageError("expected a data URL or a web address.", "url")
        if media_type.startswith("image/"):
            yield image_part(url)
        elif media_type in AUDIO_FORMATS:
            yield audio_part(url)
        else:
            yield file_part(url, filename=_expect(part.get("filename") or "", str, "filename"))


def _apply_decisions(parts: list[Any], state: State, may_approve: Collection[str]) -> None:
    waiting = {call.key: call for call in state.waiting}
    for part in parts:
        key = part.get("toolCallId") if isinstance(part, Mapping) else None
        if not isinstance(key, str) or key not in waiting:
            continue
        with suppress(ConflictError):  # Another post was first.
            if waiting[key].waits_for == "result":
                _apply_result(part, waiting[key], state)
            elif waiting[key].name in may_approve:
                _apply_approval(part, waiting[key], state)


def _apply_result(part: Mapping[str, Any], call: CallInfo, state: State) -> None:
    if part.get("state") == "output-available":
        state.resolve(call.key, part.get("output"))
    elif part.get("state") == "output-error":
        state.resolve(call.key, ToolError(str(part.get("errorText") or "the page gave no reason.")))


def _apply_approval(part: Mapping[str, Any], call: CallInfo, state: State) -> None:
    approval = part.get("approval")
    if part.get("state") != "approval-responded" or not isinstance(approval, Mapping):
        return
    if approval.get("approved") is True:
        state.approve(call.key)
    elif approval.get("approved") is False:
        reason = approval.get("reason")
        state.deny(call.key, reason if isinstance(reason, str) else None)
