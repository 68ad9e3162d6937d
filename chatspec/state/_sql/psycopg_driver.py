"""Statements and transactions through psycopg 3, which is never imported.

- Every job gets a connection with autocommit, so a transaction that is open is the caller's.
- A connection is left as it was found, even after Ctrl-C; or else it is closed.
- Only a pool can replace a lost connection.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeAlias, TypeGuard, TypeVar

from chatspec.errors import StoreError, UsageError
from chatspec.state._sql.database import (
    Cursor,
    Outcome,
    Statement,
    lock_for,
    store_error,
    uncommitted_claim,
)

T = TypeVar("T")

_IDLE, _BUSY = 0, 1  # libpq's transaction statuses.
_LOST_A_RACE = "40001"  # At a stricter isolation level than PostgreSQL's default.
_RECONNECTIONS = 2

_MakeRow: TypeAlias = Callable[[Sequence[object]], tuple[object, ...]]


class _LibPQ(Protocol):
    pipeline_status: int
    transaction_status: int

    def parameter_status(self, name: bytes) -> bytes | None: ...
    def get_result(self) -> object | None: ...


class Connection(Protocol):
    """What we use of `psycopg.Connection`."""

    autocommit: bool
    broken: bool
    pgconn: _LibPQ

    def cursor(self, *, row_factory: Callable[[object], _MakeRow]) -> _DriverCursor: ...
    def pipeline(self) -> AbstractContextManager[object, None]: ...
    def transaction(self) -> AbstractContextManager[object, None]: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class _DriverCursor(Protocol):
    def execute(self, sql: str, values: Sequence[object] | None, /) -> Outcome: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> None: ...


class _Pool(Protocol):
    def connection(self) -> AbstractContextManager[Connection, None]: ...
    def check(self) -> None: ...


class Source(Protocol):
    """Where connections come from. psycopg's errors come out as `StoreError`."""

    def run(self, job: Callable[[Connection], T]) -> T:
        """Run a job once."""

    def run_reconnecting(
        self, job: Callable[[Connection], T], retry: Callable[[Connection], T] | None = None
    ) -> T:
        """Outlast lost connections. `retry` is the job for when it may have been done already."""

    def is_in_callers_transaction(self) -> bool: ...


def source_for(given: object) -> Source | None:
    """Wrap a sync psycopg 3 connection or pool. Anything else gives None."""
    if _is_pool(given):
        return _Pooled(given)
    if _is_connection(given):
        return _Single(given)
    return None


def _is_pool(given: object) -> TypeGuard[_Pool]:
    return hasattr(given, "pop_stats") and _has_sync_method(given, "getconn")


def _is_connection(given: object) -> TypeGuard[Connection]:
    return hasattr(given, "pgconn") and _has_sync_method(given, "execute")


def _has_sync_method(given: object, name: str) -> bool:
    return hasattr(given, name) and not inspect.iscoroutinefunction(getattr(given, name))


def _is_from_driver(error: Exception) -> bool:
    """Each of psycopg's errors has `sqlstate`, but it lets a codec's error through."""
    return hasattr(error, "sqlstate") or isinstance(error, UnicodeError)


class _Single:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = lock_for(connection)

    def run(self, job: Callable[[Connection], T]) -> T:
        with self._lock:
            if not self._connection.autocommit:
                raise UsageError(
                    "This connection has no autocommit, so any SELECT would open a transaction "
                    "in which messages could be lost. Connect with autocommit=True, or pass a "
                    "psycopg_pool.ConnectionPool."
                )
            try:
                return job(self._connection)
            except Exception as error:
                if _is_from_driver(error):
                    raise store_error(error) from error
                raise

    def run_reconnecting(
        self, job: Callable[[Connection], T], retry: Callable[[Connection], T] | None = None
    ) -> T:
        return self.run(job)

    def is_in_callers_transaction(self) -> bool:
        return self.run(_is_in_transaction)


class _Disconnected(StoreError):
    """A pool's connection was lost, and another may work."""


class _Pooled:
    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def run(self, job: Callable[[Connection], T]) -> T:
        try:
            with self._pool.connection() as connection:
                return _with_autocommit(connection, job)
        except Exception as error:
            if _is_from_driver(error):
                raise store_error(error) from error
            raise

    def run_reconnecting(
        self, job: Callable[[Connection], T], retry: Callable[[Connection], T] | None = None
    ) -> T:
        for _ in range(_RECONNECTIONS):
            try:
                return self.run(job)
            except _Disconnected:
                self._pool.check()  # Whatever ended one has usually ended the rest.
                job = retry or job
        return self.run(job)

    def is_in_callers_transaction(self) -> bool:
        return False


def _with_autocommit(connection: Connection, job: Callable[[Connection], T]) -> T:
    had_autocommit = connection.autocommit
    try:
        connection.autocommit = True  # This costs no round trip, and saves two.
        return job(connection)
    except Exception as error:
        if connection.broken:
            raise _Disconnected(str(store_error(error))) from error
        raise
    finally:
        if not _is_in_transaction(connection):
            connection.autocommit = had_autocommit


def _is_in_transaction(connection: Connection) -> bool:
    return connection.pgconn.transaction_status != _IDLE


class _Cursor:
    """Takes `?` marks and gives tuples of text, whatever the connection's own settings."""

    def __init__(self, connection: Connection) -> None:
        gives_bytes = connection.pgconn.parameter_status(b"client_encoding") == b"SQL_ASCII"
        make_row: _MakeRow = _decoded if gives_bytes else tuple
        self._cursor = connection.cursor(row_factory=lambda _: make_row)

    def execute(self, sql: str, values: Sequence[object] = (), /) -> Outcome:
        return self._cursor.execute(sql.replace("?", "%s"), values or None)

    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> None:
        self._cursor.executemany(sql.replace("?", "%s"), rows)


def _decoded(row: Sequence[object]) -> tuple[object, ...]:
    return tuple(value.decode() if isinstance(value, bytes) else value for value in row)


def execute(connection: Connection, statement: Statement) -> Outcome:
    """Run one statement to its end."""
    # In the caller's pipeline nothing is committed until it syncs, as a nested one does.
    with connection.pipeline() if connection.pgconn.pipeline_status else nullcontext():
        try:
            return _Cursor(connection).execute(*statement)
        except (KeyboardInterrupt, SystemExit):
            _drain(connection)
            raise


def _drain(connection: Connection) -> None:
    """Ctrl-C may leave an answer unread, and the connection would refuse all else."""
    libpq = connection.pgconn
    if libpq.transaction_status == _BUSY and not libpq.pipeline_status:
        while libpq.get_result() is not None:
            pass


def write(connection: Connection, statement: Statement, *, must_commit: bool) -> int:
    """Run one statement that writes, and return how many rows it changed."""
    if _is_in_transaction(connection):
        return transact(connection, lambda cursor: cursor.execute(*statement), must_commit).rowcount
    while True:
        try:
            return execute(connection, statement).rowcount
        except Exception as error:
            if getattr(error, "sqlstate", None) != _LOST_A_RACE:
                raise


def transact(connection: Connection, job: Callable[[Cursor], T], must_commit: bool) -> T:
    """Run a job and commit, unless the caller's transaction is open: then only nest in it."""
    if _is_in_transaction(connection):
        if must_commit:
            raise uncommitted_claim()
        with connection.transaction():
            return job(_Cursor(connection))
    # One frame and no context manager: Ctrl-C can land between a manager and its block.
    try:
        # Writers queue on a row lock, and then need a fresh view.
        execute(connection, Statement("BEGIN ISOLATION LEVEL READ COMMITTED"))
        result = job(_Cursor(connection))
        execute(connection, Statement("COMMIT"))
    except BaseException:
        try:
            _drain(connection)
            connection.rollback()
        except BaseException:
            if not connection.broken:
                connection.close()  # Or later writes would nest in what is left open.
        raise
    return result
