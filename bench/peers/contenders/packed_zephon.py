"""Raw text to training rows, with Zephon's operators. They take a tokenizer that has transformers' interface."""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import torch
from transformers import PreTrainedTokenizerFast
from zephon import Pipeline
from zephon.io import Dataset
from zephon.work import StaticMixtureWorkSource

from contenders import gpt2
from workloads import EOS, PACKED_LENGTH, PACKED_ROWS, Batch, Job


class Gigatoken:
    """Zephon copies its tokenizer, and gigatoken's cannot be copied. So each copy loads its own."""

    name_or_path = pad_token = eos_token = None

    def __init__(self, job: Job) -> None:
        self.job, self.loaded = job, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Gigatoken, (self.job,)

    def __call__(self, texts: list[str], **options: Any) -> dict[str, Any]:
        self.loaded = self.loaded or gpt2.load(self.job)
        return {"input_ids": self.loaded.encode_batch_list(texts, parallel=False)}


def tokenizer_for(job: Job) -> Any:
    if job.workload.options["library"] == "gigatoken":
        return Gigatoken(job)
    return PreTrainedTokenizerFast(tokenizer_object=gpt2.load(job))


def prepare(job: Job) -> None:
    if not (job.folder / "index.json").exists():
        subprocess.run([sys.executable, "-m", "zephon.build_index", "parquet", job.folder], check=True)


def load(job: Job, workers: int, runner: str) -> Iterator[Batch]:
    datasets = [Dataset.from_path("text", str(job.folder))]
    work = StaticMixtureWorkSource(datasets, {"text": 1}, 4096 if job.endless else 256, shuffle_within_shard=True)
    special = {"special_tokens": "eos", "eos_token_id": EOS}
    pipeline = (
        Pipeline(work)
        .tokenize(tokenizer_for(job), field="text", add_attention_mask=False, parallelism=workers, **special)
        .pack_flat(PACKED_LENGTH, algorithm="wrap")
        .batch(PACKED_ROWS, drop_last=False)
        .options(runner=runner)
    )
    for batch in job.epochs(pipeline):
        yield (batch.to_training(dtype=torch.int64)["input_ids"].view(-1),)
