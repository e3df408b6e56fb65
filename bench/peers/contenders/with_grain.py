"""Grain's Dataset API, with no reading threads for data in memory, and batches made before they leave a worker."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import grain
import numpy as np
from absl import flags

from contenders import lines, opencv, with_numpy
from workloads import Batch, Job

flags.FLAGS.mark_as_parsed()  # its workers read flags, which only absl's own main() would have parsed
NO_THREADS = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)


def run(dataset: Any, workers: int) -> Iterator[Any]:
    if workers:
        dataset = dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=4))
    batches = iter(dataset)
    try:
        yield from batches
    finally:
        batches.close()


def source(job: Job, items: Any) -> Any:
    dataset = grain.MapDataset.source(items)
    dataset = dataset.shuffle(seed=0) if job.workload.shuffle else dataset
    return dataset.repeat(None if job.endless else 1)


def images(job: Job, workers: int = 0, threads: int = 0) -> Iterator[Batch]:
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    dataset = source(job, job.labelled_images()).map(opencv.load).batch(job.batch_size)
    yield from run(dataset.to_iter_dataset(reading), workers)


class TextIterator(grain.DatasetIterator):
    def __init__(self, batches: Iterator[list[str]]) -> None:
        super().__init__()
        self.batches, self.taken = batches, 0

    def __next__(self) -> Batch:
        self.taken += 1
        return (next(self.batches),)

    def get_state(self) -> dict[str, int]:
        return {"taken": self.taken}

    def set_state(self, state: dict[str, int]) -> None:
        while self.taken < state["taken"]:
            next(self)


class TextFile(grain.IterDataset):
    def __init__(self, path: str, parser: str, size: int) -> None:
        super().__init__()
        self.arguments = path, parser, size

    def __iter__(self) -> TextIterator:
        return TextIterator(lines.text_batches(*self.arguments))


def text(job: Job, workers: int, parser: str) -> Iterator[Batch]:
    files = source(job, job.files()).map(partial(TextFile, parser=parser, size=job.batch_size))
    yield from run(grain.experimental.InterleaveIterDataset(files, cycle_length=1), workers)


class Samples:
    """It is pickled as its path, and maps the file in each worker."""

    def __init__(self, path: str) -> None:
        self.path, self.length = path, len(with_numpy.samples_of(path))

    @cached_property
    def samples(self) -> Any:
        return with_numpy.samples_of(self.path)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.samples[index]

    def _getitems(self, indices: list[int]) -> Any:
        """Grain's protocol for reading a batch at once."""
        return with_numpy.take(self.samples, indices)


def gather(job: Job, workers: int) -> Iterator[Batch]:
    dataset = source(job, Samples(job.path)).batch(job.batch_size, batch_fn=lambda rows: (np.asarray(rows),))
    yield from run(dataset.to_iter_dataset(NO_THREADS), workers)
