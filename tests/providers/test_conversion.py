import copy
import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

import chatspec
from chatspec import ConversionError, State, StreamError, accumulate, pack_messages
from chatspec.providers import anthropic, chat, gemini, responses
from chatspec.providers._names import NAMES, by_name
from tests.build import call, calling, chunk, damaged_threads, result, thread, valid_threads
from tests.providers import rules
from tests.providers.samples import EVENTS, REPLIES, SIGNATURE, TURNS

each_native = pytest.mark.parametrize("name", REPLIES)
each_target = pytest.mark.parametrize("name", NAMES)
IMAGE, PDF, AUDIO = (
    chatspec.image_part(b"GIF89a"),
    chatspec.file_part(b"%PDF-"),
    chatspec.audio_part(b"ID3"),
)


def answered(name, reply=None):
    [message] = pack_messages(by_name(name).from_response(reply or REPLIES[name]()))
    return [
        {"role": "user", "content": "Weather?"},
        message,
        result(message["tool_calls"][0]["id"]),
    ]


def blocks_of(name, reply):
    if name == "gemini":
        return reply["candidates"][0]["content"]["parts"]
    if name == "bedrock":
        return reply["output"]["message"]["content"]
    return reply["content" if name == "anthropic" else "output"]


def replayed(name, messages):
    turns = by_name(name).to_request(messages)[TURNS[name]]
    return turns[1:-1] if name == "responses" else turns[1].get("content") or turns[1]["parts"]


def user(*parts):
    return {"role": "user", "content": list(parts)}


@each_native
def test_a_reply_reads_as_chat(name):
    completion = by_name(name).from_response(REPLIES[name]())
    [message] = chatspec.unpack_messages(completion)
    assert (message.text, message.reasoning, message.tool_calls[0].arguments) == (
        "Looking.",
        "Hmm.",
        {"city": "Oslo"},
    )
    assert [type(part).__name__ for part in message.parts] == [
        "ReasoningPart",
        "TextPart",
        "ToolPart",
    ]
    assert completion["choices"][0]["finish_reason"] == "tool_calls"
    usage = completion["usage"]
    assert (usage["prompt_tokens"], usage["total_tokens"], usage["prompt_tokens_details"]) == (
        10,
        15,
        {"cached_tokens": 7},
    )
    assert not any(text in json.dumps(message.provider_data) for text in ("Looking", "Oslo"))


@each_native
def test_native_blocks_return_unchanged_to_their_provider_alone(name, tmp_path):
    reply = REPLIES[name]()
    blocks_of(name, reply).insert(2, {"type": "never_seen", "payload": [None]})
    with State.open(tmp_path / "s.db") as state:
        state.add_messages(answered(name, reply))
        chatspec.write_messages(tmp_path / "h.jsonl", state.messages)
    messages = chatspec.read_messages(tmp_path / "h.jsonl")
    assert replayed(name, messages) == blocks_of(name, reply)
    for other in set(NAMES) - {name}:
        sent = json.dumps(by_name(other).to_request(messages))
        assert "Looking." in sent and "Oslo" in sent
        assert not any(word in sent for word in (SIGNATURE, "Hmm.", "never_seen", "provider_data"))


@each_native
def test_a_stream_gives_what_the_whole_response_gives(name):
    module, events = by_name(name), list(EVENTS[name](REPLIES[name]()))
    accumulator = chatspec.StreamAccumulator()
    deltas = [accumulator.feed(chunk) for chunk in module.to_chunks(events)]
    assert accumulator.completion() == module.from_response(REPLIES[name]())
    assert ("".join(one.text for one in deltas), "".join(one.reasoning for one in deltas)) == (
        "Looking.",
        "Hmm.",
    )
    assert json.loads("".join(new.arguments for one in deltas for new in one.tool_calls)) == {
        "city": "Oslo"
    }


@each_native
def test_a_stream_that_stops_anywhere_is_unfinished_yet_sendable(name):
    module, events = by_name(name), list(EVENTS[name](REPLIES[name]()))
    for end in range(1, len(events) - 2):
        with pytest.raises(StreamError, match="closing event") as caught:
            accumulate(module.to_chunks(events[:end]))
        completion = caught.value.partial
        assert completion["choices"][0]["finish_reason"] is None
        for one in completion["choices"][0]["message"].get("tool_calls", ()):
            assert one["function"]["arguments"] != "{}"
        getattr(rules, name)(State(["Hi", completion, "Well?"]).to_request(name))
    failure = {"type": "error", "error": {"message": "boom"}}
    if name == "bedrock":
        failure = {"throttlingException": {"message": "boom"}}
    with pytest.raises(StreamError, match="boom") as caught:
        accumulate(module.to_chunks([*events[:-2], failure]))
    assert caught.value.partial["choices"][0]["message"]["content"] == "Looking."


@each_native
@pytest.mark.parametrize("content", ["Redacted", "", None, [{"type": "text", "text": "Redacted"}]])
def test_an_edit_wins(name, content):
    messages = answered(name)
    messages[1]["content"] = content
    messages[1]["tool_calls"][0]["function"]["arguments"] = '{"city": "Rome"}'
    sent = json.dumps(by_name(name).to_request(messages))
    assert ("Looking" in sent, "Oslo" in sent, "Rome" in sent, sent.count("Redacted")) == (
        False,
        False,
        True,
        bool(content),
    )
    del messages[1]["tool_calls"], messages[2]
    assert "weather" not in json.dumps(by_name(name).to_request(messages))


def test_responses_reasoning_and_item_ids_go_together():
    messages = answered("responses")
    messages[1]["content"] = None
    assert [(item["type"], "id" in item) for item in replayed("responses", messages)] == [
        ("function_call", False)
    ]


def test_foreign_calls_get_geminis_placeholder():
    parts = gemini.to_request(thread("U A[a,b] T(b) T(a)"))["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in parts] == [
        "skip_thought_signature_validator",
        None,
    ]


@each_target
@given(valid_threads())
def test_requests_obey_the_rules_and_earlier_turns_never_change(name, messages):
    module, before = (
        by_name(name),
        copy.deepcopy(messages := [{"role": "user", "content": "Hi"}, *messages]),
    )
    whole = module.to_request(messages)
    getattr(rules, name)(whole)
    assert messages == before
    for end in range(1, len(messages)):
        if messages[end]["role"] != "tool":
            earlier = module.to_request(messages[:end])
            turns, count = whole[TURNS[name]], len(earlier[TURNS[name]])
            if name == "bedrock":  # Neighbours merge, so the last turn may grow.
                last = earlier["messages"][-1]["content"]
                assert earlier["messages"][:-1] == turns[: count - 1]
                assert last == turns[count - 1]["content"][: len(last)]
            else:
                assert earlier == whole | {TURNS[name]: turns[:count]}
    assert module.to_request(**module.from_request(whole)) == whole


@each_target
@given(damaged_threads())
def test_a_state_sends_a_legal_request_whatever_it_holds(name, messages):
    getattr(rules, name)(request := State(["Hi", *messages]).to_request(name))
    json.dumps(request, ensure_ascii=False).encode()


@each_target
@pytest.mark.parametrize("shorthand", ["U A[a]", "U A[a] U", "U T(a)"])
def test_a_broken_pair_is_not_mended_in_silence(name, shorthand):
    with pytest.raises(ConversionError, match=r"\$\[1\].*repair_messages"):
        by_name(name).to_request(thread(shorthand))


def test_outputs_under_a_previous_response_are_legal_there_alone():
    body = {
        "previous_response_id": "r",
        "input": [{"type": "function_call_output", "call_id": "a", "output": "ok"}],
    }
    found = responses.from_request(body)
    assert responses.to_request(**found) == State(found["messages"]).to_request("responses") == body
    with pytest.raises(ConversionError):
        anthropic.to_request(**found)


def test_a_late_system_message_is_marked_user_text_unless_it_came_from_there():
    assert anthropic.to_request(thread("U S"))["messages"][1] == user(
        {"type": "text", "text": "[SYSTEM]: system 1"}
    )
    assert gemini.to_request(thread("U S"))["contents"][1]["parts"] == [
        {"text": "[SYSTEM]: system 1"}
    ]
    assert (
        anthropic.to_request(**anthropic.from_request({"messages": thread("U S")}))["messages"][1][
            "role"
        ]
        == "system"
    )


@each_target
def test_media_survive_in_user_messages_and_results(name):
    messages = [user(IMAGE, PDF), calling(call("a"), call("b")), result("a", [IMAGE]), result("b")]
    getattr(rules, name)(request := by_name(name).to_request(messages))
    assert (json.dumps(request).count("R0lGODlh"), json.dumps(request).count("JVBERi0=")) == (2, 1)
    back = by_name(name).from_request(request)["messages"][0]["content"][-2:]
    assert (back[0]["image_url"]["url"], back[1]["file"]["file_data"]) == (
        IMAGE["image_url"]["url"],
        PDF["file"]["file_data"],
    )


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("anthropic", AUDIO),
        ("gemini", {"type": "file", "file": {"file_id": "f"}}),
        ("responses", {"type": "future"}),
    ],
)
def test_what_a_target_cannot_take_raises_with_its_path_or_is_dropped_on_request(name, part):
    messages = [{"role": "assistant", "content": None}, user({"type": "text", "text": "Hi"}, part)]
    with pytest.raises(ConversionError, match="on_loss") as caught:
        by_name(name).to_request(messages)
    assert caught.value.path == "$[1].content[1]"
    assert by_name(name).to_request(messages, on_loss="drop") == by_name(name).to_request(
        user({"type": "text", "text": "Hi"})
    )


def test_error_flags_and_cache_marks_cross_over():
    failed = {"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True}
    marked = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "5m"}}
    used = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}],
    }
    found = anthropic.from_request(body := {"messages": [user(marked), used, user(failed)]})
    assert anthropic.to_request(**found) == body
    assert gemini.to_request(**found)["contents"][2]["parts"][0]["functionResponse"][
        "response"
    ] == {"error": "no"}
    assert responses.to_request(**found)["input"][0]["content"][0]["prompt_cache_breakpoint"] == {
        "mode": "explicit"
    }


NAMED = {"type": "function", "function": {"name": "f"}}


@each_target
@given(st.sampled_from(["auto", "none", "required", NAMED]))
def test_choices_tools_and_formats_come_back(name, choice):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = [
        {"type": "function", "function": {"name": "f", "description": "F.", "parameters": schema}}
    ]
    written = {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
    found = by_name(name).from_request(
        by_name(name).to_request("Hi", tools=tools, tool_choice=choice, response_format=written)
    )
    if (name, choice) == ("bedrock", "none"):  # It can only leave the tools out.
        assert "tools" not in found
        return
    assert found["tool_choice"] == choice
    assert found["tools"][0]["function"].items() >= tools[0]["function"].items()
    assert found["response_format"]["json_schema"]["schema"] == schema


def test_custom_tools_and_legacy_functions():
    grammar = {"syntax": "regex", "definition": "a+"}
    tool = {
        "type": "custom",
        "custom": {"name": "sh", "format": {"type": "grammar", "grammar": grammar}},
    }
    messages = [
        "Hi",
        calling({"id": "a", "type": "custom", "custom": {"name": "sh", "input": "a"}}),
        result(),
    ]
    request = responses.to_request(messages, tools=[tool])
    assert request["tools"] == [
        {"type": "custom", "name": "sh", "format": {"type": "grammar", **grammar}}
    ]
    assert [item["type"] for item in request["input"][1:]] == [
        "custom_tool_call",
        "custom_tool_call_output",
    ]
    assert chat.to_request(**responses.from_request(request)) == chat.to_request(
        messages, tools=[tool]
    )
    with pytest.raises(ConversionError, match="custom"):
        anthropic.to_request(messages)
    legacy = [
        "Hi",
        {"role": "assistant", "function_call": call()["function"]},
        {"role": "function", "name": "f", "content": "ok"},
    ]
    rules.anthropic(request := anthropic.to_request(legacy))
    assert request["messages"][2]["content"][0]["content"] == "ok"


def test_gemini_citations_count_characters_and_a_blocked_prompt_is_a_filter():
    reply = REPLIES["gemini"](calls=False)
    reply["candidates"][0]["content"]["parts"] = [{"text": "é a"}]
    reply["candidates"][0]["groundingMetadata"] = {
        "groundingChunks": [{"web": {"uri": "u", "title": "t"}}],
        "groundingSupports": [
            {"segment": {"startIndex": 3, "endIndex": 4}, "groundingChunkIndices": [0]}
        ],
    }
    [note] = gemini.from_response(reply)["choices"][0]["message"]["annotations"]
    assert note["url_citation"] == {"url": "u", "title": "t", "start_index": 2, "end_index": 3}
    blocked = gemini.from_response({"prompt_feedback": {"block_reason": "OTHER"}})
    assert blocked["choices"][0]["finish_reason"] == "content_filter"


def test_a_results_texts_stay_apart_and_a_format_keeps_its_description():
    parts = [{"type": "text", "text": text} for text in "12"]
    assert '"1\\n2"' in json.dumps(gemini.to_request(["Hi", calling(call()), result("a", parts)]))
    written = {
        "type": "json_schema",
        "json_schema": {"name": "r", "description": "A poem.", "schema": {"properties": {}}},
    }
    assert all(
        "A poem." in json.dumps(by_name(name).to_request("Hi", response_format=written))
        for name in NAMES
    )


def test_calls_that_broke_their_schema_are_never_run():
    reply = anthropic.from_response(
        REPLIES["anthropic"]() | {"stop_reason": "schema_enforcement_failed"}
    )
    state = State(["Hi", reply])
    [answer] = state.run_tools([chatspec.Tool(lambda city: "ran", name="weather")])
    assert "not run" in answer["content"]
    assert "provider_data" not in json.dumps(state.window())


def test_what_model_dump_adds_is_not_sent_back():
    reply = REPLIES["anthropic"]() | {"container": {"id": "c", "expires_at": datetime.now()}}
    reply["content"][2]["caller"] = None
    assert replayed("anthropic", answered("anthropic", reply)) == REPLIES["anthropic"]()["content"]
    reply = REPLIES["responses"]()
    reply["output"][2]["async_"] = True
    assert replayed("responses", answered("responses", reply))[2]["async"] is True


def test_later_results_of_a_running_call_stay_where_they_are():
    used = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}],
    }
    started, failed = (
        {"type": "tool_result", "tool_use_id": "a", "content": one, "status": one}
        for one in ("running", "failed")
    )
    waiting = {"role": "assistant", "content": [{"type": "text", "text": "Waiting."}]}
    body = {
        "messages": [
            user({"type": "text", "text": "Hi"}),
            used,
            user(started),
            waiting,
            user(failed),
        ]
    }
    assert anthropic.to_request(**anthropic.from_request(body)) == body


OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}
SAID = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("responses", {"previous_response_id": "r", "input": [SAID, OUTPUT]}),
        ("responses", {"input": [SAID, {"type": "item_reference", "id": "fc_1"}, OUTPUT]}),
        (
            "gemini",
            {"cachedContent": "c", "contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        ),
    ],
)
def test_history_that_a_server_holds_is_never_lost_in_silence(name, body):
    state = State(by_name(name).from_request(body)["messages"])
    assert state.to_request(name) == body
    with pytest.raises(ConversionError, match="only its provider has"):
        state.window()
    assert state.window(on_loss="drop") == [SAID]


def test_a_dropped_tool_is_not_left_as_the_choice():
    custom = {"type": "custom", "custom": {"name": "sh"}}
    assert anthropic.to_request(
        "Hi", tools=[custom], tool_choice="required", on_loss="drop"
    ).keys() == {"messages"}
    assert anthropic.to_request("Hi", tools=[custom, NAMED], tool_choice=custom, on_loss="drop")[
        "tool_choice"
    ] == {"type": "auto"}


def test_refusals_and_spoken_replies_reach_every_target_as_words():
    reply = REPLIES["responses"](calls=False)
    reply["output"][0]["content"] = [{"type": "refusal", "refusal": "No way."}]
    refused = responses.from_response(reply)
    assert responses.to_request(["Hi", refused])["input"][1:] == reply["output"]
    spoken = {"role": "assistant", "content": None, "audio": {"id": "1", "transcript": "No way."}}
    for name in REPLIES:
        assert all(
            "No way." in json.dumps(by_name(name).to_request(["Hi", one]))
            for one in (refused, spoken)
        )
        with pytest.raises(ConversionError, match="transcript"):
            by_name(name).to_request(["Hi", spoken | {"audio": {"id": "1"}}])


def test_the_openai_stream_helpers_events_become_chunks():
    state = ChatCompletionStreamState()
    events = state.handle_chunk(
        ChatCompletionChunk.model_validate(chunk({"role": "assistant", "content": "Hi"}))
    )
    assert accumulate(chat.to_chunks(events))["choices"][0]["message"]["content"] == "Hi"
