"""Run each call of a reply at most once, whatever other writers do to the thread meanwhile.

Every write is checked against the version that it was decided on. The worker holds its token from
before its first claim until after its last result, so a claim with no holder is a dead worker's.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from chatspec.errors import StoreError, UsageError
from chatspec.messages import Json
from chatspec.state._calls import Reply, last_reply
from chatspec.state._entries import CLAIM, RELEASE, STOP, message_entry, new_id, note_entry
from chatspec.state._log import Tail, steadily
from chatspec.state._store import Entry
from chatspec.tools._runner import Ledger

_log = logging.getLogger("chatspec")


def open_calls(tail: Tail, *, rerun: bool) -> Ledger:
    """Return the ledger of the calls that end a thread, which may be none."""
    reply = steadily(lambda: last_reply(tail))
    return Ledger({}, {}) if reply is None else Batch(tail, reply, rerun=rerun)


class Batch(Ledger):
    """One worker's attempt at the calls of a stored reply. Its tools' threads share it."""

    def __init__(self, tail: Tail, reply: Reply, *, rerun: bool) -> None:
        self._tail, self._reply, self._rerun = tail, reply, rerun
        calls = {index: call for index, call in enumerate(reply.calls) if self._is_free(index)}
        super().__init__(calls, reply.withheld)
        self.where = tail.log.where
        self._lock = threading.Lock()
        self._token: str | None = None
        self._running: set[int] = set()
        self._abandoned: set[int] = set()
        self._is_closed = False

    def _is_free(self, index: int) -> bool:
        return self._reply.is_open(index) and (self._rerun or not self._reply.has_started(index))

    def _write_if(
        self, condition: Callable[[], bool], entry: Entry, must_commit: bool = False
    ) -> bool:
        while condition():
            if self._tail.write([entry], must_commit=must_commit):
                self._reply.note(entry)
                return True
            self._reply.refresh()
        return False

    def _write_unless_removed(self, entry: Entry) -> bool:
        return self._write_if(lambda: not self._reply.is_removed, entry)

    def decline(self, index: int, result: Json) -> bool:
        entry = message_entry(result, call=self._reply.key(index))
        with self._lock:
            return self._write_if(lambda: self._is_free(index), entry)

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

    def keep(self, index: int, result: Json) -> None:
        entry = message_entry(result, call=self._reply.key(index))
        with self._lock:
            try:
                is_stored = self._write_result(entry)
            except Exception as error:
                reason = f"A tool has run, and its result is in this error's results. {error}"
                raise StoreError(reason, [result]) from error
            finally:
                self._end(index)
        if not is_stored:
            call_id = result["tool_call_id"]
            _log.warning("Call %r was removed while it ran, and its result is not stored.", call_id)

    def _write_result(self, entry: Entry) -> bool:
        try:
            return self._write_if(lambda: not self._reply.is_removed, entry, must_commit=True)
        except UsageError:  # None was open at the claim, so nobody opened this one for us.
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
                    with suppress(StoreError):  # The call then ends when the token is let go.
                        self._write_unless_removed(
                            self._note(STOP if has_started else RELEASE, index)
                        )
            finally:
                self._end(index)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._end(None)

    def _end(self, index: int | None) -> None:
        if index is not None:
            self._running.discard(index)
        if self._is_closed and not self._running and self._token is not None:
            token, self._token = self._token, None
            with suppress(StoreError):  # A hold that is not renewed lapses by itself.
                self._tail.log.store.release(token)
