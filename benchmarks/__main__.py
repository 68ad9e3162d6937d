"""Print a ratio for each job. `--write` also rewrites the docs' table and chart."""

import argparse
import logging
import os
import platform
import re
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks import harness, report

# Before any peer is imported: these two would otherwise reach for the network.
os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
os.environ["LANGSMITH_TRACING"] = "false"

GROUPS = (
    "bill",
    "tools",
    "messages",
    "threads",
    "streams",
    "stores",
    "waits",
    "providers",
    "agent",
)
PEERS = "pydantic openai anthropic langchain-core pydantic-ai-slim openai-agents litellm"
DOCS = Path(__file__).parent.parent / "docs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; default all")
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    versions = ", ".join(f"{name} {version(name)}" for name in PEERS.split())
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    lines, results = [], []

    def emit(line):
        lines.append(line)
        print(line, flush=True)

    emit(f"{machine}, Python {platform.python_version()}; {versions}.")
    for group in options.groups or GROUPS:
        emit(f"\n### {group.capitalize()}")
        notes, has_table = [], False
        for job in import_module(f"benchmarks.{group}").jobs():
            if isinstance(job, str):
                notes.append(job)
            elif re.search(options.only, job.name):
                if not has_table:
                    emit(f"\n{report.HEAD}")
                    has_table = True
                result = harness.measure(job)
                emit(report.row(result))
                results += [result] if job.headline else []
        for note in notes:
            emit(f"\n{note}")
    if options.write:
        page, heading = DOCS / "performance.md", "## Results\n"
        kept = page.read_text("utf-8").partition(heading)[0]
        page.write_text(f"{kept}{heading}\n" + "\n".join(lines) + "\n", "utf-8")
        report.draw(results, DOCS / "ratios.svg")


main()
