"""What Claude's schemas may say, here and on Bedrock."""

from chatspec.schema._dialects import CHAT_STRICT, Dialect

PROPERTY_PATTERN = r"[A-Za-z0-9_.-]{1,64}"
STRICT = Dialect(
    keywords=frozenset(("const", "pattern", "format", "default", "minItems")),
    recursion="refused",
    formats=CHAT_STRICT.formats | {"uri"},
    # Claude also refuses backreferences, word boundaries, and counts of 100 or more.
    refused_patterns=CHAT_STRICT.refused_patterns + r"|\\[1-9bB]|\{\d*,?\d{3,},?\}",
)
