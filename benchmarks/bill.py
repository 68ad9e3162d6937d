"""The bill for input, in a model of the providers' published prices. Nothing here is timed.

A request reads from the cache the longest prefix that an earlier one left there, and pays to write
the rest. Tokens are chatspec's estimate for every contender.
"""

import itertools
import json
import random
from dataclasses import dataclass

import chatspec
from benchmarks import data


@dataclass(frozen=True)
class Prices:
    """As multiples of the plain input price."""

    write: float
    read: float = 0.1
    minimum: int = 1024


PRICES = {
    "OpenAI": Prices(write=1.25),
    "Anthropic": Prices(write=1.25),
    "Gemini": Prices(write=1, minimum=2048),
}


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


def threads(workload, budget, seed, fills=5):
    """Yield the thread at each request, until it is `fills` times the budget."""
    rng = random.Random(seed)
    thread = [{"role": "system", "content": words(rng, 300, 300)}]
    tokens = 0
    for step in workload(rng):
        thread = thread + step
        tokens += chatspec.estimate_tokens(step)
        if thread[-1]["role"] != "assistant":
            yield thread, tokens > budget
        if tokens > fills * budget:
            return


class Meter:
    """Bills requests, counting only those from when the window is first full."""

    def __init__(self):
        self.cached, self.sizes, self.requests = set(), {}, []

    def send(self, window, is_counted):
        prefix = read = total = 0
        for message in window:
            key = (message["role"], message.get("content") or json.dumps(message["tool_calls"]))
            if key not in self.sizes:
                self.sizes[key] = chatspec.estimate_tokens(message)
            prefix, total = hash((prefix, key)), total + self.sizes[key]
            read = total if prefix in self.cached else read
            self.cached.add(prefix)
        if is_counted:
            self.requests.append((read, total))

    def cost(self, prices):
        cost = 0
        for read, total in self.requests:
            read = read if read >= prices.minimum else 0
            cost += read * prices.read + (total - read) * prices.write
        return cost

    def use(self, budget):
        return sum(total for _, total in self.requests) / len(self.requests) / budget


def stepped(budget, **options):
    return lambda thread: chatspec.trim_messages(thread, max_tokens=budget, **options)


def metered(workload, budget, trim, seed=1):
    meter = Meter()
    for thread, is_full in threads(workload, budget, seed):
        meter.send(trim(thread), is_full)
    return meter
