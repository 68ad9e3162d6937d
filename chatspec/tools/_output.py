"""Structured output: a type to a response format, and a reply back to that type."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from copy import copy
from functools import lru_cache
from types import GenericAlias
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, get_origin, overload

from pydantic_core import from_json

from chatspec._core.content import refusal_of
from chatspec._core.json_data import Json, copy_json
from chatspec._core.layout import answer_of
from chatspec._core.native import OUT_OF_TOKENS
from chatspec._core.packing import MessageLike, pack
from chatspec._core.replies import facts_of, failure_of, only_choice
from chatspec.errors import OutputError, RefusalError, SchemaError, ToolCallError, TruncatedError
from chatspec.schema._dialects import CHAT_STRICT, to_dialect
from chatspec.schema._shape import WRAPPER_KEY, Shape
from chatspec.schema._slips import without_slips
from chatspec.schema._validator import InvalidJSON
from chatspec.tools._answer_text import is_cut_off, json_in
from chatspec.tools._definitions import checked_name, name_from_python
from chatspec.types import JSONSchemaFormat

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")
Model = TypeVar("Model", bound="BaseModel")

_STARTS_WRAPPED = re.compile(rf'\{{\s*"{WRAPPER_KEY}"\s*:')


def _shape_of(answer_type: object) -> Shape:
    # On Python 3.10, `list[int]` passes for a class.
    if isinstance(answer_type, type) and not isinstance(answer_type, GenericAlias):
        return _cached_shape(answer_type)
    if isinstance(answer_type, (Mapping, str)):
        raise SchemaError("expected a type, such as a class or list[str].")
    try:
        hash(answer_type)
    except TypeError:
        return Shape(answer_type, as_value=True)
    return _cached_shape(answer_type, repr(answer_type))


@lru_cache(maxsize=128)
def _cached_shape(answer_type: object, spelling: str = "") -> Shape:
    """`spelling` is in the key because `==` ignores the order in Literal and Union."""
    return Shape(answer_type, as_value=True)


def source_format(answer_type: object, name: str | None = None) -> Json:
    """Return the `json_schema` of a type before any dialect. Its schema is shared: read only."""
    shape = _shape_of(answer_type)
    name = name_from_python(shape.signature.name) if name is None else checked_name(name)
    body: Json = {"name": name}
    if shape.signature.description:
        body["description"] = shape.signature.description
    body["schema"] = shape.schema
    return body


def convert_to_response_format(
    answer_type: object, /, *, name: str | None = None, strict: bool = True
) -> JSONSchemaFormat:
    """Return Chat's `response_format` for a class, list, enum or scalar.

    A type that is no object is wrapped in one, which `parse_response` takes off again.
    """
    body = source_format(answer_type, name)
    body["schema"] = to_dialect(body["schema"], CHAT_STRICT if strict else None, body["name"])
    body["strict"] = strict
    return cast(JSONSchemaFormat, {"type": "json_schema", "json_schema": body})


@overload
def parse_response(reply: MessageLike, answer_type: type[T], /) -> T: ...
@overload
def parse_response(reply: MessageLike, answer_type: object, /) -> Any: ...
def parse_response(reply: MessageLike, answer_type: object, /) -> object:
    """Return the answer in a completion, message or text, as an instance of its type.

    A refusal raises `RefusalError`, a cut-off reply `TruncatedError`, and an invalid one
    `OutputError`. Each carries the reply as `text`.

    >>> parse_response('{"value": [1, 2]}', list[int])
    [1, 2]
    """
    shape = _shape_of(answer_type)
    if type(reply) is str:
        raw, finish_reason = reply, None
    else:
        read = _read_reply(reply)
        _require_answer(read)
        raw, finish_reason = read.answer, read.finish_reason
    text = json_in(raw)
    if shape.is_wrapped and not _STARTS_WRAPPED.match(text):  # A server may not enforce the format.
        text = f'{{"{WRAPPER_KEY}":{text}}}'
    try:
        try:
            values = shape.parse(text)
        except InvalidJSON:
            mended = without_slips(text, shape.schema)
            if mended in (text, "{}"):  # A blank or null is no arguments, but it is not an answer.
                raise
            values = shape.parse(mended)
        return shape.build(values)
    except (InvalidJSON, ToolCallError) as error:
        if finish_reason is None and is_cut_off(json_in(raw)):
            raise TruncatedError("The reply ends in the middle of its JSON.", raw) from None
        reason = f"The reply is not a valid {shape.signature.name}: {error}"
        raise OutputError(reason, raw) from None


def parse_partial(reply: MessageLike, answer_type: object = None, /) -> Any:
    """Return the answer so far as plain, unvalidated data, or None before there is any.

    Pass the type to have the wrapper around a list or scalar taken off.

    >>> parse_partial('{"title": "The Tem')
    {'title': 'The Tem'}
    """
    text = json_in(_read_reply(reply).answer)
    try:
        data = from_json(text, allow_partial="trailing-strings", allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    is_wrapped = answer_type is not None and _shape_of(answer_type).is_wrapped
    return data.get(WRAPPER_KEY) if is_wrapped and isinstance(data, dict) else data


class _Reply(NamedTuple):
    answer: str
    refusal: str = ""
    finish_reason: str | None = None
    failure: str | None = None


def _read_reply(reply: Any) -> _Reply:
    if isinstance(reply, str):
        return _Reply(reply)
    is_stream = hasattr(type(reply), "completion")
    data = copy_json(reply.completion() if is_stream else reply)
    message = pack([data])[0]
    choice = only_choice(data) if "choices" in data else data
    finish_reason = facts_of(data, choice).finish_reason
    return _Reply(answer_of(message), refusal_of(message), finish_reason, failure_of(choice))


def _require_answer(reply: _Reply) -> None:
    """Raise if the reply itself says that it is no whole answer."""
    if reply.failure:
        raise OutputError(reply.failure, reply.answer)
    if reply.refusal or reply.finish_reason == "content_filter":
        reason = f"The model refused: {reply.refusal or reply.finish_reason}"
        raise RefusalError(reason, reply.refusal or reply.answer)
    if reply.finish_reason in OUT_OF_TOKENS:
        raise TruncatedError("The reply reached the token limit. Raise the limit.", reply.answer)


def inject_types(model: type[Model], fields: Iterable[tuple[str, object]]) -> type[Model]:
    """Return a subclass of a Pydantic model in which some fields have other types.

    Descriptions, defaults, constraints and validators stay. Use it for choices that are known
    only at run time, such as a `Literal` of this user's folders.
    """
    from pydantic import create_model

    if not hasattr(model, "model_fields") or get_origin(model):
        raise SchemaError(f"inject_types takes a Pydantic model; got {model!r}.")
    changed: dict[str, Any] = {}
    pairs = fields.items() if isinstance(fields, Mapping) else fields
    for name, new_type in pairs:
        if name not in model.model_fields:
            known = ", ".join(model.model_fields)
            raise SchemaError(f"{model.__name__} has no field {name!r}. Its fields are: {known}.")
        changed[name] = (new_type, copy(model.model_fields[name]))
    try:
        return create_model(
            model.__name__,
            __base__=model,
            __doc__=model.__doc__,
            __module__=model.__module__,
            **changed,
        )
    except (TypeError, RuntimeError) as error:
        raise SchemaError(f"{model.__name__}: {str(error).splitlines()[0]}") from error
