"""soundfile and soxr in torch's DataLoader, with a sampler that buckets by the lengths in the table."""

import random
from collections.abc import Iterator
from typing import Any

import soundfile
import soxr
import torch
from torch.nn.utils.rnn import pad_sequence

from workloads import SPEECH_BUDGET, SPEECH_RATE, Batch, Job

POOL = 512  # clips that are sorted together


class Clips:
    def __init__(self, job: Job) -> None:
        self.folder, self.rows = job.folder, job.table()

    def __getitem__(self, index: int) -> tuple[torch.Tensor, str]:
        row = self.rows[index]
        stored, rate = soundfile.read(self.folder / row["audio"], dtype="float32")
        return torch.from_numpy(soxr.resample(stored, rate, SPEECH_RATE, quality="HQ")), row["text"]


class Buckets:
    def __init__(self, clips: Clips) -> None:
        self.frames = [float(row["seconds"]) * SPEECH_RATE for row in clips.rows]
        self.random = random.Random(0)

    def __iter__(self) -> Iterator[list[int]]:
        order = self.random.sample(range(len(self.frames)), len(self.frames))
        for start in range(0, len(order), POOL):
            batches: list[list[int]] = [[]]
            for index in sorted(order[start : start + POOL], key=self.frames.__getitem__):
                if (len(batches[-1]) + 1) * self.frames[index] > SPEECH_BUDGET:
                    batches.append([])
                batches[-1].append(index)
            yield from self.random.sample(batches, len(batches))


def collate(samples: list[tuple[torch.Tensor, str]]) -> Batch:
    clips, texts = zip(*samples, strict=True)
    return pad_sequence(list(clips), batch_first=True), torch.tensor([len(clip) for clip in clips]), list(texts)


def load(job: Job, workers: int) -> Iterator[Batch]:
    clips: Any = Clips(job)
    loader = torch.utils.data.DataLoader(
        clips, batch_sampler=Buckets(clips), num_workers=workers, collate_fn=collate, persistent_workers=True
    )
    yield from job.epochs(loader)
