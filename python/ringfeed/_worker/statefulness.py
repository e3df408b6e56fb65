"""Whether the state of a dataset, a sampler or an iterator can stand in for a replay."""

import contextlib
import functools
import inspect
import pickle
import sys
from typing import Any

from ringfeed._compat import huggingface
from ringfeed._worker.digest import digest_of
from ringfeed._worker.reachable import Reachable


@functools.lru_cache(64)
def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # it is written in C, and does not say
        pass
    return True


def _has_method(thing: object, name: str, arguments: int) -> bool:
    method = getattr(thing, name, None)
    if inspect.ismethod(method):  # the cache must not keep the object alive
        return _takes(method.__func__, arguments + 1)
    return callable(method) and _takes.__wrapped__(method, arguments)


def is_stateful(thing: object) -> bool:
    """Whether it has a state that can be asked for as torchdata does. litdata's and MosaicML's need arguments."""
    return _has_method(thing, "state_dict", 0) and _has_method(thing, "load_state_dict", 1)


def has_whole_state(thing: object) -> bool:
    """Whether it is stateful, and holds no stream whose state is known to leave something out. This is slow."""
    if not is_stateful(thing):
        return False
    held = [thing, *(found.value for found in Reachable(thing).references)] if "datasets" in sys.modules else []
    return all(map(huggingface.has_whole_state, filter(huggingface.is_stream, held)))


def can_load(dataset: Any, saved: bytes) -> bool:
    """Whether what OwnState.save() gave would take the dataset to that place."""
    of_dataset, _ = pickle.loads(saved)
    return of_dataset is None or (has_whole_state(dataset) and not huggingface.ignores(dataset, of_dataset))


def _is_same(one: bytes, other: bytes) -> bool:
    """A tensor's pickle holds its address."""
    return one == other or (b"torch.storage" in one and digest_of(pickle.loads(one)) == digest_of(pickle.loads(other)))


class OwnState:
    """That of an iterable dataset and its iterator, for one pass."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._keepers = [dataset if has_whole_state(dataset) else None, None]
        self._latest: bytes | None = None
        self.is_kept = False

    def _pickled(self) -> bytes:
        return pickle.dumps([None if one is None else one.state_dict() for one in self._keepers], 4)

    def open(self, saved: bytes | None) -> Any:
        """The iterator, at the start or at the place that save() gave."""
        if saved and self._keepers[0] is not None:
            self._dataset.load_state_dict(pickle.loads(saved)[0])
        iterator = iter(self._dataset)
        self._keepers[1] = iterator if has_whole_state(iterator) else None
        self.is_kept = any(one is not None for one in self._keepers)
        with contextlib.suppress(Exception):  # it may have no state until it has begun
            self._latest = self._pickled()

        # A dataset that is its own iterator has its state already, unless __iter__ has rewound it.
        if saved and self._keepers[1] is not None and (iterator is not self._dataset or self._latest != saved):
            iterator.load_state_dict(pickle.loads(saved)[1])
        self._latest = saved or self._latest
        return iterator

    def save(self) -> bytes | None:
        """After each batch. A state that a batch leaves as it was does not tell the place, and is given up."""
        if self.is_kept:
            earlier, self._latest = self._latest, self._pickled()
            self.is_kept = earlier is None or not _is_same(self._latest, earlier)
        return self._latest if self.is_kept else None
