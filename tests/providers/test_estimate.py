"""The estimate for a provider errs high."""

import json

import pytest

import chatspec
from chatspec import estimate_tokens
from chatspec.providers import gemini
from chatspec.providers._names import by_name

PROVIDERS = ("chat", "responses", "anthropic", "gemini", "bedrock")
QUESTION = {"role": "user", "content": "Where is order A1?"}
CALL = {"functionCall": {"name": "lookup", "args": {"order": "A1"}}}


def lookup(order: str) -> str:
    """Find an order."""
    return "shipped"


def gemini_reply(part):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return gemini.from_response({"candidates": [candidate]})["choices"][0]["message"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_overheads_are_added_once_for_a_request(provider):
    def added(messages):
        plain = estimate_tokens(messages, tools=[lookup])
        return estimate_tokens(messages, tools=[lookup], provider=provider) - plain

    assert added([QUESTION]) == added([QUESTION] * 5) > 0


@pytest.mark.parametrize("part", [CALL, {"text": "It has shipped."}])
def test_a_signature_counts_only_for_the_provider_that_is_sent_it(part):
    signed = gemini_reply({**part, "thoughtSignature": "c2ln" * 3000})

    def added(provider):
        unsigned = estimate_tokens(gemini_reply(part), provider=provider)
        return estimate_tokens(signed, provider=provider) - unsigned

    # Gemini bills about a token for every five characters of a signature.
    assert 2400 <= added("gemini") <= 3600
    assert added("anthropic") == 0


def test_a_window_counts_signatures_too():
    signed = gemini_reply({"text": "Shipped.", "thoughtSignature": "c2ln" * 3000})
    state = chatspec.State([QUESTION, signed, QUESTION])
    assert len(state.to_request("gemini", max_tokens=1000)["contents"]) == 1
    assert len(state.to_request("anthropic", max_tokens=1000)["messages"]) == 3


def is_all_text(request):
    """Media, the provider's own tools and history held on its server cannot be measured."""
    contents = [message.get("content") for message in request["messages"]]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return (
        all(part["type"] == "text" for part in parts)
        and all(tool.get("type") != "native" for tool in request.get("tools", ()))
        and '"continues"' not in json.dumps(request)
    )


def billed_text_requests(format, records):
    for record in records:
        if not record["request"]:
            continue
        try:
            request = format.from_request(record["request"])
            if "response" in record:
                completion = format.from_response(record["response"])
            else:
                completion = chatspec.accumulate(format.to_chunks(chatspec.iter_sse(record["sse"])))
        except chatspec.ChatSpecError:  # Some recordings are of failures, which have no bill.
            continue
        billed = (completion.get("usage") or {}).get("prompt_tokens")
        if billed and is_all_text(request):
            yield request, billed


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_estimate_is_low_on_at_most_one_recorded_request_in_twenty(corpora, provider):
    records = corpora(f"{provider}-exchanges", f"{provider}-streams")
    is_low = [
        estimate_tokens(request["messages"], tools=request.get("tools"), provider=provider) < billed
        for request, billed in billed_text_requests(by_name(provider), records)
    ]
    assert len(is_low) >= 50
    assert sum(is_low) <= len(is_low) / 20
