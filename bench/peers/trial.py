"""Runs one entry, and prints what it found as JSON on its last line.

Usage: trial.py time|choose BUILD WORKLOAD ENTRY SECONDS [SETTINGS]

`time` measures the given settings. `choose` tries each candidate briefly, and checks the samples of the fastest.
"""

import importlib
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import checks
import programs
import speech
import traces
from workloads import WORKLOADS, Batch, Entry, Job, Settings, checked_data_of, data_of

Outcome = dict[str, float]


def cpu_seconds(family: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in family)


def take_for(batches: Generator[Batch, None, None], seconds: float) -> int:
    """Ends just after a batch, so that a stretch which follows another counts whole batches only."""
    samples, clock = 0, time.perf_counter
    end = clock() + seconds
    for batch in batches:
        field = batch[0]
        samples += len(field) if type(field) is list else field.shape[0]  # a tensor's len() is slow
        if clock() >= end:
            return samples
    raise RuntimeError("the batches ended")


def time_batches(batches: Generator[Batch, None, None], seconds: float) -> Outcome:
    """`batches` has not begun, so the first includes making the loader. Imports are over by then."""
    start = time.perf_counter()
    next(batches)
    first_batch = time.perf_counter() - start
    take_for(batches, seconds * programs.WARM_UP / 2)
    # Batches pile up while /proc is walked, so the warm-up goes on after it.
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    take_for(batches, seconds * programs.WARM_UP / 2)

    start, cpu_start = time.perf_counter(), cpu_seconds(family)
    samples = take_for(batches, seconds)
    return {
        "samples": samples,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": cpu_seconds(family) - cpu_start,
        "memory_mb": sum(process.memory_full_info().pss for process in family) / 1e6,
        "first_batch_seconds": first_batch,
    }


def in_a_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    """One candidate's threads and workers must not outlive it, and importing torch for each would take too long."""

    def work(results: Connection) -> None:
        results.send(function(*arguments))

    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, args=(writer,))
    child.start()
    child.join()
    if not reader.poll():
        sys.exit(1)
    return reader.recv()


class Trial:
    def __init__(self, build: Path, name: str, entry: Entry) -> None:
        self.build, self.name, self.entry = build, name, entry
        self.timed = Job(WORKLOADS[name], build / "data" / data_of(name) / "timed", endless=True)
        self.checked = Job(WORKLOADS[name], build / "data" / checked_data_of(name) / "checked", endless=False)
        if not programs.is_program(entry):
            module_name, function = entry.code.split(".")
            module = importlib.import_module(f"contenders.{module_name}")
            self.load = getattr(module, function)
            if hasattr(module, "prepare"):  # converts the data, once
                module.prepare(self.timed)
                module.prepare(self.checked)

    def time(self, settings: Settings, seconds: float) -> Outcome:
        if programs.is_program(self.entry):
            return programs.time(self.build, self.entry, self.timed, settings, seconds)
        with closing(self.load(self.timed, **settings)) as batches:
            return time_batches(batches, seconds)

    def check(self, settings: Settings) -> None:
        if not programs.is_program(self.entry):
            batches = self.load(self.checked, **settings)
            if self.name in traces.CHECKS:
                traces.CHECKS[self.name](self.checked, batches)
            elif self.name == "speech":
                speech.check(self.checked, batches)
            else:
                checks.check_epoch(self.name, self.checked, batches)
            return
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*programs.feed(self.build, self.checked, settings), folder], check=True)
            checks.check_epoch(self.name, self.checked, [checks.read_written(self.name, Path(folder))])

    def choose(self, seconds: float) -> dict[str, Any]:
        candidates = self.entry.candidates
        tried = [in_a_fork(self.time, settings, seconds) for settings in candidates] if len(candidates) > 1 else []
        rates = [outcome["samples"] / outcome["seconds"] for outcome in tried]
        best = candidates[rates.index(max(rates)) if rates else 0]
        if self.entry.role != "limit":
            self.check(best)
        return {"settings": best, "tried": list(zip(candidates, rates, strict=False))}


def main() -> None:
    action, build, name, entry_name, seconds, *settings = sys.argv[1:]
    trial = Trial(Path(build), name, next(entry for entry in WORKLOADS[name].entries if entry.name == entry_name))
    found = trial.time(json.loads(settings[0]), float(seconds)) if action == "time" else trial.choose(float(seconds))
    print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
