"""Conversion to each provider.

Each side starts from what its users hold: LangChain from its own objects, and we and LiteLLM from
Chat dicts. We also validate, copy and repair the thread on each call, which neither peer does.
"""

import base64
import copy
import json
import logging
import random
from functools import partial

import litellm
from anthropic.types import Message
from langchain_anthropic import ChatAnthropic
from langchain_aws.chat_models.bedrock_converse import _messages_to_bedrock
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_google_genai.chat_models import _parse_chat_history
from langchain_openai import ChatOpenAI
from litellm.completion_extras.litellm_responses_transformation.transformation import (
    LiteLLMResponsesTransformationHandler,
)
from litellm.llms.vertex_ai.gemini.transformation import _gemini_convert_messages_with_history

import chatspec
from benchmarks import data
from benchmarks.harness import Job
from chatspec import providers
from chatspec.providers._names import NAMES, by_name

# It warns on every call about one recorded history, and would be charged for the printing.
logging.getLogger("langchain_google_genai").setLevel(logging.ERROR)

CLAUDE = ChatAnthropic(model="claude-sonnet-4-5", api_key="unused")
GPT = ChatOpenAI(model="gpt-5", api_key="unused")
GPT_RESPONSES = ChatOpenAI(model="gpt-5", api_key="unused", use_responses_api=True)
PEERS_SKIP = "peers skip validation and repair"


def peers_for(messages):
    chained = convert_to_messages(messages)
    bridge, claude = LiteLLMResponsesTransformationHandler(), litellm.AnthropicConfig()
    return {
        "anthropic": {
            "langchain": lambda: CLAUDE._get_request_payload(chained),
            "litellm": lambda: claude.transform_request(
                "claude-sonnet-4-5", list(messages), {}, {}, {}
            ),
        },
        "responses": {
            "langchain": lambda: GPT_RESPONSES._get_request_payload(chained),
            "litellm": lambda: bridge.convert_chat_completion_messages_to_responses_api(messages),
        },
        "gemini": {
            "langchain": lambda: _parse_chat_history(chained),
            "litellm": lambda: _gemini_convert_messages_with_history(messages, "gemini-2.5-flash"),
        },
        "bedrock": {"langchain": lambda: _messages_to_bedrock(chained)},
        "chat": {"langchain": lambda: GPT._get_request_payload(chained)},
    }


def request_jobs(label, messages, *, anthropic_target=2, is_headline=False):
    for name, peers in peers_for(copy.deepcopy(messages)).items():
        yield Job(
            f"To {name}, {label} ({PEERS_SKIP})",
            partial(by_name(name).to_request, messages),
            peers,
            target=anthropic_target if name == "anthropic" else 2,
            items=len(messages),
            headline=is_headline,
        )


def state_job(label, messages):
    return Job(
        f"State.to_request, {label} (peers skip reading a store, and repair)",
        partial(chatspec.State(messages).to_request, "anthropic"),
        peers_for(copy.deepcopy(messages))["anthropic"],
        items=len(messages),
    )


def reading_jobs(label, messages):
    for name in NAMES:
        format = by_name(name)
        read = partial(format.from_request, format.to_request(messages))
        yield Job(f"From {name}, {label}", read, items=len(messages))


def thinking_job(label, thread):
    """Every reply has signed thinking, which a `State` has bound to its request."""
    claude, rng = providers.anthropic, random.Random(len(thread))
    state, chained = chatspec.State(), []
    for message in thread:
        [converted] = convert_to_messages([message])
        if message["role"] != "assistant":
            state.add_message(message)
            chained.append(converted)
            continue
        signature = base64.b64encode(rng.randbytes(450)).decode()
        thinking = {"type": "thinking", "thinking": data.prose(rng, 30, 120)}
        said = claude.to_request(["-", message], on_loss="drop")["messages"][1]["content"]
        blocks = [{**thinking, "signature": signature}, *said]
        state.to_request("anthropic")
        state.add_message(claude.from_response({"content": blocks}))
        chained.append(AIMessage(blocks, tool_calls=converted.tool_calls))
    ours = partial(claude.to_request, state.messages)
    peer = partial(CLAUDE._get_request_payload, chained)
    replies = sum(message["role"] == "assistant" for message in thread)
    for convert in (ours, peer):
        assert json.dumps(convert()["messages"]).count('"signature"') == replies
    return Job(
        f"To anthropic, {label} with signed thinking "
        "(the peer skips validation, repair and the prefix check)",
        ours,
        {"langchain": peer},
        items=len(thread),
        headline=True,
    )


def recorded_job(name):
    """The recorded Chat histories of three messages or more that every contender can convert."""
    ours, threads, peers = by_name(name).to_request, [], {}
    candidates = 0
    for record in data.corpus("chat-exchanges"):
        messages = record["request"]["messages"]
        if len(messages) < 3:
            continue
        candidates += 1
        if "http" in json.dumps(messages):  # LiteLLM would fetch a URL.
            continue
        try:
            ours(messages)
        except chatspec.ConversionError:
            continue
        try:
            calls = peers_for(copy.deepcopy(messages))[name]
            for call in calls.values():
                call()
        except Exception:  # The peers refuse in many ways.
            continue
        threads.append(messages)
        for peer, call in calls.items():
            peers.setdefault(peer, []).append(call)
    return Job(
        f"To {name}, {len(threads)} of {candidates} recorded histories ({PEERS_SKIP})",
        lambda: [ours(messages) for messages in threads],
        {peer: lambda calls=calls: [call() for call in calls] for peer, calls in peers.items()},
        items=sum(map(len, threads)),
        headline=name == "anthropic",
    )


def corpus_jobs(name):
    module, records = by_name(name), data.corpus(f"{name}-exchanges")
    if not records:
        return
    yield Job(
        f"Round trip of the corpus's {name} requests",
        lambda: [module.to_request(**module.from_request(one["request"])) for one in records],
        items=len(records),
    )
    replies, peers = [one["response"] for one in records], {}
    if name == "anthropic":
        replies = [Message.construct(**one) for one in replies]
        peers = {"langchain": lambda: [CLAUDE._format_output(one) for one in replies]}
    ours = module.from_response
    yield Job(
        f"The corpus's {name} responses",
        lambda: [ours(one) for one in replies],
        peers,
        items=len(records),
    )


def jobs():
    realistic = "200 realistic messages", data.realistic(200)
    yield from request_jobs(*realistic, is_headline=True)
    yield thinking_job(*realistic)
    yield state_job(*realistic)
    yield from reading_jobs(*realistic)
    for label, messages, is_main in data.histories():
        yield from request_jobs(label, messages, anthropic_target=3 if is_main else 2)
    for name in NAMES if data.corpus("chat-exchanges") else ():
        yield recorded_job(name)
    for name in NAMES:
        yield from corpus_jobs(name)
