"""A call's arguments, from the text that the model wrote to the values that its tool gets.

They have three forms. *Text* is JSON, or a custom tool's input. *Data* is that text parsed, which
hooks and people see. *Values* are validated, and only the binder that made them can use them.

A *slip* is a mistake in the text that can mean only one thing, such as an object sent as a string.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any, Protocol

from pydantic import TypeAdapter
from pydantic_core import ValidationError, to_json

from chatspec._core.json_data import Json, encode
from chatspec.errors import ToolCallError
from chatspec.schema import CallInfo
from chatspec.schema._expected import Expected
from chatspec.schema._slips import read_object, without_slips
from chatspec.schema._validator import InvalidJSON, parse_arguments
from chatspec.tools._definitions import portable_property

_QUOTED_JSON = re.compile(r'"(?:\s|\\[nrt])*[\[{]')
_MISSING = object()
_JSON_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}


class Binder(Protocol):
    """Validates arguments and calls a tool with them: a `Shape`, or a `HandWritten`."""

    checks_types: bool
    """False if it would not notice a string in the place of an object."""

    @property
    def parse(self) -> Callable[[str], object]:
        """Returns the values in text, or raises `InvalidJSON`."""

    def by_json_key(self, values: object) -> object:
        """Return values under the names that the model knows them by."""

    def build(self, values: object, context: object = None, call: CallInfo | None = None) -> Any:
        """Call the tool."""


class ArgumentReader:
    """Reads one tool's arguments, as text or as data. A model's mistake raises `ToolCallError`."""

    def __init__(self, name: str, binder: Binder, schema: Json | None) -> None:
        """`schema` is None for a custom tool, whose text is not JSON."""
        self._name = name
        self._binder = binder
        self._schema = schema
        self._real_names = _real_names(schema or {})
        self._checks_types = binder.checks_types

    def values(self, arguments: object) -> object:
        """Validate. Slips are rare, so they are looked for only after a failure."""
        try:
            text = arguments if type(arguments) is str else _to_text(arguments)
            # Mend first where validation might not fail: it may ignore a renamed parameter as
            # unknown, and a binder that checks no types takes an object that was sent as a string.
            may_hide_a_slip = not self._checks_types and _QUOTED_JSON.search(text)
            if self._real_names or may_hide_a_slip:
                return self._binder.parse(self.text(text))
            try:
                return self._binder.parse(text)
            except InvalidJSON:
                mended = self.text(text)
                if mended == text:
                    raise
                return self._binder.parse(mended)
        except InvalidJSON as error:
            raise self._invalid(error) from None

    def text(self, arguments: object) -> str:
        """Return text with the parameters' real names, and with no slips."""
        text = _to_text(arguments)
        if self._schema is None:
            return text
        if self._real_names:
            text = _with_real_names(text, self._real_names)
        return without_slips(text, self._schema)

    def data(self, arguments: object) -> object:
        """Return plain JSON data, or a custom call's text."""
        if self._schema is None:
            return arguments
        try:
            return parse_arguments(self.text(arguments))
        except InvalidJSON as error:
            raise self._invalid(error) from None

    def shown(self, arguments: object, values: object) -> object:
        """Return valid arguments as data that agrees with their validated `values`."""
        schema = self._schema or {}
        validated = self._binder.by_json_key(values)
        return _coerced(self.data(arguments), validated, Expected([schema], schema))

    def _invalid(self, error: InvalidJSON) -> ToolCallError:
        return ToolCallError(f"Invalid arguments for {self._name}: {error}")


def _to_text(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    try:
        if isinstance(arguments, bytes):
            return arguments.decode()
        if isinstance(arguments, Mapping):
            arguments = dict(arguments)
        return to_json(arguments).decode()
    except ValueError as error:
        raise InvalidJSON(f"not JSON data: {error}") from None


def _real_names(schema: Json) -> dict[str, str]:
    """Return the parameters that some providers know by another name, by that name."""
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return {}
    return {portable_property(name): name for name in properties if portable_property(name) != name}


def _with_real_names(text: str, real_names: dict[str, str]) -> str:
    given = read_object(text)
    if given is None or given.keys().isdisjoint(real_names):
        return text
    return encode({real_names.get(name, name): value for name, value in given.items()}).decode()


def _coerced(given: object, validated: object, expected: Expected) -> object:
    """Return the data that was `given`, with each number and boolean as validation read it.

    Validation reads `"true"` as True. Whoever judges a call must see True as well. We walk the
    `validated` value beside the data, and go by the schema where we cannot find our way in it.
    """
    if getattr(type(validated), "__pydantic_root_model__", False):
        validated = _member(validated, "root")
    if isinstance(given, dict):
        objects = expected.narrowed_to("object")
        return {
            key: _coerced(value, _member(validated, key), objects.at_key(key))
            for key, value in given.items()
        }
    if isinstance(given, list):
        arrays = expected.narrowed_to("array")
        if not isinstance(validated, (list, tuple)) or len(validated) != len(given):
            validated = [_MISSING] * len(given)
        return [
            _coerced(item, validated[index], arrays.at_index(index))
            for index, item in enumerate(given)
        ]
    if validated is _MISSING:  # As in a set, or a class that keeps it under another name.
        return _as_expected(given, expected)
    if isinstance(validated, Enum):
        validated = validated.value
    if given is None or type(validated) not in (bool, int, float):
        return given
    is_only_widened = type(given) is int and type(validated) is float
    if type(validated) is type(given) or is_only_widened:
        return given
    return validated


def _as_expected(given: object, expected: Expected) -> object:
    """Read a scalar that is not of the schema's type as validation would have."""
    kind = _JSON_TYPES.get(type(given))
    if kind is None or expected.narrowed_to(kind).branches:
        return given
    if kind == "integer" and expected.narrowed_to("number").branches:
        return given
    for python_type in (int, float, bool):
        if expected.narrowed_to(_JSON_TYPES[python_type]).branches:
            with suppress(ValidationError):
                return _lax_reader(python_type).validate_python(given)
    return given


@cache
def _lax_reader(python_type: type) -> TypeAdapter[object]:
    return TypeAdapter(python_type)


def _member(holder: object, key: str) -> object:
    """Return the validated value that was given under a JSON key."""
    if isinstance(holder, Mapping):
        return holder.get(key, _MISSING)
    for name, field in getattr(type(holder), "__pydantic_fields__", {}).items():
        alias = field.validation_alias
        if key == alias or key in getattr(alias, "choices", ()):
            return getattr(holder, name, _MISSING)
    return getattr(holder, key, _MISSING)
