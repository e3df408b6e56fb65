"""Packing tokens into rows, against a packer written in NumPy.

    python bench/python/packing.py

Each reads the same file of uint16 tokens in this process, finds its documents by their last token, and gives batches
with `tokens`, `segments` and `positions`. The figures are millions of tokens for each second of CPU time.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ringfeed

EOS, ROW, BATCH_SIZE = 50256, 2049, 32

Batches = Iterable[dict[str, Any]]


def write_tokens(path: Path, count: int, mean_length: int) -> None:
    rng = np.random.default_rng(0)
    tokens = rng.integers(0, EOS, count, np.uint16)
    ends = np.cumsum(rng.geometric(1 / mean_length, 2 * count // mean_length))
    tokens[ends[ends < count]] = tokens[-1] = EOS
    np.save(path, tokens)


def numpy_packer(path: Path, shuffle: bool) -> Iterator[dict[str, Any]]:
    """It shuffles the documents of the whole file, and leaves out the last short batch."""
    tokens = np.asarray(np.load(path, mmap_mode="r"))
    ends = np.flatnonzero(tokens == EOS) + 1
    lengths = np.diff(ends, prepend=0)
    if shuffle:
        order = np.random.default_rng(0).permutation(len(ends))
        spans = zip((ends - lengths)[order].tolist(), ends[order].tolist(), strict=True)
        tokens = np.concatenate([tokens[begin:end] for begin, end in spans])
        ends = np.cumsum(lengths[order])

    size = ROW * BATCH_SIZE
    places, row_starts = np.arange(size, dtype=np.int32), np.arange(0, size, ROW)
    for at in range(0, len(tokens) - size + 1, size):
        first, last = np.searchsorted(ends, [at, at + size])
        starts = np.union1d(ends[first:last] - at, row_starts)
        counts = np.diff(starts, append=size)
        numbers = np.arange(1, len(starts) + 1) - np.searchsorted(starts, starts // ROW * ROW)
        yield {
            "tokens": tokens[at : at + size].reshape(-1, ROW).copy(),
            "segments": np.repeat(numbers.astype(np.int32), counts).reshape(-1, ROW),
            "positions": (places - np.repeat(starts.astype(np.int32), counts)).reshape(-1, ROW),
        }


def stage(path: Path, shuffle: bool) -> Batches:
    return ringfeed.DataLoader(ringfeed.open(path, eos=EOS).pack_sequences(ROW), BATCH_SIZE, shuffle, seed=0)


def keyword(path: Path, shuffle: bool) -> Batches:
    return ringfeed.DataLoader(ringfeed.open(path, eos=EOS, pack=ROW), BATCH_SIZE, shuffle, seed=0)


def rate(packer: Callable[[Path, bool], Batches], path: Path, shuffle: bool) -> float:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RINGFEED_CACHE"] = cache  # so that an index of the documents is built each time
        began = time.process_time()
        tokens = sum(int(batch["tokens"].size) for batch in packer(path, shuffle))
        return tokens / (time.process_time() - began) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=100_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best is shown")
    arguments = parser.parse_args()

    print("| tokens a document | order | NumPy | `pack_sequences` | `open(pack=)` |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for mean_length in 1000, 50:
            path = Path(folder, f"{mean_length}.npy")
            write_tokens(path, arguments.tokens, mean_length)
            for shuffle in False, True:
                theirs, *ours = (
                    max(rate(packer, path, shuffle) for _ in range(arguments.repeats))
                    for packer in (numpy_packer, stage, keyword)
                )
                cells = " | ".join(f"{each:.0f} ({each / theirs:.1f} times)" for each in ours)
                print(f"| {mean_length} | {'shuffled' if shuffle else 'in order'} | {theirs:.0f} | {cells} |")


if __name__ == "__main__":
    main()
