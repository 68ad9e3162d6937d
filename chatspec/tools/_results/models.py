"""A Pydantic model as data. Its own serializer writes it, and knows what to rename and to hide."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from chatspec._core.json_data import MAX_DEPTH
from chatspec.tools._results.classes import NOTHING, Declared, declared_by, load_attributes
from chatspec.tools._results.plain import JSON_SCALARS, SEQUENCES, dump, is_flat_data, placeholder

if TYPE_CHECKING:
    from pydantic import BaseModel

Walk: TypeAlias = Callable[[object, Declared], object]
"""Returns any value as data, given what its holder declares."""


class GeneratorFailed(BaseException):
    """Carries a generator's error past the handlers that turn errors into class names."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class ModelWriter:
    """Writes one model: whole if it can, and otherwise field by field."""

    def __init__(self, model: BaseModel, walk: Walk) -> None:
        self._model = model
        self._walk = walk
        self._declared_for: dict[int, Declared] = {}  # By the id of each object in the model.
        self._survey(model, NOTHING, 0)

    def data(self) -> object:
        model = self._model
        try:
            return dump(model, fallback=self._unknown)
        except Exception as error:
            _raise_if_from_generator(error)
        if model.__pydantic_decorators__.model_serializers:  # Its fields may not be for showing.
            return placeholder(model)
        if getattr(model, "__pydantic_root_model__", False):
            return self._unwritten("root")
        return self._field_by_field()

    def _field_by_field(self) -> dict[str, object]:
        model = self._model
        data: dict[str, object] = {}
        fields = model.__pydantic_fields__ | model.__pydantic_decorators__.computed_fields
        extras = getattr(model, "__pydantic_extra__", None) or ()
        for name in (*fields, *extras):
            try:
                data |= dump(model, include={name}, fallback=self._unknown)
            except Exception as error:
                _raise_if_from_generator(error)
                key = getattr(fields.get(name), "serialization_alias", None) or name
                data[key] = self._unwritten(name)
        return data

    def _unknown(self, value: object) -> object:
        """Write an object of a class that Pydantic does not know."""
        return self._walk(value, self._declared_for.get(id(value), NOTHING))

    def _unwritten(self, name: str) -> object:
        """Write a field that the model could not."""
        try:
            value = getattr(self._model, name)
        except Exception as error:
            return placeholder(error)
        try:
            dump(value, fallback=self._unknown)
        except Exception:
            return self._walk(value, declared_by(type(self._model)))
        # The value is sound, so it was a serializer that failed, and that may have been a mask.
        return placeholder(value)

    def _survey(self, value: object, declared: Declared, depth: int) -> None:
        """Load the ORM rows in the model, and note what the holder of each object declares."""
        if id(value) in self._declared_for or depth > MAX_DEPTH:
            return
        self._declared_for[id(value)] = declared
        held: Iterable[object] = ()
        if isinstance(value, dict):
            held = value.values()
        elif isinstance(value, SEQUENCES):
            held = () if is_flat_data(value) else value
        elif fields := _field_names(type(value)):
            declared = declared_by(type(value))
            load_attributes(value, fields)
            held = getattr(value, "__dict__", {}).values()
        for item in held:
            if type(item) not in JSON_SCALARS:
                self._survey(item, declared, depth + 1)


def _field_names(kind: type) -> Iterable[str]:
    return getattr(kind, "__pydantic_fields__", getattr(kind, "__dataclass_fields__", ()))


def _raise_if_from_generator(error: Exception) -> None:
    """Let out the error of a generator that a model's serializer was reading."""
    called = error.__traceback__ and error.__traceback__.tb_next
    if called and called.tb_frame.f_code.co_flags & inspect.CO_GENERATOR:
        raise GeneratorFailed(error) from None
