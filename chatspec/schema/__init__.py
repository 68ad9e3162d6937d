"""Signatures, docstrings and classes to JSON Schema and validators; providers' dialects."""

from chatspec.schema._injected import CallInfo, Injected

__all__ = ["CallInfo", "Injected"]
