"""Workers and ranks divide an iterable dataset once, and by one order, or the loader stops."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import flat, run_script, take
from test_iterables import Of, by_info, write_shards
from torch.utils import data

import ringfeed
from ringfeed.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")


def on_rank(dataset, rank, world_size=2, **options):
    return DataLoader(dataset, 4, rank=rank, world_size=world_size, uneven_ranks=True, **options)


def shuffled(shuffle, count=40):
    items = list(range(count))
    shuffle(items)
    return ringfeed.shard(items)


def shuffled_paths():
    paths = [Path(str(number)) for number in range(40)]
    random.shuffle(paths)
    return (int(path.name) for path in ringfeed.shard(paths))


DISORDERS = {
    "random": lambda: shuffled(random.shuffle),
    "a long list": lambda: shuffled(random.shuffle, 50_000),
    "a dict": lambda: ringfeed.shard(dict.fromkeys(random.sample(range(40), 40))),
    "paths": shuffled_paths,
    "NumPy": lambda: ringfeed.shard(np.random.permutation(40)),
    "torch": lambda: ringfeed.shard(torch.randperm(40).view(40, 1)),
}


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize("name", DISORDERS)
def test_items_that_each_worker_or_rank_shuffles_for_itself_are_refused(name, seed):
    dataset = Of(DISORDERS[name])
    ranked = (on_rank(dataset, 0, seed=seed, num_workers=workers) for workers in range(3))
    for loader in DataLoader(dataset, 4, num_workers=2, seed=seed), *ranked:
        with pytest.raises(ringfeed.ArgumentError, match="shuffle what it returns"):
            take(loader, 2)


def test_a_generator_of_its_own_is_no_way_past_the_workers():
    with pytest.raises(ringfeed.ArgumentError, match="differs between workers"):
        take(DataLoader(Of(lambda: shuffled(random.Random().shuffle)), 4, num_workers=2, seed=7), 2)


def shuffled_afterwards():
    random.random()
    share = ringfeed.shard(list(range(40)))
    random.shuffle(share)
    return share


def passes():
    """Each has another order, and the samples of the one before have drawn random numbers."""
    for start in 0, 0, 20:
        items = random.Random(start).sample(range(start, start + 20), 20)
        for item in ringfeed.shard(items if start else items[::-1]):
            yield item + 0 * random.getrandbits(1)


def files_in_any_order():
    for start in random.sample(range(0, 40, 10), 4):
        yield from ringfeed.shard(list(range(start, start + 10)))


@pytest.mark.parametrize(
    "make", [lambda: shuffled(random.Random(3).shuffle), shuffled_afterwards, passes, files_in_any_order]
)
def test_an_order_on_which_all_agree_gives_every_item(make):
    expected = sorted(make())
    assert sorted(flat(DataLoader(Of(make), 4, num_workers=3))) == expected
    assert sorted(flat(on_rank(Of(make), 0, seed=7)) + flat(on_rank(Of(make), 1, seed=7))) == expected


def test_ranks_of_a_process_group_are_held_to_one_order_and_one_division(tmp_path):
    script = """
        import multiprocessing, os, random, sys
        import torch.distributed as dist
        from torch.distributed import get_rank
        import ringfeed

        class Listed:
            def __init__(self, seed):
                self.items = random.Random(seed).sample(range(40), 40)

            def __iter__(self):
                return iter(ringfeed.shard(self.items))

        class Reseeded:
            def __iter__(self):
                random.seed(1)
                return iter(ringfeed.shard(random.sample(range(40), 40)))

        class Asks:
            def __iter__(self):
                return iter(ringfeed.shard(range(get_rank(), 40, 2)))

        def outcome(dataset):
            try:
                return list(ringfeed.DataLoader(dataset, None, world_size="auto", uneven_ranks=True))
            except ringfeed.ArgumentError as error:
                return str(error)

        def main(rank):
            dist.init_process_group("gloo", f"file://{sys.argv[1]}/store", rank=rank, world_size=2)
            both = [None, None]
            dist.all_gather_object(both, list(map(outcome, [Listed(1), Listed(2), Reseeded(), Listed(rank), Asks()])))
            *agreed, differing, twice = zip(*both)
            assert all(sorted(first + second) == list(range(40)) for first, second in agreed)
            assert sum("differs between ranks" in one for one in differing) == 1
            assert all("calls get_rank()" in one for one in twice)
            dist.destroy_process_group()

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        ranks = [multiprocessing.get_context("fork").Process(target=main, args=(rank,)) for rank in range(2)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        sys.exit(any(process.exitcode for process in ranks))
        """
    run_script(tmp_path, script, tmp_path)


@pytest.fixture
def split_stream(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets.distributed

    whole = datasets.Dataset.from_dict({"n": range(80)}).to_iterable_dataset(8)
    return lambda rank, count: datasets.distributed.split_dataset_by_node(whole, rank, count)


def numbers(batches):
    return flat(batch["n"] for batch in batches)


@pytest.mark.parametrize(("workers", "ranks"), [(0, 2), (2, 2), (2, 3)])
def test_a_stream_from_split_dataset_by_node_gives_each_sample_once_and_resumes(split_stream, workers, ranks):
    seen = []
    for rank in range(ranks):
        first, second = (on_rank(split_stream(rank, ranks), rank, ranks, num_workers=workers, seed=0) for _ in range(2))
        seen += numbers(take(first, 3))
        second.load_state_dict(first.state_dict())
        seen += numbers(second)
    assert sorted(seen) == list(range(80))


def test_a_stream_that_is_split_for_other_ranks_is_refused(split_stream):
    with pytest.raises(ringfeed.ArgumentError, match="part of rank 1 of 4, but the loader reads for rank 1 of 2"):
        list(on_rank(split_stream(1, 4), 1))
    with pytest.raises(ringfeed.ArgumentError, match="holds a stream from split_dataset_by_node"):
        list(on_rank(Of(iter, split_stream(1, 2)), 1))

    ranks = [on_rank(split_stream(rank, 2), rank, num_workers=1, seed=0) for rank in range(2)]
    for loader in ranks:
        take(loader, 1)
    alone = DataLoader(split_stream(0, 1), 4, num_workers=2, seed=0)
    alone.load_state_dict(ringfeed.merge_states(loader.state_dict() for loader in ranks))
    with pytest.raises(ringfeed.StateError, match="among 2 ranks"):
        list(alone)


@pytest.mark.parametrize(("workers", "launched"), [(0, True), (2, True), (2, False)])
def test_a_webdataset_with_split_by_node_gives_each_sample_once(tmp_path, monkeypatch, workers, launched):
    import webdataset

    seen, urls = [], write_shards(tmp_path, 4, 5)
    for rank in range(2):
        if launched:
            monkeypatch.setenv("RANK", str(rank))
            monkeypatch.setenv("WORLD_SIZE", "2")
        dataset = webdataset.WebDataset(urls, shardshuffle=False, nodesplitter=webdataset.split_by_node).decode()
        seen += flat(batch["cls"] for batch in on_rank(dataset, rank, num_workers=workers))
        with pytest.raises(ringfeed.ArgumentError, match=r"holds webdataset\.split_by_node"):
            list(on_rank(webdataset.RandomMix([dataset]), rank, num_workers=workers))
    assert sorted(seen) == list(range(20))


class Ranked(data.IterableDataset):
    def __init__(self, rank, world_size):
        self.rank, self.world_size = rank, world_size

    def __iter__(self):
        return iter(ringfeed.shard(range(40)[self.rank :: self.world_size]))


def by_variable():
    return ringfeed.shard(range(int(os.environ["RANK"]), 40, 2))


def test_a_dataset_that_takes_its_ranks_part_is_not_divided_again(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    sampled = Of(lambda sampler: ringfeed.shard(list(sampler)), data.DistributedSampler(range(40), 2, 1))
    for dataset in Ranked(1, 2), Of(by_variable), sampled, data.ChainDataset([Of(by_info, 0, 9), Ranked(1, 2)]):
        with pytest.raises(ringfeed.ArgumentError, match="would divide it again"):
            list(on_rank(dataset, 1))
    assert sorted(flat(DataLoader(Ranked(1, 2), 4, num_workers=2))) == list(range(1, 40, 2))
    assert flat(on_rank(Ranked(0, 1), 1)) == list(range(1, 40, 2))


def test_a_dataset_that_only_knows_the_ranks_is_divided(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    knowing = Of(lambda: ringfeed.shard({"by_variable": range(40)}["by_variable"]))  # a string is not the global
    knowing.settings = {"rank": 1, "world_size": 2}
    assert flat(on_rank(knowing, 1)) == list(range(1, 40, 2))
    knowing.make = lambda: knowing.settings["world_size"] and ringfeed.shard(range(40))
    assert flat(on_rank(knowing, 1, sharding="replicate")) == list(range(1, 40, 2))


def test_reading_its_seed_does_not_divide_a_dataset_among_ranks():
    with pytest.raises(ringfeed.ArgumentError, match="every rank would read all"):
        list(on_rank(Of(lambda: data.get_worker_info().seed and range(40)), 1, num_workers=1))
