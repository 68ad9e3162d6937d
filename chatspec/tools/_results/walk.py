"""Any result as JSON data, one value at a time.

A result may hold a client or a connection, whose secrets must not reach the model. So a plain
object is opened only if its class is *declared*: it is the result itself, or its holder names the
class in an annotation. What is not opened, or cannot be read, is a `placeholder` with its class.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from enum import Enum
from io import IOBase
from types import SimpleNamespace
from typing import Any

from chatspec._core.json_data import MAX_DEPTH
from chatspec.schema._class_docs import constructor_names
from chatspec.tools._results.classes import (
    NOTHING,
    Declared,
    column_names,
    declared_by,
    declared_class,
    load_attributes,
)
from chatspec.tools._results.models import GeneratorFailed, ModelWriter
from chatspec.tools._results.plain import (
    JSON_SCALARS,
    SAFE_SCALARS,
    SEQUENCES,
    ZONED_SCALARS,
    dump,
    is_flat_data,
    is_missing,
    is_ordered_value,
    own_text,
    placeholder,
)
from chatspec.tools._results.tables import untabled

_COLLECTIONS = (Sequence, Set, ValuesView)
_STRINGS = (str, bytes, bytearray)


def to_data(result: object) -> object:
    """Return a result as dicts, lists and scalars."""
    try:
        return _Walk().data(result, frozenset((type(result),)))
    except GeneratorFailed as failed:
        error = failed.error
    raise error  # Outside the handler, so that it is not chained to ours.


class _Walk:
    """`declared` is always what the holder of the value at hand declares.

    The order of the tests in `_convert` matters, since one value may pass several: a row is a
    sequence too, and a file is an iterator.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._cycles = 0
        self._entered: dict[int, object] = {}  # Holding each value keeps its id from being reused.

    def data(self, value: object, declared: Declared) -> object:
        if type(value) in JSON_SCALARS:
            return value
        if type(value) in SAFE_SCALARS:
            return dump(value)
        if id(value) in self._entered:
            self._cycles += 1
            return placeholder(value)
        if self._depth >= MAX_DEPTH:
            return placeholder(value)
        cycles_before = self._cycles
        self._entered[id(value)] = value
        self._depth += 1
        try:
            return self._convert(value, declared)
        except Exception:
            return placeholder(value)
        finally:
            self._depth -= 1
            # What is in a cycle is shown once, or every path through a graph would be written.
            if self._cycles == cycles_before:
                del self._entered[id(value)]

    def _convert(self, value: Any, declared: Declared) -> object:
        kind = type(value)
        if kind in ZONED_SCALARS:
            return dump(value)
        if isinstance(value, dict):
            return self._entries(value, declared)
        if isinstance(value, SEQUENCES) and not hasattr(kind, "_mapping"):  # Or it is a row.
            is_named_tuple = hasattr(kind, "_fields")
            return self._items(value, declared_by(kind) if is_named_tuple else declared)
        if hasattr(kind, "__pydantic_fields__") and hasattr(kind, "__pydantic_serializer__"):
            return ModelWriter(value, self.data).data()
        if dataclasses.is_dataclass(kind):
            return self._attributes(value, [field.name for field in dataclasses.fields(kind)])
        if isinstance(value, Enum):
            return self.data(value.value, NOTHING)
        table = untabled(value)
        if table is not NotImplemented:
            return self.data(table, NOTHING)
        if isinstance(value, Mapping):
            return self._entries(value, declared)
        if isinstance(value, Iterator) and not isinstance(value, IOBase):
            return self._items(_read(value), declared)
        if isinstance(value, _COLLECTIONS) and not isinstance(value, _STRINGS):
            return self._items(list(value), declared)
        if is_missing(value):
            return None
        with suppress(Exception):  # Paths, URLs, subclasses of scalars and the like.
            if not isinstance(value, IOBase):
                return dump(value)
        return self._object(value, declared)

    def _items(self, items: Collection[object], declared: Declared) -> list[object]:
        with suppress(Exception):  # The walk below finds the item that is at fault.
            if type(items) is list and is_flat_data(items):
                return list(dump(items))
        is_the_result = self._depth == 1
        if is_the_result and not isinstance(items, tuple):  # A tuple is one record.
            kinds = set(map(type, items)) - {type(None)}
            if len(kinds) == 1:  # A list of one kind of thing is so many results.
                declared = frozenset(kinds)
        return [self.data(item, declared) for item in items]

    def _entries(self, entries: Mapping[object, object], declared: Declared) -> dict[str, object]:
        data: dict[str, object] = {}
        for key, item in entries.items():
            name = key if type(key) is str else self._key(key)
            if name in data:  # Keys that show only their class must not replace each other.
                name = f"{name} ({len(data) + 1})"
            data[name] = self.data(item, declared)
        return data

    def _key(self, key: object) -> str:
        data = self.data(key, NOTHING)
        if isinstance(data, list):
            return ",".join(map(self._key, data))
        if isinstance(data, (str, dict)):
            return str(data)
        (as_pydantic_spells_it,) = dump({data: None})
        return str(as_pydantic_spells_it)

    def _attributes(self, holder: object, names: Iterable[str]) -> dict[str, object]:
        declared = declared_by(type(holder))
        data: dict[str, object] = {}
        for name in names:
            try:
                value = getattr(holder, name)
            except AttributeError:
                continue
            except Exception as error:
                data[name] = placeholder(error)
            else:
                data[name] = self.data(value, declared)
        return data

    def _object(self, value: Any, declared: Declared) -> object:
        """Show an instance of a class that is neither data nor a collection."""
        kind = declared_class(value, declared)
        columns = column_names(type(value))
        if columns:
            load_attributes(value, columns)
            return self._attributes(value, constructor_names(type(value)) or columns)
        if type(value) is SimpleNamespace:  # A dict by another name.
            return self._attributes(value, [name for name in vars(value) if name[0] != "_"])
        if kind is None:
            return own_text(value) if is_ordered_value(value) else placeholder(value)
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
            return self._entries(dict(value), declared_by(kind))
        if issubclass(kind, Iterable):
            return self._items(list(value), declared_by(kind))
        # Only the constructor's arguments are shown, so that nothing else in it can leak.
        shown = self._attributes(value, constructor_names(kind))
        if shown:
            return shown
        return own_text(value) if kind is type(value) else placeholder(value)


def _read(iterator: Iterator[object]) -> list[object]:
    try:
        return list(iterator)
    except Exception as error:
        # Generators, `map` and the like put off the tool's own work until now.
        if type(iterator).__module__ in ("builtins", "itertools"):
            raise GeneratorFailed(error) from None
        raise
