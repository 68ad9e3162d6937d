"""A message thread."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from typing_extensions import Self

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec.errors import ConflictError, MessageError
from chatspec.messages import Json, MessageLike, MessagesLike, as_params, pack
from chatspec.providers import OnLoss, by_name
from chatspec.state._binding import Binder
from chatspec.state._claims import Batch
from chatspec.state._document import Document, read_document
from chatspec.state._external import as_external
from chatspec.state._rows import Rows
from chatspec.state._settings import IDENTITY, SYSTEM, Settings
from chatspec.state._store import MemoryStore, Store, checked_id
from chatspec.thread import Budget
from chatspec.tools import OnError, Progress, Toolbox, as_toolbox, in_call_order
from chatspec.types import MessageParam, ToolCallParam, ToolMessageParam

if TYPE_CHECKING:
    from uuid import UUID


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
        thread_id: str | int | UUID | None = None,
    ) -> None:
        self.store: Store = MemoryStore() if store is None else store
        self.thread_id = checked_id("default" if thread_id is None else thread_id)
        self._is_private = store is None
        self._close: Callable[[], None] | None = None
        self._rows = Rows(self.store, self.thread_id)
        self._settings = Settings(self.store, self.thread_id)
        self._binder = Binder(self._rows, self._settings)
        packed = [] if messages is None else pack(messages)
        if packed:
            self._rows.append([], 0)  # Refuse before the settings are touched.
        if system is not None and system != self.system:
            self.system = system
        if name is not None and name != self.name:
            self.identification_context["name"] = name
        self._append(packed, 0 if packed else None)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        thread_id: str | int | UUID = "default",
        *,
        system: str | None = None,
        name: str | None = None,
    ) -> Self:
        """Open a thread in a SQLite file, creating either if need be. Use it in a `with` block."""
        from chatspec.state._sql import SQLStore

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
        return self._rows.length()

    def __iter__(self) -> Iterator[MessageParam]:
        return iter(self.messages)

    def __repr__(self) -> str:
        return f"State(thread_id={self.thread_id!r}, store={type(self.store).__name__})"

    @property
    def system(self) -> str | None:
        """The system prompt."""
        return cast("str | None", self._settings.load()[SYSTEM])

    @system.setter
    def system(self, text: str | None) -> None:
        self._settings.change(lambda settings: settings.update({SYSTEM: text}))

    @property
    def identification_context(self) -> dict[str, Any]:
        """Who this state is, shown after the system prompt. Changes made in place are saved."""
        return self._settings.identity()

    @identification_context.setter
    def identification_context(self, identity: Mapping[str, Any]) -> None:
        self._settings.change(lambda settings: settings.update({IDENTITY: identity}))

    @property
    def name(self) -> str | None:
        """The `name` in `identification_context`."""
        return cast("str | None", self._settings.load()[IDENTITY].get("name"))

    @property
    def messages(self) -> list[MessageParam]:
        """The rendered system message, if any, and then every message exactly as stored."""
        return as_params(self._settings.system_messages() + self._rows.read(0, len(self)))

    @property
    def last_message(self) -> MessageParam | None:
        """The newest stored message, or None."""
        return next((as_params([one])[0] for _, one in self._rows.backwards(len(self))), None)

    def add_message(self, message: MessageLike | list[Any], role: str | None = None) -> None:
        """Append a message or completion. Text, or a list of parts, gets `role` or else `user`."""
        is_parts = isinstance(message, list)
        packed = pack(
            [{"role": role or "user", "content": message} if is_parts else message], role or "user"
        )
        if role not in (None, packed[0]["role"]):
            raise MessageError(
                f"role={role!r} contradicts the message's own, {packed[0]['role']!r}."
            )
        self._append(packed)

    def add_messages(self, messages: MessagesLike, *, expect_length: int | None = None) -> None:
        """Append all of the messages or none. If `len()` is not as expected: `ConflictError`."""
        self._append(pack(messages), expect_length)

    def _append(self, packed: list[Json], expect_length: int | None = None) -> None:
        if packed or expect_length is not None:
            self._binder.bind(packed)
            self._rows.append(packed, expect_length)

    def receive_message_from(self, other: State, message: MessageLike) -> None:
        """Append what another state said, always as a user message that is marked with its name."""
        self._append([as_external(other.name, message)])

    def send_message_to(self, other: State, message: MessageLike) -> None:
        """Have another state receive a message from this one, whose own thread does not change."""
        other.receive_message_from(self, message)

    def clear(self) -> None:
        """Remove every message. The system prompt and identity stay."""
        self.store.truncate(self.thread_id, 0)
        self._binder.forget()

    def undo(self) -> list[MessageParam]:
        """Remove and return the last turn: the last user message and all that followed it."""
        start = self._rows.last_turn(length := len(self))
        removed = self._rows.read(start, length)
        self.store.truncate(self.thread_id, start, length)
        self._binder.forget()
        return as_params(removed)

    def delete(self) -> None:
        """Remove the thread from its store, with its system prompt and identity."""
        self.store.delete(self.thread_id)
        self._binder.forget()

    def threads(self) -> list[str]:
        """Return the ids of all the threads in this state's store."""
        return self.store.threads()

    def fork(self, thread_id: str | int | UUID | None = None) -> Self:
        """Return an independent copy. In a store that you named, it is a new thread there."""
        new_id = os.urandom(16).hex() if thread_id is None else checked_id(thread_id)
        if not self._is_private or not isinstance(self.store, MemoryStore):
            self.store.fork(self.thread_id, new_id)
            return type(self)(store=self.store, thread_id=new_id)
        fork = type(self)(thread_id=new_id)  # Its own store, so that it is freed with the fork.
        self.store.fork(self.thread_id, new_id, cast(MemoryStore, fork.store))
        return fork

    def window(
        self,
        *,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        tools: Iterable[Any] | None = None,
        count: Callable[[Any], int] | None = None,
        shorten: bool = False,
        server: str | None = None,
        on_loss: OnLoss = "raise",
    ) -> list[MessageParam]:
        """Return the thread repaired, trimmed and cleaned for a Chat server. Nothing is stored."""
        view = self.view(Budget(max_tokens, max_messages, tools, count, shorten))
        return as_params(by_name("chat").sendable(view, on_loss=on_loss, server=server))

    def to_request(
        self,
        provider: Any,
        *,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        tools: Iterable[Any] | None = None,
        count: Callable[[Any], int] | None = None,
        shorten: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Return the window as a provider's request body. `max_tokens` is the window's budget."""
        module, tools, length = by_name(provider), list(tools or ()), len(self)
        budget = Budget(max_tokens, max_messages, tools, count, shorten)
        lead, name = self._settings.system_messages(), module.__name__.rpartition(".")[2]
        view = self._rows.window(lead, length, budget, continued=name == "responses")
        request: Json = module.to_request(view, tools=tools, **options)
        if name == "anthropic":
            self._binder.note_request(length, view, request.get("tools", []))
        return request

    def view(self, budget: Budget, lead: Iterable[Json] = ()) -> list[Json]:
        """For `Agent`: the window before it is cleaned, after more leading messages."""
        return self._rows.window([*lead, *self._settings.system_messages()], len(self), budget)

    @property
    def pending_tool_calls(self) -> list[ToolCallParam]:
        """The last reply's calls that have no result yet."""
        return cast("list[ToolCallParam]", list(self._rows.pending()[1].values()))

    @property
    def started_tool_calls(self) -> list[ToolCallParam]:
        """The pending calls that a worker has started: still running, or of unknown outcome."""
        return cast("list[ToolCallParam]", list(self._started().values()))

    def _started(self) -> dict[int, Json]:
        position, calls = self._rows.pending()
        claimed = self.store.claims(self.thread_id, position) if calls else set()
        return {index: call for index, call in calls.items() if index in claimed}

    def run_tools(
        self,
        tools: Iterable[Any],
        *,
        context: Any = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Run the pending calls, store each result as it finishes, and return those results.

        A call that any worker has started is skipped, unless `rerun` is true.
        """
        progress = self.answer(BLOCKING, as_toolbox(tools), context, rerun, on_error=on_error)
        return finish(in_call_order(progress))

    async def arun_tools(
        self,
        tools: Iterable[Any],
        *,
        context: Any = None,
        rerun: bool = False,
        on_error: OnError | None = None,
    ) -> list[ToolMessageParam]:
        """Like `run_tools`, but concurrently, with sync tools in threads."""
        return await in_call_order(
            self.answer(ASYNC, as_toolbox(tools), context, rerun, on_error=on_error)
        )

    def answer(
        self, driver: Driver, toolbox: Toolbox, context: Any, rerun: bool = False, **options: Any
    ) -> AsyncGenerator[Progress, None]:
        """For `Agent`: `Toolbox.answer` on the pending calls, with claims."""
        batch = Batch(self.store, self.thread_id, rerun=rerun)
        return toolbox.answer(
            driver, batch.calls, context, claim=batch.claim, keep=batch.keep, **options
        )

    def add_reply(self, messages: list[Json], length: int) -> None:
        """For `Agent`: append the reply to the first `length` messages, unless another has been."""
        while True:
            try:
                return self._append(messages, length)
            except ConflictError:
                seen, length = length, len(self)
                if length < seen or any(
                    m["role"] == "assistant" for m in self._rows.read(seen, length)
                ):
                    raise

    def to_json(self) -> str:
        """Return the thread, its system prompt and its identity as a versioned JSON document."""
        messages = self._rows.read(0, len(self))
        return Document(self._settings.load(), messages, list(self._started())).to_text()

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        *,
        store: Store | None = None,
        thread_id: str | int | UUID | None = None,
    ) -> Self:
        """Return the state in a `to_json` document, in memory or as a new thread of a store."""
        document = read_document(text)
        state = cls(store=store, thread_id=thread_id)
        state._rows.append(document.messages, 0)
        position, calls = state._rows.pending()
        for index in calls.keys() & document.started_calls:
            state.store.claim(state.thread_id, position, index)
        state._settings.change(lambda settings: settings.update(document.settings))
        return state
