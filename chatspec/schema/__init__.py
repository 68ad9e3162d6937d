"""Signatures, docstrings and classes to JSON Schema and validators; providers' dialects."""

from chatspec.schema._call_info import CallInfo
from chatspec.schema._metadata import Injected

__all__ = ["CallInfo", "Injected"]
