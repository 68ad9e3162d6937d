"""Find what the names in a deferred annotation mean."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, ForwardRef, TypeAlias, get_origin

TypeArguments: TypeAlias = dict[object, object]
"""What each type variable stands for."""


class Scope:
    """The names visible where a function or class was defined, and its type arguments.

    In order: its type parameters, its class, the functions that it is nested in, and its module.
    """

    def __init__(
        self, home: Any, owner: type | None = None, type_arguments: TypeArguments | None = None
    ) -> None:
        self._home = home
        self._owner = home if isinstance(home, type) else owner
        self.type_arguments = type_arguments or {}

    def evaluate(self, reference: str | ForwardRef) -> object:
        """Return the value of an annotation that the tool's own author wrote as text."""
        module = sys.modules.get(getattr(reference, "__forward_module__", None) or "")
        names = vars(module) if module else self._globals()
        return eval(text_of(reference), names, self)  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> object:
        """Look up a local name. `eval` goes on to the globals after a `KeyError`."""
        owner = self.owner
        for holder in (self._home, owner):
            for parameter in getattr(holder, "__type_params__", ()):
                if parameter.__name__ == name:
                    return parameter
        for base in getattr(owner, "__mro__", ())[:-1]:
            # Types and constants alone, so that in `date: date = None` no field hides its type.
            value = vars(base).get(name)
            is_type = isinstance(value, type) or get_origin(value) or hasattr(value, "__value__")
            if is_type or (name.isupper() and value is not None):
                return value
            if base.__name__ == name and base.__module__ == self._home.__module__:
                return base
        return self._enclosing_local(name)

    @property
    def owner(self) -> type | None:
        """The class that the definition is in."""
        return self._owner or self._class_by_qualname()

    def _globals(self) -> dict[str, object]:
        module = sys.modules.get(getattr(self._home, "__module__", None) or "")
        return getattr(self._home, "__globals__", None) or (vars(module) if module else {})

    def _class_by_qualname(self) -> type | None:
        first, *rest = getattr(self._home, "__qualname__", "").split(".")
        found = self._globals().get(first) if rest else None
        for name in rest[:-1]:
            found = getattr(found, name, None)
        return found if isinstance(found, type) else None

    def _enclosing_local(self, name: str) -> object:
        """Search the functions that the definition is nested in, while they are still running."""
        *outer, _ = getattr(self._home, "__qualname__", "").split(".<locals>.")
        functions = {qualname.rpartition(".")[2] for qualname in outer}
        frame: FrameType | None = sys._getframe() if functions else None
        while frame:
            encloses = frame.f_code.co_name in functions and frame.f_globals is self._globals()
            if encloses and name in frame.f_locals:
                return frame.f_locals[name]
            frame = frame.f_back
        return self._captured(name)

    def _captured(self, name: str) -> object:
        """A function keeps the outer names that its body uses."""
        cells = getattr(self._home, "__closure__", None) or ()
        if cells and name in self._home.__code__.co_freevars:
            return cells[self._home.__code__.co_freevars.index(name)].cell_contents
        raise KeyError(name)


def text_of(reference: str | ForwardRef) -> str:
    """Return a deferred annotation as it is written."""
    return reference if isinstance(reference, str) else reference.__forward_arg__
