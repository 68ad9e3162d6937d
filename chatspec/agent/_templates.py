"""Prompts from Jinja templates."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from chatspec.errors import UsageError

if TYPE_CHECKING:
    from jinja2 import Template


class _MissingExtra(UsageError, ImportError):
    pass


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a UTF-8 prompt file, with or without a BOM."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not valid UTF-8. Save it as UTF-8.") from None


@lru_cache(maxsize=128)
def _compiled(source: str) -> Template:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Missing(StrictUndefined):
        __repr__ = StrictUndefined.__str__  # Or a list would show it as "Undefined".

    sandbox = ImmutableSandboxedEnvironment(undefined=Missing, keep_trailing_newline=True)
    return sandbox.from_string(source)


def render_prompt(template: str | os.PathLike[str], /, **values: object) -> str:
    """Render template text, or the file at a `Path`, in Jinja's sandbox.

    A missing variable is an error. Values are text, and are never rendered again.
    """
    try:
        from jinja2 import TemplateError
    except ImportError:
        raise _MissingExtra("Templates need the `templates` extra: pip install jinja2") from None
    is_text = isinstance(template, str)
    source = str(template) if is_text else read_text(template)
    try:
        return _compiled(source).render(values)
    except (TemplateError, TypeError) as error:
        line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
        raise UsageError(f"{'The template' if is_text else template}{line}: {error}") from error
