import copy
import json

import pytest
from hypothesis import given

from chatspec import check_messages, repair_messages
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


def found(messages):
    return [(problem.index, problem.code) for problem in check_messages(messages)]


@pytest.mark.parametrize(
    ("damaged", "problems", "repaired"),
    [
        ("U A[a,b] T(a) U", [(1, "unanswered_call")], "U A[a,b] T(a) T(b) U"),
        ("U A[a]", [(1, "pending_call")], "U A[a] T(a)"),
        ("U T(a) A U", [(1, "orphan_result")], "U A U"),
        ("U A[a] U T(a)", [(3, "misplaced_result")], "U A[a] T(a) U"),
        ("U T(a) A[a]", [(1, "misplaced_result")], "U A[a] T(a)"),
        ("U A[a] T(a) T(a)", [(3, "duplicate_result")], "U A[a] T(a)"),
        ("U A[c] T(c) A[c] T(c)", [], "U A[c] T(c) A[c] T(c)"),
        ("U A[c] U A[c] T(c)", [(1, "unanswered_call")], "U A[c] T(c) U A[c] T(c)"),
    ],
)
def test_pairing(damaged, problems, repaired):
    assert found(thread(damaged)) == problems
    messages, reported = repair_messages(thread(damaged))
    assert outline(messages) == repaired
    assert [(problem.index, problem.code) for problem in reported] == problems


def test_an_unanswered_call_is_named_and_closed_as_unknown():
    assert "'b'" in check_messages(thread("U A[a,b] T(a) U"))[0].message
    messages, _ = repair_messages(thread("U A[a,b] T(a) U"))
    assert messages[2]["content"] == "result 2"
    assert "interrupted" in messages[3]["content"] and "unknown" in messages[3]["content"]
    assert repair_messages([*messages, result("b", "late")])[0][3] == result("b", "late")


@pytest.mark.parametrize(
    ("message", "code", "mended"),
    [
        ({"role": "assistant", "content": None}, "empty_message", []),
        (
            {"role": "assistant", "content": "a", "tool_calls": []},
            "empty_tool_calls",
            [{"role": "assistant", "content": "a"}],
        ),
        (
            {"role": "user", "content": "cut \ud83d!"},
            "lone_surrogate",
            [{"role": "user", "content": "cut \ufffd!"}],
        ),
        (
            {"role": "user", "content": "a", "name": "a b"},
            "invalid_name",
            [{"role": "user", "content": "a", "name": "a_b"}],
        ),
    ],
)
def test_faults_within_a_message(message, code, mended):
    assert found([message]) == [(0, code)]
    assert repair_messages([message])[0] == mended


@pytest.mark.parametrize(
    ("arguments", "code", "mended"),
    [
        ('{"city": "Os', "invalid_arguments", {"invalid_arguments": '{"city": "Os'}),
        ('{"a": NaN}', "invalid_arguments", {"invalid_arguments": '{"a": NaN}'}),
        ("", "invalid_arguments", {}),
        ('{"a": "\ud83d"}', "lone_surrogate", {"a": "\ufffd"}),
        ('{"a": "\\ud83d"}', "lone_surrogate", {"a": "\ufffd"}),
    ],
    ids=range(5),
)
def test_arguments_become_an_encodable_object(arguments, code, mended):
    messages = [calling(call(arguments=arguments)), result()]
    assert found(messages) == [(0, code)]
    assert (
        json.loads(repair_messages(messages)[0][0]["tool_calls"][0]["function"]["arguments"])
        == mended
    )


def test_repeated_ids_in_one_message_are_renamed_on_both_sides():
    messages, _ = repair_messages(thread("A[a,a] T(a) T(a)"))
    first, second = (one["id"] for one in messages[0]["tool_calls"])
    assert first != second
    assert messages[1:] == [result(first, "result 1"), result(second, "result 2")]


@given(valid_threads())
def test_a_valid_thread_is_left_alone(messages):
    assert repair_messages(messages) == (messages, [])


@given(damaged_threads())
def test_any_thread_is_valid_after_repair_and_keeps_its_real_results(messages):
    before = copy.deepcopy(messages)
    repaired, problems = repair_messages(messages)
    assert_paired(repaired)
    json.dumps(repaired, ensure_ascii=False).encode()
    assert repair_messages(repaired) == (repaired, [])
    assert (messages, bool(problems)) == (before, repaired != before)
    kept = "".join(message["content"] for message in repaired if message["role"] == "tool")
    called = set()
    for message in messages:
        called.update(one["id"] for one in message.get("tool_calls", ()))
        assert message.get("tool_call_id") not in called or (message["content"] or "") in kept


def test_a_later_result_with_no_id_stays_with_its_call():
    messages = ["Go", calling(call("x"), call("")), result("x", "first"), result("", "second")]
    repaired, _ = repair_messages(messages)
    assert [message["content"] for message in repaired[2:]] == ["first", "second"]
    assert_paired(repaired)
