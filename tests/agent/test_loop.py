import asyncio
from dataclasses import dataclass

import pytest

import chatspec
from chatspec import Agent, Injected, State, ToolError, merge_streams, pack_messages
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion, outline, result, thread


def f(log: Injected[list], n: int = 0):
    log.append(n)
    return "ok"


@dataclass
class Answer:
    n: int


def scripted(*replies, cls=Agent, **settings):
    return cls(model := ScriptedModel(replies), **settings), model.requests


@pytest.mark.parametrize(
    ("autonomy", "made", "ran"),
    [
        ("none", "A[a] T(a)", 1),
        ("follow_up", "A[a] T(a) A[b] T(b)", 1),
        ("full", "A[a] T(a) A[b] T(b) A", 2),
    ],
)
def test_autonomy(run, autonomy, made, ran):
    agent, requests = scripted(calling(call("a")), calling(call("b")), "Done.", tools=[f])
    assert outline(pack_messages(run(agent, "Hi", autonomy=autonomy, context=(log := [])))) == made
    assert len(log) == ran
    assert requests[-1].get("tool_choice") == ("none" if autonomy == "follow_up" else None)


def test_only_what_was_asked_for_is_sent_and_usage_is_totalled(run):
    usage = {
        "prompt_tokens": 1,
        "completion_tokens": 2,
        "total_tokens": 3,
        "prompt_tokens_details": {"cached_tokens": 1},
    }
    replies = [completion(one) | {"usage": usage} for one in (calling(call()), "Done.")]
    agent, requests = scripted(*replies, tools=[f], model="a", seed=1, instructions="Be brief.")
    made = run(agent, "Hi", model="b", tool_choice="required", context=[])
    assert (made.text, made.usage["total_tokens"], made.usage["prompt_tokens_details"]) == (
        "Done.",
        6,
        {"cached_tokens": 2},
    )
    assert requests[0].keys() - {"stream"} == {"messages", "tools", "model", "seed", "tool_choice"}
    assert (requests[1]["model"], outline(requests[1]["messages"])) == ("b", "S U A[a] T(a)")
    assert "tool_choice" not in requests[1]


def test_the_turn_limit_carries_the_messages(run):
    agent, _ = scripted(*[calling(call())] * 3, tools=[f], max_turns=2)
    with pytest.raises(chatspec.TurnLimitError) as caught:
        run(agent, "Hi", context=[])
    assert outline(pack_messages(caught.value.messages)) == "A[a] T(a) A[a] T(a)"


@pytest.mark.parametrize(
    ("ending", "ran"),
    [
        ({"finish_reason": "length"}, []),
        ({"refusal": "No."}, []),
        ({"finish_reason": None}, [1]),
        ({"finish_reason": "stop"}, [1, 0]),
    ],
)
def test_calls_run_only_if_the_reply_is_whole(run, ending, ran):
    reply = calling(call("a", arguments={"n": 1}), call("b", arguments="")) | ending
    run(scripted(reply, "Done.", tools=[f])[0], "Hi", state=(state := State()), context=(log := []))
    assert (sorted(log, reverse=True), state.pending_tool_calls) == (ran, [])


def test_an_invalid_answer_goes_back_a_bounded_number_of_times(run):
    agent, requests = scripted(calling(call()), '{"n": "x"}', '{"n": 1}', tools=[f])
    made = run(agent, "Hi", format=Answer, context=[])
    assert (made.formatted, outline(pack_messages(made))) == (Answer(1), "A[a] T(a) A A")
    assert "n: Input should be a valid integer" in requests[2]["messages"][-1]["content"]
    agent, requests = scripted(*["no"] * 9)
    with pytest.raises(chatspec.OutputError):
        run(agent, "Hi", format=Answer)
    assert len(requests) == 3
    with pytest.raises(chatspec.RefusalError):
        run(scripted({"refusal": "No."})[0], "Hi", format=Answer)


def test_a_class_agent_and_its_hooks(run, tmp_path):
    (tmp_path / "prompt.md").write_text("Be kind.", "utf-8-sig")
    seen = []

    class Guarded(Agent):
        model, instructions_file = "m", tmp_path / "prompt.md"
        tools = (f, chatspec.Tool(f, name="hidden"))

        def before_llm_call(self, messages, tools):
            del tools[1]
            return [*messages, "(reminder)"]

        def after_llm_response(self, response, messages):
            seen.append(response["usage"]["total_tokens"] > 0)

        def before_tool_call(self, tool_name, arguments, context):
            if arguments["n"] > 5:
                raise ToolError("Too large.")
            arguments["n"] += 1

        def after_tool_result(self, tool_name, result, context):
            return f"{tool_name} {result} {context}"

    calls = [
        call("a", arguments={"n": 1}),
        call("b", arguments={"n": 9}),
        call("c", "hidden", {"n": 1}),
    ]
    agent, requests = scripted(calling(*calls), "Done.", cls=Guarded)
    made = run(agent, "Hi", state=(state := State()), context=[])
    answers = {one.tool_call_id: one.text for one in made[1:4]}
    assert (answers["a"], answers["b"], "no tool" in answers["c"]) == (
        "f ok [2]",
        "Error: Too large.",
        True,
    )
    assert [one["content"] for one in requests[0]["messages"]] == ["Be kind.", "Hi", "(reminder)"]
    assert (seen, len(requests[0]["tools"]), requests[0]["model"], len(state)) == (
        [True, True],
        1,
        "m",
        6,
    )


def test_the_reply_is_stored_before_its_tools_and_a_budget_trims_only_what_is_sent(run):
    state = State(thread("U A " * 50))
    agent, requests = scripted(
        calling(call()),
        "Done.",
        tools=[chatspec.Tool(lambda: len(state), name="f")],
        token_budget=250,
    )
    run(agent, "Hi", state=state)
    assert (state.messages[-2], len(state)) == (result("a", "102"), 104)
    assert 3 < len(requests[1]["messages"]) < 20


def test_after_a_cancellation_the_started_tool_is_not_repeated():
    started, state = [], State()

    async def slow():
        started.append(1)
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    agent, requests = scripted(calling(call("a", "slow")), "Sorry.", tools=[slow])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(agent.arun("Hi", state=state))
    assert asyncio.run(agent.arun(state=state)).text == "Sorry."
    assert (started, "unknown" in requests[1]["messages"][-1]["content"]) == ([1], True)


def test_query():
    agent, requests = scripted(calling(call()), "One two", '{"n": 1}', '{"n": 2}', tools=[f])
    assert (agent.query("Hi", tools=[]).tool_calls[0].name, requests[0].keys()) == (
        "f",
        {"messages"},
    )
    assert list(agent.query("Hi", stream=True)) == ["One", " two"]
    typed = asyncio.run(agent.aquery("Hi", format=Answer))
    assert (typed.formatted, pack_messages(typed)) == (
        Answer(1),
        [{"role": "assistant", "content": '{"n": 1}'}],
    )
    stream = agent.query("Hi", format=Answer, stream=True)
    assert ("".join(stream), stream.formatted) == ('{"n": 2}', Answer(2))


def test_events():
    agent, _ = scripted(calling(call()) | {"reasoning": "Hm."}, "All done", tools=[f], name="bot")
    every_event = list(agent.stream("Hi", context=[]))
    assert " ".join(one.type for one in every_event) == (
        "model_start delta tool_delta tool_delta model_end message tool_start tool_end "
        "model_start delta delta model_end message done"
    )
    events = [one for one in every_event if one.type in ("delta", "message", "tool_start")]
    assert ({one.label for one in events}, events[0].reasoning_delta, events[2].tool_call.name) == (
        {"bot"},
        "Hm.",
        "f",
    )
    assert "".join(one.text_delta for one in events) == "All done"


@pytest.mark.parametrize("ending", ["finishes", "fails", "is left"])
def test_merged_streams_run_at_once_and_are_cancelled_together(ending):
    async def main():
        arrived, release, cancelled = asyncio.Event(), asyncio.Event(), []

        async def wait():
            arrived.set()
            try:
                await release.wait()
            except asyncio.CancelledError:
                cancelled.append(True)
                raise

        async def meet():
            await arrived.wait()

        slow, _ = scripted(calling(call("a", "wait")), "slow", tools=[wait])
        quick, _ = scripted(
            calling(call("a", "meet")), OSError() if ending == "fails" else "quick", tools=[meet]
        )
        merged, done = (
            merge_streams(slow.astream("Hi", label="slow"), quick.astream("Hi", label="quick")),
            [],
        )
        try:
            async for event in merged:
                if event.type == "done":
                    done.append(event.label)
                    await merged.aclose() if ending == "is left" else release.set()
        except OSError:
            done.append("error")
        return done, list(cancelled)

    expected = {
        "finishes": (["quick", "slow"], []),
        "fails": (["error"], [True]),
        "is left": (["quick"], [True]),
    }
    assert asyncio.run(asyncio.wait_for(main(), 5)) == expected[ending]


def test_an_async_model_needs_an_async_entry_point_and_sync_ones_work_inside_a_loop():
    async def create(**request):
        return completion("Hi")

    async def inside():
        return scripted("Hi")[0].run("Hi").text

    assert asyncio.run(Agent(create).arun("Hi")).text == asyncio.run(inside()) == "Hi"
    with pytest.raises(chatspec.UsageError, match="arun"):
        Agent(create).run("Hi")


def test_the_scripted_model_refuses_an_invalid_thread():
    with pytest.raises(chatspec.MessageError, match="orphan_result"):
        ScriptedModel(["Hi"])(messages=thread("U T(a)"))


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_message_that_comes_during_the_model_call_is_a_conflict(run, role):
    class Interrupted(Agent):
        def after_llm_response(self, response, messages):
            state.add_message("Meanwhile", role=role)

    agent, state = scripted(calling(call()), cls=Interrupted, tools=[f])[0], State()
    with pytest.raises(chatspec.ConflictError):
        run(agent, "Hi", state=state, context=(log := []))
    assert (len(state), log) == (2, [])


def test_resuming_a_thread_that_has_its_answer_asks_nothing(run):
    assert run(scripted()[0], state=State(thread("U A"))) == []


def test_a_correction_does_not_displace_the_question(run):
    agent, requests = scripted("word " * 50, '{"n": 1}', token_budget=200)
    run(agent, "Question?", state=(state := State(thread("U A " * 30))), format=Answer)
    assert "Question?" in [one["content"] for one in requests[1]["messages"]]
    assert state.undo()[0]["content"] == "Question?"


def test_a_hidden_tool_stays_hidden_after_an_interruption():
    class Hiding(Agent):
        def before_llm_call(self, messages, tools):
            tools.clear()

    agent, _ = scripted(calling(call()), "Done.", cls=Hiding, tools=[f])
    next(agent.stream("Hi", state=(state := State())))
    agent.run(state=state, context=(log := []))
    assert log == []


def test_settings_in_the_wrong_place_are_refused_and_the_nearest_instructions_win():
    with pytest.raises(chatspec.UsageError, match="autonomy"):
        scripted(autonomy="none")
    parent = type("Parent", (Agent,), {"instructions_file": "missing.md"})
    assert (
        scripted(cls=type("Child", (parent,), {"instructions": "Mine."}))[0].instructions == "Mine."
    )


def test_a_servers_own_provider_data_on_a_choice_is_passed_over():
    choice = {"message": {"role": "assistant", "content": "Hi"}, "provider_data": "eu-1"}
    assert Agent(lambda **request: {"choices": [choice]}).run("Hello").text == "Hi"
