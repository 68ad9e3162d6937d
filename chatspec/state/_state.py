"""A message thread."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from typing_extensions import Self

from chatspec._core.drivers import ASYNC, BLOCKING, finish
from chatspec._core.json_data import Json
from chatspec._core.packing import FactsByPosition, MessageLike, MessagesLike, as_params, pack
from chatspec.errors import MessageError
from chatspec.providers import Format
from chatspec.providers._format import variant_of
from chatspec.providers._names import ProviderName, by_name
from chatspec.providers._rules import OnLoss
from chatspec.schema import CallInfo
from chatspec.state import _decisions as decisions
from chatspec.state import _edits as edits
from chatspec.state._batch import run_calls
from chatspec.state._document import read_document, write_document
from chatspec.state._entries import external_entry
from chatspec.state._log import Tail
from chatspec.state._memory import MemoryStore
from chatspec.state._records import Record, record_of, total_usage
from chatspec.state._saving import saving
from chatspec.state._settings import Settings, change_settings
from chatspec.state._store import Change, Order, Store, checked_id
from chatspec.state._thread import Limits, Thread
from chatspec.tools._runner import OnError
from chatspec.types import MessageParam, ToolCallParam, ToolMessageParam, Usage

if TYPE_CHECKING:
    from uuid import UUID

    from chatspec.providers.chat import Server

ThreadId: TypeAlias = "str | int | UUID"

_DEFAULT_ID = "default"


class State:
    """A thread of messages, with a system prompt and an identity. It is in memory by default.

    Every read goes to the store and returns fresh copies. `messages` starts a new thread, and
    raises `ConflictError` if the store has that thread already. `store` and `thread_id` say where
    it is kept.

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
        if thread_id is None and self._is_private:
            thread_id = _DEFAULT_ID
        self.thread_id = checked_id(thread_id)
        self._close: Callable[[], None] | None = None
        self._thread = Thread(self.store, self.thread_id)
        self._log = self._thread.log
        if messages is not None or system is not None or name is not None:
            facts: FactsByPosition = {}
            packed = [] if messages is None else pack(messages, facts=facts)
            self._thread.start(packed, facts, system, name)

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
        """Count the stored messages, which the rendered system message is not among."""
        return self._log.read().length

    def __bool__(self) -> bool:
        """Be true even if empty, so that `state or State()` keeps an empty thread."""
        return True

    def __iter__(self) -> Iterator[MessageParam]:
        """Iterate over `messages`."""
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
    def identification_context(self, identity: Mapping[str, object]) -> None:
        self._set("identification_context", identity)

    @property
    def metadata(self) -> dict[str, Any]:
        """Your own JSON about the thread. It is never sent. Changes made in place are saved."""
        return self._saving("metadata")

    @metadata.setter
    def metadata(self, metadata: Mapping[str, object]) -> None:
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
        return cast("MessageParam | None", self._thread.last_message())

    def add_message(
        self,
        message: MessageLike | list[Any],
        role: str | None = None,
        *,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Append a message or completion. Text, or a list of parts, gets `role` or else `user`.

        A completion raises `ConflictError` if others have changed the thread since your window.
        """
        if isinstance(message, list):
            message = {"role": role or "user", "content": message}
        facts: FactsByPosition = {}
        packed = pack([message], role or "user", facts)
        if role is not None and role != packed[0]["role"]:
            own_role = packed[0]["role"]
            raise MessageError(f"role={role!r} contradicts the message's own, {own_role!r}.")
        self._thread.append(packed, facts, metadata=metadata)

    def add_messages(self, messages: MessagesLike, *, expect_length: int | None = None) -> None:
        """Append all of the messages or none. If `len()` is not as expected: `ConflictError`."""
        facts: FactsByPosition = {}
        packed = pack(messages, facts=facts)
        self._thread.append(packed, facts, expect_length=expect_length)

    def receive_message_from(self, other: State, message: MessageLike) -> None:
        """Append what another state said, always as a user message that is marked with its name."""
        self._log.write(Change([external_entry(other.name, message)]))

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
        tools: Iterable[object] | None = None,
        count: Callable[[MessageParam], int] | None = None,
        shorten: bool = False,
        exact: bool = False,
        keep_results: int | None = None,
        server: str | Server | None = None,
        on_loss: OnLoss = "raise",
    ) -> list[MessageParam]:
        """Return the thread repaired, trimmed and cleaned for a Chat server. Nothing is stored."""
        limits = Limits(
            max_tokens=max_tokens,
            max_messages=max_messages,
            count=count,
            shorten=shorten,
            exact=exact,
            keep_results=keep_results,
        )
        return as_params(self._thread.chat_window(limits, tools, server, on_loss))

    def to_request(
        self,
        provider: ProviderName | Format,
        *,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        tools: Iterable[object] | None = None,
        count: Callable[[MessageParam], int] | None = None,
        shorten: bool = False,
        exact: bool = False,
        keep_results: int | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Return the window as a provider's request body. `max_tokens` is the window's budget."""
        limits = Limits(
            max_tokens=max_tokens,
            max_messages=max_messages,
            count=count,
            shorten=shorten,
            exact=exact,
            keep_results=keep_results,
        )
        format = variant_of(by_name(provider), options.pop("server", None))
        return self._thread.request(format, limits, tools, options)

    def compact(self, summary: MessageLike, keep_last: int = 1) -> None:
        """Have windows show a summary in place of all but the last turns. No message is changed.

        Of one long turn, its user messages and newest calls stay. If the summary is a completion,
        its usage counts, and it is checked against your last window as a reply is.
        """
        self._thread.compact(summary, keep_last)

    @property
    def pending_tool_calls(self) -> list[ToolCallParam]:
        """The last reply's calls that have no result yet, but for any that must not run."""
        reply = self._thread.last_reply()
        if reply is None:
            return []
        return cast("list[ToolCallParam]", list(reply.pending().values()))

    @property
    def started_tool_calls(self) -> list[ToolCallParam]:
        """The pending calls that a worker has started: still running, or of unknown outcome."""
        reply = self._thread.last_reply()
        if reply is None:
            return []
        started = [call for index, call in reply.pending().items() if reply.has_started(index)]
        return cast("list[ToolCallParam]", started)

    @property
    def waiting(self) -> list[CallInfo]:
        """The pending calls that wait for a decision, or for a result from outside."""
        reply = self._thread.last_reply()
        return reply.waiting() if reply else []

    def approve(self, key: str) -> None:
        """Let a waiting call run, with the arguments that it shows. The next run starts it."""
        decisions.approve(self._log, key)

    def deny(self, key: str, reason: str | None = None) -> None:
        """Answer a waiting call with a refusal, which the model reads with the reason."""
        decisions.deny(self._log, key, reason)

    def resolve(self, key: str, result: object) -> None:
        """Give an external call what a tool would have returned, or a `ToolError`."""
        decisions.resolve(self._log, key, result)

    def run_tools(
        self,
        tools: Iterable[object],
        *,
        context: object = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Run the pending calls, store each result as it finishes, and return those results.

        A call that any worker has started is skipped, unless `rerun` is true. One that must
        wait stays pending, and is in `waiting`.
        """
        return finish(run_calls(self._log, BLOCKING, tools, context, rerun, on_error))

    async def arun_tools(
        self,
        tools: Iterable[object],
        *,
        context: object = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Like `run_tools`, but concurrently, with sync tools and the store in threads."""
        return await run_calls(self._log, ASYNC, tools, context, rerun, on_error)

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
        state._thread.load(settings, entries)
        return state


def thread_of(state: State) -> Thread:
    """Return what is behind a state. This is the one way in for other layers."""
    return state._thread
