"""Signatures, docstrings and classes to JSON Schema and validators; providers' dialects."""

from chatspec.schema._call_info import CallInfo, WaitsFor
from chatspec.schema._dialects import CHAT_STRICT, Dialect, to_dialect
from chatspec.schema._docstrings import tidy_text
from chatspec.schema._mend import mend
from chatspec.schema._metadata import Injected
from chatspec.schema._nulls import drop_nulls, required_keys
from chatspec.schema._shape import WRAPPER_KEY, InvalidJSON, Shape, parse_arguments
from chatspec.schema._signature import unwrap
from chatspec.schema._slips import read_object, without_slips
from chatspec.schema._walk import Place, Walker, children_of

__all__ = [
    "CHAT_STRICT",
    "WRAPPER_KEY",
    "CallInfo",
    "Dialect",
    "Injected",
    "InvalidJSON",
    "Place",
    "Shape",
    "WaitsFor",
    "Walker",
    "children_of",
    "drop_nulls",
    "mend",
    "parse_arguments",
    "read_object",
    "required_keys",
    "tidy_text",
    "to_dialect",
    "unwrap",
    "without_slips",
]
