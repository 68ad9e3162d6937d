"""Serializers, files, `State` in memory and the command."""

import contextlib
import io
import json
import tempfile
from functools import partial
from pathlib import Path

from langchain_core import messages as chain
from langchain_core.chat_history import InMemoryChatMessageHistory
from openai.types.chat import ChatCompletionMessage
from pydantic_ai.messages import ModelMessagesTypeAdapter as Adapter

import chatspec
from benchmarks import data
from benchmarks.harness import Job
from chatspec.cli import main


def serializer_jobs(label, messages, is_main=False):
    """Each side starts from its own text, data or objects. Peers have no form but objects."""
    text, models = json.dumps(messages, ensure_ascii=False), chatspec.unpack_messages(messages)
    chained, ai = chain.convert_to_messages(messages), data.for_pydantic_ai(messages)
    chained_text = json.dumps(chain.messages_to_dict(chained), ensure_ascii=False)
    ai_text, ai_data = Adapter.dump_json(ai), Adapter.dump_python(ai)
    loaders = {
        "langchain": lambda: chain.messages_from_dict(json.loads(chained_text)),
        "pydantic-ai": lambda: Adapter.validate_json(ai_text),
    }
    dumpers = {
        "langchain": lambda: json.dumps(chain.messages_to_dict(chained)),
        "pydantic-ai": lambda: Adapter.dump_json(ai),
    }
    unpackers = {
        "langchain": lambda: chain.convert_to_messages(messages),
        "pydantic-ai": lambda: Adapter.validate_python(ai_data),
    }
    packers = {
        "langchain": lambda: chain.convert_to_openai_messages(chained),
        "pydantic-ai": lambda: Adapter.dump_python(ai),
    }
    job = partial(Job, items=len(messages))

    yield job(
        f"Load {label} to models, each from its own format",
        lambda: chatspec.unpack_messages(chatspec.load_messages(text)),
        loaders,
        headline=is_main,
    )
    yield job(
        f"Load {label} to dicts; peers also build objects",
        lambda: chatspec.load_messages(text),
        loaders,
        floor=("json", lambda: json.loads(text)),
        target=5 if is_main else 2,
    )
    yield job(
        f"Dump {label} from models, each to its own format",
        lambda: chatspec.dump_messages(models),
        dumpers,
    )
    yield job(
        f"Dump {label} from dicts; peers dump objects",
        lambda: chatspec.dump_messages(messages),
        dumpers,
        floor=("json", lambda: json.dumps(messages)),
    )
    yield job(
        f"Unpack {label} (LangChain also parses arguments)",
        lambda: chatspec.unpack_messages(messages),
        unpackers,
        target=3 if is_main else 2,
        headline=is_main,
    )
    yield job(f"Pack {label} from models", lambda: chatspec.pack_messages(models), packers)
    if is_main:
        name = f"Pack {label} from dicts; peers convert objects"
        yield job(name, lambda: chatspec.pack_messages(messages), packers)


def state_jobs(size):
    messages = data.history(size)
    state, chained = chatspec.State(messages), chain.convert_to_messages(messages)

    def add_ours():
        state = chatspec.State()
        for message in messages:
            state.add_message(message)

    def add_theirs():
        history = InMemoryChatMessageHistory()
        for message in messages:
            history.add_messages(chain.convert_to_messages([message]))

    yield Job(f"State.add_message, {size:,} times", add_ours, {"langchain": add_theirs}, items=size)
    peers = {"langchain": lambda: chain.convert_to_openai_messages(chained)}
    yield Job(f"State.messages, {size:,} messages", lambda: state.messages, peers, items=size)


def file_jobs(folder, size):
    messages, path, dataset = data.history(size), folder / "h.jsonl", folder / "d.jsonl"
    chatspec.write_messages(path, messages)
    turns = [messages[start : start + 4] for start in range(0, size - 3, 4)]
    chatspec.write_dataset(dataset, turns)

    def command(*arguments):
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(arguments) == 0

    def floor(file):
        return "json", lambda: [json.loads(line) for line in file.read_bytes().splitlines()]

    for name, ours, bare in (
        ("write_messages", lambda: chatspec.write_messages(path, messages), None),
        ("read_messages", lambda: chatspec.read_messages(path), floor(path)),
        ("write_dataset", lambda: chatspec.write_dataset(dataset, turns), None),
        ("read_dataset", lambda: sum(1 for _ in chatspec.read_dataset(dataset)), floor(dataset)),
        ("`chatspec check`", lambda: command("check", str(dataset)), floor(dataset)),
        ("`chatspec show`", lambda: command("show", str(path)), None),
        ("`chatspec convert`", lambda: command("convert", str(path), "--to", "anthropic"), None),
    ):
        yield Job(f"{name}, {size:,} messages", ours, floor=bare, items=size)


def jobs():
    yield from serializer_jobs("1,000 realistic messages", data.realistic(1000), is_main=True)
    for label, messages, *_ in data.histories():
        yield from serializer_jobs(label, messages)
    recorded = [
        {"content": None} | one
        for record in data.corpus("chat-exchanges")
        for one in record["request"]["messages"]
    ]
    if recorded:
        yield Job(
            f"Unpack the corpus, {len(recorded)} messages",
            lambda: chatspec.unpack_messages(recorded),
            {"langchain": lambda: chain.convert_to_messages(recorded)},
            items=len(recorded),
        )
    replies = [
        ChatCompletionMessage(**one) for one in data.history(2000) if one["role"] == "assistant"
    ]
    yield Job(
        "Pack 1,000 SDK messages (the SDK's to_dict checks nothing)",
        lambda: chatspec.pack_messages(replies),
        {"openai": lambda: [one.to_dict() for one in replies]},
        items=1000,
    )
    with tempfile.TemporaryDirectory() as folder:
        for size in data.SIZES:
            yield from state_jobs(size)
            yield from file_jobs(Path(folder), size)
