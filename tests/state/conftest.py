import os
from contextlib import ExitStack, closing

import psycopg
import pytest

from chatspec import MemoryStore, SQLStore, State
from tests.conftest import setting


@pytest.fixture
def postgres():
    """A connection string whose search path is a new, empty schema."""
    server, schema = setting("CHATSPEC_POSTGRES"), f"test_{os.urandom(6).hex()}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
        yield psycopg.conninfo.make_conninfo(server, options=f"-c search_path={schema}")
        admin.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    return (
        str(tmp_path / "s.db") if request.param == "sqlite" else request.getfixturevalue("postgres")
    )


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        yield MemoryStore()
    elif request.param == "sqlite":
        with closing(SQLStore.open(tmp_path / "s.db")) as opened:
            yield opened
    else:
        with psycopg.connect(request.getfixturevalue("postgres"), autocommit=True) as connection:
            yield SQLStore(connection)


def open_store(address, **options):
    if address.endswith(".db"):
        return SQLStore.open(address)
    return SQLStore(psycopg.connect(address, autocommit=True), **options)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def worker(request, tmp_path):
    """Each call gives the same thread, through a connection of its own."""
    with ExitStack() as opened:
        memory = MemoryStore()

        def connect():
            if request.param == "memory":
                return State(store=memory)
            if request.param == "sqlite":
                return opened.enter_context(State.open(tmp_path / "s.db"))
            return State(
                store=SQLStore(opened.enter_context(psycopg.connect(server, autocommit=True)))
            )

        server = request.getfixturevalue("postgres") if request.param == "postgres" else None
        yield connect
