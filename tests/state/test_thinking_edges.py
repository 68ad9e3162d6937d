"""With no request to go by, a state takes thinking to be written for all that it holds."""

import pytest

from chatspec import State, repair_messages, trim_messages
from chatspec.providers import anthropic
from tests.build import call, calling, result, thread


def thought():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    return anthropic.from_response({"content": [thinking, {"type": "text", "text": "Yes."}]})


def kept(messages):
    """Tell for each reply whether its thinking is sent."""
    turns = anthropic.to_request([*messages, "More?"])["messages"]
    return [one["content"][0]["type"] == "thinking" for one in turns if one["role"] == "assistant"]


@pytest.mark.parametrize("between", [0, 20])
def test_replies_that_are_added_one_by_one_all_keep_their_thinking(between):
    state = State(system="A")
    for _ in range(3):
        state.add_messages(thread("U " * between + "U"))
        state.add_message(thought())
    messages = state.messages
    assert kept(messages) == [True, True, True]
    messages[-2]["content"] = "Edited."
    assert kept(messages) == [True, True, False]


def test_thinking_after_a_new_prompt_or_an_undo_is_for_the_thread_as_it_then_is():
    state = State(system="A")
    for _ in range(2):
        state.add_message("Hi")
        state.add_message(thought())
    state.undo()
    state.undo()
    state.add_messages(["Again", thought()])
    assert kept(state.messages) == [True]
    state.system = "B"
    state.add_messages(["Hi", thought()])
    assert kept(state.messages) == [False, True]


def test_only_the_first_reply_of_a_batch_answers_the_last_request():
    state = State("Hi")
    state.to_request("anthropic")
    state.add_messages([thought(), "More", thought()])
    messages = state.messages
    assert kept(messages) == [True, True]
    messages[2]["content"] = "Edited."
    assert kept(messages) == [True, False]


def test_a_request_is_not_taken_to_be_answered_after_a_newer_question():
    state = State("Hi")
    state.to_request("anthropic")
    State(store=state.store).add_message("And you?")
    state.add_message(thought()["choices"][0]["message"])
    assert kept(state.messages) == [True]


def test_repairing_a_plain_list_voids_only_the_thinking_after_the_fault():
    messages = ["Hi", thought(), "More", result("stray"), thought()]
    assert kept(repair_messages(messages)[0]) == [True, False]


def test_clearing_a_result_voids_only_the_thinking_after_it():
    step = [calling(call()), result("a", "word " * 500)]
    messages = ["Hi", thought(), "More", *step, thought()]
    assert kept(trim_messages(messages, max_tokens=300, keep_results=0)) == [True, False, False]


def test_thinking_that_starts_a_thread_is_kept():
    assert kept(State(["Hi", thought()], system="A").messages) == [True]


def test_an_aside_does_not_part_a_reply_from_its_request():
    state = State(thread("U A U"))
    state.to_request("anthropic", max_messages=1)
    State(store=state.store).add_message("Be brief.", role="system")
    state.add_message(thought())
    sent = state.to_request("anthropic", max_messages=3)["messages"]
    assert sent[1]["content"][0]["type"] == "thinking"
