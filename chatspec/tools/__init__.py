"""Tools, toolboxes and structured output."""

from chatspec.tools._decorator import tool
from chatspec.tools._definitions import (
    legal_name,
    portable_name,
    read_definition,
    with_portable_properties,
)
from chatspec.tools._hand_written import ToolInterface
from chatspec.tools._output import (
    convert_to_response_format,
    inject_types,
    parse_partial,
    parse_response,
    source_format,
)
from chatspec.tools._results import ToolContent
from chatspec.tools._runner import OnError
from chatspec.tools._tool import Tool, convert_to_tool, convert_to_tools
from chatspec.tools._toolbox import Toolbox, as_toolbox, offered_by

__all__ = [
    "OnError",
    "Tool",
    "ToolContent",
    "ToolInterface",
    "Toolbox",
    "as_toolbox",
    "convert_to_response_format",
    "convert_to_tool",
    "convert_to_tools",
    "inject_types",
    "legal_name",
    "offered_by",
    "parse_partial",
    "parse_response",
    "portable_name",
    "read_definition",
    "source_format",
    "tool",
    "with_portable_properties",
]
