"""torch's DataLoader with torchvision's v2 transforms, on uint8 until the last step, as its guide advises."""

from collections.abc import Iterator
from typing import Any

import torch
from torchvision import datasets, io
from torchvision.transforms import v2

from contenders import with_torch
from workloads import MEAN, SIDE, STD, Batch, Job


def decode(path: str) -> Any:
    return io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)


def images(job: Job, workers: int, decoder: str) -> Iterator[Batch]:
    steps = [v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()]
    steps += [v2.PILToTensor()] if decoder == "pillow" else []
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    read = datasets.folder.pil_loader if decoder == "pillow" else decode
    folder = datasets.ImageFolder(job.path, v2.Compose(steps), loader=read)
    yield from with_torch.shuffled(job, folder, workers)
