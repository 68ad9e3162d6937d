"""A stand-in for a model, for tests and docs."""

from __future__ import annotations

import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chatspec._core.content import call_text
from chatspec._core.json_data import Json, copy_json
from chatspec._core.packing import pack
from chatspec._core.replies import reply_message
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError, UsageError
from chatspec.thread._repair import review

__all__ = ["ScriptedModel"]


class ScriptedModel:
    """Stands in for `client.chat.completions.create`, under the sync and async entry points alike.

    A reply is a string, an assistant message (which may have a `finish_reason`), a whole
    completion, or an exception to raise. `requests` records the calls. A thread that the API would
    refuse raises `MessageError`. Usage counts a token for every four characters.

    >>> ScriptedModel(["Hello"])(messages=["Hi"])["choices"][0]["message"]
    {'role': 'assistant', 'content': 'Hello'}
    """

    blocks = False  # So an async agent calls it on the event loop, and the order is repeatable.

    def __init__(self, replies: Iterable[Any]) -> None:
        self._replies = deque([replies] if isinstance(replies, (str, Mapping)) else replies)
        self._lock = threading.Lock()
        self.requests: list[dict[str, Any]] = []

    def __call__(self, **request: Any) -> Any:
        """Return the next completion, or its chunks with `stream=True`."""
        messages = pack(request.get("messages", []))
        with self._lock:
            self.requests.append({**request, "messages": messages})
            number = len(self.requests)
            if not messages:
                raise MessageError("the API needs at least one message.", "messages")
            for at, code, fault, _ in review(messages).findings:
                raise MessageError(f"{fault} ({code})", "messages", at)
            if not self._replies:
                raise UsageError(f"The script has no reply left for request {number}.")
            reply = self._replies.popleft()
        if isinstance(reply, BaseException):
            raise reply
        completion = _completion(reply, number, request.get("model", "scripted"), messages)
        return iter(list(_chunks(completion))) if request.get("stream") else completion


def _completion(reply: Any, number: int, model: str, messages: list[Json]) -> Json:
    given = {"content": reply} if isinstance(reply, str) else copy_json(reply)
    head = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 0, "model": model}
    if "choices" in given:
        return {**head, **given}
    finish = given.pop("finish_reason", "tool_calls" if given.get("tool_calls") else "stop")
    message = reply_message(given, head["id"])
    asked, said = (
        1 + sum(len(str(one.get("content") or "")) for one in side) // 4
        for side in (messages, [message])
    )
    usage = {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
    return {
        **head,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage,
    }


def _chunks(completion: Json) -> Iterator[Json]:
    head = {key: completion[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for index, choice in enumerate(completion["choices"]):
        for delta in _deltas(reply_message(choice["message"], head["id"])):
            yield {**head, "choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        ending = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        yield {**head, "choices": [ending]}
    if completion.get("usage"):
        yield {**head, "choices": [], "usage": completion["usage"]}


def _deltas(message: Json) -> Iterator[Json]:
    text = message.pop("content") if isinstance(message["content"], str) else ""
    calls = message.pop("tool_calls", ())
    yield message
    for word in re.findall(r"\s*\S+|\s+", text):
        yield {"content": word}
    for index, call in enumerate(calls):
        kind, arguments = call["type"], call_text(call)
        key, half = CALL_TEXT_KEY[kind], len(arguments) // 2
        yield {
            "tool_calls": [{"index": index, **call, kind: {**call[kind], key: arguments[:half]}}]
        }
        yield {"tool_calls": [{"index": index, kind: {key: arguments[half:]}}]}
