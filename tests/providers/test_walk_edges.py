"""What each of the `Rules` does to a thread, as a format's writer sees it."""

import json
import re

import pytest

from chatspec import ConversionError, image_part
from chatspec.providers import Format, Rules, anthropic, bedrock, chat, gemini, responses
from tests.build import call, calling, result, thread

GIF = image_part(b"GIF89a")
CUSTOM = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
LEGACY_CALL = {
    "role": "assistant",
    "content": None,
    "function_call": {"name": "f", "arguments": '{"a": 1}'},
}
LEGACY_RESULT = {"role": "function", "name": "f", "content": "ok"}


def text(words):
    return {"type": "text", "text": words}


def reply(content=None, **keys):
    return {"role": "assistant", "content": content, **keys}


def turns(messages, on_loss="raise", **rules):
    """Return every turn that a writer under these rules is given, results included."""
    seen = []

    def write(request):
        for turn in (*request.system, *request.turns):
            seen.extend([turn, *turn.results])
        return {"messages": ["written"]}

    Format("toy", write, dict, Rules(**rules)).to_request(messages, on_loss=on_loss)
    assert [turn.role for turn in seen] == [turn.message["role"] for turn in seen]
    return seen


def sent(messages, **options):
    return [turn.message for turn in turns(messages, **options)]


def roles(messages, **rules):
    """A turn that joins the one before it is in lower case."""
    return "".join(
        turn.role[0] if turn.joins_previous else turn.role[0].upper()
        for turn in turns(messages, **rules)
    )


def refused_at(convert, *arguments, **options):
    with pytest.raises(ConversionError) as caught:
        convert(*arguments, **options)
    assert "None" not in str(caught.value)
    return caught.value.path


@pytest.mark.parametrize(
    ("shorthand", "rules", "expected"),
    [
        ("S S U U A A S S", {}, "SSUUAASS"),
        ("S S U U A A S S", {"alternates": True}, "SsUuAaSs"),
        ("A U", {}, "AU"),
        ("S A U A", {"starts_with_user": True}, "SUAUA"),
        ("A[a] T(a) A A[b] T(b)", {}, "ATAAT"),
        ("A[a] T(a) A A[b] T(b) A[c] T(c)", {"calls_follow_user": True}, "UATAUATAT"),
        ("A U A[a] T(a)", {"calls_follow_user": True}, "AUAT"),
        ("U A[a] T(a) U", {}, "UATU"),
        ("U A[a] T(a) U U", {"reply_after_results": True}, "UATAUU"),
        ("U S S A S", {"system_after": ("user",)}, "USUAU"),
        ("U S S A S", {"system_after": ("user", "system")}, "USSAU"),
        ("U A[a] T(a) S U S", {"system_after": ("tool",)}, "UATSUU"),
    ],
)
def test_rules_on_the_order_of_roles(shorthand, rules, expected):
    assert roles(thread(shorthand), **rules) == expected


def test_a_developer_message_counts_as_a_system_one_and_keeps_its_role():
    developer = {"role": "developer", "content": "Be brief."}
    messages = [developer, "Hi", developer, *thread("S")]
    assert roles(messages, system_after=("user", "system")) == "DUDS"


def test_each_turn_knows_its_place_in_the_callers_list_and_each_result_its_call():
    messages = [*thread("S A"), reply(""), *thread("A[a,b] T(b) T(a) U S A S")]
    rules = {"starts_with_user": True, "reply_after_results": True, "system_after": ("user",)}
    found = turns(messages, **rules)
    assert [turn.index for turn in found] == [0, 1, 1, 3, 4, 5, 6, 6, 7, 8, 9]
    assert [turn.call for turn in found if turn.role == "tool"] == [call("b"), call("a")]
    assert found[1].message == {"role": "user", "content": "(empty)"}
    assert found[6].message == reply("OK")


@pytest.mark.parametrize(
    ("content", "marked"),
    [
        ("Be brief.", "[SYSTEM]: Be brief."),
        ([text("One."), text("Two.")], [text("[SYSTEM]: One."), text("Two.")]),
        ([GIF], [text("[SYSTEM]: "), GIF]),
        (" ", None),
        ([text(" ")], None),
    ],
)
def test_a_system_message_with_no_place_becomes_marked_user_text_unless_blank(content, marked):
    late = sent(["Hi", {"role": "system", "content": content}], system_after=())[1:]
    assert late == ([{"role": "user", "content": marked}] if marked else [])


def test_repeated_and_illegal_ids_get_distinct_legal_ones_on_both_sides():
    messages = thread("U" + " A[good,b:1] T(good) T(b:1)" * 3)
    found = sent(messages, id_pattern=r"[^\W_]{4}", made_id_length=4)
    ids = [one["id"] for message in found for one in message.get("tool_calls", ())]
    assert ids[0] == "good" and len(set(ids)) == 6
    assert all(re.fullmatch(r"[^\W_]{4}", one) for one in ids)
    assert [message["tool_call_id"] for message in found if message["role"] == "tool"] == ids


def test_a_custom_call_is_kept_refused_or_made_a_function_call():
    messages = ["Hi", calling(call(), CUSTOM), result("a"), result("c")]
    assert sent(messages, takes_custom_tools=True)[1] == messages[1]
    assert refused_at(sent, messages) == "$[1].tool_calls[1]"
    made = sent(messages, on_loss="drop")[1]["tool_calls"][1]
    arguments = made["function"]["arguments"]
    assert made == call("c", "sql", arguments) and json.loads(arguments) == {"input": "SELECT 1"}


def test_each_legacy_call_becomes_a_call_and_its_result():
    messages = ["Hi", LEGACY_CALL, LEGACY_RESULT, LEGACY_CALL, {**LEGACY_RESULT, "content": None}]
    assert sent(messages, takes_legacy_calls=True)[1:] == messages[1:]
    _, first, answer, second, no_answer = sent(messages)
    assert (first, answer) == (
        calling(call(answer["tool_call_id"], arguments={"a": 1})),
        result(first["tool_calls"][0]["id"], "ok"),
    )
    assert no_answer == result(second["tool_calls"][0]["id"], "")
    assert answer["tool_call_id"] != no_answer["tool_call_id"]
    assert sent([reply("Hi", function_call=None)]) == [reply("Hi")]


@pytest.mark.parametrize(
    "rest",
    [
        [LEGACY_RESULT],
        [LEGACY_CALL],
        [LEGACY_CALL, "Hello?"],
        [{**LEGACY_CALL, "role": "user", "content": "Hi"}, LEGACY_RESULT],
    ],
)
def test_half_of_a_legacy_pair_is_refused_at_its_place(rest):
    assert refused_at(sent, ["Hi", reply(""), *rest]) == "$[2]"


@pytest.mark.parametrize("shorthand", ["U A[a]", "U A[a] U", "U T(a)"])
def test_half_of_a_pair_is_refused_at_its_place(shorthand):
    assert refused_at(sent, thread(shorthand)) == "$[1]"


def test_a_spoken_reply_gives_way_to_its_words():
    audio = {"id": "a1", "transcript": "Spoken."}
    assert sent([reply(audio=audio)]) == [reply("Spoken.")]
    assert sent([reply("Written.", audio=audio)]) == [reply("Written.")]
    assert sent([reply(audio=audio)], reply_media=("audio",)) == [reply(audio=audio)]


@pytest.mark.parametrize(
    ("message", "path", "left"),
    [
        (reply(audio={"id": "a1"}), "audio", []),
        (reply(audio={"id": "a1", "transcript": ""}), "audio", []),
        (reply(audio={"id": "a1", "transcript": 7}), "audio", []),
        (reply(images=[GIF]), "images", []),
        (reply("See.", images=[GIF]), "images", [reply("See.")]),
        (
            {"role": "user", "content": "See.", "images": ["photo.png"]},
            "images",
            [{"role": "user", "content": "See."}],
        ),
    ],
)
def test_media_that_cannot_be_sent_are_refused_at_their_path_or_dropped(message, path, left):
    assert refused_at(sent, ["Hi", message]) == f"$[1].{path}"
    assert sent(["Hi", message], on_loss="drop")[1:] == left


def test_a_reply_with_only_a_refusal_or_allowed_images_is_sent():
    for message in (reply(refusal="No."), reply(images=[GIF])):
        assert sent([message], reply_media=("images",)) == [message]


def test_an_image_that_gemini_made_goes_back_to_gemini_alone():
    parts = [{"text": "Here."}, {"inlineData": {"mimeType": "image/gif", "data": "R0lGODlh"}}]
    made = gemini.from_response({"candidates": [{"content": {"role": "model", "parts": parts}}]})
    message = {**made["choices"][0]["message"], "name": "painter"}
    assert gemini.to_request(["Draw.", message])["contents"][1]["parts"] == parts
    assert refused_at(sent, ["Draw.", message]) == "$[1].provider_data.layout[1]"


def test_a_reply_of_native_blocks_alone_goes_to_its_own_provider_alone():
    block = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    paused = anthropic.from_response({"content": [block], "stop_reason": "pause_turn"})
    messages = ["Hi", {**paused["choices"][0]["message"], "name": "bot"}]
    assert anthropic.to_request(messages)["messages"][1]["content"] == [block]
    assert roles(messages) == "U"


def test_a_thread_that_another_server_holds_is_refused_or_sent_without_its_results():
    items = [
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
        {"role": "user", "content": "Go on."},
    ]
    held = responses.from_request({"previous_response_id": "r1", "input": items})["messages"]
    assert refused_at(sent, held) == refused_at(sent, held[:1]) == "$[0]"
    assert [one["content"] for one in sent(held, on_loss="drop")] == ["Go on."]
    alone = responses.from_request({"previous_response_id": "r1", "input": items[1:]})["messages"]
    assert refused_at(sent, alone) == "$[0]"


def test_another_providers_compaction_is_refused_only_in_place_of_the_earlier_turns():
    compacted = anthropic.from_response(
        {"content": [{"type": "compaction", "content": "So far."}, text("OK")]}
    )
    assert roles(["Hi", compacted, "More"]) == "UAU"
    assert refused_at(sent, [compacted, "More"]) == "$[0]"
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    assert roles([anthropic.from_response({"content": [thinking, text("OK")]}), "More"]) == "AU"


@pytest.mark.parametrize(
    ("after", "expected"), [("", "UATTU"), ("U", "UATTUU"), ("A", "UATTUA"), ("S", "UATTUS")]
)
def test_media_that_no_result_can_hold_follow_the_last_result(after, expected):
    results = [result("a", [GIF]), result("b", [text("Two."), GIF])]
    messages = ["Hi", calling(call("a"), call("b")), *results, *thread(after)]
    rules = {"fits_in_result": lambda part, result: False}
    assert roles(messages, **rules) == expected
    first, second, moved = turns(messages, **rules)[2:5]
    assert "next user message" in first.message["content"][0]["text"]
    assert second.message == result("b", [text("Two.")])
    assert moved.message["content"] == [text("From call a:"), GIF, text("From call b:"), GIF]
    assert moved.index == 2
    assert sent(messages)[2:4] == results


def test_a_part_is_refused_at_the_place_that_it_was_moved_from():
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    messages = ["Hi", calling(call()), result("a", [text("One."), GIF, sound])]
    assert refused_at(chat.to_request, messages, server="groq") == "$[2].content[2]"


def test_words_that_shared_a_message_with_results_return_to_it():
    used = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    native = [
        {"role": "user", "content": [text("Hi")]},
        {"role": "assistant", "content": [used]},
        {"role": "user", "content": [answer, text("Go on.")]},
    ]
    messages = anthropic.from_request({"messages": native})["messages"]
    assert anthropic.to_request(messages)["messages"] == native


def test_bedrock_gets_a_reply_after_results_unless_the_words_came_with_them():
    converse = bedrock.to_request(thread("U A[a] T(a) U"))["messages"]
    question, used, answer, between, words = converse
    assert between == {"role": "assistant", "content": [{"text": "OK"}]}
    native = [question, used, {"role": "user", "content": answer["content"] + words["content"]}]
    messages = bedrock.from_request({"messages": native})["messages"]
    assert bedrock.to_request(messages)["messages"] == native


def test_an_illegal_name_becomes_the_same_legal_one_in_every_call():
    step = [calling(call("a", "fs.read")), result()]
    first, second = (one["tool_calls"][0]["function"] for one in sent(step * 2)[::2])
    assert first == second and re.fullmatch(r"fs_read\w*", first["name"])


def test_a_part_that_stays_in_a_result_is_refused_at_its_own_place():
    def write(request):
        request.parts(request.turns[1].results[0], lambda part: None)

    toy = Format("toy", write, dict, Rules(fits_in_result=lambda part, result: False))
    messages = ["Hi", calling(call()), result("a", [GIF, text("One.")])]
    assert refused_at(toy.to_request, messages) == "$[2].content[1]"


def test_each_result_of_a_call_that_another_server_holds_is_refused():
    items = [{"type": "function_call_output", "call_id": one, "output": "ok"} for one in "ab"]
    held = responses.from_request({"previous_response_id": "r1", "input": items})["messages"]
    assert refused_at(sent, [*held[1:], "Go on."]) == "$[0]"
