"""Runs that meet edits, other runs and cancellations. test_rules.py interleaves them at random."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest

from chatspec import Agent, ConflictError, MemoryStore, State, Tool, Toolbox
from chatspec._core.threads import TOOL_THREADS
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion, outline, thread
from tests.state.test_processes import wait_until
from tests.tools.test_withheld import FORMS


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ask", [State.window, lambda state: state.to_request("gemini")])
def test_a_hand_written_loop_stores_no_stale_reply(worker, form, ask):
    state = worker()
    state.add_message("2 + 2?")
    ask(state)
    worker().add_message("No, 3 + 3?")
    for _ in range(2):
        with pytest.raises(ConflictError):
            state.add_message(FORMS[form](completion("4")))
    ask(state)
    state.add_message(FORMS[form](completion("6")))
    assert texts(state.messages) == ["2 + 2?", "No, 3 + 3?", "6"]


def test_a_states_own_appends_and_any_settings_are_no_conflict(worker):
    state = worker()
    state.window()
    state.add_message("One")
    worker().metadata["title"] = worker().system = "New"
    state.add_messages(["Two", completion("Both.")])
    worker().add_message("Three")
    state.add_message(completion("Only the first reply after a window is checked."))
    assert len(state) == 5


def test_an_aside_is_read_after_the_reply_that_did_not_see_it(worker):
    state = worker()
    state.add_message("Hi")
    state.window()
    State(name="peer").send_message_to(worker(), "News.")
    state.add_message(completion(calling(call())))
    worker().add_message("Be brief.", "system")
    assert len(state.run_tools([Tool(lambda: 1, name="f")])) == 1
    assert outline(state.messages) == "U U A[a] S T(a)"
    assert outline(state.window()) == "U A[a] T(a) U S"


def test_a_history_from_elsewhere_never_says_that_a_call_did_not_run():
    imported, live = State(thread("U A[a] U")), State(thread("U A[a]"))
    live.add_message("Stop.")
    assert "may or may not" in imported.window()[2]["content"]
    assert "was not run" in live.window()[2]["content"]


def test_undoing_a_message_keeps_a_result_that_came_after_it(worker):
    state = worker()
    state.add_messages(thread("U A[a]"))
    state.run_tools([Tool(lambda: worker().add_message("Hurry.") or "Paid.", name="f")])
    assert texts(state.undo()) == ["Hurry."]
    assert texts(state.messages)[2:] == ["Paid."]


def test_a_late_result_stays_out_of_a_window_that_lacks_its_call(worker):
    def f():
        worker().add_messages([*thread("U A " * 60), *thread("U A[a]")])
        return "Late."

    state = worker()
    state.add_messages(thread("U A[a]"))
    state.run_tools([f])
    assert "Late." not in texts(state.window(max_messages=5))
    assert texts(state.window()).index("Late.") == 2


def test_rerun_overrides_a_call_that_is_running(worker):
    def f():
        again = Agent(ScriptedModel(["Done."]), tools=[Tool(lambda: "Second.", name="f")])
        with pytest.raises(ConflictError, match="still running"):
            again.run(state=worker())
        again.run(state=worker(), rerun=True)
        return "First."

    state = worker()
    state.add_messages(thread("U A[a]"))
    state.run_tools([f])
    assert texts(state.window())[2:] == ["Second.\n\nFirst.", "Done."]


async def cancel_when(condition, work):
    task = asyncio.ensure_future(work)
    await asyncio.to_thread(wait_until, condition)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


class Redacting(Agent):
    def after_tool_result(self, tool_name, result, context):
        return result.replace("4111", "****")


class AsyncRedacting(Agent):
    async def after_tool_result(self, tool_name, result, context):
        await asyncio.sleep(0)
        return result.replace("4111", "****")


@pytest.mark.parametrize("cls", [Redacting, AsyncRedacting])
def test_a_sync_tools_result_outlives_its_run_its_loop_and_its_with_block(worker, cls):
    began, go = threading.Event(), threading.Event()

    def f():
        began.set()
        go.wait(10)
        return "Paid by 4111."

    async def main():
        with worker() as state:
            agent = cls(ScriptedModel([calling(call())]), tools=[f])
            await cancel_when(began.is_set, agent.arun("Pay.", state=state))

    asyncio.run(main())
    other = worker()
    assert "still running" in other.window()[-1]["content"]
    go.set()
    wait_until(lambda: other.last_message["content"] == "Paid by ****.")


def test_a_cancelled_async_tool_is_interrupted_while_a_sync_one_runs_on(worker):
    began, go = [], threading.Event()

    async def waits():
        began.append(1)
        await asyncio.sleep(60)

    def blocks():
        began.append(1)
        go.wait(10)

    state = worker()
    state.add_messages(["Go.", calling(call("a", "waits"), call("b", "blocks"))])
    asyncio.run(cancel_when(lambda: len(began) == 2, state.arun_tools([waits, blocks])))
    wait_until(lambda: "interrupted" in state.window()[2]["content"])
    assert "still running" in state.window()[3]["content"]
    go.set()
    wait_until(lambda: len(state) == 3)


def test_a_result_is_kept_if_the_run_is_cancelled_in_its_hook():
    class Slow(Agent):
        async def after_tool_result(self, tool_name, result, context):
            began.set()
            await asyncio.sleep(0.1)

    async def f():
        return "Paid."

    async def main():
        await cancel_when(began.is_set, agent.arun("Pay.", state=state))
        await asyncio.to_thread(wait_until, lambda: len(state) == 3)

    agent, state, began = (
        Slow(ScriptedModel([calling(call())]), tools=[f]),
        State(),
        threading.Event(),
    )
    asyncio.run(main())
    assert state.last_message["content"] == "Paid."


@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_that_is_cancelled_during_its_claim_never_starts(is_async):
    class Slow(MemoryStore):
        def hold(self, token):
            claiming.set()
            go.wait(10)
            super().hold(token)

    async def later():
        ran.append(1)

    claiming, go, ran = threading.Event(), threading.Event(), []
    tools = [Tool(later if is_async else lambda: ran.append(1), name="f")]
    state = State(thread("U A[a]"), store=Slow())
    asyncio.run(cancel_when(claiming.is_set, state.arun_tools(tools)))
    go.set()
    wait_until(lambda: "release" in state.to_json())
    assert (ran, state.started_tool_calls) == ([], [])
    assert len(asyncio.run(state.arun_tools(tools))) == 1


def test_threads_are_bounded_and_a_queued_call_is_not_claimed():
    began, go = [], threading.Event()
    tools = Toolbox([Tool(lambda: began.append(1) or go.wait(10), name="f")])
    state = State(["Go.", calling(*(call(f"c{n}") for n in range(TOOL_THREADS + 30)))])
    asyncio.run(cancel_when(lambda: len(began) == TOOL_THREADS, state.arun_tools(tools)))
    assert len(state.started_tool_calls) == len(began) == TOOL_THREADS
    go.set()
    wait_until(lambda: not state.started_tool_calls)
    assert len(asyncio.run(state.arun_tools(tools))) == 30


def test_the_loop_runs_on_while_a_file_is_locked(tmp_path):
    async def main():
        task = asyncio.ensure_future(Agent(ScriptedModel(["Hello."])).arun("Hi", state=state))
        await asyncio.sleep(0.1)
        other.rollback()  # Never reached if the run waits on this thread.
        return (await task).text

    with State.open(path := tmp_path / "s.db") as state, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        assert asyncio.run(main()) == "Hello."
        assert time.monotonic() - began < 30


def test_many_calls_are_read_once_even_if_each_writes(store):
    def f():
        State(store=store).metadata["n"] = len(sizes)

    def counting(*spans):
        page = read(*spans)
        sizes.append(sum(len(entry.message or "") for entry in page.entries.values()))
        return page

    state = State(["Go.", calling(*(call(f"c{n}") for n in range(200)))], store=store)
    sizes, read, store.read = [], store.read, counting
    assert len(state.run_tools([f])) == 200
    assert sum(sizes) < 3 * sizes[0]


def test_requests_that_share_a_state_are_checked_against_their_own_windows():
    async def request(text, answered):
        state.undo()
        state.add_message(text)
        state.window()
        await answered.wait()
        state.add_message(completion(f"About {text}"))

    async def main():
        answered = asyncio.Event()
        both = asyncio.gather(*(request(text, answered) for text in "AB"), return_exceptions=True)
        await asyncio.sleep(0)
        answered.set()
        return await both

    state = State()
    assert [type(one) for one in asyncio.run(main())] == [ConflictError, type(None)]
    assert texts(state.messages) == ["B", "About B"]


def test_your_own_system_message_keeps_its_place_and_closes_no_call():
    state = State()
    state.window()
    state.add_messages(thread("S U"))
    state.add_messages([completion(calling(call())), *thread("S")])
    assert len(state.run_tools([Tool(lambda: 1, name="f")])) == 1
    assert outline(state.window()) == "S U A[a] T(a) S"
