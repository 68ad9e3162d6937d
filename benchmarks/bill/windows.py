"""The ways to keep a thread within a budget. Each is a function from a thread to a window."""

from importlib.util import find_spec

from langchain_core import messages as chain

import chatspec
from benchmarks.bill.meter import Meter
from benchmarks.bill.workloads import threads

HAS_LANGCHAIN = find_spec("langchain") is not None


def ours(budget, **options):
    return lambda thread: chatspec.trim_messages(thread, max_tokens=budget, **options)


class LangChainThread:
    """One growing thread as LangChain's objects, each converted and counted once."""

    def __init__(self):
        self._messages, self._tokens = [], {}

    def catch_up(self, thread):
        for position in range(len(self._messages), len(thread)):
            [message] = chain.convert_to_messages([thread[position]])
            message.id = str(position)
            self._messages.append(message)
            self._tokens[message.id] = chatspec.estimate_tokens(thread[position])
        return list(self._messages)

    def count(self, messages):
        return sum(self._tokens[message.id] for message in messages)


def as_chat(messages, thread):
    return [{**thread[int(message.id)], "content": message.content} for message in messages]


def langchain_trim(budget):
    held = LangChainThread()

    def window(thread):
        # A tool run has one user message, so to insist on starting there would leave nothing.
        start_on = ("human", "ai") if thread[-1]["role"] == "tool" else "human"
        kept = chain.trim_messages(
            held.catch_up(thread),
            max_tokens=budget,
            token_counter=held.count,
            strategy="last",
            start_on=start_on,
            include_system=True,
        )
        return as_chat(kept, thread)

    return window


def langchain_clearing():
    """As `ContextEditingMiddleware` does, edit a copy of the whole thread for each request."""
    from langchain.agents.middleware import ClearToolUsesEdit

    held, edit = LangChainThread(), ClearToolUsesEdit()

    def window(thread):
        messages = held.catch_up(thread)
        edit.apply(messages, count_tokens=held.count)
        return as_chat(messages, thread)

    return window


def metered(workload, budget, window, fills, seed=1):
    """Bill the requests that overflow. The last that fits is sent first, to fill the cache."""
    meter, last_to_fit = Meter(), None
    for thread, overflows in threads(workload, budget, seed, fills):
        if not overflows:
            last_to_fit = thread
            continue
        if last_to_fit:
            meter.send(window(last_to_fit), is_counted=False)
            last_to_fit = None
        meter.send(window(thread), is_counted=True)
    return meter
