"""Chat's chunks, which need only to come out of the events that SDKs wrap them in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chatspec._core.json_data import Json, copy_json
from chatspec.providers._events import Events
from chatspec.stream._fields import fields_of
from chatspec.types import Completion


class ChatEvents(Events):
    """Passes each chunk on as it is."""

    _title = "Chat Completions"  # Its formats are named for their servers.

    def to_data(self, event: Any) -> Json:
        """OpenAI's stream helper adds events of its own, which only repeat the chunks."""
        kind = getattr(event, "type", None)
        if kind == "chunk":
            event = event.chunk
        elif kind is not None:
            return {}
        chunk = fields_of(copy_json(event))
        if chunk.keys() == {"data"}:  # As Mistral's SDK wraps it.
            return fields_of(chunk["data"])
        return chunk

    def read(self, event: Json) -> bool:
        if event:
            self._outbox.append(event)
        return bool(event)

    def _send_whole_reply(self, to_completion: Callable[[object], Completion]) -> None:
        """The chunks are all that there is."""
