"""The recipes in torch's DataLoader, on Pillow's images or on tensors."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from PIL import Image, ImageFilter
from torchvision import datasets

from contenders import recipes, with_torch, with_torchvision
from workloads import Batch, Job

READERS = {"pillow": datasets.folder.pil_loader, "tensors": with_torchvision.decode}
CONVERTERS = {"pillow": Image.fromarray, "tensors": lambda array: torch.from_numpy(array).permute(2, 0, 1)}


def from_files(job: Job, views: Iterable[Any], workers: int, images: str) -> Iterator[Batch]:
    def sample(item: tuple[str, int]) -> Batch:
        image = READERS[images](item[0])
        return *(view(image) for view in views), item[1]

    return with_torch.shuffled(job, with_torch.Mapped(job.labelled_images(), sample), workers)


def randaugment(job: Job, workers: int, images: str) -> Iterator[Batch]:
    yield from from_files(job, [recipes.RANDAUGMENT], workers, images)


def dino(job: Job, workers: int, images: str) -> Iterator[Batch]:
    yield from from_files(job, recipes.dino().values(), workers, images)


def dino_with_pillows_blur(job: Job, workers: int) -> Iterator[Batch]:
    def blur(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*recipes.BLUR.sigma)))

    yield from from_files(job, recipes.dino(blur).values(), workers, "pillow")


def cifar(job: Job, workers: int, images: str) -> Iterator[Batch]:
    arrays, labels = job.labelled_arrays()

    def sample(index: int) -> Batch:
        return recipes.CIFAR(CONVERTERS[images](arrays[index])), int(labels[index])

    yield from with_torch.shuffled(job, with_torch.Mapped(range(len(arrays)), sample), workers)
