"""ringfeed's class in the place of torch's, under code that was written for torch's.

The subclasses here do to a loader what the libraries that they name do.
"""

import asyncio
import multiprocessing.context
import os
import pickle
import queue
import threading
import time
import warnings

import numpy as np
import pytest
import torch
from support import children, flat, plain, take
from torch.utils import data
from torch.utils.data import dataloader

import ringfeed
import ringfeed.torch
from ringfeed._compat import torch_schedule

Torch, Ours = data.DataLoader, ringfeed.torch.DataLoader
WORKERS = pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])

pytestmark = pytest.mark.filterwarnings(
    "error::ringfeed.LoaderWarning", "error::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(autouse=True)
def assigned(monkeypatch):
    monkeypatch.setattr(data, "DataLoader", Ours)
    monkeypatch.setattr(dataloader, "DataLoader", Ours)
    monkeypatch.setattr("ringfeed.torch._stand_in._said", set())
    Ours._abc_caches_clear()
    yield
    Ours._abc_caches_clear()


class Noisy(data.Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return index + torch.rand(())


def epochs(make, base, **options):
    torch.manual_seed(0)
    loader = make(base)(Noisy(), batch_size=4, shuffle=True, **options)
    return len(loader), [plain(list(loader)) for _ in range(3)]


def test_length_and_isinstance_are_as_before_the_assignment():
    assert len(data.DataLoader(range(10), 4)) == 3
    assert isinstance(Torch(range(1)), data.DataLoader)
    assert not isinstance([], data.DataLoader)
    assert not isinstance(Torch(range(1)), finishing(Ours))


def finishing(base):
    """torch_geometric"""

    class Finished:
        def __init__(self, inner):
            self.inner = inner

        def _reset(self, loader, first_iter=False):
            self.inner._reset(loader, first_iter)

        def __next__(self):
            return -next(self.inner)

    class Finishing(base):
        def _get_iterator(self):
            return Finished(super()._get_iterator())

    return Finishing


def infinite(base):
    """ultralytics"""

    class Repeating:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            while True:
                yield from self.sampler

    class Infinite(base):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
            self.iterator, self.epoch = super().__iter__(), 0

        def __len__(self):
            return len(self.batch_sampler.sampler)

        def __iter__(self):
            self.epoch += 1
            if self.epoch == 3 and not self.persistent_workers:
                self.iterator = self._get_iterator()
            return (next(self.iterator) for _ in range(len(self)))

    return Infinite


def resetting(base):
    """It has a copy of torch's __iter__()."""

    class Resetting(finishing(base)):
        def __iter__(self):
            if self._iterator is None or not self.persistent_workers:
                self._iterator = self._get_iterator()
            else:
                self._iterator._reset(self)
            return iter(self._iterator.__next__, None)

    return Resetting


@WORKERS
@pytest.mark.parametrize("make", [finishing, infinite, resetting])
def test_a_subclass_may_wrap_or_call_get_iterator(make, options):
    assert epochs(make, Ours, **options) == epochs(make, Torch, **options)


def test_a_wrapped_iterator_resumes():
    first, second = (finishing(Ours)(range(12), 4, True, num_workers=1, seed=3) for _ in range(2))
    batches = iter(first)
    seen = next(batches).tolist()
    second.load_state_dict(first.state_dict())
    assert sorted(seen + flat(second)) == list(range(-11, 1))


class Streaming(data.IterableDataset):
    """MosaicML's, whose workers meet before each epoch, and share its number. litdata's has such a state too."""

    def __init__(self, workers):
        self.barrier = multiprocessing.Barrier(max(workers, 1))
        self.next_epoch, self.start = multiprocessing.RawValue("i"), multiprocessing.RawValue("i")

    def __iter__(self):
        info = data.get_worker_info()
        index, count = (info.id, info.num_workers) if info else (0, 1)
        epoch, start = self.next_epoch.value, self.start.value
        self.barrier.wait(60)
        if index == 0:
            self.next_epoch.value, self.start.value = epoch + 1, 0
        self.barrier.wait(60)
        yield from range(100 * epoch + start + index, 100 * epoch + 8, count)

    def state_dict(self, num_samples, from_beginning):
        return {"epoch": self.next_epoch.value - 1, "samples": num_samples}

    def load_state_dict(self, state):
        self.next_epoch.value, self.start.value = state["epoch"], state["samples"]


class Counting(Ours):
    """MosaicML's loader"""

    def __iter__(self):
        for self.yielded, batch in enumerate(super().__iter__(), 1):
            yield batch

    def state_dict(self):
        return self.dataset.state_dict(self.yielded, False)

    def load_state_dict(self, state):
        self.dataset.load_state_dict(state)

    def __del__(self):
        if self._iterator is not None:
            self._iterator._shutdown_workers()


@WORKERS
@pytest.mark.parametrize("seed", [None, 1])
def test_a_dataset_and_a_loader_that_keep_their_own_place_are_left_to_it(options, seed):
    first, second = (Counting(Streaming(options.get("num_workers", 0)), None, seed=seed, **options) for _ in range(2))
    assert list(first) == list(range(8))
    time.sleep(0.2 if first.persistent_workers else 0)  # for workers that would begin the next epoch unasked
    assert first.state_dict() == {"epoch": 0, "samples": 8}
    assert take(first, 3) == [100, 101, 102]
    second.load_state_dict(first.state_dict())
    assert [list(second), list(second)] == [list(range(103, 108)), list(range(200, 208))]


def deriving(base):
    """litdata"""

    class Doubling(dataloader._MultiProcessingDataLoaderIter):
        def _next_data(self):
            return 2 * super()._next_data()

    class Deriving(base):
        def _get_iterator(self):
            return Doubling(self) if self.num_workers else dataloader._SingleProcessDataLoaderIter(self)

    return Deriving


def unconstructed(base):
    """torchdata, which sets the attributes itself"""

    class Unconstructed(base):
        def __init__(self, *arguments, **options):
            vars(self).update(vars(Torch(*arguments, **options)))

    return Unconstructed


def naming(base):
    class Naming(base):
        def __init__(self, *arguments, **options):
            self.seed = "before"
            super().__init__(*arguments, **options)
            self.rank, self.world_size = 1, 2

    return Naming


def sampling(base):
    class Sampling(base):
        _index_sampler = property(lambda self: [[1, 2], [3]])

    return Sampling


@WORKERS
@pytest.mark.parametrize("make", [deriving, unconstructed, naming, sampling])
def test_what_only_torchs_workers_can_serve_is_handed_to_them_and_said_once(make, options):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert epochs(make, Ours, **options) == epochs(make, Torch, **options)
    assert ["torch's own workers" in str(one.message) for one in said if one.category is ringfeed.LoaderWarning] == [
        True
    ]


class Threads(multiprocessing.context.SpawnContext):
    """MONAI"""

    _name = "threads"

    class Process(threading.Thread):
        pid = property(id)

    class Queue(queue.Queue):
        close = cancel_join_thread = lambda self: None


class Pids(data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return os.getpid()


def test_a_context_of_threads_loads_in_threads(monkeypatch):
    monkeypatch.setattr(data._utils.worker, "_worker_info", None)  # torch's worker would change this process for good
    monkeypatch.setattr(data._utils.signal_handling, "_set_worker_signal_handlers", lambda: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(torch.multiprocessing, "_set_thread_name", lambda name: None)
    monkeypatch.setattr(data._utils.signal_handling, "_set_worker_pids", lambda *_: None)
    monkeypatch.setattr(data._utils.signal_handling, "_remove_worker_pids", lambda *_: None)
    loader = data.DataLoader(Pids(), None, num_workers=1, multiprocessing_context=Threads())
    with pytest.warns(ringfeed.LoaderWarning, match="multiprocessing_context"):
        assert list(loader) == [os.getpid()] * 4


def test_a_context_with_only_a_name_of_its_own_is_served():
    class Mine(multiprocessing.context.ForkContext):
        _name = "mine"

    loader = data.DataLoader(range(8), 4, num_workers=1, multiprocessing_context=Mine())
    assert (flat(loader), loader.stats().batches) == (list(range(8)), 2)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(deriving(Ours), {}), (Ours, {"multiprocessing_context": Threads()})],
    ids=["derived", "threads"],
)
def test_what_torchs_workers_cannot_honour_is_an_error(kind, options, tmp_path):
    before, options = children(), {"num_workers": 1} | options
    for asked in {"seed": 0}, {"rank": 0, "world_size": 2}, {"num_workers": "auto"}, {"max_memory": 1 << 30}:
        with pytest.raises(ringfeed.UnsupportedError, match=next(iter(asked))):
            iter(kind(range(8), **options | asked))
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n')
    with pytest.raises(ringfeed.UnsupportedError, match="native stream"):
        iter(kind(ringfeed.open(tmp_path / "a.jsonl"), **options))
    loader = kind(range(8), **options)
    with pytest.raises(ringfeed.UnsupportedError, match="state"):
        loader.load_state_dict(Ours(range(8)).state_dict())
        iter(loader)
    loader = kind(range(8), **options)
    with pytest.raises(ringfeed.UnsupportedError, match="torch's own workers"):
        loader._skip(1)
        iter(loader)
    assert children() == before


@pytest.mark.parametrize("make", [deriving, unconstructed])
def test_set_epoch_and_close_reach_torchs_workers(make):
    before, sampler = children(), data.DistributedSampler(range(8), 1, 0)
    loader = make(Ours)(range(8), sampler=sampler, num_workers=1, persistent_workers=True)
    loader.set_epoch(3)
    with pytest.warns(ringfeed.LoaderWarning):
        assert (len(list(loader)), sampler.epoch) == (8, 3)
    assert children() > before
    loader.close()
    assert children() == before


def test_torchs_workers_give_no_state_and_no_async_iteration():
    loader = deriving(Ours)(range(8))
    with pytest.warns(ringfeed.LoaderWarning):
        next(iter(loader))
    with pytest.raises(ringfeed.UnsupportedError, match="state"):
        loader.state_dict()
    with pytest.raises(ringfeed.UnsupportedError, match="async"):
        aiter(loader)
    assert asyncio.run(anext(aiter(Ours([7], None)))) == 7


@pytest.mark.parametrize(
    "stop",
    [
        lambda loader, batches: loader._iterator._shutdown_workers(),  # MosaicML
        lambda loader, batches: batches._shutdown_workers(),
        lambda loader, batches: setattr(loader, "_iterator", None),  # Lightning
    ],
)
def test_persistent_workers_can_be_stopped_by_torchs_private_names(stop):
    before = children()
    loader = data.DataLoader(range(8), 4, num_workers=2, persistent_workers=True)
    assert loader._iterator is None
    batches = iter(loader)
    assert flat(batches) == list(range(8))
    assert children() > before
    stop(loader, batches)
    assert children() == before
    assert flat(loader) == list(range(8))


def rebuilt(loader, batch_sampler):
    """Ignite"""
    left_out = "batch_size", "sampler", "drop_last", "batch_sampler"
    kept = {name: value for name, value in vars(loader).items() if name[0] != "_" and name not in left_out}
    return type(loader)(batch_sampler=batch_sampler, **kept)


def test_a_loader_can_be_rebuilt_from_its_public_attributes():
    ours, theirs = (kind(range(8), 4, shuffle=True) for kind in (Ours, Torch))
    assert {name for name in vars(ours) if name[0] != "_"} == {name for name in vars(theirs) if name[0] != "_"}
    assert (ours.shuffle, ours.seed, pickle.loads(pickle.dumps(ours)).shuffle) == (True, None, True)
    assert flat(rebuilt(ours, [[3, 1], [2]])) == [3, 1, 2]

    ranks = [Ours(range(16), 2, shuffle=True, seed=1, rank=rank, world_size=2) for rank in range(2)]
    order = [number for loader in ranks for number in flat(rebuilt(loader, loader.batch_sampler))]
    assert order != sorted(order) == list(range(16))


def test_a_rebuilt_stream_keeps_its_shuffle(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(64)))
    loader = Ours(ringfeed.open(tmp_path / "a.jsonl"), 8, shuffle=True, seed=1)
    kept = {name: value for name, value in vars(loader).items() if name[0] != "_" and "sampler" not in name}
    order = flat(batch["n"] for batch in Ours(**kept))
    assert flat(batch["n"] for batch in loader) == order != sorted(order)


@pytest.mark.parametrize("steps", [None, 1, 100])
def test_a_state_is_exact_whatever_snapshot_every_n_steps_says(steps):
    first, second = (Ours(np.arange(12), 4, num_workers=1, seed=0, snapshot_every_n_steps=steps) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert (flat(second), second.snapshot_every_n_steps) == (list(range(4, 12)), steps)
    with pytest.raises(ringfeed.ArgumentError, match="snapshot_every_n_steps"):
        Ours(range(1), snapshot_every_n_steps=-1)


def test_a_change_in_torchs_schedule_is_noticed(monkeypatch):
    assert torch_schedule.matches(Ours)
    reset = dataloader._BaseDataLoaderIter._reset
    monkeypatch.setattr(dataloader._BaseDataLoaderIter, "_reset", lambda *given: (torch.rand(()), reset(*given)))
    assert not torch_schedule.matches(Ours)


def test_a_newer_torch_is_refused_only_if_its_schedule_differs_and_is_followed(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    monkeypatch.setattr(torch_schedule, "check", torch_schedule.check.__wrapped__)
    assert flat(Ours(range(3))) == [0, 1, 2]
    monkeypatch.setattr(torch_schedule, "_COMPARE", "raise SystemExit('it differs')")
    with pytest.raises(ringfeed.UnsupportedError, match=r"torch 2\.99\.0: it differs.*`seed`"):
        iter(Ours(range(3)))
    assert flat(Ours(range(3), seed=0)) == [0, 1, 2]
