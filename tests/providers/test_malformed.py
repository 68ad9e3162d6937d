"""Native data of the wrong type is refused with its path, or passed on; it never crashes."""

import json

import pytest

from chatspec import MessageError, accumulate
from chatspec.providers import bedrock, gemini, responses
from tests.build import result
from tests.providers.test_client_calls import asked


def test_gemini_refuses_a_call_beside_text_that_is_no_string():
    part = {"functionCall": {"name": "f"}, "text": 0}
    with pytest.raises(MessageError) as caught:
        gemini.from_response({"candidates": [{"content": {"parts": [part]}}]})
    assert caught.value.path == "$.candidates[0]"


@pytest.mark.parametrize("part", [{"fileData": {"fileUri": 1}}, {"inlineData": {"data": 1}}])
def test_gemini_refuses_media_that_are_no_string(part):
    with pytest.raises(MessageError) as caught:
        gemini.from_request({"contents": [{"role": "user", "parts": [part]}]})
    assert caught.value.path == "$.contents[0]"


def test_a_found_tool_whose_function_is_no_object_is_passed_on():
    found = [{"type": "function", "function": "clock"}]
    messages = [*asked("tool_search_call").messages, result("a", json.dumps(found))]
    assert responses.to_request(messages)["input"][-1]["tools"] == found


def test_a_cache_point_may_follow_a_stored_document_that_is_no_object():
    block = {"document": "report"}
    part = {"type": "native", "provider_data": {"provider": "bedrock", "block": block}}
    body = bedrock.to_request([{"role": "user", "content": [part]}], cache=True)
    assert body["messages"][0]["content"][-2:] == [block, {"cachePoint": {"type": "default"}}]


def test_a_bedrock_call_delta_with_no_input_adds_nothing():
    start = {"toolUse": {"toolUseId": "a", "name": "f"}}
    events = [
        {"contentBlockStart": {"contentBlockIndex": 0, "start": start}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {}}}},
        {"contentBlockStop": {"contentBlockIndex": 0}},
        {"messageStop": {"stopReason": "tool_use"}},
    ]
    message = accumulate(bedrock.to_chunks(events))["choices"][0]["message"]
    assert message["tool_calls"][0]["function"] == {"name": "f", "arguments": "{}"}
