"""A resume, or a worker's replacement, finds its place in an iterable dataset exactly, or stops."""

import os
import random
import signal

import numpy as np
import pytest
import torch
from support import flat, once, plain, take
from test_iterables import Of, write_shards
from torch.utils import data

import ringfeed
from ringfeed.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:the loader has no `seed`")


def resumed(make, *cuts, epoch=0):
    """That epoch's batches, of which a new loader takes over after each of those numbers."""
    loader, batches = make(), []
    for _ in range(epoch):
        list(loader)
    for cut in cuts:
        batches += take(loader, cut)
        state, loader = loader.state_dict(), make()
        loader.load_state_dict(state)
    return plain(batches + list(loader))


def unbroken(make, epoch=0):
    return resumed(make, epoch=epoch)


def killed(make, cut, epoch=0):
    loader = make()
    for _ in range(epoch):
        list(loader)
    batches = iter(loader)
    head = take(batches, cut)
    os.kill(loader.stats().worker_stats[0].pid, signal.SIGKILL)
    whole = plain(head + list(batches))
    assert loader.stats().restarts == 1
    return whole


@pytest.mark.parametrize("interrupted", [resumed, killed])
def test_a_shuffled_webdataset_goes_on_exactly_if_it_is_seeded_and_otherwise_stops(tmp_path, interrupted):
    import webdataset

    def maker(**options):
        dataset = webdataset.WebDataset(urls, shardshuffle=False).shuffle(1000, **options).decode()
        return lambda: DataLoader(dataset, 5, num_workers=2, seed=7, prefetch_factor=1)

    urls = write_shards(tmp_path, 4, 25)
    assert interrupted(maker(seed=0), 4) == unbroken(maker(seed=0))
    with pytest.raises(ringfeed.StateError, match=r"shuffle\(1000, seed=0\)"):
        interrupted(maker(), 4)


class Remembers(data.IterableDataset):
    """Each epoch shuffles what the one before left."""

    share = None

    def __iter__(self):
        share = list(ringfeed.shard(range(100)))
        self.share = self.share or share
        random.shuffle(self.share)
        return iter(self.share)


@pytest.mark.parametrize("interrupted", [resumed, killed])
def test_a_dataset_that_remembers_earlier_epochs_is_not_replayed_wrongly(interrupted):
    def make():
        return DataLoader(Remembers(), 5, num_workers=2, seed=7, prefetch_factor=1, persistent_workers=True)

    assert interrupted(make, 4) == unbroken(make)
    with pytest.raises(ringfeed.StateError, match="remembers earlier epochs"):
        interrupted(make, 4, epoch=1)


def test_without_a_seed_a_replay_is_exact_or_asks_for_one():
    def maker(augment):
        dataset = Of(lambda: (number + augment() for number in ringfeed.shard(range(100))))
        return lambda: DataLoader(dataset, 5, num_workers=2, prefetch_factor=1)

    assert resumed(maker(int), 4) == unbroken(maker(int))
    with pytest.raises(ringfeed.StateError, match="Pass `seed=`"):
        resumed(maker(lambda: random.random()), 4)


@pytest.mark.parametrize("interrupted", [resumed, killed])
def test_a_stream_that_follows_its_workers_seed_goes_on_exactly(interrupted):
    def make():
        dataset = Of(lambda: np.random.default_rng(data.get_worker_info().seed).random(50))
        return DataLoader(dataset, 5, num_workers=2, seed=7, prefetch_factor=1, persistent_workers=True)

    assert interrupted(make, 4, epoch=1) == unbroken(make, epoch=1)


def test_another_ranks_state_serves_without_a_seed_though_the_workers_seeds_differ():
    def make(rank):
        options = {"num_workers": 1, "steps_per_epoch": 5, "worker_init_fn": lambda _: data.get_worker_info().seed}
        return DataLoader(Of(ringfeed.shard, range(20)), 2, rank=rank, world_size=2, **options)

    first, second = make(0), make(1)
    take(first, 2)
    second.load_state_dict(first.state_dict())
    assert flat(second) == list(range(9, 20, 2))


def test_a_refused_replay_stays_refused_until_the_epoch_is_given_up():
    first, second = (DataLoader(Of(iter, items), 2, seed=7) for items in ([0, 1, 2, 3, 4, 5], [1, 0, 2, 3, 4, 5]))
    take(first, 2)
    second.load_state_dict(first.state_dict())
    batches = iter(second)
    with pytest.raises(ringfeed.StateError, match=r"set_epoch\(loader.epoch \+ 1\)"):
        next(batches)
    with pytest.raises(ringfeed.Error):
        next(batches)
    second.set_epoch(second.epoch + 1)
    assert flat(second) == [1, 0, 2, 3, 4, 5]


def test_a_replay_that_matches_so_far_gives_the_rest_once_in_any_order():
    def make():
        return DataLoader(Of(lambda: [*range(8), *random.Random().sample(range(8, 40), 32)]), None, seed=7)

    assert sorted(resumed(make, 4, 4)[1]) == list(range(40))


def test_a_replay_goes_past_the_exceptions_that_the_loop_went_past(tmp_path):
    def after_an_exception(fails):
        first, second = (DataLoader(Of(map, lambda n: n // (not fails(n)), range(6)), None) for _ in range(2))
        batches = iter(first)
        next(batches)
        with pytest.raises(ZeroDivisionError):
            next(batches)
        next(batches)
        second.load_state_dict(first.state_dict())
        return list(second)

    assert after_an_exception(lambda n: n == 1) == [3, 4, 5]
    with pytest.raises(ringfeed.StateError, match="not those that were delivered"):
        after_an_exception(lambda n: n == 1 and once(tmp_path / "failed"))


@pytest.mark.parametrize("workers", [0, 2])
def test_hugging_face_streams_whose_states_leave_something_out_resume_exactly(monkeypatch, workers):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    class Wrapper(data.IterableDataset):
        def __init__(self, stream):
            self.streams, self.state_dict, self.load_state_dict = [stream], stream.state_dict, stream.load_state_dict

        def __iter__(self):
            return iter(self.streams[0])

    rows = datasets.Dataset.from_dict({"n": range(40)}).to_iterable_dataset(8)
    streams = (
        lambda: rows.shuffle(seed=1, buffer_size=7),
        lambda: Wrapper(rows.shuffle(seed=1, buffer_size=7).map(dict)),
        lambda: rows.map(lambda batch: {"n": 2 * batch["n"]}, batched=True, batch_size=3),
    )
    for stream in streams:

        def make(stream=stream):
            return DataLoader(stream(), 2, num_workers=workers)

        assert resumed(make, 7, 3, 4) == unbroken(make)

    first, second = (DataLoader(rows.with_format(None), 2, num_workers=workers, seed=7) for _ in range(2))
    first.dataset.set_epoch(1)
    take(first, 7)
    second.load_state_dict(first.state_dict())
    with pytest.raises(ringfeed.StateError, match=r"set_epoch\(\)"):
        list(second)


class Counts(data.IterableDataset):
    """It is its own iterator, and rewinds."""

    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        if self.at == 12:
            raise StopIteration
        self.at += 1
        return self.at

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


class Defers(Counts):
    """What it has loaded is for the next pass."""

    at = start = 0

    def __iter__(self):
        self.at, self.start = self.start, 0
        return self

    def load_state_dict(self, state):
        self.start = state["at"]


class NeedsArguments(Counts):
    """As litdata's and MosaicML's."""

    def state_dict(self, samples, from_beginning):
        raise AssertionError


class KnowsNoPlace(Counts):
    def state_dict(self):
        return {"at": 0}


class KnowsItsFile(Counts):
    def state_dict(self):
        return {"at": self.at // 6 * 6}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [Counts, Defers, NeedsArguments, KnowsNoPlace, KnowsItsFile])
def test_a_state_is_used_only_where_it_tells_the_place(kind, workers):
    def make():
        return DataLoader(kind(), 2, num_workers=workers, persistent_workers=bool(workers))

    assert resumed(make, 1, 3) == plain(list(torch.arange(1, 13).view(6, 2)))
    first, second = make(), make()
    take(first, 2)
    second.load_state_dict(first.state_dict())
    assert [flat(second), flat(second)] == [list(range(5, 13)), list(range(1, 13))]


def test_a_state_that_only_counts_epochs_is_where_a_replay_begins():
    class Passes(data.IterableDataset):
        done = 0

        def __iter__(self):
            yield from random.Random(self.done).sample(range(12), 12)
            self.done += 1

        def state_dict(self):
            return {"done": self.done}

        def load_state_dict(self, state):
            self.done = state["done"]

    def make():
        return DataLoader(Passes(), 2, seed=7)

    assert resumed(make, 2, 1, epoch=2) == unbroken(make, epoch=2) != unbroken(make)


def test_an_iterators_state_is_used_without_a_seed():
    class Draws:
        def __init__(self):
            self.generator = random.Random()
            self.state_dict, self.load_state_dict = self.generator.getstate, self.generator.setstate

        def __iter__(self):
            return self

        def __next__(self):
            return self.generator.random()

    first, second = (DataLoader(Of(Draws), 2) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert flat(take(second, 3)) == flat(take(batches, 3))
