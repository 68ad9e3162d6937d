"""Printing that keeps users' text from acting on the terminal."""

from __future__ import annotations

import re
import sys
from typing import TextIO

# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    """Print text, with control characters escaped."""
    _write(sys.stdout, _escaped(text))


def warn(text: str) -> None:
    """Print one line to standard error."""
    _write(sys.stderr, _escaped(text.replace("\n", " ")))


def say_json(data: object, *, indent: int | None = 2) -> None:
    """Print JSON, escaping what the output's encoding or a terminal could not take."""
    import json

    is_utf8 = (sys.stdout.encoding or "utf-8").lower().replace("-", "") == "utf8"
    text = json.dumps(data, indent=indent, ensure_ascii=not is_utf8)
    print(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
