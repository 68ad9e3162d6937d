import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_serializer

from chatspec import Tool, Toolbox
from chatspec.tools._results import to_content
from tests.build import call, calling


def answer(value):
    return Toolbox([Tool(lambda: value, name="f")]).run(calling(call()))[0]["content"]


def shown(value):
    return json.loads(answer(value))


class Database:
    def __init__(self, password):
        self.password = password

    def __repr__(self):
        return self.password


class Town:
    def __init__(self, name):
        self.name = name


class Plain:
    def __init__(self, towns: "list[Town]", held):
        self.towns, self.held = towns, held


@dataclass
class Data:
    towns: list[Town]
    held: object


class Model(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    towns: list[Town] = []
    held: Any


@pytest.mark.parametrize("holder", [Plain, Data, Model])
def test_only_declared_objects_are_opened(holder):
    result = holder(towns=[Town("Bodo")], held=[Database("secret")])
    expected = {"towns": [{"name": "Bodo"}], "held": ["<Database>"]}
    assert shown(result) == expected
    assert shown([result, result]) == [expected, expected]


def test_containers_and_text_leak_nothing():
    database = Database("secret")
    assert shown({"db": database, database: 1}) == {"db": "<Database>", "<Database>": 1}
    assert shown(("ok", database)) == ["ok", "<Database>"]
    assert shown(ValueError(database)) == "<ValueError>"
    assert "secret" not in answer(Model(held={database: 1}))


def test_cycles_and_depth_are_cut_in_place():
    loop = {"n": 1}
    loop["self"] = loop
    assert shown(loop) == {"n": 1, "self": "<dict>"}
    assert shown(Model(held=loop))["held"] == {"n": 1, "self": "<dict>"}
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert "<list>" in answer(deep)
    graph = [[] for _ in range(30)]
    for node in graph:
        node += graph
    assert len(answer(graph)) < 20_000


def test_a_failing_serializer_costs_only_its_field():
    class Card(BaseModel):
        owner: str
        number: str
        pin: str = Field(exclude=True)

        @field_serializer("number")
        def mask(self, number):
            raise RuntimeError

    assert shown(Card(owner="Ada", number="4", pin="1")) == {"owner": "Ada", "number": "<str>"}


def test_a_generator_in_a_model_fails_the_tool():
    assert "failed" in answer(Model(held=(1 / n for n in (1, 0))))


def test_pandas_keeps_labels_and_gaps():
    pd = pytest.importorskip("pandas")
    months = pd.period_range("2026-05", periods=2, freq="M", name="month")
    frame = pd.DataFrame({"rain": [4, None]}, index=months)
    expected = {"month": ["2026-05", "2026-06"], "rain": [4, None]}
    assert shown(frame) == shown(frame["rain"]) == expected
    assert shown(pd.DataFrame([[1, 2]], columns=["a", "a"])) == {"a": [1], "a_2": [2]}
    assert shown({"gaps": [pd.NaT, pd.NA]}) == {"gaps": [None, None]}

    class Order(BaseModel):
        shipped: datetime

    assert shown(Order.model_construct(shipped=pd.NaT)) == {"shipped": None}


def test_polars_keeps_names():
    frame = pytest.importorskip("polars").DataFrame({"sold": [4, None]})
    assert shown(frame) == shown(frame["sold"]) == {"sold": [4, None]}


def test_database_rows_keep_names_after_a_commit():
    sqlmodel = pytest.importorskip("sqlmodel")
    from sqlalchemy import orm

    class Note(sqlmodel.SQLModel, table=True):
        id: int | None = sqlmodel.Field(default=None, primary_key=True)

    class Tag(orm.declarative_base()):
        __tablename__ = "tag"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    engine = sqlmodel.create_engine("sqlite://")
    Note.__table__.create(engine)
    Tag.__table__.create(engine)
    with orm.Session(engine) as session:
        session.add_all(rows := [Note(), Tag()])
        for result in (rows, Model(held=rows)):
            session.commit()
            assert '[{"id":1},{"id":1}]' in answer(result)
        query = sqlmodel.text("select 1 as a, 2 as b")
        assert shown(session.execute(query)) == [{"a": 1, "b": 2}]
        assert shown(session.execute(query).mappings()) == [{"a": 1, "b": 2}]
    engine.dispose()


def test_a_tuple_hides_a_handle_and_hidden_keys_stay_apart():
    class Handle:
        def __init__(self, password):
            self.password = password

    assert to_content((Handle("secret"), None)) == '["<Handle>",null]'
    assert list(json.loads(to_content({Handle("a"): 1, Handle("b"): 2})).values()) == [1, 2]
