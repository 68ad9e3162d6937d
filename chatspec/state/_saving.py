"""Dicts and lists that save each change made in place, however deep."""

from __future__ import annotations

from collections.abc import Callable
from functools import partialmethod, reduce
from operator import getitem
from typing import Any, TypeAlias

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import ConflictError

Changer: TypeAlias = Callable[[Callable[[Json], object]], None]
"""Applies an edit to the stored settings, atomically."""


def saving(value: Any, change: Changer, path: tuple[Any, ...]) -> Any:
    """Wrap the value at `path` in a thread's settings."""
    if not isinstance(value, (dict, list)):
        return value
    container = _SavingDict() if isinstance(value, dict) else _SavingList()
    container.bind(value, change, path)
    return container


class _Saving:
    """Replays each change on the stored value, so that other writers' changes stay."""

    _plain: Any

    def bind(self, value: Any, change: Changer, path: tuple[Any, ...]) -> None:
        self._change, self._path = change, path
        self._plain.clear(self)
        if isinstance(value, dict):
            self._plain.update(self, {k: saving(v, change, (*path, k)) for k, v in value.items()})
        else:
            self._plain.extend(self, [saving(v, change, (*path, i)) for i, v in enumerate(value)])

    def mutate(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        outcome: list[Any] = []

        def edit(target: Any) -> None:
            try:
                target = reduce(getitem, self._path, target)
            except (LookupError, TypeError):
                target = None
            # An item of a list is known only by its place, which may have gone to another.
            has_moved = any(type(step) is int for step in self._path) and target != self
            if has_moved or not isinstance(target, self._plain):
                raise ConflictError(f"That part of {self._path[0]} has changed: read it again.")
            outcome[:] = getattr(target, method)(*args, **kwargs), copy_json(target)

        self._change(edit)
        self.bind(outcome[1], self._change, self._path)
        if method == "setdefault":
            return self._plain.__getitem__(self, args[0])
        return self if method.startswith("__i") else outcome[0]

    def __reduce__(self) -> Any:
        return self._plain, (copy_json(self),)  # A copy is plain data, and saves nothing.


class _SavingDict(_Saving, dict[str, Any]):
    _plain = dict


class _SavingList(_Saving, list[Any]):
    _plain = list


def _route_changes(cls: type, methods: str) -> None:
    for method in f"__setitem__ __delitem__ clear pop {methods}".split():
        setattr(cls, method, partialmethod(_Saving.mutate, method))


_route_changes(_SavingDict, "__ior__ popitem setdefault update")
_route_changes(_SavingList, "__iadd__ __imul__ append extend insert remove reverse sort")
