import asyncio
import os
import random
import signal
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from psycopg.rows import dict_row, tuple_row
from psycopg_pool import ConnectionPool

from chatspec import (
    Agent,
    ConflictError,
    MessageError,
    SQLStore,
    State,
    StoreError,
    Tool,
    UsageError,
    dump_messages,
)
from chatspec.state._sql.sqlite import BUSY
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline, result, thread
from tests.state.conftest import open_store


def connect(address):
    if address.endswith(".db"):
        return closing(sqlite3.connect(address))
    return closing(psycopg.connect(address, autocommit=True))


def execute(address, sql):
    with connect(address) as connection:
        connection.execute(sql)
        connection.commit()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE chatspec_entries SET message = '{\"role\": ' WHERE seq = 1",
        'UPDATE chatspec_entries SET message = \'{"role": "x"}\' WHERE seq = 1',
        "UPDATE chatspec_entries SET message = message || ',' || message WHERE seq = 1",
        "UPDATE chatspec_entries SET message = '[' || message || ']' WHERE seq = 1",
        "DELETE FROM chatspec_entries WHERE seq = 1",
    ],
    ids=range(5),
)
def test_a_corrupt_row_is_named_and_never_skipped(address, damage):
    with connect(address) as connection:
        state = State(thread("U A U"), store=SQLStore(connection), thread_id="t")
        execute(address, damage)
        with pytest.raises(StoreError, match="'t' is corrupt at position 1"):
            _ = state.messages
        assert state.last_message["content"] == "user 2"


def test_a_newer_schema_is_refused(address):
    with connect(address) as connection:
        SQLStore(connection)
        execute(address, "UPDATE chatspec_schema SET version = 3")
        with pytest.raises(StoreError, match="newer"):
            SQLStore(connection)


def test_the_callers_transaction_is_never_committed(address):
    execute(address, "CREATE TABLE messages (n INTEGER)")
    with connect(address) as connection:
        connection.execute("BEGIN")
        connection.execute("INSERT INTO messages VALUES (1)")
        state = State("provisional", store=SQLStore(connection))
        with pytest.raises(ConflictError):
            state.add_messages("late", expect_length=0)
        assert len(state) == 1
        connection.rollback()
        state.add_message("kept")
    with connect(address) as connection:
        assert [one["content"] for one in State(store=SQLStore(connection))] == ["kept"]
        assert connection.execute("SELECT n FROM messages").fetchall() == []


@pytest.mark.parametrize("rows", [tuple_row, dict_row])
@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
def test_a_postgres_connection_or_pool_is_left_as_it_was(postgres, rows, encoding):
    settings = {"row_factory": rows, "client_encoding": encoding}
    with psycopg.connect(postgres, autocommit=True, **settings) as connection:
        fork = State(thread("U A"), system="é", store=SQLStore(connection)).fork()
        assert fork.window() == [{"role": "system", "content": "é"}, *thread("U A")]
        assert connection.row_factory == rows
        assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
    with ConnectionPool(postgres, min_size=1, kwargs=settings) as pool:
        assert len(State(store=SQLStore(pool))) == 2
        with pool.connection() as pooled:
            assert not pooled.autocommit
    with pytest.raises(StoreError, match="closed"):
        SQLStore(connection)


def test_a_connection_without_autocommit_is_refused(postgres):
    with (
        psycopg.connect(postgres) as connection,
        pytest.raises(UsageError, match="autocommit=True"),
    ):
        SQLStore(connection)


def test_writers_at_a_strict_isolation_level_lose_nothing(postgres):
    def write(worker):
        with connect(postgres) as connection:
            connection.execute("SET default_transaction_isolation = serializable")
            state = State(store=SQLStore(connection))
            for n in range(20):
                state.add_message("Hi")
                state.metadata[f"{worker} {n}"] = 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with connect(postgres) as connection:
        state = State(store=SQLStore(connection))
        assert len(state.messages) == len(state.metadata) == 80


def test_a_pool_outlasts_its_connections(postgres):
    def f():
        with connect(postgres) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity"
                " WHERE application_name = %s",
                (name,),
            )
        return "ok"

    name = os.urandom(4).hex()
    with ConnectionPool(postgres, min_size=3, kwargs={"application_name": name}) as pool:
        pool.wait()
        state = State(thread("U A[a]"), store=SQLStore(pool))
        state.run_tools([f])
        f()
        state.add_message("Once")
        f()
        assert outline(state.messages) == "U A[a] T(a) U"


def test_a_sqlite_connection_is_left_as_it_was():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA encoding = 'UTF-16'")
        connection.row_factory, connection.text_factory = (lambda cursor, row: {"row": row}), bytes
        state = State("é", system="ü", store=SQLStore(connection))
        assert [one["content"] for one in state] == ["ü", "é"]
        assert (state.threads(), connection.in_transaction) == (["default"], False)


def test_a_new_file_is_private_durable_and_small(tmp_path):
    with State.open(path := tmp_path / "odd ?#% name.db") as state:
        for _ in range(1000):
            state.add_message("x" * 200)
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
        assert state.store._database._connection.execute("PRAGMA synchronous").fetchone() == (2,)
        text = dump_messages(state)
    assert path.stat().st_size < 1.6 * len(text)
    with connect(str(path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    with pytest.raises(StoreError, match="closed"):
        state.add_message("late")


@pytest.mark.parametrize("content", [b"x", b"notes\n" * 500])
def test_a_file_that_is_no_database_is_not_touched(tmp_path, content):
    (path := tmp_path / "notes").write_bytes(content)
    with pytest.raises(StoreError, match="not a database"):
        State.open(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_a_full_disk_damages_nothing(tmp_path):
    with connect(str(tmp_path / "s.db")) as connection:
        state = State("Hi", store=SQLStore(connection))
        connection.execute("PRAGMA max_page_count = 20")
        with pytest.raises(StoreError, match="full"):
            state.add_messages(["x" * 10_000] * 20)
        state.add_message("small")
        assert len(state) == 2


def test_documents_that_we_cannot_read_are_refused():
    with pytest.raises(StoreError, match="newer"):
        State.from_json(State().to_json().replace('"version":2', '"version":3'))
    with pytest.raises(StoreError, match="must be a number; got '2'"):
        State.from_json(State().to_json().replace('"version":2', '"version":"2"'))
    with pytest.raises(MessageError, match="load_messages"):
        State.from_json("[]")


def test_stores_that_share_a_connection_lose_nothing_across_threads(address):
    is_file = address.endswith(".db")
    connection = (
        sqlite3.connect(address, check_same_thread=False)
        if is_file
        else psycopg.connect(address, autocommit=True)
    )

    def write(worker):
        for _ in range(25):
            State(store=SQLStore(connection), thread_id=worker).add_message("Hi")

    with closing(connection), ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with connect(address) as connection:
        assert connection.execute("SELECT COUNT(*) FROM chatspec_entries").fetchone() == (100,)


def test_a_write_in_the_callers_pipeline_is_durable(postgres):
    with connect(postgres) as connection, connect(postgres) as other:
        state, seen = (
            State(thread("U A[a]"), store=SQLStore(connection)),
            State(store=SQLStore(other)),
        )
        with connection.pipeline():
            [answer] = state.run_tools([Tool(lambda: len(seen.started_tool_calls), name="f")])
            assert (answer["content"], len(seen)) == ("1", 3)


def test_no_tool_starts_inside_the_callers_transaction(address):
    with connect(address) as connection:
        state, tools = (
            State(thread("U A[a]"), store=SQLStore(connection)),
            [Tool(lambda: 1, name="f")],
        )
        connection.execute("BEGIN")
        with pytest.raises(UsageError, match="Commit first"):
            state.run_tools(tools)
        connection.rollback()
        assert len(state.run_tools(tools)) == 1


def test_a_transaction_that_a_tool_leaves_open_is_an_error(address):
    def f():
        connection.execute("BEGIN")
        return "ok"

    with connect(address) as connection:
        state = State(thread("U A[a]"), store=SQLStore(connection))
        with pytest.raises(StoreError, match="left a transaction open") as caught:
            state.run_tools([f])
        connection.commit()
        assert caught.value.results == [state.last_message] == [result()]


def test_a_result_that_cannot_be_stored_is_in_the_error(address):
    def f():
        connection.close()
        return "Receipt 4711"

    with connect(address) as connection, pytest.raises(StoreError) as caught:
        State(thread("U A[a]"), store=SQLStore(connection)).run_tools([f])
    assert caught.value.results == [result("a", "Receipt 4711")]


def test_a_default_sqlite_connection_works_under_arun(tmp_path):
    agent = Agent(
        ScriptedModel([calling(call("a"), call("b")), "Done."]), tools=[Tool(lambda: 1, name="f")]
    )
    with connect(str(tmp_path / "s.db")) as connection:
        state = State(store=SQLStore(connection))
        assert asyncio.run(agent.arun("Hi", state=state)).text == "Done."
        assert len(state) == 5


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_in_a_write_loses_no_later_append(address):
    def interrupt(*_):
        raise KeyboardInterrupt

    rng, rounds = random.Random(1), 400
    state, other = State(store=open_store(address)), State(store=open_store(address))
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for n in range(rounds):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + rng.random() * 1e-3)
                while True:
                    state.add_message("Perhaps")
                    state.metadata = {"n": rng.random()}
            state.add_message(f"Kept {n}")
            assert other.last_message["content"] == f"Kept {n}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(other.messages) == len(other)


@pytest.mark.parametrize("how", ["delete", "clear", "undo", "metadata"])
def test_removed_text_leaves_a_file_that_we_opened(tmp_path, how):
    rng = random.Random(1)
    with State.open(tmp_path / "s.db", "ada") as state:
        other = State(store=state.store, thread_id="bob")
        state.add_message("Hi")
        state.metadata["card"] = "CARD-4111" if how in ("delete", "metadata") else ""
        for _ in range(0 if how == "metadata" else 300):
            state.add_message("CARD-4111 " * rng.choice([1, 20, 900]), "assistant")
            other.add_message("x" * rng.randrange(900))
        assert has_text(tmp_path, "CARD-4111")
        state.metadata.clear() if how == "metadata" else getattr(state, how)()
        assert not has_text(tmp_path, "CARD-4111")


def test_text_that_a_reader_still_sees_goes_with_the_next_write(tmp_path):
    with State.open(path := tmp_path / "s.db") as state, connect(str(path)) as reader:
        state.add_message("CARD-4111")
        reader.execute("BEGIN").execute("SELECT * FROM chatspec_entries").fetchall()
        state.clear()
        reader.rollback()
        state.add_message("Hi")
        assert not has_text(tmp_path, "CARD-4111")


def has_text(folder, text):
    """Another process looks, since closing a file here would drop SQLite's locks."""
    look = (
        f"import pathlib; print(any(b{text!r} in f.read_bytes() for f in pathlib.Path().iterdir()))"
    )
    return subprocess.check_output([sys.executable, "-c", look], cwd=folder).strip() == b"True"


@pytest.mark.parametrize("order", ["id", "recent"])
@pytest.mark.parametrize("prefix", ["", "ada:"])
def test_listing_uses_an_index(tmp_path, prefix, order):
    with connect(str(tmp_path / "s.db")) as connection:
        store, statements = SQLStore(connection), []
        connection.set_trace_callback(statements.append)
        store.threads(prefix, order, 5)
        plan = connection.execute(f"EXPLAIN QUERY PLAN {statements[0]}").fetchall()
    assert "INDEX" in plan[0][-1]
    assert plan[0][-1].startswith("SEARCH") or not prefix


def test_a_locked_database_is_told_by_its_code_or_else_by_sqlites_own_text(tmp_path):
    with connect(path := str(tmp_path / "s.db")) as one, closing(sqlite3.connect(path, 0)) as other:
        one.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.Error) as locked:
            other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.Error) as misspelt:
            one.execute("SELECT [database is locked]")
    without_code = sqlite3.OperationalError(*locked.value.args)  # As on Python 3.10.
    errors = locked.value, without_code, misspelt.value
    assert [BUSY.matches(error) for error in errors] == [True, True, False]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_text_in_any_script_is_read_from_a_database_in_any_encoding(encoding):
    texts = ["it’s", "订单 🚚", "cut \ud83d", "NUL \0"]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA encoding = '{encoding}'")
        state = State(store=SQLStore(connection), system="S")
        assert len(state.messages) == 1
        state.add_messages(texts)
        assert [one["content"] for one in state.messages[1:]] == texts
