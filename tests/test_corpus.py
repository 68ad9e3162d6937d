"""Recorded provider traffic, read from the folder that CHATSPEC_CORPUS names."""

import json
import statistics

import pytest

import chatspec
from chatspec.providers._names import NAMES, by_name
from tests.build import result
from tests.providers import rules
from tests.providers.samples import TURNS

RECORDED = ("chat", "responses", "anthropic", "gemini")
SIGNED = ("signature", "thoughtSignature", "thought_signature", "encrypted_content")
SPOKEN = ("text", "thinking", "content", "arguments", "output", "instructions", "system", "error")


def strings(value, keys, key=None):
    if isinstance(value, dict):
        return [text for inner, item in value.items() for text in strings(item, keys, inner)]
    if isinstance(value, list):
        return [text for item in value for text in strings(item, keys, key)]
    return [value] if key in keys and isinstance(value, str) and value else []


def records(corpus, name):
    return [one for one in corpus(f"{name}-exchanges", f"{name}-streams") if one["request"]]


def reply_of(name, record):
    if "response" in record:
        return by_name(name).from_response(record["response"])
    return chatspec.accumulate(by_name(name).to_chunks(chatspec.iter_sse(record["sse"])))


def test_chat_histories_survive_exactly_and_raise_no_false_alarm(corpus):
    for record in records(corpus, "chat"):
        messages = record["request"]["messages"]
        assert chatspec.load_messages(chatspec.dump_messages(messages)) == messages
        assert json.dumps(chatspec.pack_messages(chatspec.unpack_messages(messages))) == json.dumps(
            messages
        )
        allowed = (
            {"empty_content", "empty_tool_calls"} if record["provider"] == "mistral" else set()
        )
        assert {problem.code for problem in chatspec.check_messages(messages)} <= allowed
        if "response" in record:
            (state := chatspec.State()).add_message(record["response"])
            assert state.last_message["role"] == "assistant"


def test_chat_streams_add_up(corpus):
    for record in corpus("chat-streams"):
        lines = (line[5:] for line in record["sse"].split("\n") if line.startswith("data: {"))
        chunks = [json.loads(line) for line in lines]
        if any("error" in chunk for chunk in chunks):
            with pytest.raises(chatspec.StreamError):
                reply_of("chat", record)
            continue
        deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        [message] = chatspec.unpack_messages(reply_of("chat", record))
        assert message.text == "".join(delta.get("content") or "" for delta in deltas)
        fragments = [one for delta in deltas for one in delta.get("tool_calls") or ()]
        calls = message.tool_calls or []
        assert [call.id for call in calls] == [one["id"] for one in fragments if one.get("id")]
        assert "".join(call.raw_arguments for call in calls) == "".join(
            strings(fragments, ["arguments"])
        )
        assert "".join(strings(deltas, ["reasoning", "reasoning_content"])) in message.reasoning


def test_the_token_estimate_errs_high_but_not_far(corpus):
    ratios = []
    for record in records(corpus, "chat"):
        request = record["request"]
        kinds = {
            part["type"]
            for one in request["messages"]
            if isinstance(one.get("content"), list)
            for part in one["content"]
        }
        if record["provider"] == "openai" and kinds <= {"text"}:
            estimate = chatspec.estimate_tokens(request["messages"], tools=request.get("tools"))
            ratios.append(estimate / reply_of("chat", record)["usage"]["prompt_tokens"])
    assert sum(ratio < 1 for ratio in ratios) <= 0.05 * len(ratios)
    assert statistics.median(ratios) <= 1.6


@pytest.mark.parametrize("name", RECORDED)
def test_requests_keep_their_words_and_signatures(corpus, name):
    module = by_name(name)
    for record in records(corpus, name):
        back = module.to_request(**json.loads(json.dumps(module.from_request(record["request"]))))
        for key in (TURNS[name], "system", "instructions", "systemInstruction"):
            sent, again = ({key: body.get(key)} for body in (record["request"], back))
            assert strings(again, SIGNED) == strings(sent, SIGNED)
            assert sorted(strings(again, SPOKEN)) == sorted(strings(sent, SPOKEN)), record["source"]


@pytest.mark.parametrize("name", RECORDED)
def test_replies_replay_and_histories_convert(corpus, name):
    for record in records(corpus, name):
        try:
            [reply] = chatspec.pack_messages(reply_of(name, record))
        except chatspec.StreamError:
            assert '"error"' in record["sse"]
            continue
        found = by_name(name).from_request(record["request"])
        found["messages"] += [
            reply,
            *(result(one["id"]) for one in reply.get("tool_calls", ())),
            "Go on.",
        ]
        if "response" in record:
            replayed = strings(by_name(name).to_request(**found), SIGNED)
            assert set(strings(record["response"], SIGNED)) <= set(replayed), record["source"]
        for other in set(NAMES) - {name}:
            request = by_name(other).to_request(**found, on_loss="drop")
            getattr(rules, other)(request)
            assert name == "chat" or not set(strings(found, SIGNED)) & set(strings(request, SIGNED))
            try:
                assert by_name(other).to_request(**found) == request
            except chatspec.ConversionError as error:
                assert other in str(error).lower() or "has no call" in str(error)
