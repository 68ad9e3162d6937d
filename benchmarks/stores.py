"""SQLite, with every contender in WAL mode and at synchronous=FULL."""

import asyncio
import json
import sqlite3
import tempfile
from pathlib import Path

from agents import SQLiteSession

import chatspec
from benchmarks import data
from benchmarks.harness import Job

MESSAGE = {"role": "user", "content": "x" * 200}


def append_job(folder, loop):
    state, session = (
        chatspec.State.open(folder / "ours.db"),
        SQLiteSession("s", folder / "theirs.db"),
    )
    bare = sqlite3.connect(folder / "bare.db")
    bare.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (body TEXT)"
    )

    def ours():
        for _ in range(100):
            state.add_message(MESSAGE)

    async def theirs():
        for _ in range(100):
            await session.add_items([MESSAGE])

    def floor():
        for _ in range(100):
            bare.execute("INSERT INTO t VALUES (?)", (json.dumps(MESSAGE),))
            bare.commit()

    peers = {"openai-agents": lambda: loop.run_until_complete(theirs())}
    for warm_up in (ours, floor, *peers.values()) * 12:  # A flush costs more while the WAL grows.
        warm_up()
    return Job("100 durable appends", ours, peers, ("insert", floor), 1.5, 100, headline=True)


def read_jobs(folder, loop, size):
    path, messages = folder / f"{size}.db", data.history(size)
    state, session = chatspec.State.open(path), SQLiteSession("s", folder / f"theirs{size}.db")
    state.add_messages(messages)
    loop.run_until_complete(session.add_items(messages))
    peers = {"openai-agents": lambda: loop.run_until_complete(session.get_items())}
    yield Job(f"Read {size:,} messages", lambda: state.messages, peers, items=size)
    yield Job(f"An append to {size:,} messages", lambda: state.add_message(MESSAGE))
    for extra in state.records[size : size + 1]:
        state.undo(to=extra.id)
    state.close()

    def open_and_window():
        with chatspec.State.open(path) as reopened:
            reopened.window(max_tokens=4000)

    yield Job(f"Open and take a 4,000-token window of {size:,} messages", open_and_window)


def jobs():
    loop = asyncio.new_event_loop()
    # In the working directory, since the temporary one may be in memory.
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        yield append_job(folder, loop)
        for size in data.SIZES:
            yield from read_jobs(folder, loop, size)
        with chatspec.State.open(folder / "size.db") as state:
            for _ in range(1000):
                state.add_message(MESSAGE)
            text = chatspec.dump_messages(state.messages)
        stored = (folder / "size.db").stat().st_size
        yield f"1,000 appends of 200 characters take {stored / len(text):.2f}x their JSON on disk."
