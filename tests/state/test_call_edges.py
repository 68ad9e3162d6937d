"""What a thread knows of its calls: which have started, which wait, and how each ended."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest

from chatspec import (
    Agent,
    ConflictError,
    MemoryStore,
    SQLStore,
    State,
    StoreError,
    Tool,
    ToolError,
    UsageError,
)
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion, outline, result, thread

RUNS = Tool(lambda: "ran", name="f")
ASKS = Tool(lambda: "ran", name="ask", approval=True)
OUTSIDE = Tool(lambda: "ran", name="out", external=True)


class Crash(BaseException):
    """Ends a tool with no result."""


def crash():
    raise Crash


def interrupt(state):
    with pytest.raises(Crash):
        state.run_tools([Tool(crash, name="f")])


def ids(calls):
    return [one["id"] for one in calls]


def contents(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def paused(*names):
    """Return a thread whose calls, with the ids a, b and so on, have been looked at once."""
    state = State(["Hi", calling(*map(call, "abcde", names))])
    state.run_tools([RUNS, ASKS, OUTSIDE])
    return state


@pytest.mark.parametrize(
    "run", [State.run_tools, lambda *given, **more: asyncio.run(State.arun_tools(*given, **more))]
)
def test_a_call_that_started_runs_again_only_on_request(run):
    interrupt(state := State(thread("U A[a,b]")))
    assert ids(state.started_tool_calls) == ["a"]
    assert outline(run(state, [RUNS])) == "T(b)"
    assert outline(run(state, [RUNS], rerun=True)) == "T(a)"
    assert run(state, [RUNS], rerun=True) == state.started_tool_calls == []


@pytest.mark.parametrize("shorthand", ["", "U", "U A", "U A[a] T(a)", "U A[a] U"])
def test_with_no_open_call_nothing_is_pending_or_run(shorthand):
    state = State(thread(shorthand))
    assert state.pending_tool_calls == state.started_tool_calls == state.waiting == []
    assert state.run_tools([RUNS]) == []


@pytest.mark.parametrize(
    ("shorthand", "started", "runnable"),
    [
        ("A[a] U", ["a"], ""),
        ("S U A[a] S U", ["a"], ""),
        ("U A[a] U A[b] U", ["b"], ""),
        ("U A[a,b] T(b) U", ["a"], ""),
        ("U A[a,a] T(a) U", ["a"], ""),
        ("U A[a] S", [], "T(a)"),
    ],
)
def test_a_call_that_an_imported_history_left_behind_may_have_run(shorthand, started, runnable):
    state = State(thread(shorthand))
    assert not any("was not run" in text for text in contents(state.window()))
    if shorthand.endswith("U"):
        state.undo(to=state.records[-1].id)
    assert ids(state.started_tool_calls) == started
    assert outline(state.run_tools([RUNS])) == runnable


def test_a_call_left_behind_by_a_new_message_is_no_longer_pending():
    state = State(thread("U A[a]"))
    state.add_message("Never mind.")
    assert state.pending_tool_calls == [] and "was not run" in contents(state.window())[0]


def test_a_result_added_by_hand_answers_one_call_of_its_id():
    state = State(thread("U A[a,b,b]"))
    state.add_message(result("b"))
    assert ids(state.pending_tool_calls) == ["a", "b"]


def test_the_calls_of_a_completion_that_starts_a_thread_are_judged_by_its_finish():
    state = State(["Hi", completion(calling(call()), "length")])
    assert state.records[1].finish_reason == "length" and state.pending_tool_calls == []


@pytest.mark.parametrize(
    "end",
    [
        lambda state, key: state.resolve(key, "Done."),
        lambda state, key: state.resolve(key, ToolError("Done.")),
        lambda state, key: state.deny(key, "Done."),
    ],
)
def test_an_outside_result_goes_to_its_own_call_though_ids_repeat(end):
    state = State(["Hi", calling(call("a", "out"), call("a", "out"))])
    state.run_tools([OUTSIDE])
    first, second = state.waiting
    end(state, second.key)
    assert state.waiting == [first]
    _, reply, *answers = state.window()
    by_id = {one["tool_call_id"]: one["content"] for one in answers}
    waits, ended = (by_id[one] for one in ids(reply["tool_calls"]))
    assert "No result" in waits and ended.endswith("Done.")


def test_a_declined_call_has_its_own_result_though_ids_repeat():
    state = State(["Hi", calling(call("a", "out"), call("a", "unknown"))])
    state.run_tools([OUTSIDE])
    assert [one.name for one in state.waiting] == ["out"]
    assert [one["function"]["name"] for one in state.pending_tool_calls] == ["out"]


@pytest.mark.parametrize("outcome", ["Done.", ToolError("No.")])
def test_no_result_can_stand_in_for_an_approval(outcome):
    state = paused("ask")
    [waiting] = state.waiting
    with pytest.raises(UsageError, match="approve or deny"):
        state.resolve(waiting.key, outcome)
    with pytest.raises(UsageError, match="key"):
        state.approve(waiting)
    state.deny(waiting.key)
    assert state.last_message["content"].endswith("because it was denied.")


def test_a_waiting_custom_call_shows_its_text_and_runs_on_it():
    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "DROP TABLE t"}}
    tools = [Tool.from_definition({"type": "custom", "name": "sql"}, str.lower, approval=True)]
    state = State(["Hi", calling(custom)])
    state.run_tools(tools)
    assert state.waiting[0].arguments == "DROP TABLE t"
    state.approve(state.waiting[0].key)
    assert contents(state.run_tools(tools)) == ["drop table t"]


def test_waiting_does_not_round_a_decimal():
    def pay(amount: Decimal, count: int) -> str:
        return f"{amount} {count}"

    tools = [Tool(pay, approval=True)]
    text = '{"amount":0.12345678901234567890123,"count":1}'
    state = State(["Hi", calling(call("a", "pay", text))])
    state.run_tools(tools)
    state.approve(state.waiting[0].key)
    assert contents(state.run_tools(tools)) == [Tool(pay).call(text)]


def test_a_run_reports_each_call_that_waits():
    agent = Agent(ScriptedModel([calling(call("a"), call("b", "ask"))]), tools=[RUNS, ASKS])
    events = list(agent.stream("Hi", state=(state := State())))
    assert [event.call for event in events if event.type == "tool_waiting"] == state.waiting
    assert [event.tool_call.id for event in events if event.type == "tool_start"] == ["a"]


def test_a_resumed_run_first_reports_how_each_wait_ended():
    state = paused("f", "out", "out", "ask")
    done, failed, denied = (one.key for one in state.waiting)
    state.resolve(done, "Done.")
    state.resolve(failed, ToolError("No."))
    state.deny(denied)
    events = Agent(ScriptedModel(["Bye."]), tools=[RUNS, ASKS, OUTSIDE]).stream(state=state)
    ends = [event for event in events if event.type == "tool_end"]
    assert [(one.key, one.tool_call.id, one.is_error, one.is_denied) for one in ends] == [
        (done, "b", False, False),
        (failed, "c", True, False),
        (denied, "d", True, True),
    ]
    assert [(one.record_id, one.message.text) for one in ends] == [
        (record.id, record.message["content"]) for record in state.records[3:6]
    ]


@pytest.mark.parametrize("finish", ["tool_calls", "length"])
def test_each_event_has_the_id_of_its_record(finish):
    reply = completion(calling(call("a"), call("b", "unknown"), call("c")), finish)
    agent, state = Agent(ScriptedModel([reply, "Bye."]), tools=[RUNS]), State()
    events = [one for one in agent.stream("Hi", state=state) if one.type in ("message", "tool_end")]
    assert [one.record_id for one in events] == [record.id for record in state.records[1:]]


def test_a_call_that_was_approved_and_interrupted_does_not_hold_up_a_run():
    state = paused("ask")
    state.approve(state.waiting[0].key)
    with pytest.raises(Crash):
        state.run_tools([Tool(crash, name="ask", approval=True)])
    model = ScriptedModel(["Bye."])
    assert Agent(model, tools=[ASKS]).run(state=state).text == "Bye."
    assert "interrupted" in contents(model.requests[0]["messages"])[0]


@pytest.mark.parametrize("calls", [1, 100])
def test_a_run_stores_nothing_while_a_tool_runs_however_long_its_reply(calls):
    state = State(
        ["Hi", calling(*(call(f"c{n}", "first" if n == 0 else "f") for n in range(calls)))]
    )

    def first():
        other = State(store=state.store)
        other.run_tools([RUNS, Tool(first)])
        with pytest.raises(ConflictError, match="still running"):
            Agent(ScriptedModel(["No."]), token_budget=9000).run("More", state=other)
        return "checked"

    assert contents(state.run_tools([Tool(first), RUNS], on_error="raise")) == ["checked"]
    assert len(state) == 2 + calls


@pytest.mark.parametrize("kind", ["memory", "file", "SQLite in memory"])
def test_a_call_is_running_only_while_its_worker_is(kind, tmp_path):
    path = tmp_path / "s.db" if kind == "file" else ":memory:"
    with closing(SQLStore.open(path)) as opened:
        state = State(thread("U A[a]"), store=MemoryStore() if kind == "memory" else opened)
        seen = []

        def look():
            seen.extend(contents(one.window())[0] for one in (state, state.fork()))
            raise Crash

        with pytest.raises(Crash):
            state.run_tools([Tool(look, name="f")])
        assert "still running" in seen[0] and "interrupted" in seen[1]
        assert "interrupted" in contents(state.window())[0]
    assert [file.name for file in tmp_path.iterdir()] == (["s.db"] if kind == "file" else [])


def test_a_result_whose_call_was_removed_is_returned_and_logged(caplog):
    state = State(["Hi", calling(call("call_7"))])
    assert contents(state.run_tools([Tool(lambda: state.clear() or "ran", name="f")])) == ["ran"]
    assert len(state) == 0 and "call_7" in caplog.text


def test_every_result_that_could_not_be_stored_is_in_the_one_error():
    class Full(MemoryStore):
        is_full = False

        def write(self, thread_id, change):
            if self.is_full and any(entry.message for entry in change.entries):
                raise sqlite3.OperationalError("database or disk is full")
            return super().write(thread_id, change)

    state = State(["Hi", calling(call("a", "broken"), call("b"), call("c"))], store=Full())
    state.store.is_full = True
    with pytest.raises(StoreError, match="disk is full") as caught:
        asyncio.run(state.arun_tools([Tool(lambda: 1 / 0, name="broken"), RUNS], on_error="raise"))
    assert sorted(one["tool_call_id"] for one in caught.value.results) == ["b", "c"]


def test_a_hook_that_crashes_leaves_its_call_started():
    class Crashing(Agent):
        def after_tool_result(self, tool_name, result, context):
            raise Crash

    state = State(thread("U A[a]"))
    with pytest.raises(Crash):
        Crashing(ScriptedModel([]), tools=[RUNS]).run(state=state)
    assert ids(state.started_tool_calls) == ["a"] and "interrupted" in contents(state.window())[0]


def test_a_fork_at_a_reply_has_its_waits_and_none_of_its_results():
    state = paused("f", "ask")
    fork = state.fork(at=state.records[1].id)
    assert len(fork) == 2 and ids(fork.started_tool_calls) == ["a"]
    assert [one.id for one in fork.waiting] == ["b"]


def test_a_fork_asks_for_no_approval_of_a_call_that_has_started():
    state = paused("ask")
    state.approve(state.waiting[0].key)
    with pytest.raises(Crash):
        state.run_tools([Tool(crash, name="ask", approval=True)])
    state.add_message("Well?")
    state.undo()
    for one in (state, state.fork()):
        assert one.waiting == [] and ids(one.started_tool_calls) == ["a"]


def test_a_call_is_superseded_by_a_new_message_though_its_neighbour_has_a_result():
    state = State(thread("U A[a,b] T(a)"))
    state.add_message("Never mind.")
    assert "was not run" in contents(state.window())[1]


def test_a_rerun_that_ends_first_leaves_both_results():
    state = State(thread("U A[a]"))

    def slow():
        State(store=state.store).run_tools([RUNS], rerun=True)
        return "first"

    state.run_tools([Tool(slow, name="f")])
    assert contents(state.window()) == ["ran\n\nfirst"]


def test_a_run_tells_which_reply_opens_its_turn():
    agent = Agent(ScriptedModel([calling(call()), "Bye.", "Hello."]), tools=[RUNS])
    events = [*agent.stream("Hi"), *agent.stream(state=State(thread("S")))]
    assert [one.opens_turn for one in events if one.type == "model_start"] == [True, False, True]


def test_a_failure_to_let_go_hides_neither_a_result_nor_a_crash():
    class Flaky(MemoryStore):
        def release(self, token):
            raise StoreError("The connection was lost.")

        def write(self, thread_id, change):
            if any(entry.kind == "stop" for entry in change.entries):
                raise StoreError("The connection was lost.")
            return super().write(thread_id, change)

    assert contents(State(thread("U A[a]"), store=Flaky()).run_tools([RUNS])) == ["ran"]
    interrupt(State(thread("U A[a]"), store=Flaky()))


def test_a_call_is_still_running_while_its_rerun_is_though_the_first_worker_has_stopped():
    state = State(thread("U A[a]"))
    has_started, may_end = threading.Event(), threading.Event()

    def second():
        has_started.set()
        assert may_end.wait(60)

    with ThreadPoolExecutor(1) as other:

        def first():
            other.submit(State(store=state.store).run_tools, [Tool(second, name="f")], rerun=True)
            assert has_started.wait(60)
            raise Crash

        try:
            with pytest.raises(Crash):
                state.run_tools([Tool(first, name="f")])
            seen = contents(state.window())
        finally:
            may_end.set()
    assert "still running" in seen[0]
