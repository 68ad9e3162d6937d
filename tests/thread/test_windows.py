"""Windows that keep a provider's cache, and what outlasts the cut."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatspec import BudgetError, State, check_messages, estimate_tokens, trim_messages
from chatspec.providers import anthropic, chat
from tests.build import call, calling, result, thread


def user(text):
    return {"role": "user", "content": text}


def chat_of(turns):
    return [
        {"role": role, "content": f"{n} " + "word " * (20 + n * 7 % 60)}
        for n in range(turns)
        for role in ("user", "assistant")
    ]


def steps(first, last, words=80):
    pairs = (
        (calling(call(f"c{n}")), result(f"c{n}", f"{n} " + "word " * words))
        for n in range(first, last)
    )
    return [message for pair in pairs for message in pair]


def windows(messages, **options):
    ends = (end for end in range(1, len(messages) + 1) if messages[end - 1]["role"] != "assistant")
    return [trim_messages(messages[:end], **options) for end in ends]


def share_that_extends(found):
    return sum(new[: len(old)] == old for old, new in pairwise(found)) / (len(found) - 1)


@pytest.mark.parametrize("messages", [chat_of(250), [user("Task"), *steps(0, 250)]])
def test_most_requests_start_as_the_last_one_did(messages):
    stepped = windows(messages, max_tokens=6000)[100:]
    assert share_that_extends(stepped) > 0.9
    assert all(3000 <= estimate_tokens(window) <= 6000 for window in stepped)
    assert share_that_extends(windows(messages, max_tokens=6000, exact=True)[100:]) < 0.3


def test_a_budget_too_small_for_a_cache_is_cut_exactly():
    messages = chat_of(60)
    assert windows(messages, max_tokens=1500) == windows(messages, max_tokens=1500, exact=True)


def test_the_task_outlasts_a_remark_made_in_mid_run():
    messages = [user("Task"), *steps(0, 50), user("Use tabs"), *steps(50, 150)]
    for window in (
        trim_messages(messages, max_tokens=3000),
        State(messages).window(max_tokens=3000),
    ):
        assert window[:2] == [user("Task"), user("Use tabs")]
        assert window[-1] == messages[-1]


def test_a_huge_result_keeps_one_short_form_and_wipes_nothing():
    messages = [user("Task"), *steps(0, 3), calling(call("big")), result("big", "word " * 180_000)]
    first = trim_messages(messages, max_tokens=8000, shorten=True)
    later = trim_messages(messages + steps(3, 6), max_tokens=8000, shorten=True)
    assert first[:-1] == messages[:-1] and later[: len(first)] == first
    assert "truncated" in first[-1]["content"] and 1800 < estimate_tokens(first[-1]) <= 2000


def test_a_providers_compaction_block_stays():
    block = {"type": "compaction", "content": "So far: all is well."}
    compacted = anthropic.from_response({"content": [block, {"type": "text", "text": "OK"}]})
    state = State([user("Start"), compacted, *chat_of(200)])
    sent = state.to_request("anthropic", max_tokens=4000)["messages"]
    assert sent[1]["content"][0] == block and len(sent) < 100


def test_old_results_give_way_in_batches_before_any_turn_does():
    messages = [user("Task"), *steps(0, 70, words=300)]
    found = windows(messages, max_tokens=8000, keep_results=3)
    assert len(found[-1]) == len(messages) and "cleared" in found[-1][2]["content"]
    assert found[-1][-6:] == messages[-6:]
    assert share_that_extends(found) > 0.8
    assert trim_messages(messages[:9], max_tokens=8000, keep_results=1) == messages[:9]


GROUPS = st.sampled_from(["U", "A", "S", "A[a] T(a)", "A[a] T(a)", "A[a,b] T(a) T(b)"])
LIMITS = st.fixed_dictionaries(
    {"max_tokens": st.integers(50, 6000), "shorten": st.booleans(), "exact": st.booleans()},
    optional={"max_messages": st.integers(3, 60), "keep_results": st.integers(0, 4)},
)


@st.composite
def long_threads(draw):
    pattern = draw(st.lists(GROUPS, min_size=1, max_size=12))
    messages = thread(" ".join(["U", *pattern * draw(st.integers(1, 15))]))
    sizes = draw(st.lists(st.sampled_from([0, 10, 40, 200, 3000]), min_size=1, max_size=5))
    for at, message in enumerate(messages):
        if message["content"]:
            message["content"] += " word" * sizes[at % len(sizes)]
    return messages


@given(long_threads(), LIMITS)
def test_any_mix_of_options_gives_a_valid_window_and_a_state_gives_the_same(messages, limits):
    state = State(messages)
    try:
        window = trim_messages(messages, **limits)
    except BudgetError:
        with pytest.raises(BudgetError):
            state.window(**limits)
        return
    assert check_messages(window) == []
    assert estimate_tokens(window) <= limits["max_tokens"]
    assert len(window) <= limits.get("max_messages", len(window))
    assert state.window(**limits) == chat.to_request(window)["messages"]
