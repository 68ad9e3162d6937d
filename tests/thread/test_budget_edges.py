"""What a window holds at the very edge of its budget, by counters that can be added up by hand."""

import re
from itertools import pairwise

import pytest

from chatspec import BudgetError, State, UsageError, estimate_tokens, image_part, trim_messages
from chatspec.providers import Format, anthropic
from tests.build import call, calling, outline, result, thread

LEGACY_CALL = {
    "role": "assistant",
    "content": None,
    "function_call": {"name": "f", "arguments": "{}"},
}


def request_of(messages, **limits):
    """Through a format that adds no tokens of its own, and writes the turns as they are."""

    def write(request):
        turns = [one for turn in (*request.system, *request.turns) for one in (turn, *turn.results)]
        return {"messages": [turn.message for turn in turns]}

    return State(messages).to_request(Format("plain", write, dict), **limits)["messages"]


@pytest.fixture(params=["trim_messages", "window", "to_request"])
def trim(request):
    """The three entry points take the same limits, and must give the same window."""
    return {
        "trim_messages": trim_messages,
        "window": lambda messages, **limits: State(messages).window(**limits),
        "to_request": request_of,
    }[request.param]


def characters(message):
    return len(message["content"] or "")


def is_whole_result(message):
    return message["role"] == "tool" and "cleared" not in message["content"]


def ten_for_a_whole_result(message):
    return 10 if is_whole_result(message) else 1


def task_with(*sizes):
    """A question of one character, and a step for each size of result."""
    messages = [{"role": "user", "content": "?"}]
    for number, size in enumerate(sizes):
        messages += [calling(call(f"c{number}")), result(f"c{number}", "x" * size)]
    return messages


def results_in(window):
    return [message["content"] for message in window if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("keep", "budget", "steps", "whole"),
    [
        (1, 56, 5, 5),
        (1, 55, 5, 4),
        (1, 29, 5, 2),
        (1, 28, 5, 1),
        (1, 20, 5, 1),
        (1, 19, 4, 1),
        (2, 28, 4, 2),
        (0, 11, 5, 0),
    ],
)
def test_just_enough_old_results_are_cleared_and_never_the_newest(trim, keep, budget, steps, whole):
    messages = task_with(*[100] * 5)
    window = trim(messages, max_tokens=budget, keep_results=keep, count=ten_for_a_whole_result)
    states = [is_whole_result(message) for message in window if message["role"] == "tool"]
    assert states == [False] * (steps - whole) + [True] * whole


def test_the_results_of_one_reply_are_cleared_from_its_first(trim):
    messages = ["?", calling(*map(call, "abc")), *(result(one, one * 100) for one in "abc")]
    window = trim(messages, max_tokens=23, keep_results=2, count=ten_for_a_whole_result)
    assert [is_whole_result(message) for message in window[2:]] == [False, True, True]


def test_a_result_that_is_shorter_than_the_mark_is_not_cleared(trim):
    messages = task_with(2, 0, 500, 500)
    window = trim(messages, max_tokens=600, keep_results=1, count=characters)
    short, empty, old, new = results_in(window)
    assert (short, empty, new) == ("xx", "", "x" * 500) and "cleared" in old


def test_an_old_result_in_parts_is_cleared():
    messages = task_with(500, 500)
    messages[2]["content"] = [image_part(b"GIF89a")]
    assert "cleared" in results_in(trim_messages(messages, max_tokens=500, keep_results=1))[0]


def test_results_are_cleared_in_batches_after_turns_have_begun_to_go():
    messages = task_with(*[100] * 160)
    limits = {"max_tokens": 2400, "keep_results": 2}

    def count(message):
        return 40 if is_whole_result(message) else 12

    ends = range(221, len(messages) + 1, 2)
    found = [trim_messages(messages[:end], count=count, **limits) for end in ends]
    assert all(len(window) < end for window, end in zip(found, ends, strict=True))
    assert all(2 <= sum(map(is_whole_result, window)) <= 10 for window in found)
    assert sum(new[: len(old)] == old for old, new in pairwise(found)) > 0.7 * len(found)
    exact = trim_messages(messages, count=count, exact=True, **limits)
    assert sum(map(is_whole_result, exact)) == 2


def test_without_a_token_limit_nothing_is_cleared_or_shortened(trim):
    messages = task_with(500, 500, 500)
    window = trim(messages, max_messages=5, keep_results=0, shorten=True)
    assert window == messages[:1] + messages[3:]


@pytest.mark.parametrize("keep", [-1, 1.0, "1", True])
def test_keep_results_must_be_a_count(trim, keep):
    with pytest.raises(UsageError, match="keep_results"):
        trim(["Hi"], max_tokens=100, keep_results=keep)


@pytest.mark.parametrize(("size", "kept"), [(400, 400), (500, 500), (501, 250), (900, 250)])
def test_only_a_result_of_over_half_the_budget_is_cut_to_a_quarter(trim, size, kept):
    messages = ["?", calling(call("a"), call("b")), result("a", "x" * size), result("b", "ok")]
    first, second = results_in(trim(messages, max_tokens=1000, shorten=True, count=characters))
    assert kept - 3 <= len(first) <= kept and second == "ok"
    assert ("truncated" in first) == (kept < size)


def test_nothing_is_shortened_unless_that_is_asked_for(trim):
    assert trim(task_with(900), max_tokens=1000, count=characters) == task_with(900)


def test_results_that_overflow_only_together_are_cut_to_half_the_budget(trim):
    messages = ["?", calling(*map(call, "abc")), *(result(one, one * 400) for one in "abc")]
    cut = results_in(trim(messages, max_tokens=1000, shorten=True, count=characters))
    assert [text[0] for text in cut] == ["a", "b", "c"]
    assert 490 <= sum(map(len, cut)) <= 500


def test_the_newest_result_shrinks_to_the_room_that_prompt_and_question_leave(trim):
    messages = [{"role": "system", "content": "s" * 300}, "q" * 550, *task_with(400)[1:]]
    window = trim(messages, max_tokens=1000, shorten=True, count=characters)
    assert [characters(message) for message in window[:3]] == [300, 550, 0]
    assert 147 <= characters(window[3]) <= 150


def test_a_shortened_result_starts_as_it_did_and_says_how_much_is_missing():
    texts = ["one " * 10, "two " * 500]
    parts = [{"type": "text", "text": text} for text in texts]
    messages = ["?", calling(call()), result("a", parts)]
    [cut] = results_in(trim_messages(messages, max_tokens=400, shorten=True))
    start, mark = cut.split("\n")
    assert len(start) > 40 and "".join(texts).startswith(start)
    assert re.findall(r"\d+", mark) == [str(2040 - len(start)), "2040"]


def test_an_image_that_does_not_fit_gives_way_to_its_name_and_short_text_stays():
    short = result("b", [{"type": "text", "text": "ok"}])
    messages = ["?", calling(call("a"), call("b")), result("a", [image_part(b"GIF89a")]), short]
    window = trim_messages(messages, max_tokens=400, shorten=True)
    assert window[2]["content"].startswith("[image_url]") and window[3] == short


def test_a_long_question_or_answer_is_never_shortened(trim):
    messages = [{"role": "user", "content": "q" * 600}, {"role": "assistant", "content": "a" * 399}]
    assert trim(messages, max_tokens=999, shorten=True, count=characters) == messages
    with pytest.raises(BudgetError) as caught:
        trim(messages, max_tokens=998, shorten=True, count=characters)
    assert (caught.value.needed, caught.value.budget) == (999, 998)


@pytest.mark.parametrize(
    ("messages", "shorten", "is_advised"),
    [(task_with(90), False, True), (task_with(90), True, False), (["x" * 90], False, False)],
)
def test_the_error_advises_shortening_only_where_that_could_help(messages, shorten, is_advised):
    with pytest.raises(BudgetError, match="max_tokens") as caught:
        trim_messages(messages, max_tokens=5, shorten=shorten, count=characters)
    assert ("shorten" in str(caught.value)) == is_advised


def test_too_few_messages_is_an_error_with_both_numbers(trim):
    with pytest.raises(BudgetError, match="max_messages") as caught:
        trim(thread("S U A[a,b] T(a) T(b)"), max_messages=4)
    assert (caught.value.needed, caught.value.budget) == (5, 4)


def test_definitions_take_their_room_in_the_budget(trim):
    tools = [{"name": "f", "description": "word " * 200, "parameters": {"type": "object"}}]
    messages = thread("U A U")
    needed = estimate_tokens(messages, tools=tools)
    assert trim(messages, max_tokens=needed, tools=tools) == messages
    assert trim(messages, max_tokens=needed - 1, tools=tools) == messages[2:]


@pytest.mark.parametrize(
    ("allowed", "kept"),
    [
        (3, [11, 12, 13]),
        (4, [2, 11, 12, 13]),
        (5, [2, 8, 11, 12, 13]),
        (6, [2, 5, 8, 11, 12, 13]),
        (8, [2, 5, 8, 9, 10, 11, 12, 13]),
        (13, list(range(2, 14))),
        (14, list(range(14))),
    ],
)
def test_a_turns_first_question_outlasts_its_newest_and_those_its_calls(trim, allowed, kept):
    messages = thread("U A U A[a] T(a) U A[b] T(b) U A[c] T(c) U A[d] T(d)")
    assert trim(messages, max_messages=allowed) == [messages[at] for at in kept]


def test_a_first_question_that_is_too_large_costs_no_later_one(trim):
    messages = thread("U A[a] T(a) U A[b] T(b) U A[c] T(c)")
    messages[0]["content"] = "x" * 1000
    assert trim(messages, max_tokens=500, count=characters) == messages[3:]


def test_a_legacy_call_does_not_end_the_turn_and_stays_with_its_result():
    answer = {"role": "function", "name": "f", "content": "ok"}
    messages = [*thread("U"), LEGACY_CALL, answer, {"role": "user", "content": "Go on."}]
    for allowed in (2, 3):
        assert trim_messages(messages, max_messages=allowed) == [messages[0], messages[3]]
    assert outline(trim_messages(messages[:3] + messages[1:3], max_messages=4)) == "U A F"


def test_a_thread_with_no_question_is_cut_between_its_groups(trim):
    window = trim(thread("S A[a] T(a) A[b] T(b) A[c] T(c)"), max_messages=6)
    assert outline(window) == "S A[b] T(b) A[c] T(c)"


@pytest.mark.parametrize(("budget", "exact"), [(2048, False), (3000, True)])
def test_an_exact_window_is_full_at_every_length(trim, budget, exact):
    for turns in range(16, 24):
        messages = thread("U A " * turns + "U")
        window = trim(messages, max_tokens=budget, exact=exact, count=lambda _: budget // 30)
        assert window == messages[-29:]


def test_a_message_limit_is_filled_beside_a_token_budget(trim):
    for turns in range(16, 24):
        messages = thread("U A " * turns + "U")
        window = trim(messages, max_tokens=3000, max_messages=27, count=lambda _: 100)
        assert window == messages[-27:]


@pytest.mark.parametrize("prompts", [0, 10])
def test_a_stepped_window_fills_at_least_half_of_the_room_after_the_prompt(prompts):
    messages = thread("S " * prompts + "U A " * 80)
    budget = 3200 + 100 * prompts
    ends = range(prompts + 41, len(messages), 2)
    found = [trim_messages(messages[:end], max_tokens=budget, count=lambda _: 100) for end in ends]
    assert all(16 <= len(window) - prompts <= 32 for window in found)
    # 120 messages pass, and a cut drops about half a window of 32.
    assert len({window[prompts]["content"] for window in found}) <= 9


def test_a_question_that_takes_most_of_a_stepped_budget_is_sent(trim):
    messages = thread("U A " * 40 + "U")
    messages[-1]["content"] = "x" * 2900
    window = trim(messages, max_tokens=3000, count=characters)
    assert window == messages[-len(window) :] and window[0]["role"] == "user"


def test_a_window_of_the_newest_step_alone_may_have_its_result_cleared(trim):
    window = trim(task_with(100, 100), max_tokens=3, keep_results=0, count=ten_for_a_whole_result)
    assert outline(window) == "U A[c1] T(c1)" and "cleared" in window[-1]["content"]


def test_shortening_works_at_the_message_limit_and_spares_the_replys_own_words(trim):
    messages = ["q" * 400, calling(call(), content="a" * 400), result("a", "x" * 400)]
    window = trim(messages, max_tokens=1000, max_messages=3, shorten=True, count=characters)
    assert window[1] == messages[1] and 197 <= characters(window[2]) <= 200


def test_a_large_answer_is_not_offered_shortening():
    with pytest.raises(BudgetError) as caught:
        trim_messages(thread("U A"), max_tokens=10, count=characters)
    assert "shorten" not in str(caught.value)


def test_a_providers_own_replies_are_cut_like_any_others():
    messages = thread("U A[a] T(a) A[b] T(b) A[c] T(c)")
    for message in messages[1::2]:
        message["provider_data"] = {"provider": "anthropic"}
    assert outline(trim_messages(messages, max_messages=5)) == "U A[b] T(b) A[c] T(c)"


def test_a_compaction_that_opens_a_thread_stays():
    blocks = [{"type": "compaction", "content": "So far."}, {"type": "text", "text": "OK"}]
    messages = [anthropic.from_response({"content": blocks}), *thread("U A U A U")]
    window = trim_messages(messages, max_messages=2)
    assert [message["content"] for message in window] == ["OK", "user 4"]


def test_windows_are_cut_in_steps_by_default(trim):
    threads = (thread("U A " * turns + "U") for turns in range(20, 28))
    found = [trim(messages, max_tokens=3200, count=lambda _: 100) for messages in threads]
    assert len({window[0]["content"] for window in found}) <= 2


def test_a_shortened_result_names_each_part_that_has_no_text():
    parts = [
        {"type": "text", "text": ""},
        {"type": "chart", "text": {"value": 1}},
        {"type": "text", "text": "word " * 5000},
    ]
    messages = ["Go.", calling(call("a")), {**result("a"), "content": parts}]
    window = trim_messages(messages, max_tokens=300, shorten=True)
    assert window[-1]["content"].startswith("[chart]word word")
