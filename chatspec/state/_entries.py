"""What the entries of a log mean. This is a stored format, which docs/stores.md describes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import cast

from typing_extensions import TypedDict

from chatspec._core.blocks import holds_compaction
from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import SYSTEM_ROLES, calls_of, parts_of, refusal_of, text_of
from chatspec._core.ids import call_key, new_id
from chatspec._core.json_data import Json, decode, describe, encode
from chatspec._core.packing import pack
from chatspec._core.replies import ReplyFacts
from chatspec.errors import MessageError, StoreError
from chatspec.state._store import Entry
from chatspec.thread._pairing import CallPlace
from chatspec.tools._ledger import Result
from chatspec.tools._withheld import withheld_calls
from chatspec.types import Usage

# The kinds that have a message.
SYSTEM = "system"
USER = "user"
EXTERNAL = "external"  # From another state.
CORRECTION = "correction"  # An agent's request for a better answer.
ANSWER = "answer"  # A reply that ends its turn.
REPLY = "reply"  # One that does not.
COMPACTION = "compaction"  # A reply with its provider's summary of all before it.
RESULT = "result"
OTHER = "other"

# The kinds that are notes about a call.
CLAIM = "claim"  # It is starting.
STOP = "stop"  # It ended with no result.
RELEASE = "release"  # It did not start after all.
WAIT = "wait"  # It needs a decision, or a result from outside.
APPROVAL = "approval"  # It may run. A denial is its result.

# The other notes.
SUMMARY = "summary"
SPENT = "spent"  # The usage of a reply that was not kept.
ALIAS = "alias"  # A page's own id for the next user message.

REPLIES = frozenset((ANSWER, REPLY, COMPACTION))
QUESTIONS = frozenset((USER, EXTERNAL))
ASIDES = frozenset((SYSTEM, EXTERNAL))
"""An *aside* may come at any time: it conflicts with no reply, and stops no call from starting."""
ROLES = {
    **dict.fromkeys((USER, EXTERNAL, CORRECTION), ("user",)),
    **dict.fromkeys(REPLIES, ("assistant",)),
    SYSTEM: SYSTEM_ROLES,
    RESULT: ("tool",),
    OTHER: ("user", "function"),
}
MESSAGE_KINDS = frozenset(ROLES)
NOTE_KINDS = frozenset((CLAIM, STOP, RELEASE, WAIT, APPROVAL, SUMMARY, SPENT, ALIAS))
KINDS = MESSAGE_KINDS | NOTE_KINDS

_MEDIA_PARTS = ("image_url", "input_audio", "file")


class Meta(TypedDict, total=False):
    """The facts beside an entry."""

    model: str
    finish_reason: str
    usage: Usage
    metadata: Json
    unseen: list[str]
    """On a reply: the ids of the asides that came while the model was writing it."""
    withheld: dict[str, str]
    """On a reply: why a call must not run, by its index."""
    holder: str
    """On a note: the token that its worker holds while it is alive."""
    summary: str
    covers: str
    """On a summary: the id of the last message that it stands for."""
    waits_for: str
    tool: str
    arguments: str
    """On a wait: the text of the arguments that the decision is about."""
    is_error: bool
    is_denied: bool
    alias: str


# The JSON type of each key of `Meta`. Any other key is kept as it is.
_META_TYPES = {
    "model": str,
    "finish_reason": str,
    "usage": dict,
    "metadata": dict,
    "unseen": list,
    "withheld": dict,
    "holder": str,
    "summary": str,
    "covers": str,
    "waits_for": str,
    "tool": str,
    "arguments": str,
    "is_error": bool,
    "is_denied": bool,
    "alias": str,
}


def now() -> int:
    """Return the microseconds since 1970."""
    return time.time_ns() // 1000


def kind_of(message: ChatMessage) -> str:
    """Return the kind that a message has, unless its writer knows better."""
    role = message["role"]
    if role == "user":
        return OTHER if message["content"] == [] else USER
    if role == "assistant":
        if "provider_data" in message and holds_compaction(message):
            return COMPACTION
        return REPLY if message.get("tool_calls") or message.get("function_call") else ANSWER
    if role == "tool":
        return RESULT
    return OTHER if role == "function" else SYSTEM


def message_entry(
    message: ChatMessage,
    kind: str | None = None,
    *,
    call: str | None = None,
    meta: Meta | None = None,
    entry_id: str | None = None,
) -> Entry:
    """Return a new entry for a packed message."""
    text = encode(message).decode()
    fields = entry_id or new_id(), kind or kind_of(message), now(), text, call, encode_meta(meta)
    return tuple.__new__(Entry, fields)  # Twice as fast as a named tuple's own constructor.


def external_entry(sender: object, message: object) -> Entry:
    """Return a new entry for what another state said.

    Only text and media are kept, so that no role, call or signature can cross over.
    """
    [given] = pack([message])
    text = text_of(given) or refusal_of(given)
    media = [part for part in parts_of(given) if part["type"] in _MEDIA_PARTS]
    if not text and not media and given.get("tool_calls"):
        raise MessageError("the message has only tool calls, and so nothing to pass on.")
    marked = f"[EXTERNAL from {sender or 'unknown'}]: {text}"
    if not media:
        return message_entry({"role": "user", "content": marked}, EXTERNAL)
    parts: list[ChatPart] = [{"type": "text", "text": marked}, *media]
    return message_entry({"role": "user", "content": parts}, EXTERNAL)


def result_entry(result: Result, call: str) -> Entry:
    """Return a new entry for the result of the call with that key."""
    meta: Meta = {"is_error": True} if result.is_error else {}
    if result.usage is not None:
        meta["usage"] = result.usage
    return message_entry(result.message, RESULT, call=call, meta=meta)


def note_entry(kind: str, call: str | None, meta: Meta | None = None) -> Entry:
    """Return a new note."""
    return Entry(new_id(), kind, now(), None, call, encode_meta(meta))


def reply_meta(message: ChatMessage, facts: ReplyFacts) -> Meta:
    """Return what is kept of a completion, with the verdict on its calls."""
    meta: Meta = {}
    if facts.model is not None:
        meta["model"] = facts.model
    if facts.finish_reason is not None:
        meta["finish_reason"] = facts.finish_reason
    if facts.usage is not None:
        meta["usage"] = facts.usage
    withheld = withheld_calls(message, facts)
    if withheld:
        meta["withheld"] = {str(index): reason for index, reason in withheld.items()}
    return meta


def entries_for(messages: Sequence[ChatMessage], facts: Mapping[int, ReplyFacts]) -> list[Entry]:
    """Return the entries for packed messages that are added together."""
    entries = []
    for position, message in enumerate(messages):
        meta = reply_meta(message, facts[position]) if position in facts else None
        entries.append(message_entry(message, meta=meta))
    if len(messages) > 1:
        for place in passed_calls(messages):
            entries.append(note_entry(CLAIM, call_key(entries[place.reply].id, place.call)))
    return entries


def passed_calls(
    messages: Sequence[ChatMessage], *, asides: Container[str] = SYSTEM_ROLES
) -> list[CallPlace]:
    """Return each call that a history leaves behind with no result.

    What became of such a call happened elsewhere, so it gets a claim: it may have run.
    A message whose role is in `asides` leaves nothing behind.
    """
    passed = []
    caller: int | None = None  # The position of the last reply, while it has calls.
    answered: list[str] = []
    for position, message in enumerate(messages):
        if message["role"] == "tool":
            answered.append(message["tool_call_id"])
            continue
        if message["role"] in asides:
            continue
        if caller is not None:
            calls = calls_of(messages[caller])
            for index in _unanswered(calls, answered):
                passed.append(CallPlace(caller, index))
        caller = position if message.get("tool_calls") else None
        answered = []
    return passed


def _unanswered(calls: list[ChatCall], answered: list[str]) -> list[int]:
    if [call["id"] for call in calls] == answered:
        return []
    results = Counter(answered)
    indexes = []
    for index, call in enumerate(calls):
        results[call["id"]] -= 1
        if results[call["id"]] < 0:
            indexes.append(index)
    return indexes


def encode_meta(meta: Meta | None) -> str | None:
    """Return the text of an entry's facts, or None if it has none."""
    return encode(meta).decode() if meta else None


def meta_of(entry: Entry) -> Meta:
    """Return a fresh copy of an entry's facts."""
    if entry.meta is None:
        return {}
    try:
        return checked_meta(decode(entry.meta))
    except MessageError as error:
        error.line = None
        raise StoreError(f"The facts beside record {entry.id!r} are corrupt: {error}") from None


def checked_meta(meta: object) -> Meta:
    """Return facts that have just been parsed, or raise `MessageError`."""
    if type(meta) is not dict:
        raise MessageError(f"expected an object; got {describe(meta)}.")
    for key, value in meta.items():
        if key in _META_TYPES and type(value) is not _META_TYPES[key]:
            raise not_ours(value, key)
    return cast(Meta, meta)


def not_ours(value: object, key: str) -> MessageError:
    """Return the error for a stored value that has been damaged."""
    return MessageError(f"{describe(value)} is not what chatspec wrote here.", key)


def with_meta(entry: Entry, more: Meta) -> Entry:
    """Return an entry that is not stored yet, with more facts."""
    return entry._replace(meta=encode_meta(meta_of(entry) | more))
