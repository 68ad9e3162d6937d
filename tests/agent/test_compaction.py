import pytest

from chatspec import Agent, BudgetError, State, UsageError, check_messages, estimate_tokens
from tests.build import call, calling, completion

USAGE = {"prompt_tokens": 1, "completion_tokens": 0, "total_tokens": 1}


def read() -> str:
    return "word " * 150


class Worker:
    """Calls a tool sixty times, and writes a summary when it is asked for one."""

    def __init__(self, summarise=lambda: "I read a lot."):
        self.requests, self.summaries, self.summarise = [], 0, summarise

    def __call__(self, messages, **params):
        self.requests.append(messages)
        assert not check_messages(messages) and estimate_tokens(messages) <= 4000
        if "Write a summary" in messages[-1]["content"]:
            self.summaries += 1
            reply = self.summarise()
        else:
            reply = calling(call("a", "read")) if len(self.requests) < 60 else "Done."
        return {**completion(reply), "usage": USAGE}


def run(model, state):
    agent = Agent(model, tools=[read], token_budget=4000, compact=True, max_turns=99)
    return agent.run("Task", state=state)


def test_an_agent_summarises_with_the_same_prefix_and_counts_the_usage():
    model, state = Worker(), State()
    done = run(model, state)
    assert done.text == "Done." and 2 <= model.summaries <= 5
    assert done.usage["total_tokens"] == state.usage["total_tokens"] == len(model.requests)
    asked = next(n for n, one in enumerate(model.requests) if "summary" in one[-1]["content"])
    before = model.requests[asked - 1]
    assert model.requests[asked][: len(before)] == before
    summary, task = model.requests[-1][:2]
    assert summary["role"] == "user" and "I read a lot." in summary["content"]
    assert task["content"] == "Task" and len(state) == len(done) + 1


@pytest.mark.parametrize("summarise", [lambda: 1 / 0, lambda: calling(call("b", "read"))])
def test_the_run_goes_on_trimmed_if_no_summary_is_made(summarise, caplog):
    model = Worker(summarise)
    assert run(model, State()).text == "Done."
    assert model.summaries == 1 and "No summary was made" in caplog.text


def test_errors_name_the_agents_own_setting():
    with pytest.raises(BudgetError, match="Raise token_budget"):
        Agent(Worker(), token_budget=5).run("word " * 50)
    with pytest.raises(UsageError, match="needs a token_budget"):
        Agent(Worker(), compact=True).run("Hi")
