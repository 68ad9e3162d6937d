"""Anthropic's thinking is valid only after the very prefix that it was written for."""

import json
from pathlib import Path

import pytest

from chatspec import State, accumulate, repair_messages, trim_messages
from chatspec.providers import anthropic
from tests.build import result, thread
from tests.providers import samples


def weather(city: str): ...


def thinks(request):
    turns = (one for one in request["messages"] if one["role"] == "assistant")
    return [turn["content"][0]["type"] == "thinking" for turn in turns]


def add_turn(state, **options):
    state.add_message("Weather?")
    state.to_request("anthropic", **options)
    state.add_messages([anthropic.from_response(samples.anthropic()), result("toolu_1")])


def test_an_unchanged_prefix_keeps_every_block_through_a_save():
    add_turn(state := State(system="A"), tools=[weather])
    add_turn(state, tools=[weather])
    reopened = State.from_json(json.dumps(json.loads(state.to_json()), sort_keys=True))
    assert thinks(reopened.to_request("anthropic", tools=[weather])) == [True, True]
    assert thinks(reopened.to_request("anthropic", tools=[weather, thinks])) == [False, False]


def test_a_new_system_prompt_voids_old_blocks_but_not_those_written_after_it():
    state = State(
        ["Weather?", anthropic.from_response(samples.anthropic()), result("toolu_1")], system="A"
    )
    state.system = "B"
    add_turn(state)
    assert (
        thinks(state.to_request("anthropic"))
        == thinks(anthropic.to_request(state))
        == [False, True]
    )


def test_a_block_written_for_a_trimmed_window_goes_with_that_window_alone():
    add_turn(state := State(thread("U A")), max_messages=1)
    assert thinks(state.to_request("anthropic", max_messages=3)) == [True]
    assert thinks(state.to_request("anthropic")) == [False, False]


def test_an_edit_voids_later_blocks_and_a_cache_mark_does_not():
    add_turn(state := State())
    add_turn(state)
    messages = state.messages
    messages[0]["content"] = [
        {"type": "text", "text": "Weather?", "cache_control": {"type": "ephemeral"}}
    ]
    assert thinks(anthropic.to_request(messages)) == [True, True]
    messages[2]["content"] = "redacted"
    assert thinks(anthropic.to_request(messages)) == [True, False]


@pytest.mark.parametrize(
    ("earlier", "change"),
    [
        ("U A U", lambda messages: trim_messages(messages, max_messages=3)),
        ("U T(x)", lambda messages: repair_messages(messages)[0]),
    ],
)
def test_trimming_or_repairing_a_plain_list_voids_later_blocks(earlier, change):
    turn = [anthropic.from_response(samples.anthropic()), result("toolu_1")]
    assert thinks(anthropic.to_request(change(["Hi", *turn]))) == [True]
    assert thinks(anthropic.to_request(change([*thread(earlier), *turn]))) == [False]


def test_a_plain_list_notices_a_new_prompt_if_the_reply_knows_its_request():
    messages = thread("S U")
    messages += [
        anthropic.from_response(samples.anthropic(), sent={"messages": messages}),
        result("toolu_1"),
    ]
    for history in (messages, anthropic.from_request(anthropic.to_request(messages))["messages"]):
        assert thinks(anthropic.to_request(history)) == [True]
        assert thinks(
            anthropic.to_request([{"role": "system", "content": "New."}, *history[1:]])
        ) == [False]


@pytest.mark.parametrize("has_system", [True, False])
def test_a_body_written_by_hand_with_string_content_binds_its_reply(has_system):
    body = {"messages": [{"role": "user", "content": "Weather?"}]}
    if has_system:
        body["system"] = "Be brief."
    else:
        use = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": "a", "content": "Rain"}
        body["messages"] += [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [answer]},
        ]
    history = anthropic.from_request(body)["messages"]
    history += [anthropic.from_response(samples.anthropic(), sent=body), result("toolu_1")]
    assert thinks(anthropic.to_request(history))[-1]
    assert not thinks(anthropic.to_request(history[1:]))[-1]


def test_removing_an_earlier_turns_blocks_voids_later_thinking():
    add_turn(state := State())
    add_turn(state)
    messages = state.messages
    del messages[1]["provider_data"]
    assert thinks(anthropic.to_request(messages)) == [False, False]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_sent_overrides_the_request_that_a_state_remembers(is_streamed):
    state = State([*thread("U A S U A[a:1] T(a:1)"), "Weather?"], system="A")
    sent = state.to_request("anthropic", tools=[weather])
    state.to_request("anthropic", max_messages=2)  # A preview.
    reply = anthropic.from_response(samples.anthropic(), sent=sent)
    if is_streamed:
        events = samples.anthropic_events(samples.anthropic())
        reply = accumulate(anthropic.to_chunks(events, sent=sent))
    State(store=state.store).add_messages([reply, result("toolu_1")])
    assert thinks(state.to_request("anthropic", tools=[weather]))[-1]
    assert not thinks(state.to_request("anthropic", tools=[weather], max_messages=4))[-1]
    assert not thinks(state.to_request("anthropic"))[-1]


def test_version_1_provider_data_replays_from_a_plain_file():
    document = json.loads((Path(__file__).parents[1] / "state/fixtures/v1.json").read_bytes())
    system = {"role": "system", "content": "Be brief.\n\nYour identity:\nname: yu"}
    messages = [system, *document["messages"][:3]]
    assert thinks(anthropic.to_request(messages)) == [True]
    assert thinks(anthropic.to_request(messages[1:])) == [False]


@pytest.mark.parametrize("more", [{}, {"properties": {"a": {"type": "array"}}}])
def test_thinking_keeps_the_unmended_schemas_that_it_was_written_for(more):
    schema = {"type": "object", **more}
    sent = anthropic.to_request("Weather?") | {"tools": [{"name": "f", "input_schema": schema}]}
    reply = anthropic.from_response(samples.anthropic(), sent=sent)
    state = State(["Weather?", reply, result("toolu_1")])
    request = state.to_request("anthropic", tools=[{"name": "f", "parameters": schema}])
    assert (thinks(request), request["tools"]) == ([True], sent["tools"])
    assert thinks(state.to_request("anthropic", tools=[weather])) == [False]


MARK = {"cache_control": {"type": "ephemeral"}}
GIF = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "start" + "s" * 64}
USE = {"type": "tool_use", "id": "t1", "name": "f", "input": {"z": 1.5, "a": ["é"]}}
FAILED = {"type": "tool_result", "tool_use_id": "t1", "content": [GIF], "is_error": True}
EVERY_KIND_OF_BLOCK = {
    "system": "Be brief.",
    "tools": [{"name": "f", "input_schema": {"type": "object", "properties": {}}, **MARK}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Où?"}, {**GIF, **MARK}]},
        {"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "So."}, USE]},
        {"role": "user", "content": [FAILED]},
    ],
}


def test_the_digests_that_stored_threads_hold_never_change():
    reply = {"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "Done."}]}
    [choice] = anthropic.from_response(reply, sent=EVERY_KIND_OF_BLOCK)["choices"]
    of_the_request = {"sent": "95b01a94c2f558f6", "tools": "710592b44aa59f33"}
    assert choice["message"]["provider_data"]["bound_to"] == of_the_request

    body = {**EVERY_KIND_OF_BLOCK, "messages": [*EVERY_KIND_OF_BLOCK["messages"], reply]}
    last = anthropic.from_request(body)["messages"][-1]
    of_the_messages = {"prefix": "305fd244e47a4b72", "tools": "710592b44aa59f33"}
    assert last["provider_data"]["bound_to"] == of_the_messages
