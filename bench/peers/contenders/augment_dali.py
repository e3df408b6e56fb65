"""The recipes in DALI's CPU pipeline. A step that is taken by chance runs only on the samples that drew it."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali import math as dali_math
from nvidia.dali.auto_aug import rand_augment

from contenders import with_numpy
from workloads import CIFAR_PADDING, CIFAR_SIDE, LOCAL_SIDE, LOCAL_VIEWS, MEAN, SIDE, STD, Batch, Job

RATIOS = [3 / 4, 4 / 3]


def chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def around(middle: float, spread: float) -> Any:
    return fn.random.uniform(range=[middle - spread, middle + spread])


def flip_and_normalise(images: Any) -> Any:
    """One operator does both. No step before it favours a side, so the flip may as well come last."""
    mean, std = ([255 * value for value in values] for values in (MEAN, STD))
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(images, dtype=types.FLOAT, output_layout="CHW", mean=mean, std=std, mirror=mirror)


def erase(images: Any) -> Any:
    area = fn.random.uniform(range=[0.02, 0.33])
    ratio = dali_math.exp(fn.random.uniform(range=[math.log(0.3), math.log(3.3)]))
    shape = dali_math.min(dali_math.sqrt(fn.stack(area * ratio, area / ratio)), 1.0)
    anchor = (1 - shape) * fn.random.uniform(range=[0, 1], shape=[2])
    return fn.erase(images, anchor=anchor, shape=shape, axis_names="HW", normalized=True, fill_value=0)


@pipeline_def(enable_conditionals=True)
def randaugment_pipeline(folder: str) -> Any:
    jpegs, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="files")
    images = fn.decoders.image_random_crop(jpegs, device="cpu", random_area=[0.08, 1], random_aspect_ratio=RATIOS)
    images = fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_CUBIC)
    images = rand_augment.rand_augment(images, n=2, m=9, fill_value=0, interp_type=types.INTERP_NN)
    images = fn.color_twist(images, brightness=around(1, 0.4), contrast=around(1, 0.4), saturation=around(1, 0.4))
    images = flip_and_normalise(images)
    if chance(0.25):
        images = erase(images)
    return images, labels


def dino_view(images: Any, side: int, area: list[float], blur: float, solarize: float = 0) -> Any:
    images = fn.random_resized_crop(
        images, size=[side, side], random_area=area, random_aspect_ratio=RATIOS, interp_type=types.INTERP_CUBIC
    )
    if chance(0.8):
        factors = {"brightness": around(1, 0.4), "contrast": around(1, 0.4), "saturation": around(1, 0.2)}
        images = fn.color_twist(images, hue=around(0, 36), **factors)
    if chance(0.2):
        images = fn.saturation(images, saturation=0)
    if chance(blur):
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=[0.1, 2]))
    if solarize and chance(solarize):
        images = fn.lookup_table(
            images, keys=list(range(256)), values=[min(k, 255 - k) for k in range(256)], dtype=types.UINT8
        )
    return flip_and_normalise(images)


@pipeline_def(enable_conditionals=True)
def dino_pipeline(folder: str) -> Any:
    jpegs, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="files")
    images = fn.decoders.image(jpegs, device="cpu")
    views = [dino_view(images, SIDE, [0.4, 1], 1), dino_view(images, SIDE, [0.4, 1], 0.1, solarize=0.2)]
    views += [dino_view(images, LOCAL_SIDE, [0.05, 0.4], 0.5) for _ in range(LOCAL_VIEWS)]
    return *views, labels


@pipeline_def
def cifar_pipeline(source: Any) -> Any:
    images, labels = fn.external_source(source, num_outputs=2, layout=["HWC", ""], cycle="quiet")
    corner = fn.random.uniform(values=list(range(-CIFAR_PADDING, CIFAR_PADDING + 1)), shape=[2], dtype=types.INT32)
    size = [CIFAR_SIDE, CIFAR_SIDE]
    images = fn.slice(images, start=corner, shape=size, axis_names="HW", out_of_bounds_policy="pad", fill_values=0)
    return flip_and_normalise(images), labels


def run(job: Job, define: Any, data: Any, samples: int, threads: int) -> Iterator[Batch]:
    pipeline = define(data, batch_size=job.batch_size, num_threads=threads, device_id=None, seed=0)
    pipeline.build()
    for _ in itertools.count() if job.endless else range(samples // job.batch_size):
        yield tuple(np.asarray(output.as_tensor()) for output in pipeline.run())


def randaugment(job: Job, threads: int) -> Iterator[Batch]:
    yield from run(job, randaugment_pipeline, job.path, len(job.labelled_images()), threads)


def dino(job: Job, threads: int) -> Iterator[Batch]:
    yield from run(job, dino_pipeline, job.path, len(job.labelled_images()), threads)


def cifar(job: Job, threads: int) -> Iterator[Batch]:
    images, labels = job.labelled_arrays()

    def gather() -> Iterator[Batch]:
        for indices in with_numpy.shuffled_batches(job, len(images)):
            yield images[indices], labels[indices]

    yield from run(job, cifar_pipeline, gather, len(images), threads)
