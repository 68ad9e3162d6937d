import gzip
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("CHATSPEC_HYPOTHESIS", "quick"))


def setting(name):
    """Return an environment variable. Without it a test is skipped, which CI does not allow."""
    if not os.environ.get(name):
        required = name in os.environ.get("CHATSPEC_REQUIRE", "").split()
        (pytest.fail if required else pytest.skip)(f"{name} is not set")
    return os.environ[name]


def recorded_in(*variables):
    folders = [Path(setting(variable)) for variable in variables]

    def load(*names):
        files = [folder / f"{name}.jsonl.gz" for folder in folders for name in names]
        texts = [gzip.decompress(file.read_bytes()) for file in files if file.exists()]
        return [json.loads(line) for text in texts for line in text.split(b"\n") if line]

    return load


@pytest.fixture(scope="session")
def corpus():
    return recorded_in("CHATSPEC_CORPUS")


@pytest.fixture(scope="session")
def corpora():
    """With the recordings of three more clients, which include Converse."""
    return recorded_in("CHATSPEC_CORPUS", "CHATSPEC_CLIENTS_CORPUS")
