"""The turns of ShareGPT and of chat templates, as Chat messages.

What is given is never changed. What is malformed is passed on, for `pack` to name.
"""

from __future__ import annotations

from chatspec._core.json_data import Json, copy_json, decode_at, describe, encode
from chatspec._core.replies import made_id
from chatspec.errors import MessageError
from chatspec.messages._media import with_images_as_parts

_ROLES = {
    "system": "system",
    "human": "user",
    "user": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
    "assistant": "assistant",
    "function_call": "assistant",
    "observation": "tool",
    "function_response": "tool",
    "tool": "tool",
}


def as_chat_messages(turns: list[object]) -> list[object]:
    """Return one message for each turn, with ids that pair the calls and their results."""
    messages: list[object] = []
    for index, turn in enumerate(turns):
        try:
            messages.append(_message(turn) if isinstance(turn, dict) else turn)
        except MessageError as error:
            raise error.under(index) from None
    objects = [message for message in messages if isinstance(message, dict)]
    if len(objects) == len(messages):  # Or else `pack` is about to refuse them.
        _pair(objects)
    return messages


def _message(turn: Json) -> Json:
    if turn.get("role") is None and "from" in turn:
        speaker, message = turn["from"], _with_chats_keys(turn)
        text_key = "content" if "content" in turn else "value"
    else:
        speaker, message = turn.get("role"), turn.copy()
        text_key = "content"
    if isinstance(speaker, str) and speaker in _ROLES:
        message["role"] = _ROLES[speaker]
    if speaker == "function_call" and not message.get("tool_calls"):
        message["tool_calls"] = _calls_in(message.get("content"), text_key)
        message["content"] = None
    if isinstance(message.get("tool_calls"), list):
        message["tool_calls"] = [_call(call) for call in message["tool_calls"]]
    if message.get("role") == "tool" and _is_bare_value(message.get("content")):
        message["content"] = _as_text(message["content"])
    if "images" in message:
        return with_images_as_parts(message)
    return message


def _with_chats_keys(turn: Json) -> Json:
    """Return a copy of ShareGPT's turn, with `role` and `content` for its `from` and `value`."""
    speaker = turn["from"]
    if not isinstance(speaker, str) or speaker not in _ROLES:
        raise MessageError(f"expected one of {', '.join(_ROLES)}; got {describe(speaker)}.", "from")
    message = {"role": speaker, **turn}
    del message["from"]
    if "content" not in turn:
        if "value" not in turn:
            raise MessageError('a turn with "from" needs a "value".')
        message["content"] = message.pop("value")
    return message


def _calls_in(value: object, key: str) -> list[object]:
    calls = decode_at(value, key) if isinstance(value, str) else value
    return calls if isinstance(calls, list) else [calls]


def _call(given: object) -> object:
    if not isinstance(given, dict):
        return given
    call = given.copy()
    if "name" in call and not call.keys() & {"function", "custom"}:
        if "parameters" in call:  # Llama's word.
            call.setdefault("arguments", call.pop("parameters"))
        elif "args" in call:  # LangChain's.
            call.setdefault("arguments", call.pop("args"))
        call["function"] = {key: call.pop(key) for key in ("name", "arguments") if key in call}
        call["type"] = "function"
    function = call.get("function")
    if isinstance(function, dict) and isinstance(function.get("arguments"), (dict, list)):
        call["function"] = {**function, "arguments": _as_text(function["arguments"])}
    return call


def _is_bare_value(content: object) -> bool:
    """Tell what a tool returned from Chat's content, which is text or parts."""
    if isinstance(content, list):
        return not all(isinstance(part, dict) and "type" in part for part in content)
    return content is not None and not isinstance(content, str)


def _as_text(value: object) -> str:
    return encode(copy_json(value)).decode()


def _pair(messages: list[Json]) -> None:
    """Fill in missing ids, for each run of results and the run of calling turns before it."""
    waiting: list[Json] = []
    results: dict[int, Json] = {}
    for index, message in enumerate(messages):
        if message.get("role") == "tool":
            results[index] = message
            continue
        calls = message.get("tool_calls")
        if results or not calls:  # Parallel calls may each have a turn, with the results after.
            _answer(waiting, results)
            waiting, results = [], {}
        if isinstance(calls, list):
            waiting += [call for call in calls if isinstance(call, dict)]
    _answer(waiting, results)


def _answer(calls: list[Json], results: dict[int, Json]) -> None:
    """Give a result and its call one id. They match by id, then by tool name, then in order."""
    if not results:
        return
    call_ids = [call.get("id") for call in calls]
    result_ids = [result.get("tool_call_id") for result in results.values()]
    waiting = [call for call in calls if call.get("id") is None or call["id"] not in result_ids]
    # Results that name their tool choose first, so that the others cannot take their calls.
    for index in sorted(results, key=lambda index: not _tool_named_by(results[index])):
        result = results[index]
        result_id, name = result.get("tool_call_id"), _tool_named_by(result)
        if result_id is not None and result_id in call_ids:
            continue
        call = next((call for call in waiting if _may_answer(result, call)), None)
        if call is not None:
            waiting.remove(call)
            call["id"] = call.get("id") or result_id or made_id(index, call.get("function"))
            result["tool_call_id"] = call["id"]
        elif result_id is None:
            wanted = f"call of {describe(name)}" if name else "call"
            raise MessageError(f"this result has no id, and no {wanted} is waiting for it.", index)


def _tool_named_by(result: Json) -> object:
    return result.get("name") or result.get("tool_name")  # The second is Ollama's.


def _may_answer(result: Json, call: Json) -> bool:
    if result.get("tool_call_id") and call.get("id"):  # Equal ids have been matched already.
        return False
    name, function = _tool_named_by(result), call.get("function")
    return not name or not isinstance(function, dict) or function.get("name") == name
