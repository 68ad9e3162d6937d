import asyncio
from itertools import pairwise, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatspec import StreamError, iter_sse

STREAM = (
    '\ufeffdata: {"a":\r\ndata:"é\u2028🚚"}\r\n\r\n: comment\n\nevent: ping\nid: 1\n\n'
    'data:2\r\revent: error\ndata: {"message": "boom"}\n\ndata: 3\n\ndata: [DONE]\n\ndata: 4\n\n'
)
PAYLOADS = [{"a": "é\u2028🚚"}, 2, {"error": {"message": "boom"}}, 3]


@given(st.sampled_from([STREAM, STREAM.encode()]), st.lists(st.integers(0, 170)))
def test_any_split_gives_the_same_events(whole, cuts):
    assert list(iter_sse(whole[a:b] for a, b in pairwise([0, *sorted(cuts), None]))) == PAYLOADS


def test_an_async_source_byte_by_byte():
    async def source():
        for byte in STREAM.encode():
            yield bytes([byte])

    async def read():
        return [payload async for payload in iter_sse(source())]

    assert asyncio.run(read()) == PAYLOADS


def test_an_unfinished_event_is_discarded():
    assert list(iter_sse("data: 1\n\ndata: 2\n")) == [1]
    assert list(iter_sse('data: 1\n\ndata: {"url": "data:image/png;base64,AA')) == [1]


@pytest.mark.parametrize(
    "source",
    ["data: {oops\n\n", [1], repeat(b"x" * 2**20), '{"error": 1}', ["data: 1", "", "data: 2"]],
    ids=range(5),
)
def test_bad_and_endless_events_are_refused(source):
    with pytest.raises(StreamError):
        list(iter_sse(source))
