"""A stand-in for a model, for tests and docs."""

from __future__ import annotations

import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chatspec._core.chat import ChatCompletion, ChatMessage
from chatspec._core.content import call_text
from chatspec._core.json_data import Json, copy_json
from chatspec._core.packing import pack
from chatspec._core.replies import reply_message
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError, UsageError
from chatspec.thread._repair import review
from chatspec.types import Usage

__all__ = ["ScriptedModel"]

_CHARACTERS_PER_TOKEN = 4
_WORD = re.compile(r"\s*\S+|\s+")


class ScriptedModel:
    """Stands in for `client.chat.completions.create`, under the sync and async entry points alike.

    A reply is a string, an assistant message (which may have a `finish_reason`), a whole
    completion, or an exception to raise. `requests` records the calls. A thread that the API would
    refuse raises `MessageError`. Usage counts a token for every four characters.

    >>> ScriptedModel(["Hello"])(messages=["Hi"])["choices"][0]["message"]
    {'role': 'assistant', 'content': 'Hello'}
    """

    # It never waits, so an async agent calls it on the event loop, and the order is repeatable.
    blocks = False

    def __init__(self, replies: Iterable[object]) -> None:
        if isinstance(replies, (str, Mapping)):
            replies = [replies]
        self._replies = deque(replies)
        self._lock = threading.Lock()
        self.requests: list[dict[str, Any]] = []

    def __call__(self, **request: Any) -> Any:
        """Return the next completion, or its chunks with `stream=True`."""
        messages = pack(request.get("messages", []))
        with self._lock:
            self.requests.append({**request, "messages": messages})
            number = len(self.requests)
            _refuse_as_the_api_would(messages)
            if not self._replies:
                raise UsageError(f"The script has no reply left for request {number}.")
            reply = self._replies.popleft()
        if isinstance(reply, BaseException):
            raise reply
        completion = _completion(reply, number, request.get("model", "scripted"), messages)
        if request.get("stream"):
            return iter(list(_chunks(completion)))  # An async reader needs no thread for a list.
        return completion


def _refuse_as_the_api_would(messages: list[ChatMessage]) -> None:
    if not messages:
        raise MessageError("the API needs at least one message.", "messages")
    findings = review(messages).findings
    if findings:
        first = findings[0]
        raise MessageError(f"{first.fault} ({first.code})", "messages", first.at)


def _completion(reply: object, number: int, model: str, asked: list[ChatMessage]) -> ChatCompletion:
    given = copy_json({"content": reply} if isinstance(reply, str) else reply)
    completion: ChatCompletion = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [],
    }
    if "choices" in given:
        completion.update(given)
        return completion
    finish = given.pop("finish_reason", "tool_calls" if given.get("tool_calls") else "stop")
    message = reply_message(given, completion["id"])
    completion["choices"].append({"index": 0, "message": message, "finish_reason": finish})
    completion["usage"] = _usage(_tokens_in(asked), _tokens_in([message]))
    return completion


def _tokens_in(messages: list[ChatMessage]) -> int:
    characters = sum(len(str(message.get("content") or "")) for message in messages)
    return 1 + characters // _CHARACTERS_PER_TOKEN


def _usage(asked: int, said: int) -> Usage:
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}


def _chunks(completion: ChatCompletion) -> Iterator[Json]:
    head = {
        "id": completion["id"],
        "created": completion["created"],
        "model": completion["model"],
        "object": "chat.completion.chunk",
    }
    for index, choice in enumerate(completion["choices"]):
        for delta in _deltas(reply_message(choice["message"], completion["id"])):
            yield {**head, "choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        ending = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        yield {**head, "choices": [ending]}
    if completion.get("usage"):
        yield {**head, "choices": [], "usage": completion["usage"]}


def _deltas(message: ChatMessage) -> Iterator[Mapping[str, object]]:
    """Yield all that does not stream, then the text word by word, then each call in two halves."""
    text = ""
    if isinstance(message["content"], str):
        text = message["content"]
        del message["content"]
    calls = message.pop("tool_calls", None) or []
    yield message
    for word in _WORD.findall(text):
        yield {"content": word}
    for index, call in enumerate(calls):
        kind, arguments = call["type"], call_text(call)
        key, half = CALL_TEXT_KEY[kind], len(arguments) // 2
        opening = {"index": index, **call, kind: {**call[kind], key: arguments[:half]}}
        yield {"tool_calls": [opening]}
        yield {"tool_calls": [{"index": index, kind: {key: arguments[half:]}}]}
