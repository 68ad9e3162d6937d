"""The estimate counts all that is sent, and media by the documented figures."""

import pytest

from chatspec import estimate_tokens, image_part
from chatspec.providers import anthropic, gemini
from tests.build import call, calling, result

WORDS = "word " * 400  # Real tokenizers make 400 tokens of this.


def user(*parts):
    return {"role": "user", "content": list(parts)}


def reply(**keys):
    return {"role": "assistant", "content": "Hi", **keys}


def text_file(text):
    return {"type": "file", "file": {"file_data": f"data:text/plain;base64,{text}"}}


def with_block(block):
    return anthropic.from_response({"content": [block, {"type": "text", "text": "Hi"}]})


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        (image_part(b"GIF89a"), 1600),
        ({"type": "image_url", "image_url": {"url": "https://a.test/b", "detail": "high"}}, 1600),
        ({"type": "image_url", "image_url": {"url": "https://a.test/b", "detail": "low"}}, 100),
        ({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}, 2000),
        ({"type": "file", "file": {"file_id": "f1"}}, 3000),
        ({"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA"}}, 3000),
    ],
)
def test_media_have_a_fixed_price(part, tokens):
    assert estimate_tokens(user(part, part)) - estimate_tokens(user(part)) == tokens


def test_a_text_file_counts_by_its_length():
    assert estimate_tokens(user(text_file("d29yZCB3b3Jk"))) < 50
    assert 8000 <= estimate_tokens(user(text_file("d29yZCB3b3Jk" * 4000))) <= 20_000


def test_a_spoken_reply_counts_as_audio():
    assert 2000 <= estimate_tokens(reply(audio={"id": "a1"})) < 2050


@pytest.mark.parametrize(
    "holding",
    [
        lambda text: text,
        lambda text: user({"type": "text", "text": text}),
        lambda text: user({"type": "note", "note": {"lines": [text]}}),
        lambda text: {"role": "user", "content": "Hi", "name": text},
        lambda text: result("a", text),
        lambda text: reply(name=text),
        lambda text: reply(refusal=text),
        lambda text: reply(reasoning_content=text),
        lambda text: reply(function_call={"name": "f", "arguments": text}),
        lambda text: calling(call(arguments=text), call("b")),
        lambda text: calling(call(name=text)),
        lambda text: calling(call(), content=text),
        lambda text: {**calling(call()), "reasoning_content": text},
        lambda text: with_block({"type": "thinking", "thinking": text, "signature": "s"}),
        lambda text: with_block({"type": "server_tool_use", "id": "s", "input": {"q": text}}),
    ],
)
def test_words_count_once_wherever_they_are(holding):
    least = estimate_tokens(holding("a"))
    assert 0 < least < 50
    assert 400 <= estimate_tokens(holding(WORDS)) - least <= 600


@pytest.mark.parametrize(
    "holding",
    [
        lambda blob: with_block({"type": "thinking", "thinking": "Hm.", "signature": blob}),
        lambda blob: user({"type": "video_url", "video_url": {"url": f"data:video/mp4,{blob}"}}),
    ],
)
def test_base64_counts_as_no_more_than_an_image(holding):
    assert 250 <= estimate_tokens(holding("QUJD" * 250)) < 350
    assert 1600 <= estimate_tokens(holding("QUJD" * 25_000)) < 1650


@pytest.mark.parametrize("text", ["data: " + WORDS * 10, "1234567890" * 1200])
def test_long_text_is_not_taken_for_base64(text):
    assert estimate_tokens(user({"type": "note", "note": text})) >= 4000


def test_half_of_an_emoji_can_be_counted():
    assert estimate_tokens("cut \ud83d") < 20


def test_the_estimate_of_a_thread_is_the_sum_of_its_messages():
    messages = ["Hi", calling(call()), result(), reply()]
    assert estimate_tokens(messages) == sum(map(estimate_tokens, messages))
    assert estimate_tokens([]) == 0


def test_a_signature_is_billed_only_by_its_own_provider_and_each_one_counts():
    def signed(*parts):
        return gemini.from_response({"candidates": [{"content": {"parts": list(parts)}}]})

    def cost(message, provider="gemini"):
        return estimate_tokens(message, provider=provider) - estimate_tokens(message)

    part = {"functionCall": {"name": "f", "args": {}}}
    one = {**part, "thoughtSignature": "QUJD" * 1000}
    none, single, double = signed(part, part), signed(one, part), signed(one, one)
    assert cost(double) - cost(single) == cost(single) - cost(none) >= 500
    foreign = {**single["choices"][0]["message"]}
    foreign["provider_data"] = {**foreign["provider_data"], "provider": "responses"}
    assert cost(foreign) == cost(none)


def test_an_estimate_is_an_integer():
    video = {"type": "video_url", "video_url": {"url": "data:video/mp4," + "A" * 999}}
    tools = [{"name": "f", "description": WORDS}]
    tokens = estimate_tokens(user(text_file("AAAA"), video), tools=tools, provider="gemini")
    assert type(tokens) is int
