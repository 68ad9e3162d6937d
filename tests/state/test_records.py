import json
from datetime import datetime, timedelta, timezone

import pytest
from openai.types.chat import ChatCompletion

from chatspec import Agent, ConflictError, MemoryStore, MessageError, State, Tool, UsageError
from chatspec.cli import main
from chatspec.providers import anthropic, gemini
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion, outline, thread
from tests.providers import samples
from tests.tools.test_withheld import FORMS

USAGE = {
    "prompt_tokens": 10,
    "completion_tokens": 2,
    "total_tokens": 12,
    "prompt_tokens_details": {"cached_tokens": 4},
}
BILLED = completion("Hello.", "length") | {"usage": USAGE}


@pytest.mark.parametrize("form", [form for form in FORMS if form != "choice"])
def test_a_reply_keeps_its_facts_in_any_form(store, form):
    state = State("Hi", store=store)
    state.add_message(FORMS[form](BILLED), metadata={"rating": [5]})
    for same in (state, state.fork(), State.from_json(state.to_json())):
        question, reply = same.records
        assert (question.model, question.usage, question.metadata) == (None, None, {})
        assert (reply.model, reply.finish_reason, reply.usage) == ("m", "length", USAGE)
        assert (reply.metadata, reply.id) == ({"rating": [5]}, state.records[1].id)
        assert reply.message == same.window()[1] == {"role": "assistant", "content": "Hello."}
        assert abs(datetime.now(timezone.utc) - reply.created_at) < timedelta(minutes=1)


@pytest.mark.parametrize("stream", [False, True])
def test_an_agents_usage_adds_up_in_its_thread(store, stream):
    model = ScriptedModel([completion(calling(call())) | {"usage": USAGE}, BILLED])
    state, agent = State(store=store), Agent(model, tools=[Tool(lambda: 1, name="f")])
    run = agent.run("Hi", state=state, stream=stream)
    assert state.usage == run.usage
    assert (run.usage["total_tokens"], run.usage["prompt_tokens_details"]["cached_tokens"]) == (
        24,
        8,
    )


@pytest.mark.parametrize(
    "reply",
    [
        completion("Hi"),
        ChatCompletion.construct(**completion("Hi"), usage=None),
        gemini.from_response({"candidates": [{}], "usageMetadata": {"trafficType": "ON_DEMAND"}}),
        anthropic.from_response(samples.anthropic() | {"usage": {"service_tier": "standard"}}),
    ],
)
def test_usage_that_was_not_reported_is_none(reply):
    state = State(reply)
    assert (state.records[0].usage, state.usage["total_tokens"]) == (None, 0)


def test_metadata_is_saved_in_place_and_never_sent(store):
    state = State("Hi", store=store)
    state.metadata.setdefault("tags", []).append("secret")
    state.clear()
    assert (State(store=store).metadata, state.window()) == ({"tags": ["secret"]}, [])
    with pytest.raises(MessageError, match=r"metadata\.when"):
        state.add_message("Hi", metadata={"when": datetime.now()})
    with pytest.raises(MessageError, match="mapping"):
        state.metadata = ["a"]
    assert len(state) == 0


def test_undo_and_fork_by_record(store):
    state = State(thread("U A U A"), system="S", store=store)
    ids = [record.id for record in state.records]
    assert outline(state.fork("short", at=ids[1]).messages) == "S U A"
    assert state.undo(to=ids[1]) == thread("U A U A")[1:]
    with pytest.raises(UsageError, match="no record"):
        state.undo(to=ids[1])
    with pytest.raises(UsageError, match="no record"):
        state.fork("never", at=ids[3])
    assert (len(state), state.threads()) == (1, ["default", "short"])


@pytest.mark.parametrize("history", ["U A[a,b]", "U A[a,b] T(a) T(b)"])
def test_no_edit_makes_a_call_that_ran_runnable(store, history):
    state, tools = State(thread(history), store=store), [Tool(lambda: 1, name="f")]
    state.run_tools(tools)
    reply, first_result = state.records[1:3]
    assert state.fork(at=reply.id).run_tools(tools) == []
    assert outline(state.undo(to=first_result.id)) == "T(a) T(b)"
    assert (state.run_tools(tools), len(state.started_tool_calls)) == ([], 2)


def test_threads_by_prefix_and_recency(store):
    names = ["ada:1", "Ada:1", "ada:😀", "ada;", "ada%", "ada:2", "ad"]
    for name in (*names, "ada:1"):
        State(store=store, thread_id=name).add_message("Hi")
    state = State(store=store, thread_id="only read")
    assert (state.window(), state.undo(), state.clear()) == ([], [], None)
    assert state.threads() == sorted(names)
    assert state.threads(prefix="ada%") == ["ada%"]
    assert state.threads(prefix="ada:", order="recent") == ["ada:1", "ada:2", "ada:😀"]
    assert (state.threads(order="recent", limit=2), state.threads(limit=0)) == (["ada:1", "ad"], [])
    for wrong in ({"order": "new"}, {"limit": -1}, {"prefix": None}):
        with pytest.raises(UsageError):
            state.threads(**wrong)


def test_a_missing_id_is_never_a_shared_thread(tmp_path):
    for start in (
        lambda: State(store=MemoryStore(), thread_id=None),
        lambda: State.open(tmp_path / "s.db", None),
        lambda: State.from_json(State().to_json(), store=MemoryStore(), thread_id=None),
    ):
        with pytest.raises(UsageError, match="thread_id is None"):
            start()
    assert State(thread_id=None) and not list(tmp_path.iterdir())


def test_from_json_never_joins_a_thread(store):
    state = State("Mine", system="Mine", store=store)
    with pytest.raises(ConflictError):
        State.from_json(State("Theirs", system="Theirs").to_json(), store=store)
    assert [one["content"] for one in state] == ["Mine", "Mine"]


def test_only_an_agent_makes_a_correction():
    state = State(["One", completion("Yes."), "[CORRECTION]: Two", completion("Yes.")])
    assert (len(state.window(max_messages=3)), len(state.undo())) == (2, 2)


def test_the_commands_show_and_keep_records(tmp_path, capsys):
    with State.open(path := str(tmp_path / "s.db")) as state:
        state.add_messages([*thread("U A[a] U"), BILLED])
        records = state.records
    assert main(["show", path]) == 0
    shown = capsys.readouterr().out
    assert f"assistant:  [{records[3].created_at:%Y-%m-%d %H:%M:%S} UTC, m, length]" in shown
    assert shown.endswith("Usage: 10 prompt (4 cached) + 2 completion = 12 tokens\n")
    assert main(["check", path, "--fix", str(tmp_path / "fixed.json")]) == 0
    fixed = State.from_json(text := (tmp_path / "fixed.json").read_text()).records
    assert (fixed[:2] + fixed[3:], len(json.loads(text)["messages"])) == (records, 5)
