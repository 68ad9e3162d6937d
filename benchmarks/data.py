"""Histories to measure on, and the same histories as the peers hold them."""

import base64
import gzip
import json
import os
import random
from pathlib import Path

SIZES = [10, 1000]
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


def realistic(size):
    """A support thread as applications hold it, from a system prompt to a final answer.

    It has long and short texts with typographic marks, parallel calls, JSON results, text parts,
    and the keys that SDKs and servers add. As in recorded threads, about a third of the messages
    have more than the usual keys.
    """
    if size < 5:
        raise ValueError("A realistic thread has at least five messages.")
    rng = random.Random(size)
    messages = [{"role": "system", "content": prose(rng, 150, 150)}]
    while len(messages) < size:
        turn = realistic_turn(rng, len(messages))
        left = size - len(messages) - len(turn)
        if left >= 0 and left not in (1, 3):  # No turn has one message, or three.
            messages += turn
    return messages


def prose(rng, fewest, most):
    words = rng.choices(WORDS["text"], k=rng.randint(fewest, most))
    if rng.random() < 0.4:
        words.insert(rng.randrange(len(words)), rng.choice(["it’s", "—", "€20", "\n\n- **Note:**"]))
    return " ".join(words)


def realistic_turn(rng, number):
    question = prose(rng, 5, 60)
    if rng.random() < 0.3:
        question = [{"type": "text", "text": question}]
    turn = [{"role": "user", "content": question}]
    for step in range(rng.choice([0, 0, 1, 1, 2])):
        count = rng.choice([1, 1, 1, 2, 3])
        calls = [realistic_call(rng, f"call_{number}_{step}_{index}") for index in range(count)]
        remark = prose(rng, 5, 20) if rng.random() < 0.3 else None
        turn.append({**realistic_reply(rng, remark), "tool_calls": calls})
        turn += [realistic_result(rng, call) for call in calls]
    return [*turn, realistic_reply(rng, prose(rng, 20, 200))]


def realistic_reply(rng, text):
    reply = {"role": "assistant", "content": text}
    if rng.random() < 0.3:
        reply["refusal"] = None
    if rng.random() < 0.2:
        reply["reasoning_content"] = prose(rng, 30, 120)
    return reply


def realistic_call(rng, call_id):
    arguments = {"order": f"A{rng.randrange(10_000)}"}
    if rng.random() < 0.5:
        arguments |= {"limit": rng.randint(1, 20), "fields": rng.sample(WORDS["text"], 2)}
    function = {"name": "lookup", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def realistic_result(rng, call):
    rows = [
        {"id": rng.randrange(10**6), "total": rng.randrange(10**4) / 100, "note": prose(rng, 3, 12)}
        for _ in range(rng.randint(1, 8))
    ]
    result = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(rows)}
    if rng.random() < 0.2:
        result["name"] = call["function"]["name"]
    return result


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
            thought = message.get("reasoning_content")
            thinking = [ai.ThinkingPart(thought)] if thought else []
            text = [ai.TextPart(content)] if content else []
            return ai.ModelResponse([*thinking, *text, *calls])
        if message["role"] == "system":
            return ai.ModelRequest([ai.SystemPromptPart(content)])
        if message["role"] == "tool":
            return ai.ModelRequest([ai.ToolReturnPart("lookup", content, message["tool_call_id"])])
        if isinstance(content, list):
            content = [
                part.get("text") or ai.ImageUrl(part["image_url"]["url"], media_type="image/png")
                for part in content
            ]
        return ai.ModelRequest([ai.UserPromptPart(content)])

    return [convert(message) for message in messages]
