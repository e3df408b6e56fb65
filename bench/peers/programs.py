"""The entries that are programs in C."""

import json
import subprocess
from pathlib import Path
from typing import Any

from workloads import ROW_WIDTH, SEQ_LEN, Entry, Job, Settings

WARM_UP = 0.3  # as a share of the time that is measured

# Where the first sample begins, how far apart they are, and their size.
LAYOUTS = {"rows.npy": (128, 4 * ROW_WIDTH, 4 * ROW_WIDTH), "tokens.bin": (0, 2 * SEQ_LEN, 2 * SEQ_LEN + 2)}


def is_program(entry: Entry) -> bool:
    return entry.code.partition(".")[0] in ("feed", "limits", "decode_limit")


def feed(build: Path, job: Job, settings: Settings) -> list[str]:
    order = "shuffled" if job.workload.shuffle else "unordered" if job.workload.unordered else "files"
    rest = job.batch_size, order, settings["workers"]
    return [str(build / "feed"), job.path, json.dumps(job.workload.options), *map(str, rest)]


def output_of(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def time(build: Path, entry: Entry, job: Job, settings: Settings, seconds: float) -> dict[str, float]:
    program, _, task = entry.code.partition(".")
    times = seconds * WARM_UP, seconds
    if program == "decode_limit":
        found = output_of(build / program, settings["processes"], seconds, *job.files("folder/*/*"))
        elapsed = found["images"] / found["images_per_second"]
        return {"samples": found["images"], "seconds": elapsed, "cpu_seconds": found["cpu_seconds"]}
    if program == "feed":
        command: list[object] = [*feed(build, job, settings), *times]
    else:
        command = [build / program, settings["processes"], *times, task, *job.files()]
    if task == "gather":
        command += [*LAYOUTS[job.workload.pattern], job.batch_size, settings["ahead"]]
    return dict(output_of(*command))
