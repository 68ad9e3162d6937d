"""Conversion to each provider. LangChain starts from its own objects, which is its best case."""

import base64
import copy
import json
import random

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

CLAUDE = ChatAnthropic(model="claude-sonnet-4-5", api_key="unused")
GPT = ChatOpenAI(model="gpt-5", api_key="unused")
GPT_RESPONSES = ChatOpenAI(model="gpt-5", api_key="unused", use_responses_api=True)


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


def request_jobs(label, messages, is_main):
    state, size = chatspec.State(messages), len(messages)
    for name, peers in peers_for(messages).items():
        module, is_headline = by_name(name), is_main and name == "anthropic"
        yield Job(
            f"To {name}, {label}",
            lambda module=module: module.to_request(messages),
            peers,
            target=3 if is_main and name != "chat" else 2,
            items=size,
            headline=is_headline,
        )
        if is_headline:
            yield Job(
                f"State.to_request, {label}",
                lambda: state.to_request("anthropic"),
                peers,
                items=size,
            )
        if is_main:
            body = module.to_request(messages)
            yield Job(
                f"From {name}, {label}",
                lambda m=module, body=body: m.from_request(body),
                items=size,
            )


def thinking_job(size):
    """Every reply has signed thinking, which a `State` has bound to its request."""
    state, chained, rng = chatspec.State(), [], random.Random(size)
    for message in data.history(size):
        if message["role"] != "assistant":
            state.add_message(message)
            chained += convert_to_messages([message])
            continue
        signature = base64.b64encode(rng.randbytes(450)).decode()
        thought = " ".join(rng.choices(data.WORDS["text"], k=80))
        blocks = [{"type": "thinking", "thinking": thought, "signature": signature}]
        blocks += providers.anthropic.to_request(["-", message], on_loss="drop")["messages"][1][
            "content"
        ]
        state.to_request("anthropic")
        state.add_message(providers.anthropic.from_response({"content": blocks}))
        chained.append(AIMessage(blocks, tool_calls=convert_to_messages([message])[0].tool_calls))
    messages = state.messages
    assert json.dumps(providers.anthropic.to_request(messages)).count("signature") == size // 2
    return Job(
        f"To anthropic, {size:,} messages with signed thinking",
        lambda: providers.anthropic.to_request(messages),
        {"langchain": lambda: CLAUDE._get_request_payload(chained)},
        items=size,
        headline=True,
    )


def recorded_job(name):
    """The recorded Chat histories of three messages or more that every contender can convert."""
    ours, threads, peers = by_name(name).to_request, [], {}
    for record in data.corpus("chat-exchanges"):
        messages = record["request"]["messages"]
        if len(messages) < 3 or "http" in json.dumps(messages):  # LiteLLM would fetch a URL.
            continue
        try:
            calls = peers_for(copy.deepcopy(messages))[name]
            for call in (lambda messages=messages: ours(messages), *calls.values()):
                call()
        except Exception:
            continue
        threads.append(messages)
        for peer, call in calls.items():
            peers.setdefault(peer, []).append(call)
    return Job(
        f"To {name}, {len(threads)} recorded histories",
        lambda: [ours(messages) for messages in threads],
        {peer: lambda calls=calls: [call() for call in calls] for peer, calls in peers.items()},
        items=sum(map(len, threads)),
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
    for case in data.histories():
        yield from request_jobs(*case)
    yield thinking_job(200)
    for name in NAMES if data.corpus("chat-exchanges") else ():
        yield recorded_job(name)
    for name in NAMES:
        yield from corpus_jobs(name)
