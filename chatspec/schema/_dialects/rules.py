"""What a dialect is, and how a schema says what its dialect cannot."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Literal, NamedTuple

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError


class Dialect(NamedTuple):
    """What a provider's schemas may say."""

    keywords: frozenset[str]
    """Those that it has besides `STRUCTURE`."""
    recursion: Literal["allowed", "refused", "optional"]
    """With "optional", a type may hold itself only in a property that is not required."""
    formats: frozenset[str] = frozenset()
    refused_patterns: str = ""
    """A regular expression that finds what a `pattern` may not have."""
    closed: bool = True
    """Every value needs a type, and every object fixed keys."""
    all_required: bool = False
    """Every property is required, so null must stand for one that is left out."""
    limits_size: bool = False
    """Chat's limits on the numbers of properties, choices and levels apply."""


def words(text: str) -> frozenset[str]:
    """Return the keywords in a line of them."""
    return frozenset(text.split())


STRUCTURE = words("type description properties required additionalProperties items anyOf $ref enum")
OR_PLAIN = "or pass strict=False."

CHAT_STRICT = Dialect(
    keywords=words(
        "const pattern format minItems maxItems multipleOf "
        "minimum maximum exclusiveMinimum exclusiveMaximum"
    ),
    recursion="allowed",
    formats=words("date-time time date duration email hostname ipv4 ipv6 uuid"),
    refused_patterns=r"\(\?<?[=!]",  # Look-ahead and look-behind.
    all_required=True,
    limits_size=True,
)

_as_json = json.JSONEncoder(ensure_ascii=False).encode


def note(node: Json, facts: Mapping[str, object]) -> None:
    """Add to a node's description what its keywords cannot say."""
    if not facts:
        return
    try:
        shown = ", ".join([f"{keyword}: {_as_json(value)}" for keyword, value in facts.items()])
    except (TypeError, ValueError, RecursionError) as error:
        raise SchemaError(f"the schema is not JSON: {error}") from None
    node["description"] = f"{node.get('description', '')} ({shown})".lstrip()
