"""What a service needs of an agent: stopping, sub-agents, and hooks that know the user."""

import asyncio
import copy

import pytest

from chatspec import Agent, Injected, State, Tool, UsageError
from chatspec.testing import ScriptedModel
from tests.build import call, calling, chunk


def test_a_reader_who_leaves_has_the_text_stored_that_it_was_given():
    state = State()
    reply = calling(call(), content="One two three") | {"reasoning": "Hm."}
    events = Agent(ScriptedModel([reply])).stream("Count", state=state)
    assert any(event.text_delta == " two" for event in events)
    events.close()
    assert state.last_message == {"role": "assistant", "content": "One two"}
    assert state.records[-1].finish_reason == "interrupted"


def test_a_cancelled_stream_is_stored_through_the_hook_and_with_no_half_call(tmp_path):
    class Redacting(Agent):
        async def after_llm_response(self, response, messages, context):
            message = response["choices"][0]["message"]
            message["content"] = message["content"].replace(context, "***")

    async def main(state):
        is_stuck = asyncio.Event()

        async def chunks():
            yield chunk({"content": "It is 1234"})
            yield chunk({"tool_calls": [{"index": 0, **call(arguments='{"a')}]})
            is_stuck.set()
            await asyncio.sleep(60)

        async def read():
            async for _ in Redacting(lambda **_: chunks()).astream(
                "?", state=state, context="1234"
            ):
                pass

        reader = asyncio.ensure_future(read())
        await is_stuck.wait()
        reader.cancel()
        await asyncio.wait([reader])
        while len(state) < 2:
            await asyncio.sleep(0.01)

    with State.open(tmp_path / "s.db") as state:
        asyncio.run(asyncio.wait_for(main(state), 10))
        assert state.last_message == {"role": "assistant", "content": "It is ***"}


def test_a_stopped_reply_is_dropped_if_the_thread_has_moved_on():
    state = State()
    events = Agent(ScriptedModel(["One two"])).stream("Count", state=state)
    assert any(event.text_delta for event in events)
    state.add_message("Wait")
    events.close()
    assert [message["role"] for message in state] == ["user", "user"]


def test_events_carry_the_facts_that_are_stored():
    state, cut = State(), {"content": "Half", "finish_reason": "length"}
    agent = Agent(ScriptedModel([calling(call("a", "missing", {"n": 1})), cut]))
    events = list(agent.stream("Hi", state=state))
    _, reply, result, answer = state.records

    def of(kind):
        return [event for event in events if event.type == kind]

    assert [(one.record_id, one.opens_turn) for one in of("model_start")] == [
        (reply.id, True),
        (answer.id, False),
    ]
    assert [one.usage for one in of("model_end")] == [reply.usage, answer.usage]
    assert "".join(one.arguments_delta for one in of("tool_delta")) == '{"n": 1}'
    [end], [done] = of("tool_end"), of("done")
    assert (end.key, end.record_id, end.is_error) == (of("tool_delta")[0].key, result.id, True)
    assert done.run.finish_reason == copy.deepcopy(done.run).finish_reason == "length"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("answer", ["Found.", OSError("secret")])
def test_a_sub_agent_gets_the_context_and_its_usage_counts(is_async, answer):
    def whose(user: Injected[str]):
        return user

    inner = ScriptedModel([calling(call("a", "whose")), answer])

    async def acreate(**request):
        return inner(**request)

    helper = Agent(acreate if is_async else inner, name="researcher", tools=[whose])
    script = [calling(call("a", "researcher", {"task": "Look"})), "Done."]
    boss = Agent(ScriptedModel(script), tools=[helper.as_tool()])
    run = asyncio.run(boss.arun("Hi", context="ada")) if is_async else boss.run("Hi", context="ada")
    assert inner.requests[1]["messages"][-1]["content"] == "ada"
    assert run[1].text in ("Found.", "Error: researcher failed with OSError.")
    _, reply, result, last = (one.usage and one.usage["total_tokens"] for one in run.state.records)
    assert result > 0 and run.usage["total_tokens"] == reply + result + last
    assert run.state.usage == run.usage


def test_a_sub_agent_needs_a_name_and_tools_that_do_not_wait():
    with pytest.raises(UsageError, match="no name"):
        Agent(print).as_tool()
    with pytest.raises(UsageError, match="nowhere to wait"):
        Agent(print, tools=[Tool(lambda: 1, name="pay", approval=True)]).as_tool(name="a")


def test_a_model_hook_may_ask_for_the_context():
    class Personal(Agent):
        def before_llm_call(self, messages, tools, context=None):
            messages.insert(0, {"role": "system", "content": f"The user is {context}."})

    model = ScriptedModel(["Hello"])
    Personal(model).run("Hi", context="Ada")
    assert model.requests[0]["messages"][0]["content"] == "The user is Ada."
