"""Ctrl-C ends every wait for a server, and the number of requests under way suits the demand and the server.

Each wait here would last longer than the tests' own limit, so to end at all is to pass.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from storage_data import Runner, lines_of
from storage_server import Server

import ringfeed

PATIENT = {"stall_seconds": 3600, "tries": 1000}
ROWS = np.arange(600)


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "a.jsonl").write_text(lines_of(2500))
    np.save(tmp_path / "b" / "a.npy", ROWS)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with Server(tmp_path) as started:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("RINGFEED_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started
    signal.signal(signal.SIGINT, before)


def empty_the_cache(server):
    for path in (server.root / "cache").glob("objects-*/*"):
        if path.is_file():
            path.unlink()


@contextlib.contextmanager
def silence(server, then=lambda: os.kill(os.getpid(), signal.SIGINT), **answer):
    """Calls `then` at the first request. No request is answered meanwhile, unless an `answer` is given."""
    first, over = threading.Lock(), threading.Event()

    def fault(request):
        if first.acquire(blocking=False):
            then()
        vars(request).update(answer)
        if not answer:
            over.wait()

    server.fault = fault
    try:
        yield
    finally:
        server.fault = lambda request: None
        over.set()


def event_descriptors():
    links = []
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(os.readlink(path))
    return links.count("anon_inode:[eventpoll]")


@pytest.mark.parametrize("name", ["s3://b/a.jsonl", "s3://b/", "s3://b/*.npy"])
@pytest.mark.parametrize("answer", [{}, {"status": 429, "extra": {"Retry-After": 60}}], ids=["silent", "pausing"])
def test_ctrl_c_ends_opening_and_leaves_nothing(server, name, answer):
    before = event_descriptors()
    with silence(server, **answer), pytest.raises(KeyboardInterrupt):
        ringfeed.open(name, **PATIENT)
    assert event_descriptors() <= before
    with Server(server.root) as other:  # the first may still be owed its pause
        assert len(ringfeed.open("s3://b/a.npy", endpoint=other.url)) == len(ROWS)


def test_a_handler_of_the_users_runs_in_a_wait_and_decides_whether_it_ends(server):
    handled = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: handled.set())
    server.fault = lambda request: handled.is_set() or os.kill(os.getpid(), signal.SIGINT) or handled.wait()
    assert len(ringfeed.open("s3://b/a.npy", **PATIENT)) == len(ROWS)

    signal.signal(signal.SIGINT, lambda *_: sys.exit(3))
    with silence(server), pytest.raises(SystemExit):
        ringfeed.open("s3://b/a.npy", **PATIENT)


def write_objects(server, count):
    for i in range(count):
        (server.root / "b" / f"{i}.txt").write_text(f"object {i}")
    (server.root / "names.jsonl").write_text("".join(f'{{"name":"{i}.txt"}}\n' for i in range(count)))
    source = ringfeed.open(server.root / "names.jsonl", mode="map").read_files("name", root=f"{server.url}/b")
    return source, [f"object {i}".encode() for i in range(count)]


def test_an_interrupted_batch_comes_again_and_is_no_bad_sample(server):
    source, contents = write_objects(server, 12)
    loader = ringfeed.DataLoader(source, 4, on_error="skip")
    batches = iter(loader)
    with silence(server), pytest.raises(KeyboardInterrupt):
        next(batches)
    assert [bytes(value) for batch in batches for value in batch["name"]] == contents
    assert loader.stats().skipped == 0


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", ["iterable", "map"])
def test_an_interrupted_loader_closes_and_its_state_loses_no_sample(server, mode, workers):
    source = ringfeed.open("s3://b/a.jsonl", mode=mode, fields=["id"], **PATIENT)
    loader, resumed = (ringfeed.DataLoader(source, 100, num_workers=workers, on_error="skip") for _ in range(2))
    next(iter(ringfeed.DataLoader(source)))  # the first loader of a source reads some of it in the caller
    empty_the_cache(server)
    with silence(server):
        with pytest.raises(KeyboardInterrupt):
            next(iter(loader))
        resumed.load_state_dict(loader.state_dict())
        loader.close()
    assert [number for batch in resumed for number in batch["id"].tolist()] == list(range(2500))


def test_a_workers_wait_does_not_need_the_gil_that_a_thread_held_at_the_fork(server):
    """The thread must get to run just before the fork, so there are several tries."""
    source = ringfeed.open("s3://b/a.jsonl", fields=["id"])
    next(iter(ringfeed.DataLoader(source)))

    def spin(until):
        while not until.is_set():
            pass

    for _ in range(4):
        empty_the_cache(server)
        forked = threading.Event()
        threading.Thread(target=spin, args=[forked]).start()
        try:
            batches = iter(ringfeed.DataLoader(source, 4, num_workers=1, timeout=100))
        finally:
            forked.set()
        assert next(batches)["id"].tolist() == [0, 1, 2, 3]
        batches.close()


@pytest.mark.parametrize("task", ["pack", "verify", "snapshot"])
def test_ctrl_c_ends_a_task_with_no_workers_and_is_no_fault_of_the_data(server, task):
    source, faults, target = ringfeed.open("s3://b/a.jsonl", **PATIENT), [], server.root / "made"
    empty_the_cache(server)
    with silence(server), pytest.raises(KeyboardInterrupt):
        if task == "pack":
            ringfeed.pack(source, target, workers=0, report=faults.append)
        elif task == "verify":
            ringfeed.verify(source, workers=0, report=faults.append)
        else:
            ringfeed.snapshot("s3://b/a.jsonl", target=target, workers=0, report=faults.append, **PATIENT)
    assert faults == []
    assert list(server.root.glob("*made*")) == []


def test_the_tool_that_catches_ctrl_c_ends_a_download_and_cleans_up(server, build):
    """Opening reads only the start, so the request for the middle comes once the signal is being caught."""
    (server.root / "b" / "a.jsonl").write_text(lines_of(2500) * 8)
    run, over = Runner(build, server.root), threading.Event()

    def fault(request):
        if 2**23 < (request.last or 0) < 2**24:
            while not list(server.root.glob(".*made*")) and not over.wait(0.01):
                pass
            if first.acquire(blocking=False):
                process.send_signal(signal.SIGINT)
            over.wait()

    first = threading.Lock()
    server.fault = fault
    arguments = ("pack", f"{server.url}/b/a.jsonl", "--to", server.root / "made", "--workers", 0)
    with run.start(*arguments, infer_bytes=1, **PATIENT) as process:
        assert process.wait() == -signal.SIGINT, process.stderr.read()
    over.set()
    assert list(server.root.glob("*made*")) == []


def test_ctrl_c_does_not_wait_for_a_name_server(tmp_path):
    """The name server is a silent socket of the script's, in namespaces of its own."""
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    script = """if True:
        import os, signal, socket, threading, ringfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        names = socket.socket(type=socket.SOCK_DGRAM)
        names.bind(("127.0.0.1", 53))
        threading.Thread(target=lambda: names.recv(512) and os.kill(os.getpid(), signal.SIGINT)).start()
        try:
            ringfeed.open("http://store.invalid/a.jsonl", stall_seconds=3600)
        except KeyboardInterrupt:
            print("interrupted")
    """
    loopback = Path(__file__).parents[1] / "ranks" / "loopback"
    mount = 'mount --bind "$HOME/resolv.conf" /etc/resolv.conf && exec "$@"'
    command = [loopback, "unshare", "--mount", "sh", "-c", mount, "sh", sys.executable, "-c", script]
    environment = {name: value for name, value in os.environ.items() if name.endswith("PATH")} | {"HOME": str(tmp_path)}
    assert subprocess.check_output(command, env=environment, text=True, timeout=100) == "interrupted\n"


class Crowd:
    """Holds each request for a while, and refuses those past `room`."""

    def __init__(self, room, seconds):
        self.room, self.seconds, self.lock = room, seconds, threading.Lock()
        self.now = self.most = self.refused = 0

    def __call__(self, request):
        with self.lock:
            if self.now == self.room:
                self.refused += 1
                request.status = 503
                return
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(self.seconds)
        with self.lock:
            self.now -= 1


def test_more_requests_are_under_way_while_many_wait_for_a_slow_server(server):
    source, contents = write_objects(server, 200)
    server.fault = crowd = Crowd(1000, 0.2)
    assert [bytes(value) for value in next(iter(ringfeed.DataLoader(source, 200)))["name"]] == contents
    assert crowd.most > 40


def test_a_server_that_asks_for_less_gets_less(server):
    """It takes about 30 refusals. With no backing off there are 400."""
    source, contents = write_objects(server, 400)
    server.fault = crowd = Crowd(8, 0.02)
    assert [bytes(value) for value in next(iter(ringfeed.DataLoader(source, 400)))["name"]] == contents
    assert 0 < crowd.refused < 150
