"""Print the headlines, the bill and the waits. Name groups, or pass --all, for every row."""

import argparse
import logging
import os
import platform
import re
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks import data, harness, report

# Before any peer is imported: these two would otherwise reach for the network.
os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
os.environ["LANGSMITH_TRACING"] = "false"

GROUPS = (
    "tools",
    "messages",
    "threads",
    "streams",
    "stores",
    "waits",
    "providers",
    "agent",
    "bill",
)
UNTIMED = ("bill", "waits")  # They have tables of their own.
PEERS = "pydantic openai anthropic langchain-core pydantic-ai-slim openai-agents litellm"
DOCS = Path(__file__).parent.parent / "docs"


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}")
    parser.add_argument("--all", action="store_true", help="every row of every group")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--large", action="store_true", help="add threads of 100,000 messages")
    parser.add_argument("--write", action="store_true", help="put the headlines in the docs")
    options = parser.parse_args()
    if set(options.groups) - set(GROUPS):
        parser.error(f"the groups are {', '.join(GROUPS)}")
    if options.write and (options.groups or options.all or options.only):
        parser.error("--write takes the headlines alone")
    return options


def jobs_of(group):
    """Yield a group's jobs, and its notes as text."""
    return import_module(f"benchmarks.{group}").jobs()


def machine():
    versions = ", ".join(f"{name} {version(name)}" for name in PEERS.split())
    hardware = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{hardware}, Python {platform.python_version()}; {versions}."


def print_group(group, pattern):
    print(f"\n### {group.capitalize()}")
    notes, has_table = [], False
    for job in jobs_of(group):
        if isinstance(job, str):
            notes.append(job)
        elif re.search(pattern, job.name):
            if not has_table:
                print(f"\n{report.head(report.DETAILS)}")
                has_table = True
            print(report.row(harness.measure(job), report.DETAILS), flush=True)
    for note in notes:
        print(f"\n{note}")


def print_headlines(write):
    lines, results = [], []

    def emit(line):
        lines.append(line)
        print(line, flush=True)

    emit(f"\n### Headlines\n\n{report.head(report.BRIEF)}")
    for group in GROUPS:
        if group in UNTIMED:
            continue
        for job in jobs_of(group):
            if isinstance(job, harness.Job) and job.headline:
                results.append(harness.measure(job))
                emit(report.row(results[-1], report.BRIEF))
    for group in UNTIMED:
        emit(f"\n### {group.capitalize()}")
        for note in jobs_of(group):
            emit(f"\n{note}")
    if write:
        report.write_page(DOCS / "performance.md", "\n".join([machine(), *lines]))
        report.draw(results, DOCS / "ratios.svg")


def main():
    options = read_options()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if options.large:
        data.SIZES.append(100_000)
    print(machine())
    if options.groups or options.all or options.only:
        for group in options.groups or GROUPS:
            print_group(group, options.only)
    else:
        print_headlines(options.write)


main()
