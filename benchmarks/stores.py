"""SQLite, with every contender in WAL mode and at synchronous=FULL.

The peer's session is async and works in a thread, so its time includes the hand-over. It does not
validate what it reads, and we do.
"""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from agents import SQLiteSession
from pydantic_core import from_json

import chatspec
from benchmarks import data
from benchmarks.harness import Job

PEER_HOPS = "the peer works in a thread"
PEER = "openai-agents"
MESSAGE = {"role": "user", "content": "x" * 200}


def bare_table(path):
    connection = sqlite3.connect(path)
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (body TEXT)"
    )
    return connection


def append_jobs(folder, loop):
    messages = data.realistic(100)
    state = chatspec.State.open(folder / "ours.db")
    session = SQLiteSession("s", folder / "theirs.db")
    bare = bare_table(folder / "bare.db")

    def ours():
        for message in messages:
            state.add_message(message)

    async def theirs():
        for message in messages:
            await session.add_items([message])

    def floor():
        for message in messages:
            bare.execute("INSERT INTO t VALUES (?)", (json.dumps(message),))
            bare.commit()

    peers = {PEER: lambda: loop.run_until_complete(theirs())}
    with state, closing(session), closing(bare):
        for warm_up in (ours, floor, peers[PEER]) * 12:  # A flush costs more while the WAL grows.
            warm_up()
        name = f"100 durable appends ({PEER_HOPS})"
        yield Job(name, ours, peers, ("insert", floor), 1.5, 100, headline=True)


def read_jobs(folder, loop, size):
    messages = data.realistic(size)
    our_path, their_path = folder / f"ours{size}.db", folder / f"theirs{size}.db"
    state, session = chatspec.State.open(our_path), SQLiteSession("s", their_path)
    bare = bare_table(folder / f"bare{size}.db")
    state.add_messages(messages)
    loop.run_until_complete(session.add_items(messages))
    with bare:
        bare.executemany("INSERT INTO t VALUES (?)", [(json.dumps(one),) for one in messages])

    def floor():
        return [from_json(body) for (body,) in bare.execute("SELECT body FROM t")]

    with state, closing(session), closing(bare):
        yield Job(
            f"Read a stored thread of {size:,} messages ({PEER_HOPS}, and validates nothing)",
            lambda: state.messages,
            {PEER: lambda: loop.run_until_complete(session.get_items())},
            ("select and parse", floor),
            items=size,
            headline=size == 1000,
        )
        yield Job(f"An append to {size:,} messages or more", lambda: state.add_message(MESSAGE))
        for extra in state.records[size : size + 1]:
            state.undo(to=extra.id)

    def open_and_read():
        with chatspec.State.open(our_path) as reopened:
            return reopened.messages

    def they_open_and_read():
        with closing(SQLiteSession("s", their_path)) as reopened:
            return loop.run_until_complete(reopened.get_items())

    def open_and_window():
        with chatspec.State.open(our_path) as reopened:
            return reopened.window(max_tokens=4000)

    name = f"Open a file, read {size:,} messages and close it ({PEER_HOPS})"
    yield Job(name, open_and_read, {PEER: they_open_and_read}, items=size)
    yield Job(f"Open and take a 4,000-token window of {size:,} messages", open_and_window)


def size_on_disk(path):
    with chatspec.State.open(path) as state:
        for _ in range(1000):
            state.add_message(MESSAGE)
        text = chatspec.dump_messages(state.messages)
    ratio = path.stat().st_size / len(text)
    return f"1,000 appends of 200 characters take {ratio:.2f}x their JSON on disk."


def jobs():
    # In the working directory, since the temporary one may be in memory.
    with closing(asyncio.new_event_loop()) as loop, tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        yield from append_jobs(folder, loop)
        for size in data.SIZES:
            yield from read_jobs(folder, loop, size)
        yield size_on_disk(folder / "size.db")
