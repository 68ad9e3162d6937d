"""Tables, rows and arrays as dicts and lists. They are known by their methods, not imported."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def untabled(value: Any) -> object:
    """Return a table by columns, a row by names or an array as a list. Otherwise NotImplemented."""
    kind = type(value)  # Asking the instance would run a proxy's `__getattr__`.
    if hasattr(kind, "reset_index") and hasattr(kind, "items"):  # pandas
        return _indexed(value)
    if hasattr(kind, "to_pydict"):  # Arrow
        return value.to_pydict()
    if hasattr(kind, "columns") and hasattr(kind, "to_dict"):  # Polars
        return {name: _cells(value[name]) for name in value.columns}
    if issubclass(kind, Sequence) and hasattr(kind, "_mapping"):  # SQLAlchemy's Row
        return _by_name(zip(value._fields, value, strict=True))
    if issubclass(kind, Sequence) and hasattr(kind, "keys"):  # sqlite3.Row
        return _by_name(zip(value.keys(), value, strict=True))
    if hasattr(kind, "tolist") or hasattr(kind, "to_list"):  # An array, or one column.
        name = getattr(value, "name", None)
        return {name: _cells(value)} if name else _cells(value)
    return NotImplemented


def _indexed(table: Any) -> object:
    """Return a frame or a series, with its index as the first columns."""
    index = table.index
    columns = []
    only_counts_rows = index.dtype.kind == "i" and index.tolist() == list(range(len(index)))
    if index.names != [None] or (len(index) and not only_counts_rows):
        for level, name in enumerate(index.names):
            columns.append(("index" if name is None else name, index.get_level_values(level)))
    if table.ndim > 1:
        columns += table.items()
    elif table.name is not None:
        columns.append((table.name, table))
    elif columns:
        columns.append(("value", table))
    else:
        return _with_nulls(table)
    return _by_name((name, _with_nulls(column)) for name, column in columns)


def _with_nulls(column: Any) -> list[object]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [None if is_missing else cell for cell, is_missing in cells]


def _cells(array: Any) -> object:
    if hasattr(array, "to_list"):
        return array.to_list()
    dtype = getattr(array, "dtype", None)
    if str(dtype) in ("datetime64[ns]", "timedelta64[ns]"):  # These would become bare integers.
        array = array.astype(str(dtype).replace("ns", "us"))
    record_fields = getattr(dtype, "names", None)
    if record_fields:
        return {name: _cells(array[name]) for name in record_fields}
    return array.tolist()


def _by_name(columns: Iterable[tuple[object, object]]) -> dict[object, object]:
    """Make a dict that loses no column, though a join can give two the same name."""
    named: dict[object, object] = {}
    for name, column in columns:
        key, count = name, 1
        while key in named:
            count += 1
            key = f"{name}_{count}"
        named[key] = column
    return named
