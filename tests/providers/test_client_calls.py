"""The Responses items that the client must run are calls."""

import json

import pytest
from openai.types.responses.response_input_item_param import ResponseInputItemParam
from pydantic import TypeAdapter

from chatspec import Agent, State, Tool, ToolContent, ToolError, accumulate
from chatspec.providers import responses
from chatspec.providers._names import NAMES
from tests.build import result
from tests.providers import rules
from tests.providers.test_conversion import IMAGE

HEAD = {"id": "it_1", "call_id": "a", "status": "completed"}
ITEMS = {
    "shell_call": {"action": {"commands": ["ls"]}, "environment": {"type": "local"}},
    "local_shell_call": {"action": {"type": "exec", "command": ["ls"], "env": {}}},
    "apply_patch_call": {"operation": {"type": "delete_file", "path": "a"}},
    "computer_call": {"action": {"type": "screenshot"}, "pending_safety_checks": []},
    "tool_search_call": {"execution": "client", "arguments": {"q": "clock"}},
    "mcp_approval_request": {"name": "f", "server_label": "s", "arguments": "{}"},
}
CLOCK = {"type": "function", "name": "clock", "parameters": None, "strict": False}
ANSWERS = {
    "shell_call": ({"stdout": "a.txt", "exit_code": 2}, "shell_call_output"),
    "local_shell_call": ("a.txt", "local_shell_call_output"),
    "apply_patch_call": ("Deleted.", "apply_patch_call_output"),
    "computer_call": (ToolContent([IMAGE]), "computer_call_output"),
    "tool_search_call": ([CLOCK], "tool_search_output"),
    "mcp_approval_request": (True, "mcp_approval_response"),
}
each_kind = pytest.mark.parametrize("kind", ITEMS)
ITEM = TypeAdapter(ResponseInputItemParam)


def item(kind):
    return {"type": kind, **({"id": "a"} if "approval" in kind else HEAD), **ITEMS[kind]}


def response(*output, **more):
    return {"id": "r", "status": "completed", "output": list(output), **more}


def said(text, phase=None):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "m", "role": "assistant", "content": content, "phase": phase}


def asked(kind):
    state = State("Go.")
    state.add_message(responses.from_response(response(item(kind))))
    return state


def handler(kind, answer):
    return Tool.from_definition({"name": kind}, lambda arguments: answer(arguments))


@each_kind
def test_it_is_answered_with_its_own_kind_of_item(kind):
    state, seen = asked(kind), []
    state.run_tools([handler(kind, lambda given: seen.append(given) or ANSWERS[kind][0])])
    body = state.to_request("responses")
    assert (body["input"][1], body["input"][2]["type"]) == (item(kind), ANSWERS[kind][1])
    assert seen[0].items() <= ITEMS[kind].items()
    ITEM.validate_python(body["input"][2])
    assert responses.to_request(**responses.from_request(body)) == body
    held = {"previous_response_id": "r", "input": body["input"][2:]}
    assert responses.to_request(**responses.from_request(held)) == held
    for other in NAMES:
        getattr(rules, other)(state.to_request(other))


@each_kind
@pytest.mark.parametrize("how", ["fails", "has no handler", "is passed over"])
def test_a_failure_never_reads_as_success(kind, how):
    def refuse(arguments):
        raise ToolError("true")

    state = asked(kind)
    if how == "is passed over":
        state.add_message("Never mind.")
    else:
        state.run_tools([handler(kind, refuse)] if how == "fails" else [])
    output = state.to_request("responses")["input"][2]
    ITEM.validate_python(output)
    assert "Error" in json.dumps(output)
    assert not output.get("approve") and output.get("status") != "completed"
    assert '"exit_code": 0' not in json.dumps(output)


def test_a_result_that_its_item_cannot_hold_goes_as_a_functions():
    state = asked("computer_call")
    state.add_message(result("a", "No screen."))
    made, output = state.to_request("responses")["input"][1:]
    assert (made["type"], "id" in made, output["output"]) == ("function_call", False, "No screen.")


def test_what_the_server_ran_or_must_run_is_no_call():
    hosted = item("shell_call") | {"environment": {"type": "container_auto"}}
    output = {"type": "shell_call_output", "call_id": "a", "output": []}
    for items, sent in (([hosted, output], 3), ([item("shell_call"), output], 3), ([hosted], 1)):
        state = State(["Go.", responses.from_response(response(*items))])
        assert (state.pending_tool_calls, len(state.to_request("responses")["input"])) == ([], sent)


def test_a_streamed_one_is_a_call_too():
    whole = response(item("shell_call"))
    events = [
        {"type": "response.output_item.added", "output_index": 0, "item": item("shell_call")},
        {"type": "response.completed", "response": whole},
    ]
    assert accumulate(responses.to_chunks(events)) == responses.from_response(whole)


def test_an_agent_offers_the_providers_tool_and_keeps_its_handler_to_itself():
    def create(**request):
        sent.append(request)
        return response(item("shell_call") if len(sent) == 1 else said("Done."))

    def shell_call(action: dict):
        return action["commands"]

    sent, tools = [], [{"type": "shell"}, shell_call]
    assert Agent(responses.adapt(create), tools=tools).run("Go.").text == "Done."
    assert sent[1]["tools"] == [{"type": "shell"}]
    assert sent[1]["input"][2]["output"][0]["stdout"] == '["ls"]'
    Agent(responses.adapt(create)).run([result("a")], previous_response_id="r")
    assert sent[2]["input"] == [{"type": "function_call_output", "call_id": "a", "output": "ok"}]


@pytest.mark.parametrize(
    ("given", "is_sent_whole", "outcome"),
    [
        ({"stdout": "inherit", "port": 80}, True, {"type": "exit", "exit_code": 0}),
        ({"stdout": ["a"]}, True, {"type": "exit", "exit_code": 0}),
        ({"exit_code": 2, "seconds": 1}, True, {"type": "exit", "exit_code": 2}),
        ({"exit_code": 2}, False, {"type": "exit", "exit_code": 2}),
        ({"stdout": "", "exit_code": None}, False, {"type": "timeout"}),
    ],
)
def test_a_shell_result_loses_nothing(given, is_sent_whole, outcome):
    state = asked("shell_call")
    state.add_message(result("a", json.dumps(given)))
    [run] = state.to_request("responses")["input"][2]["output"]
    stdout = json.dumps(given) if is_sent_whole else ""
    assert run == {"stdout": stdout, "stderr": "", "outcome": outcome}


def test_choosing_a_handler_chooses_the_providers_tool():
    def chosen(choice):
        tools = [handler("shell_call", str), {"type": "shell"}, {"type": "local_shell"}]
        return responses.to_request("Go.", tools=tools, tool_choice=choice)["tool_choice"]

    def named(name):
        return {"type": "function", "function": {"name": name}}

    assert chosen(named("shell_call")) == {"type": "shell"}
    only = {"mode": "auto", "tools": [named("shell_call")]}
    assert chosen({"type": "allowed_tools", "allowed_tools": only})["tools"] == [{"type": "shell"}]
    forced = chosen(named("local_shell_call"))
    assert (forced["mode"], forced["tools"]) == ("required", [{"type": "local_shell"}])
