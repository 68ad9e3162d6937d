"""A state reads only the end of a long thread, yet its window is that of the whole."""

import json

import pytest

from chatspec import Agent, MemoryStore, State, trim_messages
from chatspec.providers import anthropic, chat
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline, result, thread

STEP = "A[a] T(a) "


class CountingStore(MemoryStore):
    reads = entries = 0

    def read(self, thread_id, *spans):
        page = super().read(thread_id, *spans)
        self.reads += 1
        self.entries += len(page.entries)
        return page


def texts(window):
    return [message["content"] for message in window if message["role"] == "user"]


def compaction(*blocks):
    summary = {"type": "compaction", "content": "So far."}
    return anthropic.from_response({"content": [summary, *blocks], "stop_reason": "end_turn"})


@pytest.mark.parametrize("prompts", [3, 4, 5, 17])
def test_every_leading_system_message_stays_and_no_later_one(store, prompts):
    messages = thread("S " * prompts + "U S A " * 60 + "U")
    window = State(messages, store=store).window(max_messages=prompts + 4)
    assert window == messages[:prompts] + messages[-4:]


@pytest.mark.parametrize("length", range(20, 25))
def test_a_late_system_message_is_never_taken_for_a_leading_one(length):
    messages = thread("U A " + "S " * length + "U A U")
    assert State(messages).window(max_messages=3) == messages[-3:]


@pytest.mark.parametrize("before", ["", "U A ", "U A U A U A A A ", "U A " + STEP * 20])
@pytest.mark.parametrize("remarks", [0, 1, 7, 8, 9, 40])
def test_a_long_turn_keeps_its_task_and_as_many_remarks_as_fit(before, remarks):
    messages = thread(before + "U " + (STEP * 3 + "U ") * remarks + STEP * 40)
    questions = texts(messages)[-remarks - 1 :]
    state = State(messages)
    assert texts(state.window(max_messages=remarks + 3)) == questions
    few = texts(state.window(max_messages=5))
    assert few == (questions if remarks < 2 else [questions[0], *questions[-2:]])


def test_short_remarks_all_stay_though_the_steps_between_them_are_large():
    messages = thread("U A U " + (STEP + "U ") * 60 + STEP)
    for message in messages:
        if message["role"] == "tool":
            message["content"] = "word " * 400
    assert texts(State(messages).window(max_tokens=2000)) == texts(messages)[1:]


def test_a_question_stays_after_many_answers_to_it():
    messages = thread("U A U " + STEP + "U " + "A " * 60)
    assert texts(State(messages).window(max_messages=6)) == texts(messages)[1:]


def test_a_long_thread_with_no_question_keeps_its_end():
    messages = thread(STEP * 60 + "A[b] T(b)")
    assert State(messages).window(max_messages=4) == messages[-4:]


def test_a_task_from_another_state_stays_as_a_users_does(store):
    state = State(thread("U A"), store=store)
    state.receive_message_from(State(name="boss"), "Do it.")
    state.add_messages(thread(STEP * 40 + "U " + STEP * 40))
    assert texts(state.window(max_messages=6)) == ["[EXTERNAL from boss]: Do it.", "user 80"]


def test_a_legacy_call_does_not_end_a_stored_turn():
    legacy = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    answer = {"role": "function", "name": "f", "content": "ok"}
    state = State(["Task", legacy, answer, "Remark", *thread(STEP * 40)])
    assert texts(state.window(max_messages=4)) == ["Task", "Remark"]
    state = State(["Task", legacy, answer])
    assert State.from_json(state.to_json()).messages == state.messages


def test_an_empty_message_is_not_the_question():
    state = State(["Task", *thread("A " + STEP * 40), {"role": "user", "content": []}])
    state.add_messages(thread(STEP * 40))
    assert texts(state.window(max_messages=3)) == ["Task"]


def test_a_correction_does_not_take_the_place_of_the_question():
    model = ScriptedModel(["No JSON.", "Still none.", '{"value": 7}'])
    Agent(model).run("A number?", format=int, state=(state := State(system="Be brief.")))
    window = state.window(max_messages=3)
    assert [one["content"] for one in window] == ["Be brief.", "A number?", '{"value": 7}']


@pytest.mark.parametrize("calls", [1, 12, 40])
def test_a_compaction_stays_with_its_question_and_results_beside_the_open_turn(store, calls):
    used = [{"type": "tool_use", "id": f"c{n}", "name": "f", "input": {}} for n in range(calls)]
    results = [result(one["id"]) for one in used]
    later = thread("A " + "U A " * 60 + "U " + STEP * 70)
    state = State([*thread("U A"), "Start", compaction(*used), *results, *later], store=store)
    window = state.window(max_messages=calls + 5)
    assert texts(window) == ["Start", texts(later)[-1]]
    assert window[2:-3] == results and window[-2:] == later[-2:]


@pytest.mark.parametrize("prompts", [0, 1, 3])
def test_a_stepped_window_is_cut_where_the_whole_threads_would_be(prompts):
    lead = [{"role": "system", "content": "Be brief."}]
    limits = {"max_tokens": 2500, "count": lambda message: 100}
    state = State(thread("S " * prompts) or None, system="Be brief.")
    for number in range(70):
        state.add_message(f"{number} " + "word " * 150)
        if number % 3 == 0:  # The notes that running a tool leaves must not move the cut.
            state.add_message(calling(call("a", "read")))
            state.run_tools([read])
        whole = trim_messages(lead + state.messages[1:], **limits)
        assert state.window(**limits) == chat.to_request(whole)["messages"]
        state.add_message("word " * 150, role="assistant")


def read() -> str:
    return "word " * 150


@pytest.mark.parametrize("shorthand", ["S " + "U A " * 1000, "S U A U " + STEP * 1000])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_messages": 20},
        {"max_tokens": 400},
        {"max_tokens": 2500, "keep_results": 2},
        {"max_tokens": 10**6, "max_messages": 20},
    ],
)
def test_a_limited_window_reads_a_small_part_in_a_few_trips(shorthand, limits):
    state = State(thread(shorthand), store=(store := CountingStore()))
    store.reads = store.entries = 0
    window = state.window(**limits)
    assert store.reads <= 3 and store.entries <= 100 + 2 * len(window)


@pytest.mark.parametrize(
    "act",
    [
        len,
        lambda state: state.system,
        lambda state: state.metadata.update(a=1),
        lambda state: State(store=state.store, system="New."),
        lambda state: state.add_messages(["Hi"], expect_length=1003),
        lambda state: state.compact("Short."),
        lambda state: state.undo(),
        lambda state: state.waiting,
        lambda state: state.run_tools([read]),
        lambda state: Agent(ScriptedModel(["Hi"]), token_budget=200).run("Hi", state=state),
    ],
)
def test_work_at_the_end_of_a_thread_does_not_read_the_rest(act):
    state = State(thread("U A " * 500 + "U A[a] T(a)"), store=(store := CountingStore()))
    store.entries = 0
    act(state)
    assert store.entries < 100


def test_a_window_is_cleaned_for_the_server_that_is_named():
    state = State(thread("U A[a] T(a) U"))
    assert outline(state.window()) == "U A[a] T(a) U"
    for sent in (
        state.window(server="mistral"),
        state.to_request("chat", server="mistral")["messages"],
    ):
        assert sent[3] == {"role": "assistant", "content": "OK"}


def test_results_at_the_start_stay_only_for_an_api_that_may_hold_their_calls():
    state = State([result("a"), "Go on."])
    assert outline(state.window()) == "U"
    kinds = [item.get("type") for item in state.to_request("responses")["input"]]
    assert kinds[0] == "function_call_output"


def test_an_agents_windows_are_cut_where_the_whole_threads_would_be():
    steps = [calling(call(f"c{n}", "read")) for n in range(50)]
    model, state = ScriptedModel([*steps, "Done."]), State()
    Agent(model, tools=[read], token_budget=3000, max_turns=60).run("Task", state=state)
    for number, request in enumerate(model.requests):
        so_far = state.messages[: 2 * number + 1]
        assert request["messages"] == trim_messages(so_far, max_tokens=3000, tools=[read])


def test_an_answer_that_was_sent_back_does_not_end_its_turn():
    model = ScriptedModel(["No JSON.", '{"value": 7}'])
    Agent(model).run("A number?", format=int, state=(state := State()))
    kinds = [entry["kind"] for entry in json.loads(state.to_json())["log"]]
    assert kinds == ["user", "reply", "correction", "answer"]


def test_a_result_whose_call_is_out_of_reach_costs_no_later_message():
    state = State(["Hi", calling(call("a", "slow"))])

    def slow():
        state.add_messages(thread("U A " * 60))
        return "Late."

    state.run_tools([slow])
    state.add_message("Last")
    assert texts(state.window(max_messages=3)) == ["user 118", "Last"]


def test_an_earlier_window_does_not_make_a_later_one_forget_the_task():
    state = State()
    for task in ("One", "Two"):
        state.add_messages([task, *thread(STEP * 40)])
        assert texts(state.window(max_messages=5))[0] == "One"
    assert texts(state.window(max_messages=5)) == ["One", "Two"]
