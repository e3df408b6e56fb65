"""The loader that yields tensors. torch's own constructor checks the arguments, and builds the samplers."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from torch.utils import data

from ringfeed._compat import lightning
from ringfeed._compat import torch as torch_compat
from ringfeed._errors import warn
from ringfeed._loader.base import Progress
from ringfeed._loader.config import OWN_ARGUMENTS, Auto, LoaderConfig, check_own_arguments, make_config, worker_count
from ringfeed._loader.ranks import process_group_ranks
from ringfeed._loader.sampling import Order, Sampling
from ringfeed._sources.source import Source
from ringfeed._worker import seeds
from ringfeed.torch import _native, _pipes
from ringfeed.torch._lightning import UnderLightning

T_co = TypeVar("T_co", covariant=True)


def _enter_device(index: int) -> None:
    """In the thread that pins, which would otherwise start a context on device 0."""
    torch.set_num_threads(1)
    torch.accelerator.set_device_index(index)


class DataLoader(UnderLightning, data.DataLoader[T_co]):
    """torch's DataLoader, with ringfeed's workers. ringfeed-python(7) describes the arguments from `seed` on.

    With none of `seed`, `world_size` and num_workers="auto", it follows torch's schedule and gives the same batches,
    except that an IterableDataset which does not shard itself is read by one worker and not by each.
    """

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
    ) -> None:
        if process_group is not None and world_size is None:
            world_size = "auto"
        given = dict(locals())
        source = _native.source_to_read(dataset, on_error)
        streams = source is not None and source.iterable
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
        vars(self).update({name: given[name] for name in OWN_ARGUMENTS})
        self.shuffle, self.world_size, self.steps_per_epoch = shuffle, world_size, steps_per_epoch
        self.on_error = on_error
        self._has_sampler = sampler is not None or batch_sampler is not None
        self._has_depth = prefetch_factor is not None
        self._progress = Progress()
        if not self._follows_torch():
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
        arrays = partial(_native.index_arrays, *grouped) if _native.has_arrays(batches.sampler) else None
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
        if source is not None and lightning.only_seeds(config.init):
            config.init = None
        if source is not None and not config.workers:
            config.has_moved = _native.watch_memory(self.dataset)
        if _pipes.is_pipe(self.dataset):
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
        settings = _pipes.PipeSettings(*(process_group_ranks() if self.world_size is None else (0, 1)))
        config.front, config.prepare = settings, settings.shard
        config.options["within_epoch"] = True
        if config.iterable and config.workers:
            config.begin_epoch = settings.begin_epoch
        if config.sharding == "auto" and _pipes.shards_itself(self.dataset):
            config.sharding = "all"

    def _draw_seed(self) -> int:
        return int(torch.empty((), dtype=torch.int64).random_(generator=self.generator).item())

    def _seed_pipe(self, config: LoaderConfig, epoch: int, fresh: bool, posted: bool = True) -> None:
        if fresh and not config.workers and config.prepare:
            config.prepare(self.dataset, config.options["rank"], config.options["world_size"])
        if not isinstance(self.dataset, data.IterDataPipe):
            return
        if self.seed is not None:
            seed = seeds.derive(int(self.seed), "pipe", epoch)
        else:
            if fresh and process_group_ranks()[1] > 1:
                config.front.group = torch.distributed.new_group(backend="gloo")
            seed = torch_compat.share_seed(self.generator, config.front.group)
        _pipes.apply_seed(self.dataset, seed)
        if posted:
            config.front.post_seed(epoch, seed)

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
        self._seed_pipe(config, epoch, fresh)
        if not self._follows_torch():
            return super()._draw_seeds(config, epoch, sampling, fresh)

        # torch's order of draws. A new iterator with workers resets itself once more after starting them.
        if sampling:
            sampling.begin()
        base_seed = self._draw_seed() if fresh else 0
        if fresh and config.workers:
            self._seed_pipe(config, epoch, fresh=False, posted=False)
            if sampling:
                sampling.begin()
        return base_seed, base_seed

    def __iter__(self) -> Any:
        return self._iterate()

    def __len__(self) -> int:
        if type(self.dataset) is _native.Stream:
            return self._native_steps(self.dataset.source)
        if self.steps_per_epoch:
            return self.steps_per_epoch
        if self.world_size is None or self._has_sampler:
            return self._steps(data.DataLoader.__len__(self), 1, self.drop_last)
        return self._steps(len(self.dataset), self.batch_size or 1, self.drop_last)
