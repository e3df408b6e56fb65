"""The recipes in torchvision's v2 transforms, which ringfeed is given too. They keep to uint8 while they can."""

from typing import Any

import torch
from torchvision.transforms import v2

from workloads import CIFAR_PADDING, CIFAR_SIDE, LOCAL_SIDE, LOCAL_VIEWS, MEAN, SIDE, STD

BICUBIC = v2.InterpolationMode.BICUBIC
FLIP = v2.RandomHorizontalFlip()
BLUR = v2.GaussianBlur(23, sigma=(0.1, 2))
NORMALISE = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]

RANDAUGMENT = v2.Compose(
    [
        v2.RandomResizedCrop(SIDE, interpolation=BICUBIC),
        FLIP,
        v2.RandAugment(),
        v2.ColorJitter(0.4, 0.4, 0.4),
        *NORMALISE,
        v2.RandomErasing(0.25, inplace=True),
    ]
)

CIFAR = v2.Compose([v2.RandomCrop(CIFAR_SIDE, padding=CIFAR_PADDING), FLIP, *NORMALISE])


def dino(blur: Any = BLUR) -> dict[str, v2.Compose]:
    def view(side: int, scale: tuple[float, float], *last: Any) -> v2.Compose:
        crop = v2.RandomResizedCrop(side, scale, interpolation=BICUBIC)
        jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
        return v2.Compose([crop, FLIP, jitter, v2.RandomGrayscale(0.2), *last, *NORMALISE])

    local = view(LOCAL_SIDE, (0.05, 0.4), v2.RandomApply([blur], p=0.5))
    return {
        "global0": view(SIDE, (0.4, 1), blur),
        "global1": view(SIDE, (0.4, 1), v2.RandomApply([blur], p=0.1), v2.RandomSolarize(128, p=0.2)),
        **{f"local{number}": local for number in range(LOCAL_VIEWS)},
    }
