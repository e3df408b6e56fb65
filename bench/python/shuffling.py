"""How well a shuffled stream mixes sorted data, and what that costs.

    python bench/python/shuffling.py [--fashion-mnist /usr/share/datasets/fashion-mnist]

It needs pyarrow and psutil. The folder of Fashion-MNIST is that of Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import io
import itertools
import os
import tarfile
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

import ringfeed

ROWS, CLASSES, BATCH_SIZE, TARS, WORKERS = 10**6, 10, 64, 40, 2


def write_tars(folder: Path, labels: list[int]) -> None:
    folder.mkdir()
    for number in range(TARS):
        with tarfile.open(folder / f"{number:02}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for row in range(number * ROWS // TARS, (number + 1) * ROWS // TARS):
                member = tarfile.TarInfo(f"{row}.cls")
                member.size = 1
                archive.addfile(member, io.BytesIO(b"%d" % labels[row]))


def write_sorted(folder: Path) -> list[Path]:
    """Each with its writer's defaults."""
    labels = np.arange(ROWS) * CLASSES // ROWS
    table = pa.table({"id": np.arange(ROWS), "cls": labels})
    lines = "".join(f'{{"id":{row},"cls":{label}}}\n' for row, label in enumerate(labels.tolist())).encode()

    csv.write_csv(table, folder / "a.csv")
    (folder / "a.jsonl").write_bytes(lines)
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(lines))
    parquet.write_table(table, folder / "a.parquet")
    with pa.ipc.new_file(folder / "a.feather", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
        file.write_table(table, 1 << 16)
    write_tars(folder / "tar", labels.tolist())
    ringfeed.pack(ringfeed.open(folder / "a.csv"), folder / "packed")
    return sorted(folder.iterdir())


def shuffled(source: ringfeed.Source, seed: int = 1, **options: Any) -> ringfeed.DataLoader:
    return ringfeed.DataLoader(source, BATCH_SIZE, shuffle=True, seed=seed, num_workers=WORKERS, **options)


def count_classes(path: Path, **options: Any) -> str:
    start = time.perf_counter()
    batches = iter(shuffled(ringfeed.open(path, mode="iterable"), **options))
    first = next(batches)
    waited = time.perf_counter() - start
    counts = [len(set(batch["cls"].tolist())) for batch in itertools.chain([first], batches)]
    means = (np.mean(some) for some in (counts, counts[:100], counts[-100:]))
    return "".join(f"{mean:7.2f}" for mean in means) + f"{waited:7.2f}"


def compare_formats(folder: Path) -> None:
    print(f"{'classes a batch':16}{'    all  first   last first s':29}with a twentieth of the stored size")
    for path in write_sorted(folder):
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        print(f"{path.name:16}{count_classes(path)} {count_classes(path, shuffle_memory=size // 20)}", flush=True)


def weigh_mix(folder: Path) -> None:
    """100 sources of 48 MB, for long enough that the windows have grown to their full size."""
    (folder / "0.jsonl").write_text(f'{{"text":"{"x" * 2000}"}}\n' * 24000)
    for number in range(1, 100):
        os.link(folder / "0.jsonl", folder / f"{number}.jsonl")

    me, most = psutil.Process(), 0
    before = me.memory_full_info().pss
    for step, _ in zip(range(12000), shuffled(ringfeed.mix(map(ringfeed.open, folder.iterdir()))), strict=False):
        if step % 500 == 0:
            most = max(most, sum(process.memory_full_info().pss for process in [me, *me.children(recursive=True)]))
    print(f"a mix of 100 sources: {most / 1e6:.0f} MB in all processes, of which Python had {before / 1e6:.0f} before")


def read_idx(folder: Path, name: str) -> dict[str, Any]:
    images = np.frombuffer(gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    order = np.argsort(labels, kind="stable")
    return {"x": images.reshape(len(labels), -1)[order], "y": labels[order]}


def accuracy(loader: ringfeed.DataLoader, test: dict[str, Any]) -> float:
    """Of a linear classifier after one epoch of SGD, with a rate that falls from 0.1 to 0."""
    weights, bias = np.zeros((test["x"].shape[1], CLASSES), np.float32), np.zeros(CLASSES, np.float32)
    for step, batch in enumerate(loader):
        x, rate = batch["x"] / np.float32(255), 0.1 * (1 - step / len(loader))
        logits = x @ weights + bias
        gradient = np.exp(logits - logits.max(axis=1, keepdims=True))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(len(x)), batch["y"]] -= 1
        weights -= rate * x.T @ gradient / len(x)
        bias -= rate * gradient.mean(axis=0)
    return float(100 * np.mean((test["x"] / 255 @ weights + bias).argmax(axis=1) == test["y"]))


def train(folder: Path, data: Path) -> None:
    columns, test = read_idx(data, "train"), read_idx(data, "t10k")
    images = pa.FixedSizeListArray.from_arrays(columns["x"].ravel(), columns["x"].shape[1])
    parquet.write_table(pa.table({"x": images, "y": columns["y"]}), folder / "a.parquet")
    ringfeed.pack(ringfeed.from_arrays(columns), folder / "packed")

    streams = {path.name: ringfeed.open(path, mode="iterable") for path in sorted(folder.iterdir())}
    for name, source in {"map-style": ringfeed.from_arrays(columns), **streams}.items():
        print(f"Fashion-MNIST, {name}:", *(f"{accuracy(shuffled(source, seed), test):.2f}%" for seed in range(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fashion-mnist", type=Path, metavar="FOLDER", help="also train on it, sorted by label")
    data = parser.parse_args().fashion_mnist

    warnings.simplefilter("ignore", ringfeed.LoaderWarning)  # of the gzip file, which is meant not to fit
    for measure in weigh_mix, compare_formats:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
    if data:
        with tempfile.TemporaryDirectory() as folder:
            train(Path(folder), data)


if __name__ == "__main__":
    main()
