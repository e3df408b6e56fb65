"""A loader's arguments, worked out into how it is to load."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ringfeed import _core
from ringfeed._compat import huggingface
from ringfeed._errors import ArgumentError
from ringfeed._loader.ranks import check_ranks, process_group_ranks, ranks_of
from ringfeed._loader.sampling import Order, Sampling
from ringfeed._options import CHOICES, check_shuffle_memory, choice
from ringfeed._sources.columns import Convert
from ringfeed._sources.source import Source
from ringfeed._worker import seeds
from ringfeed._worker.carrier import state_of
from ringfeed._worker.statefulness import has_whole_state, is_stateful

# The arguments that torch's DataLoader does not have.
OWN_ARGUMENTS = (
    *("seed", "rank", "world_size", "sharding", "steps_per_epoch", "uneven_ranks", "shards", "shuffle_window"),
    *("shuffle_bytes", "on_error", "max_skipped", "max_workers", "max_memory", "prefetch_bytes", "wait"),
    *("shuffle_memory", "process_group"),
)
_PASSED_ON = (
    *("steps_per_epoch", "uneven_ranks", "shards", "shuffle_window", "shuffle_bytes", "max_skipped", "max_memory"),
    *("max_workers", "prefetch_bytes", "timeout", "shuffle_memory"),
)
_ONLY_NATIVE = ("shards", "shuffle_memory", "shuffle_window", "shuffle_bytes", "max_skipped")

MAP_MODE = 'open the files with mode="map", and use no stage that makes a stream, such as filter'


class Auto(int):
    """num_workers="auto". It reads as the number of CPUs, and a loader that is rebuilt from it is automatic too."""

    def __repr__(self) -> str:
        return "auto"

    __str__ = int.__repr__


def worker_count(given: int | str) -> int:
    if isinstance(given, str) and given != "auto":
        raise ArgumentError(f'`num_workers` must be a number or "auto", not {given!r}')
    return Auto(len(os.sched_getaffinity(0))) if isinstance(given, str) else given


def check_no_sampler(given: dict[str, Any]) -> None:
    """For a native stream."""
    if given["sampler"] is not None or given["batch_sampler"] is not None:
        raise ArgumentError(f"an iterable has no indices for a sampler to give; {MAP_MODE}")


def check_own_arguments(given: dict[str, Any], native: bool, iterable: bool) -> None:
    for name in CHOICES:
        choice(name, given[name])
    check_shuffle_memory(given["shuffle_memory"])
    seed, rank, world_size = given["seed"], given["rank"], given["world_size"]
    sampled = given["sampler"] is not None or given["batch_sampler"] is not None
    if native and iterable:
        check_no_sampler(given)
    if seed is not None and not (hasattr(seed, "__index__") and 0 <= seed < 1 << 64):
        raise ArgumentError(f"`seed` must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    check_ranks(rank, world_size, given["process_group"], seed)
    if world_size not in (None, 1) and seed is None and (given["shuffle"] or sampled):
        raise ArgumentError("ranks must agree on the order that they divide, so `world_size` needs a `seed`")
    if world_size not in (None, 1) and given["sharding"] == "single":
        raise ArgumentError('with sharding="single" every rank would read all of the data; leave out `world_size`')
    if given["sharding"] != "auto" and (native or not iterable):
        raise ArgumentError("`sharding` is for an iterable written in Python; other data is always divided")
    if given["steps_per_epoch"] is not None and not iterable:
        raise ArgumentError("`steps_per_epoch` is for iterable data; a map-style epoch is set by its sampler")
    for name in () if native else (*_ONLY_NATIVE, "on_error"):
        if given[name] not in (None, "fail"):
            raise ArgumentError(f"`{name}` is for a native source, such as ringfeed.open() gives")


@dataclass
class LoaderConfig:
    dataset: Any
    source: Source | None  # the native source that stands for it, if one does
    iterable: bool
    order: Order | None  # None: the library's own
    batched: bool
    collate: Callable[[Any], Any] | None  # None: a native batch is used as it is
    convert: Convert
    workers: int
    persistent: bool
    method: str | None  # of starting them; None is multiprocessing's default
    init: Callable[[int], None] | None
    sharding: str  # as given, or "all" for an iterable that is known to shard itself
    seeded: bool
    options: dict[str, Any]  # the library's
    group: tuple[int, int]  # the process's rank and their number, if the loader has been given no rank

    # What a front end may add.
    front: Any = None
    prepare: Callable[[Any, int, int], None] | None = None
    begin_epoch: Callable[[Any, int], None] | None = None
    has_moved: Callable[[], bool] | None = None  # whether the memory that `source` reads is no longer where it was
    lead: int | None = None  # the sampler is to be exactly this far ahead
    pin: Callable[[Any], Any] | None = None  # pins a batch, off the caller's thread if there are workers
    init_pin_thread: Callable[[], None] | None = None  # runs first, on that thread

    @property
    def salt(self) -> int:
        """Keeps apart the random numbers of ranks that the loader knows nothing of, by the sampler's rank if any."""
        rank = self.order.rank() if self.order and self.group[1] > 1 else None
        return self.group[0] if rank is None else rank

    @cached_property
    def keeps_state(self) -> bool:
        """Whether a Python dataset has a state of its own, for the library to carry."""
        if self.source is not None:
            return False
        if not self.iterable:
            return is_stateful(self.dataset)
        return self._dataset_lasts() and has_whole_state(self.dataset) and not huggingface.is_stream(self.dataset)

    def _dataset_lasts(self) -> bool:
        return self.persistent or not self.workers or bool(self.options["steps_per_epoch"])

    @property
    def carries_over(self) -> bool:
        """Whether an epoch depends on the last: on a dataset's state, a shuffle's shards, or where it stopped."""
        if self.source is None:
            return self.keeps_state and self._dataset_lasts()
        goes_on = self.options["shuffle"] or self.options["steps_per_epoch"]
        return self.iterable and self.source.replayable and bool(goes_on)

    @property
    def ranks(self) -> tuple[int, int]:
        """The loader's, or else the process group's."""
        return self.group if self.group[1] > 1 else (self.options["rank"], self.options["world_size"])

    def callers_state(self) -> dict[tuple[int, int], bytes]:
        """That of the dataset in this process, unless it is an iterable that only workers' copies move along."""
        state = self.keeps_state and not (self.iterable and self.workers) and state_of(self.dataset)
        return {self.ranks: state} if state else {}

    def worker_seed(self, seed: int, epoch: int) -> int:
        return seeds.derive(seed, "workers", epoch, self.options["rank"], self.salt)

    def sampling(self, seed: int | None, epoch: int, saved: dict[str, Any] | None) -> Sampling | None:
        if self.order is None:
            return None
        salt = 0 if self.order.is_distributed() else self.salt
        key = None if seed is None else seeds.derive(int(seed), "sampler", epoch, salt)
        return Sampling(self.order, self.source is not None, key, saved)


def _workers_of(loader: Any, is_fixed: bool) -> int:
    """A Python iterable's shares, and a stateful dataset's copies, are fixed by the number of workers."""
    if is_fixed:
        return min(loader.num_workers, 1) if loader.sharding == "single" else int(loader.num_workers)
    return _core.AUTO if isinstance(loader.num_workers, Auto) else loader.num_workers


def make_config(loader: Any, source: Source | None, iterable: bool, order: Order | None, **rest: Any) -> LoaderConfig:
    """`loader` has the arguments as attributes."""
    rank, world_size = ranks_of(loader)
    if world_size > 1 and order and order.is_distributed():
        raise ArgumentError(
            "the sampler already divides the data among ranks, and `world_size` would divide it again; leave out "
            "one of them. Under Lightning, that may be Trainer(use_distributed_sampler=False)"
        )
    workers = _workers_of(loader, source is None and (iterable or is_stateful(loader.dataset)))
    on_error = "fail" if loader.max_skipped == 0 else loader.on_error  # the library takes 0 for its default
    options = {name: getattr(loader, name) for name in _PASSED_ON} | {
        "batch_size": None if order else loader.batch_size,
        "shuffle": loader.shuffle and not order and (source is not None or not iterable),
        "drop_last": loader.drop_last,
        "rank": rank,
        "world_size": world_size,
        "unordered": not loader.in_order,
        "prefetch": loader.prefetch_factor
        and loader.prefetch_factor * (workers if workers > 0 else loader.num_workers),
        "on_error": choice("on_error", on_error),
        "wait": choice("wait", loader.wait),
        # What the loop does between epochs must reach the workers before they begin the next.
        "within_epoch": hasattr(loader.dataset, "set_epoch"),
    }
    context = loader.multiprocessing_context
    return LoaderConfig(
        dataset=loader.dataset,
        source=source,
        iterable=iterable,
        order=order,
        batched=loader.batch_size is not None or loader.batch_sampler is not None,
        workers=workers,
        persistent=loader.persistent_workers,
        method=context if isinstance(context, str | None) else context.get_start_method(),
        init=loader.worker_init_fn,
        sharding=loader.sharding,
        seeded=loader.seed is not None,
        options=options,
        group=process_group_ranks() if loader.rank is None and loader.world_size != "auto" else (0, 1),
        **rest,
    )
