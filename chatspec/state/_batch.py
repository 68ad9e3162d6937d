"""Run each call of a reply at most once, whatever other writers do to the thread meanwhile.

A *batch* is one worker's attempt at the calls of one stored reply. Before a tool starts, the worker
writes a *claim*: a note with the call's key and the worker's token.

- A claim is written only on a version of the log in which the call is free, so of two workers one
  wins. It is committed before the tool starts.
- The worker holds its token from before its first claim until after its last result. So a claim
  whose token nobody holds is a dead worker's.
- A result is stored unless its reply was removed, even if newer messages have come.
- The threads of a batch's tools share one tail, and use it only under the batch's lock.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from chatspec._core.drivers import Driver
from chatspec._core.ids import index_of, new_id
from chatspec.errors import StoreError, UsageError
from chatspec.schema import CallInfo
from chatspec.state._calls import Pause, Reply, last_reply, wait_note
from chatspec.state._entries import CLAIM, RELEASE, STOP, note_entry, result_entry
from chatspec.state._log import SHORT_TAIL, Log, Tail, steadily
from chatspec.state._store import Entry
from chatspec.tools._ledger import Ledger, Result
from chatspec.tools._runner import OnError
from chatspec.tools._toolbox import as_toolbox, runner_for
from chatspec.types import ToolMessageParam

_logger = logging.getLogger("chatspec")


async def run_calls(
    log: Log,
    driver: Driver,
    tools: Iterable[object],
    context: object,
    rerun: bool,
    on_error: OnError | None,
) -> list[ToolMessageParam]:
    """Run the calls that end a thread, and return the results that this made."""
    toolbox = as_toolbox(tools)
    ledger = await driver.store(lambda: open_calls(Tail(log, SHORT_TAIL), rerun=rerun), log.where)
    return await runner_for(toolbox, ledger, driver, context, on_error=on_error).results()


def open_calls(tail: Tail, *, rerun: bool) -> Ledger:
    """Return the ledger of the calls that end a thread, which may be none."""
    reply = steadily(lambda: last_reply(tail))
    if reply is None:
        return Ledger({}, {})
    return Batch(tail, reply, rerun=rerun)


class Batch(Ledger):
    """The ledger of a stored reply's calls, which records each step in the log."""

    can_wait = True

    def __init__(self, tail: Tail, reply: Reply, *, rerun: bool) -> None:
        self._tail = tail
        self._reply = reply
        self._rerun = rerun
        self._pauses = dict(reply.pauses)  # As they were when this batch began.
        calls = {index: call for index, call in enumerate(reply.calls) if self._is_free(index)}
        super().__init__(calls, reply.withheld)
        for key, pause in self._pauses.items():
            if pause.is_approved:
                self.approved[index_of(key)] = pause.arguments
        self.where = tail.log.where
        self._lock = threading.Lock()
        self._token: str | None = None
        self._running: set[int] = set()
        self._abandoned: set[int] = set()
        self._is_closed = False

    def key(self, index: int) -> str:
        return self._reply.key(index)

    def _is_free(self, index: int) -> bool:
        """Tell whether a call is ours to start or to answer."""
        reply = self._reply
        key = reply.key(index)
        if not reply.is_open(index) or reply.pauses.awaited_by(key):
            return False
        # A call that has paused since this batch began was checked by another worker, not by us.
        if reply.pauses.get(key) != self._pauses.get(key):
            return False
        return self._rerun or not reply.claims.has_started(key)

    def _write_if(
        self, condition: Callable[[], bool], entry: Entry, must_commit: bool = False
    ) -> bool:
        """Write an entry on a version in which a condition holds. Return whether there was one."""
        while condition():
            if self._tail.write([entry], must_commit=must_commit):
                self._reply.note(entry)
                return True
            self._reply.refresh()
        return False

    def _write_unless_removed(self, entry: Entry) -> bool:
        return self._write_if(lambda: not self._reply.is_removed, entry)

    def _write_if_free(self, index: int, entry: Entry) -> bool:
        with self._lock:
            return self._write_if(lambda: self._is_free(index), entry)

    def decline(self, index: int, result: Result) -> Result | None:
        entry = result_entry(result, self.key(index))
        if not self._write_if_free(index, entry):
            return None
        return result._replace(record_id=entry.id)

    def wait(self, index: int, call: CallInfo, arguments: str) -> bool:
        pause = Pause(call.waits_for or "approval", call.name, arguments)
        return self._write_if_free(index, wait_note(call.key, pause))

    def claim(self, index: int) -> bool:
        with self._lock:
            if self._is_closed or index in self._abandoned:
                return False
            if self._reply.is_closed:  # The message that closed it may have been undone since.
                self._tail.catch_up()
                self._reply.refresh()
            if not self._is_free(index):
                return False
            if self._token is None:
                token = new_id()
                self._tail.log.store.hold(token)
                self._token = token
            claim = self._note(CLAIM, index)
            if not self._write_if(lambda: self._is_free(index), claim, must_commit=True):
                return False
            self._running.add(index)
            return True

    def _note(self, kind: str, index: int) -> Entry:
        return note_entry(kind, self._reply.key(index), {"holder": self._token or ""})

    def keep(self, index: int, result: Result) -> Result:
        entry = result_entry(result, self.key(index))
        with self._lock:
            try:
                is_stored = self._write_result(entry)
            except Exception as error:
                reason = f"A tool has run, and its result is in this error's results. {error}"
                raise StoreError(reason, [result.message]) from error
            finally:
                self._end(index)
        if is_stored:
            return result._replace(record_id=entry.id)
        call_id = result.message["tool_call_id"]
        _logger.warning("Call %r was removed while it ran, and its result is not stored.", call_id)
        return result

    def _write_result(self, entry: Entry) -> bool:
        try:
            return self._write_if(lambda: not self._reply.is_removed, entry, must_commit=True)
        except UsageError:  # A transaction is open. None was at the claim, so the tool opened it.
            self._write_unless_removed(entry)
            raise StoreError(
                "The tool left a transaction open on the store's connection, so this result and "
                "every later message are lost unless it is committed. Commit or roll back in the "
                "tool, or give SQLStore a connection of its own."
            ) from None

    def abandon(self, index: int, *, has_started: bool) -> None:
        with self._lock:
            self._abandoned.add(index)
            try:
                if index in self._running:
                    note = self._note(STOP if has_started else RELEASE, index)
                    with suppress(StoreError):  # The call then ends when the token is let go.
                        self._write_unless_removed(note)
            finally:
                self._end(index)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._release_if_done()

    def _end(self, index: int) -> None:
        self._running.discard(index)
        self._release_if_done()

    def _release_if_done(self) -> None:
        """Let the token go once no call is running, and no more can start."""
        if self._is_closed and not self._running and self._token is not None:
            token, self._token = self._token, None
            with suppress(StoreError):  # A hold that is not renewed lapses by itself.
                self._tail.log.store.release(token)
