"""Times sampling 128 transitions of 64 bytes from 100,000: ringfeed, private NumPy arrays, cpprb and a Ray actor.

    pip install ray cpprb
    python bench/peers/replay.py [--one-field]

Ray opens ports and looks for cloud services, so this script always restarts itself in namespaces of its own, where
the only network is loopback and every process ends with it. That takes unshare(1) and ip(8).
"""

import argparse
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ringfeed

CAPACITY, BATCH_SIZE, PUSH_ROWS, PUSHERS = 100_000, 128, 16, 2
FIELDS = {
    "obs": ("float32", (6,)),
    "action": ("int64", ()),
    "reward": ("float32", ()),
    "next_obs": ("float32", (6,)),
    "done": ("float32", ()),
}

Rows = dict[str, Any]
Times = dict[str, float]


def rows_of(count: int) -> Rows:
    return {name: np.ones((count, *shape), dtype) for name, (dtype, shape) in FIELDS.items()}


class Arrays:
    """The usual private buffer, already full. The Ray actor is this too."""

    def __init__(self) -> None:
        self.arrays, self.random, self.pushed = rows_of(CAPACITY), np.random.default_rng(0), 0

    def push(self, rows: Rows) -> None:
        start = self.pushed % CAPACITY
        for name, array in self.arrays.items():
            array[start : start + PUSH_ROWS] = rows[name]
        self.pushed += PUSH_ROWS

    def sample(self, count: int) -> Rows:
        indices = self.random.integers(0, CAPACITY, count)
        return {name: array[indices] for name, array in self.arrays.items()}

    def count(self) -> int:
        return self.pushed


def time_calls(sample: Callable[[int], Rows], pushed: Callable[[], int], seconds: float) -> Times:
    for _ in range(20):
        assert len(sample(BATCH_SIZE)["obs"]) == BATCH_SIZE
    before, times, begun = pushed(), [], time.perf_counter()
    while (start := time.perf_counter()) < begun + seconds or not times:
        sample(BATCH_SIZE)
        times.append(time.perf_counter() - start)
    rate = (pushed() - before) / (time.perf_counter() - begun)
    p50, p99 = np.percentile(times, [50, 99]) * 1e6
    return {"p50_us": p50, "p99_us": p99, "mean_us": float(np.mean(times)) * 1e6, "pushed_a_second": rate}


def push_for_ever(push: Callable[[Rows], Any], counts: Any, index: int) -> None:
    rows = rows_of(PUSH_ROWS)
    while True:
        push(rows)
        counts[index] += PUSH_ROWS


def time_shared(push: Callable[[Rows], Any], sample: Callable[[int], Rows], seconds: float) -> tuple[Times, Times]:
    push(rows_of(CAPACITY))
    context = multiprocessing.get_context("fork")
    counts = context.RawArray("q", PUSHERS)
    idle = time_calls(sample, lambda: 0, seconds)
    pushers = [context.Process(target=push_for_ever, args=(push, counts, i), daemon=True) for i in range(PUSHERS)]
    for pusher in pushers:
        pusher.start()
    while not all(counts):
        if not all(pusher.is_alive() for pusher in pushers):
            sys.exit("a pusher has died")
        time.sleep(0.01)
    busy = time_calls(sample, lambda: sum(counts), seconds)
    for pusher in pushers:
        pusher.kill()
        pusher.join()
    return idle, busy


def time_ringfeed(seconds: float) -> tuple[Times, Times]:
    with ringfeed.ReplayBuffer(CAPACITY, FIELDS, seed=0) as buffer:
        return time_shared(buffer.push, buffer.sample, seconds)


def time_cpprb(seconds: float) -> tuple[Times, Times]:
    import cpprb

    fields = {name: {"dtype": dtype, "shape": shape or 1} for name, (dtype, shape) in FIELDS.items()}
    buffer = cpprb.MPReplayBuffer(CAPACITY, fields, ctx=multiprocessing.get_context("fork"))
    return time_shared(lambda rows: buffer.add(**rows), buffer.sample, seconds)


def check_ray_actors_attach(ray: Any) -> None:
    class Actor:
        def push(self, buffer: ringfeed.ReplayBuffer) -> None:
            buffer.push(rows_of(3))

    with ringfeed.ReplayBuffer(10, FIELDS) as buffer:
        actor = ray.remote(Actor).remote()
        ray.get(actor.push.remote(buffer))
        assert len(buffer) == 3, "a Ray actor's push did not arrive"


def time_ray(seconds: float) -> tuple[Times, Times]:
    import ray

    def push_to(actor: Any) -> None:
        rows = rows_of(PUSH_ROWS)
        while True:
            ray.get(actor.push.remote(rows))

    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", HOME=folder)  # Ray writes to the home folder too
        ray.init(
            address="local",
            num_cpus=PUSHERS + 2,
            object_store_memory=200 << 20,
            include_dashboard=False,
            logging_level="error",
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        check_ray_actors_attach(ray)
        actor = ray.remote(Arrays).remote()
        calls = (lambda count: ray.get(actor.sample.remote(count))), (lambda: ray.get(actor.count.remote()))
        idle = time_calls(*calls, seconds)
        pushers = [ray.remote(push_to).remote(actor) for _ in range(PUSHERS)]
        while calls[1]() < 2000 * PUSH_ROWS:
            ray.get(ray.wait(pushers, timeout=0.1)[0])  # raises if one has failed
        busy = time_calls(*calls, seconds)
        ray.shutdown()
    return idle, busy


def isolate() -> None:
    if os.getpid() != 1:
        unshare = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
        script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
        os.execvp("unshare", [*unshare, "sh", "-c", script, "sh", sys.executable, *sys.argv])
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"Ray is run only where the one network interface is loopback, and there are {interfaces}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement (default 3)")
    parser.add_argument("--json", action="store_true", help="print JSON rather than a table")
    parser.add_argument("--one-field", action="store_true", help="make the 64 bytes one field rather than five")
    options = parser.parse_args()
    isolate()
    if options.one_field:
        FIELDS.clear()
        FIELDS["obs"] = ("float32", (16,))

    times = {("numpy", 0): time_calls(Arrays().sample, lambda: 0, options.seconds)}
    for name, measure in [("ringfeed", time_ringfeed), ("cpprb", time_cpprb), ("ray", time_ray)]:
        times[name, 0], times[name, PUSHERS] = measure(options.seconds)
    results = [{"buffer": name, "pushers": pushers, **row} for (name, pushers), row in times.items()]
    targets = []
    for peer, pushers, least in [("numpy", 0, 2), ("cpprb", PUSHERS, 1), ("ray", PUSHERS, 200)]:
        ratio = times[peer, pushers]["p50_us"] / times["ringfeed", pushers]["p50_us"]
        targets.append(
            {"peer": peer, "pushers": pushers, "speedup": ratio, "at_least": least, "met": bool(ratio >= least)}
        )

    if options.json:
        print(json.dumps({"results": results, "targets": targets}, indent=1))
        return
    for table in (results, targets):
        for row in [table[0].keys(), *(row.values() for row in table)]:
            print("".join(f"{cell:>17.2f}" if isinstance(cell, float) else f"{cell!s:>17}" for cell in row))
        print()


if __name__ == "__main__":
    main()
