import copy
import datetime
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from chatspec import MessageError, dump_messages, load_messages, pack_messages, unpack_messages
from chatspec._core.json_data import MAX_DEPTH
from chatspec._core.layout import checksum, laid_out
from tests.build import call, calling, chunk, completion, json_values, result, valid_threads

ODD = [
    {"content": "a\x00b\u2028c\x85 cut \ud83d", "x": 2**64, "role": "user"},
    {"role": "user", "content": [{"type": "future", "n": [1, None]}, {"type": "text", "text": ""}]},
    {
        "role": "assistant",
        "reasoning_content": "",
        "tool_calls": [call() | {"extra_content": {"g": 1}}],
    },
    {
        "role": "tool",
        "name": None,
        "tool_call_id": "a",
        "content": "",
        "lc": {"lc": 1, "$bytes": "AA=="},
    },
    {"role": "assistant", "content": "x", "tool_calls": None, "audio": None, "text": 1, "self": 2},
    calling(
        call(arguments='{"city": "Os'),
        {"id": "c", "type": "custom", "custom": {"name": "sh", "input": "ls"}},
    ),
    {"role": "function", "name": "f", "content": None},
]
TRIPS = [
    pack_messages,
    lambda messages: load_messages(dump_messages(messages).encode()),
    lambda messages: pack_messages(unpack_messages(messages)),
]


@pytest.mark.parametrize("trip", TRIPS)
def test_odd_messages_survive_with_their_key_order(trip):
    assert json.dumps(trip(ODD)) == json.dumps(ODD)


@given(valid_threads(), json_values, st.sampled_from(TRIPS))
def test_any_thread_survives_with_any_vendor_value(messages, value, trip):
    messages[0]["x_vendor"] = value
    assert json.dumps(trip(messages)) == json.dumps(messages)


def test_results_share_nothing_with_the_input():
    given_ = [calling(call()), *copy.deepcopy(ODD)]
    packed = pack_messages(given_)
    packed[0]["tool_calls"][0]["function"]["name"] = "changed"
    packed[2]["content"][0]["n"].clear()
    assert given_ == [calling(call()), *ODD]


def test_sdk_replies_lose_their_artefacts_and_keep_vendor_keys():
    sent = calling(call() | {"index": 0}) | {"refusal": None, "annotations": [], "reasoning": "hm"}
    reply = ChatCompletion.model_validate(completion(sent, "tool_calls"))
    expected = [calling(call()) | {"reasoning": "hm"}]
    for form in (reply, reply.choices[0], reply.choices[0].message, reply.model_dump()):
        assert pack_messages(form) == expected


def test_the_result_of_the_sdk_stream_helper_is_clean():
    tool = {"type": "function", "function": {"name": "f", "strict": True, "parameters": {}}}
    state = ChatCompletionStreamState(input_tools=[tool])
    delta = {"role": "assistant", "tool_calls": [call(arguments='{"a":1}') | {"index": 0}]}
    state.handle_chunk(ChatCompletionChunk.model_validate(chunk(delta, "tool_calls")))
    assert pack_messages(state.get_final_completion()) == [calling(call(arguments='{"a":1}'))]


def test_a_dumped_sdk_message_is_a_dict_and_so_kept_as_given():
    message = ChatCompletion.model_validate(completion(calling(call()))).choices[0].message
    assert pack_messages(message.model_dump()) == [message.model_dump()]
    assert pack_messages(calling(*message.tool_calls)) == [calling(call())]


def test_incomplete_calls_are_completed_repeatably():
    reply = completion(calling({"id": "", "function": {"name": "f"}}, {"function": {"name": "f"}}))
    first, second = pack_messages(reply)[0]["tool_calls"]
    assert first == call(first["id"])
    assert len({first["id"], second["id"], ""}) == 3
    assert pack_messages(reply) == pack_messages(reply)


def test_a_pair_under_an_empty_id_stays_a_pair():
    pair = [calling(call("")), result("")]
    assert pack_messages(pair) == pair


def test_blank_placeholders_are_dropped_from_a_reply():
    blank = {"refusal": "", "audio": {"id": "", "expires_at": 0}, "function_call": {"name": ""}}
    reply = completion(calling(call() | {"custom": {"name": "", "input": ""}}) | blank)
    assert pack_messages(reply) == [calling(call())]


@pytest.mark.parametrize(
    ("message", "path"),
    [
        ({"role": "user", "content": "", "x": {"y": b"1"}}, "$[1].x.y"),
        ({"role": "user", "content": "", "x": [datetime.date.min]}, "$[1].x[0]"),
        ({"role": "user", "content": "", "a b": math.nan}, "$[1]['a b']"),
        ({"role": "user", "content": "", "x": {1: 2}}, "$[1].x"),
        ({"role": "user", "content": "", "x": 10**5000}, "$[1].x"),
        ({"role": "User", "content": ""}, "$[1].role"),
        ({"role": [], "content": ""}, "$[1].role"),
        ({"role": "user", "content": None}, "$[1].content"),
        (
            {"role": "user", "content": [{"type": "image_url", "image_url": 7}]},
            "$[1].content[0].image_url",
        ),
        ({"role": "tool", "content": ""}, "$[1].tool_call_id"),
        (
            calling(call() | {"function": {"name": "f", "arguments": {}}}),
            "$[1].tool_calls[0].function.arguments",
        ),
        (calling(call()) | {"role": "user", "content": ""}, "$[1].tool_calls"),
        (calling(call()) | {"provider_data": {"layout": [3]}}, "$[1].provider_data.layout[0]"),
        (7, "$[1]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_with_its_path(message, path):
    with pytest.raises(MessageError) as caught:
        dump_messages(["fine", message])
    assert caught.value.path == path
    assert str(caught.value).startswith(path)


@pytest.mark.parametrize(
    ("given_", "advice"),
    [
        (completion("a") | {"choices": completion("a")["choices"] * 2}, "2 choices"),
        (chunk({"content": "a"}), "accumulate"),
        (
            {"type": "message", "role": "assistant", "content": [], "stop_reason": None},
            "anthropic.from_response",
        ),
        ({"candidates": []}, "gemini.from_response"),
        ({"system": "Be brief.", "messages": []}, "would be lost"),
    ],
)
def test_what_would_be_guessed_or_lost_is_refused(given_, advice):
    with pytest.raises(MessageError, match=advice):
        pack_messages(given_)


def nested(levels):
    value = []
    for _ in range(levels - 2):
        value = [value]
    return {"role": "user", "content": "", "x": value}


def test_the_nesting_limit_is_the_same_for_reading_and_writing():
    assert load_messages(dump_messages(nested(MAX_DEPTH))) == [nested(MAX_DEPTH)]
    circular = nested(2)
    circular["x"] += [circular, circular]
    for attempt in (
        lambda: dump_messages(nested(MAX_DEPTH + 1)),
        lambda: load_messages(json.dumps(nested(MAX_DEPTH + 1))),
        lambda: load_messages("[" * 200_000),
        lambda: dump_messages(circular),
    ):
        with pytest.raises(MessageError, match="100 levels"):
            attempt()


@pytest.mark.parametrize(
    "text", ["", "[", '"hi"', '["hi"]', '{"role":"user","content":"","x":1e999}', b"[\xff]"]
)
def test_text_that_is_no_history_is_refused(text):
    with pytest.raises(MessageError):
        load_messages(text)


@given(st.lists(st.sampled_from("btc"), max_size=6), st.lists(st.sampled_from("xyz"), max_size=3))
def test_the_quick_way_to_fill_a_layout_agrees_with_the_careful_one(kinds, ids):
    slots = {"b": lambda n: {"block": {"n": n}}, "t": lambda n: {"text": 1}}
    names = iter("xyzxyz")
    layout = [slots.get(kind, lambda n: {"call": next(names)})(n) for n, kind in enumerate(kinds)]
    text = "abcdef"[: kinds.count("t")]
    data = {"layout": layout, "checksum": checksum(text)}
    message = calling(*map(call, ids), content=text) | {"provider_data": data}
    assert laid_out(message) == laid_out(message | {"refusal": None})
