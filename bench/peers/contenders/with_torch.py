"""torch's DataLoader, with persistent workers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils import data

from contenders import lines, opencv, with_numpy
from workloads import Batch, Job

torch.set_num_threads(1)  # as in its workers: copies this small only lose by a pool of threads


class Mapped(data.Dataset[Any]):
    def __init__(self, items: Any, function: Callable[[Any], Any]) -> None:
        self.items, self.function = items, function

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.function(self.items[index])


class Files(data.IterableDataset[Any]):
    """Each worker reads its share of the files, and makes the batches itself."""

    def __init__(self, job: Job, read: Callable[[str], Iterator[Any]]) -> None:
        self.job, self.read = job, read

    def __iter__(self) -> Iterator[Any]:
        worker, paths = data.get_worker_info(), self.job.files()
        for path in self.job.epochs(paths[worker.id :: worker.num_workers] if worker else paths):
            yield from self.read(path)


def unchanged(batch: Any) -> Any:
    return batch


def loader(dataset: Any, workers: int, **options: Any) -> Any:
    return data.DataLoader(dataset, num_workers=workers, persistent_workers=workers > 0, **options)


def shuffled(job: Job, dataset: Any, workers: int) -> Iterator[Any]:
    return job.epochs(loader(dataset, workers, batch_size=job.batch_size, shuffle=True))


def images(job: Job, workers: int) -> Iterator[Batch]:
    yield from shuffled(job, Mapped(job.labelled_images(), opencv.load), workers)


def text(job: Job, workers: int, parser: str) -> Iterator[Batch]:
    files = Files(job, partial(lines.text_batches, parser=parser, size=job.batch_size))
    for batch in loader(files, workers, batch_size=None, collate_fn=unchanged):
        yield (batch,)


def samples(job: Job, workers: int) -> Iterator[Batch]:
    for batch in shuffled(job, with_numpy.samples_of(job.path), workers):
        yield (batch,)


def batches(job: Job, workers: int) -> Iterator[Batch]:
    """The sampler gives arrays of indices, and the dataset gathers each at once."""
    rows = with_numpy.samples_of(job.path)

    class Gathered(data.Dataset[Any]):
        def __getitem__(self, indices: Any) -> Any:
            return with_numpy.take(rows, indices)

    sampler = with_numpy.shuffled_batches(job, len(rows))
    for batch in loader(Gathered(), workers, batch_size=None, sampler=sampler, collate_fn=torch.from_numpy):
        yield (batch,)
