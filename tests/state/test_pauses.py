"""Calls that wait for a decision, or for a result from outside."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from chatspec import (
    Agent,
    CallInfo,
    ConflictError,
    Injected,
    State,
    Tool,
    Toolbox,
    ToolError,
    UsageError,
)
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline

REFUND = call("a", "refund", {"cents": 500})


class Shop:
    def __init__(self, **options):
        self.paid, self.keys = [], []
        self.tools = [Tool(self.refund, **options or {"approval": True}), self.hours]

    def refund(self, cents: int, me: Injected[CallInfo]):
        self.paid.append(cents)
        self.keys.append(me.key)
        return "Refunded."

    def hours(self):
        return "9 to 5"

    def agent(self, *script, kind=Agent):
        return kind(ScriptedModel(script), tools=self.tools)


def paused(store, shop, *calls, kind=Agent):
    state = State(store=store)
    return state, shop.agent(calling(*calls or [REFUND]), kind=kind).run("Refund me", state=state)


def test_a_call_waits_until_another_worker_approves_it(store):
    shop = Shop()
    state, run = paused(store, shop, REFUND, call("b", "hours"))
    [waiting] = run.pending
    assert (waiting.id, waiting.arguments, waiting.waits_for) == ("a", {"cents": 500}, "approval")
    assert run[-1].text == "9 to 5" and run.state is state

    other = State(store=store)
    assert other.waiting == shop.agent().run(state=other, rerun=True).pending == [waiting]
    assert other.run_tools(Shop(approval=False).tools, rerun=True) == other.run_tools([]) == []
    assert "had not been approved" in str(other.window()) and shop.paid == []

    other.approve(waiting.key)
    assert shop.agent("Done.").run(state=other).text == "Done."
    assert (shop.paid, shop.keys, state.waiting) == ([500], [waiting.key], [])


def test_a_decision_is_for_one_call_though_ids_repeat(store):
    shop = Shop()
    state, run = paused(store, shop)
    state.approve(run.pending[0].key)
    again = shop.agent(calling(REFUND)).run(state=state)
    assert shop.paid == [500] and again.pending[0].key != run.pending[0].key
    with pytest.raises(ConflictError, match="No call waits"):
        state.approve(run.pending[0].key)


def test_what_runs_is_what_was_approved():
    class Doubling(Agent):
        def before_tool_call(self, tool_name, arguments, context):
            return {"cents": arguments["cents"] * (context or 2)}

    shop = Shop()
    state, run = paused(None, shop, kind=Doubling)
    assert run.pending[0].arguments == {"cents": 1000}
    state.approve(run.pending[0].key)
    shop.agent("Done.", kind=Doubling).run(state=state, context=99)
    assert shop.paid == [1000]


def test_a_denial_reaches_each_provider_as_an_error(store):
    shop = Shop()
    state, run = paused(store, shop)
    state.deny(run.pending[0].key, "Too much.")
    assert shop.agent("Sorry.").run(state=state).text == "Sorry." and shop.paid == []
    assert (
        state.messages[2].keys() == state.window()[2].keys() == {"role", "tool_call_id", "content"}
    )
    assert "Too much." in state.messages[2]["content"]
    assert state.to_request("anthropic")["messages"][2]["content"][0]["is_error"] is True
    assert "'response': {'error':" in str(state.to_request("gemini"))
    assert "'status': 'error'" in str(state.to_request("bedrock"))


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_new_message_withdraws_what_was_waiting(store, is_approved):
    shop = Shop()
    state, run = paused(store, shop)
    if is_approved:
        state.approve(run.pending[0].key)
    shop.agent("OK.").run("Never mind", state=state)
    assert state.waiting == shop.paid == [] and "was not run" in state.window()[2]["content"]
    with pytest.raises(ConflictError):
        state.approve(run.pending[0].key)
    state.undo()
    assert state.run_tools(shop.tools) == [] and state.waiting == run.pending


def test_the_function_judges_the_values_that_the_tool_would_get():
    def remove(force: bool, sizes: list[int]):
        return "Removed."

    guarded = Tool(remove, approval=lambda arguments, context: arguments["force"] is True)
    state = State(["Hi", calling(call("a", "remove", {"force": "true", "sizes": ["5"]}))])
    assert state.run_tools([guarded]) == []
    assert state.waiting[0].arguments == {"force": True, "sizes": [5]}


@pytest.mark.parametrize(("autonomy", "choice"), [("full", None), ("follow_up", "none")])
def test_a_resumed_turn_is_not_forced_into_another_call(autonomy, choice):
    model = ScriptedModel([calling(REFUND), "Done."])
    agent = Agent(model, tools=Shop().tools, tool_choice="required")
    run = agent.run("Hi", autonomy=autonomy)
    run.state.approve(run.pending[0].key)
    agent.run(state=run.state, autonomy=autonomy)
    assert [request.get("tool_choice") for request in model.requests] == ["required", choice]


def test_only_a_valid_call_that_the_function_picks_troubles_a_person():
    asked = []

    def is_large(arguments, context):
        asked.append(arguments["cents"])
        return 1000 / arguments["cents"] < context

    shop = Shop(approval=is_large)
    amounts = ("many", 0, 5, 500)
    state = State(["Hi", calling(*(call(str(n), "refund", {"cents": n}) for n in amounts))])
    invalid, failed, small = (one["content"] for one in state.run_tools(shop.tools, context=10))
    assert "Invalid arguments" in invalid and "ZeroDivisionError" in failed and small == "Refunded."
    state.run_tools(shop.tools, context=10)
    state.approve(state.waiting[0].key)
    asyncio.run(state.arun_tools(shop.tools, context=10))
    assert (asked, shop.paid) == ([0, 5, 500], [5, 500])


def test_an_external_call_waits_for_its_result_after_any_approval(store):
    shop = Shop(approval=True, external=True)
    state, run = paused(store, shop)
    key = run.pending[0].key
    with pytest.raises(UsageError, match="approve or deny"):
        state.resolve(key, "Forged.")
    state.approve(key)
    assert shop.agent().run(state=state).pending[0].waits_for == "result"
    with pytest.raises(UsageError, match="resolve or deny"):
        state.approve(key)
    copy = State.from_json(state.to_json())
    state.resolve(key, {"sent": True})
    copy.resolve(key, ToolError("The bank is shut."))
    shop.agent("Done.").run(state=state)
    assert state.messages[2]["content"] == '{"sent":true}' and shop.paid == []
    assert copy.last_message["content"] == "Error: The bank is shut."


def test_a_call_that_is_approved_while_its_neighbour_runs_is_run_too():
    shop, state = Shop(), State()

    def hours():
        state.approve(state.waiting[0].key)

    shop.tools[1] = hours
    run = shop.agent(calling(REFUND, call("b", "hours")), "Done.").run("Hi", state=state)
    assert (run.text, run.pending, shop.paid) == ("Done.", [], [500])


def test_a_fork_needs_its_own_approval(store):
    shop = Shop()
    state, run = paused(store, shop)
    state.approve(run.pending[0].key)
    fork = state.fork()
    assert fork.run_tools(shop.tools) == [] and fork.waiting == run.pending


def test_workers_that_resume_one_approved_call_run_it_once(store):
    shop = Shop()
    state, run = paused(store, shop)
    state.approve(run.pending[0].key)

    def resume(_):
        with suppress(ConflictError):
            shop.agent("Done.").run(state=State(store=store))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(resume, range(6)))
    assert shop.paid == [500] and outline(state.messages) == "U A[a] T(a) A"


def test_with_no_thread_to_wait_in_nothing_runs():
    shop = Shop(approval=lambda arguments, context: arguments["cents"] > 100)
    small = call("b", "refund", {"cents": 1})
    with pytest.raises(UsageError, match="must wait"):
        Toolbox(shop.tools).run(calling(small, REFUND))
    with pytest.raises(UsageError, match="must wait"):
        shop.tools[0].call({"cents": 500})
    assert shop.paid == []
    assert Toolbox(shop.tools).run(calling(small))[0]["content"] == "Refunded."
