"""Mutated inputs may raise nothing but a `ChatSpecError`, and must not take long.

CHATSPEC_FUZZ_SECONDS runs each target for that long on a new seed, and prints its total.
"""

import copy
import json
import os
import random
import time
import warnings

import pytest

import chatspec
from chatspec import providers
from chatspec.providers._names import NAMES, by_name
from chatspec.testing import ScriptedModel
from tests.build import call, calling, chunk, result
from tests.messages.test_pack import ODD
from tests.providers import samples
from tests.providers.test_conversion import AUDIO, IMAGE, NAMED, PDF, answered, user
from tests.schema.test_conversion import Keys, Model, Pet, taking
from tests.schema.test_dialects import Node
from tests.stream.test_sse import STREAM

VALUES = [
    None,
    True,
    0,
    -1,
    10**12,
    1.5,
    "",
    "x",
    "\ud83d",
    "#",
    "{",
    [],
    {},
    [None],
    [[]],
    [{}],
    ["x"],
    {"type": "text"},
]
KEYS = ["type", "role", "content", "index", "id", "error", "$ref", "allOf", "provider_data", "text"]
TOOLS = chatspec.convert_to_tools([Node, Keys, Model, taking(Pet | tuple[int, str])])
HISTORY = [user(IMAGE, PDF), *(one for name in samples.REPLIES for one in answered(name))]
QUIRKS = [
    chunk({"content": [{"type": "thinking", "thinking": [{"text": "a"}]}], "audio": {"data": "a"}}),
    chunk(
        {
            "reasoning_details": [{"type": "reasoning.text", "text": "a"}],
            "function_call": {"name": "f"},
        }
    ),
]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def mutated(seed, rng):
    holder = [copy.deepcopy(seed)]
    for _ in range(rng.randint(1, 3)):
        spots = list(places(holder))
        (parent, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        value = copy.deepcopy(rng.choice([rng.choice(VALUES), other[other_key]]))
        action = rng.random()
        if action < 0.2 and parent is not holder:
            del parent[key]
        elif action < 0.45 and isinstance(parent, dict):
            parent[rng.choice([*KEYS, str(other_key)])] = value
        else:
            parent[key] = value
    return holder[0]


def mutated_bytes(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 20])] = rng.choice(
            [b"", b"\n", b"\r", b"\0", b"[" * 300, b"\\ud83d", rng.randbytes(2)]
        )
    return bytes(data)


def attempt(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except chatspec.ChatSpecError:
        return None


def use_everywhere(found):
    """Whatever one reader accepts, the rest of the library must cope with."""
    for name in NAMES if found else ():
        for on_loss in ("raise", "drop"):
            json.dumps(attempt(by_name(name).to_request, **found, on_loss=on_loss))
    for server in ("mistral", "gemini", "deepseek") if found else ():
        attempt(providers.chat.to_request, **found, on_loss="drop", server=server)
    if state := found and attempt(chatspec.State, found["messages"]):
        attempt(state.window, max_tokens=200, shorten=True)
        assert all(isinstance(one.parts, list) for one in chatspec.unpack_messages(state))


def event_streams(rng, folder, recorded):
    data = mutated_bytes(
        rng.choice([STREAM, *(one["sse"][:2000] for one in recorded("chat-streams"))]).encode(), rng
    )
    step = rng.randint(1, 50)
    attempt(list, chatspec.iter_sse(data[at : at + step] for at in range(0, len(data), step)))


def json_lines(rng, folder, recorded):
    lines = "\n".join(map(json.dumps, rng.choice([ODD, [{"messages": ODD}] * 2])))
    (path := folder / "f.jsonl").write_bytes(
        mutated_bytes(lines.encode(rng.choice(["utf-8", "utf-16"])), rng)
    )
    errors = rng.choice(["raise", "skip"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        attempt(chatspec.read_messages, path, errors=errors)
        attempt(list, chatspec.read_dataset(path, errors=errors))


def accumulator(rng, folder, recorded):
    name = rng.choice(NAMES)
    if name == "chat":
        events = [*ScriptedModel([samples.chat()])(messages="-", stream=True), *QUIRKS]
    else:
        events = list(samples.EVENTS[name](samples.REPLIES[name]()))
    events = mutated(events, rng)
    completion = attempt(lambda: chatspec.accumulate(by_name(name).to_chunks(events)))
    for action in (
        chatspec.StreamAccumulator().feed,
        lambda _: list(by_name(name).to_chunks(events)),
    ):
        attempt(action, events[0] if isinstance(events, list) and events else events)
    use_everywhere(completion and {"messages": ["Hi", completion]})


def requests(rng, folder, recorded):
    module = by_name(name := rng.choice(NAMES))
    if (records := recorded(f"{name}-exchanges")) and rng.random() < 0.7:
        body = rng.choice(records)["request"]
    else:
        history = [*HISTORY, user(AUDIO), calling(call()), result("a", [IMAGE])]
        body = module.to_request(
            history, tools=TOOLS[:1], tool_choice=NAMED, response_format=int, on_loss="drop"
        )
    use_everywhere(attempt(module.from_request, mutated(body, rng)))


def responses(rng, folder, recorded):
    name = rng.choice(NAMES)
    built = (
        ScriptedModel([samples.chat()])(messages="-") if name == "chat" else samples.REPLIES[name]()
    )
    records = recorded(f"{name}-exchanges")
    reply = rng.choice(records)["response"] if records and rng.random() < 0.7 else built
    completion = attempt(by_name(name).from_response, mutated(reply, rng))
    use_everywhere(completion and {"messages": ["Hi", completion]})


def histories(rng, folder, recorded):
    use_everywhere({"messages": mutated(rng.choice([HISTORY, ODD]), rng)})


def schemas(rng, folder, recorded):
    definition = mutated(rng.choice(TOOLS), rng)
    if made := attempt(chatspec.Tool.from_definition, definition, dict, strict=rng.random() < 0.5):
        attempt(
            made.call,
            {"value": {"kind": "cat", "lives": None}, "children": [{"kind": None}], "day": None},
        )
        for name in NAMES:
            attempt(by_name(name).to_request, "Hi", tools=[made])


@pytest.mark.parametrize(
    "target", [event_streams, json_lines, accumulator, requests, responses, histories, schemas]
)
def test_only_our_errors_come_out(target, tmp_path, request):
    seconds, loaded = float(os.environ.get("CHATSPEC_FUZZ_SECONDS", 0)), {}

    def recorded(name):
        if name not in loaded:
            has_corpus = seconds and os.environ.get("CHATSPEC_CORPUS")
            loaded[name] = request.getfixturevalue("corpus")(name) if has_corpus else []
        return loaded[name]

    first = seed = random.randrange(2**40) if seconds else 0
    deadline, slowest = time.monotonic() + seconds, 0
    while (started := time.monotonic()) < deadline or seed < first + 250:
        try:
            target(random.Random(seed := seed + 1), tmp_path, recorded)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        slowest = max(slowest, time.monotonic() - started)
    print(f"{target.__name__}: {seed - first:,} inputs, the slowest in {slowest:.2f} s")
