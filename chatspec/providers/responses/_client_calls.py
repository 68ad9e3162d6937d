"""The Responses items that the client must run or answer, as Chat calls and results.

Such an item becomes a function call that is named for the item's type. Its arguments are the
item's own fields, and its result is turned into the kind of item that the API awaits.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from chatspec._core.content import parts_of, text_of
from chatspec._core.json_data import Json, decode, encode
from chatspec._core.provider_data import data_of
from chatspec.errors import MessageError
from chatspec.providers._media import media_in
from chatspec.providers._raw import other_keys, without_nulls

APPROVAL_REQUEST, APPROVAL_RESPONSE = "mcp_approval_request", "mcp_approval_response"
BOOKKEEPING = ("id", "status", "execution", "environment", "caller", "created_by")
"""The keys of an item that are no arguments."""

_ALWAYS_THE_CLIENTS = ("local_shell_call", "apply_patch_call", "computer_call", APPROVAL_REQUEST)
_ODD_OUTPUT_TYPES = {"tool_search_call": "tool_search_output", APPROVAL_REQUEST: APPROVAL_RESPONSE}
_ODD_HANDLERS = {"mcp": APPROVAL_REQUEST, "computer_use_preview": "computer_call"}
_RUN_TYPES = {"stdout": str, "stderr": str, "exit_code": int, "outcome": dict, "created_by": str}


def handler_name(tool: Json) -> object:
    """Return the name of the function that answers the calls of one of the API's own tools."""
    kind = str(tool.get("type"))
    return _ODD_HANDLERS.get(kind, f"{kind}_call")


def awaits_output(item: Json) -> bool:
    """Tell an item that the API refuses unless its output follows."""
    kind = str(item.get("type"))
    is_marked = item.get("execution") == "client" and kind.endswith("_call")
    return is_marked or kind == "shell_call" or kind in _ALWAYS_THE_CLIENTS


def is_for_the_client(item: Json, answered: Container[object] = ()) -> bool:
    """Tell an item that the client must run. `answered` has the ids that the server did run."""
    if not awaits_output(item) or not call_id_of(item) or call_id_of(item) in answered:
        return False
    environment = item.get("environment") or {}
    return not str(environment.get("type")).startswith("container")


def call_id_of(item: Json) -> Any:
    """Return the id by which a call and its output pair."""
    keys = {APPROVAL_REQUEST: "id", APPROVAL_RESPONSE: "approval_request_id"}
    return item.get(keys.get(str(item.get("type")), "call_id"))


def is_output(item: Json) -> bool:
    """Tell an item that answers a call."""
    kind = str(item.get("type"))
    return kind.endswith("_output") or kind == APPROVAL_RESPONSE


def call_type_of(output: Json) -> str:
    """Return the type of the item that an output answers."""
    odd = {answer: call for call, answer in _ODD_OUTPUT_TYPES.items()}
    return odd.get(output["type"]) or str(output["type"]).removesuffix("_output")


def call_item(item_type: str, call_id: str, arguments: Json, extra: Json) -> Json:
    """Return the item that a call stands for."""
    id_key = "id" if item_type == APPROVAL_REQUEST else "call_id"
    return {"type": item_type, **arguments, **extra, id_key: call_id}


def read_output(item: Json) -> tuple[Any, Json]:
    """Return the content of the tool message for an output item, and the item's other keys."""
    kind = item["type"]
    if kind == APPROVAL_RESPONSE:
        decision = without_nulls({key: item.get(key) for key in ("approve", "reason")})
        return encode(decision).decode(), other_keys(item, "approval_request_id", *decision)
    key = "tools" if kind == "tool_search_output" else "output"
    value, extra = item.get(key, ""), other_keys(item, "call_id", key)
    if isinstance(value, dict) and value.get("image_url"):
        return [{"type": "image_url", "image_url": {"url": value["image_url"]}}], extra
    return value if isinstance(value, str) else encode(value).decode(), extra


def output_item(item_type: str, result: Json) -> Json | None:
    """Return the item that answers a call, or None if no such item can hold the result."""
    has_media = any(part["type"] != "text" for part in parts_of(result))
    if has_media and item_type != "computer_call":
        return None
    fields = _FIELDS.get(item_type, _any_fields)(result)
    if fields is None:
        return None
    id_key = "approval_request_id" if item_type == APPROVAL_REQUEST else "call_id"
    kind = _ODD_OUTPUT_TYPES.get(item_type, f"{item_type}_output")
    return {"type": kind, id_key: result["tool_call_id"], **fields}


def _has_failed(result: Json) -> bool:
    return bool(data_of(result).get("is_error"))


def _json_in(result: Json) -> Any:
    try:
        return None if _has_failed(result) else decode(text_of(result))
    except MessageError:
        return None


def _shell_fields(result: Json) -> Json:
    given = _json_in(result)
    runs = given if isinstance(given, list) else [given]
    if runs and all(map(_is_shell_run, runs)):
        return {"output": [_shell_run(run) for run in runs]}
    if _has_failed(result):
        return {"output": [_shell_run({"stderr": text_of(result), "exit_code": 1})]}
    # Anything else is sent whole, and a failure that it reports must not read as a success.
    code = given.get("exit_code") if isinstance(given, dict) else None
    run = {"stdout": text_of(result), "exit_code": code if type(code) is int else 0}
    return {"output": [_shell_run(run)]}


def _is_shell_run(run: object) -> bool:
    """Tell an object that the API's record of a command can hold with nothing lost."""
    if not isinstance(run, dict) or not run.keys() <= _RUN_TYPES.keys():
        return False
    if run.keys().isdisjoint(("stdout", "stderr", "exit_code")):
        return False
    return all(value is None or type(value) is _RUN_TYPES[key] for key, value in run.items())


def _shell_run(run: Json) -> Json:
    code = run.get("exit_code", 0)
    # A process that has not exited has no code, and the API has one outcome for that.
    outcome = {"type": "timeout"} if code is None else {"type": "exit", "exit_code": code}
    return {
        "stdout": run.get("stdout") or "",
        "stderr": run.get("stderr") or "",
        "outcome": run.get("outcome") or outcome,
    }


def _local_shell_fields(result: Json) -> Json:
    # The SDK's type names the call by `id`, and OpenAI's own agents by `call_id`.
    return {"id": result["tool_call_id"], "output": text_of(result)}


def _patch_fields(result: Json) -> Json:
    status = "failed" if _has_failed(result) else "completed"
    return without_nulls({"status": status, "output": text_of(result) or None})


def _computer_fields(result: Json) -> Json | None:
    images = [media_in(part) for part in parts_of(result) if part["type"] == "image_url"]
    given = _json_in(result)
    given = given if isinstance(given, dict) else {}
    if given.get("type") == "computer_screenshot":
        return {"output": given}
    checks = without_nulls({"acknowledged_safety_checks": given.get("acknowledged_safety_checks")})
    if len(images) != 1 or images[0] is None or (text_of(result).strip() and not checks):
        return None
    return {"output": {"type": "computer_screenshot", "image_url": images[0].as_url()}, **checks}


def _search_fields(result: Json) -> Json | None:
    found = _json_in(result)
    if not isinstance(found, list) or not all(
        isinstance(one, dict) and "type" in one for one in found
    ):
        return None
    tools = [{"type": "function", **one["function"]} if "function" in one else one for one in found]
    return {"execution": "client", "tools": tools}


def _approval_fields(result: Json) -> Json:
    """Only a plain yes approves."""
    decision = _json_in(result)
    if isinstance(decision, bool):
        return {"approve": decision}
    if isinstance(decision, dict) and isinstance(decision.get("approve"), bool):
        return without_nulls({"approve": decision["approve"], "reason": decision.get("reason")})
    return {"approve": False, "reason": text_of(result)}


def _any_fields(result: Json) -> Json:
    given = _json_in(result)
    is_native = isinstance(given, dict) and "type" in data_of(result).get("extra", {})
    return {
        "execution": "client",
        "status": "completed",
        "output": given if is_native else text_of(result),
    }


_FIELDS: dict[str, Callable[[Json], Json | None]] = {
    "shell_call": _shell_fields,
    "local_shell_call": _local_shell_fields,
    "apply_patch_call": _patch_fields,
    "computer_call": _computer_fields,
    "tool_search_call": _search_fields,
    APPROVAL_REQUEST: _approval_fields,
}
