"""Map-style reading behind the server, with an empty object cache for each trial."""

import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import data
import page_cache
from loopback import ROOT, Counts
from trials import Bench, Row, Run, load, ratios

import ringfeed

RECIPE = {
    "crop": "random_resized",
    "size": 224,
    "flip": True,
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}


def load_remote(
    bench: Bench, home: str, url: str, options: dict[str, Any], samples: int, seed: int
) -> tuple[Run, Counts]:
    with bench.scratch() as cache:
        bench.server.reset(bench.delay_ms)
        run = load(bench, home, url, options | {"cache_dir": cache}, samples, seed)
        return run, bench.server.reset()


def remote_tokens(bench: Bench) -> Iterator[Row]:
    """Windows of 2,049 tokens from one object"""
    path = bench.dataset(data.tokens) / "tokens.bin"
    options = {"dtype": "uint16", "seq_len": data.SEQ_LEN}
    samples = path.stat().st_size // (2 * data.SEQ_LEN) // 20  # with more, many would be found in the cache
    page_cache.fill([path])
    with bench.scratch() as home:
        trials = [load_remote(bench, home, bench.url_of(path), options, samples, seed) for seed in range(bench.repeats)]
    yield Row("first batch, seconds", [run.first_batch for run, _ in trials], most=0.5)
    yield Row("windows a second", [run.rate for run, _ in trials], least=1000)
    yield Row("kB a window, counting what was read ahead", [c.bytes / run.samples / 1000 for run, c in trials], most=64)
    yield Row("most requests at once", [counts.most_at_once for _, counts in trials])


def length_of(name: str, options: dict[str, Any]) -> int:
    return len(ringfeed.open(name, mode="map", **options))


def remote_photos(bench: Bench) -> Iterator[Row]:
    """JPEGs of 100 kB from tar files, whose indexes have been made"""
    folder = bench.dataset(data.photos)
    url = bench.url_of(folder)
    page_cache.fill([folder / "00.tar"])
    with bench.scratch() as home:
        for name, options, goal in (("cropped to 224", RECIPE, 0.8), ("undecoded", {"raw": True}, None)):
            samples = bench.apart(home, length_of, url, options) // 2  # this makes the index
            local, remote, sizes = [], [], []
            for seed in range(bench.repeats):
                local.append(load(bench, home, str(folder), options, samples, seed).rate)
                run, counts = load_remote(bench, home, url, options, samples, seed)
                remote.append(run.rate)
                sizes.append(counts.bytes / run.samples / 1000)
            yield Row(f"{name}: local and warm, images a second", local)
            yield Row(f"{name}: remote", remote)
            yield Row(f"{name}: kB an image, counting what was read ahead", sizes)
            yield Row(f"{name}: remote over local", ratios(remote, local), least=goal)


def sum_of_labels(name: str, workers: int) -> int:
    loader = ringfeed.DataLoader(ringfeed.open(name, fields=["label"]), 1024, num_workers=workers)
    return sum(int(batch["label"].sum()) for batch in loader)


def remote_column(bench: Bench) -> Iterator[Row]:
    """An epoch of one small column of a Parquet object"""
    path = bench.dataset(data.table) / "table.parquet"
    with bench.scratch() as home:
        expected = bench.apart(home, sum_of_labels, str(path), bench.workers)
        bench.server.reset(bench.delay_ms)
        if bench.apart(home, sum_of_labels, bench.url_of(path), bench.workers) != expected:
            sys.exit(f"{path}: the object gives other labels than the file")
    counts = bench.server.reset()
    yield Row("MB in the object", [path.stat().st_size / data.MB])
    yield Row("MB fetched", [counts.bytes / data.MB], most=5)
    yield Row("requests", [counts.requests])


def real_s3(bench: Bench) -> Iterator[Row]:
    """MinIO, with keys that expire every few seconds and a cache a tenth of the data"""
    command = [sys.executable, str(ROOT / "tests" / "python" / "storage_expiry.py"), "--lifetime", "3"]
    command += ["--seconds", f"{7 * bench.seconds:.0f}", "--megabytes", f"{max(400 * bench.scale, 170):.0f}"]
    with bench.scratch() as home:
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        environment = bench.server.environment(home) | {"BUILD": str(bench.build), "PATH": path}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    print(f"  {done.stdout.strip()}")
    yield Row("gives the local batches (1 for yes)", [done.returncode == 0], least=1)
