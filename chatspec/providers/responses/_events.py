"""The Responses API's stream events."""

from __future__ import annotations

from typing import Any

from chatspec._core.json_data import Json
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._events import Events
from chatspec.providers._raw import plain, without_nulls
from chatspec.providers.responses._reader import CALL_KINDS, ends_commentary, is_commentary
from chatspec.stream._fields import checked_index, fields_of


class ResponsesEvents(Events):
    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._finished: set[int] = set()
        self._pieces: dict[int, list[str]] = {}
        self._last_message: Json = {}

    def to_data(self, event: Any) -> Json:
        """Deltas are read in place, which is far cheaper than a dump."""
        fields = fields_of(event)
        return fields if type(fields.get("delta")) is str else plain(event)

    def read(self, event: Json) -> bool:
        kind = event.get("type") or ("error" if "error" in event else "")
        if kind == "error":
            self.fail(event.get("error") or event)
            return True
        if not kind.startswith("response."):
            return False
        kind = kind.removeprefix("response.")
        if kind.endswith(".delta"):
            self._read_delta(kind.removesuffix(".delta"), event)
        elif kind in ("output_item.added", "output_item.done"):
            self._read_item(checked_index(event["output_index"]), event["item"])
            if kind.endswith("done"):
                self._finished.add(event["output_index"])
        elif kind == "failed":
            self.fail(event["response"].get("error"))
        elif kind in ("created", "completed", "incomplete"):
            self.is_whole = kind != "created"
            response = event["response"]
            self._response = response if self.is_whole else {**response, "status": None}
            self.head.update(without_nulls({key: response.get(key) for key in ("id", "model")}))
            self.head["created"] = int(response.get("created_at") or 0)
        return True

    def _read_item(self, index: int, item: Json) -> None:
        if index not in self._items:
            if item["type"] in CALL_KINDS:
                self.open_call(index, item["call_id"], item["name"], CALL_KINDS[item["type"]])
            elif item["type"] == "message":
                self.set_apart(starts_answer=is_commentary(self._last_message))
                self._last_message = item
            elif ends_commentary(item, self._last_message):
                self.set_apart()
        self._items[index] = item

    def _read_delta(self, kind: str, event: Json) -> None:
        index, text = checked_index(event.get("output_index") or 0), event.get("delta")
        if not isinstance(text, str):
            return
        if kind in ("reasoning_summary_text", "reasoning_text"):
            self.send_reasoning(text)
        elif kind == "refusal":
            self.send({"refusal": text})
        elif kind == "output_text":
            self._pieces.setdefault(index, []).append(text)
            self.send_text(text)
        elif kind in ("function_call_arguments", "custom_tool_call_input"):
            self._pieces.setdefault(index, []).append(text)
            self.send_arguments(index, text)

    def response(self) -> Json:
        if self._response.get("status") and self._response.get("output"):
            return self._response
        output = []
        for index in sorted(self._items.keys() | self._pieces.keys()):
            item = self._items.get(index, {"type": "message"})
            text = "".join(self._pieces.get(index, ()))
            if index in self._finished:
                output.append(item)
            elif item["type"] in CALL_KINDS:
                output.append({**item, CALL_TEXT_KEY[CALL_KINDS[item["type"]]]: text})
            elif item["type"] == "message":  # Other unfinished items are of no use to anyone.
                output.append({**item, "role": "assistant", "content": text})
        return {**self._response, "output": output}
