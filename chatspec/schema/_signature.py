"""Read any callable or class as a list of parameters and a way to call it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias, cast

from typing_extensions import Format, get_annotations, is_typeddict

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._call_info import CallInfo
from chatspec.schema._class_docs import class_doc
from chatspec.schema._docstrings import Doc, parse_docstring
from chatspec.schema._models import must_be_left_to
from chatspec.schema._scope import Scope

TypeArguments: TypeAlias = dict[Any, dict[Any, Any]]

NO_DEFAULT = inspect.Parameter.empty
# From 3.14 annotations are evaluated on demand, and one that is undefined would spoil them all.
_LENIENT: dict[str, Any] = (
    {"annotation_format": Format.FORWARDREF} if sys.version_info >= (3, 14) else {}
)


@dataclass(slots=True)
class Parameter:
    """One argument. `key` is its name in JSON; `fill` makes its value when it is left out."""

    name: str
    key: str
    annotation: Any
    scope: Scope
    required: bool
    default: Any = NO_DEFAULT
    description: str = ""
    kind: Any = inspect.Parameter.KEYWORD_ONLY
    fill: Callable[[], Any] | None = None
    injected: bool = False
    takes_call: bool = False  # Injected with the call's `CallInfo`, in place of the context.


@dataclass(slots=True)
class Signature:
    """What a callable takes. `target` is the thing to call."""

    target: Callable[..., Any]
    name: str
    description: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    is_async: bool = False
    builds_instance: bool = False
    special: list[Parameter] = field(default_factory=list)  # Those that `invoke` must attend to.

    def invoke(self, values: Json, context: Any = None, call: CallInfo | None = None) -> Any:
        """Call the target with validated values, which this consumes."""
        positional = []
        for parameter in self.special:
            if parameter.takes_call:
                values[parameter.name] = call
            elif parameter.injected and (context is not None or parameter.required):
                values[parameter.name] = context
            elif parameter.fill and parameter.name not in values:
                values[parameter.name] = parameter.fill()
            if parameter.kind is inspect.Parameter.POSITIONAL_ONLY:
                positional.append(values.pop(parameter.name, parameter.default))
        return self.target(*positional, **values)


@dataclass(slots=True)
class Unwrapped:
    """The function or class under partials, methods and decorators, and what they bind."""

    inner: Any
    owner: type | None = None
    bound_positions: int = 0
    bound_names: frozenset[str] = frozenset()
    is_async: bool = False
    name: str | None = None
    docstring: str | None = None
    needs_positions: bool = False


def _method_doc(method: Any, owner: type) -> str | None:
    """Find a docstring, perhaps inherited. `inspect.getdoc` would set off `@tool`'s descriptor."""
    name = getattr(method, "__name__", "")
    versions = (vars(base).get(name) for base in owner.__mro__)
    functions = (getattr(one, "__func__", one) for one in versions)
    docs = (function.__doc__ for function in functions if inspect.isfunction(function))
    return method.__doc__ or next(filter(None, docs), None)


def unwrap(target: Any) -> Unwrapped:
    """Peel a callable by hand: `inspect` forgets a partial's arguments behind `__wrapped__`."""
    found = Unwrapped(target)
    for _ in range(100):
        inner = found.inner
        found.name = found.name or getattr(inner, "__name__", None)
        if isinstance(inner, type):
            return found
        own_doc = inner.__doc__ is not type(inner).__doc__
        found.docstring = found.docstring or (inner.__doc__ if own_doc else None)
        found.is_async = found.is_async or inspect.iscoroutinefunction(inner)
        if isinstance(inner, functools.partial):
            found.inner = inner.func
            found.bound_positions += len(inner.args)
            found.bound_names = found.bound_names.union(inner.keywords)
        elif inspect.ismethod(inner):
            found.inner, holder = inner.__func__, inner.__self__
            found.owner = holder if isinstance(holder, type) else type(holder)
            found.bound_positions += 1
            found.docstring = found.docstring or _method_doc(inner, found.owner)
        elif getattr(inner, "__signature__", None) is not None:
            return found
        elif hasattr(inner, "__wrapped__"):
            found.inner = inner.__wrapped__
            flags = getattr(getattr(inner, "__code__", None), "co_flags", 0)
            only_star_args = flags & inspect.CO_VARARGS and not flags & inspect.CO_VARKEYWORDS
            found.needs_positions |= bool(only_star_args) or hasattr(inner, "dispatch")
        elif inspect.isroutine(inner) or not inspect.ismethod(inner.__call__):
            return found
        else:
            found.inner = inner.__call__
            found.name = found.name or type(inner).__name__
            found.docstring = found.docstring or found.inner.__doc__ or inner.__doc__
    raise SchemaError(f"{target!r} wraps itself.")


def read_signature(target: Any, bind: Callable[[type], TypeArguments]) -> Signature:
    """Return a callable's parameters as they are written, less those already bound.

    `bind` says what the type variables of a class, and of each of its bases, stand for.
    """
    found = unwrap(target)
    inner = found.inner
    name = found.name or type(inner).__name__
    doc = class_doc(inner) if isinstance(inner, type) else parse_docstring(found.docstring)
    cls = inner if isinstance(inner, type) else found.owner
    type_arguments = bind(cls) if hasattr(cls, "__orig_bases__") and cls else {}
    if is_typeddict(inner):
        parameters = _typed_dict_keys(inner, doc, type_arguments)
        return Signature(target, name, doc.description, parameters)
    if isinstance(inner, type) and inner.__init__ is object.__init__ and _has_bare_fields(inner):  # type: ignore[misc]
        raise SchemaError(f"{name} has annotations but no __init__. Make it a dataclass.")
    try:
        written = inspect.signature(inner, follow_wrapped=isinstance(inner, type), **_LENIENT)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"{name} has no readable signature. Wrap it in a function.") from error

    signature = Signature(target, name, doc.description, is_async=found.is_async)
    signature.builds_instance = isinstance(inner, type)
    if not signature.description and found.owner and name == found.owner.__name__:
        signature.description = class_doc(found.owner).description
    home = next((base for base in type_arguments if name in vars(base)), None)
    scope = Scope(inner, found.owner, type_arguments.get(home))
    for position, written_as in enumerate(written.parameters.values()):
        key, kind, default = written_as.name, written_as.kind, written_as.default
        bound = position < found.bound_positions and kind <= written_as.POSITIONAL_OR_KEYWORD
        if bound or key in found.bound_names or kind is written_as.VAR_POSITIONAL:
            continue
        if (position, key, written_as.annotation) == (0, "self", NO_DEFAULT):
            raise SchemaError(f"{name} is an unbound method. Pass instance.{name}.")
        if found.needs_positions and kind is written_as.POSITIONAL_OR_KEYWORD:
            kind = written_as.POSITIONAL_ONLY
        if isinstance(inner, type):
            scope = _constructor_scope(inner, key, type_arguments)
        annotation = Any if written_as.annotation is NO_DEFAULT else written_as.annotation
        description = doc.fields.get(key) or _field_metadata(inner, key)
        required = default is NO_DEFAULT
        signature.parameters.append(
            Parameter(key, key, annotation, scope, required, default, description, kind)
        )
    return signature


def _has_bare_fields(cls: Any) -> bool:
    return cls.__new__ is object.__new__ and bool(own_annotations(cls))


def own_annotations(holder: Any) -> dict[str, Any]:
    """Return what a class or function declares itself, whether or not it can be resolved."""
    return get_annotations(holder, format=Format.FORWARDREF)


def _field_metadata(cls: Any, name: str) -> str:
    declared = getattr(cls, "__dataclass_fields__", {}).get(name)
    return str(declared.metadata.get("description", "")) if declared else ""


def _constructor_scope(cls: type, name: str, type_arguments: TypeArguments) -> Scope:
    """A generated constructor has no globals of its own, and may gather fields across modules."""
    if name in getattr(cls, "__dataclass_fields__", ()) or name in getattr(cls, "_fields", ()):
        home = next((base for base in cls.__mro__ if name in own_annotations(base)), cls)
        return Scope(home, None, type_arguments.get(home))
    constructor = cls.__new__ if cls.__init__ is object.__init__ else cls.__init__  # type: ignore[misc]
    home = next(base for base in cls.__mro__ if constructor.__name__ in vars(base))
    return Scope(inspect.unwrap(constructor), cls, type_arguments.get(home))


def _typed_dict_keys(cls: Any, doc: Doc, type_arguments: TypeArguments) -> list[Parameter]:
    parameters = []
    for key, hint in own_annotations(cls).items():
        home = next(
            (base for base in reversed(type_arguments) if key in own_annotations(base)), cls
        )
        scope, required = Scope(cls, None, type_arguments.get(home)), key in cls.__required_keys__
        parameters.append(
            Parameter(key, key, hint, scope, required, NO_DEFAULT, doc.fields.get(key, ""))
        )
    return parameters


def model_signature(model: Any) -> Signature:
    """Read a Pydantic model like any other class, for one that Pydantic cannot describe alone."""
    from pydantic import SkipValidation

    doc, scope = class_doc(model), Scope(model)
    has_aliases = any(info.validation_alias for info in model.model_fields.values())
    # Only if needed, since a subclass's own `model_validate` may not take these.
    options = {"by_name": True, "by_alias": False} if has_aliases else {}
    signature = Signature(
        lambda **values: model.model_validate(values, **options), model.__name__, doc.description
    )
    signature.builds_instance = True
    for name, info in model.model_fields.items():
        field = copy(info)  # The model runs its own validators and factories, once.
        field.metadata, field.default_factory = [], None
        constraints = [item for item in info.metadata if not hasattr(item, "func")]
        unchecked = [cast(Any, SkipValidation)()] if must_be_left_to(model, info) else []
        members = (info.annotation, field, *constraints, *unchecked)
        hint: Any = Annotated[members]
        parameter = Parameter(name, name, hint, scope, info.is_required())
        parameter.description = doc.fields.get(name, "")
        signature.parameters.append(parameter)
    return signature
