"""Read any callable or class as a list of parameters and a way to call it.

Annotations are taken as they are written. `Rewriter` then prepares each parameter in place.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from typing_extensions import Format, get_annotations, is_typeddict

from chatspec.errors import SchemaError
from chatspec.schema._class_docs import class_doc
from chatspec.schema._docstrings import Doc, parse_docstring
from chatspec.schema._injected import CallInfo
from chatspec.schema._scope import Scope, TypeArguments
from chatspec.schema._unwrap import Unwrapped, unwrap

ArgumentsByClass: TypeAlias = dict[type, TypeArguments]
"""What the type variables of a generic class, and of each of its bases, stand for."""

NO_DEFAULT = inspect.Parameter.empty
POSITIONAL_ONLY = inspect.Parameter.POSITIONAL_ONLY


@dataclass(slots=True)
class Parameter:
    """One argument of a function, or one field of a class."""

    name: str
    key: str
    """Its name in JSON."""
    annotation: Any
    scope: Scope
    required: bool
    default: object = NO_DEFAULT
    description: str = ""
    kind: inspect._ParameterKind = inspect.Parameter.KEYWORD_ONLY
    fill: Callable[[], object] | None = None
    """Makes its value when it is left out, if the function's own default will not do."""
    injected: bool = False
    takes_call: bool = False
    """It is injected with the call's `CallInfo`, in place of the context."""


@dataclass(slots=True)
class Signature:
    """What a callable takes. `target` is the thing to call."""

    target: Callable[..., object]
    name: str
    description: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    is_async: bool = False
    builds_instance: bool = False
    special: list[Parameter] = field(default_factory=list)
    """The parameters that are injected, filled in or passed by position."""
    texts: dict[str, str] = field(default_factory=dict)
    """What the docstring says of each name, which may be a key of `**kwargs`."""

    def invoke(
        self, values: dict[str, object], context: object = None, call: CallInfo | None = None
    ) -> object:
        """Call the target with validated values, which this consumes."""
        if not self.special:
            return self.target(**values)
        positional = []
        for parameter in self.special:
            if parameter.takes_call:
                values[parameter.name] = call
            elif parameter.injected and (context is not None or parameter.required):
                values[parameter.name] = context
            elif parameter.fill and parameter.name not in values:
                values[parameter.name] = parameter.fill()
            if parameter.kind is POSITIONAL_ONLY:
                positional.append(values.pop(parameter.name, parameter.default))
        return self.target(*positional, **values)


def read_signature(
    target: Callable[..., object], type_arguments_of: Callable[[type], ArgumentsByClass]
) -> Signature:
    """Return a callable's parameters, less those that are already bound.

    `type_arguments_of` is asked only about a generic class.
    """
    found = unwrap(target)
    name = found.name or type(found.inner).__name__
    is_class = isinstance(found.inner, type)
    doc = class_doc(found.inner) if is_class else parse_docstring(found.docstring)
    cls = found.inner if is_class else found.owner
    type_arguments = type_arguments_of(cls) if cls and hasattr(cls, "__orig_bases__") else {}

    signature = Signature(target, name, doc.description, texts=doc.fields)
    if is_typeddict(found.inner):
        signature.parameters += _typed_dict_keys(found.inner, doc, type_arguments)
        return signature
    if is_class and _has_bare_fields(found.inner):
        raise SchemaError(f"{name} has annotations but no __init__. Make it a dataclass.")
    signature.is_async = found.is_async
    signature.builds_instance = is_class
    signature.parameters += _parameters(found, name, doc, type_arguments)
    if not doc.description and found.owner and name == found.owner.__name__:
        signature.description = class_doc(found.owner).description  # A callable instance.
    return signature


def _parameters(
    found: Unwrapped, name: str, doc: Doc, type_arguments: ArgumentsByClass
) -> Iterator[Parameter]:
    # A method's type variables are those of the class that defines it.
    home = next((base for base in type_arguments if name in vars(base)), None)
    scope = Scope(found.inner, found.owner, type_arguments[home] if home else None)
    for position, written in enumerate(_inspected(found.inner, name).parameters.values()):
        key, kind, default = written.name, written.kind, written.default
        is_positional = kind is POSITIONAL_ONLY or kind is written.POSITIONAL_OR_KEYWORD
        is_bound = is_positional and position < found.bound_positions
        if is_bound or key in found.bound_names or kind is written.VAR_POSITIONAL:
            continue
        is_annotated = written.annotation is not written.empty
        if position == 0 and key == "self" and not is_annotated:
            raise SchemaError(f"{name} is an unbound method. Pass instance.{name}.")
        if found.needs_positions and kind is written.POSITIONAL_OR_KEYWORD:
            kind = POSITIONAL_ONLY
        if isinstance(found.inner, type):
            scope = _constructor_scope(found.inner, key, type_arguments)
        annotation = written.annotation if is_annotated else Any
        text = doc.fields.get(key) or _dataclass_description(found.inner, key)
        yield Parameter(key, key, annotation, scope, default is NO_DEFAULT, default, text, kind)


def _inspected(function: Callable[..., object], name: str) -> inspect.Signature:
    is_class = isinstance(function, type)  # Anything else is unwrapped already.
    try:
        if sys.version_info >= (3, 14):  # One undefined annotation would spoil them all.
            return inspect.signature(
                function, follow_wrapped=is_class, annotation_format=Format.FORWARDREF
            )
        return inspect.signature(function, follow_wrapped=is_class)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"{name} has no readable signature. Wrap it in a function.") from error


def own_annotations(holder: object) -> dict[str, object]:
    """Return what a class or function declares itself, whether or not it can be resolved."""
    return get_annotations(holder, format=Format.FORWARDREF)


def _constructor(cls: Any) -> Callable[..., object]:
    constructor: Callable[..., object] = cls.__init__
    if constructor is object.__init__:
        constructor = cls.__new__
    return constructor


def _has_bare_fields(cls: type) -> bool:
    return _constructor(cls) is object.__new__ and bool(own_annotations(cls))


def _dataclass_description(cls: object, name: str) -> str:
    declared = getattr(cls, "__dataclass_fields__", {}).get(name)
    return str(declared.metadata.get("description", "")) if declared else ""


def _constructor_scope(cls: type, name: str, type_arguments: ArgumentsByClass) -> Scope:
    """A generated constructor has no globals of its own, and may gather fields across modules."""
    if name in getattr(cls, "__dataclass_fields__", ()) or name in getattr(cls, "_fields", ()):
        home = next((base for base in cls.__mro__ if name in own_annotations(base)), cls)
        return Scope(home, None, type_arguments.get(home))
    constructor = _constructor(cls)
    home = next((base for base in cls.__mro__ if constructor.__name__ in vars(base)), cls)
    return Scope(inspect.unwrap(constructor), cls, type_arguments.get(home))


def _typed_dict_keys(cls: Any, doc: Doc, type_arguments: ArgumentsByClass) -> Iterator[Parameter]:
    for key, hint in own_annotations(cls).items():
        declaring = (base for base in reversed(type_arguments) if key in own_annotations(base))
        scope = Scope(cls, None, type_arguments.get(next(declaring, cls)))
        is_required = key in cls.__required_keys__
        yield Parameter(key, key, hint, scope, is_required, description=doc.fields.get(key, ""))
