"""Opening many objects: the requests overlap, and the ranks of a machine share them."""

import contextlib
import gzip
import itertools
import threading
import time

import numpy as np
import pytest
from storage_data import Runner
from storage_server import Server

FILES = 60
RANKS = 4


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


@pytest.fixture
def server(tmp_path, run):
    (tmp_path / "root" / "b" / "d").mkdir(parents=True)
    with Server(tmp_path / "root") as started:
        run.environment["AWS_ENDPOINT_URL"] = started.url
        yield started


def write_files(server, ending, count=FILES):
    for number in range(count):
        path = server.root / "b" / "d" / f"{number:02}.{ending}"
        text = f"id,x\n{number},1\n" if ending == "csv" else f'{{"id":{number}}}\n'
        if ending == "npy":
            np.save(path, np.full((1, 2), number))
        else:
            path.write_bytes(gzip.compress(text.encode()) if ending.endswith("gz") else text.encode())


class RoundTrips:
    """Delays each request, and counts those that no other was under way with."""

    def __init__(self):
        self.lock = threading.Lock()
        self.made = self.under_way = self.alone = 0

    def __call__(self, _):
        with self.lock:
            self.made += 1
            self.under_way += 1
            number, was_alone = self.made, self.under_way == 1
        time.sleep(0.02)
        with self.lock:
            self.under_way -= 1
            self.alone += was_alone and number == self.made


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "csv", "npy"])
def test_the_heads_of_a_folder_are_fetched_together_and_once(server, run, ending):
    write_files(server, ending)
    server.fault = trips = RoundTrips()
    with run.drive("s3://b/d/") as caller:
        assert "error" not in caller("open")
    assert sum(request.is_data for request in server.requests) == FILES
    assert trips.alone < FILES / 5


def test_the_sizes_of_a_list_of_urls_are_asked_for_together(server, run):
    write_files(server, "jsonl")
    server.fault = trips = RoundTrips()
    output = run("cat", *(f"{server.url}/b/d/{number:02}.jsonl" for number in range(FILES)))
    assert output.decode().split() == [f'{{"id":{number}}}' for number in range(FILES)]
    assert trips.alone < FILES / 5


def test_a_folder_among_a_list_of_objects_is_still_checked_for_splits(server, run):
    write_files(server, "jsonl", 2)
    (server.root / "b" / "e.jsonl").mkdir()
    for split in ("train", "test"):
        (server.root / "b" / "e.jsonl" / f"{split}.jsonl").write_text('{"id":1}\n')
    assert "several splits" in run.refusal("s3://b/d/00.jsonl", "s3://b/e.jsonl", "s3://b/d/01.jsonl")


def await_ranks(run, count, size_for_one):
    """Each rank adds as much to the log as the first has."""
    while log_size(run) < count * size_for_one:
        time.sleep(0.002)


def log_size(run):
    return sum(path.stat().st_size for path in (run.cache.parent / "opening").iterdir() if not path.suffix)


@pytest.mark.parametrize("name", ["s3://b/d/", "s3://b/d/*.jsonl", "s3://b/d/{00..09}.jsonl"])
def test_ranks_share_only_what_was_asked_after_they_began(server, run, name):
    write_files(server, "jsonl", 10)
    path = server.root / "b" / "d" / "00.jsonl"
    with run.drive(name) as caller:
        caller("open")
    questions_of_one = sum(not request.is_data for request in server.requests)
    server.requests.clear()

    # The first rank's first answer tells of an object that was replaced before the others began.
    has_asked, numbers = threading.Event(), itertools.count()

    def answer_late(_):
        number = next(numbers)
        if number == 0:
            size_for_one = log_size(run)
            has_asked.set()
            await_ranks(run, RANKS, size_for_one)
        if number == 1:
            path.write_text('{"id":1000}\n')

    server.fault = answer_late
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(run.drive(name)) for _ in range(RANKS)]
        for rank in ranks:
            print("open", file=rank.stdin, flush=True)
            has_asked.wait()
        for rank in ranks:
            rank.stdout.readline()
        assert sum(not request.is_data for request in server.requests) <= questions_of_one + 1
        with run.drive(str(path.parent)) as local:
            assert {rank("start", "epoch") for rank in ranks[1:]} == {local("open", "start", "epoch")}
    assert list((run.cache.parent / "opening").iterdir()) == []
