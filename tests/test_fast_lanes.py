"""A fast lane gives what the general path would."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

import chatspec
from tests.build import call, calling, damaged_threads, json_values, valid_threads

threads = valid_threads() | damaged_threads()


def outcome(job):
    try:
        return job()
    except chatspec.ChatSpecError as error:
        return type(error), str(error)


def assert_same_without(lane, declines, job):
    with patch(lane, lambda *arguments: declines):
        general = outcome(job)
    assert outcome(job) == general


@st.composite
def nearly_usual_messages(draw):
    """A usual message in which one key, at any depth, may be changed, added or removed."""
    message = draw(st.sampled_from(draw(valid_threads())) | st.builds(calling, st.builds(call)))
    calls = message.get("tool_calls", [])
    holder = draw(st.sampled_from([message, *calls, *(one["function"] for one in calls)]))
    key = draw(st.sampled_from([*holder, "name", "tool_calls", "tool_call_id", "x"]))
    if draw(st.booleans()):
        holder.pop(key, None)
    else:
        holder[key] = draw(st.sampled_from(["", "tool", "user", "custom", []]) | json_values)
    return message


@given(st.lists(nearly_usual_messages(), min_size=1, max_size=3))
def test_usual_messages_are_packed_like_any_other(messages):
    lane = "chatspec._core.packing.is_usual"
    assert_same_without(lane, False, lambda: chatspec.pack_messages(messages))


@given(threads)
def test_a_paired_thread_needs_no_pairing(messages):
    lane = "chatspec.thread._repair.is_paired"
    assert_same_without(lane, False, lambda: chatspec.repair_messages(messages))


@given(threads, st.none() | st.integers(50, 3000), st.none() | st.integers(1, 30))
def test_a_thread_under_its_budget_needs_no_fitting(messages, max_tokens, max_messages):
    def trim():
        return chatspec.trim_messages(messages, max_tokens=max_tokens, max_messages=max_messages)

    assert_same_without("chatspec.thread._fit._tokens_if_all_fits", None, trim)
