"""The bill for input once a thread has outgrown its budget."""

from functools import partial

from benchmarks.bill import agent, windows
from benchmarks.bill.meter import PROVIDERS
from benchmarks.bill.workloads import WORKLOADS

BUDGET = 100_000  # Where LangChain starts to clear, by default.
EARLY, LATE = 300, 3000
TIMED_BUDGET = 8000
AGENT_TURNS = {TIMED_BUDGET: LATE, 32_000: 400, BUDGET: 400}
STEPPED, SLIDING = "chatspec", "chatspec, `exact=True`"

# How many budgets long a thread grows. A sliding window costs the same at any length.
LONG, SHORT = 2.5, 1.25

CONTENDERS = {
    STEPPED: (partial(windows.ours, BUDGET), LONG),
    SLIDING: (partial(windows.ours, BUDGET, exact=True), SHORT),
    "chatspec, `keep_results=3`": (partial(windows.ours, BUDGET, keep_results=3), LONG),
    "LangChain `trim_messages`": (partial(windows.langchain_trim, BUDGET), SHORT),
}
if windows.HAS_LANGCHAIN:
    CONTENDERS["LangChain `ClearToolUsesEdit`"] = (windows.langchain_clearing, LONG)


def table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def cost_cell(meter):
    costs = " / ".join(f"{meter.cost(provider) / 1000:.1f}" for provider in PROVIDERS)
    return f"{costs} ({meter.use(BUDGET):.0%})"


def saving_cell(stepped, sliding):
    return " / ".join(f"{sliding.cost(name) / stepped.cost(name):.1f}x" for name in PROVIDERS)


def cost_table():
    meters = {
        name: [windows.metered(one, BUDGET, make(), fills) for one in WORKLOADS.values()]
        for name, (make, fills) in CONTENDERS.items()
    }
    rows = [[name, *map(cost_cell, row)] for name, row in meters.items()]
    savings = map(saving_cell, meters[STEPPED], meters[SLIDING])
    return table(["Window", *WORKLOADS], [*rows, ["`exact=True` over the default", *savings]])


def agent_table():
    runs = {budget: agent.run(budget, turns) for budget, turns in AGENT_TURNS.items()}
    early, late = (agent.turn_seconds(runs[TIMED_BUDGET], turn) * 1000 for turn in (EARLY, LATE))
    reads = [f"{agent.share_read(run):.1%}" for run in runs.values()]
    thinking = [f"{agent.share_with_thinking(run):.1%}" for run in runs.values()]
    growth = f"{late / early:.2f}x ({late:.1f} ms, {early:.1f} ms)"
    return table(
        ["A default `Agent` on Anthropic", *(f"Budget {budget:,}" for budget in runs), "Target"],
        [
            ["Input read from the cache", *reads, "93%"],
            ["Requests that keep the latest thinking", *thinking, "93%"],
            [f"Time of turn {LATE:,} over turn {EARLY}", growth, "-", "-", "Flat"],
        ],
    )


def jobs():
    yield (
        "This is a model of published prices, not an invoice. Each cell is the cost of a request "
        f"once a window of {BUDGET:,} tokens is full, in thousands of tokens at the plain input "
        f"price, for {' / '.join(PROVIDERS)}, with the share of the budget in use."
    )
    yield cost_table()
    if not windows.HAS_LANGCHAIN:
        yield "LangChain's clearing is left out: `langchain` is not installed."
    yield agent_table()
