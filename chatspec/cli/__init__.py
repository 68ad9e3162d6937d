"""The `chatspec` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from chatspec.cli._output import warn
from chatspec.errors import ChatSpecError
from chatspec.providers._names import NAMES

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="chatspec", description="Tools and message threads for LLM APIs."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    tools = commands.add_parser(
        "tools", help="print the tool definitions in a Python file or module"
    )
    tools.add_argument("source", metavar="FILE.py[:NAME] | MODULE:NAME")
    tools.add_argument("--strict", action="store_true", help="use the provider's strict mode")
    tools.add_argument("--for", dest="target", choices=(*NAMES, "mcp"), default="chat")

    check = commands.add_parser(
        "check", help="find what an API would refuse in a history or dataset"
    )
    check.add_argument("--fix", metavar="OUT", help="write a repaired copy")
    show = commands.add_parser("show", help="print a transcript")
    convert = commands.add_parser("convert", help="print a history or request for another provider")
    convert.add_argument("--from", dest="origin", choices=NAMES, default="chat")
    convert.add_argument("--to", dest="target", choices=NAMES, required=True)
    convert.add_argument("--server", help="with --to chat: send just what this server takes")
    convert.add_argument("--on-loss", choices=("raise", "drop"), default="raise")
    for reader in (check, show, convert):
        reader.add_argument("file", metavar="FILE", help=".json, .jsonl or a SQLite database")
        reader.add_argument("--thread", metavar="ID", help="the thread to read from a database")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0, or 1 if `check` found problems, or 2 after an error."""
    options = _parser().parse_args(arguments)
    try:
        return int(import_module(f"chatspec.cli._{options.command}").run(options))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        warn(f"chatspec: {error.filename or options.command}: {error.strerror or error}")
    except ChatSpecError as error:
        warn(f"chatspec: {error}")
    return 2
