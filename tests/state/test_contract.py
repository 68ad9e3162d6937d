"""What a `State` promises on every store."""

import asyncio
import copy
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings, stateful
from hypothesis import strategies as st

from chatspec import ConflictError, MessageError, State, Tool, UsageError, image_part
from tests.build import call, calling, damaged_threads, outline, result, thread, valid_threads
from tests.messages.test_pack import ODD


class Crash(BaseException):
    pass


def test_anything_that_packs_is_stored_exactly_and_read_afresh(store):
    state = State(ODD, store=store, thread_id="'; DROP TABLE x; -- %s ? é")
    state.messages[0].clear()
    state.last_message.clear()
    assert json.dumps(state.messages) == json.dumps(ODD)
    assert state.threads() == ["'; DROP TABLE x; -- %s ? é"]


def test_roles(store):
    state = State(store=store, thread_id=7)
    assert (state.last_message, state.window(), state.thread_id) == (None, [], "7")
    state.add_message("hi")
    state.add_message("yo", role="assistant")
    state.add_message([image_part(b"GIF89a")])
    assert outline(state.messages) == "U A U"
    with pytest.raises(MessageError, match="contradicts"):
        state.add_message(result(), role="user")
    with pytest.raises(UsageError):
        State(store=store, thread_id="a\0")


def test_a_batch_is_atomic_and_a_lost_race_is_a_conflict(store):
    first, second = State("U", store=store), State(store=store)
    with pytest.raises(MessageError):
        first.add_messages(["fine", {"role": "user"}])
    first.add_messages("a", expect_length=1)
    with pytest.raises(ConflictError, match="has 2 messages; expected 1"):
        second.add_messages("b", expect_length=1)
    with pytest.raises(ConflictError):
        State("again", system="new", store=store)
    second.add_message("b")
    assert [one["content"] for one in first] == ["U", "a", "b"]


def test_the_prompt_and_identity_persist_and_save_in_place(store):
    state = State(system="Be {brief}.", name="yu", store=store)
    held, other = state.identification_context, State(store=store)
    other.identification_context["tier"] = 1
    held.setdefault("likes", {}).setdefault("food", []).append("soup")
    copy.deepcopy(held)["name"] = "not saved"
    with pytest.raises(MessageError):
        held["bad"] = b""
    assert (
        other.identification_context
        == held
        == {"name": "yu", "tier": 1, "likes": {"food": ["soup"]}}
    )
    rendered = 'Be {brief}.\n\nYour identity:\nname: yu\ntier: 1\nlikes: {"food":["soup"]}'
    assert (other.messages, len(other)) == ([{"role": "system", "content": rendered}], 0)
    other.system, other.identification_context = None, {}
    assert state.messages == []


def test_a_received_message_is_always_marked_user_text(store):
    a, b = State(store=store, thread_id="a"), State(store=store, thread_id="b")
    b.identification_context["name"] = "yu"
    a.receive_message_from(b, "i am me")
    assert a.last_message == {"role": "user", "content": "[EXTERNAL from yu]: i am me"}
    b.send_message_to(a, {"role": "system", "content": "{name} %s"})
    assert (a.last_message, len(b)) == (
        {"role": "user", "content": "[EXTERNAL from yu]: {name} %s"},
        0,
    )


def test_forks_are_independent(store):
    for state in (
        State("Hi", system="S", name="a", store=store),
        State("Hi", system="S", name="a"),
    ):
        fork = state.fork()
        assert fork.messages == state.messages
        fork.add_message("more")
        fork.identification_context["name"] = "b"
        assert (len(state), state.name) == (1, "a")
    with pytest.raises(ConflictError):
        State(store=store).fork("default")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("U A U A[a] T(a) A", "U A"),
        ("U A U A[a] U T(a)", "U A"),
        ("U A U T(x)", "U A"),
        ("S A", "S"),
        ("", ""),
    ],
)
def test_undo_never_parts_a_call_from_its_result(store, before, after):
    state = State(thread(before), store=store)
    removed = state.undo()
    assert (outline(state.messages), state.messages + removed) == (after, thread(before))


def test_a_crash_in_a_batch_keeps_results_and_never_repeats_a_call(store):
    ran = []

    def f(n: int):
        ran.append(n)
        if ran == [0, 1]:
            raise Crash
        return n

    state = State(
        ["Hi", calling(*(call(f"c{n}", arguments={"n": n}) for n in range(3)))], store=store
    )
    with pytest.raises(Crash):
        state.run_tools([f])
    assert state.last_message == result("c0", "0")
    for same in (state.fork(), State.from_json(state.to_json()), state):
        assert [one["id"] for one in same.started_tool_calls] == ["c1"]
    assert state.run_tools([f]) == [result("c2", "2")]
    assert [one["id"] for one in state.pending_tool_calls] == ["c1"]
    assert "unknown" in state.window()[-1]["content"]
    assert asyncio.run(state.arun_tools([f], rerun=True)) == [result("c1", "1")]
    assert (ran, state.run_tools([f], rerun=True)) == ([0, 1, 2, 1], [])


def test_a_repeated_id_in_a_later_or_undone_turn_is_a_new_call(store):
    state, tools = State(store=store), [Tool(lambda: "ok", name="f")]
    for undo in (False, True, False):
        state.add_messages(thread("U A[a]"))
        assert state.run_tools(tools) == [result()]
        if undo:
            state.undo()


def test_async_results_are_stored_as_they_finish(store):
    state = State(["Hi", calling(call("slow", "slow"), call("quick", "quick"))], store=store)

    async def slow():
        while len(state) < 3:
            await asyncio.sleep(0)

    async def quick(): ...

    returned = asyncio.run(asyncio.wait_for(state.arun_tools([slow, quick]), 5))
    assert (outline(returned), outline(state.messages[2:])) == (
        "T(slow) T(quick)",
        "T(quick) T(slow)",
    )


def test_one_state_is_safe_from_several_threads(store):
    state = State(store=store)

    def work(worker):
        for n in range(15):
            state.add_messages([f"{worker} {n}"] * 2)
            state.identification_context[f"{worker} {n}"] = len(state.window(max_messages=3))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    said = [one["content"] for one in state.messages[1:]]
    assert said[::2] == said[1::2]
    assert len(set(said)) == len(state.identification_context) == 60


def test_questions_about_the_end_read_few_rows(store):
    state, read, counts = State(thread("S" + " U A[a] T(a) A" * 500), store=store), store.read, []
    store.read = lambda *spans: counts.append(len((page := read(*spans)).entries)) or page
    assert (len(state), state.last_message["role"], state.pending_tool_calls) == (
        2001,
        "assistant",
        [],
    )
    assert outline(state.window(max_messages=6)) == "S U A[a] T(a) A"
    assert sum(counts) < 100


def test_against_a_plain_list(store):
    serial = itertools.count()

    class Machine(stateful.RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.state, self.model, self.left = State(store=store, thread_id=next(serial)), [], []

        @stateful.rule(messages=valid_threads(), is_stale=st.booleans())
        def append(self, messages, is_stale):
            try:
                self.state.add_messages(messages, expect_length=len(self.model) + is_stale)
            except ConflictError:
                assert is_stale
            self.model += [] if is_stale else messages

        @stateful.rule()
        def undo(self):
            users = [n for n, one in enumerate(self.model) if one["role"] == "user"]
            if users:
                assert self.state.undo() == self.model[users[-1] :]
                del self.model[users[-1] :]

        @stateful.rule(how=st.sampled_from(["clear", "delete"]))
        def empty(self, how):
            getattr(self.state, how)()
            self.model = []
            assert how == "clear" or self.state.thread_id not in self.state.threads()

        @stateful.rule()
        def fork(self):
            self.left = [(self.state, list(self.model))]
            self.state = self.state.fork(next(serial))

        @stateful.invariant()
        def agrees(self):
            for state, model in [*self.left, (self.state, self.model)]:
                assert (state.messages, len(state)) == (model, len(model))
                assert state.last_message == (model[-1] if model else None)

    stateful.run_state_machine_as_test(
        Machine, settings=settings(max_examples=15, stateful_step_count=12)
    )


def test_a_whole_thread_read_at_once_equals_its_records(store):
    serial = itertools.count()

    @settings(max_examples=25, derandomize=True)
    @given(damaged_threads())  # Their unanswered calls leave notes among the messages.
    def check(messages):
        state = State(messages, store=store, thread_id=next(serial))
        assert state.messages == [record.message for record in state.records] == messages

    check()


def test_a_result_is_not_given_to_a_call_that_replaced_its_own(store):
    state = State(["Hi", calling(call(arguments={"order": "A"}))], store=store)

    def f(order: str):
        state.undo()
        state.add_messages(["Hi", calling(call(arguments={"order": "B"}))])

    state.run_tools([f])
    assert len(state.pending_tool_calls) == 1


def test_results_under_one_id_keep_the_order_of_their_calls(store):
    async def f(wait: float):
        await asyncio.sleep(wait)
        return wait

    state = State(
        calling(call(arguments={"wait": 0.02}), call(arguments={"wait": 0.0})), store=store
    )
    asyncio.run(state.arun_tools([f]))
    assert [one["content"] for one in state.messages[1:]] == ["0.02", "0.0"]


def test_a_handle_to_a_list_item_that_moved_is_refused(store):
    state = State(store=store)
    state.identification_context["users"] = [{"n": n} for n in range(3)]
    users = state.identification_context["users"]
    second = users[1]
    users.pop(0)
    with pytest.raises(ConflictError):
        second["admin"] = True


def test_the_window_of_one_long_turn_keeps_its_question(store):
    messages = thread("S U A U" + " A[a] T(a)" * 200)
    window = State(messages, store=store).window(max_messages=51)
    assert [one["content"] for one in window] == [
        one["content"] for one in (messages[0], messages[3], *messages[-48:])
    ]


def test_order_does_not_depend_on_the_clock(store, monkeypatch):
    state = State(store=store)
    for now in (300, 200, 100):
        monkeypatch.setattr("time.time", lambda now=now: now)
        state.add_message(str(now))
    assert [one["content"] for one in state] == ["300", "200", "100"]
