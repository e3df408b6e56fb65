"""Raw text to training rows, in a dataset for torch's DataLoader that is written by hand.

Each worker takes its share of the shuffled row groups, and shuffles the documents of a few at a time.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from pyarrow import parquet
from torch.utils import data

from contenders import gpt2
from contenders.with_torch import loader
from workloads import EOS, PACKED_LENGTH, PACKED_ROWS, Batch, Job

GROUPS_SHUFFLED, TEXTS_A_CALL = 4, 32


def row_groups(job: Job) -> list[tuple[str, int]]:
    return [(path, group) for path in job.files() for group in range(parquet.ParquetFile(path).num_row_groups)]


def read(path: str, group: int) -> Any:
    file = parquet.ParquetFile(path, memory_map=True, pre_buffer=False)
    return file.read_row_group(group, ["text"], use_threads=False)["text"]


class Packed(data.IterableDataset[Any]):
    def __init__(self, job: Job, pack: Callable[[Iterator[Any]], Iterator[Any]]) -> None:
        self.job, self.pack, self.groups = job, pack, row_groups(job)
        self.encode = gpt2.batch_encoder(gpt2.load(job))

    def documents(self) -> Iterator[Any]:
        worker, order = data.get_worker_info(), random.Random(0)
        for _ in self.job.epochs([None]):
            groups = order.sample(self.groups, len(self.groups))[worker.id :: worker.num_workers]
            for some in itertools.batched(groups, GROUPS_SHUFFLED):
                texts = [text for group in some for text in read(*group).to_pylist()]
                random.shuffle(texts)
                for few in itertools.batched(texts, TEXTS_A_CALL):
                    yield from self.encode(list(few))

    def __iter__(self) -> Iterator[Any]:
        return self.pack(self.documents())


def rows_from_a_list(documents: Iterator[Any]) -> Iterator[Any]:
    """As it is commonly written."""
    waiting: list[int] = []
    for ids in documents:
        waiting += ids if isinstance(ids, list) else ids.tolist()
        waiting.append(EOS)
        while len(waiting) >= PACKED_LENGTH:
            yield torch.tensor(waiting[:PACKED_LENGTH])
            del waiting[:PACKED_LENGTH]


def batches_from_arrays(documents: Iterator[Any]) -> Iterator[Any]:
    """No Python object for a token, and one copy for a batch."""
    size, end = PACKED_ROWS * PACKED_LENGTH, np.array([EOS])
    waiting: list[Any] = []
    count = 0
    for ids in documents:
        waiting += ids, end
        count += len(ids) + 1
        while count >= size:
            joined = np.concatenate(waiting, dtype=np.int64)
            yield torch.from_numpy(joined[:size])
            waiting, count = [joined[size:]], count - size
    yield torch.from_numpy(np.concatenate(waiting, dtype=np.int64)[: count - count % PACKED_LENGTH])


def plain(job: Job, workers: int) -> Iterator[Batch]:
    for batch in loader(Packed(job, rows_from_a_list), workers, batch_size=PACKED_ROWS):
        yield (batch.view(-1),)


def tuned(job: Job, workers: int) -> Iterator[Batch]:
    for batch in loader(Packed(job, batches_from_arrays), workers, batch_size=None):
        yield (batch,)
