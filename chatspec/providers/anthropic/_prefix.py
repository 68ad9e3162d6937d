"""Whether a reply's thinking is still after the prefix that it was written for.

Stored threads hold the digests, so what goes into them must never change.
"""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

from chatspec._core.json_data import Json, encode
from chatspec._core.provider_data import Binding
from chatspec.providers._binding import digest, extend_prefix, tools_digest, without_cache_marks


class SentPrefix:
    """The digest of a request's system prompt and turns, as they grow. It ignores cache marks."""

    def __init__(self, system: Any) -> None:
        self._hash = blake2b(digest_size=8)
        self._fields: list[str] = []
        self._done = 0
        self._add(system or ())

    def digest(self, turns: list[Json]) -> str:
        """Take the turns so far, of which those that were taken before must be unchanged."""
        fields = self._fields
        for turn in turns[self._done :]:
            fields.append(turn["role"])
            self._add(turn.get("content") or ())
        self._done = len(turns)
        if fields:
            fields.append("")
            self._hash.update("\0".join(fields).encode("utf-8", "surrogatepass"))
            fields.clear()
        return self._hash.hexdigest()

    def _add(self, content: Any) -> None:
        fields = self._fields
        if type(content) is str:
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
                self._add(block.get("content") or ())
            else:
                fields.append(digest(without_cache_marks(block)))


class Freshness:
    """Judges the replies of one request, in order."""

    def __init__(self, system: list[Json], tools: list[Json], thread: list[Json]) -> None:
        self._sent = SentPrefix(system)
        self._tools, self._tools_digest = tools, ""
        self._thread, self._done, self._chat_prefix = thread, 0, ""
        self._has_stale = False

    def is_fresh(self, message: Json, binding: Binding | None, turns: list[Json]) -> bool:
        """Tell whether a reply's thinking may follow the turns that have been written."""
        if not binding:
            return not self._has_stale
        if "sent" in binding:
            is_fresh = binding["sent"] == self._sent.digest(turns)
        else:
            is_fresh = binding.get("prefix") == self._prefix_before(message)
        if is_fresh and "tools" in binding:
            self._tools_digest = self._tools_digest or tools_digest(self._tools)
            is_fresh = binding["tools"] == self._tools_digest
        self._has_stale = self._has_stale or not is_fresh
        return is_fresh

    def _prefix_before(self, message: Json) -> str:
        # The walk may have copied the message, but never its provider_data.
        position = self._done
        while self._thread[position].get("provider_data") is not message["provider_data"]:
            position += 1
        self._chat_prefix = extend_prefix(self._chat_prefix, self._thread[self._done : position])
        self._done = position
        return self._chat_prefix
