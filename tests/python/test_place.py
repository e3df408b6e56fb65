"""A loader's place under second iterators, cut epochs, merges, and checkpoints that keep one rank's state."""

import itertools
import os
import random
import signal

import numpy as np
import pytest
import torch.distributed.checkpoint as dcp
from support import flat, plain, take
from torch.utils import data

import ringfeed
import ringfeed.torch
from ringfeed import DataLoader

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")
WORKERS = pytest.mark.parametrize(("workers", "persistent"), [(0, False), (1, False), (1, True)])


def resumed(loader, state):
    loader.load_state_dict(state)
    return loader


def numbers(count=100, mode="map", start=0):
    return ringfeed.from_arrays({"n": np.arange(start, start + count)}, mode=mode)


def ids(loader):
    return [n for batch in loader for n in batch["n"][: loader.real_size].tolist()]


class Endless(data.IterableDataset):
    def __init__(self):
        self.at = 0

    def __iter__(self):
        (share,) = ringfeed.shard(range(self.shares))
        while True:
            self.at += 1 + share
            yield 1000 * share + self.at - 1

    shares = 1

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


@WORKERS
def test_an_endless_iterable_goes_on_from_the_last_sample_delivered(workers, persistent):
    def make():
        return DataLoader(Endless(), 2, num_workers=workers, persistent_workers=persistent, steps_per_epoch=3, seed=1)

    loader = make()
    assert flat(loader) == list(range(6))
    between = loader.state_dict()
    assert flat(loader) == flat(resumed(make(), between)) == list(range(6, 12))
    take(loader, 1)
    later = resumed(make(), loader.state_dict())
    assert flat(later) + flat(later) == list(range(14, 24))


@WORKERS
def test_a_finite_iterable_that_goes_on_starts_again_at_its_end(workers, persistent):
    class Finite(Endless):
        def __iter__(self):
            while self.at < 10:
                self.at += 1
                yield self.at - 1
            self.at = 0

    def make():
        return DataLoader(Finite(), 2, num_workers=workers, persistent_workers=persistent, steps_per_epoch=3, seed=1)

    loader = make()
    found = flat(loader) + flat(take(loader, 1))
    later = resumed(make(), loader.state_dict())
    assert found + flat(later) + flat(later) == [*range(10), *range(8)]


def test_a_dataset_that_the_loop_has_reset_is_left_so():
    loader = DataLoader(Endless(), 2, steps_per_epoch=3, seed=1)
    list(loader)
    loader.dataset.at = 50
    assert flat(loader) == list(range(50, 56))


@pytest.mark.parametrize("form", ["merged", "rank 0's"])
def test_each_rank_gets_its_own_datasets_state_between_epochs(form):
    def make(rank):
        dataset = Endless()
        dataset.shares = 2
        return DataLoader(dataset, 2, steps_per_epoch=3, seed=1, rank=rank, world_size=2)

    ranks = [make(0), make(1)]
    for loader in 2 * ranks:
        list(loader)
    state = ringfeed.merge_states(rank.state_dict() for rank in ranks) if form == "merged" else ranks[0].state_dict()
    assert [flat(resumed(make(rank), state)) for rank in (0, 1)] == [list(range(12, 18)), list(range(1025, 1037, 2))]


@WORKERS
def test_a_look_from_within_the_loop_moves_nothing(workers, persistent):
    def make():
        return DataLoader(numbers(), 10, True, num_workers=workers, persistent_workers=persistent, seed=1)

    unbroken, loader, found = make(), make(), []
    expected = ids(unbroken), ids(unbroken)
    for step, batch in enumerate(loader):
        found += batch["n"].tolist()
        next(iter(loader))
        state = loader.state_dict()
        assert (state["epoch"], state["batches"], loader.epoch) == (0, step + 1, 0)
    assert (found, ids(loader)) == expected


def test_an_iterator_that_was_kept_from_before_the_loop_is_not_the_loop():
    loader = DataLoader(numbers(), 10, True, seed=1)
    kept = iter(loader)
    next(kept)
    for epoch in 1, 2:
        for step, _ in enumerate(loader):
            assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (epoch, step + 1)
        assert loader.state_dict()["epoch"] == epoch + 1


def test_a_loaded_state_outlasts_an_unused_iterator_and_set_epoch():
    first, second = (DataLoader(numbers(), 10, True, seed=1) for _ in range(2))
    batches = iter(first)
    take(batches, 2)
    iter(resumed(second, first.state_dict()))
    second.set_epoch(0)
    assert plain(list(second)) == plain(list(batches))


@pytest.mark.parametrize("kind", [DataLoader, ringfeed.torch.DataLoader])
def test_persistent_workers_see_the_epoch_without_a_seed(kind):
    class Told(list):
        def set_epoch(self, epoch):
            self[:] = [epoch]

    loader = kind(Told([0]), num_workers=1, persistent_workers=True)
    for epoch in range(3):
        loader.set_epoch(epoch)
        assert flat(loader) == [epoch]


def test_a_map_style_datasets_state_that_loading_leaves_alone_suits_any_workers_and_ranks():
    class Plain:
        at, state_dict, load_state_dict = 1, Endless.state_dict, Endless.load_state_dict

        def __len__(self):
            return 12

        def __getitem__(self, index):
            return self.at * index

    first = DataLoader(Plain(), 2, num_workers=2, seed=1, rank=0, world_size=2)
    first.dataset.at = 10
    take(first, 1)
    assert flat(resumed(DataLoader(Plain(), 2, num_workers=3, seed=1), first.state_dict())) == list(range(40, 120, 10))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_distributed_checkpoint_resumes_on_another_world_size_and_refuses_other_data(mode, tmp_path):
    def make(rank, world_size, count=400):
        return ringfeed.torch.DataLoader(numbers(count, mode), 4, True, seed=0, rank=rank, world_size=world_size)

    def loaded(loader):
        dcp.load({"loader": loader}, checkpoint_id=tmp_path)
        return loader

    ranks = [make(0, 2), make(1, 2)]
    seen = [n for loader in ranks for batch in take(loader, 10) for n in batch["n"].tolist()]
    dcp.save({"loader": ranks[1]}, checkpoint_id=tmp_path)
    for world_size in 1, 2, 4:
        rest = [n for rank in range(world_size) for n in ids(loaded(make(rank, world_size)))]
        assert sorted(seen + rest) == list(range(400))
    with pytest.raises(ringfeed.StateError):
        iter(loaded(make(0, 4, count=404)))


def test_one_ranks_state_serves_again_after_a_change_of_world_size_in_the_same_epoch():
    def make(rank, world_size):
        return DataLoader(numbers(600, "iterable"), 4, True, seed=0, rank=rank, world_size=world_size)

    seen, state = [], make(0, 2).state_dict()
    for world_size, steps in (2, 7), (3, 5), (3, 4), (1, 9), (4, None):
        for rank in range(world_size):
            loader = resumed(make(rank, world_size), state)
            seen += [n for batch in itertools.islice(loader, steps) for n in batch["n"][: loader.real_size].tolist()]
        state = loader.state_dict()
    assert sorted(seen) == list(range(600))


@pytest.mark.parametrize("steps", [0, 4])
def test_one_ranks_state_serves_a_stream_that_goes_on_with_its_steps_scaled(steps):
    def make(rank, world_size):
        options = {"rank": rank, "world_size": world_size, "steps_per_epoch": 30 // world_size}
        return DataLoader(numbers(480, "iterable"), 4, True, seed=0, **options)

    ranks = [make(0, 3), make(1, 3), make(2, 3)]
    seen = [n for loader in ranks for n in ids(loader) + flat(batch["n"] for batch in take(loader, steps))]
    later = [resumed(make(rank, 2), ranks[1].state_dict()) for rank in range(2)]
    assert sorted(seen + [n for loader in 3 * later for n in ids(loader)]) == list(range(480))


def test_another_ranks_place_is_not_guessed_where_a_replay_differs():
    class Unrepeatable(Endless):
        shares = 2

        def state_dict(self):
            return {"at": self.at, "luck": os.urandom(8)}

    first, second = (DataLoader(Unrepeatable(), steps_per_epoch=9, seed=1, rank=r, world_size=2) for r in (0, 1))
    take(first, 3)
    with pytest.raises(ringfeed.StateError, match=r"cannot be worked out.*merge_states"):
        iter(resumed(second, first.state_dict()))


def test_the_states_of_tensor_parallel_peers_merge():
    def make(rank, world_size, workers=0):
        source = numbers(4000, "iterable")
        return DataLoader(source, 4, True, num_workers=workers, seed=0, rank=rank, world_size=world_size)

    loaders = [make(rank, 2, workers) for rank in (0, 1) for workers in (0, 2)]
    heads = [flat(batch["n"] for batch in take(loader, 30)) for loader in loaders]
    rest = ids(resumed(make(0, 1), ringfeed.merge_states(loader.state_dict() for loader in loaders)))
    assert sorted(heads[0] + heads[2] + rest) == list(range(4000))
    ahead = make(0, 2)
    take(ahead, 31)
    with pytest.raises(ringfeed.StateError, match="same step"):
        ringfeed.merge_states(loader.state_dict() for loader in [*loaders, ahead])


def test_a_samplers_share_is_not_resumed_on_another_number_of_ranks():
    first, second = (
        DataLoader(range(40), 2, sampler=data.DistributedSampler(range(40), ranks, 0), seed=1) for ranks in (2, 4)
    )
    take(first, 3)
    with pytest.raises(ringfeed.StateError, match="among 2 ranks"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sampler_that_gives_another_order_is_not_resumed(workers):
    class Unrepeatable:
        def __iter__(self):
            return iter(np.random.default_rng().permutation(100).tolist())

    first, second = (DataLoader(range(100), 5, sampler=Unrepeatable(), num_workers=workers, seed=1) for _ in range(2))
    take(first, 3)
    with pytest.raises(ringfeed.StateError, match="another order"):
        list(resumed(second, first.state_dict()))


def mixed(samples):
    return np.array([sample["n"] for sample in samples]) + np.random.rand() + random.random(), os.getpid()


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_native_sources_collate_fn_is_seeded_and_runs_in_the_workers(mode):
    def make(workers, **options):
        options |= {"seed": 1, "rank": 1, "world_size": 2, "shards": 3 if mode == "iterable" else None}
        return DataLoader(numbers(5000, mode), 500, True, num_workers=workers, collate_fn=mixed, **options)

    def values(batches):
        return [batch[0].tolist() for batch in batches]

    before, here, first = np.random.get_state()[1].tolist(), list(make(0)), make(2)
    assert np.random.get_state()[1].tolist() == before
    assert len({batch[0][0] % 1 for batch in here[:3]}) == 3
    head = take(first, 2)
    assert os.getpid() not in {batch[1] for batch in head}
    assert values(head) + values(resumed(make(1), first.state_dict())) == values(here)
    assert values(make(1, multiprocessing_context="spawn")) == values(here)

    batches = iter(first := make(2, prefetch_factor=1))
    head = take(batches, 1)
    os.kill(first.stats().worker_stats[0].pid, signal.SIGKILL)
    assert values(head + list(batches)) == values(here)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_collate_fns_exception_arrives_in_its_turn_and_what_it_keeps_stays_intact(workers):
    kept = []

    def collate(samples):
        kept.append(samples[0]["x"])
        if samples[0]["x"][0] == 1:
            raise KeyError(1)
        return [int(row[-1]) for row in kept]

    rows = np.arange(40.0).repeat(5000).reshape(40, 5000)
    batches = iter(DataLoader(ringfeed.from_arrays({"x": rows}), 1, num_workers=workers, collate_fn=collate, seed=1))
    assert next(batches) == [0]
    with pytest.raises(KeyError):
        next(batches)
    assert list(batches)[-1] == list(range(40))


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_skipped_batches_are_not_transformed(mode):
    seen = []
    source = ringfeed.transform(numbers(40, mode), lambda sample: seen.append(int(sample["n"])) or sample)
    loader = DataLoader(source, 4, seed=1)
    seen.clear()
    loader._skip(7)
    assert ids(loader) == seen == list(range(28, 40)) and len(ids(loader)) == 40
