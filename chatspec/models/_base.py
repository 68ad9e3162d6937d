"""Pydantic models that remember exactly which keys they were given."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict, SerializationInfo, model_serializer
from pydantic_core import SchemaSerializer, core_schema

from chatspec._core.json_data import Json

View = TypeVar("View", bound="WireModel")

_ANY_DATA = SchemaSerializer(core_schema.any_schema())


class WireModel(BaseModel):
    """A view of a wire dict. Unknown keys are kept, and an absent key stays absent."""

    __slots__ = ("_key_order",)
    model_config = ConfigDict(extra="allow", defer_build=True, validate_assignment=True)

    def model_post_init(self, context: Any, /) -> None:
        """Keep in `__dict__` only what was given, so that it is the wire dict itself."""
        fields, given = self.__dict__, self.__pydantic_fields_set__
        for key in [key for key in fields if fields[key] is None and key not in given]:
            del fields[key]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return None if name in type(self).__pydantic_fields__ else super().__getattr__(name)

    @model_serializer
    def _dump(self, info: SerializationInfo):  # type: ignore[no-untyped-def]  # A type would replace the schema.
        """Dump the wire dict, whatever class a field of type `Message` was declared with."""
        wire = self.__chatspec_wire__()
        if info.include is not None or info.exclude:
            # Pydantic leaves the selection, which may be nested, to a model's own serializer.
            selection: Json = {"include": info.include, "exclude": info.exclude}
            wire = _ANY_DATA.to_python(wire, **selection)
        return {
            key: value for key, value in wire.items() if not (info.exclude_none and value is None)
        }

    def __chatspec_wire__(self) -> Json:
        """Return the wire dict, which may be the model's own: read only."""
        if not _get_extra(self):
            return _get_fields(self)
        wire, extra = _get_fields(self), _get_extra(self)
        order = getattr(self, "_key_order", ())
        return dict.fromkeys(key for key in order if key in wire or key in extra) | wire | extra

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WireModel):
            return NotImplemented
        return self.__chatspec_wire__() == other.__chatspec_wire__()

    __hash__ = None  # type: ignore[assignment]

    def __repr_args__(self) -> Any:
        return self.__chatspec_wire__().items()


# The slots are used directly, since attribute access is slow on a class with __getattr__.
_slots = vars(BaseModel)
_get_fields: Callable[[Any], Json] = _slots["__dict__"].__get__
_get_extra: Callable[[Any], Json] = _slots["__pydantic_extra__"].__get__
_set_extra = _slots["__pydantic_extra__"].__set__
_set_fields, _set_given = _slots["__dict__"].__set__, _slots["__pydantic_fields_set__"].__set__
_set_private, _set_order = (
    _slots["__pydantic_private__"].__set__,
    vars(WireModel)["_key_order"].__set__,
)


def viewer(cls: type[View]) -> Callable[[Json], View]:
    """Return a function that wraps a validated dict, as `model_construct` does but faster."""
    known, new = frozenset(cls.model_fields), object.__new__

    def view(data: Json) -> View:
        model = new(cls)
        given, extra = {*data}, {}
        if not given <= known:
            _set_order(model, tuple(data))
            extra = {key: data.pop(key) for key in tuple(data) if key not in known}
        _set_fields(model, data)
        _set_given(model, given)
        _set_extra(model, extra)
        _set_private(model, None)
        return model

    return view
