import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatspec import (
    BudgetError,
    State,
    Tool,
    estimate_tokens,
    image_part,
    repair_messages,
    trim_messages,
)
from chatspec.providers import anthropic, chat
from tests.build import (
    assert_paired,
    call,
    calling,
    damaged_threads,
    outline,
    result,
    thread,
    valid_threads,
)


@pytest.mark.parametrize(
    ("whole", "allowed", "window"),
    [
        ("S U A[a] T(a) A U", 3, "S U"),
        ("S U A[a] T(a) A[b] T(b) A[c] T(c)", 7, "S U A[b] T(b) A[c] T(c)"),
        ("S S U A U A U", 6, "S S U A U"),
        ("S A U", 3, "S A U"),
        ("A[a] T(a) A[b] T(b)", 3, "A[b] T(b)"),
        ("", 0, ""),
    ],
)
def test_what_a_window_keeps(whole, allowed, window):
    by_messages = trim_messages(thread(whole), max_messages=allowed)
    assert outline(by_messages) == window
    assert by_messages[-1:] == thread(whole)[-1:]
    assert trim_messages(thread(whole), max_tokens=allowed, count=lambda _: 1) == by_messages


def test_a_result_that_cannot_fit_raises_or_is_shortened_on_request():
    messages = ["Hi", calling(call()), result("a", "x" * 100_000)]
    with pytest.raises(BudgetError, match="500") as caught:
        trim_messages(messages, max_tokens=500)
    assert (caught.value.needed, caught.value.budget) == (estimate_tokens(messages), 500)
    window = trim_messages(messages, max_tokens=500, shorten=True)
    assert 120 < estimate_tokens(window[-1]) <= 125
    assert "truncated" in window[-1]["content"]
    with pytest.raises(BudgetError):
        trim_messages(messages, max_tokens=20, shorten=True)


def test_definitions_and_arguments_count():
    tools = [Tool(lambda: 1, name=f"t{n}", description="word " * 100) for n in range(4)]
    assert trim_messages(thread("U A U"), max_tokens=100) == thread("U A U")
    with pytest.raises(BudgetError):
        trim_messages(thread("U A U"), max_tokens=100, tools=tools)
    assert estimate_tokens(calling(call(arguments={"a": "word " * 100}))) > 100


@pytest.mark.parametrize(
    "trim", [trim_messages, lambda messages, **options: State(messages).window(**options)]
)
def test_the_counter_sees_each_message_at_most_once(trim):
    seen = []
    window = trim(
        thread("U A " * 200), max_tokens=150, count=lambda one: seen.append(one["content"]) or 1
    )
    assert len(window) == 150
    assert len(seen) == len(set(seen)) < 160


def test_estimates_cover_other_scripts_and_ignore_the_size_of_media():
    assert estimate_tokens("東京の天気" * 100) > 500
    small, large = ({"role": "user", "content": [image_part(b"GIF89a" * n)]} for n in (1, 100_000))
    assert estimate_tokens(small) == estimate_tokens(large)


@given(valid_threads(), st.integers(0, 600), st.booleans())
def test_any_window_is_valid_and_within_budget(messages, budget, shorten):
    try:
        window = trim_messages(messages, max_tokens=budget, shorten=shorten)
    except BudgetError as error:
        assert error.needed > budget
        return
    assert_paired(window)
    assert window and estimate_tokens(window) <= budget
    assert [one for one in window if one["role"] == "user"][-1:] == [
        one for one in messages if one["role"] == "user"
    ][-1:]


@given(st.lists(valid_threads(), min_size=6, max_size=12), damaged_threads(), st.integers(20, 60))
def test_a_states_window_is_that_of_the_whole_thread(parts, damage, allowed):
    messages = [one for part in parts for one in part] + [
        one for one in damage if one["role"] != "tool"
    ]
    try:
        expected = trim_messages(repair_messages(messages)[0], max_messages=allowed)
    except BudgetError:
        return
    assert State(messages).window(max_messages=allowed) == chat.to_request(expected)["messages"]


def test_a_late_reminder_or_a_paused_turn_does_not_displace_the_newest_group():
    assert (
        outline(trim_messages(thread("U A[a] T(a) A[b] T(b) S"), max_messages=4)) == "U A[b] T(b) S"
    )
    blocks = (
        {"type": "server_tool_use", "id": "s"},
        {"type": "web_search_tool_result", "tool_use_id": "s"},
    )
    paused = [anthropic.from_response({"content": [block]}) for block in blocks]
    with pytest.raises(BudgetError, match="3 messages"):
        trim_messages(["Hi", *paused], max_messages=2)


def test_a_stray_result_after_the_question_is_not_dropped_in_silence():
    messages = thread("U A U T(a) A")
    assert trim_messages(messages, max_messages=3) == messages[2:]


@pytest.mark.parametrize(
    "reply",
    [
        {"tool_calls": [call(arguments={"q": "word " * 400})]},
        {"refusal": "word " * 400},
        {"tool_calls": [call()], "reasoning_content": "word " * 400},
    ],
)
def test_a_reply_with_no_content_key_is_counted_in_full(reply):
    assert estimate_tokens({"role": "assistant", **reply}) > 400
