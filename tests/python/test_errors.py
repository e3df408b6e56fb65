"""An error reaches the loop as it was raised, or with a way out in Python's words."""

import os
import signal
import threading

import numpy as np
import pytest

import ringfeed
from ringfeed._errors import Reason


def numbers(count, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(count)}, mode=mode)


def look_up(sample):
    """The summary of KeyError(1) is part of that of KeyError(12)."""
    if sample["n"] in (1, 12, 123):
        raise KeyError(int(sample["n"]))
    return sample


def raised_by(batches):
    while True:
        try:
            next(batches)
        except StopIteration:
            return
        except KeyError as error:
            yield error.args[0]


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_each_exception_of_a_transform_arrives_as_raised(workers):
    source = ringfeed.transform(numbers(200), look_up)
    assert list(raised_by(iter(ringfeed.DataLoader(source, 4, num_workers=workers)))) == [1, 12, 123]


@pytest.mark.parametrize("mode", ["map", "iterable"])
@pytest.mark.parametrize("workers", [0, 2])
def test_the_exception_past_max_skipped_is_found_after_many_that_read_alike(workers, mode):
    def fail(sample):
        if sample["n"] % 2:
            raise KeyError("the same start " * 20, int(sample["n"]), bytes(10000))
        return sample

    source = ringfeed.transform(numbers(2000, mode), fail)
    with pytest.raises(KeyError) as raised:
        list(ringfeed.DataLoader(source, 32, num_workers=workers, on_error="skip", max_skipped=900))
    assert raised.value.args[1] == 1801


@pytest.mark.parametrize("workers", [0, 2])
def test_a_mix_and_a_pack_keep_the_exception(workers, tmp_path):
    source = ringfeed.transform(ringfeed.subset(numbers(100), [0, 12, 1]), look_up)
    with pytest.raises(KeyError, match=r"^12"):
        list(ringfeed.DataLoader(ringfeed.mix([source, source]), 8, num_workers=workers))
    with pytest.raises(KeyError, match=r"^12"):
        ringfeed.pack(source, tmp_path / "pack", workers=workers)


def test_each_worker_that_cannot_start_gives_its_own_exception():
    def start(worker):
        raise KeyError(10**worker)

    loader = ringfeed.DataLoader(list(range(3)), num_workers=3, worker_init_fn=start)
    with pytest.raises(KeyError) as raised:
        list(loader)
    assert f"worker {len(str(raised.value)) - 1}:" in raised.value.__notes__[0]


def test_a_timeout_after_a_fork_with_threads_names_spawn():
    class Stuck(list):
        def __getitem__(self, index):
            with lock:
                return 0

    lock = threading.Lock()
    lock.acquire()
    waiter = threading.Thread(target=lock.acquire)
    waiter.start()
    try:
        with pytest.raises(ringfeed.TimeoutError, match='threads, or pass multiprocessing_context="spawn"') as raised:
            list(ringfeed.DataLoader(Stuck([0]), num_workers=1, timeout=1))
    finally:
        lock.release()
        waiter.join()
    assert raised.value._reason == Reason.FORKED_THREADS and "`exec`" not in str(raised.value)


def test_a_death_in_an_iterable_that_cannot_be_replayed_names_the_seed():
    class Dying:
        def __iter__(self):
            yield 0
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ringfeed.WorkerError, match=r"cannot be read again because .* pass `seed=`") as raised:
        list(ringfeed.DataLoader(Dying(), num_workers=1))
    assert raised.value._reason == Reason.NOT_REPLAYABLE


def test_a_state_of_one_rank_names_merge_states():
    def loader(rank, world_size):
        options = {"rank": rank, "world_size": world_size, "uneven_ranks": True}
        return ringfeed.DataLoader(numbers(400, "iterable"), 4, True, seed=0, **options)

    first, second = loader(0, 2), loader(1, 2)
    batches = iter(first)
    next(batches)
    with pytest.raises(ringfeed.StateError, match=r"^the state .* with ringfeed\.merge_states\(\)$") as raised:
        second.load_state_dict(first.state_dict())
        list(second)
    assert raised.value._reason == Reason.OTHER_RANKS
