"""One shuffled epoch of a stream behind the server, with and without a delay, each time with an empty cache."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

import data
from trials import Bench, Row, ratios

DELAY_MS = 50
GOAL = 0.8


def one_pass(bench: Bench, url: str, delay_ms: float) -> dict[str, float]:
    command = [str(bench.build / "loaderbench"), "run", url, "-o", "mode=iterable", "--shuffle", "--json"]
    command += ["--workers", str(bench.workers), "--batch-size", "256", "--epochs", "1", "--seconds", "3600"]
    bench.server.reset(delay_ms)
    with bench.scratch() as home:
        start = time.monotonic()
        done = subprocess.run(command, env=bench.server.environment(home), stdout=subprocess.PIPE, check=True)
        run: dict[str, float] = json.loads(done.stdout)["runs"][0]
        return run | {"per_second_with_open": 1 / (time.monotonic() - start)}


def streams(bench: Bench) -> Iterator[Row]:
    """Streams, with no delay and with 50 ms"""
    for name, maker in {"jsonl": data.stream_jsonl, "jsonl.zst": data.stream_zst, "tar": data.stream_tar}.items():
        url = bench.url_of(bench.dataset(maker))
        passes = [one_pass(bench, url, delay) for _ in range(bench.repeats) for delay in (0, DELAY_MS)]
        if len({run["samples"] for run in passes}) != 1:
            sys.exit(f"{name}: the passes gave different numbers of samples")
        rates = [run["mb_per_s"] for run in passes]
        whole = [run["per_second_with_open"] for run in passes]
        yield Row(f"{name}: no delay, MB a second", rates[::2])
        yield Row(f"{name}: delayed", rates[1::2])
        yield Row(f"{name}: delayed over not", ratios(rates[1::2], rates[::2]), least=GOAL)
        yield Row(f"{name}: the same, counting the open", ratios(whole[1::2], whole[::2]))
