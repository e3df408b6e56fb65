"""An iterable dataset gives each sample once, whether or not it shards itself."""

import io
import itertools
import multiprocessing
import os
import random
import tarfile
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from support import flat, take
from torch.utils import data

import ringfeed
import ringfeed.torch
from ringfeed import LoaderWarning

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")
BOTH = pytest.mark.parametrize("kind", [ringfeed.DataLoader, ringfeed.torch.DataLoader])


class Of(data.IterableDataset):
    def __init__(self, make, *arguments):
        self.make = partial(make, *arguments)

    def __iter__(self):
        return iter(self.make())


def by_shard(start, stop):
    return ringfeed.shard(range(start, stop))


def by_info(start, stop):
    info = data.get_worker_info()
    return range(start + info.id, stop, info.num_workers) if info else range(start, stop)


def warned(loader, epochs=1):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batches = [[batch.tolist() for batch in loader] for _ in range(epochs)]
    return batches, [str(warning.message) for warning in caught if warning.category is LoaderWarning]


@BOTH
@pytest.mark.parametrize("persistent", [False, True])
def test_one_that_never_asks_is_read_by_one_worker_with_one_warning(kind, persistent):
    epochs, messages = warned(kind(Of(range, 23), 5, num_workers=3, persistent_workers=persistent), epochs=2)
    assert epochs == 2 * [[batch.tolist() for batch in kind(Of(range, 23), 5)]]
    assert len(messages) == 1 and "ringfeed.shard(" in messages[0] and 'sharding="replicate"' in messages[0]


@BOTH
@pytest.mark.parametrize("make", [by_shard, by_info])
def test_one_that_asks_runs_on_all_workers(kind, make):
    loader = kind(Of(make, 0, 100), None, num_workers=4)
    assert list(loader) == list(range(100))
    assert [worker.samples for worker in loader.stats().worker_stats] == [25] * 4


def test_the_other_workers_take_nothing_from_a_queue():
    queue, opened = multiprocessing.Queue(), multiprocessing.Value("i")
    for item in [*range(30), None]:
        queue.put(item)

    def drain():
        with opened.get_lock():
            opened.value += 1
        return iter(queue.get, None)

    (batches,), _ = warned(ringfeed.torch.DataLoader(Of(drain), 4, num_workers=4))
    assert np.concatenate(batches).tolist() == list(range(30)) and opened.value == 1


def test_one_that_asks_late_is_worker_0_of_1():
    def late():
        yield from range(4)
        yield from by_info(4, 10)
        yield from by_shard(10, 20)

    epochs, _ = warned(ringfeed.torch.DataLoader(Of(late), 2, num_workers=3, persistent_workers=True), epochs=2)
    assert [np.concatenate(batches).tolist() for batches in epochs] == 2 * [list(range(20))]


def test_one_that_remembers_its_share_keeps_all_workers_in_later_epochs():
    class Remembers(data.IterableDataset):
        share = None

        def __iter__(self):
            self.share = self.share or by_info(0, 12)
            return iter(self.share)

    loader = ringfeed.torch.DataLoader(Remembers(), None, num_workers=3, persistent_workers=True)
    assert [list(loader) for _ in range(3)] == 3 * [list(range(12))]
    assert list(ringfeed.torch.DataLoader(data.ChainDataset(2 * [Remembers()]), None, num_workers=3)) == 2 * [
        *range(12)
    ]


def test_seeing_that_it_is_in_a_worker_is_not_asking():
    def peek():
        assert data.get_worker_info() is not None
        return range(6)

    assert warned(ringfeed.torch.DataLoader(Of(peek), 6, num_workers=2))[0] == [[list(range(6))]]


SEEDS = {
    "its seed": lambda: data.get_worker_info().seed,
    "torch's seed": lambda: torch.initial_seed(),
    "its dataset": lambda: data.get_worker_info().dataset and random.getrandbits(32),
}


@pytest.mark.parametrize("name", SEEDS)
def test_a_random_stream_that_looks_at_its_worker_fills_each_workers_quota_as_in_torch(name):
    def drawn(kind):
        torch.manual_seed(1)
        return flat(kind(Of(lambda: np.random.default_rng(SEEDS[name]()).random(10)), 5, num_workers=2))

    assert drawn(ringfeed.torch.DataLoader) == drawn(data.DataLoader)
    assert len(set(drawn(ringfeed.torch.DataLoader))) == 20


SETTINGS = {"worker": 0}


class Narrowed(data.IterableDataset):
    """Worker 0's part is what it has already."""

    offset = 0

    def __init__(self):
        self.first, self.bounds, self.generator = 0, np.zeros(1, int), None

    def __iter__(self):
        named = self.first, self.offset, self.bounds[0], SETTINGS["worker"], int(os.environ.get("PART", "0"))
        return iter(range(sum(named), 12, 3))


SHARDING_INITS = {
    "its copy": lambda dataset, _: setattr(data.get_worker_info().dataset, "first", data.get_worker_info().id),
    "a closure": lambda dataset, worker: setattr(dataset, "first", worker),
    "the class": lambda dataset, worker: setattr(Narrowed, "offset", worker),
    "an array": lambda dataset, worker: dataset.bounds.fill(worker),
    "a global": lambda dataset, worker: SETTINGS.update(worker=worker),
    "a variable": lambda dataset, worker: worker and os.environ.update(PART=str(worker)),
}
SEEDING_INITS = {
    "nothing": abs,
    "torch's recipe": lambda _: (np.random.seed(torch.initial_seed() % 2**32), random.seed(torch.initial_seed())),
    "by its id": lambda _: np.random.seed((data.get_worker_info().seed + data.get_worker_info().id) % 2**32),
    "with the hash seed": lambda worker: (os.environ.update(PYTHONHASHSEED=str(worker)), torch.manual_seed(worker)),
    "the dataset's own": lambda worker: setattr(data.get_worker_info().dataset, "generator", random.Random(worker)),
}


@pytest.mark.parametrize("name", SHARDING_INITS)
def test_a_worker_init_fn_may_shard(name):
    dataset = Narrowed()
    init = partial(SHARDING_INITS[name], dataset)
    loader = ringfeed.torch.DataLoader(dataset, None, num_workers=3, worker_init_fn=init, persistent_workers=True)
    assert [list(loader), list(loader)] == 2 * [list(range(12))]


@pytest.mark.parametrize("name", SEEDING_INITS)
def test_a_worker_init_fn_that_only_seeds_repeats_no_sample(name):
    def loader(**options):
        return ringfeed.torch.DataLoader(
            Of(range, 100), 50, num_workers=2, worker_init_fn=SEEDING_INITS[name], **options
        )

    (batches,), messages = warned(loader())
    assert np.concatenate(batches).tolist() == list(range(100)) and len(messages) == 1
    with pytest.raises(ringfeed.ArgumentError, match="every rank would read all"):
        list(loader(rank=1, world_size=2, uneven_ranks=True))


def test_a_worker_init_fn_that_shards_too_late_is_an_error(monkeypatch):
    monkeypatch.setattr("ringfeed._worker.sharding_detection._INIT_SECONDS", 0)
    dataset, delivered = Narrowed(), multiprocessing.Event()

    def init(worker):
        if worker and delivered.wait():
            dataset.first = worker

    batches = iter(ringfeed.torch.DataLoader(dataset, num_workers=2, worker_init_fn=init))
    with pytest.warns(LoaderWarning, match="does not divide"):
        next(batches)
    delivered.set()
    with pytest.raises(ringfeed.ArgumentError, match="reads alone by now"):
        list(batches)


def test_a_worker_init_fn_shards_over_ranks_only_by_the_worker_info():
    def share(rank, name, workers):
        dataset = Narrowed()
        options = {"num_workers": workers, "worker_init_fn": partial(SHARDING_INITS[name], dataset)}
        return flat(ringfeed.torch.DataLoader(dataset, rank=rank, world_size=3, uneven_ranks=True, **options))

    assert sorted(number for rank in range(3) for number in share(rank, "its copy", 1)) == list(range(12))
    for name, workers in ("a closure", 2), ("its copy", 0):
        with pytest.raises(ringfeed.ArgumentError, match="every rank would read all"):
            share(1, name, workers)


def test_identical_first_batches_are_warned_of_and_nothing_is_lost():
    (batches,), messages = warned(ringfeed.torch.DataLoader(Of(lambda: by_info(0, 9) and range(4)), 2, num_workers=2))
    assert batches == [[0, 1], [0, 1], [2, 3], [2, 3]]
    assert len(messages) == 1 and 'sharding="single"' in messages[0]


def test_padding_is_not_taken_for_an_identical_batch():
    loader = ringfeed.torch.DataLoader(Of(by_info, 0, 8), 2, num_workers=2, steps_per_epoch=6)
    assert flat(batch[: loader.real_size] for batch in loader) == [0, 2, 1, 3, 4, 6, 5, 7]


@BOTH
def test_the_choice_can_be_made_outright(kind):
    assert flat(kind(Of(range, 3), num_workers=2, sharding="replicate")) == [0, 0, 1, 1, 2, 2]
    assert flat(kind(Of(by_info, 0, 3), num_workers=2, sharding="single", worker_init_fn=abs)) == [0, 1, 2]


def test_a_data_pipe_without_a_filter_is_read_once():
    (batches,), messages = warned(
        ringfeed.torch.DataLoader(data.datapipes.iter.IterableWrapper(range(6)), 6, num_workers=2)
    )
    assert (batches, len(messages)) == ([list(range(6))], 1)


def chain_of(pattern):
    """s shards itself, p does not, and 0 is empty. Member i has the numbers from 100 i on."""
    sizes = [0 if letter == "0" else 13 + 9 * (index % 2) for index, letter in enumerate(pattern)]
    members = [
        Of(by_shard if letter == "s" else range, 100 * i, 100 * i + sizes[i]) for i, letter in enumerate(pattern)
    ]
    return data.ChainDataset([members[0], data.ChainDataset(members[1:])])


@pytest.mark.parametrize("pattern", ["pp", "ps", "sp", "sps", "psp", "0s0p"])
@pytest.mark.parametrize("size", [1, 4])
def test_each_member_of_a_chain_is_judged_by_itself(pattern, size):
    warnings.simplefilter("ignore", LoaderWarning)

    def loader(**options):
        return ringfeed.torch.DataLoader(chain_of(pattern), size, num_workers=3, seed=1, **options)

    expected, whole = list(chain_of(pattern)), loader(persistent_workers=True)
    batches = [batch.tolist() for batch in whole]
    assert sorted(np.concatenate(batches)) == expected
    assert [batch.tolist() for batch in whole] == batches
    assert sorted(flat(loader(in_order=False, prefetch_factor=1))) == expected
    if "s" not in pattern:
        assert np.concatenate(batches).tolist() == expected
    for cut in 1, len(batches) // 2, len(batches) - 1:
        first, second = loader(persistent_workers=True), loader()
        take(first, cut)
        second.load_state_dict(first.state_dict())
        assert [batch.tolist() for batch in second] == batches[cut:]
        assert sorted(flat(first)) == expected


def test_shard_slices_sequences_and_warns_of_striding():
    class Indexed:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            assert index % 2 == data.get_worker_info().id
            return index

    for items in list(range(6)), np.arange(6), torch.arange(6), ringfeed.SharedList(range(6)), Indexed():
        assert flat(ringfeed.torch.DataLoader(Of(ringfeed.shard, items), num_workers=2)) == list(range(6))
    (batches,), messages = warned(ringfeed.DataLoader(Of(lambda: ringfeed.shard(iter(range(4)))), 2, num_workers=2))
    assert batches == [[0, 2], [1, 3]] and len(messages) == 1 and "plain iterator" in messages[0]
    assert list(ringfeed.shard(iter(range(4)))) == [0, 1, 2, 3]
    with pytest.raises(TypeError, match="sort it"):
        ringfeed.shard({"a", "b"})


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_ranks_divide_it_and_take_equal_steps(workers):
    seen = []
    for rank in range(3):
        options = {"rank": rank, "world_size": 3, "num_workers": workers, "seed": 1, "steps_per_epoch": 6}
        loader = ringfeed.DataLoader(Of(by_shard, 0, 22), 2, **options)
        steps = [batch[: loader.real_size].tolist() for batch in loader]
        assert len(steps) == len(loader) == 6
        seen += np.concatenate(steps).tolist()
        with pytest.raises(ringfeed.ArgumentError, match="every rank would read all"):
            list(ringfeed.DataLoader(Of(range, 22), 2, **options))
    assert sorted(seen) == list(range(22))
    with pytest.raises(ringfeed.Error, match="steps_per_epoch"):
        iter(ringfeed.DataLoader(Of(by_shard, 0, 22), rank=0, world_size=3))


def test_an_iterator_goes_on_after_its_exception_as_in_torch():
    def outcomes(kind):
        batches, seen = iter(kind(Of(lambda: map(lambda n: 12 // n, by_info(-3, 4))), None, num_workers=2)), []
        while True:
            try:
                seen.append(next(batches))
            except ZeroDivisionError:
                seen.append("raised")
            except StopIteration:
                return seen

    assert outcomes(ringfeed.torch.DataLoader) == outcomes(data.DataLoader) == [-4, -6, -12, "raised", 12, 6, 4]


def test_hugging_face_iterables_shard_and_resume(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    def loader(kind=ringfeed.torch.DataLoader, **options):
        rows = datasets.Dataset.from_dict({"n": range(40)}).to_iterable_dataset(num_shards=4)
        return kind(rows, 4, num_workers=2, **options)

    expected = [batch["n"].tolist() for batch in loader(data.DataLoader)]
    assert [batch["n"].tolist() for batch in loader()] == expected
    first, second = loader(seed=1), loader(seed=1)
    take(first, 3)
    second.load_state_dict(first.state_dict())
    assert [batch["n"].tolist() for batch in second] == expected[3:]

    for cut in 3, 11:
        first, second = (loader(seed=1, persistent_workers=True) for _ in range(2))
        list(itertools.islice(first, cut))
        second.load_state_dict(first.state_dict())
        epochs = [[batch["n"].tolist() for batch in second] for _ in range(2)]
        assert epochs == [expected[cut:] or expected, expected]


def write_shards(folder, count, size):
    for shard in range(count):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for number in range(size * shard, size * shard + size):
                member = tarfile.TarInfo(f"{number}.cls")
                member.size = 2
                archive.addfile(member, io.BytesIO(b"%02d" % number))
    return f"{folder}/{{0..{count - 1}}}.tar"


def test_webdataset_iterables_work_as_they_are(tmp_path):
    import webdataset

    dataset = webdataset.WebDataset(write_shards(tmp_path, 4, 5), shardshuffle=False).decode().to_tuple("cls")
    loader = ringfeed.torch.DataLoader(dataset, 5, num_workers=2)
    assert flat(labels for (labels,) in loader) == list(range(20))
    assert [worker.samples for worker in loader.stats().worker_stats] == [10, 10]


class Rewinding:
    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        self.at += 1
        if self.at > 5:
            raise StopIteration
        return self.at - 1


def test_an_iterator_is_only_ever_asked_for_its_next_item():
    assert flat(ringfeed.DataLoader(Rewinding(), 2)) == list(range(5))
    assert flat(ringfeed.DataLoader(range(5), 2, sampler=Rewinding())) == list(range(5))
    assert list(ringfeed.DataLoader(range(5), None, sampler=Rewinding())) == list(range(5))
    assert flat(ringfeed.DataLoader(Of(lambda: ringfeed.DataLoader(Rewinding(), None)), 2)) == list(range(5))


def test_what_shards_itself_is_not_sharded_a_second_time():
    (batches,), _ = warned(ringfeed.torch.DataLoader(Of(lambda: ringfeed.shard(Of(by_info, 0, 8))), num_workers=2))
    assert batches == [[number] for number in range(8)]


def test_shard_works_in_torchs_own_workers():
    assert flat(data.DataLoader(Of(by_shard, 0, 8), num_workers=2)) == list(range(8))


def test_padding_is_a_fresh_copy_of_the_first_batch():
    for workers in 0, 1:
        loader = ringfeed.DataLoader(Of(range, 1, 5), 2, num_workers=workers, steps_per_epoch=4)
        assert [np.multiply(batch, 10, out=batch).tolist() for batch in loader] == [
            [10, 20],
            [30, 40],
            [10, 20],
            [10, 20],
        ]


def test_steps_are_counted_over_a_chain_of_which_one_worker_reads_a_member():
    warnings.simplefilter("ignore", LoaderWarning)
    loader = ringfeed.torch.DataLoader(chain_of("ps"), num_workers=3, steps_per_epoch=40)
    steps = [batch[: loader.real_size] for batch in loader]
    assert len(steps) == 40 and sorted(flat(steps)) == list(chain_of("ps"))
