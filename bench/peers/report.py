"""The comparison's arithmetic, and its tables in Markdown."""

import json
import math
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import PEERS, PYTHON

VERSION = 1
Results = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """An entry's medians. Rates are in samples a second, and `cpu_seconds` is for a million samples."""

    name: str
    role: str
    settings: str
    rate: float
    lowest: float
    highest: float
    cpu_seconds: float
    memory_mb: float | None
    first_batch_seconds: float | None


def load(path: Path) -> Results:
    results: Results = json.loads(path.read_text())
    if results.get("version") != VERSION:
        raise ValueError(f"{path}: the results are of version {results.get('version')}, not {VERSION}; run again")
    return results


def summarise(entry: dict[str, Any]) -> Row:
    trials = entry["trials"]
    rates = [trial["samples"] / trial["seconds"] for trial in trials]
    cpu = statistics.median(1e6 * trial["cpu_seconds"] / max(trial["samples"], 1) for trial in trials)
    memory, first_batch = (
        statistics.median(trial[key] for trial in trials) if entry["role"] != "limit" else None
        for key in ("memory_mb", "first_batch_seconds")
    )
    settings = ", ".join(f"{key} {value}" for key, value in entry["settings"].items())
    spread = min(rates), max(rates)
    return Row(entry["name"], entry["role"], settings, statistics.median(rates), *spread, cpu, memory, first_batch)


def rows_of(workload: dict[str, Any]) -> list[Row]:
    """The limits, and then the loaders, fastest first."""
    rows = [summarise(entry) for entry in workload["entries"] if "failure" not in entry]
    return sorted(rows, key=lambda row: (row.role != "limit", -row.rate))


def figure(value: float) -> str:
    """To three significant digits."""
    if value == 0:
        return "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(rounded)))}f}"


def rate_text(value: float) -> str:
    return f"{figure(value / 1e6)} M" if value >= 999_500 else figure(value)


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def judge(target: dict[str, Any], rows: list[Row]) -> list[str]:
    """The goal, the ratio of the medians, and the verdict, which says so if the trials' spread could overturn it."""
    factor, against = target["factor"], target["against"]
    goal = f"{target['entry']}: " + (f"ahead of {against}" if factor == 1 else f"{factor:g} \u00d7 {against}")
    ours = next((row for row in rows if row.name == target["entry"]), None)
    others = [row for row in rows if (row.role == "peer" if against == PEERS else row.name == against)]
    theirs = max(others, key=lambda row: row.rate, default=None)
    if ours is None or theirs is None or theirs.rate == 0:
        return [goal, "", "not measured"]
    met = ours.rate >= factor * theirs.rate
    clear = ours.lowest >= factor * theirs.highest if met else ours.highest < factor * theirs.lowest
    reached = f"{figure(ours.rate / theirs.rate)} \u00d7" + (f" {theirs.name}" if against == PEERS else "")
    return [goal, reached, ("met" if met else "missed") + ("" if clear else ", within the spread")]


def cells(row: Row, ours: Row | None) -> list[str]:
    return [
        f"limit: {row.name}" if row.role == "limit" else row.name,
        row.settings,
        rate_text(row.rate),
        f"{rate_text(row.lowest)} to {rate_text(row.highest)}",
        figure(ours.rate / row.rate) if ours and row.rate else "",
        figure(row.cpu_seconds),
        "" if row.memory_mb is None else figure(row.memory_mb),
        "" if row.first_batch_seconds is None else figure(1000 * row.first_batch_seconds),
    ]


def section(workload: dict[str, Any]) -> list[str]:
    rows, unit = rows_of(workload), workload["unit"]
    ours = next((row for row in rows if row.name == PYTHON), None)
    head = [f"{workload['batch_size']:,} {unit} a batch", "settings", f"{unit}/s", "lowest to highest"]
    head += ["ringfeed from Python over it", "CPU s a million", "PSS, MB", "first batch, ms"]
    failures = {entry["name"]: entry["failure"] for entry in workload["entries"] if "failure" in entry}
    return [
        f"### {escaped(workload['title'])}",
        table(head, [cells(row, ours) for row in rows]),
        table(["to reach", "reached", "verdict"], [judge(target, rows) for target in workload["targets"]]),
        *(escaped(f"Left out: {name} ({reason}).") for name, reason in (failures | workload["absent"]).items()),
        *map(escaped, workload.get("notes", [])),
    ]


def trials_text(results: Results) -> str:
    count = max(len(entry["trials"]) for workload in results["workloads"].values() for entry in workload["entries"])
    return "1 trial" if count == 1 else f"{count} trials"


def markdown(results: Results) -> str:
    packages = ", ".join(f"{name} {version}" for name, version in results["packages"].items())
    opening = escaped(f"Medians of {trials_text(results)} on {results['machine']}, with {packages}.")
    sections = [part for workload in results["workloads"].values() for part in section(workload)]
    return "\n\n".join([opening, *sections]) + "\n"
