"""The three main jobs. No API is called: the model's replies are written out below."""

import json
from typing import Literal

from chatspec import AssistantMessage, State, Toolbox, ToolCall


def lookup_order(order_id: str, detail: Literal["brief", "full"] = "brief") -> dict[str, str]:
    """Find an order.

    Args:
        order_id: The id on the receipt.
    """
    return {"order_id": order_id, "status": "shipped"}


if __name__ == "__main__":
    print("1. A function becomes a tool:")
    tools = Toolbox([lookup_order])
    print(json.dumps(tools.definitions, indent=2))

    print("\nA good call runs, and a bad one tells the model what to correct:")
    good = ToolCall("call_1", "lookup_order", {"order_id": "A1"})
    bad = ToolCall("call_2", "lookup_order", {"order_id": "A2", "detail": "long"})
    for result in tools.run(AssistantMessage(None, [good, bad])):
        print("  ", result["content"])

    print("\n2. A crash left this thread with an unanswered call, which an API would refuse.")
    print("Its window can be sent:")
    state = State(["Where is order A1?", AssistantMessage(None, [good]), "Hello?"])
    for message in state.window():
        print(f"   {message['role']}: {message['content'] or '(calls lookup_order)'}")

    print("\n3. A provider charges less for a prefix that it has just seen.")
    print("Of 100 requests in a long chat, these start differently from the one before:")
    for label, exact in (("A sliding window", True), ("chatspec's window", False)):
        state, starts = State(), set()
        for turn in range(100):
            state.add_message(f"Question {turn}. " + "word " * 100)
            starts.add(state.window(max_tokens=8000, exact=exact)[0]["content"])
            state.add_message("word " * 100, role="assistant")
        print(f"   {label}: {len(starts) - 1}")
