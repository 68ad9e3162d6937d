"""Settings, documents, ids and received messages, at their limits."""

import copy
import json
from datetime import datetime, timezone
from uuid import UUID

import pytest

from chatspec import (
    Agent,
    ConflictError,
    MemoryStore,
    MessageError,
    State,
    Tool,
    UsageError,
    image_part,
    ui,
)
from chatspec.cli import main
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline, thread


def document(shorthand="U"):
    return json.loads(State(thread(shorthand)).to_json())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("id", None),
        ("id", "a:b"),
        ("id", 7),
        ("kind", None),
        ("kind", "poll"),
        ("kind", "answer"),
        ("created", -1),
        ("created", 1.5),
        ("created", 253_402_300_800_000_000),
        ("call", "no index"),
        ("call", 7),
        ("usage", 7),
    ],
)
def test_a_damaged_entry_is_refused_at_its_path(key, value):
    damaged = document("U U")
    damaged["log"][1] = {k: v for k, v in (damaged["log"][1] | {key: value}).items() if v}
    with pytest.raises(MessageError) as caught:
        State.from_json(json.dumps(damaged))
    assert caught.value.path == f"$.log[1].{key}"


@pytest.mark.parametrize(
    ("created", "time"), [(0, datetime(1970, 1, 1)), (253_402_300_799_999_999, datetime.max)]
)
def test_any_time_from_1970_can_be_read(created, time):
    saved = document()
    saved["log"][0]["created"] = created
    [record] = State.from_json(json.dumps(saved)).records
    assert record.created_at == time.replace(tzinfo=timezone.utc)


def test_every_entry_of_a_document_has_its_time_and_no_worker():
    state = State(thread("U A[a]"))
    state.run_tools([Tool(lambda: 1, name="f")])
    log = json.loads(state.to_json())["log"]
    assert [entry["kind"] for entry in log] == ["user", "reply", "claim", "result"]
    assert all(entry["created"] > 0 and "holder" not in entry for entry in log)


@pytest.mark.parametrize(
    ("shorthand", "indexes", "started"),
    [
        ("", [0], []),
        ("U A[a,b]", [0], ["a"]),
        ("U A[a,b]", [-1], []),
        ("U A[a,b] T(a)", [1], ["b"]),
    ],
)
def test_a_version_1_document_says_which_calls_had_started(shorthand, indexes, started):
    old = {"format": "chatspec.state", "version": 1, "messages": thread(shorthand)}
    state = State.from_json(json.dumps(old | {"started_calls": indexes}))
    again = State.from_json(state.to_json())
    assert [one["id"] for one in again.started_tool_calls] == started


@pytest.mark.parametrize("key", ["system", "identification_context", "metadata"])
def test_a_setting_of_the_wrong_type_is_refused_by_its_name(key):
    with pytest.raises(MessageError) as caught:
        setattr(state := State(), key, 7)
    assert caught.value.path == f"$.{key}" and not getattr(state, key)


def test_an_identity_is_rendered_with_json_for_what_is_no_text():
    state = State(name="bot")
    state.identification_context["skills"] = ["sums", None]
    [message] = state.messages
    assert message["content"] == 'Your identity:\nname: bot\nskills: ["sums",null]'


def test_opening_a_thread_as_it_is_does_not_count_as_writing_it(store):
    for thread_id in ("old", "new", "old"):
        state = State(store=store, thread_id=thread_id, system="Be brief.")
    state.metadata.update({})
    State(store=store, thread_id="unused").clear()
    assert store.threads(order="recent") == ["new", "old"]


def test_a_change_in_place_returns_what_it_would_on_plain_data():
    state = State()
    state.metadata = {"tags": [3, 1], "old": 1}
    tags = state.metadata["tags"]
    same = tags
    same += [2]
    tags.sort(reverse=True)
    state.metadata.setdefault("seen", []).append("x")
    assert same is tags and (state.metadata.pop("old"), tags.pop()) == (1, 1)
    copy.deepcopy(state.metadata)["tags"].clear()
    assert state.metadata == {"tags": [3, 2], "seen": ["x"]}


@pytest.mark.parametrize("replacement", [{}, {"a": 7}, {"a": {"b": {}}}])
def test_a_change_to_a_part_that_has_gone_is_a_conflict(replacement):
    state = State()
    state.metadata = {"a": {"b": []}}
    part = state.metadata["a"]["b"]
    state.metadata = replacement
    with pytest.raises(ConflictError, match="metadata"):
        part.append(1)
    assert state.metadata == replacement


@pytest.mark.parametrize("thread_id", [7, UUID(int=7), "x" * 500])
def test_a_thread_id_is_kept_as_its_text(store, thread_id):
    State("Hi", store=store, thread_id=thread_id)
    assert store.threads(prefix=str(thread_id)) == [str(thread_id)]
    assert store.threads(limit=0) == []


@pytest.mark.parametrize("thread_id", ["", "x" * 501, "a\0", "\ud83d", True, 1.5, b"a"])
def test_an_id_that_a_store_might_change_is_refused(thread_id):
    with pytest.raises(UsageError, match="thread_id"):
        State(thread_id=thread_id)


def test_a_fork_is_a_thread_of_the_store_only_if_you_named_that():
    private, shared = State("Hi"), State("Hi", store=MemoryStore())
    private.fork("copy"), shared.fork("copy")
    assert (private.threads(), shared.threads()) == (["default"], ["copy", "default"])


def test_a_received_message_keeps_its_words_and_media_alone():
    state, gif = State(), image_part(b"GIF89a")
    for message in (
        {"role": "assistant", "content": None, "refusal": "No."},
        calling(call(), content="Wait."),
        {"role": "user", "content": [gif, {"type": "note"}]},
        "",
    ):
        State().send_message_to(state, message)
    mark = "[EXTERNAL from unknown]: "
    assert [message["content"] for message in state.messages] == [
        mark + "No.",
        mark + "Wait.",
        [{"type": "text", "text": mark}, gif],
        mark,
    ]
    with pytest.raises(MessageError, match="only tool calls"):
        state.receive_message_from(State(), calling(call()))


@pytest.mark.parametrize(
    ("shorthand", "left"),
    [("S", "S"), ("S A A", "S"), ("U A U T(x)", "U A"), ("U A U A[a] U T(a)", "U A"), ("", "")],
)
def test_undo_on_an_odd_thread(shorthand, left):
    state = State(thread(shorthand))
    removed = state.undo()
    assert outline(state.messages) == left and state.messages + removed == thread(shorthand)


def post(page_id, **keys):
    parts = [{"type": "text", "text": "Hi"}]
    return {"messages": [{"id": page_id, "role": "user", "parts": parts}], **keys}


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (post("m1", trigger="regenerate-message"), "U"),
        (post("m2", trigger="regenerate-message"), "U A[a] T(a) A U"),
        (post("m3", trigger="regenerate-message"), "U A[a] T(a) A U U"),
        (post("m1", messageId="m1"), ""),
        (post("m3", messageId="m3"), "U A[a] T(a) A U"),
        (post("m3"), "U A[a] T(a) A U U A"),
    ],
)
def test_a_pages_id_finds_its_own_turn_among_turns_with_the_same_words(body, left):
    model = ScriptedModel([calling(call()), "One.", "Three."])
    agent, state = Agent(model, tools=[Tool(lambda: 1, name="f")]), State()
    agent.run(ui.receive(post("m1"), state), state=state)
    state.add_message(ui.receive(post("m2"), state))
    agent.run(ui.receive(post("m3"), state), state=state)
    is_edit = "messageId" in body
    assert (ui.receive(body, state) is not None) == is_edit
    assert outline(state.messages) == left


def test_a_reply_is_regenerated_by_its_record_id():
    state = State(thread("U A U A"))
    body = post("new", trigger="regenerate-message", messageId=state.records[1].id)
    assert ui.receive(body, state) is None and outline(state.messages) == "U"


def test_a_state_in_memory_can_be_used_in_a_with_block():
    with State("Hi") as state:
        assert "MemoryStore" in repr(state)
    assert len(state) == 1


@pytest.mark.parametrize("indexes", [0, ["0"]])
def test_a_version_1_document_with_bad_started_calls_is_refused(indexes):
    old = {"format": "chatspec.state", "version": 1, "messages": thread("U A[a]")}
    with pytest.raises(MessageError, match="started_calls"):
        State.from_json(json.dumps(old | {"started_calls": indexes}))


def test_in_version_1_a_system_message_left_a_call_interrupted():
    old = {"format": "chatspec.state", "version": 1, "messages": thread("U A[a] S")}
    assert State.from_json(json.dumps(old)).run_tools([Tool(lambda: 1, name="f")]) == []


def test_a_command_reads_a_late_result_beside_its_call(tmp_path, capsys):
    with State.open(path := tmp_path / "s.db") as state:
        state.add_messages(thread("U A[a]"))
        state.run_tools([Tool(lambda: state.add_message("Meanwhile") or "Late.", name="f")])
    main(["show", str(path)])
    shown = capsys.readouterr().out
    assert shown.index("Late.") < shown.index("Meanwhile")


@pytest.mark.parametrize(("position", "index"), [(0, 0), (1, 0), (2, 1)])
def test_only_a_result_may_name_a_call_and_only_one_that_its_reply_made(position, index):
    damaged = document("U A[a] T(a)")
    damaged["log"][position]["call"] = f"{damaged['log'][1]['id']}:{index}"
    with pytest.raises(MessageError) as caught:
        State.from_json(json.dumps(damaged))
    assert caught.value.path == f"$.log[{position}].call"
