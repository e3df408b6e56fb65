#!/usr/bin/env python3
"""Streams one epoch from a server on loopback, with and without a delay before each answer, and compares the rates.

Each pass starts with an empty cache, and the two kinds take turns. `stream` is the ratio of their median rates from
the loader's start to the epoch's end. `whole` also counts opening the source. It exits with 1 if a `stream` is short
of the goal.
"""

import argparse
import io
import json
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "python"))

from storage_server import Server  # noqa: E402

GOAL = 0.8
MB = 10**6


def lines(size: int) -> bytes:
    """Records of 550 bytes, which zstd packs to about a third."""
    chance = random.Random(1)
    words = [chance.randbytes(chance.randrange(1, 5)).hex() for _ in range(5000)]
    texts = (" ".join(chance.choices(words, k=88)) for _ in range(size // 550))
    return "".join(f'{{"id":{i},"text":"{text}"}}\n' for i, text in enumerate(texts)).encode()


def packed_lines(size: int) -> bytes:
    return subprocess.run(["zstd", "-c"], input=lines(size), capture_output=True, check=True).stdout


def members(size: int) -> bytes:
    """Members of 110 kB, like photographs."""
    chance, out = random.Random(1), io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for i in range(size // 110000):
            member = tarfile.TarInfo(f"{i}.bin")
            member.size = 110000
            archive.addfile(member, io.BytesIO(chance.randbytes(member.size)))
    return out.getvalue()


WORKLOADS: dict[str, Callable[[int], bytes]] = {"jsonl": lines, "jsonl.zst": packed_lines, "tar": members}


def write_shards(folder: Path, ending: str, arguments: argparse.Namespace) -> None:
    """Links to one file, which the server's page cache then holds once."""
    folder.mkdir(parents=True)
    first = folder / f"0.{ending}"
    first.write_bytes(WORKLOADS[ending](arguments.shard_mb * MB))
    for i in range(1, arguments.shards):
        os.link(first, folder / f"{i}.{ending}")


def one_pass(server: Server, url: str, delay: float, arguments: argparse.Namespace) -> dict[str, float]:
    server.fault = lambda request: time.sleep(delay)
    command = [arguments.build / "loaderbench", "run", url, "-o", "mode=iterable", "--shuffle", "--json"]
    command += ["--workers", str(arguments.workers), "--batch-size", "256", "--epochs", "1", "--seconds", "3600"]
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "AWS_ENDPOINT_URL": server.url, "PATH": os.environ["PATH"]}
        start = time.monotonic()
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)["runs"][0] | {"whole": time.monotonic() - start}


def compare(server: Server, ending: str, arguments: argparse.Namespace) -> bool:
    delays = (0, arguments.delay_ms / 1000)
    pairs = [[one_pass(server, f"s3://data/{ending}", d, arguments) for d in delays] for _ in range(arguments.repeats)]
    if len({run["samples"] for pair in pairs for run in pair}) != 1:
        sys.exit(f"{ending}: the passes gave different numbers of samples")

    def medians(key: str) -> list[float]:
        return [statistics.median(pair[side][key] for pair in pairs) for side in (0, 1)]

    (quick, slow), whole = medians("mb_per_s"), medians("whole")
    ratios = [pair[1]["mb_per_s"] / pair[0]["mb_per_s"] for pair in pairs]
    print(
        f"{ending:10} {quick:8.0f} {slow:8.0f} {slow / quick:7.2f} {min(ratios):5.2f}-{max(ratios):.2f}"
        f" {whole[0] / whole[1]:6.2f} {medians('first_batch_ms')[1]:9.0f}",
        flush=True,
    )
    return slow / quick >= GOAL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder that holds loaderbench")
    for flag, default in {"--delay-ms": 50, "--workers": 2, "--shards": 48, "--shard-mb": 64, "--repeats": 3}.items():
        parser.add_argument(flag, type=int, default=default, help="default %(default)s")
    arguments = parser.parse_args()
    if not set(arguments.workloads) <= set(WORKLOADS):
        parser.error(f"the workloads are {', '.join(WORKLOADS)}")

    with tempfile.TemporaryDirectory() as root, Server(root) as server:
        print("workload       MB/s  delayed  stream     spread  whole  first ms")
        met = True
        for ending in arguments.workloads:
            write_shards(Path(root, "data", ending), ending, arguments)
            met &= compare(server, ending, arguments)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
