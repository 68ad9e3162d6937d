"""A message thread."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from typing_extensions import Self

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec._core.json_data import Json
from chatspec._core.packing import MessageLike, MessagesLike, as_params, pack
from chatspec._core.replies import ReplyFacts
from chatspec.errors import MessageError
from chatspec.providers import Format
from chatspec.providers._format import variant_of, write_request
from chatspec.providers._names import ProviderName, by_name
from chatspec.providers._rules import OnLoss
from chatspec.schema import CallInfo
from chatspec.state import _decisions as decisions
from chatspec.state import _edits as edits
from chatspec.state._batch import open_calls
from chatspec.state._binding import Binder, bind_first
from chatspec.state._calls import Reply, last_reply
from chatspec.state._document import read_document, write_document
from chatspec.state._entries import EXTERNAL, entries_for, message_entry, with_meta
from chatspec.state._external import as_external
from chatspec.state._log import BEFORE_ALL, Log, Tail, steadily
from chatspec.state._memory import MemoryStore
from chatspec.state._records import Record, record_of, total_usage
from chatspec.state._saving import saving
from chatspec.state._settings import (
    Settings,
    change_settings,
    checked_mapping,
    edited,
    text_if_changed,
)
from chatspec.state._sight import Sight, Sights, require_length
from chatspec.state._store import Change, Entry, Order, Store, checked_id
from chatspec.state._summaries import last_to_cover, read_summary, summary_note
from chatspec.state._window import Window, tail_for, window_of
from chatspec.thread._budget import Budget
from chatspec.thread._repair import Review
from chatspec.tools._runner import OnError
from chatspec.tools._toolbox import as_toolbox, offered_by, runner_for
from chatspec.types import MessageParam, ToolCallParam, ToolMessageParam, Usage

if TYPE_CHECKING:
    from uuid import UUID

    from chatspec.providers.chat import Server

ThreadId: TypeAlias = "str | int | UUID"

_DEFAULT_ID = "default"
_SHORT_TAIL = 8


class State:
    """A thread of messages, with a system prompt and an identity. It is in memory by default.

    Every read goes to the store and returns fresh copies. `messages` starts a new thread, and
    raises `ConflictError` if the store has that thread already.

    >>> state = State(system="Be brief.")
    >>> state.add_message("Hi")
    >>> state.messages
    [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'Hi'}]
    """

    def __init__(
        self,
        messages: MessagesLike | None = None,
        *,
        system: str | None = None,
        name: str | None = None,
        store: Store | None = None,
        thread_id: ThreadId | None = _DEFAULT_ID,
    ) -> None:
        self._is_private = store is None
        self.store: Store = MemoryStore() if store is None else store
        is_unnamed = thread_id is None and self._is_private
        self.thread_id = _DEFAULT_ID if is_unnamed else checked_id(thread_id)
        self._close: Callable[[], None] | None = None
        self._log = Log(self.store, self.thread_id)
        self._binder = Binder(self._log)
        self._sights = Sights(self._log)
        if messages is not None or system is not None or name is not None:
            self._start(messages, system, name)

    def _start(self, messages: MessagesLike | None, system: str | None, name: str | None) -> None:
        def configure(settings: Json) -> None:
            if system is not None:
                settings["system"] = system
            if name is not None:
                settings["identification_context"]["name"] = name

        facts: dict[int, ReplyFacts] = {}
        packed = [] if messages is None else pack(messages, facts=facts)
        tail = Tail(self._log, 1)
        while True:
            require_length(tail, 0 if packed else None)
            settings = edited(tail, configure)
            bind_first(packed, settings)
            entries, text = entries_for(packed, facts), text_if_changed(tail, settings)
            if (not entries and text is None) or tail.write(entries, settings=text):
                return

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        thread_id: ThreadId = _DEFAULT_ID,
        *,
        system: str | None = None,
        name: str | None = None,
    ) -> Self:
        """Open a thread in a SQLite file, creating either if need be. Use it in a `with` block."""
        from chatspec.state._sql import SQLStore

        checked_id(thread_id)
        store = SQLStore.open(path)
        try:
            state = cls(system=system, name=name, store=store, thread_id=thread_id)
        except BaseException:
            store.close()
            raise
        state._close = store.close
        return state

    def close(self) -> None:
        """Close the file that `open` opened. Forks share it."""
        if self._close:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._log.read().length

    def __bool__(self) -> bool:
        return True  # Or `state or State()` would swap an empty thread for another.

    def __iter__(self) -> Iterator[MessageParam]:
        return iter(self.messages)

    def __repr__(self) -> str:
        return f"State(thread_id={self.thread_id!r}, store={type(self.store).__name__})"

    def _settings(self) -> Settings:
        return Settings.parse(Tail(self._log, 0))

    def _set(self, key: str, value: object) -> None:
        change_settings(self._log, lambda settings: settings.update({key: value}))

    def _saving(self, key: str) -> Json:
        value = getattr(self._settings(), key)
        return cast(Json, saving(value, partial(change_settings, self._log), (key,)))

    @property
    def system(self) -> str | None:
        """The system prompt."""
        return self._settings().system

    @system.setter
    def system(self, text: str | None) -> None:
        self._set("system", text)

    @property
    def identification_context(self) -> dict[str, Any]:
        """Who this state is, shown after the system prompt. Changes made in place are saved."""
        return self._saving("identification_context")

    @identification_context.setter
    def identification_context(self, identity: Mapping[str, Any]) -> None:
        self._set("identification_context", identity)

    @property
    def metadata(self) -> dict[str, Any]:
        """Your own JSON about the thread. It is never sent. Changes made in place are saved."""
        return self._saving("metadata")

    @metadata.setter
    def metadata(self, metadata: Mapping[str, Any]) -> None:
        self._set("metadata", metadata)

    @property
    def name(self) -> str | None:
        """The `name` in `identification_context`."""
        return self._settings().identification_context.get("name")

    @property
    def messages(self) -> list[MessageParam]:
        """The rendered system message, if any, and then every message exactly as stored."""
        settings, messages = self._log.whole()
        return as_params(Settings.from_text(settings, self.thread_id).system_messages() + messages)

    @property
    def records(self) -> list[Record]:
        """Every stored message, with its id, time, model, finish reason, usage and metadata."""
        tail = Tail(self._log)
        entries = [entry for entry in tail.entries if entry.message is not None]
        return list(map(record_of, entries, tail.messages(entries)))

    @property
    def usage(self) -> Usage:
        """The sum of the usage in the thread's records."""
        return total_usage(Tail(self._log).entries)

    @property
    def last_message(self) -> MessageParam | None:
        """The newest stored message, or None."""
        tail = Tail(self._log, 1)
        mark = steadily(tail.last_message)
        return None if mark == BEFORE_ALL else as_params(tail.messages(tail.since(mark.seq)))[0]

    def add_message(
        self,
        message: MessageLike | list[Any],
        role: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Append a message or completion. Text, or a list of parts, gets `role` or else `user`.

        A completion raises `ConflictError` if others have changed the thread since your window.
        """
        if isinstance(message, list):
            message = {"role": role or "user", "content": message}
        facts: dict[int, ReplyFacts] = {}
        packed = pack([message], role or "user", facts)
        if role is not None and role != packed[0]["role"]:
            own_role = packed[0]["role"]
            raise MessageError(f"role={role!r} contradicts the message's own, {own_role!r}.")
        self._binder.bind(packed)
        entries = entries_for(packed, facts)
        if metadata is not None:
            entries[0] = with_meta(entries[0], {"metadata": checked_mapping(metadata, "metadata")})
        self._append(entries, has_reply=bool(facts))

    def add_messages(self, messages: MessagesLike, *, expect_length: int | None = None) -> None:
        """Append all of the messages or none. If `len()` is not as expected: `ConflictError`."""
        facts: dict[int, ReplyFacts] = {}
        packed = pack(messages, facts=facts)
        self._binder.bind(packed)
        self._append(entries_for(packed, facts), expect_length, has_reply=bool(facts))

    def _append(
        self, entries: list[Entry], expect_length: int | None = None, *, has_reply: bool
    ) -> None:
        if has_reply and self._sights.append(entries, expect_length):
            return
        if expect_length is not None:
            tail = Tail(self._log, 1)
            require_length(tail, expect_length)
            while entries and not tail.write(entries):
                require_length(tail, expect_length)
        elif entries:
            self._log.write(Change(entries))

    def receive_message_from(self, other: State, message: MessageLike) -> None:
        """Append what another state said, always as a user message that is marked with its name."""
        self._log.write(Change([message_entry(as_external(other.name, message), EXTERNAL)]))

    def send_message_to(self, other: State, message: MessageLike) -> None:
        """Have another state receive a message from this one, whose own thread does not change."""
        other.receive_message_from(self, message)

    def clear(self) -> None:
        """Remove every message. The system prompt, identity and metadata stay."""
        edits.clear(self._log)

    def undo(self, *, to: str | None = None) -> list[MessageParam]:
        """Remove and return the last user message, or the record `to`, and all that followed it."""
        return as_params(edits.undo(self._log, to))

    def delete(self) -> None:
        """Remove the thread from its store, with its system prompt, identity and metadata."""
        self.store.delete(self.thread_id)

    def threads(self, prefix: str = "", order: Order = "id", limit: int | None = None) -> list[str]:
        """Return the ids in this state's store that start with `prefix`, by id or newest first."""
        return self.store.threads(prefix, order, limit)

    def fork(self, thread_id: ThreadId | None = None, *, at: str | None = None) -> Self:
        """Return an independent copy, up to and including the record `at` if that is given.

        In a store that you named, it is a new thread there.
        """
        new_id = os.urandom(16).hex() if thread_id is None else thread_id
        store = None if self._is_private else self.store  # A private one is freed with the fork.
        fork = type(self)(store=store, thread_id=new_id)
        edits.fork(self._log, fork._log, at)
        return fork

    def window(
        self,
        *,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        tools: Iterable[Any] | None = None,
        count: Callable[[Any], int] | None = None,
        shorten: bool = False,
        exact: bool = False,
        keep_results: int | None = None,
        server: str | Server | None = None,
        on_loss: OnLoss = "raise",
    ) -> list[MessageParam]:
        """Return the thread repaired, trimmed and cleaned for a Chat server. Nothing is stored."""
        budget = Budget(
            max_tokens,
            max_messages,
            tools=tools,
            count=count,
            shorten=shorten,
            exact=exact,
            keep_results=keep_results,
        )
        window = self._window(budget)
        thread = Review.of_repaired(window.messages)
        body = write_request(
            by_name("chat"), thread, server=server, on_loss=on_loss, may_be_empty=True
        )
        return as_params(body["messages"])

    def to_request(
        self,
        provider: ProviderName | Format,
        *,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        tools: Iterable[Any] | None = None,
        count: Callable[[Any], int] | None = None,
        shorten: bool = False,
        exact: bool = False,
        keep_results: int | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Return the window as a provider's request body. `max_tokens` is the window's budget."""
        format, tools = (
            variant_of(by_name(provider), options.pop("server", None)),
            offered_by(tools),
        )
        budget = Budget(
            max_tokens,
            max_messages,
            tools=tools,
            count=count,
            shorten=shorten,
            exact=exact,
            keep_results=keep_results,
            overheads=format.rules.overheads,
        )
        window = self._window(budget, continued=bool(format.rules.continued_by))
        body = write_request(format, Review.of_repaired(window.messages), tools=tools, **options)
        if format.binding_of is not None:
            self._binder.note_request(window.mark, format.binding_of(body))
        return body

    def compact(self, summary: MessageLike, keep_last: int = 1) -> None:
        """Have windows show a summary in place of all but the last turns. No message is changed.

        Of one long turn, its user messages and newest calls stay. If the summary is a completion,
        its usage counts, and it is checked against your last window as a reply is.
        """
        text, facts = read_summary(summary)
        tail = Tail(self._log, _SHORT_TAIL)
        while True:
            note = summary_note(text, facts, steadily(partial(last_to_cover, tail, keep_last)))
            if (facts and self._sights.append([note], None)) or tail.write([note]):
                return

    def _window(self, budget: Budget, *, continued: bool = False) -> Window:
        own_ids = self._sights.watch()
        tail = tail_for(self._log, budget)
        window = window_of(tail, budget, continued=continued)
        tail.forget_before(window.mark.seq)
        self._sights.add(Sight(tail, window.mark, own_ids))
        return window

    def _last_reply(self) -> Reply | None:
        return steadily(partial(last_reply, Tail(self._log, _SHORT_TAIL)))

    @property
    def pending_tool_calls(self) -> list[ToolCallParam]:
        """The last reply's calls that have no result yet, but for any that must not run."""
        reply = self._last_reply()
        return cast("list[ToolCallParam]", list(reply.pending().values()) if reply else [])

    @property
    def started_tool_calls(self) -> list[ToolCallParam]:
        """The pending calls that a worker has started: still running, or of unknown outcome."""
        reply = self._last_reply()
        if reply is None:
            return []
        started = [call for index, call in reply.pending().items() if reply.has_started(index)]
        return cast("list[ToolCallParam]", started)

    @property
    def waiting(self) -> list[CallInfo]:
        """The pending calls that wait for a decision, or for a result from outside."""
        reply = self._last_reply()
        return reply.waiting() if reply else []

    def approve(self, key: str) -> None:
        """Let a waiting call run, with the arguments that it shows. The next run starts it."""
        decisions.approve(self._log, key)

    def deny(self, key: str, reason: str | None = None) -> None:
        """Answer a waiting call with a refusal, which the model reads with the reason."""
        decisions.deny(self._log, key, reason)

    def resolve(self, key: str, result: Any) -> None:
        """Give an external call what a tool would have returned, or a `ToolError`."""
        decisions.resolve(self._log, key, result)

    def run_tools(
        self,
        tools: Iterable[Any],
        *,
        context: Any = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Run the pending calls, store each result as it finishes, and return those results.

        A call that any worker has started is skipped, unless `rerun` is true. One that must
        wait stays pending, and is in `waiting`.
        """
        return finish(self._run_tools(BLOCKING, tools, context, rerun, on_error))

    async def arun_tools(
        self,
        tools: Iterable[Any],
        *,
        context: Any = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Like `run_tools`, but concurrently, with sync tools and the store in threads."""
        return await self._run_tools(ASYNC, tools, context, rerun, on_error)

    async def _run_tools(
        self,
        driver: Driver,
        tools: Iterable[Any],
        context: Any,
        rerun: bool,
        on_error: OnError | None,
    ) -> list[ToolMessageParam]:
        toolbox = as_toolbox(tools)
        ledger = await driver.store(
            lambda: open_calls(Tail(self._log, _SHORT_TAIL), rerun=rerun), self._log.where
        )
        return await runner_for(toolbox, ledger, driver, context, on_error=on_error).results()

    def to_json(self) -> str:
        """Return the thread, with its settings and records, as a versioned JSON document."""
        return write_document(Tail(self._log))

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        *,
        store: Store | None = None,
        thread_id: ThreadId | None = _DEFAULT_ID,
    ) -> Self:
        """Return the state in a `to_json` document, in memory or as a new thread of a store."""
        settings, entries = read_document(text)
        state = cls(store=store, thread_id=thread_id)
        tail = Tail(state._log, 1)
        require_length(tail, 0)
        while not tail.write(entries, settings=settings.to_text()):
            require_length(tail, 0)
        return state
