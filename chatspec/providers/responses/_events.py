"""The Responses API's stream events.

The closing event has the whole response. The items and deltas before it are added up too, for a
stream that is cut off and for the servers that leave that response's `output` empty.
"""

from __future__ import annotations

from collections import defaultdict

from chatspec._core.json_data import Json
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._events import Events
from chatspec.providers._raw import plain, without_nulls
from chatspec.providers.responses._reader import CALL_KINDS, ends_commentary, is_commentary
from chatspec.stream._fields import checked_index, fields_of

_ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
_CLOSING_EVENTS = ("response.completed", "response.incomplete")
_REASONING_EVENTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ARGUMENT_EVENTS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)
_KEPT_EVENTS = frozenset(
    (*_ITEM_EVENTS, *_CLOSING_EVENTS, "response.created", "response.failed", "error")
)


def _kind_of(event: Json) -> str:
    """An error from a gateway may have no type."""
    return event.get("type") or ("error" if "error" in event else "")


class ResponsesEvents(Events):
    """Adds the events up to a response."""

    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._finished: set[int] = set()
        self._pieces: dict[int, list[str]] = defaultdict(list)
        self._last_message: Json = {}

    def to_data(self, event: object) -> Json:
        """Copy only the events that are kept. The others are read in place."""
        fields = fields_of(event)
        return plain(event) if _kind_of(fields) in _KEPT_EVENTS else fields

    def read(self, event: Json) -> bool:
        kind = _kind_of(event)
        if kind == "error":
            self.fail(event.get("error") or event)
        elif not kind.startswith("response."):
            return False
        elif kind.endswith(".delta"):
            index = checked_index(event.get("output_index") or 0)
            self._read_delta(kind, index, event.get("delta"))
        elif kind in _ITEM_EVENTS:
            index = checked_index(event["output_index"])
            self._read_item(index, event["item"])
            if kind == "response.output_item.done":
                self._finished.add(index)
        elif kind == "response.created":  # Its "in_progress" must not pass for how the reply ended.
            self._read_response({**event["response"], "status": None})
            self.is_whole = False
        elif kind in _CLOSING_EVENTS:
            self._read_response(event["response"])
            self.is_whole = True
        elif kind == "response.failed":
            self.fail(event["response"].get("error"))
        return True

    def _read_response(self, response: Json) -> None:
        self._response = response
        self.head |= without_nulls({"id": response.get("id"), "model": response.get("model")})
        self.head["created"] = int(response.get("created_at") or 0)

    def _read_item(self, index: int, item: Json) -> None:
        is_new = index not in self._items
        self._items[index] = item
        if not is_new:
            return
        if item["type"] in CALL_KINDS:
            self.open_call(index, item["call_id"], item["name"], CALL_KINDS[item["type"]])
        elif item["type"] == "message":
            self.set_apart(starts_answer=is_commentary(self._last_message))
            self._last_message = item
        elif ends_commentary(item, self._last_message):
            self.set_apart()

    def _read_delta(self, kind: str, index: int, text: object) -> None:
        if not isinstance(text, str):
            return
        if kind == "response.output_text.delta":
            self._pieces[index].append(text)
            self.send_text(text)
        elif kind in _ARGUMENT_EVENTS:
            self._pieces[index].append(text)
            self.send_arguments(index, text)
        elif kind in _REASONING_EVENTS:
            self.send_reasoning(text)
        elif kind == "response.refusal.delta":
            self.send({"refusal": text})

    def response(self) -> Json:
        has_closed = self._response.get("status")
        if has_closed and self._response.get("output"):
            return self._response
        output = []
        for index in sorted(self._items.keys() | self._pieces.keys()):
            item = self._items.get(index, {"type": "message"})
            text = "".join(self._pieces[index])
            if index in self._finished:
                output.append(item)
            elif item["type"] in CALL_KINDS:
                text_key = CALL_TEXT_KEY[CALL_KINDS[item["type"]]]
                output.append({**item, text_key: text})
            elif item["type"] == "message":  # Other unfinished items are of no use to anyone.
                output.append({**item, "role": "assistant", "content": text})
        return {**self._response, "output": output}
