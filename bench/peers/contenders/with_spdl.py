"""SPDL: threads that each take a whole batch, through calls that release the GIL."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import spdl.io
from spdl.pipeline import PipelineBuilder

from contenders import lines, opencv, with_numpy
from contenders.opencv import Array
from workloads import SIDE, Batch, Job


def run(source: Iterable[Any], stage: Callable[[Any], Any], threads: int) -> Iterator[Any]:
    wanted = True
    source = itertools.takewhile(lambda _: wanted, source)
    builder = PipelineBuilder().add_source(source).pipe(stage, concurrency=threads).add_sink(8)
    pipeline = builder.build(num_threads=threads, max_failures=0, use_thread_output_queue=True)
    with pipeline.auto_stop():
        try:
            yield from pipeline.get_iterator()
        except GeneratorExit:  # stopping a pipeline whose queues are full takes seconds
            wanted = False
            for _ in pipeline.get_iterator():
                pass


def transform_with_ffmpeg(jpeg: bytes, out: Array) -> None:
    """SPDL's own decoder, with the crop, the resize and the flip in its filter graph."""
    packets = spdl.io.demux_image(jpeg)
    left, top, width, height = opencv.draw_crop(packets.width, packets.height)
    filters = [f"crop={width}:{height}:{left}:{top}", f"scale={SIDE}:{SIDE}:flags=bilinear"]
    filters += ["hflip"] * (random.random() < 0.5) + ["format=pix_fmts=rgb24"]
    frames = spdl.io.decode_packets(packets, filter_desc=",".join(filters))
    opencv.normalise(opencv.cv2.split(spdl.io.to_numpy(spdl.io.convert_frames(frames))), out)


def images(job: Job, threads: int, decoder: str) -> Iterator[Batch]:
    items = job.labelled_images()
    transform = transform_with_ffmpeg if decoder == "ffmpeg" else opencv.transform

    def load(indices: Array) -> Batch:
        images = np.empty((len(indices), 3, SIDE, SIDE), np.float32)
        for index, image in zip(indices, images, strict=True):
            transform(Path(items[index][0]).read_bytes(), image)
        return images, np.array([items[index][1] for index in indices])

    yield from run(with_numpy.shuffled_batches(job, len(items)), load, threads)


def text(job: Job, threads: int, parser: str) -> Iterator[Batch]:
    """A stage's results cross its event loop one by one, so they are handed over a file at a time."""

    def load(path: str) -> list[Batch]:
        return [(batch,) for batch in lines.text_batches(path, parser, job.batch_size)]

    for batches in run(job.epochs(job.files()), load, threads):
        yield from batches


def gather(job: Job, threads: int) -> Iterator[Batch]:
    """Likewise, a task gathers 64 batches."""
    samples = with_numpy.samples_of(job.path)
    order = with_numpy.shuffled_batches(job, len(samples))

    def load(group: list[Array]) -> list[Batch]:
        return [(with_numpy.take(samples, indices),) for indices in group]

    for batches in run(iter(lambda: list(itertools.islice(order, 64)), []), load, threads):
        yield from batches
