"""WebDataset, on tar shards of the same files, with batches made in the workers."""

from collections.abc import Iterator

import torch
import webdataset

from contenders import opencv
from workloads import Batch, Job


def collate(samples: list[tuple[opencv.Array, int]]) -> Batch:
    """In a worker, torch stacks straight into shared memory."""
    return tuple(torch.utils.data.default_collate(samples))


def images(job: Job, workers: int) -> Iterator[Batch]:
    shards = webdataset.WebDataset(job.files("*.tar"), shardshuffle=100)
    samples = shards.repeat(-1 if job.endless else 1).shuffle(200).to_tuple("jpg", "cls")
    batches = samples.map_tuple(opencv.transform, int).batched(job.batch_size, collation_fn=collate)
    yield from webdataset.WebLoader(batches, batch_size=None, num_workers=workers, persistent_workers=True)
