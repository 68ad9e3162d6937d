"""Read a page's post. The browser can forge any of it, so only its last message is looked at.

If that is the assistant's, the post brings decisions and results for calls that wait. If it is the
user's, the post is a regeneration, an edit, the same post again, or a new message.

The page makes its own id for a user's message. That is stored as an alias, by which a later post
can name the turn. After a reload, the page uses record ids.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple, cast

from chatspec._core.chat import ChatMessage
from chatspec._core.content import parts_of
from chatspec._core.json_data import decode, describe
from chatspec._core.media import AUDIO_FORMATS
from chatspec._core.packing import pack
from chatspec.errors import ConflictError, MessageError, ToolError, UsageError
from chatspec.messages import audio_part, file_part, image_part
from chatspec.state import State
from chatspec.state._aliases import Turn, add_alias, find_turn, last_turn_if
from chatspec.state._log import Log
from chatspec.state._state import thread_of
from chatspec.types import UserMessageParam

_LONGEST_ID = 200
_URL_SCHEMES = ("data:", "https://", "http://")  # Not `gs:` or `s3:`, which use your credentials.


class _Question(NamedTuple):
    """The user message that ends a post, and the page's own id for it, which may be empty."""

    message: ChatMessage
    page_id: str


def receive(
    body: Mapping[str, object] | str | bytes, state: State, may_approve: Collection[str] = ()
) -> UserMessageParam | None:
    """Apply a post to its thread, and return its new user message or None. Pass that to a run.

    It applies outside results, an edit or a regeneration, and decisions on the tools that are named
    in `may_approve`. It blocks, like `State`'s own methods.
    """
    if isinstance(may_approve, str):
        raise UsageError("may_approve must be a list of tool names.")
    post = _object(decode(body) if isinstance(body, (str, bytes)) else body)
    messages = _list(post.get("messages"), "messages")
    if not messages:
        raise MessageError("expected at least one message.", "messages")
    try:
        last = _object(messages[-1])
        parts = _list(last.get("parts"), "parts")
        if last.get("role") == "assistant":
            _apply_decisions(parts, state, may_approve)
            return None
        if last.get("role") != "user":
            raise MessageError(f"expected 'user'; got {describe(last.get('role'))}.", "role")
        page_id = _string(last.get("id", ""), "id")[:_LONGEST_ID]
        question = _Question(_user_message(parts), page_id)
    except MessageError as error:
        raise error.under("messages", len(messages) - 1) from None
    if not _make_room(question, post, state):
        return None
    if page_id:
        add_alias(thread_of(state).log, page_id)
    return cast(UserMessageParam, question.message)


# Where a user's message goes


def _make_room(question: _Question, post: Mapping[str, object], state: State) -> bool:
    """Remove what a post replaces. Return False if its question is stored already."""
    log = thread_of(state).log
    named = post.get("messageId")  # The message to regenerate, or the one that was edited.
    named_id = named[:_LONGEST_ID] if isinstance(named, str) else None
    if post.get("trigger") == "regenerate-message":
        turn = _turn_to_regenerate(question, named_id, log)
        if turn is not None and turn.next_id is not None:
            state.undo(to=turn.next_id)
        return turn is None
    is_edit = named_id == question.page_id
    if is_edit:
        turn = find_turn(log, question.page_id)
        if turn is not None:
            state.undo(to=turn.question.id)
        return True
    turn = _last_turn_with_same_words(question, log)
    is_repeat = turn is not None and question.page_id in turn.ids
    return not is_repeat


def _turn_to_regenerate(question: _Question, named_id: str | None, log: Log) -> Turn | None:
    ids = [question.page_id]
    if named_id is not None:
        ids.append(named_id)
    turn = find_turn(log, *ids)
    if turn is not None:
        return turn
    # A question that was stored without `receive` has no alias, so only its words can tell.
    last = _last_turn_with_same_words(question, log)
    return None if last is None or last.has_alias else last


def _last_turn_with_same_words(question: _Question, log: Log) -> Turn | None:
    return last_turn_if(log, lambda stored: parts_of(stored) == parts_of(question.message))


# What a user's message holds


def _user_message(parts: list[object]) -> ChatMessage:
    content: list[Mapping[str, object]] = []
    for position, given in enumerate(parts):
        try:
            part = _object(given)
            if part.get("type") == "file":
                content.append(_media_part(part))
            elif part.get("type") == "text" and _string(part.get("text"), "text").strip():
                content.append({"type": "text", "text": part["text"]})
        except MessageError as error:
            raise error.under("parts", position) from None
    if not content:
        raise MessageError("the message has no text and no file.", "parts")
    is_plain = len(content) == 1 and content[0]["type"] == "text"
    [message] = pack({"role": "user", "content": content[0]["text"] if is_plain else content})
    return message


def _media_part(file: Mapping[str, object]) -> Mapping[str, object]:
    url = _string(file.get("url"), "url")
    media_type = _string(file.get("mediaType"), "mediaType")
    if not url.startswith(_URL_SCHEMES):
        raise MessageError("expected a data URL or a web address.", "url")
    if media_type.startswith("image/"):
        return image_part(url)
    if media_type in AUDIO_FORMATS:
        return audio_part(url)
    return file_part(url, filename=_string(file.get("filename") or "", "filename"))


def _object(value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise MessageError(f"expected an object; got {describe(value)}.")
    return value


def _list(value: object, key: str) -> list[object]:
    if not isinstance(value, list):
        raise MessageError(f"expected a list; got {describe(value)}.", key)
    return value


def _string(value: object, key: str) -> str:
    if not isinstance(value, str):
        raise MessageError(f"expected a string; got {describe(value)}.", key)
    return value


# Decisions and outside results


def _apply_decisions(parts: list[object], state: State, may_approve: Collection[str]) -> None:
    waiting = {call.key: call for call in state.waiting}
    for part in parts:
        if not isinstance(part, Mapping):
            continue
        key = part.get("toolCallId")
        if not isinstance(key, str) or key not in waiting:
            continue
        with suppress(ConflictError):  # Another post was first.
            if waiting[key].waits_for == "result":
                _apply_result(part, key, state)
            elif waiting[key].name in may_approve:
                _apply_approval(part, key, state)


def _apply_result(part: Mapping[str, object], key: str, state: State) -> None:
    if part.get("state") == "output-available":
        state.resolve(key, part.get("output"))
    elif part.get("state") == "output-error":
        state.resolve(key, ToolError(str(part.get("errorText") or "the page gave no reason.")))


def _apply_approval(part: Mapping[str, object], key: str, state: State) -> None:
    approval = part.get("approval")
    if part.get("state") != "approval-responded" or not isinstance(approval, Mapping):
        return
    if approval.get("approved") is True:
        state.approve(key)
    elif approval.get("approved") is False:
        reason = approval.get("reason")
        state.deny(key, reason if isinstance(reason, str) else None)
