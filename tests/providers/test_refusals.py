"""What providers refuse, or report in ways that could pass for success."""

import base64
import json
from dataclasses import dataclass

import pytest

import chatspec
from chatspec import Agent, ConversionError, OutputError, State, StreamError, Tool, accumulate
from chatspec.providers import anthropic, bedrock, gemini, mcp, responses
from chatspec.providers._names import NAMES, by_name
from tests.build import call, calling, result, thread
from tests.providers import rules, samples
from tests.providers.test_client_calls import response, said
from tests.providers.test_conversion import AUDIO, IMAGE, user

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
SEARCH = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv", "content": []}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def use(call_id, **more):
    return {"type": "tool_use", "id": call_id, "name": "f", "input": {}, **more}


def claude(*content, stop="end_turn", **more):
    return samples.anthropic() | {"content": list(content), "stop_reason": stop, **more}


@dataclass
class Count:
    n: int


def streamed_text(chunks):
    accumulator = chatspec.StreamAccumulator()
    return "".join(accumulator.feed(chunk).text or "" for chunk in chunks)


def kinds(state):
    turns = state.to_request("anthropic")["messages"]
    return [[block["type"] for block in turn["content"]] for turn in turns]


COMMENTED = {
    "responses": response(
        said("I will count.", "commentary"), said('{"value": 3}', "final_answer")
    ),
    "anthropic": claude(text("I will count."), SEARCH, FOUND, text('{"value"'), text(": 3}")),
}


@pytest.mark.parametrize("name", COMMENTED)
def test_commentary_is_set_apart_from_the_answer(name):
    module, accumulator = by_name(name), chatspec.StreamAccumulator()
    partials, shown = [], ""
    for chunk in module.to_chunks(samples.EVENTS[name](COMMENTED[name])):
        shown += accumulator.feed(chunk).text
        partials.append(chatspec.parse_partial(accumulator.completion(), int))
    reply = module.from_response(COMMENTED[name])
    assert shown == reply["choices"][0]["message"]["content"] == 'I will count.\n\n{"value": 3}'
    assert chatspec.parse_response(reply, int) == partials[-2] == 3
    assert "\\n" not in json.dumps(module.to_request(["Count.", reply]))
    reply["choices"][0]["message"]["content"] = "4"
    assert chatspec.parse_response(reply, int) == 4


@pytest.mark.parametrize("stream", [False, True])
def test_work_before_a_fallback_neither_runs_nor_goes_back(stream):
    fallback = {"type": "fallback", "from_": {"model": "a"}, "to": {"model": "b"}}
    reply = claude(THINKING, text("So"), SEARCH, use("old"), fallback, use("new"), stop="tool_use")
    if stream:
        state = State(["Go.", accumulate(anthropic.to_chunks(samples.anthropic_events(reply)))])
    else:
        state = State(["Go.", anthropic.from_response(reply)])
    assert [one["tool_call_id"] for one in state.run_tools([])] == ["new"]
    assert kinds(state)[1] == ["text", "fallback", "tool_use"]
    assert "from" in state.to_request("anthropic")["messages"][1]["content"][1]


def test_incomplete_and_superseded_calls_never_run():
    events = list(samples.anthropic_events(claude(text("Hi"), use("a"), stop="tool_use")))
    restarted = [*events[:-3], *samples.anthropic_events(claude(text("Hi"), id="msg_2"))]
    events[-3]["incomplete"] = True
    for stream in (events, restarted):
        assert "tool_calls" not in accumulate(anthropic.to_chunks(stream))["choices"][0]["message"]
    cut = samples.responses()
    cut["output"][2]["status"] = "incomplete"
    [answer] = chatspec.Toolbox([Tool(lambda city: 1, name="weather")]).run(
        responses.from_response(cut)
    )
    assert "not run" in answer["content"]


def test_unfinished_server_work_goes_back_only_until_the_user_moves_on():
    container = {"id": "box"}
    paused = claude(text("So"), SEARCH, THINKING, stop="pause_turn", container=container)
    state = State(["Go.", anthropic.from_response(paused)])
    assert kinds(state)[1] == ["text", "server_tool_use"]
    assert state.to_request("anthropic")["container"] == "box"
    finished = state.fork()
    finished.add_messages([anthropic.from_response(claude(FOUND, text("Done."))), "Thanks."])
    state.add_message("Never mind.")
    assert (kinds(state)[1], kinds(finished)[1]) == (["text"], ["text", "server_tool_use"])
    assert "container" not in state.to_request("anthropic") | finished.to_request("anthropic")


def test_a_result_echoes_its_toolset_or_caller():
    reply = anthropic.from_response(claude(use("a", toolset_name="browser"), stop="tool_use"))
    body = anthropic.to_request(["Go.", reply, result()])
    assert body["messages"][2]["content"][0]["toolset_name"] == "browser"
    called = samples.responses()
    called["output"][2]["caller"] = caller = {"type": "program", "caller_id": "p"}
    body = responses.to_request(["Go.", responses.from_response(called), result("call_1")])
    assert body["input"][-1]["caller"] == caller


@pytest.mark.parametrize(
    "blocks", [[], [{"type": "image", "data": "R0lGODlh", "mimeType": "image/gif"}]]
)
def test_an_error_result_for_anthropic_is_words_alone(blocks):
    failed = mcp.from_result({"content": blocks, "isError": True}, "a")
    rules.anthropic(body := anthropic.to_request(["Go.", calling(call()), failed]))
    sent = body["messages"][2]["content"][0]
    assert sent["is_error"] and sent["content"] and "image" not in json.dumps(sent)
    assert ("R0lGODlh" in json.dumps(body)) == bool(blocks)


def test_anthropic_gets_the_newest_four_marks_and_no_long_one_after_a_short():
    marks = [{"type": "ephemeral"}] * 4 + [
        {"type": "ephemeral", "ttl": "1h"},
        {"type": "ephemeral"},
    ]
    body = anthropic.to_request(user(*(text("A", cache_control=mark) for mark in marks)))
    sent = [block.get("cache_control") for block in body["messages"][0]["content"]]
    assert [mark and mark.get("ttl", "5m") for mark in sent] == [None, None, "1h", "1h", "1h", "5m"]


@pytest.mark.parametrize(
    ("name", "reply", "word"),
    [
        ("responses", response(status="failed", error={"message": "Boom."}), "Boom"),
        ("responses", response(status="queued"), "queued"),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED"),
        ("anthropic", claude(text("Half"), stop="server_timeout"), "server_timeout"),
        ("bedrock", samples.bedrock() | {"stopReason": "malformed_tool_use"}, "malformed"),
        ("chat", {"choices": [{"message": {"content": "3"}, "finish_reason": "error"}]}, "error"),
    ],
)
def test_a_failed_reply_is_an_error_and_is_not_stored(name, reply, word):
    with pytest.raises(OutputError, match=word):
        Agent(by_name(name).adapt(lambda **_: reply)).run("Go.", state=(state := State()))
    with pytest.raises(OutputError, match=word):
        chatspec.parse_response(by_name(name).from_response(reply), int)
    assert len(state) == 1


@pytest.mark.parametrize("stop", ["pause_turn", "compaction"])
def test_an_agent_goes_on_after_a_pause_and_counts_all_its_tokens(stop):
    steps = [
        {"type": kind, "input_tokens": 100, "output_tokens": 1}
        for kind in ("compaction", "message")
    ]
    usage = {"input_tokens": 100, "output_tokens": 1, "iterations": steps}
    replies = iter([claude(text("So"), stop=stop, usage=usage), claude(text("Done."), usage=None)])
    run = Agent(anthropic.adapt(lambda **_: next(replies))).run("Go.")
    assert (run.text, run.usage["total_tokens"]) == ("Done.", 202)


@pytest.mark.parametrize("reader", NAMES)
@pytest.mark.parametrize("origin", samples.EVENTS)
def test_another_apis_reply_or_stream_is_never_an_empty_message(reader, origin):
    reply = samples.REPLIES[origin]()
    if reader == origin:
        with pytest.raises(chatspec.MessageError, match=f"providers.{origin}.from_response"):
            State(reply)
        return
    with pytest.raises(StreamError):
        accumulate(by_name(reader).to_chunks(samples.EVENTS[origin](reply)))
    with pytest.raises(chatspec.MessageError):
        by_name(reader).from_response(reply)


def test_media_that_a_result_cannot_hold_follow_it_and_keep_their_path():
    messages = ["Go.", calling(call()), result("a", [IMAGE, AUDIO])]
    rules.gemini(body := gemini.to_request(messages))
    assert len(body["contents"][2]["parts"][0]["functionResponse"]["parts"]) == 1
    assert body["contents"][3]["parts"][1]["inlineData"]["mimeType"] == "audio/mpeg"
    with pytest.raises(ConversionError) as caught:
        by_name("chat").to_request(messages, server="groq")
    assert caught.value.path == "$[2].content[1]"
    with pytest.raises(ConversionError, match="audio/mpeg by URL"):
        responses.to_request(user(chatspec.file_part("https://example.com/a.mp3")))


def test_an_images_bytes_outrank_its_label():
    url = "data:image/png;base64," + base64.b64encode(b"\xff\xd8\xff" + bytes(20)).decode()
    body = bedrock.to_request(user(chatspec.image_part(url)))
    assert body["messages"][0]["content"][0]["image"]["format"] == "jpeg"


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
def test_a_parameter_that_claude_would_refuse_is_renamed_and_mapped_back(name):
    schema = {"type": "object", "properties": {"$top": {"type": "integer"}}, "required": ["$top"]}
    tool = Tool.from_definition({"name": "f", "parameters": schema}, lambda given: given)
    found = by_name(name).from_request(by_name(name).to_request("Hi", tools=[tool]))
    sent = found["tools"][0]["function"]["parameters"]
    [key] = sent["properties"]
    assert (key.isidentifier(), sent["required"], tool.call({key: 3})) == (True, [key], {"$top": 3})


def test_schemas_with_a_plain_meaning_are_mended():
    pair = {"type": "array", "items": [{"type": "number"}] * 2, "additionalItems": False}
    schemas = [{"type": "object"}, {"type": "object", "properties": {"to": pair}}]
    tools = [{"name": f"f{n}", "parameters": one} for n, one in enumerate(schemas)]
    empty, moved = (one["input_schema"] for one in anthropic.to_request("Hi", tools=tools)["tools"])
    assert empty["properties"] == {}
    mended = {"type": "array", "prefixItems": pair["items"], "maxItems": 2, "items": {}}
    assert moved["properties"]["to"] == mended


def test_geminis_own_refs_and_streamed_sources_are_read():
    schema = {
        "type": "OBJECT",
        "properties": {"ref": {"ref": "#/defs/A"}},
        "defs": {"A": {"type": "STRING"}},
    }
    body = {
        "contents": "Hi",
        "tools": [{"functionDeclarations": [{"name": "f", "parameters": schema}]}],
    }
    read = gemini.from_request(body)["tools"][0]["function"]["parameters"]
    assert (read["properties"], read["$defs"]) == (
        {"ref": {"$ref": "#/$defs/A"}},
        {"A": {"type": "string"}},
    )

    def piece(n):
        support = {"segment": {"endIndex": 1}, "groundingChunkIndices": [n]}
        grounding = {"groundingChunks": [{"web": {"uri": f"u{n}"}}], "groundingSupports": [support]}
        return {
            "candidates": [{"content": {"parts": [{"text": "a"}]}, "groundingMetadata": grounding}]
        }

    events = [piece(0), piece(1), {"candidates": [{"finishReason": "STOP"}]}]
    message = accumulate(gemini.to_chunks(events))["choices"][0]["message"]
    assert [one["url_citation"]["url"] for one in message["annotations"]] == ["u0", "u1"]


def test_a_citation_with_no_offsets_is_for_its_whole_text():
    item = said("Yes.")
    item["content"][0]["annotations"] = [{"type": "url_citation", "url": "u"}]
    [note] = responses.from_response(response(item))["choices"][0]["message"]["annotations"]
    assert (note["url_citation"]["start_index"], note["url_citation"]["end_index"]) == (0, 4)


def test_words_with_no_id_never_come_between_calls_and_their_outputs():
    made = responses.to_request(thread("U A[a,b] T(a) T(b)"))["input"]
    mixed = [*made[:2], {"role": "assistant", "content": "And"}, *made[2:]]
    sent = responses.to_request(**responses.from_request({"input": mixed}))["input"]
    assert sent == [made[0], mixed[2], *made[1:]]


def test_the_recorded_refusals_about_shape_are_mended_or_refused_before_sending(corpora):
    about_shape = ("No tool output found", "file type you uploaded")
    found = [
        one for one in corpora("rejected") if any(map(str(one["response"]).count, about_shape))
    ]
    assert found
    for record in found:
        try:
            sent = responses.to_request(**responses.from_request(record["request"]))["input"]
        except ConversionError as error:
            assert "audio/mpeg by URL" in str(error)
        else:
            kinds = " ".join(item.get("type", "message") for item in sent)
            assert "function_call message" not in kinds and ".mp3" not in json.dumps(sent)


@pytest.mark.parametrize("name", samples.REPLIES)
def test_an_agent_runs_no_call_when_tools_are_turned_off(name):
    def weather(city: str):
        ran.append(city)

    ran, replies = [], [samples.REPLIES[name](), samples.REPLIES[name](False)]
    agent = Agent(by_name(name).adapt(lambda **_: replies.pop(0)), model="m", tools=[weather])
    run = agent.run(thread("U A[a] T(a) A U"), tool_choice="none")
    assert (ran, run.text) == ([], "Sunny.")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"skills": []}, {"skills": [], "id": "waiting"}),
        (None, "waiting"),
        ({"id": "mine"}, {"id": "mine"}),
        ("mine", "mine"),
    ],
)
def test_a_waiting_container_is_named_unless_the_caller_names_another(given, expected):
    def create(**request):
        assert request["container"] == expected
        return claude(text("Done."))

    paused = claude(SEARCH, stop="pause_turn", container={"id": "waiting"})
    anthropic.adapt(create)(["Go.", anthropic.from_response(paused)], container=given)


@pytest.mark.parametrize("details", [{"reason": "reasoning_deadline_exceeded"}, None])
def test_a_response_that_is_incomplete_for_an_unknown_reason_has_failed(details):
    reply = response(said("Half"), status="incomplete", incomplete_details=details)
    with pytest.raises(OutputError, match="failed"):
        Agent(responses.adapt(lambda **_: reply)).run("Go.")


def test_a_gemini_stream_is_whole_once_every_candidate_has_ended():
    half = {"content": {"parts": [{"text": "Half"}]}}
    for candidates in ([half], [half | {"finishReason": "STOP"}, half | {"index": 1}]):
        with pytest.raises(StreamError, match="ended before"):
            accumulate(gemini.to_chunks([{"candidates": candidates}]))
    blocked = accumulate(gemini.to_chunks([{"promptFeedback": {"blockReason": "SAFETY"}}]))
    assert blocked["choices"][0]["finish_reason"] == "content_filter"


def calls_run_from(reply):
    ran, state = [], State(["Go.", reply])
    state.run_tools([Tool.from_definition({"name": name}, ran.append) for name in ("f", "weather")])
    return len(ran)


@pytest.mark.parametrize(("arguments", "runs"), [("", 0), ("{}", 1)])
def test_a_call_that_is_left_in_progress_runs_only_if_its_arguments_are_whole(arguments, runs):
    made = {"type": "function_call", "call_id": "a", "name": "f", "status": "in_progress"}
    reply = response(made | {"arguments": arguments})
    assert calls_run_from(responses.from_response(reply)) == runs


def test_a_failed_replys_calls_do_not_run_from_its_bare_message():
    for failed in (
        anthropic.from_response(claude(use("a"), stop="server_timeout")),
        bedrock.from_response(samples.bedrock() | {"stopReason": "malformed_tool_use"}),
        responses.from_response(samples.responses() | {"status": "cancelled"}),
    ):
        assert calls_run_from(failed["choices"][0]["message"]) == 0


def test_geminis_words_before_its_code_are_no_part_of_the_answer():
    parts = [
        {"text": "Counting."},
        {"executableCode": {"language": "PYTHON", "code": "1"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "3"}},
        {"text": '{"n": 3}'},
    ]
    segments = [{"endIndex": 9}, {"partIndex": 3, "endIndex": 8}]
    grounding = {
        "groundingChunks": [{"web": {"uri": "https://example.com"}}],
        "groundingSupports": [{"segment": one, "groundingChunkIndices": [0]} for one in segments],
    }
    candidate = {"content": {"parts": parts}, "finishReason": "STOP"}
    reply = {"candidates": [candidate | {"groundingMetadata": grounding}]}
    whole = gemini.from_response(reply)
    assert chatspec.parse_response(whole, Count) == Count(3)
    assert streamed_text(gemini.to_chunks([reply])) == 'Counting.\n\n{"n": 3}'
    assert gemini.to_request(["Go.", whole])["contents"][1]["parts"] == parts
    message = whole["choices"][0]["message"]
    spans = [one["url_citation"] for one in message["annotations"]]
    cited = [message["content"][one["start_index"] : one["end_index"]] for one in spans]
    assert cited == ["Counting.", '{"n": 3}']


@pytest.mark.parametrize(
    ("phase", "first", "last"), [(None, "Searching.", '{"n": 3}'), ("final_answer", '{"n":', "3}")]
)
def test_words_before_a_search_are_commentary_unless_their_phase_denies_it(phase, first, last):
    search = {"type": "web_search_call", "id": "ws", "status": "completed"}
    whole = responses.from_response(response(said(first, phase), search, said(last, phase)))
    assert chatspec.parse_response(whole, Count) == Count(3)
