"""torch's schedule: which random numbers its loader draws, from which generator, and when."""

import functools
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ringfeed._compat.torch import TORCH, TorchLoader


def draw_seed(generator: torch.Generator | None) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def begin_epoch(
    generator: torch.Generator | None,
    fresh: bool,
    has_workers: bool,
    seed_pipe: Callable[[bool], None],
    begin_sampler: Callable[[], object],
) -> int:
    """Returns the workers' base seed. `seed_pipe` is told whether its draw is the one that the workers get."""
    seed_pipe(True)
    begin_sampler()
    base_seed = draw_seed(generator) if fresh else 0
    if fresh and has_workers:  # a new iterator resets itself once more after starting them
        seed_pipe(False)
        begin_sampler()
    return base_seed


def has_arrays(sampler: Any) -> bool:
    if type(sampler) is data.RandomSampler:
        return not sampler.replacement and sampler.num_samples == len(sampler.data_source)
    return type(sampler) is data.SequentialSampler


def index_arrays(sampler: Any, size: int, drop_last: bool) -> Iterator[np.ndarray[Any, Any]]:
    """What BatchSampler(sampler) gives, with the same draws from the same generators at the same moments."""
    count, shuffled = len(sampler.data_source), type(sampler) is data.RandomSampler
    whole = count - count % size
    if not shuffled:
        for start in range(0, whole if drop_last else count, size):
            yield np.arange(start, min(start + size, count))
        return
    generator = sampler.generator
    if generator is None:
        generator = torch.Generator().manual_seed(draw_seed(None))
    order = torch.randperm(count, generator=generator).numpy()
    for start in range(0, whole, size):
        yield order[start : start + size]
    if sampler.generator is not None:
        torch.randperm(count, generator=generator)  # RandomSampler makes one more as it ends, and uses none of it
    if whole < count and not drop_last:
        yield order[whole:]


class _Drawing(list[int]):
    def __getitem__(self, index: Any) -> Any:
        return torch.tensor([index, random.random(), np.random.random(), torch.rand(()).item()])


def _trace(kind: Any) -> Iterator[Any]:
    """Two epochs' batches in each of a few set-ups, between the loop's own draws."""
    forked = {"num_workers": 2, "multiprocessing_context": "fork"}
    drawing, tensors = _Drawing(range(11)), data.TensorDataset(torch.arange(11))
    set_ups: list[tuple[Any, dict[str, Any]]] = [
        (drawing, {}),
        (drawing, forked | {"generator": torch.Generator().manual_seed(1)}),
        (drawing, forked | {"persistent_workers": True}),
        (tensors, {}),
        (tensors, {"generator": torch.Generator().manual_seed(2)}),
    ]
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)
    for dataset, options in set_ups:
        loader = kind(dataset, 2, True, **options)
        for _ in range(2):
            yield [([part.tolist() for part in batch], draw_seed(loader.generator)) for batch in loader]


def matches(ours: Any) -> bool:
    """Whether the two loaders draw alike. It reseeds the global generators, and torch installs a signal handler."""
    return list(_trace(ours)) == list(_trace(TorchLoader))


_COMPARE = """import sys; sys.path[:] = sys.argv[1:]
import ringfeed.torch, ringfeed._compat.torch_schedule as schedule
schedule.check = lambda: None
sys.exit(0 if schedule.matches(ringfeed.torch.DataLoader) else "its DataLoader draws random numbers in another order")
"""


@functools.cache
def check() -> None:
    """No name would show a change of schedule, so a newer release than the tested one is tried, in a new process."""
    if TORCH.release() > TORCH.newest:
        done = subprocess.run([sys.executable, "-c", _COMPARE, *sys.path], capture_output=True, text=True, check=False)
        if done.returncode:
            library = TORCH._replace(way_out="pass `seed`, for batches that do not follow torch's")
            raise library.error(done.stderr.strip().rpartition("\n")[2] or "the comparison with its DataLoader died")
