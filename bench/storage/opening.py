"""Opening many files, each of whose starts must be read."""

import time
from collections.abc import Iterator
from pathlib import Path

import data
import page_cache
from trials import Bench, Row, ratios

import ringfeed


def time_to_open(name: str) -> float:
    start = time.monotonic()
    ringfeed.open(name)
    return time.monotonic() - start


def time_to_read_in_turn(files: list[Path]) -> float:
    """Estimated from a tenth of them."""
    some = files[::10]
    start = time.monotonic()
    for path in some:
        path.read_bytes()
    return (time.monotonic() - start) * len(files) / len(some)


def open_local(bench: Bench) -> Iterator[Row]:
    """Opening a folder of 100,000 small JSON Lines files, whose pages are cold"""
    folder = bench.dataset(data.files)
    files = sorted(folder.glob("*/*"))
    in_turn, first, second = [], [], []
    for _ in range(bench.repeats):
        page_cache.drop(files)
        in_turn.append(time_to_read_in_turn(files))
        page_cache.drop(files)
        with bench.scratch() as home:
            first.append(bench.apart(home, time_to_open, str(folder)))
            second.append(bench.apart(home, time_to_open, str(folder)))
    yield Row("seconds", first)
    yield Row("seconds for another rank after it", second)
    yield Row("seconds to read them one at a time", in_turn)
    yield Row("that over opening", ratios(in_turn, first))


def open_remote(bench: Bench) -> Iterator[Row]:
    """Opening the same folder behind the server, once"""
    folder = bench.dataset(data.files)
    page_cache.fill(sorted(folder.glob("*/*")))
    with bench.scratch() as home:
        for who in ("the first rank", "another rank after it"):
            bench.server.reset(bench.delay_ms)
            yield Row(f"seconds for {who}", [bench.apart(home, time_to_open, bench.url_of(folder))])
            yield Row(f"requests for {who}", [bench.server.reset().requests])
