"""Record what Anthropic's thinking was written for, as replies are stored."""

from __future__ import annotations

from typing import NamedTuple

from chatspec.messages import Json, bind_thinking, extend_prefix, needs_binding, tools_digest
from chatspec.state._entries import ASIDES
from chatspec.state._log import BEFORE_ALL, Log, Mark, Tail, steadily
from chatspec.state._settings import Settings


class _Request(NamedTuple):
    mark: Mark
    window: list[Json]
    tools: str


class _Prefix(NamedTuple):
    """The digest of a thread up to `mark`, kept so that no message is hashed twice."""

    system: list[Json]
    mark: Mark
    digest: str


class Binder:
    """Binds a reply to the request that this state made, or failing that to the whole thread."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._sent: _Request | None = None
        self._known: _Prefix | None = None

    def note_request(self, mark: Mark, window: list[Json], tools: list[Json]) -> None:
        self._sent = _Request(mark, window, tools_digest(tools))

    def bind(self, messages: list[Json]) -> None:
        for message in messages:
            if "provider_data" in message and needs_binding(message):
                tail = Tail(self._log, 8)
                steadily(lambda: self._bind(messages, tail))  # noqa: B023
                return

    def _bind(self, messages: list[Json], tail: Tail) -> None:
        sent = self._sent
        if sent is not None and messages[0]["role"] == "assistant":
            tail.reach(sent.mark.seq)
            later = tail.after(sent.mark)
            if later is not None and all(e.message is None or e.kind in ASIDES for e in later):
                bind_thinking(messages, extend_prefix("", sent.window), sent.tools)
                return
        system, known = Settings.parse(tail).system_messages(), self._known
        if known is not None:
            tail.reach(known.mark.seq)
        if known is None or known.system != system or tail.after(known.mark) is None:
            known = _Prefix(system, BEFORE_ALL, extend_prefix("", system))
            tail.reach(0)
        digest = extend_prefix(known.digest, tail.messages(tail.since(known.mark.seq + 1)))
        self._known = _Prefix(system, tail.last_message(), digest)
        bind_thinking(messages, digest)


def bind_first(messages: list[Json], settings: Settings) -> None:
    """Bind the messages that start a thread."""
    if any(map(needs_binding, messages)):
        bind_thinking(messages, extend_prefix("", settings.system_messages()))
