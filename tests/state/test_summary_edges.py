"""Just which messages a summary stands for."""

import pytest

from chatspec import Agent, ConflictError, MessageError, RefusalError, State, UsageError
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion, thread
from tests.state.test_window_edges import compaction

STEP = "A[a] T(a) "
USAGE = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}


def places(window, messages):
    """Each text's place in the thread, with "*" for the summary. Calls have no text."""
    stored = [message["content"] for message in messages]
    contents = [message["content"] for message in window if message["content"]]
    return ["*" if text.endswith("Short.") else stored.index(text) for text in contents]


@pytest.mark.parametrize(
    ("shorthand", "keep_last", "shown"),
    [
        ("U A U A U A", 0, ["*"]),
        ("U A U A U A", 1, ["*", 4, 5]),
        ("U A U A U A", 2, ["*", 2, 3, 4, 5]),
        ("U A U A U A", 3, ["*", 0, 1, 2, 3, 4, 5]),
        ("U A U A U", 0, ["*", 4]),
        ("U A U A U", 1, ["*", 4]),
        ("U A U A U", 2, ["*", 2, 3, 4]),
        ("U A U U A A", 1, ["*", 2, 3, 4, 5]),
        ("S S U A U A S", 1, [0, 1, "*", 4, 5, 6]),
        ("S U A S", 0, [0, "*", 3]),
        ("U", 1, ["*", 0]),
        ("U A", 1, ["*", 0, 1]),
        # Of one turn, its questions and its newest replies stay, and at least one reply goes.
        ("U " + STEP * 2, 1, ["*", 0, 4]),
        ("U " + STEP * 3, 1, ["*", 0, 4, 6]),
        ("U " + STEP * 5, 3, ["*", 0, 6, 8, 10]),
        ("U " + STEP + "U " + STEP * 3, 1, ["*", 0, 3, 7, 9]),
        # A last turn of a few replies stays whole, and a long one does not.
        ("U A U " + STEP * 4, 1, ["*", 2, 4, 6, 8, 10]),
        ("U A U " + STEP * 12, 1, ["*", 2, 24, 26]),
        ("U A U " + STEP * 12, 3, ["*", 2, 22, 24, 26]),
        ("U " + STEP * 3 + "A U A", 2, ["*", 0, 2, 4, 6, 7, 8, 9]),
    ],
)
def test_what_stays_beside_a_summary(shorthand, keep_last, shown):
    state = State(messages := thread(shorthand))
    state.compact("Short.", keep_last)
    assert places(state.window(), messages) == shown
    assert state.window(max_messages=50) == state.window(max_tokens=9000) == state.window()


def test_the_newest_summary_is_the_only_one_shown():
    state = State(messages := thread("U A U A U A"))
    state.compact("Earlier.", 2)
    state.compact(completion("Short.", finish=None))
    assert places(state.window(), messages) == ["*", 4, 5]


def test_a_summary_is_not_the_question_and_gives_way_to_it():
    state = State(messages := thread("U A U A"), system="Be brief.")
    state.compact("Short.")
    assert state.window(max_messages=3)[1:] == messages[2:]


@pytest.mark.parametrize("keep_last", [-1, 1.0, True, None])
def test_keep_last_must_be_a_count(keep_last):
    with pytest.raises(UsageError, match="keep_last"):
        State(thread("U A")).compact("Short.", keep_last)


def test_a_filtered_summary_is_refused_with_its_text():
    state = State(thread("U A U A"))
    with pytest.raises(RefusalError) as caught:
        state.compact(completion("Some", finish="content_filter"))
    assert caught.value.text == "Some" and state.window() == state.messages


def test_a_models_summary_of_messages_that_have_changed_is_a_conflict():
    state = State(thread("U A U A"))
    state.window()
    State(store=state.store).undo()
    with pytest.raises(ConflictError):
        state.compact(completion("Short."))
    assert state.window() == thread("U A")


def wordy(shorthand, words):
    messages = thread(shorthand)
    for message in messages:
        if message["content"]:
            message["content"] += " word" * words
    return messages


def test_a_summary_that_was_paid_for_and_not_kept_still_counts():
    cut_off = {**completion("Half", finish="length"), "usage": USAGE}
    model = ScriptedModel([cut_off, completion("Done.")])
    state = State(wordy("U A " * 20, 100))
    Agent(model, token_budget=3000, compact=True).run("Go on.", state=state)
    assert state.usage["total_tokens"] == 7
    assert not any("Half" in message["content"] for message in state.window())


def test_an_agent_asks_for_no_summary_that_would_free_little():
    model, state = ScriptedModel(["Done."]), State(thread("U A"))
    done = Agent(model, token_budget=3000, compact=True).run("word " * 2100, state=state)
    assert done.text == "Done." and len(model.requests) == 1


def test_an_agent_summarises_a_short_turn_of_large_results():
    model = ScriptedModel(["Short.", "Done."])
    state = State(messages := ["Task", *wordy(STEP * 3, 700)])
    Agent(model, token_budget=3000, compact=True).run(state=state)
    summary, task, *rest = model.requests[1]["messages"]
    assert summary["content"].endswith("Short.") and task["content"] == "Task"
    assert rest == [calling(call()), messages[-1]]


def test_a_reply_with_words_and_calls_is_no_summary():
    with pytest.raises(MessageError, match="no tool calls"):
        State(thread("U A")).compact(calling(call(), content="Short."))


def test_an_agent_keeps_just_the_last_turn_beside_its_summary():
    model = ScriptedModel(["Short.", "Done."])
    Agent(model, token_budget=3000, compact=True).run(
        "Go on.", state=State(wordy("U A " * 20, 100))
    )
    summary, question = model.requests[1]["messages"]
    assert summary["content"].endswith("Short.") and question["content"] == "Go on."


def test_an_agent_does_not_summarise_again_what_a_summary_stands_for():
    model, state = ScriptedModel(["Done."]), State(wordy("U A " * 5, 100))
    state.compact("Short.", 0)
    done = Agent(model, token_budget=3000, compact=True).run("word " * 2100, state=state)
    assert done.text == "Done." and len(model.requests) == 1


@pytest.mark.parametrize("steps", [3, 60])
def test_a_turn_that_ended_under_a_summary_is_not_shown_however_far_back_that_is(steps):
    state = State(messages := thread("U A"))
    state.compact("Short.", 0)
    state.add_messages(later := thread(STEP * steps))
    assert places(state.window(max_messages=6), messages + later)[:2] == ["*", 2 * steps - 1]


@pytest.mark.parametrize("answers", [1, 2, 3])
def test_later_answers_do_not_bring_back_a_question_from_under_a_summary(answers):
    state = State(thread("U A"))
    state.compact("Short.", 0)
    state.add_messages(later := thread("A " * answers))
    assert state.window()[1:] == state.window(max_messages=9)[1:] == later


@pytest.mark.parametrize("turns", [3, 60])
@pytest.mark.parametrize(("keep_last", "is_shown"), [(0, False), (1, True)])
def test_a_providers_summary_is_shown_only_if_ours_does_not_cover_it(turns, keep_last, is_shown):
    state = State([*thread("U A"), "Start", compaction(), *thread("A")])
    state.compact("Short.", keep_last)
    state.add_messages(thread("U A " * turns))
    assert ("So far." in str(state.to_request("anthropic", max_messages=8))) is is_shown
