import asyncio
import json
import sys

import pytest

from chatspec import (
    OutputError,
    State,
    Tool,
    UsageError,
    Voting,
    VotingError,
    arun_task,
    render_prompt,
    run_task,
)
from tests.agent.test_loop import Answer, f, scripted
from tests.build import call, calling


def test_templates_from_text_and_files_never_render_a_value(tmp_path):
    (path := tmp_path / "p.j2").write_bytes(b"\xef\xbb\xbfHi {{ template }}\r\n")
    assert render_prompt(path, template="{{ 7*7 }} <b>") == "Hi {{ 7*7 }} <b>\n"
    assert render_prompt(str(path)) == str(path)


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ missing }}", "'missing' is undefined"),
        ("{{ ''.__class__ }}", "unsafe"),
        ("\n{% if", "line 2"),
    ],
)
def test_template_faults_are_errors(template, said):
    with pytest.raises(UsageError, match=said):
        render_prompt(template)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ImportError, match="templates"):
        render_prompt("Hi")


def votes(marks):
    return [
        json.dumps({"reason": f"reason {n}", "passed": mark == "y"}) for n, mark in enumerate(marks)
    ]


@pytest.fixture(params=["sync", "async"])
def task(request):
    return (
        run_task
        if request.param == "sync"
        else lambda *args, **options: asyncio.run(arun_task(*args, **options))
    )


@pytest.mark.parametrize(
    ("preset", "marks", "passes"),
    [
        (Voting.single_shot, "y", True),
        (Voting.single_shot, "n", False),
        (Voting.threshold, "yy", True),
        (Voting.threshold, "nyy", True),
        (Voting.threshold, "nn", False),
        (Voting.k_ahead, "yyyy", True),
        (Voting.k_ahead, "ynyyy", True),
        (Voting.k_ahead, "nyn", False),
    ],
)
def test_voting_stops_once_it_is_settled(task, preset, marks, passes):
    agent, requests = scripted('{"n": 1}', *votes(marks))
    try:
        outcome = task(
            agent,
            "Pick {{ what }}.",
            Answer,
            {"what": "one"},
            voting=preset(["Is odd"], max_retries=0),
        )
    except VotingError as error:
        outcome = error.text
    assert (outcome, len(requests)) == (Answer(1) if passes else '{"n": 1}', 1 + len(marks))


def test_every_issue_must_pass_and_objections_go_back(task):
    agent, requests = scripted('{"n": 1}', *votes("yn"), '{"n": 3}', *votes("yy"))
    assert task(agent, "Pick.", Answer, voting=Voting(["Is odd", "Is above 2"])) == Answer(3)
    assert requests[3]["messages"][-1]["content"].endswith("- Is above 2: reason 1")


def test_a_task_whose_call_waits_is_not_judged(task):
    agent, requests = scripted(calling(call("a")), *votes("n"), '{"n": 1}', *votes("y"))
    state, tools = State(), [Tool(f, approval=True)]
    with pytest.raises(OutputError, match="no answer yet"):
        task(agent, "Pick.", Answer, voting=Voting(["Is odd"]), tools=tools, state=state)
    assert len(requests) == 1
    assert state.last_message["tool_calls"]
