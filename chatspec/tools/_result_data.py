"""Any result as JSON data.

The tool has already run, so what cannot be written becomes its class's name, in place. The one
error that gets out is a generator's, whose body is the tool's own work.

A plain object is opened only if it is the result or its holder declares its class. Anything else
may be a handle with a password in it.
"""

from __future__ import annotations

import dataclasses
import inspect
import marshal
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from io import IOBase
from itertools import chain
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from chatspec.tools._result_classes import (
    Declared,
    column_names,
    constructor_names,
    declared_by,
    declared_class,
)
from chatspec.tools._result_tables import untabled

MAX_DEPTH = 100

_JSON_SCALARS = frozenset((str, int, float, bool, type(None)))
_NATIVE_SCALARS = frozenset((date, timedelta, Decimal, UUID, bytes))
_SCALARS = _JSON_SCALARS | _NATIVE_SCALARS | {datetime, time}
_SEQUENCES = (list, tuple, set, frozenset)
_COLLECTIONS = (Sequence, Set, ValuesView)
_STRINGS = (str, bytes, bytearray)
_NOTHING: Declared = frozenset()
_dump = partial(to_jsonable_python, bytes_mode="base64")


class _GeneratorFailed(BaseException):
    """Carries a generator's error past the handlers that turn errors into class names."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def is_builtin_data(value: Any) -> bool:
    """Tell whether a value is built-in types throughout, far faster than a walk could."""
    try:
        marshal.dumps(value)
    except Exception:
        return False
    return True


def is_flat_data(value: Any) -> bool:
    """Tell whether a value is a record of scalars, or a list of them, and so needs no walk."""
    records = value if type(value) is list else [value]
    kinds = set(map(type, records))
    if kinds != {dict}:
        if not all(map(_has_fields_in_dict, kinds)):
            return False
        records = list(map(vars, records))
    elif not _SCALARS.issuperset(map(type, chain.from_iterable(records))):
        return False
    return _SCALARS.issuperset(map(type, chain.from_iterable(map(dict.values, records))))


@lru_cache(maxsize=512)
def _has_fields_in_dict(kind: type) -> bool:
    """Tell a dataclass or a model whose `__dict__` is all that will be written of it."""
    if hasattr(kind, "__mapper__") or not kind.__dictoffset__:
        return False
    if decorators := getattr(kind, "__pydantic_decorators__", None):
        allows_extras = getattr(kind, "model_config", {}).get("extra") == "allow"
        return not (decorators.computed_fields or allows_extras)
    return dataclasses.is_dataclass(kind) and not hasattr(kind, "__slots__")


def to_data(result: Any) -> Any:
    """Return a result as dicts, lists and scalars."""
    try:
        return _Walk().data(result, frozenset((type(result),)))
    except _GeneratorFailed as failed:
        error = failed.error
    raise error


class _Walk:
    def __init__(self) -> None:
        self._depth = 0
        self._cycles = 0
        self._entered: dict[int, Any] = {}  # Holding each value keeps its id from being reused.

    def data(self, value: Any, declared: Declared) -> Any:
        if type(value) in _JSON_SCALARS:
            return value
        if type(value) in _NATIVE_SCALARS:
            return _dump(value)
        if id(value) in self._entered:
            self._cycles += 1
            return _class_name(value)
        if self._depth >= MAX_DEPTH:
            return _class_name(value)
        cycles = self._cycles
        self._entered[id(value)] = value
        self._depth += 1
        try:
            return self._convert(value, declared)
        except Exception:
            return _class_name(value)
        finally:
            self._depth -= 1
            # What is in a cycle is shown once, or every path through a graph would be written.
            if self._cycles == cycles:
                del self._entered[id(value)]

    def _convert(self, value: Any, declared: Declared) -> Any:
        kind = type(value)
        if kind in (datetime, time):  # These can fail, by their time zone.
            return _dump(value)
        if isinstance(value, dict):
            return self._entries(value, declared)
        if isinstance(value, _SEQUENCES) and not hasattr(kind, "_mapping"):
            own = declared_by(kind) if hasattr(kind, "_fields") else declared
            return self._items(value, own)
        if hasattr(kind, "__pydantic_fields__") and hasattr(kind, "__pydantic_serializer__"):
            return self._model(value)
        if dataclasses.is_dataclass(kind):
            return self._attributes(value, [field.name for field in dataclasses.fields(kind)])
        if isinstance(value, Enum):
            return self.data(value.value, _NOTHING)
        if (table := untabled(value)) is not NotImplemented:
            return self.data(table, _NOTHING)
        if isinstance(value, Mapping):
            return self._entries(value, declared)
        if isinstance(value, Iterator) and not isinstance(value, IOBase):
            return self._items(_read(value), declared)
        if isinstance(value, _COLLECTIONS) and not isinstance(value, _STRINGS):
            return self._items(list(value), declared)
        if _is_missing(value):
            return None
        with suppress(Exception):  # Paths, URLs, subclasses of scalars and the like.
            if not isinstance(value, IOBase):
                return _dump(value)
        return self._object(value, declared)

    def _items(self, items: Any, declared: Declared) -> list[Any]:
        with suppress(Exception):  # The walk below finds the item that is at fault.
            if type(items) is list and is_flat_data(items):
                return list(_dump(items))
        if self._depth == 1 and not isinstance(items, tuple):  # A tuple is one record.
            kinds = set(map(type, items)) - {type(None)}
            if len(kinds) == 1:  # A list of one kind of thing is so many results.
                declared = frozenset(kinds)
        return [self.data(item, declared) for item in items]

    def _entries(self, entries: Any, declared: Declared) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, item in entries.items():
            name = key if type(key) is str else self._key(key)
            if name in data:  # Keys that show only their class must not replace each other.
                name = f"{name} ({len(data) + 1})"
            data[name] = self.data(item, declared)
        return data

    def _key(self, key: Any) -> str:
        data = self.data(key, _NOTHING)
        if isinstance(data, list):
            return ",".join(map(self._key, data))
        if isinstance(data, (str, dict)):
            return str(data)
        return str(next(iter(_dump({data: None}))))

    def _attributes(self, holder: Any, names: Iterable[str]) -> dict[str, Any]:
        declared = declared_by(type(holder))
        data = {}
        for name in names:
            try:
                value = getattr(holder, name)
            except AttributeError:
                continue
            except Exception as error:
                data[name] = _class_name(error)
            else:
                data[name] = self.data(value, declared)
        return data

    def _object(self, value: Any, declared: Declared) -> Any:
        kind = declared_class(value, declared)
        if columns := column_names(type(value)):
            _load(value, columns)
            return self._attributes(value, constructor_names(type(value)) or columns)
        if type(value) is SimpleNamespace:  # A dict by another name.
            return self._attributes(value, [name for name in vars(value) if name[0] != "_"])
        if kind is None:
            return _text(value) if _is_ordered_value(value) else _class_name(value)
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
            return self._entries(dict(value), declared_by(kind))
        if issubclass(kind, Iterable):
            return self._items(list(value), declared_by(kind))
        # Only the constructor's arguments are shown, so that nothing else in it can leak.
        if shown := self._attributes(value, constructor_names(kind)):
            return shown
        return _text(value) if kind is type(value) else _class_name(value)

    def _model(self, model: Any) -> Any:
        """Let a model's own serializer write it, since that knows what to rename and to hide."""
        holders: dict[int, Declared] = {}
        _survey(model, _NOTHING, holders)

        def unknown(value: Any) -> Any:
            return self.data(value, holders.get(id(value), _NOTHING))

        try:
            return _dump(model, fallback=unknown)
        except Exception as error:
            _raise_if_from_generator(error)
        if model.__pydantic_decorators__.model_serializers:
            return _class_name(model)
        if getattr(model, "__pydantic_root_model__", False):
            return self._unwritten(model, "root", unknown)
        data: dict[str, Any] = {}
        fields = model.__pydantic_fields__ | model.__pydantic_decorators__.computed_fields
        for name in (*fields, *(getattr(model, "__pydantic_extra__", None) or ())):
            try:
                data |= _dump(model, include={name}, fallback=unknown)
            except Exception as error:
                _raise_if_from_generator(error)
                key = getattr(fields.get(name), "serialization_alias", None) or name
                data[key] = self._unwritten(model, name, unknown)
        return data

    def _unwritten(self, model: Any, name: str, unknown: Any) -> Any:
        """Write a field that its model could not."""
        try:
            value = getattr(model, name)
        except Exception as error:
            return _class_name(error)
        try:
            _dump(value, fallback=unknown)
        except Exception:
            return self.data(value, declared_by(type(model)))
        # The value is sound, so it was a serializer that failed, and that may have been a mask.
        return _class_name(value)


def _survey(value: Any, declared: Declared, holders: dict[int, Declared], depth: int = 0) -> None:
    """Load the ORM rows in a model, and note what the holder of each object declares."""
    if id(value) in holders or depth > MAX_DEPTH:
        return
    holders[id(value)] = declared
    kind = type(value)
    held: Iterable[Any] = ()
    if isinstance(value, dict):
        held = value.values()
    elif isinstance(value, _SEQUENCES):
        held = () if is_flat_data(value) else value
    elif fields := getattr(kind, "__pydantic_fields__", getattr(kind, "__dataclass_fields__", ())):
        declared = declared_by(kind)
        _load(value, fields)
        held = getattr(value, "__dict__", {}).values()
    for item in held:
        if type(item) not in _JSON_SCALARS:
            _survey(item, declared, holders, depth + 1)


def _load(row: Any, names: Iterable[str]) -> None:
    """Read the attributes that a commit took out of `__dict__`, which fetches them again."""
    loaded = getattr(row, "__dict__", ())
    for name in names:
        if name not in loaded:
            with suppress(Exception):  # Its session may be closed.
                getattr(row, name)


def _read(iterator: Iterator[Any]) -> list[Any]:
    try:
        return list(iterator)
    except Exception as error:
        # Generators, `map` and the like put off the tool's own work until now.
        if type(iterator).__module__ in ("builtins", "itertools"):
            raise _GeneratorFailed(error) from None
        raise


def _raise_if_from_generator(error: Exception) -> None:
    """Let out the error of a generator that a model's serializer was reading."""
    called = error.__traceback__ and error.__traceback__.tb_next
    if called and called.tb_frame.f_code.co_flags & inspect.CO_GENERATOR:
        raise _GeneratorFailed(error) from None


def _is_missing(value: Any) -> bool:
    """Know NaT by being unequal to itself, and NA by being the answer to any comparison."""
    with suppress(Exception):
        differs = value != value
        return differs is value or (differs is True and isinstance(value, (date, timedelta)))
    return False


def _is_ordered_value(value: Any) -> bool:
    """Tell a period, an interval or an id from a handle, which has no order."""
    kind: Any = type(value)
    if kind.__str__ is object.__str__ or kind.__lt__ is object.__lt__:  # type: ignore[operator]
        return False
    return not any(hasattr(value, name) for name in constructor_names(kind))


def _text(value: Any) -> str:
    """Return an object's own text, unless that could quote another object."""
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    held = [getattr(value, name, None) for name in (*slots, "args")]
    held += getattr(value, "__dict__", {}).values()
    if callable(value) or not is_builtin_data(held):
        return _class_name(value)
    text = str(value)
    return _class_name(value) if text == object.__repr__(value) else text


def _class_name(value: Any) -> str:
    return f"<{type(value).__name__}>"
