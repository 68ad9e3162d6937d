"""Converse, through a real boto3 client whose answers are put in before anything is sent."""

import base64
import binascii
import json
import struct

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.validate import validate_parameters

from chatspec import Agent, ConversionError, State, accumulate, file_part, image_part
from chatspec.providers import bedrock
from chatspec.providers._names import NAMES, by_name
from tests.build import call, calling, result
from tests.providers import rules, samples
from tests.providers.test_conversion import AUDIO, IMAGE, PDF, answered, user
from tests.test_corpus import records, reply_of

CLIENT = {"region_name": "us-east-1", "aws_access_key_id": "x", "aws_secret_access_key": "x"}


def weather(city: str) -> str:
    return f"Sunny in {city}"


def frame(event):
    """One message of AWS's binary event stream."""
    [(kind, payload)] = event.items()
    headers = b""
    for name, value in ((b":event-type", kind.encode()), (b":message-type", b"event")):
        headers += struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
    body = json.dumps(payload).encode()
    start = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = start + struct.pack(">I", binascii.crc32(start)) + headers + body
    return message + struct.pack(">I", binascii.crc32(message))


class Body:
    def __init__(self, data):
        self.data, self.is_closed = data, False

    def stream(self):
        yield self.data

    def close(self):
        self.is_closed = True


class Server:
    """Calls `weather`, then answers."""

    def __init__(self):
        self.client, self.bodies, self.sources = boto3.client("bedrock-runtime", **CLIENT), [], []
        self.client.meta.events.register("before-send", self.handle)

    def handle(self, request, **_):
        self.bodies.append(body := json.loads(request.body))
        rules.bedrock(body)
        reply = samples.bedrock(len(self.bodies) % 2 == 1)
        if len(self.bodies) % 2:
            redacted = {"reasoningContent": {"redactedContent": samples.SIGNATURE}}
            reply["output"]["message"]["content"].insert(1, redacted)
        data = json.dumps(reply).encode()
        if request.url.endswith("stream"):
            data = b"".join(map(frame, samples.bedrock_events(reply)))
        self.sources.append(Body(data))
        return AWSResponse(request.url, 200, {}, self.sources[-1])


@pytest.fixture(scope="module")
def validate():
    model = boto3.client("bedrock-runtime", **CLIENT).meta.service_model
    shape = model.operation_model("Converse").input_shape
    return lambda body: validate_parameters(bedrock.to_sdk(body, modelId="m"), shape)


@pytest.mark.parametrize("stream", [False, True])
def test_boto3_drives_an_agent(stream):
    server, state = Server(), State()
    agent = Agent(bedrock.adapt(server.client.converse), model="m", max_tokens=9, tools=[weather])
    run = agent.run([user({"type": "text", "text": "Here?"}, IMAGE)], state=state, stream=stream)
    assert [message.text for message in run] == ["Looking.", "Sunny in Oslo", "Sunny."]
    assert (state.records[1].model, state.usage["total_tokens"]) == ("m", 30)
    question, reply, _ = (one["content"] for one in server.bodies[1]["messages"])
    assert base64.b64decode(question[1]["image"]["source"]["bytes"]) == b"GIF89a"
    assert reply[0]["reasoningContent"]["reasoningText"]["signature"] == samples.SIGNATURE
    assert reply[1] == {"reasoningContent": {"redactedContent": samples.SIGNATURE}}
    assert server.bodies[1]["inferenceConfig"] == {"maxTokens": 9}
    assert all(source.is_closed == stream for source in server.sources)


def test_boto3s_own_stream_and_keywords_are_read():
    body = bedrock.to_request([user(IMAGE)], tools=[weather])
    keywords = bedrock.to_sdk(body, modelId="m")
    assert bedrock.to_request(**bedrock.from_request(keywords)) == body
    completion = accumulate(bedrock.to_chunks(Server().client.converse_stream(**keywords)))
    assert completion["choices"][0]["finish_reason"] == "tool_calls"


def test_a_full_request_passes_botocore(validate):
    notes = file_part(b"a,b", filename="my  notes.v2.csv")
    messages = [
        {"role": "system", "content": "S"},
        calling(call("a:" * 40), content=" "),
        result("a:" * 40, [PDF]),
        user(PDF, PDF, notes, AUDIO, image_part("s3://bucket/a.png")),
        *(one for origin in samples.REPLIES for one in answered(origin)),
    ]
    body = bedrock.to_request(
        messages, tools=[weather], tool_choice="required", response_format=int
    )
    rules.bedrock(body)
    validate(body)
    text_format = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]
    assert json.loads(text_format["schema"])["additionalProperties"] is False
    with pytest.raises(ConversionError, match="by URL"):
        bedrock.to_request(user(image_part("https://example.com/a.png")))


def test_the_callers_cache_points_follow_what_they_cache(validate):
    def marked(text, **more):
        return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", **more}}

    messages = [
        {"role": "system", "content": [marked("S")]},
        user(marked("1"), marked("2"), marked("3")),
        calling(call()),
        result("a", [marked("4", ttl="1h")]),
    ]
    validate(body := bedrock.to_request(messages))
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert body["system"] == [{"text": "S"}]
    assert body["messages"][0]["content"][1::2] == [point] * 3
    assert body["messages"][2]["content"][1:] == [point]
    assert bedrock.to_request(**bedrock.from_request(body)) == body


def test_a_failure_has_its_status_and_unsigned_reasoning_stays_behind():
    reply = samples.bedrock()
    del reply["output"]["message"]["content"][0]["reasoningContent"]["reasoningText"]["signature"]
    messages = answered("bedrock", reply)
    messages[2] |= {"content": "", "provider_data": {"is_error": True}}
    _, said, answer = bedrock.to_request(messages, tool_choice="none")["messages"]
    assert [next(iter(block)) for block in said["content"]] == ["text", "toolUse"]
    assert answer["content"][0]["toolResult"]["status"] == "error"


def test_recorded_converse_requests_and_replies_come_back_as_they_were(corpora):
    for record in records(corpora, "bedrock"):
        given = record["request"]
        body = bedrock.to_request(**json.loads(json.dumps(bedrock.from_request(given))))
        assert body == {key: given[key] for key in given.keys() & {"system", "messages", *body}}
    for record in corpora("bedrock-exchanges"):
        blocks = record["response"]["output"]["message"]["content"]
        state = State(["Hi", bedrock.from_response(record["response"])])
        expected = [
            {key: block[key] for key in block if key != "type"}
            for block in blocks
            if "reasoningContent" not in block or "signature" in json.dumps(block)
        ]
        assert state.to_request("bedrock")["messages"][1]["content"] == expected


@pytest.mark.parametrize("name", [name for name in NAMES if name != "bedrock"])
def test_botocore_takes_every_other_providers_recorded_thread(corpora, validate, name):
    for record in records(corpora, name):
        found = by_name(name).from_request(record["request"])
        if "response" in record:
            found["messages"].append(reply_of(name, record)["choices"][0])
        state = State(found.pop("messages"))
        validate(state.to_request("bedrock", on_loss="drop", **found))


def server_call(given):
    use = {"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use", "input": given}
    return {"toolUse": use}


def replying(*blocks):
    message = {"role": "assistant", "content": list(blocks)}
    return bedrock.from_response({"output": {"message": message}, "stopReason": "max_tokens"})


@pytest.mark.parametrize(("given", "after"), [({}, ["Stop."]), ('{"que', [])])
def test_an_abandoned_or_cut_off_server_call_stays_behind(given, after):
    body = bedrock.to_request(["Go.", replying({"text": "Looking."}, server_call(given)), *after])
    assert body["messages"][1]["content"] == [{"text": "Looking."}]
    assert "toolConfig" not in body


def test_a_finished_server_call_goes_back_with_a_stand_in(validate):
    found = {"toolResult": {"toolUseId": "s", "content": [{"text": "Found."}]}}
    validate(body := bedrock.to_request(["Go.", replying(server_call({}), found), "More."]))
    assert body["messages"][1]["content"] == [server_call({}), found]
    assert [tool["toolSpec"]["name"] for tool in body["toolConfig"]["tools"]] == ["nova_grounding"]


def test_native_documents_and_files_get_distinct_names():
    source = {"s3Location": {"uri": "s3://bucket/a.pdf"}}
    stored = {"document": {"format": "pdf", "name": "a", "source": source}}
    [native] = bedrock.from_request({"messages": [user(stored)]})["messages"]
    file = {"type": "file", "file": PDF["file"] | {"filename": "a"}}
    [turn] = bedrock.to_request([native, user(file), native])["messages"]
    names = [block["document"]["name"] for block in turn["content"] if "document" in block]
    assert names == ["a", "a (2)", "a (3)"]


@pytest.mark.parametrize(
    ("edited", "expected"),
    [("[1]", {"json": [1]}), ("NaN", {"text": "NaN"}), ('1, "b": 2', {"text": '1, "b": 2'})],
)
def test_an_edited_json_block_goes_back_as_text_unless_it_is_still_json(edited, expected):
    body = {"messages": [{"role": "user", "content": [{"json": {"a": 1}}]}]}
    [message] = bedrock.from_request(body)["messages"]
    message["content"][0]["text"] = edited
    assert bedrock.to_request(message)["messages"][0]["content"] == [expected]


def test_a_prefill_ends_in_no_whitespace_before_its_cache_point():
    marked = {"type": "text", "text": "It is ", "cache_control": {"type": "ephemeral"}}
    _, prefill = bedrock.to_request(["Go.", {"role": "assistant", "content": [marked]}])["messages"]
    assert prefill["content"] == [{"text": "It is"}, {"cachePoint": {"type": "default"}}]
