"""One reply from each provider, whole and as events: it thinks, speaks and calls `weather`."""

import base64
import json

SIGNATURE = base64.b64encode(b"signed\xfb\xff\xfe").decode()
ARGUMENTS = {"city": "Oslo"}


def chat(calls=True):
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)},
    }
    return {"role": "assistant", "content": "Looking.", "tool_calls": [call]} if calls else "Sunny."


def anthropic(calls=True):
    content = [
        {"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE},
        {"type": "text", "text": "Looking."},
        {
            "type": "server_tool_use",
            "id": "srvtoolu_1",
            "name": "web_search",
            "input": {"query": "q"},
        },
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": ARGUMENTS},
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content if calls else [{"type": "text", "text": "Sunny."}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 5},
    }


def anthropic_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        start, deltas = dict(block), []
        for key in block.keys() & {"text", "thinking"}:
            start[key], deltas = (
                "",
                [{"type": f"{key}_delta", key: letter} for letter in block[key]],
            )
        if "signature" in block:
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            start["input"] = {}
            deltas = [
                {"type": "input_json_delta", "partial_json": one}
                for one in json.dumps(block["input"])
            ]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": one} for one in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reply["stop_reason"]},
        "usage": {"output_tokens": 5},
    }
    yield {"type": "message_stop"}


def responses(calls=True):
    text = {"type": "output_text", "text": "Looking." if calls else "Sunny.", "annotations": []}
    said = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "phase": "commentary",
        "content": [text],
    }
    output = [
        {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [{"type": "summary_text", "text": "Hmm."}],
            "encrypted_content": SIGNATURE,
        },
        said,
        {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "call_1",
            "name": "weather",
            "arguments": json.dumps(ARGUMENTS),
        },
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": output if calls else [said],
        "usage": {
            "input_tokens": 10,
            "input_tokens_details": {"cached_tokens": 7},
            "output_tokens": 5,
        },
    }


def responses_events(reply):
    yield {"type": "response.created", "response": reply | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(reply["output"]):
        kind, text, blank = {
            "reasoning": lambda one: (
                "reasoning_summary_text",
                "Hmm.",
                {"encrypted_content": "part"},
            ),
            "message": lambda one: ("output_text", one["content"][0]["text"], {"content": []}),
            "function_call": lambda one: (
                "function_call_arguments",
                one["arguments"],
                {"arguments": ""},
            ),
        }[item["type"]](item)
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        yield from (
            {"type": f"response.{kind}.delta", "output_index": index, "delta": one} for one in text
        )
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": reply}


def gemini(calls=True):
    parts = [
        {"text": "Hmm.", "thought": True},
        {"text": "Looking."},
        {"functionCall": {"name": "weather", "args": ARGUMENTS}, "thoughtSignature": SIGNATURE},
    ]
    counts = {
        "promptTokenCount": 10,
        "cachedContentTokenCount": 7,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 2,
    }
    content = {"role": "model", "parts": parts if calls else [{"text": "Sunny."}]}
    return {
        "responseId": "r1",
        "modelVersion": "m",
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": counts,
    }


def gemini_events(reply):
    for part in reply["candidates"][0]["content"]["parts"]:
        for piece in [part | {"text": one} for one in part["text"]] if "text" in part else [part]:
            yield reply | {"candidates": [{"content": {"role": "model", "parts": [piece]}}]}
    yield reply | {
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
        ]
    }


def bedrock(calls=True):
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": SIGNATURE}}},
        {"text": "Looking."},
        {"toolUse": {"toolUseId": "tooluse_1", "name": "weather", "input": ARGUMENTS}},
    ]
    return {
        "output": {
            "message": {"role": "assistant", "content": content if calls else [{"text": "Sunny."}]}
        },
        "stopReason": "tool_use" if calls else "end_turn",
        "usage": {
            "inputTokens": 3,
            "cacheReadInputTokens": 7,
            "outputTokens": 5,
            "totalTokens": 15,
        },
        "metrics": {"latencyMs": 1},
    }


def bedrock_events(reply):
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {key: use[key] for key in use if key != "input"}}
            yield {"contentBlockStart": {**at, "start": start}}
            deltas = [{"toolUse": {"input": one}} for one in json.dumps(use["input"])]
        elif "text" in block:
            deltas = [{"text": one} for one in block["text"]]
        else:
            thought = block["reasoningContent"].get("reasoningText", block["reasoningContent"])
            deltas = [{"reasoningContent": {key: thought[key]}} for key in thought]
        yield from ({"contentBlockDelta": {**at, "delta": one}} for one in deltas)
        yield {"contentBlockStop": at}
    yield {"messageStop": {"stopReason": reply["stopReason"]}}
    yield {"metadata": {key: reply[key] for key in ("usage", "metrics")}}


REPLIES = {"bedrock": bedrock, "anthropic": anthropic, "responses": responses, "gemini": gemini}
EVENTS = {
    "bedrock": bedrock_events,
    "anthropic": anthropic_events,
    "responses": responses_events,
    "gemini": gemini_events,
}
TURNS = {
    "bedrock": "messages",
    "chat": "messages",
    "anthropic": "messages",
    "responses": "input",
    "gemini": "contents",
}
