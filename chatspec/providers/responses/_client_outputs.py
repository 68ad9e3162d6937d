"""A tool's result as the kind of item that answers a client's call, such as a shell command.

The result is text, which may be the JSON of that item's fields. Nothing in it may be lost, and a
failure must not read as a success. Where an item cannot promise that, there is none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeGuard

from typing_extensions import TypedDict

from chatspec._core.chat import ChatMessage
from chatspec._core.content import parts_of, text_of
from chatspec._core.json_data import decode
from chatspec._core.provider_data import data_of
from chatspec.errors import MessageError
from chatspec.providers._media import media_in
from chatspec.providers._writing import with_extra
from chatspec.providers.responses._client_calls import APPROVAL_REQUEST, id_key_of, output_type_of
from chatspec.providers.responses._wire import Item, Outcome, OutputFields, ShellRun

_RUN_TYPES = {"stdout": str, "stderr": str, "exit_code": int, "outcome": dict, "created_by": str}


class _GivenRun(TypedDict, total=False):
    """What a tool may report of one command."""

    stdout: str | None
    stderr: str | None
    exit_code: int | None
    outcome: Outcome | None


def output_item(call_type: str, result: ChatMessage) -> Item | None:
    """Return the item that answers a call, or None if no such item can hold the result."""
    has_media = any(part["type"] != "text" for part in parts_of(result))
    if has_media and call_type != "computer_call":
        return None
    fields = _FIELDS.get(call_type, _any_fields)(result)
    if fields is None:
        return None
    item_type = output_type_of(call_type)
    item = with_extra(Item(type=item_type), {id_key_of(item_type): result["tool_call_id"]})
    return with_extra(item, fields)


def _has_failed(result: ChatMessage) -> bool:
    return bool(data_of(result).get("is_error"))


def _json_in(result: ChatMessage) -> object:
    """Return the data in a result's text, or None. An error's text is never data."""
    if _has_failed(result):
        return None
    try:
        return decode(text_of(result))
    except MessageError:
        return None


def _shell_fields(result: ChatMessage) -> OutputFields:
    if _has_failed(result):
        return {"output": [_shell_run({"stderr": text_of(result), "exit_code": 1})]}
    given = _json_in(result)
    reported = given if isinstance(given, list) else [given]
    runs = [run for run in reported if _is_run(run)]
    if runs and runs == reported:
        return {"output": [_shell_run(run) for run in runs]}
    # Anything else is sent whole, with any exit code that it reports.
    whole: _GivenRun = {"stdout": text_of(result)}
    if isinstance(given, dict) and type(given.get("exit_code")) is int:
        whole["exit_code"] = given["exit_code"]
    return {"output": [_shell_run(whole)]}


def _is_run(run: object) -> TypeGuard[_GivenRun]:
    """Tell an object that the API's record of a command can hold with nothing lost."""
    if not isinstance(run, dict) or not run.keys() <= _RUN_TYPES.keys():
        return False
    if run.keys().isdisjoint(("stdout", "stderr", "exit_code")):
        return False
    return all(value is None or type(value) is _RUN_TYPES[key] for key, value in run.items())


def _shell_run(run: _GivenRun) -> ShellRun:
    code = run.get("exit_code", 0)
    # A process that has not exited has no code, and the API has one outcome for that.
    outcome: Outcome = {"type": "timeout"} if code is None else {"type": "exit", "exit_code": code}
    return {
        "stdout": run.get("stdout") or "",
        "stderr": run.get("stderr") or "",
        "outcome": run.get("outcome") or outcome,
    }


def _local_shell_fields(result: ChatMessage) -> OutputFields:
    # The SDK's type names the call by `id`, and OpenAI's own agents by `call_id`.
    return {"id": result["tool_call_id"], "output": text_of(result)}


def _patch_fields(result: ChatMessage) -> OutputFields:
    fields: OutputFields = {"status": "failed" if _has_failed(result) else "completed"}
    text = text_of(result)
    if text:
        fields["output"] = text
    return fields


def _computer_fields(result: ChatMessage) -> OutputFields | None:
    """The item holds one screenshot, and no words but the safety checks that were accepted."""
    given = _json_in(result)
    if not isinstance(given, dict):
        given = {}
    if given.get("type") == "computer_screenshot":
        return {"output": given}
    checks = given.get("acknowledged_safety_checks")
    has_other_words = checks is None and bool(text_of(result).strip())
    images = [media_in(part) for part in parts_of(result) if part["type"] == "image_url"]
    if has_other_words or len(images) != 1 or images[0] is None:
        return None
    screenshot = {"type": "computer_screenshot", "image_url": images[0].as_url()}
    if checks is None:
        return {"output": screenshot}
    return {"output": screenshot, "acknowledged_safety_checks": checks}


def _search_fields(result: ChatMessage) -> OutputFields | None:
    found = _json_in(result)
    if not isinstance(found, list):
        return None
    tools = []
    for tool in found:
        if not isinstance(tool, dict) or "type" not in tool:
            return None
        is_in_chats_form = isinstance(tool.get("function"), dict)
        tools.append({"type": "function", **tool["function"]} if is_in_chats_form else tool)
    return {"execution": "client", "tools": tools}


def _approval_fields(result: ChatMessage) -> OutputFields:
    """Only a plain yes approves."""
    decision = _json_in(result)
    if isinstance(decision, bool):
        return {"approve": decision}
    if not isinstance(decision, dict) or not isinstance(decision.get("approve"), bool):
        return {"approve": False, "reason": text_of(result)}
    fields: OutputFields = {"approve": decision["approve"]}
    if decision.get("reason") is not None:
        fields["reason"] = decision["reason"]
    return fields


def _any_fields(result: ChatMessage) -> OutputFields:
    """For a kind of call that we have never seen. An object that came from the API goes back."""
    fields: OutputFields = {"execution": "client", "status": "completed", "output": text_of(result)}
    given = _json_in(result)
    if isinstance(given, dict) and "type" in data_of(result).get("extra", {}):
        fields["output"] = given
    return fields


_FIELDS: dict[str, Callable[[ChatMessage], OutputFields | None]] = {
    "shell_call": _shell_fields,
    "local_shell_call": _local_shell_fields,
    "apply_patch_call": _patch_fields,
    "computer_call": _computer_fields,
    "tool_search_call": _search_fields,
    APPROVAL_REQUEST: _approval_fields,
}
