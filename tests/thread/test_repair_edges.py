"""Each problem has its documented code and place, and each result ends up with its own call."""

import json

import pytest

from chatspec import check_messages, repair_messages
from tests.build import call, calling, outline, result, thread

HALF = "\ud83d"


def found(messages):
    return [(problem.index, problem.code) for problem in check_messages(messages)]


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("after_a_question", "index", "code"),
    [
        (thread("A[a] U"), 1, "unanswered_call"),
        (thread("A[a]"), 1, "pending_call"),
        (thread("A T(a)"), 2, "orphan_result"),
        (thread("A[a] U T(a)"), 3, "misplaced_result"),
        (thread("T(a) A[a]"), 1, "misplaced_result"),
        (thread("A[a] T(a) T(a)"), 3, "duplicate_result"),
        (thread("A[a,a] T(a) T(a)"), 1, "duplicate_call_id"),
        ([calling(call("")), result("")], 1, "empty_call_id"),
        ([calling(call(arguments="[1]")), result()], 1, "invalid_arguments"),
        ([{"role": "assistant", "content": ""}], 1, "empty_message"),
        ([{"role": "system", "content": []}], 1, "empty_message"),
        ([calling(call(), content=[]), result()], 1, "empty_content"),
        ([calling(call()), result("a", [])], 2, "empty_content"),
        ([calling(content="Hi")], 1, "empty_tool_calls"),
        ([HALF], 1, "lone_surrogate"),
        ([{"role": "user", "content": "Hi", "name": "a b"}], 1, "invalid_name"),
    ],
)
def test_one_fault_is_one_problem_and_repair_adds_what_it_did(after_a_question, index, code):
    messages = ["Hi", *after_a_question]
    [checked], (repaired, [mended]) = check_messages(messages), repair_messages(messages)
    assert (checked.index, checked.code) == (mended.index, mended.code) == (index, code)
    assert checked.message and mended.message.startswith(checked.message + " ")
    assert not mended.message.endswith(" None")
    assert check_messages(repaired) == []


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": ""},
        {"role": "function", "name": "f", "content": None},
        {"role": "assistant", "content": None, "refusal": "No."},
        {"role": "assistant", "content": None, "audio": {"id": "a1"}},
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "assistant", "content": None, "images": [{"type": "image_url"}]},
    ],
)
def test_a_message_with_no_text_may_still_say_something(message):
    assert repair_messages([message]) == ([message], [])


def test_empty_content_becomes_what_its_role_allows():
    repaired, _ = repair_messages([calling(call(), content=[]), result("a", [])])
    assert repaired == [calling(call()), result("a", "")]


@pytest.mark.parametrize(
    "holding",
    [
        lambda cut: [calling(call(), content=cut), result()],
        lambda cut: [calling(call(), content=[text(cut)]), result()],
        lambda cut: [calling(call(cut)), result(cut)],
        lambda cut: [calling(call(name=cut)), result()],
        lambda cut: [calling({**call(), "note": cut}), result()],
        lambda cut: [{"role": "assistant", "tool_calls": [call()], "note": cut}, result()],
        lambda cut: [calling(call()), {**result(), "note": cut}],
        lambda cut: [{"role": "user", "content": "Hi", "note": {cut: 1}}],
        lambda cut: [{"role": "user", "content": "Hi", "note": [1, None, [cut]]}],
        lambda cut: [{"role": "user", "content": cut, "provider_data": {"provider": "gemini"}}],
    ],
)
def test_half_of_an_emoji_is_replaced_wherever_it_is(holding):
    repaired, problems = repair_messages(holding(f"é{HALF}"))
    assert {problem.code for problem in problems} == {"lone_surrogate"}
    assert repaired == repair_messages(holding("é\ufffd"))[0]
    assert check_messages(holding("é😀")) == []


def test_in_arguments_an_escaped_pair_is_kept_and_an_escaped_half_is_not():
    whole = [calling(call(arguments=r'{"a": "\ud83d\ude00"}')), result()]
    assert repair_messages(whole) == (whole, [])
    repaired, [problem] = repair_messages([calling(call(arguments=r'{"a": "\uD83D"}')), result()])
    assert problem.code == "lone_surrogate"
    assert json.loads(repaired[0]["tool_calls"][0]["function"]["arguments"]) == {"a": "\ufffd"}


def test_calls_under_one_id_get_their_results_in_order_under_new_ids():
    messages = [*thread("U A[a,a,a] T(a) T(a) T(a)"), *thread("A[b,b] T(b) T(b)")]
    repaired, _ = repair_messages(messages)
    ids = [one["id"] for message in repaired for one in message.get("tool_calls", ())]
    assert len(set(ids)) == 5 and (ids[0], ids[3]) == ("a", "b")
    answers = [message for message in repaired if message["role"] == "tool"]
    assert [one["tool_call_id"] for one in answers] == ids
    assert [one["content"][-1] for one in answers] == ["2", "3", "4", "1", "2"]


def test_a_late_result_answers_the_newest_open_call_with_its_id():
    messages = thread("U A[a] U A[a] U T(a)")
    repaired, _ = repair_messages(messages)
    assert outline(repaired) == "U A[a] T(a) U A[a] T(a) U"
    assert "interrupted" in repaired[2]["content"] and repaired[5] == messages[5]
    assert found(messages) == [(1, "unanswered_call"), (5, "misplaced_result")]


@pytest.mark.parametrize(
    ("contents", "joined"),
    [
        (["one", "two"], "one\n\ntwo"),
        (["one", "one"], "one"),
        (["one", [text("two")]], [text("one"), text("two")]),
    ],
)
def test_two_results_of_a_call_are_joined_under_the_first_ones_keys(contents, joined):
    first, second = (result("a", content) for content in contents)
    extra = {} if contents[0] == contents[1] else {"note": 1}
    repaired, _ = repair_messages([calling(call()), first | extra, second])
    assert repaired[1:] == [result("a", joined) | extra]


def test_a_result_may_have_any_name_and_a_legacy_one_is_never_dropped():
    messages = [calling(call()), {**result(), "name": "fs/read"}]
    assert check_messages(messages) == []
    repaired, _ = repair_messages([{"role": "function", "name": "f", "content": []}])
    assert repaired == [{"role": "function", "name": "f", "content": ""}]
