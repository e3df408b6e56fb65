"""pyarrow's readers, with a thread for each file that is being read. They release the GIL."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import csv, parquet

from workloads import FEATURES, Batch, Job

T = TypeVar("T")
TYPES = csv.ConvertOptions(column_types=dict.fromkeys(FEATURES, pa.float32()))


def record_batches(path: str) -> Any:
    """Of a size that stays in the cache while it is turned into rows."""
    if path.endswith(".csv"):
        return csv.read_csv(path, csv.ReadOptions(use_threads=False), convert_options=TYPES).to_batches()
    return parquet.ParquetFile(path, memory_map=True, pre_buffer=False).iter_batches(8192, use_threads=False)


def in_threads(job: Job, read: Callable[[str], Iterator[T]], threads: int) -> Iterator[T]:
    ahead: deque[Future[list[T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for path in job.epochs(job.files()):
            ahead.append(pool.submit(lambda path: list(read(path)), path))
            if len(ahead) > threads:
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()


def alone(job: Job, threads: int) -> Iterator[Batch]:
    """Columns, which are counted and dropped."""
    yield from in_threads(job, lambda path: ((batch["label"].to_numpy(),) for batch in record_batches(path)), threads)
