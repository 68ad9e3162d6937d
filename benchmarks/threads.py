"""Check, repair, trim and the token estimate.

LangChain starts from its own objects, which were validated when they were made. We start from
dicts, and validate and copy them on every call. Each side counts by its own estimate, and ours
cuts in steps, so the windows differ. Ten messages fit the budget whole.
"""

from langchain_core import messages as chain
from langchain_core.messages.utils import count_tokens_approximately

import chatspec
from benchmarks import data
from benchmarks.harness import Job

BUDGET = 4000


def langchain_trim(messages):
    return chain.trim_messages(
        messages,
        max_tokens=BUDGET,
        token_counter=count_tokens_approximately,
        strategy="last",
        start_on="human",
        include_system=True,
    )


def thread_jobs(label, messages, is_headline=False):
    chained = chain.convert_to_messages(messages)
    state = chatspec.State(messages)
    damaged = messages[::2] + messages[1::4]

    def job(name, ours, theirs=None, **more):
        peers = {"langchain": theirs} if theirs else {}
        return Job(f"{name} {label}", ours, peers, items=len(messages), **more)

    yield job(
        "Trim",
        lambda: chatspec.trim_messages(messages, max_tokens=BUDGET),
        lambda: langchain_trim(chained),
        target=3 if len(messages) >= 1000 else 2,
        headline=is_headline,
    )
    yield job(
        "Trim from dicts to dicts,",
        lambda: chatspec.trim_messages(messages, max_tokens=BUDGET),
        lambda: chain.convert_to_openai_messages(langchain_trim(messages)),
    )
    yield job(
        "State.window,",
        lambda: state.window(max_tokens=BUDGET),
        lambda: chain.convert_to_openai_messages(langchain_trim(chained)),
        headline=is_headline,
    )
    yield job(
        "Estimate tokens (the peer divides lengths by four),",
        lambda: chatspec.estimate_tokens(messages),
        lambda: count_tokens_approximately(chained),
    )
    yield job("Check", lambda: chatspec.check_messages(messages))
    yield job("Repair damaged,", lambda: chatspec.repair_messages(damaged))


def jobs():
    for size in data.SIZES:
        yield from thread_jobs(f"{size:,} realistic messages", data.realistic(size), size == 1000)
    for kind in ("text", "non-Latin", "media"):
        yield from thread_jobs(f"1,000 plain messages, {kind}", data.history(1000, kind))
