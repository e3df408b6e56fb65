"""How an iterable dataset finds its share of the data."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_STRIDING = (
    "ringfeed.shard() was given a plain iterator, so every worker runs all of it and keeps a part. To divide the work, "
    "give it a list of files or a range, and read what it returns"
)


class Place:
    """What the code in this process is told when it asks for its share."""

    def __init__(self, index: int = 0, count: int = 1) -> None:
        self.share = index, count
        self.on_ask: Callable[[str], None] | None = None  # given "share", or what else of its worker was looked at
        self.on_shard: Callable[[Any], None] | None = None  # given the items
        self.sliced = False  # shard() has been called
        self.warnings: list[str] = []  # for the training process to give


place = _NOWHERE = Place()


def look_at(what: str) -> None:
    if (on_ask := place.on_ask) is not None:
        on_ask(what)


def live_distributed() -> Any:
    """torch.distributed, if it has a live process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def ask() -> tuple[int, int]:
    look_at("share")
    if place is _NOWHERE and (data := sys.modules.get("torch.utils.data")) and (info := data.get_worker_info()):
        return info.id, info.num_workers  # in a worker of torch's own
    return place.share


def _undivided(items: Iterable[T]) -> Iterator[T]:
    """What is strided here must not also shard itself, so it is told that it is worker 0 of 1."""
    global place
    iterator, whole = None, Place()
    while True:
        outer, place = place, whole
        try:
            iterator = iter(items) if iterator is None else iterator
            item = next(iterator)
        except StopIteration:
            return
        finally:
            place = outer
        yield item


def shard(items: Iterable[T], /) -> Iterable[T]:
    """This worker's share of `items`: every nth of them. Outside a worker it is all of them.

    Call it in a dataset's `__iter__`. If the loader has a `world_size`, the shares are over all ranks. Every worker
    must give it the same items in the same order, so shuffle what it returns.
    """
    index, count = ask()
    place.sliced = True
    if place.on_shard:
        place.on_shard(items)
    whole: Any = items
    if isinstance(whole, Sequence | np.ndarray | getattr(sys.modules.get("torch"), "Tensor", Sequence)):
        try:
            share: Iterable[T] = whole[index::count]
            return share
        except TypeError:
            pass
    if hasattr(whole, "__len__") and hasattr(whole, "__getitem__") and not hasattr(whole, "__iter__"):
        return (whole[i] for i in range(index, len(whole), count))
    if isinstance(whole, set | frozenset):
        raise TypeError("ringfeed.shard() needs the same order in every process, and a set has none; sort it")
    if index == 0 and count > 1 and place is not _NOWHERE and not isinstance(whole, Sequence | Mapping):
        place.warnings.append(_STRIDING)
    return itertools.islice(_undivided(items), index, None, count)
