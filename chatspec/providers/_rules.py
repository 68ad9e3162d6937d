"""What an API demands of a request, as data, and what happens when a thread cannot meet that."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.json_data import Json
from chatspec._core.provider_data import ProviderData, Tagged, data_of
from chatspec.errors import ConversionError, require_choice
from chatspec.schema._dialects import Dialect
from chatspec.thread._tokens import NO_OVERHEADS, Overheads
from chatspec.tools._definitions import portable_name

OnLoss: TypeAlias = Literal["raise", "drop"]
Cache: TypeAlias = bool | Literal["auto"]

OR_DROP = 'or pass on_loss="drop".'


def _always(part: ChatPart, result: ChatMessage) -> bool:
    return True


def _by_its_name(tool: Json) -> object:
    return tool.get("name")


@dataclass(frozen=True)
class Rules:
    """What the walk does to a thread before a format writes it. The defaults change little."""

    id_pattern: str = r"(?s).{1,64}"
    """A call whose id does not match, or repeats an earlier one, gets a new one."""
    made_id_length: int | None = None
    """New ids have this many letters and digits. By default they are `call_` and 24 more."""
    name_pattern: str = r"[A-Za-z0-9_-]{1,128}"
    """A tool or call whose name does not match gets one that every provider takes."""
    takes_custom_tools: bool = False
    """Without this, a custom tool or call is a loss."""
    takes_legacy_calls: bool = False
    """Without this, `function_call` and its `function` message become a call and its result."""
    system_after: tuple[str, ...] = ("user", "assistant", "tool", "system")
    """The roles that a late system message may follow. Elsewhere it becomes marked user text."""
    alternates: bool = False
    """Neighbours of one role get `joins_previous`."""
    starts_with_user: bool = False
    """A short user turn goes before a reply that would come first."""
    calls_follow_user: bool = False
    """A reply with calls needs a user turn or results before it."""
    reply_after_results: bool = False
    """A short reply goes between results and a user message."""
    fits_in_result: Callable[[ChatPart, ChatMessage], bool] = _always
    """Takes a media part and its result. A part that does not fit moves to a user turn."""
    reply_media: tuple[str, ...] = ()
    """Which of `audio` and `images` a reply may keep. Otherwise audio gives way to its words."""
    continued_by: tuple[str, ...] = ()
    """Request keys that name turns which the server holds, so that results may come first."""
    handler_name: Callable[[Json], object] = _by_its_name
    """The name that calls of a provider's own tool have. A function of that name is not sent."""
    plain_dialect: Dialect | None = None
    strict_dialect: Dialect | None = None
    """Without one, a strict schema gets the plain dialect."""
    property_pattern: str | None = None
    """A tool's parameters whose names do not match get others, which calls may use."""
    max_bytes: int | None = None
    """Past this size, the oldest inline media give way to a mark."""
    overheads: Overheads = NO_OVERHEADS
    """The tokens that estimates add for this API."""


def name_under(rules: Rules, name: str) -> str:
    """Return a tool's name, or the one that stands for it if the API would refuse it."""
    return name if re.fullmatch(rules.name_pattern, name) else portable_name(name)


class Target:
    """The API that one conversion writes for, and its policy on what cannot be sent."""

    def __init__(self, name: str, title: str, rules: Rules, on_loss: OnLoss) -> None:
        require_choice("on_loss", on_loss, "raise", "drop")
        self.name = name
        self.title = title
        self.rules = rules
        self.drops = on_loss == "drop"

    def lose(self, what: str, *path: str | int) -> None:
        """Refuse something that cannot be sent, unless the caller asked for it to be dropped."""
        if not self.drops:
            raise ConversionError(f"{self.title} cannot take {what}. Remove it, {OR_DROP}", *path)

    def own(self, holder: Tagged) -> ProviderData:
        """Return the `provider_data` that this format wrote, or an empty dict. Read only."""
        return data_of(holder, self.name)
