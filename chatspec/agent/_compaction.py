"""When an agent asks its own model for a summary, and in what words."""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec.agent._policy import after_calls
from chatspec.state._window import Window
from chatspec.thread._budget import Budget
from chatspec.thread._fit import fit

_NEARLY_FULL = 0.85
_REQUEST = (
    "The conversation is about to be shortened. Write a summary that will take its place, from "
    "which you could carry on: what the user wants and has ruled out, what has been done and "
    "found, with names, ids and figures, and what is left to do. Say which facts came from tools. "
    "Write the summary alone, and call no tool."
)


def is_nearly_full(window: Window, max_tokens: int) -> bool:
    """Tell whether turns have been dropped, or soon will be."""
    return window.is_cut or window.tokens >= max_tokens * _NEARLY_FULL


def summary_request(messages: list[Json], budget: Budget) -> list[Json]:
    """Put the request after the window, so that it is read from the cache."""
    request = {"role": "user", "content": _REQUEST}
    whole = fit([*messages, request], budget)
    if not whole.is_cut:
        return whole.messages
    # The newest message stays in the thread, so it gives way before the oldest does.
    end = len(messages) - 1
    while end > 0 and messages[end]["role"] == "tool":
        end -= 1
    return fit([*messages[:end], request], budget).messages


def summary_params(params: Json) -> Json:
    """The tools and any free choice among them stay, or the cache would be missed."""
    return after_calls(params, wants_words=False)
