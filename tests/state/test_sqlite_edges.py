"""A SQLite file that is locked, damaged, read-only or shared with the caller's own tables."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from chatspec import MemoryStore, SQLStore, State, StoreError, Tool, UsageError
from chatspec.state import Change, Entry, Page, Span
from tests.build import thread

VERSION_1 = (Path(__file__).parent / "fixtures/v1.sql").read_text("utf-8")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "s.db"


def connect(path):
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))


def files_beside(path):
    return sorted(file.name for file in path.parent.iterdir())


def test_a_database_in_memory_makes_no_file(path):
    with State.open(":memory:") as one, State.open(":memory:") as other:
        one.add_messages(thread("U A[a]"))
        assert one.run_tools([Tool(lambda: files_beside(path), name="f")])[0]["content"] == "[]"
        assert (len(one), len(other), other.messages) == (3, 0, [])


def test_a_file_is_in_wal_mode_and_is_closed_with_its_block(path):
    with State.open(path, name="bot", system="Be brief.") as state:
        assert (state.name, state.system) == ("bot", "Be brief.")
    with connect(path) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
    with pytest.raises(StoreError, match="closed"):
        len(state)


def test_a_file_that_is_closed_while_a_tool_runs_closes_after_its_result(path):
    state = State.open(path)
    state.add_messages(thread("U A[a]"))
    state.run_tools([Tool(lambda: state.close() or "ran", name="f")])
    assert files_beside(path) == ["s.db"]
    with State.open(path) as again:
        assert again.last_message["content"] == "ran"


def test_opening_waits_for_another_connections_lock(path):
    with connect(path) as other:
        SQLStore(other)
        other.execute("BEGIN IMMEDIATE")
        (timer := threading.Timer(0.05, other.commit)).start()
        try:
            with State.open(path) as state:
                state.add_message("Hi")
        finally:
            timer.join()


def test_removing_text_waits_for_a_brief_reader(path):
    with State.open(path) as state, connect(path) as reader:
        state.add_message("hunter2")
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM chatspec_entries").fetchall()
        (timer := threading.Timer(0.03, reader.commit)).start()
        state.clear()
        timer.join()
        assert Path(f"{path}-wal").stat().st_size == 0


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_write_that_fails_leaves_nothing_and_spares_the_callers_own_work(path, is_nested):
    with connect(path) as connection:
        state = State("One", store=SQLStore(connection))
        connection.executescript(
            "CREATE TABLE mine (n); CREATE TRIGGER refuse BEFORE INSERT ON chatspec_entries"
            " WHEN new.message LIKE '%Three%' BEGIN SELECT RAISE(ABORT, 'refused'); END"
        )
        if is_nested:
            connection.execute("BEGIN")
        connection.execute("INSERT INTO mine VALUES (1)")
        with pytest.raises(StoreError, match="refused"):
            state.add_messages(["Two", "Three"])
        assert connection.in_transaction == is_nested
        assert connection.execute("SELECT n FROM mine").fetchall() == [(1,)]
        assert [message["content"] for message in state.messages] == ["One"]


def test_tables_that_the_caller_rolled_back_are_made_again(path):
    with connect(path) as connection:
        connection.execute("BEGIN")
        state = State("Lost", store=SQLStore(connection))
        connection.rollback()
        state.add_message("Hi")
        assert len(state) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_read_only_store_reads_refuses_writes_and_leaves_no_trace(path, version):
    with connect(path) as connection:
        connection.executescript(VERSION_1)
    if version == 2:
        SQLStore.open(path).close()
    before = path.read_bytes()
    with closing(SQLStore.open(path, read_only=True)) as store:
        state = State(store=store, thread_id=store.threads()[0])
        assert asyncio.run(asyncio.to_thread(len, state)) > 0
        with pytest.raises(StoreError, match="readonly"):
            state.add_message("Hi")
    assert path.read_bytes() == before and files_beside(path) == ["s.db"]


def test_a_read_only_store_sees_what_a_live_writer_appends(path):
    State.open(path).close()
    with closing(SQLStore.open(path, read_only=True)) as store, State.open(path) as writer:
        for length in (1, 2):
            writer.add_message("Hi")
            assert len(State(store=store)) == length


def test_a_read_only_store_creates_neither_a_file_nor_tables(path):
    with pytest.raises(StoreError, match=r"s\.db"):
        SQLStore.open(path, read_only=True)
    assert files_beside(path) == []
    path.touch()
    with pytest.raises(StoreError, match="no chatspec tables"):
        SQLStore.open(path, read_only=True)


def test_an_empty_version_1_thread_opens_empty(path):
    with connect(path) as connection:
        connection.executescript(VERSION_1)
        connection.execute("INSERT INTO chatspec_threads VALUES (99, 'empty', NULL)")
    with State.open(path, "empty") as state:
        assert (len(state), state.messages) == (0, [])


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("UPDATE chatspec_logs SET size = 'many'", "'ada' is corrupt"),
        ("UPDATE chatspec_logs SET length = 'many'", "'ada' is corrupt"),
        ("UPDATE chatspec_logs SET settings = '[]'", "settings of thread 'ada'"),
        ("UPDATE chatspec_entries SET kind = 'poll'", "'poll'.*newer chatspec"),
        ("UPDATE chatspec_entries SET meta = '[]'", "corrupt"),
        ("""UPDATE chatspec_entries SET meta = '{"model": 7}'""", "corrupt.*model"),
        (
            """UPDATE chatspec_entries SET message = '{"role": 7}' WHERE seq = 1""",
            "position 1.*role",
        ),
        ("UPDATE chatspec_entries SET message = message || ',' || message", "position 0"),
        ("UPDATE chatspec_schema SET version = 0", "corrupt"),
        ("UPDATE chatspec_schema SET version = 'two'", "corrupt"),
    ],
)
def test_damage_is_named(path, damage, named):
    with connect(path) as connection:
        State(thread("U A"), store=SQLStore(connection), thread_id="ada")
        connection.execute(damage)
        with pytest.raises(StoreError, match=named):
            state = State(store=SQLStore(connection), thread_id="ada")
            assert state.records and state.window()


def test_a_lease_must_last_some_time(path):
    with connect(path) as connection:
        SQLStore(connection, lease_seconds=0.5)
        with pytest.raises(UsageError, match="lease_seconds"):
            SQLStore(connection, lease_seconds=0)


def test_a_store_counts_its_messages_apart_from_its_notes_through_a_cut(store):
    message, note = Entry("m", "user", 1, "{}"), Entry("n", "claim", 1, None)
    version = store.write("t", Change([message, note, message, note]))
    store.write("t", Change([note, message, message], version, keep=2))
    page = store.read("t")
    assert (page.size, page.length, page.entries) == (5, 3, {})


@pytest.mark.parametrize("kind", ["your own store", "your own connection"])
def test_an_async_run_never_uses_a_store_that_may_block_on_the_event_loop(kind, path):
    threads = set()

    def note(_=None):
        threads.add(threading.current_thread())

    class Watched(MemoryStore):
        def read(self, thread_id, *spans):
            note()
            return super().read(thread_id, *spans)

        def write(self, thread_id, change):
            note()
            return super().write(thread_id, change)

    async def f():
        return "ran"

    with connect(path) as connection:
        store = Watched() if kind == "your own store" else SQLStore(connection)
        state = State(thread("U A[a]"), store=store)
        connection.set_trace_callback(note)
        threads.clear()
        assert len(asyncio.run(state.arun_tools([f]))) == 1
    assert threads and threading.current_thread() not in threads


def test_a_thread_that_was_never_written_is_an_empty_page(store):
    assert store.read("none", Span()) == Page("", 0, 0, None, {})


def test_a_token_is_held_until_it_is_released(store):
    store.hold("a1")
    assert store.is_held("a1") and not store.is_held("b2")
    store.release("a1")
    assert not store.is_held("a1")


def test_a_lock_file_that_a_dead_worker_left_holds_nothing_and_is_removed(path):
    with closing(SQLStore.open(path)) as store:
        store.hold("a1")
        [lock] = path.parent.glob("*a1")
        store.release("a1")
        lock.touch()
        assert not store.is_held("a1") and not lock.exists()
