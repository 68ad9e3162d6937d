"""A Python object seen from JSON: its schema, and the way back from text to values."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter
from pydantic_core import ValidationError, from_json, to_json

from chatspec._core.json_data import MAX_DEPTH, Json, copy_json, describe
from chatspec.errors import MessageError, SchemaError, ToolCallError
from chatspec.schema._annotations import Rewriter
from chatspec.schema._call_info import CallInfo
from chatspec.schema._engine import adapter_for, signature_schema, type_schema
from chatspec.schema._nulls import defaulted_keys, drop_nulls
from chatspec.schema._scope import Scope
from chatspec.schema._signature import Parameter, Signature
from chatspec.schema._unions import Fork, is_too_branchy

WRAPPER_KEY = "value"
_MOST_ERRORS = 8


class InvalidJSON(Exception):  # Callers raise their own error with this text.
    """Text does not fit a shape. The message is short, and written for a model to read."""


class Shape:
    """The arguments of a callable, or the fields of a class, as one JSON object.

    With `as_value`, the subject is the type of an answer, and one that is no object is wrapped.
    """

    checks_types = True

    def __init__(self, subject: Any, *, as_value: bool = False) -> None:
        label = getattr(subject, "__name__", None) or repr(subject)
        try:
            try:
                self._read(subject, Rewriter(), as_value)
            except SchemaError as error:
                if "cannot be read from JSON" not in str(error):
                    raise
                # A model may hold plain classes, which Pydantic checks but cannot build.
                self._read(subject, Rewriter(open_models=True), as_value)
        except RecursionError:
            raise SchemaError(f"{label}: the type is nested too deeply, or without end.") from None
        except SchemaError:
            raise
        except Exception as error:  # Pydantic has many errors for a type that it cannot describe.
            raise SchemaError(f"{label}: {' '.join(str(error).split())[:400]}") from error

    def _read(self, subject: Any, rewriter: Rewriter, as_value: bool) -> None:
        self._definitions = rewriter.definitions
        self._forks: list[Fork] = []
        self.wrapped = False
        origin = get_origin(subject) or subject
        scope = Scope(origin)
        is_record = rewriter.is_record(origin)
        if isinstance(origin, type) and not is_record and _is_pydantic_class(origin):
            self._source = subject
            self.signature = Signature(subject, origin.__name__)
            self.schema = type_schema(adapter_for(subject, []), origin.__name__)
            self.signature.description = self.schema.pop("description", "")
            if self.schema.get("type") == "object" and not (as_value and _is_map(self.schema)):
                return
            if not as_value:
                raise SchemaError(f"{origin.__name__} is not an object. Take it as a parameter.")
        if as_value and not is_record:
            self.wrapped = True
            value = Parameter(WRAPPER_KEY, WRAPPER_KEY, subject, scope, required=True)
            named = isinstance(subject, type) and origin.__module__ != "builtins"
            name = origin.__name__ if named else "response"
            self.signature = rewriter.finish(Signature(lambda value: value, name, "", [value]))
        elif not callable(origin) or _is_bare_type(origin):
            raise SchemaError(f"expected a function, class or definition; got {describe(subject)}.")
        else:
            arguments = tuple(rewriter.prepare(argument, scope) for argument in get_args(subject))
            self.signature = rewriter.signature(origin, arguments)
        self._source = self.signature
        self.schema = signature_schema(self.signature, self._definitions)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return adapter_for(self._source, self._definitions, self._forks)

    @cached_property
    def _checks_keys(self) -> bool:
        """Whether we must look for unknown keys, because Pydantic cannot forbid them everywhere."""
        nodes = (self.schema, *self.schema.get("$defs", {}).values())
        is_open = any("properties" in node and _is_map(node) for node in nodes)
        # A model's own `__init__` validates without our `extra="forbid"`.
        return is_open or _mentions(self._adapter.core_schema, "custom_init", True)

    @cached_property
    def _validate(self) -> Any:
        validate: Any = self._adapter.validator.validate_json
        # A model ignores unknown keys by default, so a misspelt field would get its default.
        has_models = "$defs" in self.schema or self._source is not self.signature
        if has_models and not self._checks_keys:
            validate = partial(validate, extra="forbid")
        is_lazy = has_models and _mentions(self._adapter.core_schema, "type", "generator")
        return (lambda text: _drained(validate(text))) if is_lazy else validate

    @cached_property
    def _defaulted(self) -> list[str]:
        """The keys, in any class, for which null means the default."""
        nodes = (self.schema, *self.schema.get("$defs", {}).values())
        return [key for node in nodes for key in defaulted_keys(node, self.schema)]

    @cached_property
    def _find_default(self) -> Callable[[str], object]:
        # A key with an escape in it could be any of them.
        keys = [*map(re.escape, self._defaulted), r'[^"\\]{0,64}\\[^"]{0,400}']
        return re.compile(rf'"(?:{"|".join(keys)})"\s*:\s*null').search

    def parse(self, text: str) -> Any:
        """Validate JSON text, for `build`. Null selects a default where None is not allowed."""
        data: str | bytes = text
        has_default = "null" in text and self._find_default(text)
        if has_default or "NaN" in text or "Infinity" in text or self._checks_keys:
            data = to_json(self._without_nulls(parse_arguments(text)))
        validate = self._validate  # Making it finds the forks.
        if self._forks and is_too_branchy(parse_arguments(text), self._forks):
            raise InvalidJSON("nested too deeply for a union with no tag. Use fewer levels.")
        try:
            return validate(data)
        except ValidationError as error:
            parse_arguments(text)
            raise InvalidJSON(_summarise(error)) from None

    def _without_nulls(self, values: Json) -> Json:
        if "$defs" not in self.schema and not self._checks_keys:
            for key in self._defaulted:
                if values.get(key, key) is None:
                    del values[key]
            return values
        try:
            drop_nulls(values, self.schema, refuse_unknown=self._checks_keys)
        except MessageError as error:
            raise InvalidJSON(f"{error.path[2:]}: {error.reason}") from None
        return values

    def by_json_key(self, values: object) -> object:
        """Return what `parse` returned, with each parameter under its name in JSON."""
        if not isinstance(values, dict):
            return values
        keys = {one.name: one.key for one in self.signature.parameters}
        return {keys.get(name, name): value for name, value in values.items()}

    def build(self, values: Any, context: Any = None, call: CallInfo | None = None) -> Any:
        """Call the function, or make the instance, from what `parse` returned."""
        signature = self.signature
        if self._source is not signature:
            return values
        try:
            return (
                signature.invoke(values, context, call)
                if signature.special
                else signature.target(**values)
            )
        except (ValueError, AssertionError) as error:
            if not signature.builds_instance:
                raise
            reason = _summarise(error) if isinstance(error, ValidationError) else error
            raise ToolCallError(f"Invalid {signature.name}: {reason}") from error


def _is_pydantic_class(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields__") or hasattr(cls, "__pydantic_config__")


def _is_bare_type(origin: Any) -> bool:
    """Tell an enum, a union or `list[int]`, which can be called but has no fields."""
    if not isinstance(origin, type):
        return type(origin).__module__.startswith("typing")
    is_builtin = getattr(sys.modules.get(origin.__module__), origin.__name__, None) is origin
    return issubclass(origin, Enum) or (
        is_builtin and origin.__module__ in ("builtins", "types", "typing")
    )


def _mentions(node: Any, key: str, value: Any) -> bool:
    """Search a core schema."""
    if isinstance(node, dict):
        return (type(node.get(key)) is type(value) and node[key] == value) or _mentions(
            [*node.values()], key, value
        )
    return isinstance(node, (list, tuple)) and any(_mentions(one, key, value) for one in node)


def _drained(value: Any) -> Any:
    """Turn the one-shot iterators that Pydantic makes for a model's `Iterable` into lists."""
    if type(value).__name__ == "ValidatorIterator" or type(value) is list:
        return [_drained(item) for item in value]
    fields = value if type(value) is dict else getattr(value, "__dict__", None)
    if fields is value or hasattr(value, "__pydantic_fields__") or is_dataclass(value):
        for key, item in (fields or {}).items():
            fields[key] = _drained(item)  # type: ignore[index]
    return value


def _is_map(schema: Json) -> bool:
    return schema.get("additionalProperties") is not False


def parse_arguments(text: str) -> Json:
    """Parse text that must be one JSON object, or raise `InvalidJSON`."""
    try:
        values = from_json(text, allow_inf_nan=False)
        if len(text) > MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
            copy_json(values)
    except (ValueError, TypeError) as error:
        raise InvalidJSON(f"not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise InvalidJSON(f"expected a JSON object; got {describe(values)}")
    return values


def _summarise(error: ValidationError) -> str:
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    lines = []
    for problem in problems[:_MOST_ERRORS]:
        unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        steps = (str(step)[:40] for step in problem["loc"] if "[" not in str(step))
        reason = "unknown argument" if unknown else problem["msg"][:300]
        lines.append(f"{'.'.join(steps)}: {reason}".removeprefix(": "))
    more = f"; and {len(problems) - _MOST_ERRORS} more" if len(problems) > _MOST_ERRORS else ""
    return "; ".join(dict.fromkeys(lines)) + more
