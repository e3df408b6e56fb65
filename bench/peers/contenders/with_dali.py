"""DALI's CPU pipeline, as in its ResNet example: the decoder itself draws the crop, and decodes only that."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types

from workloads import MEAN, SIDE, STD, Batch, Job


@pipeline_def
def training(folder: str) -> Any:
    jpegs, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="files")
    images = fn.decoders.image_random_crop(
        jpegs, device="cpu", output_type=types.RGB, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
    )
    images = fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_LINEAR)
    mean, std = ([255 * value for value in values] for values in (MEAN, STD))
    images = fn.crop_mirror_normalize(
        images, dtype=types.FLOAT, output_layout="CHW", mean=mean, std=std, mirror=fn.random.coin_flip()
    )
    return images, labels


def images(job: Job, threads: int) -> Iterator[Batch]:
    pipeline = training(job.path, batch_size=job.batch_size, num_threads=threads, device_id=None, seed=0)
    pipeline.build()
    for _ in itertools.count() if job.endless else range(pipeline.epoch_size("files") // job.batch_size):
        yield tuple(np.asarray(output.as_tensor()) for output in pipeline.run())
