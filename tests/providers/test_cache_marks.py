"""Cache marks, and the limit on a request's size."""

import json

import pytest

from chatspec import Agent, ConversionError, State, image_part
from chatspec.providers import anthropic, bedrock
from tests.build import call, calling, result, thread

MARK = {"type": "ephemeral"}


def marks(body):
    system = body.get("system")
    holders = [system, *(message["content"] for message in body["messages"])]
    blocks = [block for held in holders if isinstance(held, list) for block in held]
    return [block for block in blocks if "cache_control" in block]


def marked(text, **mark):
    return {
        "role": "user",
        "content": [{"type": "text", "text": text, "cache_control": MARK | mark}],
    }


def test_the_system_prompt_and_the_end_are_marked_on_request_and_never_stored():
    state = State(thread("S U A U"))
    assert marks(state.to_request("anthropic")) == []
    found = marks(state.to_request("anthropic", cache=True))
    assert [block["text"] for block in found] == ["system 0", "user 3"]
    assert "cache_control" not in state.to_json()


def test_a_third_mark_goes_where_the_lookback_would_not_reach():
    ids = [f"c{n}" for n in range(15)]
    messages = [*thread("S U"), calling(*map(call, ids)), *map(result, ids)]
    found = marks(anthropic.to_request(messages, cache=True))
    assert [block.get("text") or block["tool_use_id"] for block in found] == [
        "system 0",
        "user 1",
        "c14",
    ]


def test_the_callers_own_marks_come_first_and_lifetimes_never_grow():
    own = [marked(str(n), ttl="1h") for n in range(3)]
    found = marks(anthropic.to_request([*thread("S"), *own, *thread("A U")], cache=True))
    lifetimes = [block["cache_control"].get("ttl", "5m") for block in found]
    assert len(found) == 4 and lifetimes == sorted(lifetimes)
    assert {"0", "1", "2"} < {block["text"] for block in found}


def test_thinking_is_never_marked():
    thinking = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    reply = anthropic.from_response({"content": [{"type": "text", "text": "So"}, thinking]})
    assert all(
        block["type"] == "text" for block in marks(anthropic.to_request(["Hi", reply], cache=True))
    )


def test_an_agent_marks_once_a_second_request_is_likely():
    sent = []

    def create(**body):
        sent.append(body)
        return {"content": [{"type": "text", "text": "OK"}], "stop_reason": "end_turn"}

    agent, state = Agent(anthropic.adapt(create), max_tokens=9), State()
    agent.run("One", state=state)
    agent.run("Two", state=state)
    agent.run("Three", state=state, cache=False)
    agent.run([marked("Four"), "Five"], state=state)
    assert [[block["text"] for block in marks(body)] for body in sent] == [
        [],
        ["Two"],
        [],
        ["Four"],
    ]


def test_bedrock_gets_cache_points_on_request():
    point = {"cachePoint": {"type": "default"}}
    body = bedrock.to_request(thread("S U A U"), cache=True)
    assert body["system"][-1] == body["messages"][-1]["content"][-1] == point
    assert "cachePoint" not in json.dumps(bedrock.to_request(thread("S U A U")))


def screenshot(size):
    return {"role": "user", "content": [image_part(b"\x89PNG\r\n\x1a\n" + bytes(size))]}


def test_the_oldest_media_give_way_to_the_size_limit():
    messages = [screenshot(2_000_000), *thread("A")] * 15 + [screenshot(2_000_000)]
    body = anthropic.to_request(messages)
    assert 14e6 < len(json.dumps(body)) < 32e6
    assert "left out" in json.dumps(body["messages"][0])
    assert body["messages"][-1]["content"][0]["type"] == "image"


def test_media_that_the_model_has_not_seen_are_not_dropped_in_silence():
    with pytest.raises(ConversionError, match="32 MB"):
        anthropic.to_request([screenshot(25_000_000)])
