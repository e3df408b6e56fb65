"""A dataset's own state, as the bytes that the library carries for each worker across epochs, deaths and resumes."""

import contextlib
import itertools
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ringfeed._worker.digest import digest_of


def next_items(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    """islice() would call the iterator's __iter__, which some lack and others use to start again."""
    return map(next, itertools.repeat(iterator, count))


def state_of(dataset: Any) -> bytes | None:
    """An iterable may have no state until it has begun."""
    with contextlib.suppress(Exception):
        return pickle.dumps(dataset.state_dict(), 4)
    return None


@dataclass
class Carrier:
    dataset: Any
    stored: dict[int, bytes]  # by worker, for one that has yet to carry anything
    told: int | None  # the epoch that the dataset has been given since
    overrides: bool  # the carried state counts even where the dataset is in another, which may be the caller's doing
    exact: bool  # it does so again whenever this copy has gone further than what was delivered
    stored_told: int | None  # the epoch that it had been given in the `stored` states, if that is known
    is_loaded: bool  # the dataset has come to its state by load_state_dict(), and not by iterating
    known: bytes | None = None  # the state that this copy began with, until it carries one

    def load(self, state: bytes, told: int | None = None) -> None:
        """`told` is the epoch that the dataset had been given when it was in this state."""
        self.dataset.load_state_dict(pickle.loads(state))
        self.is_loaded = True
        if self.told not in (None, told):
            self.dataset.set_epoch(self.told)

    def restore(self, worker: int, carried: bytes, told: int | None = None, again: bool = False) -> None:
        """With `again` it loads a state that the dataset is in already."""
        state, now = carried or self.stored.pop(worker, b""), state_of(self.dataset)
        if state and (again if state == now else self.overrides):
            self.load(state, told)
        self.known, self.overrides = None if state else now, self.exact

    def carry(self) -> bytes | None:
        """None for as long as loading has changed nothing, so that such a state binds no resume to these workers."""
        state = pickle.dumps(self.dataset.state_dict(), 4)
        if state == self.known:
            return None
        self.known = None
        return state


def _try(dataset: Any, state: bytes, *counts: int) -> tuple[int, bytes | None]:
    """From that state, takes so many samples from each of several iterations. Gives the last, and the new state."""
    dataset.load_state_dict(pickle.loads(state))
    samples = [sample for count in counts for sample in next_items(iter(dataset), count)]
    return digest_of(samples[-1:]), state_of(dataset)


def abandon_pass(dataset: Any) -> None:
    """Leaves a dataset that has been loaded with a place in mid-pass as if its iterator had been dropped there.

    Some then go on in the next iteration, and the others start again. Those would take the place for a resume, and give
    only the rest, so an iteration has to use it up.
    """
    if state := state_of(dataset):
        one, two = _try(dataset, state, 2), _try(dataset, state, 1, 1)
        _try(dataset, state, *(() if one[0] == two[0] or one[1] == two[1] else (1,)))
