"""What a class says of itself and its fields: in docstrings, and in strings after attributes."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from chatspec.schema._docstrings import Doc, parse_docstring

_STRING_AFTER_FIELD = re.compile(r"""[^:\s][ \t]*\n\s+[rRuU]?["']""")
_LIBRARY_MODULES = ("builtins", "typing", "typing_extensions", "pydantic.main", "abc")


def class_doc(cls: type) -> Doc:
    """Gather from a class, its `__init__` and its bases. Only fields' texts are inherited."""
    unparametrised = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
    description = ""
    fields: dict[str, str] = {}
    unread: list[str] = []
    for base in reversed(_lineage(unparametrised)):
        own = parse_docstring(_own_docstring(base))
        init = parse_docstring(_init_docstring(base))
        for texts in (init.fields, own.fields, _attribute_docs(base)):
            fields |= {name: text for name, text in texts.items() if text}
        unread += [doc.description for doc in (own, init) if _has_unread_fields(doc, base)]
        description = own.description or init.description
    return Doc("\n\n".join(dict.fromkeys([description, *unread])).strip(), fields)


def _has_unread_fields(doc: Doc, cls: type) -> bool:
    """Tell a docstring that must be shown whole, or its words about a field would be lost."""
    if not doc.is_unread:
        return False
    names = {*getattr(cls, "__annotations__", ()), *constructor_names(cls)}
    return not names.isdisjoint(re.findall(r"\w+", doc.description))


def constructor_names(cls: type) -> list[str]:
    """Return the public parameters of `__init__`."""
    code = getattr(getattr(cls, "__init__", None), "__code__", None)
    if code is None:
        return []
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return [name for name in names if not name.startswith("_")]


def _lineage(cls: type) -> list[type]:
    bases = [base for base in cls.__mro__ if base.__module__ not in _LIBRARY_MODULES or base is cls]
    if issubclass(cls, dict):  # A TypedDict's parents are not in its MRO.
        for parent in getattr(cls, "__orig_bases__", ()):
            if isinstance(parent, type):
                bases += _lineage(parent)
    return bases


def _own_docstring(cls: type) -> str | None:
    """Dataclasses and named tuples get a generated one, which from 3.15 is not even a string."""
    text = vars(cls).get("__doc__")
    if not isinstance(text, str):
        return None
    is_generated = text.startswith(f"{cls.__name__}(") and text.endswith(")") and "\n" not in text
    return None if is_generated else text


def _init_docstring(cls: type) -> str | None:
    if "__init__" not in vars(cls):
        return None
    text: str = vars(cls)["__init__"].__doc__ or ""
    is_from_attrs = text.startswith("Method generated")
    return None if is_from_attrs else text


def _attribute_docs(cls: type) -> dict[str, str]:
    """docstring-parser can find these too, but it parses the whole module again for each class."""
    try:
        source = inspect.getsource(sys.modules[cls.__module__])
    except (KeyError, OSError, TypeError):
        return {}
    # Classes of one name, as in the branches of an `if`, are told apart by their fields.
    fields = getattr(cls, "__annotations__", {}).keys()
    candidates = reversed(_documented_classes(source).get(cls.__qualname__, ()))
    return next((docs for docs in candidates if docs.keys() <= fields), {})


@lru_cache(maxsize=32)
def _documented_classes(source: str) -> dict[str, list[dict[str, str]]]:
    """Return the attribute docstrings of a module's classes, by qualified name."""
    if not _STRING_AFTER_FIELD.search(source):  # Most modules have none, and parsing is slow.
        return {}
    try:
        module = ast.parse(source)
    except SyntaxError:  # The file was edited after it was imported.
        return {}
    found: dict[str, list[dict[str, str]]] = {}
    for qualname, cls in _classes_in(module, ""):
        found.setdefault(qualname, []).append(dict(_field_docs(cls)))
    return found


def _classes_in(node: ast.AST, prefix: str) -> Iterator[tuple[str, ast.ClassDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield prefix + child.name, child
            yield from _classes_in(child, f"{prefix}{child.name}.")
        elif isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield from _classes_in(child, f"{prefix}{child.name}.<locals>.")
        elif not isinstance(child, ast.expr):
            yield from _classes_in(child, prefix)


def _field_docs(cls: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for pair in pairwise(cls.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)
