"""What the benchmarks share: their settings, a timed run of a loader, and the rows of the report."""

import contextlib
import dataclasses
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import data
from loopback import Server

import ringfeed

BATCH_SIZE = 64
T = TypeVar("T")


def _call(environment: dict[str, str], function: Callable[..., T], *arguments: Any) -> T:
    os.environ.clear()
    os.environ.update(environment)
    return function(*arguments)


@dataclasses.dataclass
class Bench:
    build: Path
    root: Path
    server: Server
    scale: float
    repeats: int
    workers: int
    seconds: float
    delay_ms: float

    def apart(self, home: str, function: Callable[..., T], *arguments: Any) -> T:
        """Calls it in a process of its own, so that no trial inherits another's mappings, threads or imports."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(_call, self.server.environment(home), function, *arguments).result()

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(dir=self.root, prefix="scratch-") as folder:
            yield folder

    def dataset(self, maker: data.Maker) -> Path:
        with self.scratch() as home:
            return self.apart(home, data.ensure, self.root, maker, self.scale)

    def url_of(self, path: Path) -> str:
        return f"s3://{path.relative_to(self.root / 'data')}"


class Run(NamedTuple):
    first_batch: float  # seconds, from before the source is opened
    rate: float  # samples a second, from the first batch on
    samples: int


def time_batches(start: float, loader: Iterable[Any], samples: int, seconds: float) -> Run:
    """Stops at whichever limit comes first."""
    batches = iter(loader)
    next(batches)
    first, taken = time.monotonic(), 0
    for _ in batches:
        taken += BATCH_SIZE
        end = time.monotonic()
        if taken >= samples or end - first >= seconds:
            break
    return Run(first - start, taken / (end - first), taken + BATCH_SIZE)


def run_ringfeed(workers: int, seconds: float, name: str, options: dict[str, Any], samples: int, seed: int) -> Run:
    start = time.monotonic()
    source = ringfeed.open(name, mode="map", **options)
    loader = ringfeed.DataLoader(source, BATCH_SIZE, shuffle=True, seed=seed, num_workers=workers, drop_last=True)
    return time_batches(start, loader, samples, seconds)


def load(bench: Bench, home: str, name: str, options: dict[str, Any], samples: int, seed: int) -> Run:
    return bench.apart(home, run_ringfeed, bench.workers, bench.seconds, name, options, samples, seed)


class Row(NamedTuple):
    """A figure of each trial. It has a goal if `least` or `most` is given, which its median must meet."""

    name: str
    figures: list[float]
    least: float | None = None
    most: float | None = None

    @property
    def is_met(self) -> bool:
        median = statistics.median(self.figures)
        return (self.least is None or median >= self.least) and (self.most is None or median <= self.most)

    def __str__(self) -> str:
        spread = f"{shown(min(self.figures))} to {shown(max(self.figures))}"
        text = f"  {self.name:54} {shown(statistics.median(self.figures)):>9}  {spread:22}"
        for word, goal in (("at least", self.least), ("at most", self.most)):
            if goal is not None:
                text += f" {word} {shown(goal)}: {'met' if self.is_met else 'MISSED'}"
        return text.rstrip()


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Trial by trial, since those that ran side by side had the same machine."""
    return [a / b for a, b in zip(above, below, strict=True)]
