"""Workers as processes: how they start, fail and end."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from support import children, descriptors, flat, run_script, take, wait_until, write_script

import ringfeed

METHODS = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])


class Calling:
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


@METHODS
def test_multiprocessings_objects_work_in_workers_and_their_replacements(tmp_path, method):
    script = """
        import multiprocessing as mp, multiprocessing.util, os, signal, sys, time, ringfeed

        class Busy:
            def __init__(self, context, manager):
                self.queue, self.total, self.lock = context.Queue(), context.RawValue("i"), context.Lock()
                self.guarded = context.Value("i")
                self.died, self.replaced = context.RawValue("i"), context.RawValue("i")
                self.table = manager.dict({i: i * i for i in range(40)})
                self.names = ringfeed.SharedList(f"n{i}" for i in range(40))
            def __len__(self): return 40
            def __getitem__(self, i):
                # The first worker 0 dies before it has used anything. Worker 1 waits for its replacement.
                if not self.died.value and me_first:
                    self.died.value = 1
                    os.kill(os.getpid(), signal.SIGKILL)
                while not me_first and not self.replaced.value:
                    time.sleep(0.001)
                self.replaced.value = 1
                self.queue.put(i)
                with self.lock:
                    seen = self.total.value
                    time.sleep(0.001)
                    self.total.value = seen + 1
                with self.guarded.get_lock():
                    self.guarded.value += 1
                me = mp.current_process()
                assert me.daemon and me.pid == os.getpid() and me.name.startswith("Process-")
                return self.table[i], self.names[i], mp.parent_process().pid, mp.parent_process().is_alive()

        def start(worker):
            global me_first
            me_first = worker == 0
            mp.util.Finalize(None, sys.stdout.write, ["finalised "], exitpriority=1)

        if __name__ == "__main__":
            context = mp.get_context(sys.argv[1])
            with context.Manager() as manager:
                dataset = Busy(context, manager)
                dataset.queue.put(-1)
                assert dataset.queue.get() == -1 and dataset.table[3] == 9
                print("once")
                loader = ringfeed.DataLoader(
                    dataset, None, num_workers=2, multiprocessing_context=context, worker_init_fn=start
                )
                found = []
                for batch in loader:
                    found.append(batch)
                    assert dataset.table[5] == 25
                order = list(range(40))
                assert found == [(i * i, f"n{i}", os.getpid(), True) for i in order], found
                assert sorted(dataset.queue.get(timeout=30) for _ in order) == order
                assert dataset.total.value == dataset.guarded.value == 40 and loader.stats().restarts == 1
    """
    assert run_script(tmp_path, script, method).split() == ["once", "finalised", "finalised"]


class Picky(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


def fail_deep_down(error):
    raise error


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("error", [KeyError("gone"), Picky(7, "odd"), FileNotFoundError(2, "no", "a.jpg")], ids=repr)
def test_an_exception_arrives_in_its_turn_with_its_type_and_traceback(workers, error):
    batches = iter(ringfeed.DataLoader(Calling(lambda i: fail_deep_down(error) if i == 2 else i), num_workers=workers))
    assert flat(take(batches, 2)) == [0, 1]
    with pytest.raises(type(error)) as caught:
        next(batches)
    assert (caught.value.args, str(caught.value)) == (error.args, str(error))
    assert getattr(caught.value, "code", 7) == 7
    assert "in fail_deep_down" in "".join(traceback.format_exception(caught.value))
    assert flat(batches) == [3, 4, 5]


def test_an_exception_that_cannot_be_pickled_keeps_what_it_can():
    class Local(ValueError):
        pass

    for error, kind in (Local("local"), ValueError), (KeyError(threading.Lock()), KeyError):
        with pytest.raises(kind, match=type(error).__name__):
            list(ringfeed.DataLoader(Calling(lambda _, error=error: fail_deep_down(error)), num_workers=1))


@pytest.mark.parametrize(("error", "kind"), [(StopIteration(), RuntimeError), (SystemExit(0), ringfeed.WorkerError)])
def test_no_exception_passes_for_a_quiet_end(error, kind):
    with pytest.raises(kind, match=type(error).__name__):
        list(ringfeed.DataLoader(Calling(lambda _: fail_deep_down(error)), num_workers=1))


@pytest.mark.parametrize("dataset", [range(4), iter(range(4)), ringfeed.from_arrays(np.arange(4))], ids=type)
def test_an_exception_in_worker_init_fn_arrives(dataset):
    with pytest.raises(Picky, match="in fail_deep_down"):
        list(ringfeed.DataLoader(dataset, num_workers=2, worker_init_fn=lambda _: fail_deep_down(Picky(1, "start"))))


def test_a_samplers_exception_arrives_and_the_epoch_does_not_pass_for_whole():
    batches = iter(ringfeed.DataLoader(range(9), sampler=(8 // n for n in (2, 1, 0))))
    assert flat(take(batches, 2)) == [4, 8]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    with pytest.raises(ringfeed.SourceError, match="the sampler raised"):
        next(batches)


def test_a_crash_names_the_sample():
    def crash(index):
        return os.kill(os.getpid(), signal.SIGKILL) if index == 3 else index

    with pytest.raises(ringfeed.WorkerError, match="sample 3"):
        list(ringfeed.DataLoader(Calling(crash), num_workers=2))


def test_what_a_spawned_worker_cannot_load_is_reported(tmp_path):
    script = """
        import ringfeed
        if __name__ == "__main__":
            class Hidden(list): pass
            for dataset in Hidden([1]), [lambda: 0]:
                try:
                    list(ringfeed.DataLoader(dataset, num_workers=1, multiprocessing_context="spawn"))
                except Exception as error:
                    print(type(error).__name__)
    """
    assert run_script(tmp_path, script).split() == ["AttributeError", "PicklingError"]


def test_spawn_finishes_where_another_thread_holds_a_lock(tmp_path):
    script = """
        import threading, numpy as np, ringfeed
        lock = threading.Lock()
        def guarded(sample):
            with lock:
                return sample
        if __name__ == "__main__":
            source = ringfeed.transform(ringfeed.from_arrays({"n": np.arange(4)}), guarded)
            threading.Thread(target=lambda: (lock.acquire(), threading.Event().wait()), daemon=True).start()
            while not lock.locked(): pass
            try:
                list(ringfeed.DataLoader(source, num_workers=1, timeout=1, multiprocessing_context="fork"))
            except TimeoutError as error:
                assert "spawn" in str(error), error
                print(*(b["n"] for b in ringfeed.DataLoader(source, 4, num_workers=1, multiprocessing_context="spawn")))
    """
    assert run_script(tmp_path, script) == "[0 1 2 3]\n"


def test_a_timeout_shows_the_stuck_workers_stack_and_waiting_can_go_on():
    released, stuck = multiprocessing.Event(), multiprocessing.Event()

    def wait_for_ever(index):
        if index == 0:
            stuck.set()
            released.wait()
        return index

    batches = iter(ringfeed.DataLoader(Calling(wait_for_ever), num_workers=1, timeout=1))
    stuck.wait()
    with pytest.raises(RuntimeError, match=r"(?s)timed out.*sample 0.*in wait_for_ever"):
        next(batches)
    released.set()
    assert flat(batches) == list(range(6))


def test_ctrl_c_raises_once_and_the_loader_goes_on(tmp_path):
    script = """
        import multiprocessing, os, signal, ringfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
        released = multiprocessing.Event()
        def slow(samples):
            os.write(1, b"stuck\\n") if samples == [0] else None
            released.wait()
            return samples[0]
        loader = ringfeed.DataLoader(range(4), num_workers=2, collate_fn=slow, seed=1)
        try:
            batches = iter(loader)
            os.write(1, b"waiting\\n")
            next(batches)
        except KeyboardInterrupt:
            released.set()
            print(loader.state_dict()["batches"], list(batches))
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, write_script(tmp_path, script)], start_new_session=True, **pipes) as job:
        assert sorted(job.stdout.readline() for _ in range(2)) == ["stuck\n", "waiting\n"]
        os.killpg(job.pid, signal.SIGINT)
        assert job.communicate(timeout=60) == ("0 [0, 1, 2, 3]\n", "")


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.filterwarnings("ignore::ringfeed.LoaderWarning")
def test_abandoned_iterators_leak_nothing_even_with_no_collection(persistent):
    def abandon():
        for dataset in range(100), iter(range(100)), Calling(lambda i: 1 // (i - 1)):
            loader = ringfeed.DataLoader(dataset, num_workers=2, persistent_workers=persistent, timeout=100)
            try:
                take(loader, 2)
            except ZeroDivisionError:
                continue

    abandon()
    gc.collect()
    before = children(), descriptors()
    gc.disable()
    try:
        abandon()
        assert (children(), descriptors()) == before
    finally:
        gc.enable()


def test_the_interpreter_exits_quietly_whatever_is_still_running(tmp_path):
    script = """
        import os, time, ringfeed
        def stuck(samples):
            return samples[0] and time.sleep(1000)
        loader = ringfeed.DataLoader(range(9), num_workers=2, collate_fn=stuck, persistent_workers=True)
        batches = iter(loader)
        next(batches)
        print(*(worker.pid for worker in loader.stats().worker_stats if worker.pid))
    """
    pids = run_script(tmp_path, script).split()
    assert pids and not any(Path("/proc", pid).exists() for pid in pids)


def test_close_stops_persistent_workers_and_keeps_the_state():
    before = children()
    loader = ringfeed.DataLoader(range(9), num_workers=2, persistent_workers=True, seed=1)
    take(loader, 4)
    loader.close()
    assert children() <= before and loader.state_dict()["batches"] == loader.stats().batches == 4
    assert flat(loader) == list(range(9))


def test_workers_do_not_deadlock_after_the_parent_has_used_openmp(tmp_path):
    script = """
        import ctypes, ringfeed
        omp = ctypes.CDLL("libgomp.so.1")
        region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
        def parallel(samples):
            omp.GOMP_parallel(region, None, 0, 0)
            return samples[0]
        omp.omp_set_num_threads(4)
        parallel([0])
        print(list(ringfeed.DataLoader(range(2), num_workers=1, collate_fn=parallel, timeout=30)))

        import torch, ringfeed.torch
        torch.set_num_threads(4)
        big = torch.ones(1 << 22)
        big.sum()
        print(list(ringfeed.torch.DataLoader([0], num_workers=1, collate_fn=lambda _: int(big.sum()), timeout=30)))
    """
    assert run_script(tmp_path, script) == "[0, 1]\n[4194304]\n"


def test_async_iteration_lets_other_tasks_run_and_does_not_poll():
    released, calls = multiprocessing.Event(), []

    async def release():
        await asyncio.sleep(0.3)
        released.set()

    async def main():
        selector = asyncio.get_running_loop()._selector
        select = selector.select
        selector.select = lambda timeout: calls.append(timeout) or select(timeout)
        task = asyncio.create_task(release())
        loader = ringfeed.DataLoader(Calling(lambda i: released.wait() and i), None, num_workers=2)
        found = [index async for index in loader]
        await task
        return found

    start = time.monotonic()
    assert asyncio.run(main()) == list(range(6))
    assert len(calls) < 40 + 40 * (time.monotonic() - start)


def test_a_loader_works_from_a_thread_within_a_worker_and_after_a_fork():
    def nested(index):
        return sum(flat(ringfeed.DataLoader(range(index + 1), num_workers=1)))

    found = []
    loader = ringfeed.DataLoader(Calling(nested, 3), num_workers=2, persistent_workers=True)
    thread = threading.Thread(target=lambda: found.extend(flat(loader)))
    thread.start()
    thread.join()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(sum(flat(loader))))
    child.start()
    child.join()
    assert (found, child.exitcode, flat(loader)) == ([0, 1, 3], 4, [0, 1, 3])


def test_stats_count_and_diagnose():
    loader = ringfeed.DataLoader(range(40), 4, num_workers=2, prefetch_factor=2)
    assert loader.stats().batches == 0
    batches = iter(loader)
    wait_until(lambda: loader.stats().ready == 4)
    list(batches)
    stats = loader.stats()
    assert (stats.batches, stats.samples, sum(worker.samples for worker in stats.worker_stats)) == (10, 40, 40)
    assert stats.diagnosis and stats.bottleneck


def test_a_shared_list_is_read_without_copying_its_pages(tmp_path):
    script = """
        import pickle, ringfeed
        def private():
            return sum(int(line.split()[1]) for line in open("/proc/self/smaps_rollup") if "Private_Dirty" in line)
        def growth(items):
            def read_all(_):
                before = private()
                assert sum(map(len, items)) == 60 * len(items)
                return private() - before
            return next(iter(ringfeed.DataLoader([0], num_workers=1, collate_fn=read_all)))
        paths = [f"{i:060}" for i in range(300_000)]
        shared = ringfeed.SharedList(paths)
        assert sum(map(len, shared)) == 60 * len(shared)
        assert growth(shared) < 2_000 and growth(paths) > 20_000, (growth(shared), growth(paths))

        items = ["\\udc80é", b"", 3, ("a", 1.5), None]
        mixed = pickle.loads(pickle.dumps(ringfeed.SharedList(items)))
        assert (list(mixed), mixed[-2], mixed[1::2]) == (items, items[-2], items[1::2])
        assert list(ringfeed.SharedList([])) == []
    """
    run_script(tmp_path, script)


@pytest.mark.parametrize("kind", ["map", "iterable", "transform"])
def test_a_cycle_through_the_dataset_does_not_keep_the_workers(kind):
    class Owner:
        def same(self, value):
            return value

    def make():
        owner = Owner()
        datasets = {
            "map": range(9),
            "iterable": iter(range(9)),
            "transform": ringfeed.transform(ringfeed.from_arrays({"n": np.arange(9)}), owner.same),
        }
        owner.loader = ringfeed.DataLoader(
            datasets[kind], num_workers=1, collate_fn=owner.same, persistent_workers=True
        )
        owner.batches = iter(owner.loader)
        next(owner.batches)

    gc.collect()
    before = children()
    make()
    gc.collect()
    assert children() == before


def test_another_thread_or_task_can_watch_and_close_a_waiting_loader():
    errors = []

    def make():
        return ringfeed.DataLoader(Calling(lambda _: time.sleep(1000)), num_workers=1, seed=1)

    def consume():
        with pytest.raises(RuntimeError, match="closed") as caught:
            list(loader)
        errors.append(caught.type)

    loader = make()
    thread = threading.Thread(target=consume)
    thread.start()
    wait_until(lambda: loader.stats().waits)
    assert loader.state_dict()["loader"]
    loader.close()
    thread.join()
    assert errors == [RuntimeError]

    async def main():
        batches = aiter(make())
        asyncio.get_running_loop().call_later(0.01, batches.close)
        return [batch async for batch in batches]

    assert asyncio.run(main()) == []


def test_closing_from_another_thread_never_frees_a_loader_in_use():
    for _ in range(50):
        loader = ringfeed.DataLoader(ringfeed.from_arrays(np.zeros((10**6, 1))))
        batches, ended = iter(loader), []

        def consume(batches=batches, ended=ended):
            with contextlib.suppress(RuntimeError):
                ended.append(sum(1 for _ in batches))

        thread = threading.Thread(target=consume)
        thread.start()
        loader.close()
        thread.join()
        assert ended < [10**6]


def test_automatic_workers_are_told_the_librarys_cap():
    def counts(**arguments):
        def count(samples):
            return ringfeed.shard(range(1024)).step

        return set(ringfeed.DataLoader(range(4), num_workers="auto", collate_fn=count, **arguments))

    assert counts(max_workers=3) == {3}
    assert 32 <= min(counts()) <= 256
