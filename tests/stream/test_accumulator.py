import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from chatspec import StreamAccumulator, StreamError, accumulate
from tests.build import call, calling, chunk, completion

USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


def total(*chunks):
    """Dicts and the SDK's objects must give the same."""
    from_dicts = accumulate(chunks)
    assert accumulate(ChatCompletionChunk.construct(**one) for one in chunks) == from_dicts
    return from_dicts


def message(*deltas):
    return total(*map(chunk, deltas), chunk(finish="stop"))["choices"][0]["message"]


def piece(index=None, id=None, name=None, arguments=None, **more):
    function = {
        key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None
    }
    return (
        {key: value for key, value in (("index", index), ("id", id)) if value is not None}
        | {"function": function}
        | more
    )


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([piece(0, "a", "f"), piece(0, "b", "g")], [call("a"), call("b", "g")]),
        ([piece(None, "a", "f"), piece(None, "b", "g")], [call("a"), call("b", "g")]),
        ([piece(0, "a", "f", "{"), piece(0, "a", "f", "}")], [call()]),
        ([piece(0, "a", "f", "{"), piece(0, "other", None, "}")], [call()]),
        ([piece(0, "a", "f", "{"), piece(0, "", "", "}")], [call()]),
        (
            [piece(None, "a", "f", "{"), piece(None, "b", "f", "{}"), piece(None, "a", None, "}")],
            [call("a"), call("b")],
        ),
        (
            [piece(0, "a", "f", "{}"), piece(0, "b", "f", "{"), piece(0, None, None, "}")],
            [call("a"), call("b")],
        ),
        ([piece(1, "b", "f"), piece(0, "a", "f")], [call("a"), call("b")]),
        ([piece(0, 7, "f", {"a": 1})], [call("7", arguments='{"a":1}')]),
        (
            [piece(None, "a", "f"), {"extra_content": {"google": {"thought_signature": "s"}}}],
            [call() | {"extra_content": {"google": {"thought_signature": "s"}}}],
        ),
        (
            [
                {"index": 0, "id": "a", "type": "custom", "custom": {"name": "sh", "input": "l"}},
                {"index": 0, "custom": {"input": "s"}},
            ],
            [{"id": "a", "type": "custom", "custom": {"name": "sh", "input": "ls"}}],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_call_quirks_in_separate_chunks_and_in_one(fragments, calls):
    assert message(*({"role": "assistant", "tool_calls": [one]} for one in fragments)) == calling(
        *calls
    )
    assert message({"tool_calls": fragments}) == calling(*calls)


def test_calls_without_ids_get_distinct_ones():
    calls = message({"tool_calls": [piece(0, None, "f", "{}"), piece(0, None, "f", "{}")]})[
        "tool_calls"
    ]
    assert len({one["id"] for one in calls} - {""}) == 2


def test_text_reasoning_audio_annotations_and_vendor_keys():
    note = {"type": "url_citation", "url_citation": {"url": "u"}}
    got = message(
        {
            "reasoning": "a",
            "channel": "analysis",
            "audio": {"id": "1", "data": "AA", "transcript": "h"},
            "annotations": [note],
        },
        {
            "reasoning": "a",
            "channel": "analysis",
            "audio": {"id": "1", "data": "AA", "expires_at": 5},
            "annotations": [note],
        },
        {"refusal": "N", "x_label": "same", "x_text": "a"},
        {"refusal": "o", "x_label": "same", "x_text": "b"},
    )
    assert got == {
        "role": "assistant",
        "content": None,
        "refusal": "No",
        "reasoning": "aa",
        "channel": "analysis",
        "audio": {"id": "1", "data": "AAAA", "transcript": "h", "expires_at": 5},
        "annotations": [note, note],
        "x_label": "same",
        "x_text": "ab",
    }


def test_mistral_thinking_parts_go_to_reasoning():
    thinking = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "h"}]}]}
    got = message(
        {"content": ""},
        thinking,
        thinking,
        {"content": [{"type": "text", "text": "a"}]},
        {"content": "b"},
    )
    assert got == {"role": "assistant", "content": "ab", "reasoning_content": "hh"}


def test_reasoning_details_merge_by_type_and_index():
    text, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "index": 0, "data": "x"},
    )
    pieces = [text | {"text": "a"}, text | {"text": "a"}, sealed, text | {"signature": "s"}]
    got = message(*({"reasoning_details": [one]} for one in pieces))
    assert got["reasoning_details"] == [text | {"text": "aa", "signature": "s"}, sealed]


def test_envelope_quirks():
    got = total(
        {"id": "", "model": "", "choices": None},
        {"choices": [{"index": 0, "delta": None, "finish_reason": ""}]},
        chunk({"content": "a"}, "stop", usage=USAGE | {"total_tokens": 1}, obfuscation="zz"),
        chunk(finish="stop", id="changed"),
        {"choices": [], "usage": USAGE},
    )
    assert got == completion("a") | {"usage": USAGE}
    ChatCompletion.model_validate(got)
    assert total(chunk(x_groq={"usage": USAGE}))["usage"] == USAGE


def test_several_choices_and_logprobs():
    token = {"token": "a", "logprob": -1.0, "top_logprobs": []}
    with_logprobs = chunk({"content": "a"})
    with_logprobs["choices"][0]["logprobs"] = {"content": [token]}
    first, second = total(chunk({"content": "b"}, index=1), with_logprobs, with_logprobs)["choices"]
    assert (first["message"]["content"], second["message"]["content"]) == ("aa", "b")
    assert (first["logprobs"], first["finish_reason"]) == ({"content": [token, token]}, None)


def test_feed_returns_what_is_new_and_completions_are_independent():
    accumulator = StreamAccumulator()
    new = accumulator.feed(
        chunk({"content": "a", "reasoning_content": "r", "tool_calls": [piece(0, "a", "f", "{")]})
    )
    assert new == ("a", "r", "", ((0, "f", "{"),))
    assert not accumulator.feed(chunk(usage=USAGE))
    accumulator.completion()["usage"].clear()
    assert accumulator.completion()["usage"] == USAGE


def lost_connection():
    yield chunk({"content": "so far"})
    raise ConnectionError("boom")


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk({"content": "so far"}), {"error": {"message": "boom"}}],
        [chunk({"content": "so"}, "length"), chunk({"content": " far"}, error={"message": "boom"})],
        lost_connection(),
    ],
)
def test_an_error_in_mid_stream_carries_the_partial_result(chunks):
    with pytest.raises(StreamError, match="boom") as caught:
        accumulate(chunks)
    assert caught.value.partial["choices"][0]["message"]["content"] == "so far"


@pytest.mark.parametrize(
    "bad",
    [
        None,
        "data",
        {"choices": 1},
        chunk(index=10**9),
        chunk({"tool_calls": [piece(10**12)]}),
        chunk({"content": 1}),
        {"type": "message_start"},
    ],
)
def test_malformed_chunks_are_refused(bad):
    with pytest.raises(StreamError, match="Chunk 1"):
        accumulate([bad])


@given(st.lists(st.text()), st.lists(st.lists(st.text(), min_size=1), max_size=4), st.randoms())
def test_any_split_and_interleaving_accumulates_to_the_reply(words, calls, rng):
    feeds = [[{"content": word} for word in words]]
    for n, pieces in enumerate(calls):
        fragments = [
            piece(n, f"c{n}", "f", pieces[0]),
            *(piece(n, arguments=one) for one in pieces[1:]),
        ]
        feeds.append([{"tool_calls": [one]} for one in fragments])
    order = [n for n, feed in enumerate(feeds) for _ in feed]
    rng.shuffle(order)
    got = message(*[feeds[n].pop(0) for n in order])
    assert (got["content"] or "") == "".join(words)
    assert got.get("tool_calls", []) == [
        call(f"c{n}", arguments="".join(one)) for n, one in enumerate(calls)
    ]


@pytest.mark.parametrize(
    ("later", "arguments"),
    [
        ([piece(0, arguments='{"a":'), piece(0, arguments="1}")], '{"a":1}'),
        ([piece(0, "a", "f", "{}")], "{}"),
        ([piece(0, arguments='{"a":1}'), piece(0, "a", "f", '{"a": 1}')], '{"a":1}'),
        ([piece(0, arguments='{"a":1}'), piece(1, "a", "f", '{"a":1}')], '{"a":1}'),
        ([piece(0, "a", "f", text) for text in ('{"a":', '{"a":1}', "}")], '{"a":{"a":1}}'),
        ([piece(0, "a", "f", text) for text in ('{"a":1}', '{"a":2}')], '{"a":1}{"a":2}'),
    ],
)
def test_a_placeholder_and_a_repeat_are_dropped_but_nothing_else(later, arguments):
    got = message({"tool_calls": [piece(0, "a", "f", "{}"), *later]})
    assert got == calling(call(arguments=arguments))


def test_usage_inside_the_choice():
    assert total({"choices": [{"delta": {"content": "a"}, "usage": USAGE}]})["usage"] == USAGE


def test_equal_pieces_of_an_unknown_key_are_text_unless_it_names_a_label():
    got = message(*[{"aside": "ha", "request_id": "r1"}] * 2)
    assert (got["aside"], got["request_id"]) == ("haha", "r1")
