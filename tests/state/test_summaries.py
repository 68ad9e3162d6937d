import pytest

from chatspec import MessageError, State, TruncatedError
from tests.build import completion, outline, thread


def test_a_summary_stands_for_old_turns_and_changes_nothing_stored(store):
    state = State(thread("S U A U A[a] T(a) A U A"), store=store)
    stored = state.messages
    state.compact("Two things were asked.")
    window = State(store=store).window()
    assert outline(window) == "S U U A" and window[1]["content"].endswith("Two things were asked.")
    assert window[2:] == stored[-2:] and state.messages == stored
    assert state.window(max_tokens=4000) == window
    assert State.from_json(state.to_json()).window() == state.fork().window() == window


def test_undoing_past_a_summary_removes_it(store):
    state = State(thread("U A U A"), store=store)
    state.compact("Short.")
    state.add_message("More")
    state.undo()
    assert "Short." in state.window()[0]["content"]
    state.undo()
    assert state.window() == thread("U A")


def test_in_one_long_turn_the_task_and_the_newest_calls_stay(store):
    state = State(thread("U " + "A[a] T(a) " * 19 + "A[b] T(b)"), store=store)
    state.compact("Eighteen steps.")
    assert outline(state.window()) == "U U A[a] T(a) A[b] T(b)"
    assert state.window()[1] == state.messages[0]


def test_a_summary_outlasts_any_cut(store):
    state = State(thread("U A U A"), store=store)
    state.compact("Keep this.")
    state.add_messages(thread("U A " * 200 + "U"))
    window = state.window(max_tokens=300)
    assert "Keep this." in window[0]["content"] and len(window) < 60


def test_a_summarys_usage_counts_and_a_bad_one_is_refused():
    state = State(thread("U A U A"))
    with pytest.raises(TruncatedError):
        state.compact(completion("Half", finish="length"))
    with pytest.raises(MessageError, match="must be text"):
        state.compact(" ")
    assert state.window() == state.messages
    usage = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}
    state.compact({**completion("Short."), "usage": usage})
    assert state.usage["total_tokens"] == 7
