"""Chat data to an Anthropic request.

- A written turn is never changed by a later one, for the sake of caches and signed thinking. There
  are two exceptions: a user message joins the results that it came with, and the last reply loses
  its trailing whitespace.
- Tools and the system prompt are written first, and the turns in order, because thinking is judged
  against all that has been written before it.
- Cache marks are settled last, and are no part of that judgement.
"""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec._core.provider_data import data_of
from chatspec.providers._raw import without_nulls
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers._writing import with_extra
from chatspec.providers.anthropic._marks import settle_marks
from chatspec.providers.anthropic._parts import content_blocks
from chatspec.providers.anthropic._replies import ReplyWriter, trim_end
from chatspec.providers.anthropic._tools import strict_output_schema, write_choice, write_tools
from chatspec.providers.anthropic._wire import Block, WireTurn

_NO_ERROR_TEXT = "The call failed, and gave no reason."


def write(request: Request) -> Json:
    """Return a request body."""
    tools = write_tools(request)
    system = [block for turn in request.system for block in content_blocks(request, turn)]
    turns = _turns(request, ReplyWriter(request, system, tools))
    settle_marks(tools, system, turns, request.cache)
    schema = strict_output_schema(request)
    body = {
        "system": _system_prompt(request, system),
        "messages": turns,
        "tools": tools or None,
        "tool_choice": write_choice(request),
        "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        "container": _waiting_container(request),
    }
    return without_nulls(body)


def _system_prompt(request: Request, blocks: list[Block]) -> str | list[Block] | None:
    """A prompt that was given as one string stays one, unless it needs a cache mark."""
    if len(blocks) == 1 and "cache_control" not in blocks[0]:
        given = request.system[0].message["content"]
        if isinstance(given, str) and given == blocks[0].get("text"):
            return given
    return blocks or None


def _waiting_container(request: Request) -> str | None:
    """Return where the server's code runs, if the last reply left it waiting for a result."""
    for turn in reversed(request.turns):
        if turn.role == "user":
            return None
        if turn.role == "assistant":
            return request.own(turn.message).get("container")
    return None


def _turns(request: Request, replies: ReplyWriter) -> list[WireTurn]:
    written: list[WireTurn] = []
    for turn in request.turns:
        if turn.role == "assistant":
            _add_reply(request, turn, replies, written)
        elif turn.role == "user":
            blocks = content_blocks(request, turn) or [{"type": "text", "text": EMPTY}]
            if turn.joins_previous:
                written[-1]["content"] += blocks
            else:
                written.append({"role": "user", "content": blocks})
        else:
            _add_late_system(request, turn, written)
    if written and written[-1]["role"] == "assistant":
        trim_end(written[-1]["content"])
    return written


def _add_late_system(request: Request, turn: Turn, written: list[WireTurn]) -> None:
    """Add a system turn that came from Anthropic, which may hold settings and no content."""
    blocks = content_blocks(request, turn)
    extra = request.own(turn.message).get("extra")
    system: WireTurn = {"role": "system"}
    if blocks:
        system["content"] = blocks
    if blocks or extra:
        written.append(with_extra(system, extra))


def _add_reply(request: Request, turn: Turn, replies: ReplyWriter, written: list[WireTurn]) -> None:
    own = request.own(turn.message) if "provider_data" in turn.message else None
    blocks = replies.own_blocks(turn, own, written) if own else replies.foreign_blocks(turn)
    if blocks:
        written.append({"role": "assistant", "content": blocks})
    if turn.results:
        results = []
        for result in turn.results:
            results.append(_result(request, result))
        if own:
            _echo_toolsets(blocks, results)
        written.append({"role": "user", "content": results})


def _result(request: Request, turn: Turn) -> Block:
    message = turn.message
    block: Block = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    given = message["content"]
    content = given if type(given) is str else content_blocks(request, turn)
    if content:
        block["content"] = content
    if "provider_data" not in message:
        return block
    block = with_extra(block, request.own(message).get("extra"))
    if data_of(message).get("is_error") and "status" not in block:  # A status says it already.
        is_blank = not content or (isinstance(content, str) and content.isspace())
        block["content"] = _NO_ERROR_TEXT if is_blank else content
        block["is_error"] = True
    return block


def _echo_toolsets(reply: list[Block], results: list[Block]) -> None:
    """A result must name the toolset of its call."""
    for call in reply:
        if "toolset_name" not in call:
            continue
        for result in results:
            if result["tool_use_id"] == str(call.get("id")):
                result["toolset_name"] = call["toolset_name"]
