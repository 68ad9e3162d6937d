"""A state that has taken windows before gives what one that has never seen the thread gives."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from chatspec import Agent, ChatSpecError, State, ToolError
from tests.build import call, calling, completion


def works() -> str:
    return "done"


def fails() -> str:
    raise ToolError("no")


def result(call_id, content="by hand"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def reply_that_misses_an_aside(state):
    state.window()
    State(store=state.store).add_message("Late.", "system")
    state.add_message(completion("Unaware."))


def aside_that_the_next_reply_misses(state):
    asker = State(store=state.store)
    asker.window()
    state.add_message("Late.", "system")
    state.window()
    asker.add_message(completion("Unaware."))


def late_result(state):
    """The call is answered by hand while it runs, so its own result comes after a settled start."""

    def slow() -> str:
        state.add_messages([result("a"), "Meanwhile."])
        state.window()
        return "late"

    state.add_message(calling(call("a", "slow", {})))
    state.run_tools([slow])


def whole_run(state):
    replies = iter([completion(calling(call("a", "works", {})), "tool_calls"), completion("Done.")])
    Agent(lambda **request: next(replies), tools=[works]).run("Go.", state=state)


STEPS = [
    lambda state: state.add_message("Question?"),
    lambda state: state.add_message([{"type": "text", "text": "In parts."}]),
    lambda state: state.add_message({"role": "assistant", "content": "Answer.", "refusal": None}),
    lambda state: state.add_message({"role": "assistant", "content": ""}),
    lambda state: state.add_message(calling(call("a", "works", {}), call("b", "fails", {}))),
    lambda state: state.add_message(result("a")),
    lambda state: state.add_message("An aside.", "system"),
    lambda state: state.run_tools([works, fails]),
    lambda state: state.undo(),
    lambda state: state.compact("So far."),
    reply_that_misses_an_aside,
    aside_that_the_next_reply_misses,
    late_result,
    whole_run,
]
VIEWS = [
    lambda state: state.window(),
    lambda state: state.window(max_tokens=200),
    lambda state: state.to_request("responses"),
]


def outcome(view, state):
    try:
        return view(state)
    except ChatSpecError as error:
        return repr(error)


def spoil(value):
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            spoil(item)
        value.clear()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from(VIEWS)), max_size=8))
def test_earlier_windows_change_nothing(steps):
    state = State("Hello.")
    state.window()
    for step, view in steps:
        with suppress(ChatSpecError):
            step(state)
        shown = outcome(view, state)
        assert shown == outcome(view, State(store=state.store))
        spoil(shown)


def test_a_model_function_that_spoils_its_request_harms_no_later_one():
    history = ["Hello.", calling(call("a", "works", {})), result("a")]
    history.append({"role": "user", "content": [{"type": "text", "text": "And?"}]})
    expected = State(history).window()

    def create(messages, tools):
        assert messages[:4] == expected
        spoil(messages)
        return completion("Fine.")

    agent, state = Agent(create, tools=[works]), State()
    agent.run(history, state=state)
    agent.run("Again.", state=state)
    assert state.messages[:4] == State(history).messages
