"""What the model reads for each kind of value that a tool can return."""

import io
import itertools
import json
import sqlite3
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from typing import Any, Literal, NamedTuple, Optional
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, computed_field, model_serializer
from typing_extensions import TypedDict

from chatspec import Tool, Toolbox
from tests.build import call, calling


def answer(value, **options):
    return Toolbox([Tool(lambda: value, name="f")], **options).run(calling(call()))[0]["content"]


def shown(value):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(answer(value), parse_constant=refuse)


class Handle:
    def __init__(self, password="hunter2"):
        self.password = password

    def __repr__(self):
        return self.password


class Town:
    def __init__(self, name="Oslo"):
        self.name = name


class Capital(Town):
    def __init__(self, vault="hunter2"):
        super().__init__()
        self.vault = vault


class Colour(Enum):
    RED = "red"
    OPAQUE = Handle()


@dataclass
class Box:
    item: Any


class Crate(BaseModel):
    item: Any


OSLO = {"name": "Oslo"}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (date(2024, 5, 17), "2024-05-17"),
        (datetime(2024, 5, 17, 8, 30), "2024-05-17T08:30:00"),
        (time(8, 30), "08:30:00"),
        (timedelta(days=2), "P2D"),
        (Decimal("1.10"), "1.10"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("/a/b"), "/a/b"),
        (b"\x89PNG\x00\x00", "iVBORwAA"),
        (Colour.RED, "red"),
        (deque([1, 2]), [1, 2]),
        (frozenset([1]), [1]),
        (MappingProxyType({"a": 1}), {"a": 1}),
        ("cut \ud83d", "cut \ud83d"),
    ],
)
def test_a_value_reads_the_same_whatever_holds_it(value, expected):
    assert shown([value]) == [expected]
    assert shown({"item": value}) == shown(Box(value)) == {"item": expected}
    assert shown([Box(value), Box(1)]) == [{"item": expected}, {"item": 1}]
    assert shown({"item": value, "db": Handle()}) == {"item": expected, "db": "<Handle>"}


def test_a_number_that_json_lacks_is_written_as_text():
    assert shown([float("inf")]) == ["Infinity"]
    assert shown([float("nan"), Handle(), Town()]) == ["NaN", "<Handle>", "<Town>"]


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (7, "7"),
        (True, "true"),
        ((1, "a"), "1,a"),
        (date(2024, 5, 17), "2024-05-17"),
        (Colour.RED, "red"),
        (Handle(), "<Handle>"),
    ],
)
def test_any_key_becomes_text(key, name):
    assert shown({key: 1, "db": Handle()}) == {name: 1, "db": "<Handle>"}


class Stop(NamedTuple):
    town: Town
    db: Any


class Address(TypedDict):
    town: Town


@dataclass
class Trip:
    db: Literal["Handle"]
    stops: "dict[str, list[Town]]"


@dataclass
class Letter:
    db: object
    to: Optional[Address]  # noqa: UP045
    stamp: int = 1


class Route:
    def __init__(self, db, *, towns: tuple["Town", ...], _token="hunter2", lost=None, last=1):
        self.db, self.towns, self._token, self.last = db, towns, _token, last


class Atlas:
    def __init__(self, **pages: Town):
        self._pages = pages

    def keys(self):
        return self._pages.keys()

    def __getitem__(self, key):
        return self._pages[key]


class Tour:
    def __init__(self, first: Town):
        self._first = first

    def __iter__(self):
        return iter([self._first, Handle()])


class Keyring:
    def __init__(self, owner):
        self.owner = owner

    def keys(self):
        return ["hunter2"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Stop(Town(), Handle()), [OSLO, "<Handle>"]),
        (Stop(Capital(), None), [OSLO, None]),
        (Trip(Handle(), {"a": [Town()]}), {"db": "<Handle>", "stops": {"a": [OSLO]}}),
        (Letter(Handle(), {"town": Town()}), {"db": "<Handle>", "to": {"town": OSLO}, "stamp": 1}),
        (Route(Handle(), towns=(Town(),)), {"db": "<Handle>", "towns": [OSLO], "last": 1}),
        (Atlas(a=Town(), b=Handle()), {"a": OSLO, "b": "<Handle>"}),
        (Tour(Town()), [OSLO, "<Handle>"]),
        (Keyring("Ada"), {"owner": "Ada"}),
        (SimpleNamespace(a=1, db=Handle(), _token="hunter2"), {"a": 1, "db": "<Handle>"}),
        ([Town(), None, Town()], [OSLO, None, OSLO]),
        ({"a": 1, "b": [[]], "all": [Handle()]}, {"a": 1, "b": [[]], "all": ["<Handle>"]}),
        (Colour.OPAQUE, "<Handle>"),
    ],
)
def test_an_object_is_opened_as_far_as_its_holder_declares_it(value, expected):
    assert shown(value) == expected


@pytest.mark.parametrize(
    "collect",
    [
        list,
        deque,
        iter,
        lambda items: dict(enumerate(items)).values(),
        lambda items: (item for item in items),
    ],
)
def test_a_declared_class_is_opened_in_any_collection(collect):
    assert shown(Stop(collect([Town(), Handle()]), 1)) == [[OSLO, "<Handle>"], 1]
    mapping = MappingProxyType({"a": collect([Town()])})
    assert shown(Stop(mapping, 1)) == [{"a": [OSLO]}, 1]


def test_a_wide_result_is_whole_and_a_repeated_item_is_no_cycle():
    row = [Handle()]
    assert shown({"rows": [row] * 150}) == {"rows": [["<Handle>"]] * 150}


def test_a_file_is_not_read():
    file = io.StringIO("hunter2")
    assert shown({"log": file}) == {"log": "<StringIO>"} and file.tell() == 0


def test_a_property_that_raises_costs_only_itself():
    class Report:
        def __init__(self, total=None, title="Sales"):
            self.title = title

        @property
        def total(self):
            raise KeyError("hunter2")

    assert shown(Report()) == {"total": "<KeyError>", "title": "Sales"}


def test_a_collection_that_raises_shows_its_name():
    class Pages(Tour):
        def __iter__(self):
            raise OSError("hunter2")

    assert shown(Pages(Town())) == "<Pages>"


@pytest.mark.parametrize("lazily", [map, itertools.starmap])
def test_work_that_a_tool_put_off_can_still_fail_it(lazily):
    def fail(_):
        raise KeyError("hunter2")

    assert answer({"rows": lazily(fail, [[1]])}) == "Error: f failed with KeyError."
    with pytest.raises(KeyError):
        answer({"rows": lazily(fail, [[1]])}, on_error="raise")


class Version:
    def __init__(self, text):
        self._text = text

    def __str__(self):
        return str(self._text)

    def __lt__(self, other):
        return str(self) < str(other)


class Login(Version):
    def __init__(self, text):
        self.text = self._text = text


class Slotted:
    __slots__ = ("_held",)

    def __init__(self, _held):
        self._held = _held

    def __str__(self):
        return str(self._held)


class Callback(Slotted):
    def __call__(self): ...


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Version("1.2"), "1.2"),
        ({"a": Version("1.2")}, {"a": "1.2"}),
        (Slotted("1.2"), "1.2"),
        (ValueError("No stock."), "No stock."),
        ({"a": Version(Handle())}, {"a": "<Version>"}),
        ({"a": Login("hunter2")}, {"a": "<Login>"}),
        ({"a": Slotted("hunter2")}, {"a": "<Slotted>"}),
        (Slotted(Handle()), "<Slotted>"),
        (Callback("hunter2"), "<Callback>"),
        (ValueError(Handle()), "<ValueError>"),
    ],
)
def test_an_objects_own_text_is_shown_only_if_it_cannot_quote_a_secret(value, expected):
    assert shown(value) == expected


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Computed(BaseModel):
    @computed_field
    def rows(self) -> Any:
        return [Handle()]


@dataclass(slots=True)
class Leg:
    town: Town


@dataclass
class Visit:
    town: Town
    rows: list = field(default_factory=list)


class Masked(BaseModel):
    card: str = "hunter2"

    @model_serializer
    def mask(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Open(db=Handle()), {"db": "<Handle>"}),
        (Computed(), {"rows": ["<Handle>"]}),
        (Leg(Town()), {"town": OSLO}),
        (Crate(item=Town()), {"item": "<Town>"}),
        (Crate(item={"a": [Visit(Town())]}), {"item": {"a": [{"town": OSLO, "rows": []}]}}),
        (RootModel[Any]([1, Handle()]), [1, "<Handle>"]),
        (Masked(), "<Masked>"),
    ],
)
def test_a_model_shows_all_that_it_writes_and_no_handle(value, expected):
    assert shown(value) == expected
    assert shown([value, value]) == [expected, expected]


def test_a_field_that_its_model_cannot_write_keeps_its_alias_and_its_sound_parts():
    class Plan(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True, extra="allow")
        home: Town
        steps: Any = Field(serialization_alias="Steps")

    cycle = [Town(), Handle()]
    cycle.append(cycle)
    written = shown(Plan(home=Town(), steps=cycle, note=1))
    assert written == {"home": OSLO, "Steps": [OSLO, "<Handle>", "<list>"], "note": 1}
    assert shown(RootModel[Any](cycle)) == ["<Town>", "<Handle>", "<list>"]


def test_a_sqlite_row_keeps_its_names_even_if_they_repeat():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        rows = connection.execute("SELECT 1 AS id, 2 AS id, 3 AS id, NULL AS note").fetchall()
    assert shown(rows) == [{"id": 1, "id_2": 2, "id_3": 3, "note": None}]


def test_an_arrow_table_is_known_by_its_method():
    class Table:
        def to_pydict(self):
            return {"sold": [4, None]}

    assert shown({"sales": Table()}) == {"sales": {"sold": [4, None]}}


def test_numpy_values_are_plain_and_their_times_are_no_bare_integers():
    np = pytest.importorskip("numpy")
    assert shown({"a": np.array([[1, 2], [3, 4]]), "n": Town(), "b": np.int64(5)}) == {
        "a": [[1, 2], [3, 4]],
        "n": "<Town>",
        "b": 5,
    }
    assert shown([np.array(["2024-05-17"], "datetime64[ns]"), Town()])[0] == ["2024-05-17T00:00:00"]
    assert shown([np.array([2 * 86_400 * 10**9], "timedelta64[ns]"), Town()])[0] == ["P2D"]
    records = np.array([(1, 0.5)], [("id", "i4"), ("share", "f8")])
    assert shown([records, Town()])[0] == {"id": [1], "share": [0.5]}


def test_a_series_keeps_its_name_and_an_index_that_does_more_than_count():
    pd = pytest.importorskip("pandas")
    assert shown(pd.Series([1.5, None])) == [1.5, None]
    assert shown(pd.Series([4], name="sold")) == {"sold": [4]}
    assert shown(pd.Series([4], index=[2024])) == {"index": [2024], "value": [4]}
    assert shown(pd.Series([4], index=[0.0])) == {"index": [0.0], "value": [4]}
    assert shown(pd.DataFrame(columns=["sold"])) == {"sold": []}
    assert shown({"a": pd.NA, "b": pd.NaT}) == {"a": None, "b": None}
    assert shown(pytest.importorskip("polars").Series("sold", [4])) == {"sold": [4]}


def test_bytes_are_their_text_or_else_base64():
    assert answer("é".encode()) == "é" and shown(b"\x89PNG\x00\x00") == "iVBORwAA"
    assert shown({"item": b"abc"}) == shown(Box(b"abc")) == {"item": "YWJj"}


Towns = list[Town]


@dataclass
class Region:
    towns: "Towns"


@dataclass
class County:
    seat: Optional["Town"]


def test_a_class_may_be_declared_by_an_alias_or_a_forward_reference():
    assert shown(Region([Town()])) == {"towns": [OSLO]}
    assert shown(County(Town())) == {"seat": OSLO}


def test_one_declaration_does_not_hide_another():
    @dataclass
    class Order:
        town: Town
        notes: list[str]
        options: TypedDict("Options", {"rush": bool})

    assert shown(Order(Town(), [], {}))["town"] == OSLO


def test_a_subclass_does_not_show_text_that_its_declared_base_never_promised():
    class Marker: ...

    class Token(Marker):
        def __str__(self):
            return "hunter2"

    @dataclass
    class Holder:
        marker: Marker

    assert shown(Holder(Token())) == {"marker": "<Token>"}
    assert shown(Marker()) == "<Marker>"


def test_keys_that_show_only_their_class_are_numbered():
    assert list(shown({Handle(): n for n in range(3)})) == [
        "<Handle>",
        "<Handle> (2)",
        "<Handle> (3)",
    ]


def test_a_computed_field_that_raises_costs_only_itself():
    class Bill(BaseModel):
        count: int = 0

        @computed_field
        def each(self) -> float:
            return 1 / self.count

    assert shown(Bill()) == {"count": 0, "each": "<ZeroDivisionError>"}


def test_an_orm_row_hides_its_private_columns():
    orm = pytest.importorskip("sqlalchemy.orm")

    class Base(orm.DeclarativeBase): ...

    class Account(Base):
        __tablename__ = "accounts"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        _password: orm.Mapped[str]

    assert shown(Account(id=1, _password="hunter2")) == {"id": 1}
