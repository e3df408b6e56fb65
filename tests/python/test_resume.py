"""With a seed, batches depend on the data, the seed and the epoch, and on nothing else."""

import copy
import io
import itertools
import json
import os
import pickle
import random
import signal

import numpy as np
import pytest
import torch
from support import flat, once, plain, take
from torch.utils import data

import ringfeed
import ringfeed.torch
from ringfeed import LoaderWarning

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")
BOTH = pytest.mark.parametrize("kind", [ringfeed.DataLoader, ringfeed.torch.DataLoader])
SIZE = 22


class Noisy(data.Dataset):
    def __init__(self, deadly=None):
        self.deadly = deadly

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        if self.deadly and index in (5, 14) and once(f"{self.deadly}{index}"):
            os.kill(os.getpid(), signal.SIGKILL)
        return index, random.getrandbits(62), int(np.random.randint(1 << 62)), int(torch.randint(1 << 62, ()))


class NoisyStream(data.IterableDataset):
    def __init__(self, deadly=None):
        self.items = Noisy(deadly)

    def __iter__(self):
        return (self.items[index] for index in ringfeed.shard(range(SIZE)))


def stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()))


def check_resume_at_each_step(make, workers=(2, 0, 1), epochs=2):
    """Every step is taken by a new loader, from the state of one whose iterator has been dropped."""
    unbroken = make(workers[0])
    expected = [plain(list(unbroken)) for _ in range(epochs)]
    state, found, batches = make(0).state_dict(), [], []
    while len(found) < epochs:
        loader = make(workers[len(batches) % len(workers)])
        loader.load_state_dict(stored(state))
        batch = next(iter(loader), None)
        if batch is None:
            found, batches = [*found, plain(batches)], []
        else:
            batches.append(batch)
        state = loader.state_dict()
    assert found == expected
    return expected


@BOTH
def test_batches_are_the_same_for_any_workers(kind):
    def epochs(workers, **options):
        loader = kind(Noisy(), 4, True, num_workers=workers, seed=7, **options)
        return [plain(list(loader)) for _ in range(2)]

    expected = epochs(0)
    assert expected[0] != expected[1]
    assert [epochs(1), epochs(3), epochs("auto"), epochs(2, persistent_workers=True)] == 4 * [expected]
    later = kind(Noisy(), 4, True, seed=7)
    later.set_epoch(1)
    assert plain(list(later)) == expected[1] and later.epoch == 2


def test_no_random_number_repeats_over_generators_ranks_and_epochs():
    indices, numbers = [], []
    for rank in range(2):
        loader = ringfeed.DataLoader(Noisy(), 4, True, num_workers=2, seed=7, rank=rank, world_size=2)
        for _ in range(3):
            for index, *drawn in loader:
                indices += index[: loader.real_size].tolist()
                numbers += flat(drawn)
        assert len(loader) == 3
    assert sorted(indices) == sorted(3 * list(range(SIZE)))
    assert len(set(numbers)) == len(numbers)


@BOTH
def test_a_seed_leaves_the_loops_own_generators_alone(kind):
    def states():
        return plain([random.getstate(), np.random.get_state(), torch.get_rng_state()])

    before = states()
    assert len(list(kind(Noisy(), 4, sampler=data.RandomSampler(Noisy()), seed=7))) == 6
    assert states() == before


@BOTH
@pytest.mark.parametrize("dataset", [Noisy, NoisyStream])
def test_a_killed_worker_is_replaced_unnoticed(kind, dataset, tmp_path):
    loader = kind(dataset(tmp_path / "died"), 3, num_workers=2, seed=7)
    assert plain(list(loader)) == plain(list(kind(dataset(), 3, num_workers=2, seed=7)))
    assert loader.stats().restarts == 2


def test_without_a_seed_an_iterable_is_not_replayed(tmp_path):
    with pytest.raises(ringfeed.WorkerError, match=r"SIGKILL|signal 9"):
        list(ringfeed.torch.DataLoader(NoisyStream(tmp_path / "died"), 3, num_workers=2))


@BOTH
def test_a_map_style_dataset_resumes_exactly(kind):
    check_resume_at_each_step(lambda workers: kind(Noisy(), 5, True, num_workers=workers, seed=7))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_iterable_resumes_exactly_by_replay(workers):
    def make(_):
        return ringfeed.DataLoader(NoisyStream(), 4, num_workers=workers, seed=7)

    check_resume_at_each_step(make)


def test_an_iterable_finishes_its_epoch_with_the_workers_that_it_was_divided_among():
    first, second = (ringfeed.DataLoader(NoisyStream(), 4, num_workers=workers, seed=7) for workers in (3, 2))
    batches = iter(first)
    take(batches, 2)
    second.load_state_dict(first.state_dict())
    with pytest.warns(LoaderWarning, match="3 shares"):
        assert plain(list(second)) == plain(list(batches))


SAMPLERS = {
    "global": lambda: data.WeightedRandomSampler([1.0] * SIZE, 12),
    "own generator": lambda: data.RandomSampler(range(12), generator=torch.Generator().manual_seed(1)),
    "lazy": lambda: type("Lazy", (), {"__iter__": lambda _: (random.randrange(SIZE) for _ in range(12))})(),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_random_sampler_resumes_exactly(name):
    def make(workers):
        return ringfeed.torch.DataLoader(Noisy(), 4, sampler=SAMPLERS[name](), num_workers=workers, seed=7)

    first, second = check_resume_at_each_step(make)
    assert first != second


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("cut", [2, 6, 7])
def test_a_distributed_samplers_epoch_is_part_of_the_state(workers, cut):
    def make():
        sampler = data.DistributedSampler(range(SIZE), 2, 1)
        return ringfeed.torch.DataLoader(range(SIZE), 2, sampler=sampler, seed=7, num_workers=workers)

    first, second, third = make(), make(), make()
    first.sampler.set_epoch(3)
    head = list(itertools.islice(first, cut))
    second.load_state_dict(first.state_dict())
    assert cut > len(first) or flat(head + list(second)) == list(first.sampler)

    third.load_state_dict(first.state_dict())
    third.sampler.set_epoch(4)
    first.sampler.set_epoch(4)
    assert flat(third) == list(first.sampler)


class Counter:
    """It cannot be replayed: only its state tells where it is."""

    def __init__(self):
        self.at = 0

    def __iter__(self):
        share = list(ringfeed.shard(range(SIZE)))
        while self.at < len(share):
            self.at += 1
            yield share[self.at - 1]
        self.at = 0

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


class Calls:
    """Counts what is drawn from a stateful thing, in any process."""

    def __init__(self):
        self.count = torch.zeros(1, dtype=torch.int64).share_memory_()

    def counter(self):
        count = self.count

        class Counted(Counter):
            def __iter__(self):
                for item in super().__iter__():
                    count.add_(1)
                    yield item

        return Counted()


class CountingIterator:
    def __iter__(self):
        class Iterator(Counter):
            def __next__(self):
                self.at += 1
                if self.at > SIZE:
                    raise StopIteration
                return self.at - 1

            def __iter__(self):
                return self

        return Iterator()


@pytest.mark.parametrize("role", ["dataset", "sampler"])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_state_dict_of_the_users_is_used_in_place_of_replay(role, workers):
    def make(thing):
        arguments = {"dataset": thing} if role == "dataset" else {"dataset": range(SIZE), "sampler": thing}
        return ringfeed.DataLoader(**arguments, batch_size=4, num_workers=workers, seed=7)

    calls = Calls()
    first, second = make(Counter()), make(calls.counter())
    head = take(first, 3)
    second.load_state_dict(first.state_dict())
    assert flat(head + list(second)) == list(range(SIZE))
    assert calls.count.item() == SIZE - 12
    check_resume_at_each_step(lambda _: make(CountingIterator()), epochs=1)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_map_style_datasets_state_is_kept_for_each_worker(workers, tmp_path):
    class Tally(Counter):
        deadly = None

        def __len__(self):
            return 12

        def __getitem__(self, index):
            if index == 10 and self.deadly and self.deadly():
                os.kill(os.getpid(), signal.SIGKILL)
            self.at += index
            return self.at

    def make(_):
        return ringfeed.DataLoader(Tally(), 3, num_workers=workers, seed=7)

    (expected,) = check_resume_at_each_step(make, epochs=1)
    if workers:
        Tally.deadly = lambda _: once(tmp_path / "died")
        assert plain(list(make(0))) == expected and (tmp_path / "died").exists()
        Tally.deadly = lambda _: True
        with pytest.raises(ringfeed.WorkerError, match="the last of 16 to die there"):
            list(make(0))


@pytest.mark.parametrize(("workers", "size"), [(0, 4), (0, 11), (2, 11)])
def test_an_iterables_state_lasts_from_one_epoch_to_the_next(workers, size):
    class Passes(Counter):
        done = 0

        def __iter__(self):
            yield from (100 * self.done + item for item in super().__iter__())
            self.done += 1

        def state_dict(self):
            return {"at": self.at, "done": self.done}

        def load_state_dict(self, state):
            vars(self).update(state)

    def make(_):
        return ringfeed.DataLoader(Passes(), size, num_workers=workers, persistent_workers=True, seed=7)

    first, second = check_resume_at_each_step(make)
    assert first != second


@pytest.mark.parametrize("workers", [0, 1])
def test_the_epoch_that_a_dataset_is_told_reaches_its_workers_and_a_resume(workers):
    class Told(list):
        def set_epoch(self, epoch):
            self[:] = range(10 * epoch, 10 * epoch + 4)

    first, second = (
        ringfeed.DataLoader(Told(range(4)), num_workers=workers, persistent_workers=True, seed=7) for _ in range(2)
    )
    assert flat(first) == [0, 1, 2, 3]
    first.set_epoch(1)
    head = take(first, 2)
    second.load_state_dict(first.state_dict())
    assert flat(head + list(second)) == [10, 11, 12, 13]


def test_a_signal_handler_can_save_while_the_dataset_runs():
    class Preempted:
        def __getitem__(self, index):
            if index == 13:
                signal.raise_signal(signal.SIGUSR1)
            return index

    states = []
    first, second = (
        ringfeed.DataLoader(dataset, 4, sampler=Counter(), seed=7) for dataset in (Preempted(), range(SIZE))
    )
    before = signal.signal(signal.SIGUSR1, lambda *_: states.append(first.state_dict()))
    try:
        list(first)
    finally:
        signal.signal(signal.SIGUSR1, before)
    second.load_state_dict(*states)
    assert flat(second) == list(range(12, SIZE))


def test_batches_delivered_out_of_order_are_not_repeated():
    first, second = (ringfeed.DataLoader(range(200), 2, num_workers=3, seed=7, in_order=False) for _ in range(2))
    head = take(first, 40)
    second.load_state_dict(first.state_dict())
    assert sorted(flat(head + list(second))) == list(range(200))


@BOTH
@pytest.mark.parametrize("dataset", [Noisy, NoisyStream])
def test_without_a_seed_saving_works_and_loading_warns(kind, dataset):
    first, second = (kind(dataset(), 3, dataset is Noisy, num_workers=2) for _ in range(2))
    second.load_state_dict(first.state_dict())
    head = take(first, 3)
    with pytest.warns(LoaderWarning, match="inexact"):
        second.load_state_dict(stored(first.state_dict()))
    if dataset is NoisyStream and kind is ringfeed.torch.DataLoader:  # the other keeps its workers' seed in the state
        with pytest.raises(ringfeed.StateError, match="Pass `seed=`"):
            list(second)
        second.set_epoch(1)
    else:
        assert sorted(flat(batch[0] for batch in head + list(second))) == list(range(SIZE))
    assert len(flat(batch[0] for batch in second)) == SIZE


def test_a_state_survives_json_an_unused_iterator_and_set_epoch():
    first, second = (ringfeed.DataLoader(range(SIZE), 4, True, seed=7) for _ in range(2))
    first.set_epoch(5)
    batches = iter(first)
    take(batches, 2)
    state = json.loads(json.dumps(first.state_dict()))
    second.load_state_dict(state)
    assert second.state_dict() == state and second.epoch == 5
    second.set_epoch(5)
    iter(second)
    assert flat(second) == flat(batches)

    second.load_state_dict(state)
    second.set_epoch(6)
    assert flat(second) == flat(first)


def test_a_state_for_something_else_is_refused():
    first = ringfeed.DataLoader(range(SIZE), 4, True, seed=7)
    take(first, 1)
    state = first.state_dict()
    for wrong, message in (state | {"seed": "8"}, "seed"), (state | {"version": 3}, "upgrade"), ({}, "not a state"):
        with pytest.raises(ringfeed.StateError, match=message):
            first.load_state_dict(wrong)
    other = ringfeed.DataLoader(range(SIZE + 1), 4, True, seed=7)
    other.load_state_dict(state)
    with pytest.raises(ringfeed.StateError, match="length"):
        iter(other)


@BOTH
def test_counting_epochs_from_zero_after_a_resume_warns(kind):
    first, second = (kind(range(SIZE), 4, True, seed=7) for _ in range(2))
    start = flat(first)
    take(first, 2)
    second.load_state_dict(first.state_dict())
    with pytest.warns(LoaderWarning, match=r"set_epoch\(0\) discards .* of epoch 1") as caught:
        second.set_epoch(0)
    assert caught[0].filename == __file__
    assert flat(second) == start


def test_what_only_holds_a_state_is_refused_with_the_way_out():
    loader = ringfeed.DataLoader(range(SIZE), 4, seed=7)
    state = loader.state_dict()
    for wrong, message in ([state, state], "merge_states"), ({"step": 1, "data": state}, "'data'"), (None, "NoneType"):
        with pytest.raises(ringfeed.StateError, match=message):
            loader.load_state_dict(wrong)
    with pytest.raises(ringfeed.StateError, match="not one state"):
        ringfeed.merge_states(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rank": 1}, r"ringfeed\.merge_states\(\)"),
        ({"world_size": 1}, r"ringfeed\.merge_states\(\)"),
        ({"uneven_ranks": False}, r"were uneven.*ringfeed\.merge_states\(\)"),
        ({"drop_last": True}, "^the state belongs to other data"),
    ],
)
def test_a_refusal_of_a_state_uses_pythons_names(change, message):
    source = ringfeed.from_arrays(np.arange(100_000), mode="iterable")
    options = {"batch_size": 2, "seed": 7, "rank": 0, "world_size": 2, "uneven_ranks": True}
    first, second = ringfeed.DataLoader(source, **options), ringfeed.DataLoader(source, **options | change)
    take(first, 1)
    second.load_state_dict(first.state_dict())
    with pytest.raises(ringfeed.StateError, match=message):
        iter(second)


def test_a_stream_resumes_on_other_ranks_from_the_merged_states():
    def loader(rank, world_size):
        options = {"rank": rank, "world_size": world_size, "uneven_ranks": True, "num_workers": 2 // world_size}
        return ringfeed.DataLoader(NoisyStream(), 3, seed=7, **options)

    ranks, alone = [loader(0, 2), loader(1, 2)], loader(0, 1)
    head = [batch for rank in ranks for batch in take(rank, 2)]
    alone.load_state_dict(ringfeed.merge_states(rank.state_dict() for rank in ranks))
    assert sorted(flat(batch[0] for batch in head + list(alone))) == list(range(SIZE))


@BOTH
def test_a_loader_can_be_copied_while_it_runs(kind):
    loader = kind(range(SIZE), 4, True, num_workers=1, seed=7, persistent_workers=True)
    take(loader, 1)
    copies = pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)
    assert [flat(one) for one in copies] == 2 * [flat(loader)]


def test_persistent_workers_load_the_next_epoch_ahead_unless_the_dataset_must_hear_of_it():
    class Told(Noisy):
        def set_epoch(self, epoch):
            pass

    for dataset, ahead in (Noisy(), True), (Told(), False):
        loader = ringfeed.torch.DataLoader(dataset, 4, True, num_workers=2, seed=7, persistent_workers=True)
        list(loader)
        assert (loader.stats().in_flight > 0) == ahead
