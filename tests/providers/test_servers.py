import dataclasses
import re

import pytest
from openai.types.chat import ChatCompletionMessage

from chatspec import ConversionError, State, UsageError, accumulate, file_part, image_part
from chatspec.providers import chat
from tests.build import assert_paired, call, calling, chunk, outline, result, thread
from tests.providers.test_conversion import user

REPLY = calling(
    call() | {"index": 0, "extra_content": {"google": {"thought_signature": "s"}}}, content="Hi"
) | {
    "annotations": [],
    "refusal": None,
    "reasoning_content": "deep",
    "reasoning_details": [{"type": "reasoning.text"}],
    "x_vendor": 1,
    "provider_data": {"provider": "anthropic"},
}
HISTORY = [{"role": "developer", "content": "Be brief."}, "Hi", REPLY, result() | {"name": "f"}]


@pytest.mark.parametrize(
    ("server", "keys", "first_role"),
    [
        (None, {"reasoning_content", "reasoning_details", "x_vendor"}, "developer"),
        ("openai", set(), "developer"),
        ("groq", set(), "system"),
        ("mistral", set(), "system"),
        ("deepseek", {"reasoning_content"}, "system"),
        ("openrouter", {"reasoning_details"}, "developer"),
        ("ollama", set(), "system"),
        ("vllm", {"reasoning"}, "system"),
        ("gemini", set(), "system"),
    ],
)
def test_each_server_gets_just_what_it_takes(server, keys, first_role):
    first, _, reply, answer = messages = chat.to_request(HISTORY, server=server)["messages"]
    assert_paired(messages)
    assert (first["role"], reply.keys() - {"role", "content", "tool_calls"}) == (first_role, keys)
    assert reply["tool_calls"][0].keys() - call().keys() == (
        {"extra_content"} if server in (None, "gemini") else set()
    )
    assert "name" not in answer


def test_what_servers_need_is_supplied():
    def sent(server):
        return chat.to_request(["Hi", calling(call()), result(), "Go on"], server=server)[
            "messages"
        ]

    assert sent("deepseek")[1]["reasoning_content"] == ""
    assert sent("gemini")[1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
    assert re.fullmatch("[A-Za-z0-9]{9}", sent("mistral")[2]["tool_call_id"])
    assert [one["role"] for one in sent("mistral")[2:]] == ["tool", "assistant", "user"]


def test_what_a_server_cannot_take_is_refused():
    with pytest.raises(ConversionError, match="vllm cannot take application/pdf"):
        chat.to_request({"role": "user", "content": [file_part(b"%PDF-")]}, server="vllm")
    with pytest.raises(ConversionError, match="response_format"):
        chat.to_request("Hi", response_format=int, server="deepseek")
    with pytest.raises(UsageError, match="'groq'"):
        chat.to_request("Hi", server="grok")


def test_a_window_cleans_what_the_state_keeps():
    audio = {"id": "1", "data": "AA", "transcript": "Hi", "expires_at": 1}
    dumped = ChatCompletionMessage(role="assistant", content="Hi", audio=audio).model_dump()
    state = State(["Hi", dumped])
    assert state.window()[1] == {"role": "assistant", "content": "Hi", "audio": {"id": "1"}}
    assert state.last_message == dumped


def sent_to(server, messages, **options):
    return chat.to_request(messages, server=server, **options)["messages"]


def test_neighbours_of_one_role_merge_for_vllm():
    sent = sent_to("vllm", [*thread("S S U S U A A[a] T(a) U"), user(image_part(b"GIF89a"))])
    assert outline(sent) == "S U A[a] T(a) U"
    assert sent[1]["content"] == "user 2\n\n[SYSTEM]: system 3\n\nuser 4"
    assert [part["type"] for part in sent[-1]["content"]] == ["text", "image_url"]


def test_mistrals_order_of_roles():
    sent = sent_to(
        "mistral",
        [*thread("U S"), {"role": "assistant", "content": "A", "prefix": True}, *thread("S A")],
    )
    assert outline(sent) == "U S A U A"
    assert [one.get("prefix") for one in sent] == [None, None, None, None, True]


def test_flat_parts_reach_mistral_as_they_are_and_others_nested():
    pdf, gif = file_part(b"%PDF-"), image_part(b"GIF89a")
    flat = [
        {"type": "image_url", "image_url": gif["image_url"]["url"]},
        {"type": "input_audio", "input_audio": "SUQzBAAAAAAAAAAA"},
        {"type": "file", "file_id": "f"},
        {
            "type": "document_url",
            "document_url": pdf["file"]["file_data"],
            "document_name": "file.pdf",
        },
    ]
    assert (
        sent_to("mistral", user(*flat))
        == State(user(*flat)).window(max_tokens=9000)
        == [user(*flat)]
    )
    nested = [
        gif,
        {"type": "input_audio", "input_audio": {"data": "SUQzBAAAAAAAAAAA", "format": "mp3"}},
        {"type": "file", "file": {"file_id": "f"}},
        pdf,
    ]
    assert sent_to("openai", user(*flat)) == [user(*nested)]
    assert sent_to("mistral", user(*nested[2:])) == [user(*flat[2:])]


def test_mistrals_sdk_stream_keeps_its_words_and_signed_thinking():
    models = pytest.importorskip("mistralai.client.models")
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}], "signature": "s"}
    chunks = [chunk({"content": [thought]}), chunk({"content": "4"}, "stop")]
    events = [models.CompletionEvent.model_validate({"data": one}) for one in chunks]
    for stream in (events, chat.to_chunks(events)):
        reply = sent_to("mistral", ["2 + 2?", accumulate(stream), "Sure?"])[1]
        assert reply["content"] == [thought, {"type": "text", "text": "4"}]


def test_a_text_file_goes_as_text_where_files_cannot():
    notes = user(file_part(b"Notes.", filename="a.txt"))
    assert sent_to("openai", notes) == [user({"type": "text", "text": "a.txt:\nNotes."})]
    assert sent_to("openrouter", notes) == [notes]


def test_a_server_with_no_list_of_allowed_tools_gets_only_those():
    tools = [{"type": "function", "function": {"name": name}} for name in "fg"]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools[1:]}}
    body = chat.to_request("Hi", tools=tools, tool_choice=choice, server="mistral")
    [tool] = body["tools"]
    assert (tool["function"]["name"], "parameters" in tool["function"]) == ("g", True)
    assert body["tool_choice"] == "required"


def test_a_reply_that_is_only_an_image_is_sent_or_refused():
    drawn = {"role": "assistant", "content": "", "images": [image_part(b"GIF89a")]}
    assert sent_to("openrouter", ["Draw.", drawn])[1] == drawn
    with pytest.raises(ConversionError, match="images that a model made"):
        sent_to("openai", ["Draw.", drawn])


def test_a_server_is_its_fields_and_never_its_name():
    for name, server in chat.SERVERS.items():
        renamed = dataclasses.replace(server, name="mine", parts=list(server.parts))
        assert sent_to(renamed, [*HISTORY, "Go on"]) == sent_to(name, [*HISTORY, "Go on"])
    with pytest.raises(UsageError, match="list of names"):
        chat.Server("mine", parts="image_url")
    with pytest.raises(UsageError, match="not Gemini"):
        State("Hi").to_request("gemini", server="groq")


def test_a_merge_keeps_all_reasoning_and_credits_no_one_with_anothers_words():
    asked = [{"role": "user", "content": "Hi", "name": name} for name in ("al", "bo", "bo")]
    said = [{"role": "assistant", "content": "A", "name": "x", "reasoning": one} for one in "12"]
    question, reply = sent_to("vllm", [*asked, *said])
    assert "name" not in question
    assert (reply["name"], reply["reasoning"]) == ("x", "1\n\n2")
