"""What a store makes a server wait for: round trips, a stalled event loop and bytes read."""

import asyncio
import gc
import os
import sqlite3
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import chatspec
from benchmarks import data
from chatspec.testing import ScriptedModel


def lookup():
    return "shipped"


def calling(count):
    return chatspec.AssistantMessage(
        None, [chatspec.ToolCall(f"c{n}", "lookup") for n in range(count)]
    )


def agent_with(tool_turns):
    return chatspec.Agent(ScriptedModel([calling(1)] * tool_turns + ["Done."]), tools=[lookup])


@contextmanager
def scratch_schema(server):
    import psycopg

    with psycopg.connect(server, autocommit=True, prepare_threshold=None) as connection:
        connection.execute("CREATE SCHEMA chatspec_benchmark; SET search_path = chatspec_benchmark")
        try:
            yield connection
        finally:
            connection.execute("DROP SCHEMA chatspec_benchmark CASCADE")


def round_trips(connection, job):
    """Count the times that libpq's trace shows the server ready for the next query."""
    with tempfile.TemporaryFile() as trace:
        connection.pgconn.trace(trace.fileno())
        job()
        connection.pgconn.untrace()
        trace.seek(0)
        return trace.read().count(b"\tReadyForQuery")


def postgres_rows(server):
    with scratch_schema(server) as connection:
        state = chatspec.State(data.history(1000), store=chatspec.SQLStore(connection))
        runs = [
            round_trips(connection, lambda n=n: agent_with(n).run("Hi", state=state))
            for n in (0, 1)
        ]
        yield "PostgreSQL round trips for an agent's tool turn", runs[1] - runs[0], 10
        yield "... for an append", round_trips(connection, lambda: state.add_message("Hi")), 2
        for limit in ({"max_messages": 50}, {"max_tokens": 4000}, {"max_tokens": 40_000}):
            [(name, value)] = limit.items()
            trips = round_trips(connection, lambda limit=limit: state.window(**limit))
            yield f"... for a window with `{name}={value}`", trips, 2


async def worst_lag(runs):
    task, worst = asyncio.gather(*runs), 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        worst = max(worst, time.perf_counter() - before - 0.001)
    await task
    return f"{worst * 1000:.0f} ms"


def lag_rows(path):
    store = chatspec.SQLStore.open(path)

    def runs(count):
        states = [chatspec.State(store=store, thread_id=n) for n in range(count)]
        return [agent_with(1).arun("Hi", state=state) for state in states]

    asyncio.run(worst_lag(runs(1)))
    gc.freeze()  # Or a collection would stall the loop over the heap that the peers' imports leave.
    yield "Worst event-loop lag, 200 `arun`s on SQLite", asyncio.run(worst_lag(runs(200))), "50 ms"
    other = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(2, other.close).start()
    yield "... behind a lock that is held for 2 s", asyncio.run(worst_lag(runs(200))), "50 ms"
    gc.unfreeze()
    store.close()


class Counting(chatspec.MemoryStore):
    bytes_read = 0

    def read(self, *arguments):
        page = super().read(*arguments)
        self.bytes_read += sum(len(entry.message or "") for entry in page.entries.values())
        return page


def bytes_read(calls):
    state = chatspec.State(["Hi", calling(calls)], store=Counting())
    state.run_tools([lookup])
    return state.store.bytes_read


def rows():
    if server := os.environ.get("CHATSPEC_POSTGRES"):
        yield from postgres_rows(server)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        yield from lag_rows(Path(folder) / "s.db")
    growth = f"{bytes_read(1000) / bytes_read(100):.1f}x"
    yield "Bytes read for 1,000 calls in one reply, against 100", growth, "10x"


def jobs():
    lines = [f"| {name} | {measured} | {target} |" for name, measured, target in rows()]
    yield "\n".join(["| Measure | chatspec | Target |", "|---|--:|--:|", *lines])
