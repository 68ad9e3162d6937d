"""Time contenders in turn, so that they share whatever the machine is doing."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field

SECONDS_FOR_A_JOB = 20


@dataclass
class Job:
    """`fresh` makes a new input for every call, outside the timing; the contenders then take it."""

    name: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    floor: tuple[str, Callable] | None = None
    target: float = 2
    items: int = 1
    fresh: Callable | None = None
    headline: bool = False


@dataclass
class Result:
    job: Job
    ours: float
    peers: dict[str, float]
    floor: float | None
    peak_bytes: int

    @property
    def fastest_peer(self):
        return min(self.peers, key=self.peers.get, default=None)

    @property
    def ratio(self):
        return self.peers[self.fastest_peer] / self.ours if self.peers else None


def seconds(call, fresh, number):
    inputs = [(fresh(),) if fresh else () for _ in range(number)]
    start = time.perf_counter()
    for arguments in inputs:
        call(*arguments)
    return (time.perf_counter() - start) / number


def peak_bytes(call, fresh):
    arguments = (fresh(),) if fresh else ()
    tracemalloc.start()
    call(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(job, rounds=59):
    calls = {"ours": job.ours, **job.peers, **({"floor": job.floor[1]} if job.floor else {})}
    # The peers' imports leave a large heap, which would be charged to whoever set off a collection.
    gc.collect()
    gc.freeze()
    for call in calls.values():  # A first call may import modules or fill caches.
        seconds(call, job.fresh, 1)
    best = {name: seconds(call, job.fresh, 1) for name, call in calls.items()}
    numbers = {name: max(1, min(int(0.015 / once), 2000)) for name, once in best.items()}
    # Every contender gets as many rounds, since the best of more would be better.
    rounds = max(1, min(rounds, int(SECONDS_FOR_A_JOB / sum(best.values()))))
    for _ in range(rounds):
        for name, number in numbers.items():
            best[name] = min(best[name], seconds(calls[name], job.fresh, number))
    gc.unfreeze()
    ours, floor = best.pop("ours"), best.pop("floor", None)
    return Result(job, ours, best, floor, peak_bytes(job.ours, job.fresh))
