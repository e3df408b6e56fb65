"""Random things that a training script does to its loaders, against a model of where the loop is.

The model knows only an epoch and a step. The batches that belong there come from unbroken runs, which are first checked
to give each sample once. All ranks are in this process, and do the same. MODEL_SEED and MODEL_RUNS choose other runs.
"""

import contextlib
import functools
import os
import random
import signal
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from torch.utils import data

import ringfeed
import ringfeed.torch

pytestmark = pytest.mark.filterwarnings("ignore::ringfeed.LoaderWarning")
SIZE, BATCH, EPOCHS, ACTIONS, RUNS = 24, 2, 5, 40, 8


def noisy(number):
    return np.array([number, random.getrandbits(30)])


class Numbers(data.Dataset):
    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        return noisy(index)


class Replayed(data.IterableDataset):
    def __iter__(self):
        mine = list(ringfeed.shard(range(SIZE)))
        return map(noisy, random.sample(mine, len(mine)))


class Bookmarked(data.IterableDataset):
    """A state that is loaded holds for the next iteration, as torchdata's examples have it."""

    at = start = 0

    def __iter__(self):
        mine = ringfeed.shard(range(SIZE))
        self.at, self.start = self.start, 0
        while self.at < len(mine):
            self.at += 1
            yield noisy(mine[self.at - 1])

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = self.start = state["at"]


def native(mode):
    return ringfeed.transform(ringfeed.from_arrays(np.arange(SIZE), mode=mode), lambda sample: noisy(sample[0]))


def stacked(samples):
    return np.stack(samples) + np.array([0, random.getrandbits(20)])


# Each gives the arguments for a number of ranks.
KINDS = {
    "python map": lambda ranks: {"dataset": Numbers(), "shuffle": True},
    "sampler": lambda ranks: {"dataset": Numbers(), "sampler": data.RandomSampler(range(SIZE))},
    "native map": lambda ranks: {"dataset": native("map"), "shuffle": True, "collate_fn": stacked},
    "native stream": lambda ranks: {"dataset": native("iterable"), "shuffle": True, "shards": 4},
    "stream that goes on": lambda ranks: {
        "dataset": native("iterable"),
        "shuffle": True,
        "shards": 4,
        "steps_per_epoch": SIZE // BATCH // 2 // ranks,
    },
    "replayed iterable": lambda ranks: {"dataset": Replayed(), "steps_per_epoch": SIZE // BATCH // ranks},
    "iterable with a state": lambda ranks: {"dataset": Bookmarked(), "uneven_ranks": True},
}


@dataclass(frozen=True)
class Job:
    kind: str
    front: type
    ranks: int
    workers: int
    persistent: bool

    def loaders(self):
        options = {"batch_size": BATCH, "num_workers": self.workers, "persistent_workers": self.persistent, "seed": 5}
        return [
            self.front(**KINDS[self.kind](self.ranks), **options, rank=rank, world_size=self.ranks)
            for rank in range(self.ranks)
        ]

    @property
    def epochs_a_pass(self):
        return 2 if self.kind == "stream that goes on" else 1


def step(iterators):
    """One batch of each rank, or None at the end."""
    batches = [next(iterator, None) for iterator in iterators]
    assert len({batch is None for batch in batches}) == 1
    return None if batches[0] is None else [batch.tolist() for batch in batches]


def samples_in(epochs):
    return sorted(row[0] for steps in epochs for batches in steps for batch in batches for row in batch)


def unbroken(job):
    return unbroken_epochs(replace(job, persistent=job.workers > 0))


@functools.cache
def unbroken_epochs(job):
    loaders = job.loaders()
    epochs = [list(iter(functools.partial(step, list(map(iter, loaders))), None)) for _ in range(EPOCHS + 3)]
    for first in range(0, EPOCHS, job.epochs_a_pass):
        assert samples_in(epochs[first : first + job.epochs_a_pass]) == list(range(SIZE))
    assert epochs[0] != epochs[1]
    return epochs


@dataclass
class Script:
    job: Job
    rng: random.Random
    loaders: list
    loop: list | None = None  # its iterators
    kept: list = field(default_factory=list)
    place: tuple = (0, 0)  # that a state must hold
    upcoming: tuple = (0, 0)  # where the next loop must begin
    is_loaded: bool = False
    taken: int = 0  # from the loop's iterators
    saves: list = field(default_factory=list)

    def begin(self):
        if self.upcoming[0] >= EPOCHS:
            self.leave()
            self.set_epoch()
        if self.rng.random() < 0.5:
            self.leave()
        self.loop, self.taken = list(map(iter, self.loaders)), 0
        self.place, self.upcoming = self.upcoming, self.upcoming if self.is_loaded else (self.upcoming[0] + 1, 0)

    def take(self):
        if self.loop is None:
            self.begin()
        epoch, at = self.place
        steps = unbroken(self.job)[epoch]
        assert step(self.loop) == (steps[at] if at < len(steps) else None)
        self.place, self.upcoming, self.is_loaded = (epoch, at + 1), (epoch + 1, 0), False
        self.taken += 1
        if at == len(steps):
            self.loop, self.place = None, self.upcoming

    def leave(self):
        self.loop = None

    def look(self):
        """A callback takes a batch, or several, from a second iterator. That must leave the loop where it is."""
        if self.loop is None or not self.taken:
            return
        others, count = list(map(iter, self.loaders)), self.rng.choice([1, 1, 3] if self.taken > 1 else [1])
        assert [step(others) for _ in range(count)] == unbroken(self.job)[self.place[0] + 1][:count]
        if count == 1 and self.taken > 1 and self.rng.random() < 0.5:
            self.kept = others
        del others
        if count > 1:
            with pytest.raises(ringfeed.StateError, match="unclear which is the training loop"):
                self.loaders[0].state_dict()
            self.take()

    def set_epoch(self):
        if self.loop is None:
            epoch = self.rng.choice([self.upcoming[0] % EPOCHS, self.rng.randrange(EPOCHS)])
            for loader in self.loaders:
                loader.set_epoch(epoch)
            self.place = self.upcoming = self.upcoming if epoch == self.upcoming[0] else (epoch, 0)

    def save(self):
        states = [loader.state_dict() for loader in self.loaders]
        assert {(state["epoch"], state["batches"]) for state in states} == {self.place}
        self.saves.append((self.place, states))

    def states_for(self, states, ranks):
        """Each rank's own, all merged, or what is left where a checkpoint keeps only one rank's."""
        forms = [[ringfeed.merge_states(states + states[:1])] * ranks]
        if ranks == len(states):
            forms.append(states)
        if not self.loaders[0].uneven_ranks:
            forms.append([self.rng.choice(states)] * ranks)
        return self.rng.choice(forms)

    def load(self):
        self.save()
        self.leave()
        place, states = self.rng.choice(self.saves[-2:])
        if self.rng.random() < 0.5:
            self.loaders = self.job.loaders()
        for loader, state in zip(self.loaders, self.states_for(states, self.job.ranks), strict=True):
            loader.load_state_dict(state)
        self.place, self.upcoming, self.is_loaded = place, place, True

    def kill(self):
        workers = self.rng.choice(self.loaders).stats().worker_stats
        if self.loop and self.taken and (pids := [one.pid for one in workers if one.pid]):
            with contextlib.suppress(ProcessLookupError):  # an earlier kill's, which has yet to be replaced
                os.kill(self.rng.choice(pids), signal.SIGKILL)
            self.take()

    def finish_on_other_ranks(self):
        if self.job.epochs_a_pass > 1 and self.place[1] % 2:  # or the epoch's last step would reach into the next pass
            self.take()
        self.save()
        ((epoch, at), states), ranks = self.saves[-1], 3 - self.job.ranks
        shares = max(self.job.workers, 1) * self.job.ranks
        loaders = replace(self.job, ranks=ranks).loaders()
        for loader, state in zip(loaders, self.states_for(states, ranks), strict=True):
            loader.load_state_dict(state)
        first = epoch - epoch % self.job.epochs_a_pass
        found = samples_in([*unbroken(self.job)[first:epoch], unbroken(self.job)[epoch][:at]])
        try:
            for loader in loaders * (first + self.job.epochs_a_pass - epoch):
                found += [row[0] for batch in loader for row in batch[: loader.real_size].tolist()]
        except ringfeed.StateError as error:
            assert "iterable" in self.job.kind and shares % ranks and "shares" in str(error)
        else:
            assert sorted(found) == list(range(SIZE))


@pytest.mark.parametrize("kind", KINDS)
def test_the_loop_gets_each_sample_once_whatever_the_script_does(kind):
    first = int(os.environ.get("MODEL_SEED", 0))
    for seed in range(first, first + int(os.environ.get("MODEL_RUNS", RUNS))):
        rng = random.Random(f"{kind} {seed}")
        workers, persistent = [(2, False), (2, True), *6 * [(0, False)]][seed % 8]  # forking is slow
        front = rng.choice([ringfeed.DataLoader, ringfeed.torch.DataLoader])
        job = Job(kind, front, 1 + (seed + seed // 8 + len(kind)) % 2, workers, persistent)
        script = Script(job, rng, job.loaders())
        names = ["take"] * 9 + ["begin", "leave", "look", "look", "set_epoch", "save", "load", "load", "kill"]
        print("\nseed", seed, job)
        for name in rng.choices(names, k=ACTIONS):
            print(name, script.place, end="; ")
            getattr(script, name)()
        script.finish_on_other_ranks()
