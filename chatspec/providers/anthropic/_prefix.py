"""Whether a reply's thinking is still after the prefix that it was written for.

A reply's `Binding` has one of two digests. `sent` is of the request that it answered, and is made
here. `prefix` is of the Chat messages before it, and stands in when that request is not known.

- Stored threads hold the digests, so what goes into them must never change.
- Replies are judged in order, so each turn is hashed once however many of them follow it.
- A reply with no binding is trusted, unless an earlier one showed that the thread has changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import encode
from chatspec._core.provider_data import Binding
from chatspec.providers._binding import block_digest, extend_prefix, tools_digest
from chatspec.providers.anthropic._wire import Block, WireTool, WireTurn


class SentPrefix:
    """The digest of a request's system prompt and turns, as they grow. It ignores cache marks.

    What is hashed is a run of fields, each of which ends in a zero byte.
    """

    def __init__(self, system: str | Sequence[Block]) -> None:
        self._hash = blake2b(digest_size=8)
        self._unhashed: list[str] = []
        self._turns_taken = 0
        _add_fields(system, self._unhashed)

    def digest(self, turns: list[WireTurn]) -> str:
        """Take the turns so far, of which those that were taken before must be unchanged."""
        fields = self._unhashed
        for turn in turns[self._turns_taken :]:
            fields.append(turn["role"])
            _add_fields(turn.get("content") or (), fields)
        self._turns_taken = len(turns)
        if fields:
            fields.append("")  # For the zero after the last.
            self._hash.update("\0".join(fields).encode("utf-8", "surrogatepass"))
            fields.clear()
        return self._hash.hexdigest()


def _add_fields(content: str | Sequence[Block], fields: list[str]) -> None:
    if isinstance(content, str):
        fields.append(content)
        return
    for block in content:
        kind = block.get("type")
        if kind == "text":
            fields.append(str(block.get("text")))
        elif kind == "thinking":
            fields.append(str(block.get("signature"))[-64:])  # Its end tells it from any other.
        elif kind == "tool_use":
            fields.append(f"{block.get('id')} {block.get('name')}")
            fields.append(encode(block.get("input")).decode())
        elif kind == "tool_result":
            fields.append(f"{block.get('tool_use_id')} {bool(block.get('is_error'))}")
            _add_fields(block.get("content") or (), fields)
        else:
            fields.append(block_digest(block))


class Freshness:
    """Judges the replies of one request, in order."""

    def __init__(
        self, system: list[Block], tools: list[WireTool], thread: list[ChatMessage]
    ) -> None:
        self._sent = SentPrefix(system)
        self._tools = tools
        self._thread = thread
        self._messages_hashed = 0
        self._chat_prefix = ""
        self._has_seen_stale = False

    def is_fresh(self, reply: ChatMessage, binding: Binding | None, turns: list[WireTurn]) -> bool:
        """Tell whether a reply's thinking may follow the turns that have been written."""
        if not binding:
            return not self._has_seen_stale
        if "sent" in binding:
            is_fresh = binding["sent"] == self._sent.digest(turns)
        else:
            is_fresh = binding.get("prefix") == self._chat_prefix_before(reply)
        if is_fresh and "tools" in binding:
            is_fresh = binding["tools"] == self._tools_digest
        if not is_fresh:
            self._has_seen_stale = True
        return is_fresh

    @cached_property
    def _tools_digest(self) -> str:
        return tools_digest(self._tools)

    def _chat_prefix_before(self, reply: ChatMessage) -> str:
        start = end = self._messages_hashed
        # The walk may have copied the reply, but never its provider_data.
        while self._thread[end].get("provider_data") is not reply["provider_data"]:
            end += 1
        self._chat_prefix = extend_prefix(self._chat_prefix, self._thread[start:end])
        self._messages_hashed = end
        return self._chat_prefix
