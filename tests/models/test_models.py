import asyncio
import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter, ValidationError

import chatspec
from chatspec import (
    AssistantMessage,
    AssistantMessageStream,
    Message,
    MessageError,
    ReasoningPart,
    StreamError,
    TextPart,
    ToolCall,
    ToolMessage,
    ToolPart,
    UserMessage,
    pack_messages,
    unpack_messages,
)
from tests.build import call, calling, chunk, json_values, valid_threads

CHUNKS = [chunk({"content": "He"}), chunk({"content": "llo"}), chunk(finish="stop")]


def test_models_pack_to_bare_dicts_and_come_back_equal():
    models = [
        AssistantMessage("a"),
        UserMessage("b"),
        Message("system", "c"),
        ToolMessage("1", "f", "d"),
    ]
    assert pack_messages(models)[:2] == [
        {"role": "assistant", "content": "a"},
        {"role": "user", "content": "b"},
    ]
    assert unpack_messages(pack_messages(models)) == models
    assert type(unpack_messages(models)[2]) is chatspec.SystemMessage


@pytest.mark.filterwarnings("error")
def test_unpacked_models_are_ordinary_pydantic_models():
    wire = calling(call()) | {"x": 1}
    [model] = unpack_messages(wire)
    assert model.refusal is None
    assert model.model_dump() == wire
    assert TypeAdapter(list[UserMessage | str | AssistantMessage]).dump_python([model, "a"]) == [
        wire,
        "a",
    ]
    assert AssistantMessage.model_validate_json(model.model_dump_json()) == model
    assert copy.deepcopy(model) == pickle.loads(pickle.dumps(model)) == model
    model.content, model.name = "edited", "bot"
    assert pack_messages(model) == [wire | {"content": "edited", "name": "bot"}]
    with pytest.raises(ValidationError):
        model.content = 3


def state_of(value):
    if isinstance(value, list):
        return [state_of(item) for item in value]
    if not isinstance(value, BaseModel):
        return value
    fields = {key: state_of(item) for key, item in vars(value).items()}
    return (
        type(value),
        fields,
        value.model_extra,
        value.model_fields_set,
        value.__pydantic_private__,
    )


@given(valid_threads(), st.dictionaries(st.sampled_from(["x", "y"]), json_values), st.randoms())
def test_a_model_built_by_hand_is_the_one_that_pydantic_builds(messages, unknown, rng):
    for message in messages:
        for one in message.get("tool_calls", ()):
            one.update(unknown)
        items = [*message.items(), *unknown.items()]
        rng.shuffle(items)
        wire = dict(items)
        [model] = unpack_messages(wire)
        assert state_of(model) == state_of(type(model).model_validate(wire))
        assert list(model.model_dump().items()) == items


def test_a_tool_call_keeps_its_raw_text():
    raw = ToolCall(**call(arguments='{ "a" : 1 }'))
    assert (raw.name, raw.arguments, raw.raw_arguments) == ("f", {"a": 1}, '{ "a" : 1 }')
    assert pack_messages(AssistantMessage(None, [ToolCall("a", "f", {})])) == [calling(call())]
    with pytest.raises(chatspec.ToolCallError):
        _ = ToolCall("a", "f", '{"a').arguments


@pytest.mark.parametrize(
    "spelling",
    [
        {"reasoning": "hm"},
        {"reasoning_content": "hm"},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}]},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
                {"type": "text", "text": "so"},
            ]
        },
    ],
)
def test_parts_are_in_order_under_every_spelling_of_reasoning(spelling):
    [model] = unpack_messages(calling(call(), content="so") | spelling)
    assert (model.reasoning, model.text) == ("hm", "so")
    assert model.parts == [ReasoningPart("hm"), TextPart("so"), ToolPart("a", "f", {})]


def test_a_message_runs_its_own_calls():
    def f(x: int):
        return x + 1

    [model] = unpack_messages(calling(call(arguments={"x": 1})))
    assert model.run_tool_calls([f]) == [ToolMessage("a", "f", "2")]


def test_a_stream_can_join_a_history_before_it_is_read():
    history = ["Hi", stream := AssistantMessageStream(iter(CHUNKS))]
    assert next(iter(stream)) == "He"
    with pytest.raises(MessageError, match=r"\$\[1\].*not been read"):
        pack_messages(history)
    assert list(stream) == ["llo"]
    assert pack_messages(history)[1] == {"role": "assistant", "content": "Hello"}
    assert (stream.content, "".join(stream)) == ("Hello", "Hello")


def test_a_stream_reads_under_async_for_and_can_be_resumed():
    async def source():
        for one in CHUNKS:
            yield one

    async def read(stream):
        return [await anext(aiter(stream)), *[text async for text in stream]]

    for chunks in (source(), (one for one in CHUNKS)):
        assert asyncio.run(read(AssistantMessageStream(chunks))) == ["He", "llo"]


def test_a_failed_stream_never_passes_for_a_message():
    stream = AssistantMessageStream([CHUNKS[0], {"error": {"message": "boom"}}])
    for _ in range(2):
        with pytest.raises(StreamError, match="boom"):
            list(stream)
    with pytest.raises(MessageError, match="failed"):
        pack_messages(stream)


def test_a_field_declared_as_message_dumps_every_kind_whole():
    history, adapter = (
        [calling(call()), {"role": "tool", "tool_call_id": "a", "content": ""}],
        TypeAdapter(list[Message]),
    )
    assert (
        pack_messages(adapter.validate_json(adapter.dump_json(unpack_messages(history)))) == history
    )


def test_closing_a_stream_releases_its_source_and_leaves_no_message():
    stream = AssistantMessageStream(source := (one for one in CHUNKS))
    next(iter(stream))
    stream.close()
    assert list(source) == []
    with pytest.raises(StreamError, match="closed"):
        list(stream)


def test_a_stream_closes_though_its_chunks_make_no_message_yet():
    nameless = chunk({"content": "Hi", "tool_calls": [{"index": 0, "id": "a"}]})
    stream = AssistantMessageStream(source := (one for one in [nameless, *CHUNKS]))
    next(iter(stream))
    stream.close()
    assert list(source) == []


@pytest.mark.parametrize("mode", ["python", "json"])
def test_a_nested_selection_reaches_into_the_calls(mode):
    [model] = unpack_messages(calling(call("a"), call("b")))
    dumped = model.model_dump(mode=mode, exclude={"tool_calls": {"__all__": {"id", "type"}}})
    assert dumped["tool_calls"] == [{"function": call()["function"]}] * 2
    assert model.model_dump(mode=mode, exclude={"tool_calls": {0}}) == calling(call("b"))
    dumped = model.model_dump(mode=mode, include={"tool_calls": {1: {"id"}}})
    assert dumped == {"tool_calls": [{"id": "b"}]}


@pytest.mark.parametrize("name", ["content", "text", "message"])
def test_an_unread_stream_lacks_the_attributes_of_its_message(name):
    stream = AssistantMessageStream(iter(CHUNKS))
    assert not hasattr(stream, name)
    with pytest.raises(MessageError, match="not been read"):
        getattr(stream, name)
    list(stream)
    assert hasattr(stream, name)
