"""The loader that yields tensors. torch's own constructor checks the arguments, and builds the samplers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from torch.utils import data

from ringfeed._compat import lightning, torch_loader, torch_pipes, torch_schedule
from ringfeed._compat import torch as torch_compat
from ringfeed._errors import ArgumentError, warn
from ringfeed._loader.config import (
    OWN_ARGUMENTS,
    Auto,
    LoaderConfig,
    check_no_sampler,
    check_own_arguments,
    make_config,
    worker_count,
)
from ringfeed._loader.ranks import process_group_ranks
from ringfeed._loader.sampling import Order, Sampling
from ringfeed._sources.source import Source
from ringfeed._worker import seeds
from ringfeed._worker.shared_memory import Words
from ringfeed._worker.statefulness import is_stateful
from ringfeed.torch import _native
from ringfeed.torch._stand_in import StandIn

T_co = TypeVar("T_co", covariant=True)


def _enter_device(index: int) -> None:
    """In the thread that pins, which would otherwise start a context on device 0."""
    torch.set_num_threads(1)
    torch.accelerator.set_device_index(index)


def _keeps_own_place(dataset: Any) -> bool:
    """As MosaicML's does, in memory that its workers share. If they began the next epoch early, its state would too."""
    if isinstance(dataset, data.ChainDataset) and isinstance(dataset.datasets, Sequence):
        return any(map(_keeps_own_place, dataset.datasets))
    return hasattr(dataset, "state_dict") and not is_stateful(dataset)


class DataLoader(StandIn[T_co]):
    """torch's DataLoader, with ringfeed's workers. ringfeed-python(7) describes the arguments from `seed` on.

    With none of `seed`, `world_size` and num_workers="auto", it follows torch's schedule and gives the same batches,
    except that an IterableDataset which does not shard itself is read by one worker and not by each.
    """

    world_size: int | Literal["auto"] | None
    steps_per_epoch: int | None
    on_error: str
    _has_sampler = False
    snapshot_every_n_steps: int | None = 1  # torchdata's; here a state is exact after every step, whatever it says

    def __init__(
        self,
        dataset: data.Dataset[T_co] | Source,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | Literal["auto"] = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | Literal["auto"] | None = None,
        process_group: Any = None,
        sharding: Literal["auto", "single", "replicate"] = "auto",
        steps_per_epoch: int | None = None,
        uneven_ranks: bool = False,
        shards: int | None = None,
        shuffle_memory: int | None = None,
        shuffle_window: int | None = None,
        shuffle_bytes: int | None = None,
        on_error: Literal["fail", "skip"] = "fail",
        max_skipped: int | None = None,
        max_workers: int | None = None,
        max_memory: int | None = None,
        prefetch_bytes: int | None = None,
        wait: Literal["auto", "block", "spin"] = "auto",
        snapshot_every_n_steps: int | None = 1,
    ) -> None:
        if process_group is not None and world_size is None:
            world_size = "auto"
        given = dict(locals())
        source = _native.source_to_read(dataset, on_error)
        streams = source is not None and source.iterable
        if streams:
            check_no_sampler(given)  # before torch, which knows no way out
        seen: Any = _native.Stream(dataset) if isinstance(dataset, Source) and streams else dataset
        super().__init__(
            seen,
            batch_size,
            None if streams else shuffle,
            sampler,
            batch_sampler,
            worker_count(num_workers),
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        check_own_arguments(given, source is not None, self._is_iterable())
        self._keep_arguments(given)
        if snapshot_every_n_steps != 1:
            if not isinstance(snapshot_every_n_steps or 0, int) or (snapshot_every_n_steps or 0) < 0:
                raise ArgumentError(f"`snapshot_every_n_steps` must be a count or None, not {snapshot_every_n_steps!r}")
            self.snapshot_every_n_steps = snapshot_every_n_steps
        self._has_sampler = sampler is not None or batch_sampler is not None
        self._has_depth = prefetch_factor is not None
        if not self._follows_torch() and not self._obstacle():
            self.prefetch_factor = prefetch_factor  # left out, the depth follows what a batch costs

    def check_worker_number_rationality(self) -> None:
        """Workers beyond the number of CPUs cost ringfeed little, so there is nothing to warn of."""

    def _is_iterable(self) -> bool:
        return isinstance(self.dataset, data.IterableDataset)

    def _follows_torch(self) -> bool:
        own = self.seed is not None or self.world_size is not None or isinstance(self.num_workers, Auto)
        return not own and type(self.dataset) is not _native.Stream

    def _order(self) -> Order | None:
        if self._is_iterable() or not (self._has_sampler or self._follows_torch()):
            return None
        batches: Any = self.batch_sampler
        if batches is None:
            return Order(self.sampler, None, False, batched=False, is_stock=_native.is_stock(self.sampler))
        if type(batches) is not data.BatchSampler:
            return Order(batches, None, False, batched=True)
        grouped = batches.sampler, batches.batch_size, batches.drop_last
        arrays = partial(torch_schedule.index_arrays, *grouped) if torch_schedule.has_arrays(batches.sampler) else None
        return Order(*grouped, batched=True, arrays=arrays, is_stock=_native.is_stock(batches.sampler))

    def _source(self, order: Order | None) -> Source | None:
        source = _native.source_to_read(self.dataset, self.on_error)
        if source is not None or self.collate_fn is not data.default_collate or self.batch_sampler is None:
            return source
        if order and not (order.group and order.is_stock):
            return None
        if not torch_compat.collates_tensors_by_default():
            return None
        return (
            None
            if self.worker_init_fn and not lightning.only_seeds(self.worker_init_fn)
            else _native.as_source(self.dataset)
        )

    def _make_config(self) -> LoaderConfig:
        order = self._order()
        source = self._source(order)
        plain = source is not None and self.collate_fn in (data.default_collate, data.default_convert)
        collate = None if plain else self.collate_fn
        config = make_config(self, source, self._is_iterable(), order, collate=collate, convert=_native.TENSORS)
        config.method = torch_loader.start_method(self.multiprocessing_context)
        if source is not None and lightning.only_seeds(config.init):
            config.init = None
        if source is not None and not config.workers:
            config.has_moved = _native.watch_memory(self.dataset)
        if _keeps_own_place(self.dataset):
            config.options["within_epoch"] = True
        if torch_pipes.is_pipe(self.dataset):
            self._configure_pipe(config)
        if self._follows_torch() and self._may_run_free(config):
            config.options |= {"prefetch": None, "within_epoch": True}
        elif self._follows_torch():
            config.lead = config.options["prefetch"]
            config.options |= {"round_robin": self.in_order and config.workers > 0, "within_epoch": True}
        if self.pin_memory and torch.accelerator.is_available():
            config.pin = torch_compat.pin_memory
            if config.workers:
                config.init_pin_thread = partial(_enter_device, torch.accelerator.current_device_index())
            if config.lead:
                config.options["prefetch"] = max(config.lead - 1, 1)  # the other one is being pinned
        return config

    def _may_run_free(self, config: LoaderConfig) -> bool:
        """Whether nothing can tell which worker loads a batch, or how far ahead. Lockstep costs a wake for each."""
        if config.source is None or config.source._has_transform or config.init or self._has_depth or not config.order:
            return False
        return bool(config.order.arrays) and config.order.generator() is None and not _native.is_shared(self.dataset)

    def _configure_pipe(self, config: LoaderConfig) -> None:
        rank, world_size = process_group_ranks() if self.world_size is None else (0, 1)
        settings = torch_pipes.PipeSettings(rank, world_size, Words(torch_pipes.EPOCHS_KEPT))
        config.front, config.prepare = settings, settings.shard
        config.options["within_epoch"] = True
        if config.iterable and config.workers:
            config.begin_epoch = settings.begin_epoch
        if config.sharding == "auto" and torch_pipes.shards_itself(self.dataset):
            config.sharding = "all"

    def _draw_seed(self) -> int:
        return torch_schedule.draw_seed(self.generator)

    def _seed_pipe(self, config: LoaderConfig, epoch: int, for_workers: bool) -> None:
        if not (config.front and config.iterable):
            return
        if self.seed is None:
            seed = config.front.draw_seed(self.generator, process_group_ranks()[1] > 1)
        else:
            seed = seeds.derive(int(self.seed), "pipe", epoch)
        config.front.seed(self.dataset, seed, epoch, for_workers)

    def _check_as_torch_does(self, config: LoaderConfig) -> None:
        if self.pin_memory and self.pin_memory_device:
            warn("pin_memory_device is deprecated and ignored; the current accelerator is used")
        if self.pin_memory and not config.pin:
            warn("'pin_memory' is set but no accelerator is found, so pinned memory won't be used")
        if self.timeout and not config.workers:
            raise AssertionError("a loader with no workers requires timeout == 0")
        if self.prefetch_factor == 0:
            raise AssertionError("prefetch_factor must be greater than 0")

    def _draw_seeds(self, config: LoaderConfig, epoch: int, sampling: Sampling | None, fresh: bool) -> tuple[int, int]:
        if fresh:
            self._check_as_torch_does(config)
            if config.prepare and not config.workers:
                config.prepare(self.dataset, config.options["rank"], config.options["world_size"])
        seed_pipe = partial(self._seed_pipe, config, epoch)
        if not self._follows_torch():
            seed_pipe(True)
            return super()._draw_seeds(config, epoch, sampling, fresh)
        torch_schedule.check()
        begin_sampler = sampling.begin if sampling else lambda: None
        base_seed = torch_schedule.begin_epoch(self.generator, fresh, bool(config.workers), seed_pipe, begin_sampler)
        return base_seed, base_seed

    def __len__(self) -> int:
        if type(self.dataset) is _native.Stream:
            return self._native_steps(self.dataset.source)
        if self._obstacle():
            return torch_compat.TorchLoader.__len__(self)
        if self.steps_per_epoch:
            return self.steps_per_epoch
        if self.world_size is None or self._has_sampler:
            return self._steps(torch_compat.TorchLoader.__len__(self), 1, self.drop_last)
        return self._steps(len(self.dataset), self.batch_size or 1, self.drop_last)


DataLoader._defaults = {name: (DataLoader.__init__.__kwdefaults__ or {})[name] for name in OWN_ARGUMENTS}
for _name, _default in DataLoader._defaults.items():
    setattr(DataLoader, _name, _default)  # so that vars() of a loader that was given none of them are those of torch's
