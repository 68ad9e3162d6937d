"""The providers' caches and published prices, as a model.

A request reads the longest prefix that an earlier one left in the cache, and pays to write the
rest. A contender for which caching does not pay is billed as if it had turned that off. Nothing
expires. Tokens are chatspec's estimate for every contender.
"""

from collections.abc import Callable
from dataclasses import dataclass

import chatspec


@dataclass(frozen=True)
class Rules:
    """Prices are multiples of the plain input price."""

    left_behind: Callable[[list], list]
    """Of a request's prefixes, shortest first, those that a later request can read."""
    write: float
    read: float = 0.1
    minimum: int = 1024


PROVIDERS = {
    "OpenAI": Rules(lambda prefixes: prefixes[-1:], write=1.25),
    "Anthropic": Rules(lambda prefixes: [prefixes[0], prefixes[-1]], write=1.25),
    "Gemini": Rules(lambda prefixes: prefixes, write=1, minimum=2048),
}


class Meter:
    """Bills the same requests by each provider's rules."""

    def __init__(self):
        self._caches = {provider: set() for provider in PROVIDERS}
        self._costs = dict.fromkeys(PROVIDERS, 0)
        self._sizes = {}
        self._requests = self._tokens = 0

    def send(self, window, is_counted):
        tokens_in = self._prefixes(window)
        total = max(tokens_in.values())
        for provider, rules in PROVIDERS.items():
            cache = self._caches[provider]
            read = next((tokens_in[prefix] for prefix in reversed(tokens_in) if prefix in cache), 0)
            if read < rules.minimum:
                read = 0
            write_price = rules.write if total >= rules.minimum else 1
            cache.update(rules.left_behind(list(tokens_in)))
            if is_counted:
                self._costs[provider] += read * rules.read + (total - read) * write_price
        if is_counted:
            self._requests += 1
            self._tokens += total

    def _prefixes(self, window):
        """Map a hash of each prefix to its tokens. Calls are known by their first id."""
        prefix, total, tokens_in = 0, 0, {}
        for message in window:
            key = (message["role"], message.get("content") or message["tool_calls"][0]["id"])
            if key not in self._sizes:
                self._sizes[key] = chatspec.estimate_tokens(message)
            prefix, total = hash((prefix, key)), total + self._sizes[key]
            tokens_in[prefix] = total
        return tokens_in

    def cost(self, provider):
        """Return the mean cost of a counted request, in tokens at the plain price."""
        return min(self._costs[provider], self._tokens) / self._requests

    def use(self, budget):
        return self._tokens / self._requests / budget
