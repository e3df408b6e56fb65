"""States that version 1 saved still resume, and give the batches that the unbroken run gave.

A native stream has had a new order since, so it owes each remaining sample once, and then the epochs of a new loader.

    python tests/python/test_stored_states.py NAME >tests/python/states/NAME.txt

records a new case. Those that exist are never recorded again.
"""

import ast
import pprint
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from stream_files import joined
from support import take
from torch.utils import data

import ringfeed
import ringfeed.torch

FOLDER = Path(__file__).with_name("states")
TAKEN = 3


def noisy(number):
    return np.array([number, random.randrange(100), np.random.randint(100), torch.randint(100, ()).item()])


class Numbers(data.Dataset):
    def __len__(self):
        return 17

    def __getitem__(self, index):
        return noisy(index)


class Counting(Numbers):
    """Its own state is kept for each worker."""

    loads = 0

    def __getitem__(self, index):
        self.loads += 1
        return np.array([index, self.loads])

    def state_dict(self):
        return {"loads": self.loads}

    def load_state_dict(self, state):
        self.loads = state["loads"]


class Sharded(data.IterableDataset):
    def __iter__(self):
        return map(noisy, ringfeed.shard(range(17)))


class Bookmarked(data.IterableDataset):
    """One worker reads it, and it finds its own place."""

    at = 0

    def __iter__(self):
        while self.at < 17:
            self.at += 1
            yield noisy(self.at)
        self.at = 0

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


def rows(mode):
    return ringfeed.transform(ringfeed.from_arrays(np.arange(17), mode=mode), lambda sample: noisy(sample[0]))


CASES = {
    "native_map": lambda: ringfeed.DataLoader(rows("map"), 3, True, seed=7, num_workers=2),
    "native_iterable": lambda: ringfeed.DataLoader(rows("iterable"), 3, True, seed=7, shards=2, shuffle_window=4),
    "python_map": lambda: ringfeed.DataLoader(Numbers(), 2, True, seed=7, rank=1, world_size=2),
    "python_map_with_state": lambda: ringfeed.DataLoader(Counting(), 3, True, seed=7, num_workers=2),
    "python_iterable": lambda: ringfeed.DataLoader(Sharded(), 3, seed=7, num_workers=2),
    "python_iterable_with_state": lambda: ringfeed.DataLoader(Bookmarked(), 3, seed=7, num_workers=2),
    "torch_seeded": lambda: ringfeed.torch.DataLoader(Numbers(), 3, sampler=data.RandomSampler(Numbers()), seed=7),
    "torch_schedule": lambda: ringfeed.torch.DataLoader(range(17), 3, True),
}


def rest(batches, loader):
    """Of this epoch; and the next, where a seed settles it."""
    return [[batch.tolist() for batch in epoch] for epoch in (batches, loader)[: 1 if loader.seed is None else 2]]


@pytest.mark.filterwarnings("ignore::ringfeed.LoaderWarning")
@pytest.mark.parametrize("name", [name for name in CASES if name != "native_iterable"])
def test_a_stored_state_resumes(name):
    stored = ast.literal_eval((FOLDER / f"{name}.txt").read_text())
    assert (stored["state"]["version"], stored["state"]["batches"]) == (1, TAKEN) and stored["rest"][0]
    loader = CASES[name]()
    loader.load_state_dict(stored["state"])
    assert rest(loader, loader) == stored["rest"]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_stored_stream_finishes_its_epoch_and_goes_on_in_the_new_order(persistent):
    stored = ast.literal_eval((FOLDER / "native_iterable.txt").read_text())
    loader, new = CASES["native_iterable"](), CASES["native_iterable"]()
    loader.num_workers, loader.persistent_workers = 2 * persistent, persistent
    loader.load_state_dict(stored["state"])
    remainder, following = rest(loader, loader)
    assert sorted(joined(remainder)) == sorted(joined(stored["rest"][0]))
    assert sorted(row[0] for row in joined(following)) == list(range(17))
    new.set_epoch(1)
    assert following == [batch.tolist() for batch in new]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_of_version_1_resumes(tmp_path):
    stored = ast.literal_eval((FOLDER / "python_map.txt").read_text())
    between = {name: value for name, value in stored["state"].items() if name != "loader"} | {"epoch": 1, "batches": 0}
    for state, planner in (stored["state"], None), (between, dcp.DefaultLoadPlanner(allow_partial_load=True)):
        dcp.save({"data": state}, checkpoint_id=tmp_path / str(state["epoch"]))
        loader = CASES["python_map"]()
        dcp.load({"data": loader}, checkpoint_id=tmp_path / str(state["epoch"]), planner=planner)
        assert [batch.tolist() for batch in loader] == stored["rest"][state["epoch"]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    unbroken = CASES[sys.argv[1]]()
    iterator = iter(unbroken)
    take(iterator, TAKEN)
    pprint.pp({"state": unbroken.state_dict(), "rest": rest(iterator, unbroken)}, width=120, compact=True)
