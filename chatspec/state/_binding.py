"""Record what signed reasoning was written for, as replies are stored.

Some providers take their reasoning back only after the very messages that it first followed. To
*bind* a reply is to put a digest of those in its `provider_data`, so that a later request can tell
whether its reasoning may still be sent.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from chatspec._core.blocks import needs_binding
from chatspec._core.chat import ChatMessage
from chatspec._core.provider_data import Binding
from chatspec.providers._binding import bind_to_prefix, extend_prefix
from chatspec.state._entries import ASIDES
from chatspec.state._log import BEFORE_ALL, SHORT_TAIL, Log, Mark, Tail, steadily
from chatspec.state._settings import Settings


class _Request(NamedTuple):
    """The digests of a request that was made for the thread up to `mark`."""

    mark: Mark
    binding: Binding


class _Prefix(NamedTuple):
    """The digest of a thread up to `mark`, kept so that no message is hashed twice."""

    system: list[ChatMessage]
    mark: Mark
    digest: str


class Binder:
    """Binds a reply to the request that this state made, or failing that to the whole thread."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._sent: _Request | None = None
        self._known: _Prefix | None = None

    def note_request(self, mark: Mark, binding: Binding) -> None:
        """Remember the request that was made for the thread up to `mark`."""
        self._sent = _Request(mark, binding)

    def bind(self, messages: list[ChatMessage]) -> None:
        """Bind, in place, messages that are about to be appended."""
        if _any_needs_binding(messages):
            steadily(partial(self._bind, messages, Tail(self._log, SHORT_TAIL)))

    def _bind(self, messages: list[ChatMessage], tail: Tail) -> None:
        sent = self._sent
        if sent is not None and needs_binding(messages[0]) and _is_unanswered(sent, tail):
            messages[0]["provider_data"]["bound_to"] = sent.binding.copy()
        if _any_needs_binding(messages):  # One that has just been bound no longer does.
            bind_to_prefix(messages, self._digest_of(tail))

    def _digest_of(self, tail: Tail) -> str:
        """Return the digest of the whole thread."""
        system = Settings.parse(tail).system_messages()
        known = self._known
        if known is not None:
            tail.reach(known.mark.seq)
        if known is None or known.system != system or tail.after(known.mark) is None:
            known = _Prefix(system, BEFORE_ALL, extend_prefix("", system))
            tail.reach(0)
        digest = extend_prefix(known.digest, tail.messages(tail.since(known.mark.seq + 1)))
        self._known = _Prefix(system, tail.last_message(), digest)
        return digest


def _is_unanswered(sent: _Request, tail: Tail) -> bool:
    """Tell whether the thread still ends as it did for a request, asides apart."""
    tail.reach(sent.mark.seq)
    later = tail.after(sent.mark)
    if later is None:
        return False
    return all(entry.message is None or entry.kind in ASIDES for entry in later)


def _any_needs_binding(messages: list[ChatMessage]) -> bool:
    return any("provider_data" in message and needs_binding(message) for message in messages)


def bind_first(messages: list[ChatMessage], settings: Settings) -> None:
    """Bind the messages that start a thread."""
    if _any_needs_binding(messages):
        bind_to_prefix(messages, extend_prefix("", settings.system_messages()))
