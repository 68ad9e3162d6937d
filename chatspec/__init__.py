"""Types, tool schemas and message threads for LLM APIs, with no network code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chatspec import ui as ui
    from chatspec.agent import (
        Agent,
        Event,
        Run,
        Voting,
        arun_task,
        merge_streams,
        render_prompt,
        run_task,
    )
    from chatspec.errors import (
        BudgetError,
        ChatSpecError,
        ConflictError,
        ConversionError,
        MessageError,
        OutputError,
        RefusalError,
        SchemaError,
        StoreError,
        StreamError,
        ToolCallError,
        ToolError,
        TruncatedError,
        TurnLimitError,
        UsageError,
        VotingError,
    )
    from chatspec.messages import (
        audio_part,
        dump_messages,
        file_part,
        image_part,
        load_messages,
        pack_messages,
        read_dataset,
        read_messages,
        write_dataset,
        write_messages,
    )
    from chatspec.models import (
        AssistantMessage,
        AssistantMessageStream,
        DeveloperMessage,
        FormattedAssistantMessage,
        MediaPart,
        Message,
        ReasoningPart,
        SystemMessage,
        TextPart,
        ToolCall,
        ToolMessage,
        ToolPart,
        UserMessage,
        unpack_messages,
    )
    from chatspec.providers._estimate import estimate_tokens
    from chatspec.schema import CallInfo, Injected
    from chatspec.state import MemoryStore, Record, SQLStore, State, Store
    from chatspec.stream import Delta, StreamAccumulator, accumulate, iter_sse
    from chatspec.thread import Problem, check_messages, repair_messages, trim_messages
    from chatspec.tools import (
        Tool,
        Toolbox,
        ToolContent,
        ToolInterface,
        convert_to_response_format,
        convert_to_tool,
        convert_to_tools,
        inject_types,
        parse_partial,
        parse_response,
        tool,
    )

# Each name is imported on first use, so that a program pays only for the layers that it needs.
# Type checkers cannot read this table, so a new name also goes in the imports and in `__all__`.
_LAYERS = {
    "errors": (
        "BudgetError ChatSpecError ConflictError ConversionError MessageError OutputError "
        "RefusalError SchemaError StoreError StreamError ToolCallError ToolError TruncatedError "
        "TurnLimitError UsageError VotingError "
    ),
    "messages": (
        "audio_part dump_messages file_part image_part load_messages pack_messages read_dataset "
        "read_messages write_dataset write_messages "
    ),
    "schema": "CallInfo Injected",
    "tools": (
        "Tool ToolContent ToolInterface Toolbox convert_to_response_format convert_to_tool "
        "convert_to_tools inject_types parse_partial parse_response tool "
    ),
    "thread": "Problem check_messages repair_messages trim_messages",
    "stream": "Delta StreamAccumulator accumulate iter_sse",
    "models": (
        "AssistantMessage AssistantMessageStream DeveloperMessage FormattedAssistantMessage "
        "MediaPart Message ReasoningPart SystemMessage TextPart ToolCall ToolMessage ToolPart "
        "UserMessage unpack_messages "
    ),
    "providers._estimate": "estimate_tokens",
    "state": "MemoryStore Record SQLStore State Store",
    "agent": "Agent Event Run Voting arun_task merge_streams render_prompt run_task",
}
_HOMES = {name: layer for layer, names in _LAYERS.items() for name in names.split()}

__all__ = [
    "Agent",
    "AssistantMessage",
    "AssistantMessageStream",
    "BudgetError",
    "CallInfo",
    "ChatSpecError",
    "ConflictError",
    "ConversionError",
    "Delta",
    "DeveloperMessage",
    "Event",
    "FormattedAssistantMessage",
    "Injected",
    "MediaPart",
    "MemoryStore",
    "Message",
    "MessageError",
    "OutputError",
    "Problem",
    "ReasoningPart",
    "Record",
    "RefusalError",
    "Run",
    "SQLStore",
    "SchemaError",
    "State",
    "Store",
    "StoreError",
    "StreamAccumulator",
    "StreamError",
    "SystemMessage",
    "TextPart",
    "Tool",
    "ToolCall",
    "ToolCallError",
    "ToolContent",
    "ToolError",
    "ToolInterface",
    "ToolMessage",
    "ToolPart",
    "Toolbox",
    "TruncatedError",
    "TurnLimitError",
    "UsageError",
    "UserMessage",
    "Voting",
    "VotingError",
    "accumulate",
    "arun_task",
    "audio_part",
    "check_messages",
    "convert_to_response_format",
    "convert_to_tool",
    "convert_to_tools",
    "dump_messages",
    "estimate_tokens",
    "file_part",
    "image_part",
    "inject_types",
    "iter_sse",
    "load_messages",
    "merge_streams",
    "pack_messages",
    "parse_partial",
    "parse_response",
    "read_dataset",
    "read_messages",
    "render_prompt",
    "repair_messages",
    "run_task",
    "tool",
    "trim_messages",
    "unpack_messages",
    "write_dataset",
    "write_messages",
]

if not TYPE_CHECKING:  # Hidden, or type checkers would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in ("providers", "testing", "types", "ui", *_LAYERS):
            return import_module(f"chatspec.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'chatspec' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"chatspec.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted(__all__)
