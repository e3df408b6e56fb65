"""Runs each test file in a process of its own, as many at once as there are CPUs.

    run.py REPORTS [PYTEST-OPTION]...

Most of the tests' time goes on forking workers, and a fork costs in proportion to what has been imported. In one
process every test would pay for the frameworks that any file imports. REPORTS gets each file's output and JUnit report.
"""

import gc
import importlib
import os
import re
import sys
import time
from pathlib import Path

import pytest

# These begin first, so that the CPUs finish together.
LONGEST = ("test_training_runs", "test_ddp", "test_frameworks", "test_torch_schedule", "test_model")
LOOPBACK = Path(__file__).parents[1] / "ranks" / "loopback"
SUCCESSES = pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED  # -k may leave a file no test


def imports_torch(file):
    return re.search(r"^(import|from) (ringfeed\.)?torch\b", file.read_text(), re.MULTILINE) is not None


def starts_servers(file):
    """Such a file runs where only loopback can be reached, so that no fault can send a request elsewhere."""
    return re.search(r"^ *from storage_(server|data) import", file.read_text(), re.MULTILINE) is not None


class Runner:
    def __init__(self, reports, options):
        self.reports, self.options = reports, options
        self.running, self.failed = {}, []

    def start(self, file):
        if len(self.running) == len(os.sched_getaffinity(0)):
            self.finish_one()
        if pid := os.fork():
            self.running[pid] = file, time.monotonic()
            return
        log = os.open(self.reports / f"{file.stem}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        arguments = [str(file), "--quiet", f"--junitxml={self.reports / file.stem}.xml", *self.options]
        if starts_servers(file):
            os.execv(LOOPBACK, [LOOPBACK, sys.executable, "-m", "pytest", *arguments])
        sys.exit(pytest.main(arguments))

    def finish_one(self):
        pid, status, usage = os.wait4(-1, 0)
        file, began = self.running.pop(pid)
        code = os.waitstatus_to_exitcode(status)
        times = f"{time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
        if code in SUCCESSES:
            print(f"PASS: {file.name} ({times})", flush=True)
        else:
            print(f"FAIL: {file.name} ({times}, exit status {code})", flush=True)
            self.failed.append(file)


def main(reports, *options):
    runner = Runner(Path(reports).resolve(), options)
    runner.reports.mkdir(parents=True, exist_ok=True)
    files = sorted(Path(__file__).parent.glob("test_*.py"), key=lambda file: (file.stem not in LONGEST, file))
    with_torch = [file for file in files if imports_torch(file)]

    for file in files:
        if file not in with_torch:
            runner.start(file)
    importlib.import_module("torch")  # once, for all the rest
    gc.freeze()
    for file in with_torch:
        runner.start(file)
    while runner.running:
        runner.finish_one()

    for file in runner.failed:
        print((runner.reports / f"{file.stem}.log").read_text(errors="replace"))
    return 1 if runner.failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
