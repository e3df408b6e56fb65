"""Shuffled samples from a cold disk, beside fio, their own warm rate and torch's DataLoader."""

import collections
import json
import math
import mmap
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import data
import numpy as np
import page_cache
from trials import BATCH_SIZE, Bench, Row, load, ratios, time_batches

GOAL = 0.8
TORCH_WORKERS = (2, 8, 32)
SHARE_OF_A_FILE = 0.1  # that a trial reads. Neighbours share a page, so with more it would not stay cold
SHARE_OF_FILES = 0.4


class Records(NamedTuple):
    """Samples of one size in one file."""

    path: Path
    offset: int
    stride: int
    size: int
    dtype: str = "uint8"

    @property
    def length(self) -> int:
        return (self.path.stat().st_size - self.offset - self.size) // self.stride + 1


class Workload(NamedTuple):
    name: Path
    options: dict[str, Any]
    files: list[Path]
    samples: int
    reads: Records  # what fio imitates


class RecordDataset:
    """One pread() a sample. The faults of a memmap would read so far ahead that the file would soon be warm."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.fd = os.open(records.path, os.O_RDONLY)
        os.posix_fadvise(self.fd, 0, 0, os.POSIX_FADV_RANDOM)

    def __len__(self) -> int:
        return self.records.length

    def __getitem__(self, index: int) -> np.ndarray:
        r = self.records
        return np.frombuffer(os.pread(self.fd, r.size, r.offset + index * r.stride), r.dtype).copy()


class ImageDataset:
    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        from PIL import Image

        with Image.open(self.files[index]) as image:
            return np.array(image.convert("RGB")), int(self.files[index].parent.name)


def torch_rates(work: Workload, seconds: float) -> dict[int, float]:
    import warnings

    from torch.utils.data import DataLoader

    warnings.filterwarnings("ignore", "This DataLoader will create")
    dataset: Any = ImageDataset(work.files) if work.name.is_dir() else RecordDataset(work.reads)
    rates = {}
    for workers in TORCH_WORKERS:
        page_cache.drop(work.files)
        loader = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers, drop_last=True)
        rates[workers] = time_batches(time.monotonic(), loader, work.samples, seconds).rate
    return rates


def page_sizes(reads: Records) -> str:
    """The whole pages that a sample touches, as fio's sizes with their percentages."""
    starts = (reads.offset + i * reads.stride for i in range(mmap.PAGESIZE))
    counts = collections.Counter(math.ceil((start % mmap.PAGESIZE + reads.size) / mmap.PAGESIZE) for start in starts)
    return ":".join(f"{n * mmap.PAGESIZE}/{100 * count // mmap.PAGESIZE}" for n, count in counts.items())


def fio_rate(work: Workload, direct: bool, seconds: float, seed: int) -> float:
    reads = work.reads
    job: dict[str, object] = {"name": "reads", "filename": reads.path, "rw": "randread", "randseed": seed + 1}
    job |= {"ioengine": "io_uring", "iodepth": 64, "direct": int(direct), "norandommap": 1, "gtod_reduce": 1}
    job |= {"number_ios": work.samples, "runtime": f"{seconds * 1000:.0f}ms", "output-format": "json"}
    if direct:
        job |= {"bssplit": page_sizes(reads), "blockalign": mmap.PAGESIZE}
    else:
        job |= {"bs": reads.size, "blockalign": reads.stride, "offset": reads.offset}
    page_cache.drop([reads.path])
    command = ["fio", "--readonly", *(f"--{key}={value}" for key, value in job.items())]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(json.loads(output[output.index("{") :])["jobs"][0]["read"]["iops"])


def compare(bench: Bench, work: Workload) -> Iterator[Row]:
    rates = collections.defaultdict(list)
    with bench.scratch() as home:
        for seed in range(bench.repeats):
            page_cache.fill(work.files)
            rates["warm"].append(load(bench, home, str(work.name), work.options, work.samples, seed).rate)
            rates["direct"].append(fio_rate(work, True, bench.seconds, seed))
            rates["buffered"].append(fio_rate(work, False, bench.seconds, seed))
            page_cache.drop(work.files)
            rates["cold"].append(load(bench, home, str(work.name), work.options, work.samples, seed).rate)
            rates["resident"].append(page_cache.resident_share(work.files))
            for workers, rate in bench.apart(home, torch_rates, work, bench.seconds / 2).items():
                rates[f"torch {workers}"].append(rate)

    def median(name: str) -> float:
        return statistics.median(rates[name])

    limit = min(max("direct", "buffered", key=median), "warm", key=median)
    best_torch = max((f"torch {workers}" for workers in TORCH_WORKERS), key=median)
    yield Row("ringfeed, cold, samples a second", rates["cold"])
    yield Row("share of the pages in memory afterwards", rates["resident"])
    yield Row("ringfeed, warm", rates["warm"])
    yield Row("fio, direct, the pages of a sample", rates["direct"])
    yield Row(f"fio, buffered, {work.reads.size} bytes", rates["buffered"])
    yield Row(f"{best_torch} workers, its best, cold", rates[best_torch])
    yield Row(f"cold over {limit}, which is the limit", ratios(rates["cold"], rates[limit]), least=GOAL)
    yield Row("cold over torch", ratios(rates["cold"], rates[best_torch]), least=1)


def compare_records(bench: Bench, reads: Records, options: dict[str, Any]) -> Iterator[Row]:
    return compare(bench, Workload(reads.path, options, [reads.path], int(reads.length * SHARE_OF_A_FILE), reads))


def cold_tokens(bench: Bench) -> Iterator[Row]:
    """Windows of 2,049 tokens from a cold file"""
    reads = Records(bench.dataset(data.tokens) / "tokens.bin", 0, 2 * data.SEQ_LEN, 2 * data.SEQ_LEN + 2, "int16")
    return compare_records(bench, reads, {"dtype": "uint16", "seq_len": data.SEQ_LEN})


def cold_rows(bench: Bench) -> Iterator[Row]:
    """Rows of 3,072 bytes from a cold .npy file"""
    size = math.prod(data.ROW_SHAPE)
    return compare_records(bench, Records(bench.dataset(data.rows) / "rows.npy", data.NPY_HEADER, size, size), {})


def cold_images(bench: Bench) -> Iterator[Row]:
    """Cold JPEG files of 64 by 64 pixels, decoded. fio reads their mean size from one large file"""
    folder = bench.dataset(data.images)
    files = sorted(folder.glob("*/*"))
    size = round(statistics.mean(file.stat().st_size for file in files[:100]))
    reads = Records(bench.dataset(data.tokens) / "tokens.bin", 0, mmap.PAGESIZE, size)
    return compare(bench, Workload(folder, {}, files, int(len(files) * SHARE_OF_FILES), reads))
