"""Raw text to training rows, with a stream of Hugging Face's `datasets` in torch's DataLoader."""

from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np

from contenders import gpt2
from contenders.with_torch import loader
from workloads import EOS, PACKED_LENGTH, PACKED_ROWS, Batch, Job

TEXTS_A_CALL = 128  # each call drops the tokens that fill no row


def load(job: Job, workers: int) -> Iterator[Batch]:
    encode = gpt2.batch_encoder(gpt2.load(job))

    def pack(texts: list[str]) -> dict[str, Any]:
        tokens = np.concatenate([piece for ids in encode(texts) for piece in (ids, [EOS])], dtype=np.int64)
        return {"tokens": list(tokens[: len(tokens) - len(tokens) % PACKED_LENGTH].reshape(-1, PACKED_LENGTH))}

    stream = datasets.IterableDataset.from_parquet(
        job.files(), columns=["text"], cache_dir=str(job.folder.parent / "cache")
    )
    stream = stream.shuffle(seed=0, buffer_size=4000)
    rows = stream.map(pack, input_columns="text", remove_columns="text", batched=True, batch_size=TEXTS_A_CALL)
    for batch in job.epochs(loader(rows, workers, batch_size=PACKED_ROWS)):
        yield (batch["tokens"].view(-1),)
