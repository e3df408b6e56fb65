"""Helpers of the loader's tests."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np


def plain(value):
    """A batch as something that == compares exactly, types included."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype.str, value.shape, value.tolist()
    if type(value).__module__.startswith("torch") and hasattr(value, "tolist"):
        return type(value).__name__, str(value.dtype), tuple(value.shape), value.tolist()
    if isinstance(value, dict):
        return type(value).__name__, [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(item) for item in value]
    return value


def flat(batches):
    return [number for batch in batches for number in batch.tolist()]


def take(batches, count):
    iterator = iter(batches)
    return [next(iterator) for _ in range(count)]


def write_script(folder, text):
    path = Path(folder, "script.py")
    path.write_text(textwrap.dedent(text))
    return path


def run_script(folder, text, *arguments):
    """Runs it in a new interpreter, which must succeed in silence but for its output."""
    command = [sys.executable, write_script(folder, text), *map(str, arguments)]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(command, env=buffered, capture_output=True, text=True, timeout=200, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def children():
    return {int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()}


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def once(path):
    """True for the first caller, in any process."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
