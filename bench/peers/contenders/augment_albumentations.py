"""The recipes in albumentations, in torch's DataLoader. Each worker has one thread of OpenCV's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import numpy as np
from albumentations.pytorch import ToTensorV2

from contenders import with_torch
from workloads import CIFAR_PADDING, CIFAR_SIDE, LOCAL_SIDE, LOCAL_VIEWS, MEAN, SIDE, STD, Batch, Job

cv2.setNumThreads(0)


def crop(side: int, scale: tuple[float, float]) -> list[Any]:
    return [A.RandomResizedCrop((side, side), scale, interpolation=cv2.INTER_CUBIC), A.HorizontalFlip()]


def rand_augment() -> Any:
    """Two of torchvision's fourteen, at its magnitude of 9 in 30."""
    strength = 9 / 30
    shear, shift, angle = math.degrees(math.atan(0.3 * strength)), 150 / 331 * strength, 30 * strength
    change = 0.9 * strength

    def either_way(name: str, value: float, axis: str = "") -> Any:
        def affine(signed: float) -> Any:
            setting = {"x": (0, 0), "y": (0, 0), axis: (signed, signed)} if axis else (signed, signed)
            return A.Affine(**{name: setting}, interpolation=cv2.INTER_NEAREST, p=1)

        return A.OneOf([affine(value), affine(-value)], p=1)

    operations = [
        A.NoOp(p=1),
        *(either_way("shear", shear, axis) for axis in "xy"),
        *(either_way("translate_percent", shift, axis) for axis in "xy"),
        either_way("rotate", angle),
        A.ColorJitter(change, 0, 0, 0, p=1),
        A.ColorJitter(0, change, 0, 0, p=1),
        A.ColorJitter(0, 0, change, 0, p=1),
        A.Sharpen((change, change), (1, 1), p=1),
        A.Posterize(7, p=1),
        A.Solarize((1 - strength, 1 - strength), p=1),
        A.AutoContrast(method="pil", p=1),
        A.Equalize(p=1),
    ]
    return A.SomeOf(operations, n=2, replace=True)


def from_files(job: Job, views: list[Any], workers: int) -> Iterator[Batch]:
    def sample(item: tuple[str, int]) -> Batch:
        jpeg = np.frombuffer(Path(item[0]).read_bytes(), np.uint8)
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        return *(view(image=image)["image"] for view in views), item[1]

    return with_torch.shuffled(job, with_torch.Mapped(job.labelled_images(), sample), workers)


def randaugment(job: Job, workers: int) -> Iterator[Batch]:
    steps = [*crop(SIDE, (0.08, 1)), rand_augment(), A.ColorJitter(0.4, 0.4, 0.4, 0, p=1)]
    steps += [A.Normalize(MEAN, STD), A.Erasing(p=0.25), ToTensorV2()]
    yield from from_files(job, [A.Compose(steps)], workers)


def dino(job: Job, workers: int) -> Iterator[Batch]:
    def view(side: int, scale: tuple[float, float], blur: float, *last: Any) -> Any:
        steps = [*crop(side, scale), A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), A.ToGray(p=0.2)]
        steps += [A.GaussianBlur(sigma_limit=(0.1, 2), p=blur), *last, A.Normalize(MEAN, STD), ToTensorV2()]
        return A.Compose(steps)

    views = [view(SIDE, (0.4, 1), 1), view(SIDE, (0.4, 1), 0.1, A.Solarize(p=0.2))]
    yield from from_files(job, views + [view(LOCAL_SIDE, (0.05, 0.4), 0.5)] * LOCAL_VIEWS, workers)


def cifar(job: Job, workers: int) -> Iterator[Batch]:
    arrays, labels = job.labelled_arrays()
    steps = [A.Pad(CIFAR_PADDING), A.RandomCrop(CIFAR_SIDE, CIFAR_SIDE), A.HorizontalFlip()]
    recipe = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()])

    def sample(index: int) -> Batch:
        return recipe(image=arrays[index])["image"], int(labels[index])

    yield from with_torch.shuffled(job, with_torch.Mapped(range(len(arrays)), sample), workers)
