"""FLAC files to padded batches, with ringfeed's stages."""

from collections.abc import Iterator

import ringfeed
import ringfeed.torch
from workloads import SPEECH_BUDGET, SPEECH_RATE, Batch, Job


def decoded(job: Job, rows: ringfeed.Source) -> ringfeed.Source:
    return rows.read_files(["audio"], root=job.folder).decode_audio("audio", sample_rate=SPEECH_RATE)


def batches(job: Job, clips: ringfeed.Source, workers: int) -> Iterator[Batch]:
    loader = ringfeed.torch.DataLoader(
        clips, job.batch_size, True, num_workers=workers, persistent_workers=True, seed=0
    )
    for batch in job.epochs(loader):
        yield batch["audio"], batch["audio_length"], batch["text"]


def load(job: Job, workers: int) -> Iterator[Batch]:
    """By the durations in the table, as the peer's sampler goes."""
    buckets = ringfeed.open(job.path).bucket(SPEECH_BUDGET // SPEECH_RATE, field="seconds")
    yield from batches(job, decoded(job, buckets).pad(), workers)


def load_without_durations(job: Job, workers: int) -> Iterator[Batch]:
    yield from batches(job, decoded(job, ringfeed.open(job.path)).bucket(SPEECH_BUDGET), workers)
