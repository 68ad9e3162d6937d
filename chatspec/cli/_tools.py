"""`chatspec tools`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import redirect_stdout
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Literal

from chatspec.cli._output import say_json
from chatspec.errors import UsageError
from chatspec.providers import mcp
from chatspec.providers._names import ProviderName, by_name
from chatspec.schema._dialects import CHAT_STRICT
from chatspec.tools import Tool, Toolbox, ToolInterface
from chatspec.tools._tool import offer_of


def run(options: Namespace) -> int:
    say_json(_definitions(_tools_at(options.source), options.target, strict=options.strict))
    return 0


def _definitions(
    tools: list[object], target: ProviderName | Literal["mcp"], *, strict: bool
) -> object:
    if target == "chat":
        return Toolbox(tools, strict=strict).definitions
    toolbox = Toolbox(tools)
    if target == "mcp":
        return [mcp.to_tool(tool) for tool in toolbox]
    format = by_name(target)
    offered: Iterable[object] = toolbox
    if strict and format.rules.strict_dialect is CHAT_STRICT:
        offered = Toolbox(toolbox, strict=True)
    elif strict:  # A strict `Toolbox` would refuse what Chat does, and this API may take that.
        offered = [{**offer_of(tool).original["function"], "strict": True} for tool in toolbox]
    request = format.to_request("Any message will do.", tools=list(offered))
    return format.tools_in(request)


def _tools_at(address: str) -> list[object]:
    """Return the tools that `FILE.py`, `FILE.py:NAME` or `MODULE:NAME` stands for."""
    source, _, name = address.rpartition(":")
    if not source or name.lower().endswith(".py"):  # No name, or the colon of a Windows drive.
        source, name = address, ""
    module = _load(source)
    try:
        found = attrgetter(name)(module) if name else _tools_in(module)
    except AttributeError as error:
        raise UsageError(f"{source} has nothing named {error.name!r}.") from None
    if not isinstance(found, (list, tuple, Toolbox)):
        return [found]
    if not found:
        raise UsageError(f"{source} defines no tool or public function. Name one: {source}:NAME")
    return list(found)


def _load(source: str) -> ModuleType:
    path = Path(source)
    is_file = path.suffix.lower() == ".py"
    if is_file:
        path.stat()  # A missing file is reported as any other is.
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):  # What the module prints must not spoil the JSON.
            return _import_file(path) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    if name in sys.modules:  # A file named `json.py` must not replace that module.
        name = f"_chatspec_{name}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None  # It is None only if there is no loader.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _tools_in(module: ModuleType) -> list[object]:
    """Return a module's public functions and tools, or failing those its classes."""
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    values = (getattr(module, name) for name in names)
    once_each = {id(value): value for value in values}.values()
    tools: list[object] = []
    classes: list[object] = []
    for value in once_each:
        is_defined_here = getattr(value, "__module__", None) == module.__name__
        if isinstance(value, Tool) or (is_defined_here and _is_tool_like(value)):
            tools.append(value)
        elif is_defined_here and inspect.isclass(value):
            classes.append(value)
    return tools or classes


def _is_tool_like(value: object) -> bool:
    if inspect.isclass(value):
        return issubclass(value, ToolInterface) and not inspect.isabstract(value)
    if not callable(value) or not inspect.isfunction(inspect.unwrap(value)):
        return False
    return getattr(value, "__name__", None) != "main"
