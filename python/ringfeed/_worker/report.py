"""What a shard of a Python iterable tells the training process, and what that concludes from those of all shards."""

import collections
import contextlib
import itertools
import math
import multiprocessing
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ringfeed._errors import ArgumentError
from ringfeed._worker.digest import digest_of
from ringfeed._worker.sharding import live_distributed

_MOST_ITEMS = 20_000  # of more, a few hundred stand for all

_IDENTICAL = (
    "the workers' first batches are identical, so {} probably gives every sample once for each worker. If so, shard in "
    'its __iter__ with ringfeed.shard(), or pass sharding="single"'
)
_DISORDER = (
    "{} gives ringfeed.shard() its items in an order that {}, so some would come twice and others never. Give it "
    "sorted items and shuffle what it returns, or shuffle them alike everywhere, with random.Random(epoch).shuffle()"
)

_posted = collections.Counter[str]()  # how often this process has, under each name


class Ordering(NamedTuple):
    """Of what one call of shard() was given."""

    items: int  # a digest, whatever their order
    repeat: int  # how many earlier calls had the same
    order: int
    is_suspect: bool  # they are not sorted, a global generator has just been drawn from, and the rank has one shard


def _label(item: Any) -> Any:
    """Items may be lazy, and are not to be loaded."""
    return os.fspath(item) if isinstance(item, os.PathLike) else getattr(item, "__dict__", None)


def _is_sorted(items: list[Any]) -> bool:
    with contextlib.suppress(Exception):
        return all(first <= second for first, second in itertools.pairwise(items))
    return False


def ordering_of(items: Any, earlier: list[Ordering], after_draw: bool) -> Ordering | None:
    is_array = isinstance(items, np.ndarray | getattr(sys.modules.get("torch"), "Tensor", np.ndarray))
    if type(items) in (dict, collections.deque):
        items = list(items)
    if not is_array and not isinstance(items, list | tuple):
        return None
    is_long = (math.prod(items.shape) if is_array else len(items)) > _MOST_ITEMS
    some = items[:: len(items) // 256 + 1] if is_long else items
    listed = some.tolist() if is_array and some.ndim == 1 else list(some)
    each = [digest_of(item, _label) for item in listed]
    key = len(items) if is_long else sum(each)
    repeat = sum(one.items == key for one in earlier)
    return Ordering(key, repeat, hash(tuple(each)), after_draw and not _is_sorted(listed))


@dataclass
class Report:
    shard: int
    warnings: list[str] = field(default_factory=list)
    first_batch: int | None = None  # its digest
    orderings: list[Ordering] = field(default_factory=list)


def _group_store(rank: int, world_size: int) -> Any:
    """That of a process group of just these ranks. A child process must not speak on its parent's connection."""
    if not (distributed := live_distributed()):
        return None
    is_ours = (distributed.get_rank(), distributed.get_world_size()) == (rank, world_size)
    return (
        distributed.group.WORLD.get_group_store() if is_ours and not multiprocessing.current_process().daemon else None
    )


@dataclass
class Reports:
    """Those of one epoch. A report may come again, with padding or from a worker's replacement."""

    name: str  # the dataset's
    epoch: int
    rank: int
    world_size: int
    warn: Callable[[str], None]
    _first_batches: dict[int, int] = field(default_factory=dict)
    _orders: dict[tuple[int, int], int] = field(default_factory=dict)

    def take(self, report: Report) -> None:
        for text in report.warnings:
            self.warn(text)
        if report.first_batch and self._first_batches.setdefault(report.first_batch, report.shard) != report.shard:
            self.warn(_IDENTICAL.format(self.name))
        for ordering in report.orderings:
            key = ordering.items, ordering.repeat
            if key not in self._orders and self.world_size > 1:
                self._compare_with_ranks(ordering)
            if self._orders.setdefault(key, ordering.order) != ordering.order:
                raise ArgumentError(_DISORDER.format(self.name, "differs between workers"))

    def _compare_with_ranks(self, ordering: Ordering) -> None:
        """The first rank to come posts its order, so none waits for another."""
        store = _group_store(self.rank, self.world_size)
        if store is None:
            if ordering.is_suspect:
                raise ArgumentError(_DISORDER.format(self.name, "follows a generator that differs by rank"))
            return
        name = f"ringfeed/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{self.epoch}/{ordering.items}"
        first = own = str(ordering.order)
        _posted[name] += 1
        with contextlib.suppress(RuntimeError):  # the rank that holds the store has finished
            first = store.compare_set(f"{name}/{_posted[name]}", "", own).decode()
        if first != own:
            raise ArgumentError(_DISORDER.format(self.name, "differs between ranks"))
