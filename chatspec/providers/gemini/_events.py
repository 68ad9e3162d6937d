"""Gemini's stream, in which each event is a whole response."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby
from typing import Any

from chatspec._core.json_data import Json, encode
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers.gemini._reader import call_id_of, is_server_run
from chatspec.providers.gemini._spelling import in_rest_spelling
from chatspec.stream._fields import checked_index

_OWN_KEYS = ("candidates", "promptFeedback", "usageMetadata")


class GeminiEvents(Events):
    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}
        self._call_counts: dict[int, int] = defaultdict(int)

    def to_data(self, event: Any) -> Json:
        return in_rest_spelling(event)

    def read(self, event: Json) -> bool:
        if "error" in event:
            self.fail(event["error"])
            return True
        self._response |= other_keys(event, "candidates")
        self.head.update(
            without_nulls({"id": event.get("responseId"), "model": event.get("modelVersion")})
        )
        for candidate in event.get("candidates", ()):
            index = checked_index(candidate.get("index", 0))
            _merge_candidate(self._candidates.setdefault(index, {}), candidate)
            for part in candidate.get("content", {}).get("parts", ()):
                self._parts.setdefault(index, []).append(part)
                self._send_part(part, index)
        self.is_whole = self._has_ended()
        return not event.keys().isdisjoint(_OWN_KEYS)

    def _has_ended(self) -> bool:
        """There is no closing event, but each candidate ends with its reason."""
        if not self._candidates:
            return bool(self._response.get("promptFeedback", {}).get("blockReason"))
        return all("finishReason" in candidate for candidate in self._candidates.values())

    def _send_part(self, part: Json, index: int) -> None:
        if "name" in (call := part.get("functionCall", {})):
            position = self._call_counts[index]
            self._call_counts[index] += 1
            call_id = call_id_of(call, self._response.get("responseId"), position)
            self.open_call(position, call_id, call["name"], index=index)
            self.send_arguments(position, encode(call.get("args") or {}).decode(), index)
        elif is_server_run(part):
            self.set_apart(index)
        elif part.get("thought"):
            self.send_reasoning(part.get("text", ""), index)
        else:
            self.send_text(part.get("text", ""), index)

    def response(self) -> Json:
        candidates = [
            {**candidate, "content": {"parts": _joined(self._parts.get(index, []))}}
            for index, candidate in sorted(self._candidates.items())
        ]
        if not candidates and not self._response.get("promptFeedback", {}).get("blockReason"):
            candidates = [{}]
        return {**self._response, "candidates": candidates}


def _merge_candidate(whole: Json, more: Json) -> None:
    """The last value of a key wins, but sources add up: later supports count from the first."""
    grounding = whole.get("groundingMetadata", {})
    for key, value in more.get("groundingMetadata", {}).items():
        known = grounding.get(key)
        adds_up = isinstance(known, list) and value[: len(known)] != known
        grounding[key] = known + value if adds_up else value
    whole |= {key: value for key, value in more.items() if value}
    if grounding:
        whole["groundingMetadata"] = grounding


def _joined(parts: list[Json]) -> list[Json]:
    """Join runs of text. A signed part must go back as it came, so it joins nothing."""
    joined = []
    for keys, run in groupby(parts, key=lambda part: sorted(part)):
        pieces = list(run)
        if keys in (["text"], ["text", "thought"]):
            pieces = [{**pieces[0], "text": "".join(piece["text"] for piece in pieces)}]
        joined += pieces
    return joined
