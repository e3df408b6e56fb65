"""Whether a contender followed a random recipe, told from the traces that each of its steps leaves in an epoch.

Each loader draws its own settings. So the bounds on a share are some four standard deviations from what the peers give.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from checks import require
from workloads import CIFAR_PADDING, CIFAR_SIDE, LOCAL_SIDE, LOCAL_VIEWS, MEAN, SIDE, STD, Batch, Job

Array = npt.NDArray[Any]

BOARDS, WIDTH, HEIGHT, SQUARE = 256, 500, 375, 25
TRACES = ["grey", "hue", "light", "dark", "flipped", "area", "steepness", "alignment", "erased"]


def board(number: int) -> Array:
    """A chessboard whose dark squares grow lighter to the right. Odd numbers are grey, and even ones orange."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    levels = np.where((x // SQUARE + y // SQUARE) % 2, 250, np.linspace(90, 130, WIDTH))
    tint = [1, 1, 1] if number % 2 else [0.8, 0.6, 0.4]
    return (levels[..., None] * tint).round().astype(np.uint8)


def levels_of(normalised: Array) -> Array:
    return 255 * (normalised * np.reshape(STD, (3, 1, 1)) + np.reshape(MEAN, (3, 1, 1)))


def squares_across(plane: Array) -> float:
    light = plane > plane.mean()
    return float(np.median((light[:, 1:] != light[:, :-1]).sum(axis=1)))


def alignment(plane: Array) -> float:
    """It is high if the edges lie in a few columns, and near 1 if they slant."""
    edges = np.median(abs(np.diff(plane, axis=1)), axis=0) + abs(np.diff(plane, axis=1)).mean(axis=0) / 100
    return float(np.sort(edges)[-5] / (edges.mean() + 1e-9))


def traces_of(normalised: Array) -> tuple[float, ...]:
    red, green, blue = levels = levels_of(normalised)
    require(levels.min() > -1 and levels.max() < 256, "the values are not those of normalised levels")
    plane, third = levels.mean(axis=0), red.shape[1] // 3
    dark, light = np.percentile(plane, [20, 80])
    chroma = np.median(np.ptp(levels, axis=0))
    found = {
        "grey": chroma < 1.5,
        "hue": np.median(green - blue) / max(chroma, 1),
        "light": light,
        "dark": dark,
        "flipped": np.percentile(plane[:, :third], 20) > np.percentile(plane[:, -third:], 20),
        "area": squares_across(plane) * squares_across(plane.T) * SQUARE**2 / (WIDTH * HEIGHT),
        "steepness": abs(np.diff(plane)).max() / max(light - dark, 1),
        "alignment": min(alignment(plane), alignment(plane.T)),
        "erased": (normalised == 0).all(axis=0).mean() > 0.01,
    }
    return tuple(found[name] for name in TRACES)


def require_each_once(labels: list[int], count: int) -> None:
    require(sorted(labels) == list(range(count)), "the samples are not those of the data, each once")
    require(labels != sorted(labels), "the samples are not shuffled")


def read_views(batches: Iterable[Batch], sides: list[int]) -> list[Array]:
    """Returns each view's traces, in the order of the boards."""
    views: list[list[tuple[float, ...]]] = [[] for _ in sides]
    labels = []
    for *fields, label in batches:
        require(len(fields) == len(sides), f"there are {len(fields)} views, and should be {len(sides)}")
        labels += np.asarray(label).flatten().tolist()
        for view, side, images in zip(views, sides, map(np.asarray, fields), strict=True):
            require(images.dtype == np.float32, f"the images are {images.dtype}")
            require(images.shape[1:] == (3, side, side), f"the images have the shape {images.shape}")
            view += map(traces_of, images)
    require_each_once(labels, BOARDS)
    tables = [np.array(view, [(name, "f8") for name in TRACES])[np.argsort(labels)] for view in views]
    require(all(table["grey"][1::2].mean() > 0.95 for table in tables), "an image has another's label")
    return tables


def require_share(cases: Array, low: float, high: float, what: str) -> None:
    require(low < cases.mean() < high, f"{cases.mean():.0%} of the images are {what}, not {low:.0%} to {high:.0%}")


def require_crops(view: Array, low: float, high: float) -> None:
    area = np.median(view["area"])
    require(low < area < high and view["area"].std() > 0.05, f"the crops' areas are not as they should be: {area:.2f}")


def check_randaugment(job: Job, batches: Iterable[Batch]) -> None:
    (view,) = read_views(batches, [SIDE])
    grey, orange = view[1::2], view[::2]
    require_share(orange["grey"], -1, 0.4, "grey")  # solarizing takes the colour out of some
    require_crops(view, 0.25, 0.6)
    require_share(view["flipped"], 0.3, 0.62, "flipped")
    require_share(view["alignment"] < 3, 0.15, 0.55, "rotated or sheared")
    require_share((grey["light"] > 150) & (grey["light"] < 225), 0.18, 0.6, "darkened by jitter")
    require_share(view["erased"], 0.12, 0.37, "erased")


def check_dino(job: Job, batches: Iterable[Batch]) -> None:
    first, second, *rest = read_views(batches, [SIDE] * 2 + [LOCAL_SIDE] * LOCAL_VIEWS)
    local = np.concatenate(rest)
    for view in first, second, local:
        orange = view[::2]
        require_share(orange["grey"], 0.06, 0.35, "grey")
        require_share(abs(orange["hue"] - 0.5)[orange["grey"] == 0] > 0.1, 0.4, 0.9, "changed in hue")
        require_share(view["flipped"], 0.33, 0.65, "flipped")
        require_share(view["light"][1::2] < 225, 0.15, 0.65, "darkened by jitter")
    require_crops(first, 0.45, 0.75)
    require_crops(local, 0.15, 0.3)
    require(len({view["area"].tobytes() for view in rest}) == LOCAL_VIEWS, "two views have the same crops")
    require_share(first["steepness"] < 0.4, 0.2, 0.7, "blurred in the first view")
    require_share(second["steepness"] < 0.4, -1, 0.15, "blurred in the second view")
    require_share(local["steepness"] < 0.4, 0.1, 0.35, "blurred in the small views")
    require_share(second["light"][1::2] < 128, 0.06, 0.35, "solarized")


def check_cifar(job: Job, batches: Iterable[Batch]) -> None:
    """Each image must be exactly one of the crops of the padded image that its label names, or that crop's mirror."""
    stored, _ = job.labelled_arrays()
    padded = np.pad(stored.transpose(0, 3, 1, 2), [(0, 0)] * 2 + [(CIFAR_PADDING, CIFAR_PADDING)] * 2)
    crops = np.lib.stride_tricks.sliding_window_view(padded, (3, CIFAR_SIDE, CIFAR_SIDE), (1, 2, 3))[:, 0]
    labels, draws = [], []
    for images, numbers in (map(np.asarray, batch) for batch in batches):
        require(images.dtype == np.float32, f"the images are {images.dtype}")
        require(images.shape[1:] == crops.shape[3:], f"the images have the shape {images.shape}")
        for image, number in zip(images, numbers.flatten().tolist(), strict=True):
            levels = levels_of(image).round().astype(np.uint8)
            require(abs(levels_of(image) - levels).max() < 0.01, "the values are not those of normalised levels")
            matches = np.argwhere([(crops[number] == each).all(axis=(2, 3, 4)) for each in (levels, levels[..., ::-1])])
            require(len(matches), "an image is not a crop of the one that its label names")
            draws.append(matches[0])
            labels.append(number)
    require_each_once(labels, len(stored))
    flips, tops, lefts = np.transpose(draws)
    require_share(flips, 0.4, 0.6, "flipped")
    require(len(set(tops)) == len(set(lefts)) == 2 * CIFAR_PADDING + 1, "some places are never cropped")


CHECKS = {"randaugment": check_randaugment, "dino": check_dino, "cifar": check_cifar}
