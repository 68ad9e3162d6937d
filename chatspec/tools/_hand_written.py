"""Tools whose schema the user wrote."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, Literal

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError, UsageError
from chatspec.schema import CallInfo
from chatspec.schema._expected import required_keys
from chatspec.schema._nulls import drop_nulls
from chatspec.schema._validator import InvalidJSON, parse_arguments


class ToolInterface(ABC):
    """A tool with a hand-written schema. Pass a subclass or an instance wherever tools go."""

    @abstractmethod
    def definition(self) -> Mapping[str, Any]:
        """Return the definition, flat or wrapped."""

    @abstractmethod
    def execute(self, arguments: dict[str, Any], context: Any) -> Any:
        """Run the tool. `arguments` has the required keys; deeper checks are up to you."""


class HandWritten:
    """The `Binder` of a definition and its handler. It checks only that no key is missing."""

    checks_types = False

    def __init__(self, definition: Json, handler: Callable[..., object] | None) -> None:
        self._handler = handler
        self._is_custom = definition["type"] == "custom"
        self._schema = definition[definition["type"]].get("parameters") or {}
        self._context_passing = _context_passing(handler) if handler else None

    def parse(self, text: str) -> object:
        if self._is_custom:
            return text
        values = parse_arguments(text)
        if "null" in text:
            drop_nulls(values, self._schema)
        missing = [key for key in required_keys(self._schema) if key not in values]
        if missing:
            raise InvalidJSON("; ".join(f"{key}: Field required" for key in missing))
        return values

    def by_json_key(self, values: object) -> object:
        return values

    def build(self, values: object, context: object = None, call: CallInfo | None = None) -> object:
        if self._handler is None:
            raise UsageError("A bare definition cannot run: use Tool.from_definition.")
        if self._context_passing == "keyword":
            return self._handler(values, context=context)
        if self._context_passing == "position":
            return self._handler(values, context)
        return self._handler(values)


def _context_passing(handler: Callable[..., object]) -> Literal["keyword", "position"] | None:
    """Return how a handler takes the context, if it has a place for it."""
    try:
        parameters = inspect.signature(handler).parameters
    except ValueError:  # Some built-in functions have no signature.
        return None
    if "context" in parameters and parameters["context"].kind is Parameter.KEYWORD_ONLY:
        return "keyword"
    if len(parameters) < 2:
        return None
    second = list(parameters.values())[1]
    is_meant_for_it = second.default is Parameter.empty or second.name in ("context", "ctx")
    if is_meant_for_it and second.kind not in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD):
        return "position"
    return None


def instantiate(interface: type[ToolInterface]) -> ToolInterface:
    """Make an instance of a `ToolInterface` subclass."""
    try:
        return interface()
    except TypeError as error:
        raise SchemaError(f"{interface.__name__}: {error}. Pass an instance.") from error
