"""Gemini's stream, in which each event is a whole response."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby

from chatspec._core.json_data import Json, encode
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers.gemini._reader import call_id_of, is_server_run
from chatspec.providers.gemini._spelling import in_rest_spelling
from chatspec.stream._fields import checked_index

_OWN_KEYS = ("candidates", "promptFeedback", "usageMetadata")
_KEYS_OF_BARE_TEXT = ({"text"}, {"text", "thought"})


def _kind_of_bare_text(part: Json) -> Json | None:
    """Return what parts must share to be joined, or None if this one has more than its text."""
    return other_keys(part, "text") if part.keys() in _KEYS_OF_BARE_TEXT else None


class _Candidate:
    """One reply, so far."""

    def __init__(self) -> None:
        self.fields: Json = {}
        self.parts: list[Json] = []
        self.call_count = 0

    def update(self, more: Json) -> None:
        """Take an event's candidate. The last value of a key wins, but grounding lists add up.

        A support names its sources by their places in the whole reply's list. An event may bring
        only a list's new items, or all of them again.
        """
        grounding = self.fields.get("groundingMetadata", {})
        for key, value in more.get("groundingMetadata", {}).items():
            known = grounding.get(key)
            has_only_new_items = isinstance(known, list) and value[: len(known)] != known
            grounding[key] = known + value if has_only_new_items else value
        self.fields |= {key: value for key, value in more.items() if value}
        if grounding:
            self.fields["groundingMetadata"] = grounding

    def whole(self) -> Mapping[str, object]:
        """Join runs of text. A signed part must go back as it came, so it joins nothing."""
        parts = []
        for kind, group in groupby(self.parts, key=_kind_of_bare_text):
            run = list(group)
            if kind is None:
                parts += run
            else:
                parts.append({**run[0], "text": "".join(part["text"] for part in run)})
        return {**self.fields, "content": {"parts": parts}}


class GeminiEvents(Events):
    """Adds the events up to one response."""

    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._candidates: dict[int, _Candidate] = defaultdict(_Candidate)

    def to_data(self, event: object) -> Json:
        return in_rest_spelling(event)

    def read(self, event: Json) -> bool:
        if "error" in event:
            self.fail(event["error"])
            return True
        self._response |= other_keys(event, "candidates")
        names = {"id": event.get("responseId"), "model": event.get("modelVersion")}
        self.head |= without_nulls(names)
        for more in event.get("candidates", ()):
            index = checked_index(more.get("index", 0))
            self._candidates[index].update(more)
            for part in more.get("content", {}).get("parts", ()):
                self._read_part(part, index)
        self.is_whole = self._has_ended()
        return not event.keys().isdisjoint(_OWN_KEYS)

    def _has_ended(self) -> bool:
        """There is no closing event, but each candidate ends with its reason."""
        if not self._candidates:
            return self._is_prompt_blocked()
        return all("finishReason" in candidate.fields for candidate in self._candidates.values())

    def _is_prompt_blocked(self) -> bool:
        return bool(self._response.get("promptFeedback", {}).get("blockReason"))

    def _read_part(self, part: Json, index: int) -> None:
        candidate = self._candidates[index]
        candidate.parts.append(part)
        call = part.get("functionCall", {})
        if "name" in call:
            position = candidate.call_count
            candidate.call_count += 1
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
        candidates = [self._candidates[index].whole() for index in sorted(self._candidates)]
        if not candidates and not self._is_prompt_blocked():
            candidates = [{}]  # It was cut off before its reply began.
        return {**self._response, "candidates": candidates}
