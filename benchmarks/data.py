"""Histories to measure on, and the same histories as the peers hold them."""

import base64
import gzip
import json
import os
import random
from pathlib import Path

SIZES = (10, 1000, 100_000)
WORDS = {
    "text": [
        "the",
        "order",
        "was",
        "shipped",
        "on",
        "Monday",
        "and",
        "should",
        "arrive",
        "within",
        "3",
        "days,",
        "refund",
        "account",
    ],
    "non-Latin": [
        "订单",
        "已于",
        "周一",
        "发货",
        "заказ",
        "отправлен",
        "понедельник",
        "الطلب",
        "وصل",
        "注文",
        "🚚",
    ],
}


def history(size, kind="text"):
    """Turns of question, call, result and answer. With media, one question in ten has an image."""
    rng, words = random.Random(size), WORDS.get(kind, WORDS["text"])
    messages = []

    def sentence():
        return " ".join(rng.choices(words, k=rng.randint(10, 60)))

    for turn in range(size // 4 + 1):
        question = sentence()
        if kind == "media" and turn % 10 == 0:
            url = "data:image/png;base64," + base64.b64encode(rng.randbytes(60_000)).decode()
            question = [
                {"type": "text", "text": question},
                {"type": "image_url", "image_url": {"url": url}},
            ]
        arguments = json.dumps({"order": f"A{turn}", "note": rng.choice(words)}, ensure_ascii=False)
        call = {
            "id": f"call_{turn}",
            "type": "function",
            "function": {"name": "lookup", "arguments": arguments},
        }
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": sentence()},
            {"role": "assistant", "content": sentence()},
        ]
    if size % 4 == 2:
        del messages[-3:-1]
    return messages[:size]


def histories():
    """Yield a label, messages, and whether this is the case that the targets are set for."""
    for size in SIZES:
        yield f"{size:,} messages", history(size), size == 1000
    for kind in ("non-Latin", "media"):
        yield f"1,000 messages, {kind}", history(1000, kind), False


def corpus(name):
    """Return recorded exchanges, if CHATSPEC_CORPUS says where they are."""
    folder = os.environ.get("CHATSPEC_CORPUS")
    if not folder or not (Path(folder) / f"{name}.jsonl.gz").exists():
        return []
    with gzip.open(Path(folder) / f"{name}.jsonl.gz", "rb") as file:
        return [json.loads(line) for line in file]


def for_pydantic_ai(messages):
    from pydantic_ai import messages as ai

    def convert(message):
        content = message.get("content")
        if message["role"] == "assistant":
            calls = [
                ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls") or ()
            ]
            return ai.ModelResponse(calls or [ai.TextPart(content)])
        if message["role"] == "tool":
            return ai.ModelRequest([ai.ToolReturnPart("lookup", content, message["tool_call_id"])])
        if isinstance(content, list):
            content = [
                part.get("text") or ai.ImageUrl(part["image_url"]["url"], media_type="image/png")
                for part in content
            ]
        return ai.ModelRequest([ai.UserPromptPart(content)])

    return [convert(message) for message in messages]
