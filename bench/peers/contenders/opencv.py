"""The image's transform in OpenCV, for the peers that leave it to the user. Its resize is not antialiased."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

from workloads import MEAN, SIDE, STD

Array = npt.NDArray[Any]

cv2.setNumThreads(0)  # the loader has its own
LEVELS = ((np.arange(256) / 255 - np.c_[MEAN]) / np.c_[STD]).astype(np.float32)


def draw_crop(width: int, height: int) -> tuple[int, int, int, int]:
    """The left, top, width and height, from the distribution of torchvision's RandomResizedCrop."""
    for _ in range(10):
        area, ratio = random.uniform(0.08, 1) * width * height, (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            return random.randint(0, width - across), random.randint(0, height - down), across, down
    return 0, 0, width, height


def normalise(planes: Sequence[Array], out: Array | None = None) -> Array:
    out = np.empty((3, SIDE, SIDE), np.float32) if out is None else out
    for plane, levels, result in zip(planes, LEVELS, out, strict=True):
        cv2.LUT(plane, levels, result)
    return out


def transform(jpeg: bytes, out: Array | None = None) -> Array:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    left, top, width, height = draw_crop(image.shape[1], image.shape[0])
    image = cv2.resize(image[top : top + height, left : left + width], (SIDE, SIDE))
    return normalise(cv2.split(cv2.flip(image, 1) if random.random() < 0.5 else image), out)


def load(item: tuple[str, int]) -> tuple[Array, int]:
    return transform(Path(item[0]).read_bytes()), item[1]
