"""What reaches a tool, and what the model is told, on each way of making a call."""

import asyncio
import functools
import json
import threading
from dataclasses import dataclass
from enum import IntEnum
from types import MappingProxyType
from typing import Annotated

import pytest
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, RootModel

from chatspec import (
    CallInfo,
    Injected,
    State,
    Tool,
    Toolbox,
    ToolCallError,
    ToolError,
    UsageError,
    tool,
)
from chatspec.providers import responses
from tests.build import call, calling, completion

DEFINITION = {"name": "f", "parameters": {"type": "object", "properties": {}}}
WAYS = {
    "Toolbox.run": lambda tools, reply, **options: Toolbox(tools).run(reply, **options),
    "Toolbox.arun": lambda tools, reply, **options: asyncio.run(
        Toolbox(tools).arun(reply, **options)
    ),
    "run_tools": lambda tools, reply, **options: State(["Hi", reply]).run_tools(tools, **options),
    "arun_tools": lambda tools, reply, **options: asyncio.run(
        State(["Hi", reply]).arun_tools(tools, **options)
    ),
}


@pytest.fixture(params=WAYS)
def run(request):
    def texts(tools, reply, **options):
        return [one["content"] for one in WAYS[request.param](tools, reply, **options)]

    return texts


@pytest.fixture(params=["call", "acall"])
def invoke(request):
    if request.param == "call":
        return Tool.call
    return lambda one, arguments, **options: asyncio.run(one.acall(arguments, **options))


@pytest.mark.parametrize(
    "options", [{}, {"timeout": 60}, {"approval": lambda arguments, context: context != "db"}]
)
def test_a_tool_gets_its_context_however_it_is_called(run, invoke, options):
    def f(n: int, db: Injected[str]) -> str:
        return f"{db} {n}"

    assert invoke(Tool(f, **options), {"n": 1}, context="db") == "db 1"
    reply = calling(call(arguments={"n": 1}))
    assert run([Tool(f, **options)], reply, context="db") == ["db 1"]


def test_a_direct_call_has_a_name_arguments_and_a_key_of_its_own(invoke):
    def f(n: int, db: Injected[str], info: Injected[CallInfo]):
        return db, info

    (db, first), (_, second) = (invoke(Tool(f), '{"n": "1"}', context="db") for _ in "ab")
    assert (db, first.id, first.name, first.arguments) == ("db", "", "f", {"n": 1})
    assert first.key and first.key != second.key


def test_keys_differ_between_calls_and_between_replies(run):
    def f(info: Injected[CallInfo]) -> str:
        return info.key

    reply = calling(call("a"), call("b"))
    assert len({*run([f], reply), *run([f], reply)}) == 4


def test_an_approval_function_is_asked_once_for_each_call(run):
    asked = []
    one = Tool(lambda n: n, name="f", approval=lambda arguments, context: asked.append(arguments))
    reply = calling(call("a", arguments={"n": 1}), call("b", arguments={"n": 2}))
    assert run([one], reply) == ["1", "2"] and asked == [{"n": 1}, {"n": 2}]


def test_a_direct_call_cannot_wait(invoke):
    large = Tool(lambda n: n, name="f", approval=lambda arguments, limit: arguments["n"] > limit)
    assert invoke(large, {"n": 5}, context=5) == 5
    with pytest.raises(UsageError, match="must wait"):
        invoke(large, {"n": 6}, context=5)


class Level(IntEnum):
    HIGH = 2


@dataclass
class Line:
    count: int


def test_the_arguments_shown_are_json_with_numbers_as_validation_read_them():
    def f(
        info: Injected[CallInfo],
        price: float,
        text: float,
        level: Level,
        lines: list[Line],
        tags: set[int],
        limit: int = 3,
        is_rush: bool = Field(alias="rush"),
    ):
        return info.arguments

    same = {"price": 2, "tags": [1, 1], "limit": None}
    given = {"text": "2.5", "level": "2", "lines": [{"count": "1"}], "rush": "true"}
    read = {"text": 2.5, "level": 2, "lines": [{"count": 1}], "rush": True}
    assert repr(Tool(f).call(same | given)) == repr(same | read)


def test_the_arguments_shown_follow_a_models_aliases_and_root():
    class Order(BaseModel):
        is_rush: bool = Field(alias="rush")
        count: int = Field(validation_alias=AliasChoices("n", "number"))
        sizes: RootModel[list[int]]

    def f(info: Injected[CallInfo], order: Order):
        return info.arguments

    shown = Tool(f).call({"order": {"rush": "true", "n": "2", "sizes": ["3"]}})
    assert shown == {"order": {"rush": True, "n": 2, "sizes": [3]}}


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (lambda arguments: None, None),
        (lambda arguments, anything: anything, "db"),
        (lambda arguments, anything, /: anything, "db"),
        (lambda arguments, context=None: context, "db"),
        (lambda arguments, ctx=None: ctx, "db"),
        (lambda arguments, retries=3: retries, 3),
        (lambda arguments, *, retries=3: retries, 3),
        (lambda arguments, *, context: (arguments, context), ({}, "db")),
        (lambda arguments, *rest: rest, ("db",)),
        (lambda arguments, **rest: rest, {}),
        (dict, {}),
    ],
)
def test_a_handler_gets_the_context_only_if_it_has_a_place_for_it(handler, expected):
    assert Tool.from_definition(DEFINITION, handler).call("{}", context="db") == expected


def test_a_hand_written_tool_takes_options_and_may_be_async():
    async def handler(arguments):
        return "ok"

    one = Tool.from_definition(DEFINITION, handler, name="g", description="Does it.")
    assert (one.name, one.definition["function"]["description"]) == ("g", "Does it.")
    assert one.is_async and asyncio.run(one.acall("{}")) == "ok"
    with pytest.raises(UsageError, match="async"):
        one.call("{}")


@pytest.mark.parametrize("arguments", ['{"n": 1}', b'{"n": 1}', {"n": 1}])
def test_arguments_may_be_text_bytes_or_a_dict(arguments):
    assert Tool(lambda n: n, name="f").call(arguments) == 1


@pytest.mark.parametrize("arguments", [b"\xff", {"n": object()}])
def test_arguments_that_are_no_json_are_the_callers_mistake(arguments):
    with pytest.raises(ToolCallError, match="not JSON"):
        Tool(lambda n: n, name="f").call(arguments)


def test_blocking_work_never_runs_on_the_event_loop():
    def is_on_the_loop():
        return threading.current_thread() is threading.main_thread()

    def generator():
        yield is_on_the_loop()

    async def plain(*blocked):
        return [*blocked, is_on_the_loop()]

    @functools.wraps(plain)
    def wrapper():
        return plain(is_on_the_loop())

    async def stream():
        yield is_on_the_loop()

    found = [asyncio.run(Tool(one).acall("{}")) for one in (generator, plain, wrapper, stream)]
    assert found == [[False], [True], [False, True], [True]]


def test_on_error_is_the_calls_or_else_the_toolboxs(run):
    broken = Tool(lambda: 1 / 0, name="f")
    with pytest.raises(ZeroDivisionError):
        run([broken], calling(call()), on_error="raise")
    with pytest.raises(UsageError, match="on_error"):
        run([broken], calling(call()), on_error="ignore")
    raising = Toolbox([broken], on_error="raise").only(["f"])
    assert "ZeroDivisionError" in raising.run(calling(call()), on_error="answer")[0]["content"]
    with pytest.raises(ZeroDivisionError):
        raising.run(calling(call()))


def test_a_raised_failure_stops_a_sync_run_and_waits_for_an_async_one():
    ran = []
    tools = [Tool(lambda: 1 / 0, name="f"), Tool(lambda: ran.append(1), name="g")]
    reply, toolbox = calling(call("a", "f"), call("b", "g")), Toolbox(tools, on_error="raise")
    with pytest.raises(ZeroDivisionError):
        toolbox.run(reply)
    assert not ran
    with pytest.raises(ZeroDivisionError):
        asyncio.run(toolbox.arun(reply))
    assert ran


def test_a_crash_is_logged_with_its_tool_call_and_traceback(caplog):
    Toolbox([Tool(lambda: 1 / 0, name="divide")]).run(calling(call("call_7", "divide")))
    [record] = caplog.records
    assert "divide" in record.getMessage() and "call_7" in record.getMessage()
    assert record.exc_info[0] is ZeroDivisionError


def test_a_failure_after_the_function_has_returned_is_answered_too(run):
    def rows():
        raise ToolError("No rows.")
        yield

    assert run([Tool(lambda: {"rows": rows()}, name="f")], calling(call())) == ["Error: No rows."]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion(calling(call()), "content_filter"), "refused"),
        ({**calling(call()), "refusal": "No."}, "refused"),
        (completion(calling(call()), "length"), "cut off (length)"),
        (completion(calling(call(arguments='{"n')), None), "cut off"),
        (calling({**call(), "provider_data": {"must_not_run": True}}), "invalid or incomplete"),
    ],
)
def test_the_model_reads_why_its_call_was_not_run(run, reply, reason):
    [text] = run([Tool(lambda: "ran", name="f")], reply)
    assert "was not run" in text and reason in text
    state = State(["Hi", reply])
    assert state.pending_tool_calls == [] and state.window()[-1]["content"] == text


def test_an_empty_list_has_no_calls():
    assert Toolbox([]).run([]) == []


def test_a_timeout_may_be_a_week():
    assert Tool(lambda: 1, name="f", timeout=604_800).call("{}") == 1
    with pytest.raises(UsageError, match="week"):
        Tool(lambda: 1, name="f", timeout=604_801)


def test_a_decorated_method_can_be_called_through_its_class_and_a_subclass():
    class Shop:
        @tool
        def price(self, count: int, each: int = 2) -> int:
            return count * each

    class Outlet(Shop):
        def price(self, count: int) -> int:
            return Shop.price(self, count, each=1)

    assert (Shop().price.call({"count": 3}), Outlet().price(3)) == (6, 3)


def test_a_class_and_a_bound_method_can_be_decorated():
    class Counter:
        def add(self, n: int) -> int:
            return n + 1

    assert tool(Line).call({"count": 1}) == Line(1)
    assert tool(Counter().add).call({"n": 1}) == 2


def test_any_mapping_can_be_the_arguments():
    assert Tool(lambda n: n, name="f").call(MappingProxyType({"n": 1})) == 1


def test_a_sync_call_does_not_hand_back_work_that_was_never_awaited():
    with pytest.raises(UsageError):
        Tool(lambda: asyncio.sleep(0), name="f").call("{}")


def test_a_sync_run_refuses_an_async_approval_before_anything_runs():
    async def ask(arguments, context):
        return False

    ran = []
    tools = [Tool(lambda: ran.append(1), name="f"), Tool(lambda: 1, name="g", approval=ask)]
    with pytest.raises(UsageError, match="async"):
        State(["Hi", calling(call("a", "f"), call("b", "g"))]).run_tools(tools)
    assert not ran


def test_a_toolboxs_failure_marks_a_patch_as_failed():
    item = {"type": "apply_patch_call", "call_id": "a", "status": "completed", "operation": {}}
    reply = responses.from_response({"output": [item], "status": "completed"})
    request = responses.to_request(["Hi", reply, *Toolbox([]).run(reply)])
    assert request["input"][-1]["status"] == "failed"


def test_the_context_never_lands_in_a_handlers_other_option():
    one = Tool.from_definition(DEFINITION, lambda arguments, retries=3, context=None: retries)
    assert one.call("{}", context="db") == 3


def test_broken_json_is_the_models_mistake_for_a_tool_with_a_renamed_parameter():
    schema = {"type": "object", "properties": {"filter[a]": {}}}
    with pytest.raises(ToolCallError):
        Tool.from_definition({"name": "f", "parameters": schema}, dict).call('{"filter')


def test_a_list_that_validation_reordered_or_shortened_keeps_the_given_order():
    def f(
        tags: set[int],
        first: Annotated[list[int], AfterValidator(lambda items: items[:1])],
        info: Injected[CallInfo],
    ):
        return info.arguments

    given = {"tags": ["2", "1"], "first": [1, 2]}
    assert Tool(f).call(given) == {"tags": [2, 1], "first": [1, 2]}


def test_an_unknown_key_with_a_space_is_quoted_whole():
    class Order(BaseModel):
        def __init__(self, **fields):
            super().__init__(**fields)

    with pytest.raises(ToolCallError, match=r"Order: \['two words'\]: unknown argument"):
        Tool(Order).call({"two words": 1})


def test_an_approval_sees_what_validation_read_wherever_a_value_is_kept():
    @dataclass
    class Aliased:
        force: Annotated[bool, Field(alias="isForced")]

    class Private:
        def __init__(self, amount: float, note: str, urgent: bool):
            self._kept = amount, note, urgent

    def send(first: Aliased, second: Private, accounts: set[int]): ...

    seen = []
    tool = Tool(send, approval=lambda arguments, context: seen.append(arguments))
    second = {"amount": "1e6", "note": "5", "urgent": 1}
    tool.call({"first": {"isForced": "true"}, "second": second, "accounts": ["7", 8]})
    assert json.dumps(seen[0]) == json.dumps(
        {
            "first": {"isForced": True},
            "second": {"amount": 1e6, "note": "5", "urgent": True},
            "accounts": [7, 8],
        }
    )
