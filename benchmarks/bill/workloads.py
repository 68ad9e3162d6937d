"""Threads that grow without end, a step at a time."""

import itertools
import random

import chatspec
from benchmarks import data


def words(rng, low, high):
    return " ".join(rng.choices(data.WORDS["text"], k=rng.randint(low, high)))


def chat(rng):
    while True:
        yield [{"role": "user", "content": words(rng, 10, 80)}]
        yield [{"role": "assistant", "content": words(rng, 40, 240)}]


def tool_run(rng, calls=(1, 1), result_words=(40, 400)):
    yield [{"role": "user", "content": words(rng, 60, 120)}]
    for turn in itertools.count():
        made = [
            chatspec.ToolCall(f"c{turn}_{n}", "read", {"path": f"src/{turn}/{n}.py"})
            for n in range(rng.randint(*calls))
        ]
        results = [chatspec.ToolMessage(one.id, content=words(rng, *result_words)) for one in made]
        yield chatspec.pack_messages([chatspec.AssistantMessage(None, made), *results])


def parallel_run(rng):
    return tool_run(rng, calls=(2, 6), result_words=(20, 120))


WORKLOADS = {"A chat": chat, "A long tool run": tool_run, "Parallel calls": parallel_run}


def threads(workload, budget, seed, fills):
    """Yield the thread at each request, and whether it overflows, until it is `fills` budgets."""
    rng = random.Random(seed)
    thread = [{"role": "system", "content": words(rng, 300, 300)}]
    tokens = chatspec.estimate_tokens(thread)
    for step in workload(rng):
        thread = thread + step
        tokens += chatspec.estimate_tokens(step)
        if thread[-1]["role"] != "assistant":
            yield thread, tokens > budget
        if tokens > fills * budget:
            return
