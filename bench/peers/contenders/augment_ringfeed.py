"""ringfeed's `augment`, given torchvision's own objects."""

from collections.abc import Iterator

import ringfeed
import ringfeed.torch
from contenders import recipes
from workloads import Batch, Job


def load(job: Job, source: ringfeed.Source, workers: int, images: list[str]) -> Iterator[Batch]:
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": True, "seed": 0}
    for batch in job.epochs(ringfeed.torch.DataLoader(source, job.batch_size, **options)):
        yield *(batch[name] for name in images), batch["label"]


def randaugment(job: Job, workers: int) -> Iterator[Batch]:
    yield from load(job, ringfeed.open(job.path).augment(recipes.RANDAUGMENT), workers, ["image"])


def dino(job: Job, workers: int) -> Iterator[Batch]:
    views = recipes.dino()
    yield from load(job, ringfeed.open(job.path).augment(views=views), workers, list(views))


def cifar(job: Job, workers: int) -> Iterator[Batch]:
    images, labels = job.labelled_arrays()
    source = ringfeed.from_arrays({"image": images, "label": labels})
    yield from load(job, source.augment(recipes.CIFAR), workers, ["image"])
