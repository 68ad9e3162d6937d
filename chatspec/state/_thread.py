"""A stored thread as one `State` holds it: its log, and what that state has shown to a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypedDict

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json
from chatspec._core.packing import FactsByPosition
from chatspec.providers import Format
from chatspec.providers._format import write_request
from chatspec.providers._names import by_name
from chatspec.providers._rules import OnLoss
from chatspec.state._binding import Binder, bind_first
from chatspec.state._calls import Reply, last_reply
from chatspec.state._entries import entries_for, with_meta
from chatspec.state._log import BEFORE_ALL, SHORT_TAIL, Log, Tail, steadily
from chatspec.state._settings import Settings, checked_mapping, edited, text_if_changed
from chatspec.state._settled import SettledStart
from chatspec.state._sight import Sight, Sights, require_length
from chatspec.state._store import Change, Entry, Store
from chatspec.state._summaries import last_to_cover, read_summary, summary_note
from chatspec.state._window import Window, tail_for, window_of
from chatspec.thread._budget import Budget
from chatspec.thread._repair import Review
from chatspec.thread._tokens import NO_OVERHEADS, Overheads
from chatspec.tools._toolbox import offered_by
from chatspec.types import MessageParam

if TYPE_CHECKING:
    from chatspec.providers.chat import Server


class Limits(TypedDict):
    """The options of trimming, which `State.window` and `State.to_request` share."""

    max_tokens: int | None
    max_messages: int | None
    count: Callable[[MessageParam], int] | None
    shorten: bool
    exact: bool
    keep_results: int | None


class Thread:
    """The jobs of a `State` that take more than one step. Other layers get it from `thread_of`."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.log = Log(store, thread_id)
        self.binder = Binder(self.log)
        self.settled = SettledStart()
        self._sights = Sights(self.log)

    # Writing

    def start(
        self,
        messages: list[ChatMessage],
        facts: FactsByPosition,
        system: str | None,
        name: str | None,
    ) -> None:
        """Store the settings that are given, and any messages as the thread's first."""

        def configure(settings: Json) -> None:
            if system is not None:
                settings["system"] = system
            if name is not None:
                settings["identification_context"]["name"] = name

        tail = Tail(self.log, 1)
        while True:
            if messages:
                require_length(tail, 0)
            settings = edited(tail, configure)
            bind_first(messages, settings)
            entries = entries_for(messages, facts)
            text = text_if_changed(tail, settings)
            if not entries and text is None:
                return
            if tail.write(entries, settings=text):
                return

    def load(self, settings: Settings, entries: list[Entry]) -> None:
        """Store a whole document in a thread that has no messages yet."""
        self._append_at(0, entries, settings.to_text())

    def _append_at(self, length: int, entries: list[Entry], settings: str | None = None) -> None:
        """Append to a thread that has so many messages, or raise `ConflictError`."""
        tail = Tail(self.log, 1)
        require_length(tail, length)
        if entries or settings is not None:
            while not tail.write(entries, settings=settings):
                require_length(tail, length)

    def append(
        self,
        messages: list[ChatMessage],
        facts: FactsByPosition,
        *,
        metadata: Mapping[str, object] | None = None,
        expect_length: int | None = None,
    ) -> None:
        """Append messages. A completion among them is checked against the last window."""
        self.binder.bind(messages)
        entries = entries_for(messages, facts)
        if metadata is not None:
            entries[0] = with_meta(entries[0], {"metadata": checked_mapping(metadata, "metadata")})
        has_completion = bool(facts)
        if has_completion and self._sights.append(entries, expect_length):
            return
        if expect_length is not None:
            self._append_at(expect_length, entries)
        elif entries:
            self.log.write(Change(entries))

    def compact(self, summary: object, keep_last: int) -> None:
        """Store a summary of all but the last turns."""
        text, facts = read_summary(summary)
        is_completion = bool(facts)
        tail = Tail(self.log, SHORT_TAIL)
        while True:
            last_covered = steadily(partial(last_to_cover, tail, keep_last))
            note = summary_note(text, facts, last_covered)
            if is_completion and self._sights.append([note], None):
                return
            if tail.write([note]):
                return

    # Reading

    def last_message(self) -> ChatMessage | None:
        """Return a copy of the newest message."""
        tail = Tail(self.log, 1)
        mark = steadily(tail.last_message)
        if mark == BEFORE_ALL:
            return None
        return tail.message(tail.at(mark.seq))

    def last_reply(self) -> Reply | None:
        """Return the reply that ends the thread, with what has become of its calls."""
        return steadily(partial(last_reply, Tail(self.log, SHORT_TAIL)))

    def chat_window(
        self,
        limits: Limits,
        tools: Iterable[object] | None,
        server: str | Server | None,
        on_loss: OnLoss,
    ) -> list[ChatMessage]:
        """Return the messages to send to a Chat server. The tools only count against the limits."""
        window = self._window(limits, tools, NO_OVERHEADS, continued=False)
        repaired = Review.of_repaired(window.messages)
        body = write_request(
            by_name("chat"), repaired, server=server, on_loss=on_loss, may_be_empty=True
        )
        messages: list[ChatMessage] = body["messages"]
        return messages

    def request(
        self, format: Format, limits: Limits, tools: Iterable[object] | None, options: Json
    ) -> Json:
        """Return the request body for a format, and remember what its reply will be bound to."""
        offered = offered_by(tools)
        continued = bool(format.rules.continued_by)
        window = self._window(limits, offered, format.rules.overheads, continued=continued)
        body = write_request(format, Review.of_repaired(window.messages), tools=offered, **options)
        if format.binding_of is not None:
            self.binder.note_request(window.mark, format.binding_of(body))
        return body

    def _window(
        self,
        limits: Limits,
        tools: Iterable[object] | None,
        overheads: Overheads,
        *,
        continued: bool,
    ) -> Window:
        """Take a window, and remember it for the reply that will be added."""
        budget = Budget(tools=tools, overheads=overheads, **limits)
        own_ids = self._sights.watch()
        tail = tail_for(self.log, budget)
        window = window_of(tail, self.settled, budget, continued=continued)
        tail.forget_all_before(window.mark.seq)
        self._sights.add(Sight(tail, window.mark, own_ids))
        return window
