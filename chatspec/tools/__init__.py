"""Tools, toolboxes and structured output."""

from chatspec.tools._decorator import tool
from chatspec.tools._hand_written import ToolInterface
from chatspec.tools._output import (
    convert_to_response_format,
    inject_types,
    parse_partial,
    parse_response,
)
from chatspec.tools._results import ToolContent
from chatspec.tools._tool import Tool, convert_to_tool, convert_to_tools
from chatspec.tools._toolbox import Toolbox

__all__ = [
    "Tool",
    "ToolContent",
    "ToolInterface",
    "Toolbox",
    "convert_to_response_format",
    "convert_to_tool",
    "convert_to_tools",
    "inject_types",
    "parse_partial",
    "parse_response",
    "tool",
]
