"""Two ways to run logic that is written once, as coroutines.

The logic awaits nothing but a driver. `BLOCKING` never suspends, so `finish` and `step_through`
can run it to the end on the caller's stack, with no event loop. `ASYNC` suspends wherever a job
could block, so it never stalls a loop. It imports asyncio late, to spare sync programs.

Under `ASYNC`, the logic around a sync tool moves to that tool's thread. There it is given a third
driver, which blocks as `BLOCKING` does, but can still reach the loop for an async hook.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast

from chatspec.errors import UsageError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
Where: TypeAlias = Literal["anywhere", "worker", "home"]
"""Where a store's jobs run: `anywhere` if they never wait, on a `worker` thread if they may, or at
`home`, on the loop's thread, if its connection works on no other."""

_END = object()


class Driver:
    """Does each job in turn, on the calling thread."""

    is_async = False
    is_cancelled = False
    """Whether the run that a tool's thread works for has been cancelled."""

    async def settle(self, result: Any) -> Any:
        """Return the value behind what a user's function returned."""
        return refuse_awaitable(result)

    async def call(self, job: Callable[[], Any], *, blocks: bool = True) -> Any:
        """Run a job. `blocks=False` promises that it returns at once."""
        return refuse_awaitable(job())

    async def store(self, job: Callable[[], T], where: Where) -> T:
        """Run a job on a store. Once begun, it is finished, even after a cancellation."""
        return job()

    async def clean_up(self, job: Callable[[], None], where: Where) -> None:
        """Like `store`, but a store that is stuck is left to finish the job by itself."""
        await self.store(job, where)

    async def shield(self, work: Awaitable[T]) -> T:
        """Await work that a cancellation must not stop."""
        return await work

    async def in_tool_thread(self, logic: Callable[[Driver], Coroutine[object, None, T]]) -> T:
        """Run logic that calls a sync tool, handing it the driver for the thread that it is on."""
        return await logic(self)

    async def within(self, seconds: float, logic: Coroutine[object, None, T], late: Exception) -> T:
        """Run logic, or raise `late` after `seconds`. What cannot be cancelled runs on."""
        from chatspec._core import threads

        return threads.in_thread_within(lambda: finish(logic), seconds, late)

    def open(self, source: Any) -> Any:
        """Return the iterator of a stream, for `iterate`."""
        if not isinstance(source, Iterable):
            raise UsageError("This stream is async: read it with `async for` or an async method.")
        return iter(source)

    async def iterate(self, source: Any) -> AsyncGenerator[Any, None]:
        """Yield the items of a stream."""
        for item in self.open(source):
            yield item

    async def close(self, source: object) -> None:
        """Release a stream's connection, if it has one."""
        closer = getattr(source, "close", None)
        if self.is_async:
            closer = getattr(source, "aclose", None) or closer
        if closer:
            with suppress(ValueError):  # A thread is still reading it, and will drop it after.
                await self.settle(closer())

    async def merge(self, sources: Iterable[AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        """Yield the items of all the sources."""
        for source in sources:
            async with aclosing(source):
                async for item in source:
                    yield item


class _AsyncDriver(Driver):
    """Runs jobs concurrently under asyncio, and blocking ones in threads."""

    is_async = True

    async def settle(self, result: Any) -> Any:
        return await result if inspect.isawaitable(result) else result

    async def call(self, job: Callable[[], Any], *, blocks: bool = True) -> Any:
        if not blocks:
            return await self.settle(job())
        from chatspec._core import threads

        return await self.settle(await threads.in_own_thread(job))

    async def store(self, job: Callable[[], T], where: Where) -> T:
        if where != "worker":
            return job()
        from chatspec._core import threads

        return await threads.in_store_thread(job)

    async def clean_up(self, job: Callable[[], None], where: Where) -> None:
        if where != "worker":
            return job()
        from chatspec._core import threads

        return await threads.clean_up(job)

    async def shield(self, work: Awaitable[T]) -> T:
        from chatspec._core import threads

        return await threads.shielded(work)

    async def in_tool_thread(self, logic: Callable[[Driver], Coroutine[object, None, T]]) -> T:
        import asyncio

        from chatspec._core import threads

        driver = _ToolThreadDriver(asyncio.get_running_loop())
        try:
            return await threads.in_tool_thread(lambda: finish(logic(driver)))
        finally:
            driver.is_cancelled = True  # Only a thread that has outlasted this wait can see it.

    async def within(self, seconds: float, logic: Coroutine[object, None, T], late: Exception) -> T:
        from chatspec._core import threads

        return await threads.in_task_within(logic, seconds, late)

    def open(self, source: Any) -> Any:
        if hasattr(source, "__aiter__"):
            return aiter(source)
        return iter(source)

    async def iterate(self, source: Any) -> AsyncGenerator[Any, None]:
        items = self.open(source)
        if hasattr(items, "__anext__"):
            while (item := await anext(items, _END)) is not _END:
                yield item
            return
        import asyncio

        in_memory = hasattr(items, "__length_hint__")  # As a list's iterator has, and no stream.
        while True:
            if in_memory:
                item = next(items, _END)
            else:
                item = await asyncio.to_thread(next, items, _END)
            if item is _END:
                return
            yield item

    async def merge(self, sources: Iterable[AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        from chatspec._core import threads

        sources = list(sources)
        merged = threads.interleaved(sources) if len(sources) > 1 else super().merge(sources)
        async with aclosing(merged):
            async for item in merged:
                yield item


class _ToolThreadDriver(Driver):
    """Blocks a tool's thread, and sends back to the event loop what belongs there."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self._loop = loop

    def _on_loop(self, job: Callable[[], Any]) -> Any:
        from chatspec._core import threads

        return threads.on_loop(self._loop, job)

    async def settle(self, result: Any) -> Any:
        if inspect.isawaitable(result):
            return self._on_loop(lambda: result)
        return result

    async def call(self, job: Callable[[], Any], *, blocks: bool = True) -> Any:
        if blocks:
            return await self.settle(job())
        return self._on_loop(job)

    async def store(self, job: Callable[[], T], where: Where) -> T:
        if where == "home":
            return cast(T, self._on_loop(job))
        return job()


BLOCKING = Driver()
ASYNC = _AsyncDriver()


def refuse_awaitable(result: T) -> T:
    """Pass a result through, unless only an event loop could finish it."""
    if hasattr(type(result), "__await__"):
        if inspect.iscoroutine(result):
            result.close()
        raise UsageError("An async function needs the async method: acall, arun, aquery, astream.")
    return result


def finish(logic: Coroutine[object, None, T]) -> T:
    """Run logic that was given the `BLOCKING` driver."""
    try:
        logic.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("blocking logic awaited something other than its driver")


def step_through(logic: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Iterate over logic that was given the `BLOCKING` driver."""
    try:
        while True:
            try:
                item = finish(logic.asend(None))
            except StopAsyncIteration:
                return
            yield item
    finally:
        finish(logic.aclose())
