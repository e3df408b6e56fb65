"""The Parquet reader alone plus the tokenizer alone.

Each process decodes a row group and drops it. It then encodes the same texts, which it made ready in advance, and drops
their ids. So it pays for no strings, shuffle, packing or delivery.
"""

import itertools
import multiprocessing
from collections.abc import Iterator
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from contenders import gpt2
from contenders.packed_torch import read, row_groups
from workloads import Batch, Job

GROUPS = 12  # of each process. They hold all of the prose, and more than the processor's caches do


def work(tokenizer: Any, groups: list[tuple[str, int]], counts: Connection) -> None:
    is_gigatoken = not hasattr(tokenizer, "encode_batch_fast")
    ready = [read(*group).cast(pa.binary() if is_gigatoken else pa.string()).to_pylist() for group in groups]
    for group, texts in itertools.cycle(zip(groups, ready, strict=True)):
        read(*group)
        for few in itertools.batched(texts, 250 if is_gigatoken else 8):
            results = map(tokenizer.encode, few) if is_gigatoken else tokenizer.encode_batch_fast(few)
            counts.send(sum(map(len, results)) + len(few))


def load(job: Job, processes: int) -> Iterator[Batch]:
    tokenizer, groups, context = gpt2.load(job), row_groups(job), multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)  # a count is written whole
    shares = (groups[number * GROUPS : (number + 1) * GROUPS] or groups[:GROUPS] for number in range(processes))
    workers = [context.Process(target=work, args=(tokenizer, share, writer)) for share in shares]
    try:
        for worker in workers:
            worker.start()
        writer.close()
        while True:
            yield (SimpleNamespace(shape=(reader.recv(),)),)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
