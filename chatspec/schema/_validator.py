"""JSON text to validated values, with errors that are written for a model to read.

Pydantic validates the text itself, so that a decimal keeps its digits. The text is parsed here
first only if it needs what Pydantic would not do: reading null as "left out", refusing NaN,
refusing an unknown key that Pydantic lets through, or refusing a value that would take for ever.
"""

from __future__ import annotations

import re
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic_core import ValidationError, from_json, to_json

from chatspec._core.json_data import MAX_DEPTH, Json, copy_json, describe
from chatspec.errors import MessageError
from chatspec.schema._core_schemas import nodes_in
from chatspec.schema._nulls import defaulted_keys, drop_nulls
from chatspec.schema._unions import Fork, is_too_branchy

_MOST_ERRORS = 8
_IS_NULL = r'"\s*:\s*null'
_ESCAPED_KEY_IS_NULL = r'"[^"\\]{0,64}\\[^"]{0,400}' + _IS_NULL


class InvalidJSON(Exception):
    """Text does not fit a shape. Callers raise their own error with this message."""


class Validator:
    """Validates text against one adapter, in the way that its `schema` promises."""

    def __init__(
        self, adapter: TypeAdapter[object], schema: Json, forks: list[Fork], *, is_model: bool
    ) -> None:
        """`is_model` says that the adapter is a Pydantic class's own."""
        self._validate = adapter.validator.validate_json
        self._schema = schema
        self._forks = forks
        self._objects = [schema, *schema.get("$defs", {}).values()]
        nodes = list(nodes_in(adapter.core_schema))
        has_classes = is_model or "$defs" in schema

        # A model ignores unknown keys by default, so a misspelt field would get its default.
        # Pydantic can forbid them, but only in every class at once, and not inside a model's own
        # `__init__`. Where that will not do, we check the keys ourselves.
        allows_extras = any("properties" in one and is_open(one) for one in self._objects)
        has_own_init = any(one.get("custom_init") is True for one in nodes)
        self._checks_keys = allows_extras or has_own_init
        self._extra: Literal["forbid"] | None = None
        if has_classes and not self._checks_keys:
            self._extra = "forbid"
        self._has_iterators = has_classes and any(one.get("type") == "generator" for one in nodes)

    def parse(self, text: str) -> object:
        """Return the validated values, or raise `InvalidJSON`."""
        data: str | bytes = text
        may_ask_for_default = "null" in text and self._may_ask_for_default(text)
        if may_ask_for_default or self._checks_keys or "NaN" in text or "Infinity" in text:
            data = to_json(self._screened(parse_arguments(text)))
        if self._forks and is_too_branchy(parse_arguments(text), self._forks):
            raise InvalidJSON("nested too deeply for a union with no tag. Use fewer levels.")
        try:
            values = (
                self._validate(data, extra=self._extra) if self._extra else self._validate(data)
            )
            return _drained(values) if self._has_iterators else values
        except ValidationError as error:
            parse_arguments(text)  # Text that is no JSON object has a plainer error.
            raise InvalidJSON(summarise(error)) from None

    @cached_property
    def _defaulted(self) -> list[str]:
        """The keys, in any class, for which null means the default."""
        return [key for one in self._objects for key in defaulted_keys(one, self._schema)]

    @cached_property
    def _defaulted_key_is_null(self) -> re.Pattern[str]:
        return re.compile(f'"(?:{"|".join(map(re.escape, self._defaulted))}){_IS_NULL}')

    def _may_ask_for_default(self, text: str) -> bool:
        """Search the text, without parsing it, for a null at one of those keys."""
        if not self._defaulted:
            return False
        if self._defaulted_key_is_null.search(text):
            return True
        # A key with an escape in it could be any of them.
        return "\\" in text and re.search(_ESCAPED_KEY_IS_NULL, text) is not None

    def _screened(self, values: Json) -> Json:
        """Drop the nulls that ask for a default, and refuse unknown keys if that is up to us."""
        is_flat = "$defs" not in self._schema
        if is_flat and not self._checks_keys:  # A fast lane: strict mode sends many nulls.
            for key in self._defaulted:
                if key in values and values[key] is None:
                    del values[key]
            return values
        try:
            drop_nulls(values, self._schema, refuse_unknown=self._checks_keys)
        except MessageError as error:
            path = error.path.removeprefix("$").removeprefix(".")
            raise InvalidJSON(f"{path}: {error.reason}") from None
        return values


def is_open(schema: Json) -> bool:
    """Tell an object that takes keys which it does not name."""
    return schema.get("additionalProperties") is not False


def _drained(value: Any) -> object:
    """Turn the one-shot iterators that Pydantic makes for a model's `Iterable` into lists."""
    if type(value).__name__ == "ValidatorIterator" or type(value) is list:
        return [_drained(item) for item in value]
    if type(value) is dict:
        fields = value
    elif hasattr(value, "__pydantic_fields__") or is_dataclass(value):
        fields = getattr(value, "__dict__", {})
    else:
        return value
    for key, item in fields.items():
        fields[key] = _drained(item)
    return value


def parse_arguments(text: str) -> Json:
    """Parse text that must be one JSON object, or raise `InvalidJSON`."""
    try:
        values = from_json(text, allow_inf_nan=False)
        may_be_too_deep = len(text) > MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH
        if may_be_too_deep:
            copy_json(values)  # For its check of the depth.
    except (ValueError, TypeError) as error:
        raise InvalidJSON(f"not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise InvalidJSON(f"expected a JSON object; got {describe(values)}")
    return values


def summarise(error: ValidationError) -> str:
    """Say where the first few problems are and what they are, without quoting the input."""
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    lines = []
    for problem in problems[:_MOST_ERRORS]:
        is_unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        reason = "unknown argument" if is_unknown else problem["msg"][:300]
        # A step with a bracket is Pydantic's name for a union's member, and not a key.
        path = ".".join(str(step)[:40] for step in problem["loc"] if "[" not in str(step))
        lines.append(f"{path}: {reason}" if path else reason)
    summary = "; ".join(dict.fromkeys(lines))
    if len(problems) > _MOST_ERRORS:
        summary += f"; and {len(problems) - _MOST_ERRORS} more"
    return summary
