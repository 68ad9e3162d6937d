"""What models and people really write: arguments, answers and schemas."""

import asyncio
import datetime
import enum
import json
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, AliasPath, BaseModel, Field

from chatspec import (
    OutputError,
    SchemaError,
    State,
    Tool,
    ToolCall,
    ToolCallError,
    parse_partial,
    parse_response,
    repair_messages,
    tool,
)
from chatspec.providers import gemini, mcp
from tests.build import call, calling


@dataclass
class Note:
    text: str


def save(notes: list[Note] = (), title: str | list[str] = ""):
    return [note.text for note in notes], title


@pytest.mark.parametrize("is_hand_written", [False, True])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("null", {}),
        (json.dumps('{"title": "a"}'), {"title": "a"}),
        ('{"title": "a\nb"}', {"title": "a\nb"}),
        ('{"title": "[1]"}', {"title": "[1]"}),
        (json.dumps({"notes": json.dumps(['{"text": "{}"}'])}), {"notes": [{"text": "{}"}]}),
    ],
)
def test_a_slip_reads_as_what_was_meant(written, meant, is_hand_written):
    made = Tool.from_definition(Tool(save).definition, dict) if is_hand_written else Tool(save)
    assert made.call(written) == (meant if is_hand_written else made.call(meant))


@pytest.mark.parametrize("written", ["{} {}", "[]", '"title"', '{"notes": "[oops"}', '{"a": NaN}'])
def test_nothing_is_guessed(written):
    with pytest.raises(ToolCallError):
        Tool(save).call(written)


def test_repair_and_approvals_read_slips_too():
    twice = json.dumps(json.dumps({"notes": '[{"text": "a"}]'}))
    [_, reply, _], _ = repair_messages(["Hi", calling(call("a", "save", twice))])
    assert reply["tool_calls"][0]["function"]["arguments"].startswith('{"notes":')
    assert ToolCall("a", "save", "null").arguments == {}
    state = State(["Hi", calling(call("a", "save", twice))])
    state.run_tools([Tool(save, approval=True)])
    assert state.waiting[0].arguments == {"notes": [{"text": "a"}]}


@pytest.mark.parametrize(
    "reply",
    [
        '<think>Or ```{"text": "no"}```?</think>\n{"text": "a ``` b"}',
        'Here:\n```json\n{"text": "a ``` b"}\n```\nSee [2].',
        '[1] Here: ```json{"text": "a ``` b"}``` Done.',
    ],
)
def test_an_answer_is_found_in_prose_whole_or_so_far(reply):
    assert parse_response(reply, Note) == Note("a ``` b")
    assert parse_partial(reply[: reply.index('"a ') + 2]) == {"text": "a"}


@pytest.mark.parametrize(
    "reply",
    [
        '```\n{"text": "a"}\n```\nor\n```\n{"text": "b"}\n```',
        '```\n{"text": "a"}\n```\nNo: {"text": "b"}',
        "null",
    ],
)
def test_two_fences_or_no_answer_stay_errors(reply):
    with pytest.raises(OutputError):
        parse_response(reply, Note)


def test_a_reply_that_follows_a_models_schema_is_valid():
    class Size(enum.Enum):
        SMALL, LARGE = "s", "l"

    class Parcel(BaseModel):
        size: Literal[Size.SMALL]
        town: str = Field(validation_alias=AliasPath("address", "town"))
        weight: int = Field(alias="kg")

    class Van(BaseModel):
        parcels: list[Parcel]

    [parcel] = parse_response('{"parcels": [{"size": "s", "town": "Oslo", "kg": 2}]}', Van).parcels
    assert (parcel.size, parcel.town, parcel.weight) == (Size.SMALL, "Oslo", 2)


@pytest.mark.parametrize("base", [(enum.Enum,), (str, enum.Enum)])
def test_a_models_own_rules_apply_once_however_it_is_read(base):
    kind = base[-1]("Kind", {"A": "a"}, type=base[0] if len(base) > 1 else None)

    class Price(BaseModel, str_strip_whitespace=True):
        kind_: Literal[kind.A]
        cents: list[Annotated[int, AfterValidator(lambda whole: whole * 100)]]
        code: str = Field(max_length=2)
        count: int = 1

    price = Tool(Price).call({"kind_": "a", "cents": [1], "code": " ab "})
    assert price.model_dump(exclude_unset=True) == {"kind_": kind.A, "cents": [100], "code": "ab"}


@dataclass
class Leaf:
    value: int


@dataclass
class Not:
    op: Literal["not"]
    of: "Leaf | Not | Must | list[Not] | str"


@dataclass
class Must:
    op: Literal["must"]
    of: "Leaf | Not | Must | str"
    rest: "list[Not] | list[Must]" = ()


def test_a_leaf_needs_no_tag_but_rival_lists_have_the_limit():
    tree, lists = {"value": 1}, []
    for _ in range(30):
        tree, lists = {"op": "not", "of": tree}, [{"op": "must", "of": "x", "rest": lists}]
    assert Tool(Not).call(tree).of.of.op == "not"
    with pytest.raises(ToolCallError, match="nested too deeply"):
        Tool(Must).call(lists[0])


def test_a_table_class_is_validated():
    sqlmodel = pytest.importorskip("sqlmodel")

    class Sowing(sqlmodel.SQLModel, table=True):
        id: int | None = sqlmodel.Field(default=None, primary_key=True)
        day: datetime.date

    assert Tool(Sowing).call({"day": "2026-03-01"}).day == datetime.date(2026, 3, 1)
    with pytest.raises(ToolCallError, match="day"):
        Tool(Sowing).call({})


class All(BaseModel):
    op: Literal["all"] = "all"
    of: "list[All | One | str]"


class One(BaseModel):
    op: Literal["one"] = "one"
    of: "list[All | One | str]"


def nested(levels, **tag):
    value = "x"
    for _ in range(levels):
        value = {**tag, "of": [value]}
    return value


def test_a_recursive_union_is_read_by_its_tags_or_else_only_so_deep():
    assert type(Tool(One).call(nested(45, op="one")).of[0]) is One
    assert Tool(One).call(nested(8)).of
    with pytest.raises(ToolCallError, match="op must be one of: all, one"):
        Tool(One).call({"of": [nested(40, op="none")]})
    with pytest.raises(ToolCallError, match="nested too deeply"):
        Tool(One).call(nested(40))


def test_tool_above_classmethod_and_staticmethod():
    class Till:
        rate = 3

        @tool
        @classmethod
        def price(cls, count: int):
            return count * cls.rate

        @tool(name="twice")
        @staticmethod
        def double(count: int):
            return count * 2

    assert Till.price.call({"count": 2}) == Till().price(2) == Till().double.call({"count": 3}) == 6


def test_strict_mode_can_be_turned_off_again():
    strict = Tool(save, strict=True)
    assert Tool(strict, name="save").definition == strict.definition
    assert Tool(strict, strict=False).definition == Tool(save).definition


def defined(**properties):
    return {"name": "f", "parameters": {"type": "object", "properties": properties}}


def test_a_schema_is_mended_where_its_meaning_is_plain():
    given = defined(a={"type": "list"}, b={"type": "BOOLEAN", "enum": ["True"]})
    mended = Tool(given).definition["function"]["parameters"]["properties"]
    assert mended["a"] == {"type": "array", "items": {}}
    given["parameters"]["required"] = ["c"]
    [sent] = gemini.to_request("Hi", tools=[given])["tools"][0]["functionDeclarations"]
    properties = sent["parametersJsonSchema"]["properties"]
    assert properties["b"] == {"type": "boolean", "description": '(enum: ["True"])'}
    assert properties["c"] == {}


@pytest.mark.parametrize(
    ("definition", "strict"),
    [
        (defined(q={"type": "object", "properties": {}}), True),
        (defined(q={"type": "float"}), True),
        (defined(q={"type": "money"}), False),
        ({"name": "f", "parameters": {"q": {"type": "string"}}}, False),
    ],
)
def test_any_other_fault_names_the_tool_and_the_place(definition, strict):
    with pytest.raises(SchemaError, match="f, parameter 'q'"):
        assert Tool(definition, strict=strict).definition


def test_a_bad_mcp_tool_is_left_out_with_a_warning():
    class Session:
        async def list_tools(self, cursor=None):
            schemas = {"bad": defined(q={"$ref": "#/nowhere"})["parameters"], "good": {}}
            return {"tools": [{"name": name, "inputSchema": schemas[name]} for name in schemas]}

    with pytest.warns(UserWarning, match="'bad' is left out"):
        assert [one.name for one in asyncio.run(mcp.tools_from(Session()))] == ["good"]
