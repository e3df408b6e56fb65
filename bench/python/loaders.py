"""ringfeed's torch loader beside torch's own, on the same Python datasets, in turns within one run.

Usage: python bench/python/loaders.py [grid] [tiny] [large] [rows] [start] [forkserver] [transform] [--repeats N]
"""

import argparse
import itertools
import multiprocessing
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import data

import ringfeed
import ringfeed.torch

Torch, Ours = data.DataLoader, ringfeed.torch.DataLoader
Trial = Callable[[], float]


def compare(title: str, unit: str, trials: dict[str, Trial], repeats: int) -> dict[str, float]:
    """Prints and returns each trial's median."""
    found: dict[str, list[float]] = {name: [] for name in trials}
    for _, (name, trial) in itertools.product(range(repeats), trials.items()):
        found[name].append(trial())
    print(f"\n{title}, in {unit}")
    for name, values in found.items():
        print(f"  {name:44}{statistics.median(values):9.3f}  ({min(values):.3f} to {max(values):.3f})")
    return {name: statistics.median(values) for name, values in found.items()}


def steady(loader: Iterable[Any], warm_up: int, count: int) -> float:
    """The seconds a batch, once the workers are running."""
    batches = iter(loader)
    for _ in itertools.islice(batches, warm_up):
        pass
    start = time.perf_counter()
    taken = sum(1 for _ in itertools.islice(batches, count))
    assert taken == count
    return (time.perf_counter() - start) / count


class Repeated(data.Dataset[Any]):
    def __init__(self, items: Any, length: int, seconds: float = 0) -> None:
        self.items, self.length, self.seconds = items, length, seconds

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        if self.seconds:
            time.sleep(self.seconds)
        return self.items[index % len(self.items)]


class Stream(data.IterableDataset[Any]):
    def __init__(self, items: Repeated, sharded: bool) -> None:
        self.items, self.sharded = items, sharded

    def __iter__(self) -> Iterator[Any]:
        indices = range(len(self.items))
        return (self.items[index] for index in (ringfeed.shard(indices) if self.sharded else indices))


def grid(repeats: int) -> None:
    """100 items that take 10 ms each to load. The ideal is a full pipeline that costs nothing to start."""

    def epoch(kind: Any, dataset: Any, workers: int, step: float) -> tuple[float, int]:
        start = time.perf_counter()
        batches = sum(1 for _ in map(lambda _: time.sleep(step), kind(dataset, None, num_workers=workers)))
        return time.perf_counter() - start, batches

    items = Repeated([np.zeros(4)], 100, 0.01)
    kinds = {"map": items, "ringfeed.shard": Stream(items, True), "unchanged iterable": Stream(items, False)}
    print("\nthe grid: time over the time with no workers (batches)")
    print(f"  {'dataset':20}{'step':>6}{'workers':>8}{'ideal':>8}{'ringfeed':>15}{'over ideal':>12}{'torch':>15}")
    for (name, dataset), step in itertools.product(kinds.items(), (0.01, 0.001)):
        alone = statistics.median(epoch(Ours, dataset, 0, step)[0] for _ in range(min(repeats, 3)))
        for workers in 1, 2, 3, 4, 16:
            busy = 1 if name == "unchanged iterable" else workers
            ideal = max(0.01 + 100 * step, -(-100 // busy) * 0.01 + step) / (100 * (0.01 + step))
            ours, count = sorted(epoch(Ours, dataset, workers, step) for _ in range(min(repeats, 3)))[
                min(repeats, 3) // 2
            ]
            theirs = "" if name == "ringfeed.shard" or (busy < workers > 2) else "{:.3f} ({})"
            if theirs:
                seconds, batches = epoch(Torch, dataset, workers, step)
                theirs = theirs.format(seconds / alone, batches)
            row = f"{ideal:8.3f}{f'{ours / alone:.3f} ({count})':>15}{ours / alone / ideal - 1:12.1%}{theirs:>15}"
            print(f"  {name:20}{step * 1000:3.0f} ms{workers:8}{row}")


def tiny(repeats: int) -> None:
    def cost(kind: Any, workers: int, count: int) -> float:
        return 1e6 * steady(kind(Repeated([np.zeros(4, np.float32)], 10**6), None, num_workers=workers), 100, count)

    for workers in 1, 2:
        trials: dict[str, Trial] = {
            "torch": partial(cost, Torch, workers, 1500),
            "ringfeed.torch": partial(cost, Ours, workers, 30_000),
            "ringfeed (NumPy)": partial(cost, ringfeed.DataLoader, workers, 30_000),
        }
        found = compare(f"one tiny array, num_workers={workers}", "µs", trials, repeats)
        print(f"  torch takes {found['torch'] / found['ringfeed.torch']:.1f} times as long")


def large(repeats: int) -> None:
    images = Repeated(list(torch.randint(256, (256, 3, 224, 224), dtype=torch.uint8)), 64 * 400)

    def rate(kind: Any, count: int) -> float:
        return 64 * 3 * 224 * 224 / steady(kind(images, 64, num_workers=2), 20, count) / 1e9

    trials: dict[str, Trial] = {"torch": partial(rate, Torch, 100), "ringfeed.torch": partial(rate, Ours, 300)}
    found = compare("64 x 3 x 224 x 224 uint8, 2 workers", "GB/s", trials, repeats)
    print(f"  {found['ringfeed.torch'] / found['torch']:.1f} times torch's rate")


class General(data.TensorDataset):
    """A subclass might do anything, so it is read sample by sample."""


def rows(repeats: int) -> None:
    table = torch.rand(1_000_000, 64)

    def rate(kind: Any, dataset: Any, workers: int, **options: Any) -> float:
        """Over a whole epoch, with its shuffle and the start of its workers."""
        start = time.perf_counter()
        count = sum(len(batch[0]) for batch in kind(dataset, 256, True, num_workers=workers, **options))
        assert count == len(dataset)
        return count / (time.perf_counter() - start) / 1e6

    part, trials = table[:200_000], {}
    for workers in 0, 1, 2:
        trials[f"torch, num_workers={workers}"] = partial(rate, Torch, data.TensorDataset(part), workers)
        trials[f"ringfeed, num_workers={workers}"] = partial(rate, Ours, data.TensorDataset(table), workers)
        trials[f"seeded, num_workers={workers}"] = partial(rate, Ours, data.TensorDataset(table), workers, seed=1)
        trials[f"general path, num_workers={workers}"] = partial(rate, Ours, General(part), workers)
    found = compare("shuffled rows of a TensorDataset, 256 x 64 floats", "million rows/s", trials, repeats)
    best = {
        kind: max(found[name] for name in found if name.startswith(kind))
        for kind in ("torch", "ringfeed", "seeded", "general")
    }
    print("  best over torch's best:", ", ".join(f"{kind} {best[kind] / best['torch']:.1f}" for kind in list(best)[1:]))


def start(repeats: int) -> None:
    def lifetime(kind: Any) -> float:
        began = time.perf_counter()
        assert len(list(kind(range(4), num_workers=4))) == 4
        return 1000 * (time.perf_counter() - began)

    trials: dict[str, Trial] = {"torch": partial(lifetime, Torch), "ringfeed.torch": partial(lifetime, Ours)}
    found = compare("starting and stopping 4 workers", "ms", trials, 3 * repeats)
    print(f"  {found['ringfeed.torch'] / found['torch']:.2f} of torch's time")

    print("\nthe wait for a batch with persistent workers (load 5 ms, step 5 ms), in ms")
    for name, kind in ("torch", Torch), ("ringfeed.torch, seed=1", partial(Ours, seed=1)):
        loader = kind(Repeated([0], 10, 0.005), shuffle=True, num_workers=2, persistent_workers=True)
        waits = np.zeros((3 * repeats + 1, 10))
        for epoch in waits:
            asked = time.perf_counter()
            for step, _ in enumerate(loader):
                epoch[step] = 1000 * (time.perf_counter() - asked)
                time.sleep(0.005)
                asked = time.perf_counter()
        print(f"  {name:24}an epoch's first {np.median(waits[1:, 0]):.3f}, the others {np.median(waits[1:, 1:]):.3f}")


def forkserver(repeats: int) -> None:
    """The fork server has torch preloaded, and neither ringfeed nor this script."""

    def later_epoch(loader: Iterable[Any], whole: bool) -> float:
        began = time.perf_counter()
        batches = iter(loader)
        next(batches)
        first = time.perf_counter()
        list(batches)
        return 1000 * ((time.perf_counter() if whole else first) - began)

    multiprocessing.set_forkserver_preload(["torch"])
    for workers, whole in itertools.product((1, 4, 16), (False, True)):
        trials: dict[str, Trial] = {}
        for name, kind in ("torch", Torch), ("ringfeed.torch", Ours):
            loader = kind(Repeated([0], 32), num_workers=workers, multiprocessing_context="forkserver")
            list(loader)
            trials[name] = partial(later_epoch, loader, whole)
        what = "a later epoch" if whole else "a later epoch's first batch"
        found = compare(f"{what} under forkserver, num_workers={workers}", "ms", trials, repeats)
        print(f"  {found['ringfeed.torch'] / found['torch']:.2f} of torch's time")


def identity(sample: Any) -> Any:
    return sample


class Mapped:
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> Any:
        return identity({"x": self.x[index], "y": self.y[index]})


def transform(repeats: int) -> None:
    """The CPU time of all processes over a whole epoch, with torch imported."""

    def cpu_seconds() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def cost(dataset: Any, workers: int) -> float:
        began = cpu_seconds()
        count = sum(len(batch["y"]) for batch in ringfeed.DataLoader(dataset, 256, num_workers=workers, wait="block"))
        return 1e6 * (cpu_seconds() - began) / count

    x, y = np.ones((250_000, 16), np.float32), np.arange(250_000)
    source = ringfeed.from_arrays({"x": x, "y": y})
    datasets = {
        "a Python dataset": Mapped(x, y),
        "transform": source.transform(identity),
        "transform, batched": ringfeed.concat([source] * 16).transform(identity, batched=True),
    }
    for workers in 0, 2:
        trials: dict[str, Trial] = {name: partial(cost, dataset, workers) for name, dataset in datasets.items()}
        title = f"the identity on 16 floats and a label, in batches of 256, num_workers={workers}"
        found = compare(title, "µs of CPU a sample", trials, repeats)
        print(f"  a transform takes {found['transform'] / found['a Python dataset']:.2f} of the dataset's time")


def main() -> None:
    benchmarks = {
        benchmark.__name__: benchmark for benchmark in (grid, tiny, large, rows, start, forkserver, transform)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(benchmarks)}; default all")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no benchmark {unknown.pop()}")
    warnings.simplefilter("ignore")
    print(f"torch {torch.__version__}, ringfeed {ringfeed.__version__}")
    for name in arguments.names or benchmarks:
        benchmarks[name](arguments.repeats)


if __name__ == "__main__":
    main()
