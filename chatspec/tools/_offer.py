"""The side of a tool that the model sees."""

from __future__ import annotations

import marshal
from functools import cached_property
from typing import cast

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._dialects import CHAT_STRICT, to_dialect
from chatspec.schema._docstrings import tidy_text
from chatspec.schema._mend import mend
from chatspec.tools._definitions import checked_name
from chatspec.types import ToolParam


class Offer:
    """One tool's definition, in Chat's wrapped form. Its dicts are shared: read only.

    `original` has been through no dialect. With `is_derived`, the user asked for `strict=True`, so
    each provider derives its own strict schema from it, and `for_chat` holds Chat's. Otherwise
    `for_chat` is `original`, even if that came marked as strict.
    """

    def __init__(self, original: Json, *, is_derived: bool) -> None:
        self.original = self.for_chat = original
        self.is_derived = is_derived
        body = original[original["type"]]
        self.name: str = body["name"]
        self.parameters: Json | None = None  # A custom tool takes text.
        if original["type"] == "function":
            self.parameters = body.get("parameters") or {}
            if is_derived:
                strict = to_dialect(self.parameters, CHAT_STRICT, self.name)
                self.for_chat = {**original, "function": {**body, "parameters": strict}}

    def build(self) -> ToolParam:
        """Return a new definition for Chat, checked and mended."""
        try:
            definition = copy_json(self.for_chat)
        except ValueError as error:
            raise SchemaError(f"{self.name}: {error}") from None
        parameters = definition.get("function", {}).get("parameters")
        if parameters:
            mend(parameters, self.name)
        return cast(ToolParam, definition)

    def copy(self) -> ToolParam:
        """Like `build`, for a tool that is offered again and again: `marshal` copies fastest."""
        definition: ToolParam = marshal.loads(self._built)
        return definition

    @cached_property
    def _built(self) -> bytes:
        return marshal.dumps(cast(Json, self.build()))


def revised(original: Json, name: str | None, description: str | None, strict: bool | None) -> Json:
    """Return a definition with the options that were given. Its schema is not copied."""
    kind = original["type"]
    body = dict(original[kind])
    body["name"] = checked_name(body["name"] if name is None else name)
    if description is not None:
        body["description"] = tidy_text(description)
    if strict and kind == "function":
        body["strict"] = True
    elif strict is False:
        body.pop("strict", None)
    return {**original, kind: body}
