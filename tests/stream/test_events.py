import copy
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chatspec
from chatspec import StreamAccumulator, StreamError, accumulate
from chatspec.providers import Events, Format, anthropic, bedrock, chat, gemini, responses
from chatspec.providers.anthropic._events import AnthropicEvents
from chatspec.providers.bedrock._events import BedrockEvents
from chatspec.providers.responses._events import ResponsesEvents
from tests.build import call, calling, chunk
from tests.providers import samples


class ToyEvents(Events):
    is_whole = False

    def __init__(self):
        super().__init__()
        self.words, self.calls = [], []

    def read(self, event):
        if "say" in event:
            self.words.append(event["say"])
            self.send_text(event["say"])
        elif "run" in event:
            self.calls.append(call(event["run"]))
        elif "oops" in event:
            self.fail(event["oops"])
        elif "over" in event:
            self.is_whole = True
        else:
            return False
        return True

    def response(self):
        return {"content": "".join(self.words), "tool_calls": self.calls}


TOY = Format("toy", write=dict, read_reply=dict, events=ToyEvents)


def test_a_format_streams_with_read_and_response_alone():
    accumulator = StreamAccumulator()
    events = [{"say": "He"}, {"say": "llo"}, {"run": "a"}, {"over": True}]
    deltas = [accumulator.feed(one) for one in TOY.to_chunks(events)]
    assert [delta.text for delta in deltas if delta.text] == ["He", "llo"]
    assert "".join(one.arguments for delta in deltas for one in delta.tool_calls) == "{}"
    assert accumulator.completion()["choices"][0]["message"] == calling(call("a"), content="Hello")


def test_an_event_is_read_only_when_its_chunks_are_wanted_and_none_after_an_error():
    events = iter([{"say": "a"}, {"say": "b"}, {"oops": "boom"}, {"say": "c"}])
    chunks = TOY.to_chunks(events)
    next(chunks)
    assert next(events) == {"say": "b"}
    assert [one["error"] for one in chunks] == ["boom"]
    assert list(events) == [{"say": "c"}]


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([{"say": "a"}], "before its closing event"),
        ([{"say": "a"}, {"say": 1}], "Event 2 is malformed"),
        ([{"other": 1}], "not the events of toy"),
    ],
)
def test_a_broken_stream_never_passes_for_a_reply(events, fault):
    with pytest.raises(StreamError, match=fault):
        accumulate(TOY.to_chunks(events))


def test_chat_chunks_come_out_of_their_wrappers():
    one = chunk({"content": "a"})
    derived = SimpleNamespace(type="content.delta")
    events = [SimpleNamespace(type="chunk", chunk=one), derived, {"data": one}, one]
    assert list(chat.to_chunks(events)) == [one] * 3
    with pytest.raises(StreamError, match="not the events of Chat Completions"):
        list(chat.to_chunks([derived]))


def test_a_progress_count_does_not_go_back_in_the_signed_block():
    start = {"type": "thinking", "thinking": "", "signature": ""}
    deltas = [
        {"type": "thinking_delta", "thinking": "Hm", "estimated_tokens": 50},
        {"type": "signature_delta", "signature": "s"},
    ]
    events = [
        {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "a"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    state = chatspec.State(["Hi", accumulate(anthropic.to_chunks(events)), "Go on."])
    block = state.to_request("anthropic")["messages"][1]["content"][0]
    assert block == {"type": "thinking", "thinking": "Hm", "signature": "s"}


def test_an_answer_marked_as_no_thought_is_not_joined_to_the_thought_before_it():
    parts = [{"text": "Hm.", "thought": True}, {"text": "Yes.", "thought": False}]
    response = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
    [choice] = accumulate(gemini.to_chunks([response]))["choices"]
    assert choice["message"]["content"] == "Yes."
    assert choice["message"] == gemini.from_response(response)["choices"][0]["message"]


READ_IN_PLACE = {
    "anthropic": (anthropic, AnthropicEvents),
    "responses": (responses, ResponsesEvents),
    "bedrock": (bedrock, BedrockEvents),
}


def chunks_or_error(module, events):
    try:
        return list(module.to_chunks(events))
    except StreamError as error:
        return str(error)


@given(st.sampled_from(sorted(READ_IN_PLACE)), st.sets(st.integers(0, 60), max_size=4))
def test_events_read_in_place_give_what_copies_give_and_are_left_alone(name, lost):
    module, reader = READ_IN_PLACE[name]
    whole = samples.EVENTS[name](samples.REPLIES[name]())
    events = [event for position, event in enumerate(whole) if position not in lost]
    untouched = copy.deepcopy(events)
    with patch.object(reader, "to_data", Events.to_data):
        from_copies = chunks_or_error(module, events)
    assert chunks_or_error(module, events) == from_copies
    assert events == untouched
