"""Each API's thread rules, stated without the code under test."""

import re

from tests.build import assert_paired


def assert_distinct(ids, pattern):
    assert len(ids) == len(set(ids))
    assert all(re.fullmatch(pattern, one) for one in ids)


def chat(body):
    assert_paired(body["messages"])
    calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
    assert_distinct([call["id"] for call in calls], ".{1,40}")
    assert all(re.fullmatch(r"[\w-]{1,64}", call[call["type"]]["name"]) for call in calls)
    assert all([] not in (one.get("content"), one.get("tool_calls")) for one in body["messages"])


def responses(body):
    def ids(kind):
        return [item["call_id"] for item in body["input"] if item.get("type") == kind]

    assert_distinct(ids("function_call"), ".{1,64}")
    assert sorted(ids("function_call")) == sorted(ids("function_call_output"))


def anthropic(body):
    awaited, ids = [], []
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks and any(block["type"] != "text" or block["text"].strip() for block in blocks)
        assert all(block["text"] for block in blocks if block["type"] == "text")
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert blocks[: len(results)] == results and all(
            one.get("content") != [] for one in results
        )
        assert sorted(one["tool_use_id"] for one in results) == sorted(awaited)
        awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += awaited
    assert_distinct(ids, r"[\w-]+")
    assert not awaited
    assert message["role"] != "assistant" or not blocks[-1].get("text", "x")[-1].isspace()


def gemini(body):
    awaited, previous = [], None
    for content in body["contents"]:
        parts = content["parts"]
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert parts and len(answers) in (0, len(parts))
        assert [(one.get("id"), one["name"]) for one in answers] == awaited
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        awaited = [(one.get("id"), one["name"]) for one in calls]
        assert not calls or previous == "user"
        assert all(re.fullmatch(r"[A-Za-z_][\w.:-]*", one["name"]) for one in calls)
        previous = content["role"]
    assert not awaited


def bedrock(body):
    awaited, ids, names = [], [], []
    for position, message in enumerate(body["messages"]):
        blocks = message["content"]
        assert blocks and message["role"] == ("user", "assistant")[position % 2]
        assert all(len(block) == 1 and block.get("text", "x").strip() for block in blocks)
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        assert sorted(one["toolUseId"] for one in results) == sorted(awaited)
        assert all(one["content"] for one in results)
        assert not results or all(block.keys() & {"toolResult", "cachePoint"} for block in blocks)
        documents = [block["document"]["name"] for block in blocks if "document" in block]
        assert not documents or any("text" in block for block in blocks)
        awaited = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        ids, names = ids + awaited, names + documents
    assert_distinct(ids, r"[\w.:-]{1,64}")
    assert_distinct(names, r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*")
    assert not awaited and (not ids or body["toolConfig"]["tools"])
