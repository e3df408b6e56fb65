"""What all the Python tests share. `make check` sets BUILD to the folder that holds the tools."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from huge_pages import collapse_heap

ROOT = Path(__file__).resolve().parents[2]


def pytest_collection_finish():
    collapse_heap()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RINGFEED_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def tool(build):
    """Runs `ringfeed`, and checks its exit status."""

    def run(*arguments, status=0, **keywords):
        command = [build / "ringfeed", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, check=False, **keywords)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done

    return run


@pytest.fixture(scope="session")
def cat(tool):
    """The samples that `ringfeed cat` prints. Keywords are the source's options."""

    def run(*arguments, **options):
        pairs = [word for key, value in options.items() for word in ("-o", f"{key}={json.dumps(value)}")]
        return [json.loads(line) for line in tool("cat", *arguments, *pairs).stdout.splitlines()]

    return run
