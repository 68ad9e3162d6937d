"""One long run of a real `Agent`, against a double of Anthropic's API and its cache."""

import random
import statistics
import time
from typing import NamedTuple

import chatspec
from benchmarks.bill.meter import PROVIDERS
from benchmarks.bill.workloads import words
from chatspec.providers import anthropic

LOOKBACK, MAX_MARKS = 20, 4


def blocks_of(request):
    """Yield each block with whose it is, in the order that Anthropic caches them."""
    sections = [("tools", request.get("tools", [])), ("system", request.get("system", []))]
    sections += [(message["role"], message["content"]) for message in request["messages"]]
    for owner, content in sections:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield owner, block


class MarkedCache:
    """Writes only at a mark, and reads only what was written within the lookback of one."""

    def __init__(self):
        self._written, self._sizes = set(), {}

    def send(self, request):
        """Return the tokens that were read, and all that were sent."""
        prefix, total, prefixes, marks = 0, 0, [], []
        for owner, block in blocks_of(request):
            text = repr({key: value for key, value in block.items() if key != "cache_control"})
            if text not in self._sizes:
                self._sizes[text] = chatspec.estimate_tokens({"role": "user", "content": text})
            prefix, total = hash((prefix, owner, text)), total + self._sizes[text]
            if "cache_control" in block:
                marks.append(len(prefixes))
            prefixes.append((prefix, total))
        if len(marks) > MAX_MARKS:
            raise ValueError(f"Anthropic refuses {len(marks)} cache marks.")
        reached = [one for at in marks for one in prefixes[max(at + 1 - LOOKBACK, 0) : at + 1]]
        read = max((tokens for prefix, tokens in reached if prefix in self._written), default=0)
        for prefix, tokens in (prefixes[at] for at in marks):
            if tokens >= PROVIDERS["Anthropic"].minimum:
                self._written.add(prefix)
        return read, total


class Request(NamedTuple):
    read: int
    sent: int
    has_latest_thinking: bool
    is_cut: bool
    seconds: float
    """The processor time that the agent took since the reply before."""


class Claude:
    """Thinks and calls tools for some turns, then answers."""

    def __init__(self, rng, turns, calls):
        self._rng, self._turns, self._calls = rng, turns, calls
        self._cache, self._signature = MarkedCache(), None
        self._replied_at = time.process_time()
        self.requests = []

    def create(self, **request):
        seconds = time.process_time() - self._replied_at
        replies = [one["content"] for one in request["messages"] if one["role"] == "assistant"]
        latest = replies[-1] if replies else []
        has_thinking = any(block.get("signature") == self._signature for block in latest)
        is_cut = len(replies) < len(self.requests)
        self.requests.append(Request(*self._cache.send(request), has_thinking, is_cut, seconds))
        reply = self._reply(len(self.requests))
        self._replied_at = time.process_time()
        return reply

    def _reply(self, turn):
        self._signature = self._rng.randbytes(32).hex()
        thought = words(self._rng, 10, 60)
        content = [{"type": "thinking", "thinking": thought, "signature": self._signature}]
        is_last = turn == self._turns
        if is_last:
            content.append({"type": "text", "text": "Done."})
        else:
            for n in range(self._rng.randint(*self._calls)):
                call = {"id": f"c{turn}_{n}", "name": "read", "input": {"path": f"{turn}/{n}.py"}}
                content.append({"type": "tool_use", **call})
        return {
            "id": f"msg_{turn}",
            "type": "message",
            "role": "assistant",
            "model": "claude",
            "content": content,
            "stop_reason": "end_turn" if is_last else "tool_use",
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }


def run(budget, turns, *, seed=1, calls=(1, 1), result_words=(40, 400), **settings):
    """Return the requests of one run."""
    rng = random.Random(seed)

    def read(path: str) -> str:
        """Read a file."""
        return words(rng, *result_words)

    claude = Claude(rng, turns, calls)
    agent = chatspec.Agent(
        anthropic.adapt(claude.create),
        instructions=words(rng, 300, 300),
        tools=[read],
        token_budget=budget,
        max_turns=turns,
        model="claude",
        max_tokens=4096,
        **settings,
    )
    agent.run(words(rng, 60, 120))
    return claude.requests


def share_read(requests):
    full = [request for request in requests if request.is_cut]
    return sum(request.read for request in full) / sum(request.sent for request in full)


def share_with_thinking(requests):
    return statistics.mean(request.has_latest_thinking for request in requests if request.is_cut)


def turn_seconds(requests, turn):
    """Return the median of the 200 turns up to one, which spans several steps of the window."""
    return statistics.median(request.seconds for request in requests[turn - 200 : turn])
