"""Tools whose schema the user wrote."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError, UsageError
from chatspec.schema import CallInfo
from chatspec.schema._nulls import drop_nulls, required_keys
from chatspec.schema._shape import InvalidJSON, parse_arguments


class ToolInterface(ABC):
    """A tool with a hand-written schema. Pass a subclass or an instance wherever tools go."""

    @abstractmethod
    def definition(self) -> Mapping[str, Any]:
        """Return the definition, flat or wrapped."""

    @abstractmethod
    def execute(self, arguments: dict[str, Any], context: Any) -> Any:
        """Run the tool. `arguments` has the required keys; deeper checks are up to you."""


class HandWritten:
    """Does for a definition and its handler what `Shape` does for a function."""

    def __init__(self, definition: Json, handler: Callable[..., Any] | None) -> None:
        self._handler = handler
        self._is_custom = definition["type"] == "custom"
        self._schema = definition[definition["type"]].get("parameters") or {}
        try:
            parameters = inspect.signature(handler).parameters.values() if handler else ()
        except ValueError:
            parameters = ()
        self._context_by_name = any(
            p.name == "context" and p.kind is p.KEYWORD_ONLY for p in parameters
        )
        self._takes_context = any(
            p.kind <= p.VAR_POSITIONAL and (p.default is p.empty or p.name in ("context", "ctx"))
            for p in list(parameters)[1:2]
        )

    def parse(self, text: str) -> Any:
        if self._is_custom:
            return text
        values = parse_arguments(text)
        if "null" in text:
            drop_nulls(values, self._schema)
        if missing := [key for key in required_keys(self._schema) if key not in values]:
            raise InvalidJSON("; ".join(f"{key}: Field required" for key in missing))
        return values

    def build(self, values: Any, context: Any = None, call: CallInfo | None = None) -> Any:
        if self._handler is None:
            raise UsageError("A bare definition cannot run: use Tool.from_definition.")
        if self._context_by_name:
            return self._handler(values, context=context)
        return self._handler(values, context) if self._takes_context else self._handler(values)


def instantiate(interface: type) -> Any:
    """Make an instance of a `ToolInterface` subclass."""
    try:
        return interface()
    except TypeError as error:
        raise SchemaError(f"{interface.__name__}: {error}. Pass an instance.") from error
