"""Pydantic models that remember exactly which keys they were given.

A model is a view of a wire dict, and holds three invariants:

- `__dict__` has the declared fields that were given, and no defaults. So an absent key stays
  absent, and a model with no unknown keys needs no dump: its `__dict__` is the wire dict.
- Unknown keys are in `__pydantic_extra__`, as in any model that allows them.
- An unpacked dict keeps its order. If that is not declared keys and then unknown ones, it is in
  `_key_order`, a slot that Pydantic leaves out of a copy or a pickle.

The layers below know no model. They read one through `__chatspec_wire__`, and a reply's model,
finish reason and usage through `__chatspec_facts__`.

A constructor validates, as usual. `viewer` does not: it is for dicts that `pack` has just validated
and copied, and a second pass would make unpacking three times as slow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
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

    def model_post_init(self, context: object, /) -> None:
        """Remove the defaults that Pydantic has filled in."""
        fields, given = self.__dict__, self.__pydantic_fields_set__
        defaults = [key for key in fields if fields[key] is None and key not in given]
        for key in defaults:
            del fields[key]

    if not TYPE_CHECKING:  # A type checker would then accept any attribute.

        def __getattr__(self, name: str) -> object:
            if name in type(self).__pydantic_fields__:  # A field that was not given.
                return None
            return super().__getattr__(name)

    # It has no return type, since Pydantic would put that in place of the model's JSON Schema.
    @model_serializer
    def _dump(self, info: SerializationInfo):  # type: ignore[no-untyped-def]
        """Dump the wire dict, whatever class a field of type `Message` was declared with."""
        wire = self.__chatspec_wire__()
        if info.include is not None or info.exclude:
            # Pydantic leaves the selection, which may be nested, to a model's own serializer.
            selection: Json = {"include": info.include, "exclude": info.exclude}
            wire = _ANY_DATA.to_python(wire, **selection)
        if info.exclude_none:
            return {key: value for key, value in wire.items() if value is not None}
        return wire.copy()

    def __chatspec_wire__(self) -> Json:
        """Return the wire dict, which may be the model's own: read only."""
        extra = self.__pydantic_extra__
        if not extra:
            return self.__dict__
        values = self.__dict__ | extra
        order = getattr(self, "_key_order", None)
        if order is None:
            return values
        return {key: values[key] for key in order if key in values} | values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WireModel):
            return NotImplemented
        return self.__chatspec_wire__() == other.__chatspec_wire__()

    __hash__ = None  # type: ignore[assignment]

    def __repr_args__(self) -> Iterable[tuple[str, object]]:
        return self.__chatspec_wire__().items()


# A model's state is these slots. Setting them directly is faster than `object.__setattr__`.
_SLOTS = vars(BaseModel)
_set_fields = _SLOTS["__dict__"].__set__
_set_extra = _SLOTS["__pydantic_extra__"].__set__
_set_given = _SLOTS["__pydantic_fields_set__"].__set__
_set_private = _SLOTS["__pydantic_private__"].__set__
_set_key_order = vars(WireModel)["_key_order"].__set__


def viewer(cls: type[View]) -> Callable[[Mapping[str, object]], View]:
    """Return a function that makes a model of a validated dict, which the model then owns.

    It fills the slots that `model_construct` fills. That method also goes through every declared
    field for its aliases and default, which makes it nearly as slow as validating.
    """
    declared = frozenset(cls.model_fields)
    new = object.__new__

    def view(wire: Any) -> View:
        model = new(cls)
        given = {*wire}
        extra = {}
        if not given <= declared:
            order = tuple(wire)
            for key in order:
                if key not in declared:
                    extra[key] = wire.pop(key)
            unknown_came_last = order == (*wire, *extra)
            _set_key_order(model, None if unknown_came_last else order)
        _set_fields(model, wire)
        _set_given(model, given)
        _set_extra(model, extra)
        _set_private(model, None)
        return model

    return view
