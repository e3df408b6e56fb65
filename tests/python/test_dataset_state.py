"""A dataset's own state is that of the last batch delivered, after a resume, a death, a break or a merge."""

import itertools
import os
import signal
import time

import numpy as np
import pytest
import torch
from support import flat, take, wait_until

import ringfeed
import ringfeed.torch
from ringfeed import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore::ringfeed.LoaderWarning")
WORKERS = pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])


class Stateful:
    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


class Counting(Stateful):
    def __init__(self, calls=0):
        self.calls = calls

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.calls += 1
        return np.array([index, self.calls])


class Reseeding(Counting):
    def set_epoch(self, epoch):
        self.calls = 100 * epoch


class Passes(Stateful):
    """A new iteration goes on where the last one was left."""

    def __init__(self):
        self.at = self.passes = self.epoch = 0

    def __iter__(self):
        mine = ringfeed.shard(range(9))
        while self.at < len(mine):
            self.at += 1
            yield np.array([mine[self.at - 1], self.passes, self.epoch])
        self.at, self.passes = 0, self.passes + 1


class Told(Passes):
    def set_epoch(self, epoch):
        self.epoch = epoch


class Bookmarked(Stateful):
    """A new iteration starts again, unless a state has just been loaded."""

    def __init__(self):
        self.at = self.start = 0

    def __iter__(self):
        mine = ringfeed.shard(range(9))
        self.at, self.start = self.start, 0
        while self.at < len(mine):
            self.at += 1
            yield np.array([mine[self.at - 1]])

    def load_state_dict(self, state):
        self.at = self.start = state["at"]


def resumed(loader, state):
    loader.load_state_dict(state)
    return loader


def rows(loader):
    return [row for batch in loader for row in batch[: loader.real_size].tolist()]


# A dataset, the loader's further arguments, and what is told the epoch.
KINDS = {
    "map": (Counting, {}, None),
    "map that the loader tells": (Reseeding, {}, lambda loader: loader),
    "map with an unused set_epoch": (Reseeding, {}, None),
    "passes": (Passes, {}, None),
    "cut passes": (Passes, {"steps_per_epoch": 3}, None),
    "padded passes": (Passes, {"steps_per_epoch": 6}, None),
    "iterable that the loop tells": (Told, {}, lambda loader: loader.dataset),
}


@WORKERS
@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_or_a_death_at_any_place_gives_the_unbroken_run(kind, workers, persistent):
    dataset, options, told = KINDS[kind]

    def run(state=None, first=0, kill_at=None):
        loader = DataLoader(dataset(), 2, num_workers=workers, persistent_workers=persistent, seed=1, **options)
        log, saves = [], []
        if state:
            loader.load_state_dict(state)
        for epoch in range(first, 3):
            if told:
                told(loader).set_epoch(epoch)
            for batch in loader:
                log.append(batch[: loader.real_size].tolist())
                saves.append((epoch, len(log), loader.state_dict()))
                if len(log) == kill_at:
                    os.kill(loader.stats().worker_stats[0].pid, signal.SIGKILL)
            saves.append((epoch + 1, len(log), loader.state_dict()))
        loader.close()
        return log, saves

    whole, saves = run()
    places = [save for save in saves if save[0] < 2]
    for epoch, count, state in (
        places if not workers else places[:1] + places[len(places) // 2 - 2 : len(places) // 2 + 1]
    ):
        assert run(state, epoch)[0] == whole[count:], (epoch, count)
    if workers:
        assert run(kill_at=len(whole) // 3 + 1)[0] == whole


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("dataset", "expected"), [(Passes, range(4, 9)), (Bookmarked, range(9))])
def test_after_a_break_an_iterable_does_what_it_would_with_no_workers(dataset, expected, workers):
    def make():
        return DataLoader(dataset(), 2, num_workers=workers, persistent_workers=bool(workers), seed=1)

    loader = make()
    list(loader)
    take(loader, 2)
    in_epoch = resumed(make(), loader.state_dict())
    for one in loader, in_epoch:
        one.set_epoch(2)
    between = resumed(make(), loader.state_dict())
    found = rows(loader)
    assert [row[0] for row in found] == list(expected)
    assert rows(between) == rows(in_epoch) == found


def test_a_batch_that_was_pinned_ahead_of_a_break_is_not_lost(monkeypatch):
    class Dataset(Passes, torch.utils.data.IterableDataset):
        pass

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda index: None)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    options = {"num_workers": 1, "persistent_workers": True, "pin_memory": True, "steps_per_epoch": 5}
    loader = ringfeed.torch.DataLoader(Dataset(), seed=1, **options)
    batches = iter(loader)
    next(batches)
    wait_until(lambda: loader.stats().worker_stats[0].samples > 3)
    next(batches)
    batches.close()
    assert [row[0] for row in rows(loader)] == [2, 3, 4, 5, 6]


def test_a_worker_that_has_delivered_nothing_forgets_what_it_loaded_ahead():
    loader = DataLoader(Counting(), num_workers=2, persistent_workers=True, seed=1)
    take(loader, 1)
    assert rows(loader)[:2] == [[0, 2], [1, 1]]


@pytest.mark.parametrize(("dataset", "name"), [(Counting, "calls"), (Passes, "passes")])
def test_a_state_has_what_the_loop_did_to_the_dataset_between_epochs(dataset, name):
    loader = DataLoader(dataset(), 4, seed=1)
    first = loader.state_dict()
    start = rows(loader)
    setattr(loader.dataset, name, 500)
    assert rows(resumed(DataLoader(dataset(), 4, seed=1), loader.state_dict()))[0][1] in (500, 501)
    assert rows(resumed(loader, first)) == start


def test_the_shares_of_an_iterables_state_outlast_a_change_of_ranks():
    def make(rank, world_size):
        return DataLoader(Passes(), 2, seed=1, rank=rank, world_size=world_size, uneven_ranks=True)

    ranks = [make(0, 2), make(1, 2)]
    for loader in ranks:
        list(loader)
    state = ringfeed.merge_states(loader.state_dict() for loader in ranks)
    assert sorted(rows(resumed(make(0, 1), state))) == [[number, 1, 0] for number in range(9)]
    with pytest.raises(ringfeed.StateError, match="2 shares"):
        iter(resumed(make(0, 3), state))


def test_a_merge_keeps_each_ranks_map_style_dataset():
    def make(rank, calls):
        return DataLoader(Counting(calls), 3, num_workers=1, seed=1, rank=rank, world_size=2)

    ranks = [make(0, 0), make(1, 100)]
    for loader in ranks:
        list(loader)
    state = ringfeed.merge_states(loader.state_dict() for loader in ranks)
    assert rows(resumed(make(1, 0), state)) == [[1, 101], [3, 102], [5, 103]]


def test_a_stateful_sampler_saved_at_its_short_last_batch_has_nothing_left():
    class Sampler(Stateful):
        at = 0

        def __iter__(self):
            while self.at < 5:
                self.at += 1
                yield self.at - 1
            self.at = 0

    first, second = (DataLoader(range(5), 2, sampler=Sampler(), seed=1) for _ in range(2))
    take(first, 3)
    second.load_state_dict(first.state_dict())
    assert [rows(second), rows(second)] == [[], list(range(5))]


class Shuffling:
    """Its state is its generator's, which tells the epoch but not the place in it."""

    def __init__(self):
        self.generator = torch.Generator().manual_seed(0)

    def __iter__(self):
        yield from torch.randperm(8, generator=self.generator).tolist()

    def state_dict(self):
        return {"generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.generator.set_state(state["generator"])


@pytest.mark.parametrize("role", ["sampler", "dataset"])
@pytest.mark.parametrize(("epoch", "steps"), [(0, 1), (0, 3), (1, 1), (1, 2)])
def test_a_state_that_does_not_tell_the_place_is_replayed_from_the_epochs_start(role, epoch, steps):
    def make():
        return DataLoader(**{"dataset": range(8), role: Shuffling()}, batch_size=2, seed=1)

    loader = make()
    for _ in range(epoch):
        list(loader)
    batches = iter(loader)
    take(batches, steps)
    later = resumed(make(), loader.state_dict())
    assert [rows(later), rows(later)] == [flat(batches), rows(loader)]


def test_a_loaded_sampler_takes_the_epoch_that_it_is_told_afterwards():
    class Sampler(Stateful):
        def set_epoch(self, epoch):
            self.first = 10 * epoch

        def __iter__(self):
            return iter(range(self.first, self.first + 4))

    first, second = (DataLoader(range(40), 2, sampler=Sampler(), seed=1) for _ in range(2))
    first.set_epoch(0)
    list(first)
    resumed(second, first.state_dict()).set_epoch(1)
    assert rows(second) == [10, 11, 12, 13]


def test_a_look_leaves_a_loop_its_workers_if_its_sampler_could_not_be_replayed():
    class Sampler:
        __init__, __iter__ = Shuffling.__init__, Shuffling.__iter__

    loader, found = DataLoader(range(8), 2, sampler=Sampler(), num_workers=1, persistent_workers=True, seed=1), []
    for batch in loader:
        found += batch.tolist()
        next(iter(loader))
    assert sorted(found) == list(range(8))


def test_a_seeded_state_names_its_seed_to_a_loader_that_has_none():
    loader = ringfeed.torch.DataLoader(range(8), seed=3)
    take(loader, 1)
    with pytest.raises(ringfeed.StateError, match="seed=3"):
        ringfeed.torch.DataLoader(range(8)).load_state_dict(loader.state_dict())


def test_padding_after_a_resume_leaves_persistent_workers_their_next_epoch():
    class Plain:
        def __iter__(self):
            return iter(ringfeed.shard(range(13)))

    first, second = (
        DataLoader(Plain(), 2, seed=1, num_workers=1, persistent_workers=True, steps_per_epoch=9) for _ in range(2)
    )
    take(first, 4)
    batches = iter(resumed(second, first.state_dict()))
    assert len(list(itertools.islice(batches, 3))) == 3
    time.sleep(0.05)  # in which a worker would begin the next epoch, if it might
    assert len(list(batches)) == 2 and rows(second) == list(range(13))
