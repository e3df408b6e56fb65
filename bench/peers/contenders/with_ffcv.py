"""FFCV, on its own format. Its writer would encode the images again, so the JPEGs are put in as they are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ffcv import DatasetWriter, Loader, fields, transforms
from ffcv.fields import decoders, rgb_image
from ffcv.loader import OrderOption
from PIL import Image

from workloads import MEAN, SIDE, STD, Batch, Job


def store_unchanged(destination: Any, path: str, allocate: Any) -> None:
    jpeg = np.fromfile(path, np.uint8)
    with Image.open(path) as image:
        destination["width"], destination["height"] = image.size
    destination["mode"] = rgb_image.IMAGE_MODES["jpg"]
    destination["data_ptr"], storage = allocate(jpeg.size)
    storage[:] = jpeg


def convert(folder: Path, items: list[tuple[str, int]]) -> None:
    image = fields.RGBImageField()
    image.encode = store_unchanged  # the writer tells a field by its exact class
    writer = DatasetWriter(
        str(folder / "unfinished.beton"), {"image": image, "label": fields.IntField()}, num_workers=1
    )
    writer.from_indexed_dataset(items)
    (folder / "unfinished.beton").rename(folder / "images.beton")


def images(job: Job, workers: int) -> Iterator[Batch]:
    image = [
        decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE)),
        transforms.RandomHorizontalFlip(),
        transforms.NormalizeImage(255 * np.array(MEAN), 255 * np.array(STD), np.float32),
        transforms.ToTensor(),
        transforms.ToTorchImage(),
    ]
    pipelines = {"image": image, "label": [decoders.IntDecoder(), transforms.ToTensor()]}
    path = str(job.folder / "images.beton")
    options = {"num_workers": workers, "os_cache": True, "order": OrderOption.RANDOM, "drop_last": False}
    yield from job.epochs(Loader(path, job.batch_size, pipelines=pipelines, **options))


def prepare(job: Job) -> None:
    if not (job.folder / "images.beton").exists():
        convert(job.folder, job.labelled_images())
