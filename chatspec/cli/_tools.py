"""`chatspec tools`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from chatspec.cli._output import say_json
from chatspec.errors import UsageError
from chatspec.schema._dialects import CHAT_STRICT
from chatspec.tools import Tool, Toolbox, ToolInterface
from chatspec.tools._tool import offer_of


def run(options: Namespace) -> int:
    source, _, name = options.source.rpartition(":")
    if not source or name.lower().endswith(".py"):  # No name, or the colon of a Windows drive.
        source, name = options.source, ""
    module = _load(source)
    try:
        found = reduce(getattr, name.split("."), module) if name else _tools_in(module)
    except AttributeError as error:
        raise UsageError(f"{source} has nothing named {error.name!r}.") from None
    given = list(found) if isinstance(found, (list, tuple, Toolbox)) else [found]
    if not given:
        raise UsageError(f"{source} defines no tool or public function. Name one: {source}:NAME")
    if options.target == "chat":
        say_json(Toolbox(given, strict=options.strict).definitions)
        return 0
    from chatspec import providers
    from chatspec.providers._names import by_name

    toolbox = Toolbox(given)
    if options.target == "mcp":
        say_json([providers.mcp.to_tool(one) for one in toolbox])
        return 0
    format = by_name(options.target)
    tools: list[Any] = list(toolbox)
    if options.strict and format.rules.strict_dialect is CHAT_STRICT:
        tools = list(Toolbox(toolbox, strict=True))
    elif options.strict:  # Derived from the plain schema, which Chat's limits do not bind.
        tools = [{**offer_of(one).original["function"], "strict": True} for one in toolbox]
    say_json(format.tools_in(format.to_request("-", tools=tools)))
    return 0


def _load(source: str) -> ModuleType:
    path = Path(source)
    is_file = path.suffix.lower() == ".py"
    if is_file:
        path.stat()
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):  # What the module prints must not spoil the JSON.
            if not is_file:
                return importlib.import_module(source)
            name = path.stem if path.stem not in sys.modules else f"_chatspec_{path.stem}"
            loader = importlib.machinery.SourceFileLoader(name, str(path))
            spec: Any = importlib.util.spec_from_file_location(name, path, loader=loader)
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            loader.exec_module(module)
            return module
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from error


def _tools_in(module: ModuleType) -> list[Any]:
    """Return a module's public functions and tools, or failing those its classes."""
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    public = list(
        {id(value): value for value in (getattr(module, name) for name in names)}.values()
    )
    own = [value for value in public if getattr(value, "__module__", None) == module.__name__]
    tools = [
        value
        for value in public
        if isinstance(value, Tool) or (any(value is one for one in own) and _is_tool_like(value))
    ]
    return tools or [value for value in own if inspect.isclass(value)]


def _is_tool_like(value: Any) -> bool:
    if inspect.isclass(value):
        return issubclass(value, ToolInterface) and not inspect.isabstract(value)
    return inspect.isfunction(inspect.unwrap(value)) and value.__name__ != "main"
