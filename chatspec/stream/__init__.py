"""Server-sent events, and the accumulator that turns chunks into a completion."""

from chatspec.stream._accumulator import Delta, StreamAccumulator, accumulate
from chatspec.stream._sse import iter_sse

__all__ = ["Delta", "StreamAccumulator", "accumulate", "iter_sse"]
