"""Dicts and lists that save each change made in place, however deep.

A change is not saved by writing our copy back. The same method is called on the stored value, so
that what other writers changed meanwhile stays, and our copy then becomes the outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any, TypeAlias, TypeVar, cast

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import ConflictError

T = TypeVar("T")

Changer: TypeAlias = Callable[[Callable[[Json], object]], None]
"""Applies an edit to the stored settings, atomically. It may call the edit several times."""
Path: TypeAlias = tuple[str | int, ...]

_SHARED_METHODS = ("__setitem__", "__delitem__", "clear", "pop")
_DICT_METHODS = ("__ior__", "popitem", "setdefault", "update")
_LIST_METHODS = ("__iadd__", "__imul__", "append", "extend", "insert", "remove", "reverse", "sort")
_OPERATORS = ("__ior__", "__iadd__", "__imul__")
_TAKING_ITERABLES = ("__iadd__", "__ior__", "extend", "update")


def saving(value: T, change: Changer, path: Path) -> T:
    """Wrap the value at `path` in a thread's settings."""
    if not isinstance(value, (dict, list)):
        return value
    container: _Saving = _SavingDict() if isinstance(value, dict) else _SavingList()
    container._change, container._path = change, path
    container._become(value)
    return cast(T, container)


class _Saving:
    _plain_type: type
    _change: Changer
    _path: Path

    def _become(self, value: Any) -> None:
        """Take on the items of a plain value, without saving them."""
        raise NotImplementedError

    def _wrap(self, item: T, step: str | int) -> T:
        return saving(item, self._change, (*self._path, step))

    def _save(self, method: str, /, *args: object, **kwargs: object) -> object:
        """Stands in for every method that changes a dict or a list."""
        if method in _TAKING_ITERABLES or (args and isinstance(args[0], slice)):
            # After a lost race the edit is made again, and an iterator would then be empty.
            args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
        returned = changed = None

        def edit(settings: Json) -> None:
            nonlocal returned, changed
            stored = self._find_in(settings)
            returned = getattr(stored, method)(*args, **kwargs)
            changed = copy_json(stored)

        self._change(edit)
        self._become(changed)
        if method in _OPERATORS:
            return self
        if method == "setdefault" and isinstance(self, dict):
            return self[args[0]]  # Wrapped, since the caller may go on to change it.
        return returned

    def _find_in(self, settings: Json) -> object:
        stored: Any = settings
        try:
            for step in self._path:
                stored = stored[step]
        except (LookupError, TypeError):
            stored = None
        # An item of a list is known only by its place, which may have gone to another.
        is_in_a_list = any(type(step) is int for step in self._path)
        if not isinstance(stored, self._plain_type) or (is_in_a_list and stored != self):
            raise ConflictError(f"That part of {self._path[0]} has changed: read it again.")
        return stored

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return self._plain_type, (copy_json(self),)  # A copy is plain data, and saves nothing.


class _SavingDict(_Saving, dict[str, object]):
    _plain_type = dict

    def _become(self, value: dict[str, object]) -> None:
        dict.clear(self)
        dict.update(self, {key: self._wrap(item, key) for key, item in value.items()})


class _SavingList(_Saving, list[object]):
    _plain_type = list

    def _become(self, value: list[object]) -> None:
        list.clear(self)
        list.extend(self, [self._wrap(item, index) for index, item in enumerate(value)])


for _method in _SHARED_METHODS + _DICT_METHODS:
    setattr(_SavingDict, _method, partialmethod(_Saving._save, _method))
for _method in _SHARED_METHODS + _LIST_METHODS:
    setattr(_SavingList, _method, partialmethod(_Saving._save, _method))
