"""Batches taken from a memory map in the training loop itself, as nanoGPT takes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from workloads import SEQ_LEN, Batch, Job

Array = npt.NDArray[Any]


def samples_of(path: str) -> Array:
    """A plain array over the map, with a row for each sample. The memmap class adds Python's time to every index."""
    if path.endswith(".npy"):
        return np.asarray(np.load(path, mmap_mode="r"))
    return np.lib.stride_tricks.sliding_window_view(np.memmap(path, np.uint16, "r"), SEQ_LEN + 1)[::SEQ_LEN]


def take(samples: Array, indices: Any) -> Array:
    """np.take() is the faster, but would first copy all of an array whose rows overlap."""
    return samples.take(indices, axis=0) if samples.flags.c_contiguous else samples[indices]


def shuffled_batches(job: Job, length: int) -> Iterator[Array]:
    random = np.random.default_rng(0)
    for _ in job.epochs([None]):
        order = random.permutation(length)
        for start in range(0, length, job.batch_size):
            yield order[start : start + job.batch_size]


def gather(job: Job, method: str) -> Iterator[Batch]:
    samples = samples_of(job.path)
    for indices in shuffled_batches(job, len(samples)):
        yield (take(samples, indices) if method == "index" else np.stack([samples[i] for i in indices.tolist()]),)
