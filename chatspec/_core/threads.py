"""The threads and tasks that keep blocking work off an event loop.

Store jobs share a small pool, and run to their end once submitted. A user's function gets a daemon
thread, since it may never return and must not keep the process alive.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import aclosing, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from inspect import isawaitable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

TOOL_THREADS = 50  # For each event loop.
_STORE_THREADS = 16
_CANCEL_GRACE_SECONDS = 0.25
_EXIT_GRACE_SECONDS = 1
_POLL_SECONDS = 0.05

_log = logging.getLogger("chatspec")
# A semaphore refers to its loop, so weak keys would never die. This entry goes with its last user.
_slots: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakValueDictionary()
_running_tools: set[Future[Any]] = set()
_tasks: set[asyncio.Future[Any]] = set()  # A loop holds its tasks only weakly.


@cache
def _store_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_STORE_THREADS, "chatspec-store")


def _forget_parents_threads() -> None:
    _store_pool.cache_clear()
    _running_tools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_threads)


@atexit.register
def _let_tools_finish() -> None:
    wait(_running_tools.copy(), _EXIT_GRACE_SECONDS)


async def in_store_thread(job: Callable[[], T]) -> T:
    """Run a store job. A cancellation does not stop it."""
    return await _outlast_cancellation(_store_pool().submit(copy_context().run, job))


async def clean_up(job: Callable[[], None]) -> None:
    """Run a store job that nobody should wait long for."""
    await _wait_briefly(_store_pool().submit(copy_context().run, job))


async def in_own_thread(job: Callable[[], T]) -> T:
    """Run a job that may block for any time."""
    running = _start(job)
    await _completion_of(running)
    return running.result()


async def in_tool_thread(job: Callable[[], T]) -> T:
    """Run a job once fewer than `TOOL_THREADS` are running. Until then it can be cancelled."""
    loop = asyncio.get_running_loop()
    slots = _slots.setdefault(loop, asyncio.Semaphore(TOOL_THREADS))
    await slots.acquire()
    running = _start(job)
    _running_tools.add(running)
    running.add_done_callback(_running_tools.discard)
    running.add_done_callback(lambda _: _call_soon(loop, slots.release))
    try:
        await _completion_of(running)
    except asyncio.CancelledError:
        running.add_done_callback(_log_failure)
        raise
    return running.result()


async def shielded(work: Awaitable[T]) -> T:
    """Await work that a cancellation must not stop."""
    return await _outlast_cancellation(_start_task(work))


def in_thread_within(job: Callable[[], T], seconds: float, late: Exception) -> T:
    """Run a job in its own thread, and raise `late` rather than wait longer for it."""
    running = _start(job)
    if not wait([running], seconds).done:
        running.add_done_callback(_log_failure)
        raise late
    return running.result()


async def in_task_within(work: Awaitable[T], seconds: float, late: Exception) -> T:
    """Await work, or cancel it and raise `late`. `asyncio.wait_for` would wait if it resisted."""
    task = _start_task(work)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        is_late = not task.done()
        if is_late:
            task.add_done_callback(_log_failure)
            task.cancel()
    if is_late:
        raise late
    return task.result()


@dataclass
class _Arrival(Generic[T]):
    item: T
    taken: asyncio.Event


async def interleaved(sources: Sequence[AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
    """Yield the items of all the sources as they come. The first failure stops the others."""
    arrivals: asyncio.Queue[_Arrival[T] | asyncio.Future[None]] = asyncio.Queue()

    async def pump(source: AsyncGenerator[T, None]) -> None:
        async with aclosing(source):
            async for item in source:
                arrival = _Arrival(item, asyncio.Event())
                arrivals.put_nowait(arrival)
                await arrival.taken.wait()  # A source never runs ahead of a reader who has left.

    pumps = [asyncio.ensure_future(pump(source)) for source in sources]
    for task in pumps:
        task.add_done_callback(arrivals.put_nowait)
    running = len(pumps)
    try:
        while running:
            arrival = await arrivals.get()
            if isinstance(arrival, _Arrival):
                yield arrival.item
                arrival.taken.set()
            else:
                arrival.result()  # A pump has ended. This raises what it raised.
                running -= 1
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)


def on_loop(loop: asyncio.AbstractEventLoop, job: Callable[[], Any]) -> Any:
    """From another thread, run a job on a loop. If that has stopped, run it here."""
    outcome: Future[Any] = Future()

    async def visit() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(await _settled(job()))
            except BaseException as error:
                outcome.set_exception(error)

    _call_soon(loop, lambda: _start_task(visit()))
    while True:  # Nothing signals that a loop has stopped, so we poll.
        # `cancel` takes the job back only if the loop has not begun it, so it never runs twice.
        if not loop.is_running() and outcome.cancel():
            break
        if wait([outcome], _POLL_SECONDS).done:
            return outcome.result()
        if loop.is_closed() and outcome.running():  # It was begun, and will never end.
            raise asyncio.CancelledError
    result = job()
    # Only a loop can finish an async hook, and without the hook the result would be lost.
    return asyncio.run(_settled(result)) if isawaitable(result) else result


async def _settled(result: Any) -> Any:
    return await result if isawaitable(result) else result


def _start(job: Callable[[], T]) -> Future[T]:
    running: Future[T] = Future()
    context = copy_context()

    def work() -> None:
        try:
            running.set_result(context.run(job))
        except BaseException as error:
            running.set_exception(error)

    threading.Thread(target=work, name="chatspec-call", daemon=True).start()
    return running


def _start_task(work: Awaitable[T]) -> asyncio.Future[T]:
    task = asyncio.ensure_future(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def _outlast_cancellation(running: Future[T] | asyncio.Future[T]) -> T:
    try:
        await _completion_of(running)
    except asyncio.CancelledError:
        await _wait_briefly(running)
        raise
    return running.result()


async def _wait_briefly(running: Future[T] | asyncio.Future[T]) -> None:
    """Whoever cancelled should usually find a write done, yet not be held up by a stuck store."""
    running.add_done_callback(_log_failure)
    await asyncio.wait([_completion_of(running)], timeout=_CANCEL_GRACE_SECONDS)


def _completion_of(running: Future[T] | asyncio.Future[T]) -> asyncio.Future[None]:
    """Return a future that can be cancelled without cancelling the work."""
    loop = asyncio.get_running_loop()
    completion: asyncio.Future[None] = loop.create_future()

    def complete() -> None:
        if not completion.done():
            completion.set_result(None)

    running.add_done_callback(lambda _: _call_soon(loop, complete))
    return completion


def _call_soon(loop: asyncio.AbstractEventLoop, job: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
        loop.call_soon_threadsafe(job)


def _log_failure(finished: Future[T] | asyncio.Future[T]) -> None:
    if finished.cancelled():
        return
    error = finished.exception()
    if isinstance(error, Exception):
        _log.error("Work that outlasted its run has failed.", exc_info=error)
