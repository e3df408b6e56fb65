"""The loader that yields NumPy arrays."""

import multiprocessing
import sys
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any, Literal

from ringfeed._errors import ArgumentError
from ringfeed._loader.config import LoaderConfig, check_own_arguments, make_config, worker_count
from ringfeed._loader.iterator import Batches
from ringfeed._loader.lightning import UnderLightning
from ringfeed._loader.progress import Progress
from ringfeed._loader.sampling import Order
from ringfeed._sources.columns import ARRAYS
from ringfeed._sources.source import Source
from ringfeed._worker.collate import default_collate, unchanged


def _is_iterable(dataset: Any, sampled: bool) -> bool:
    if isinstance(dataset, Source):
        return dataset.iterable
    if isinstance(dataset, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())):
        return True
    if isinstance(dataset, str | bytes) or hasattr(dataset, "__fspath__"):
        raise TypeError(f"a path is no dataset; use ringfeed.open({dataset!r})")
    if hasattr(dataset, "__getitem__") and (sampled or hasattr(dataset, "__len__")):
        return False
    if hasattr(dataset, "__iter__"):
        return True
    raise TypeError(f"a dataset has __getitem__ and __len__, or __iter__; {type(dataset).__name__} has neither")


class DataLoader(UnderLightning):
    """Batches of NumPy arrays from a native source or a Python dataset. ringfeed-python(7) describes the arguments.

    Those that torch's DataLoader has too mean the same. The order is ringfeed's own; with no `seed`, one is drawn.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | Literal["auto"] = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        *,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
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
        given = {name: value for name, value in locals().items() if name != "self"}
        vars(self).update(given)
        self.batch_size, self.drop_last, self.steps_per_epoch = batch_size, drop_last, steps_per_epoch
        self.sampler, self.batch_sampler, self.collate_fn = sampler, batch_sampler, collate_fn
        self.num_workers = worker_count(num_workers)
        self._source = dataset if isinstance(dataset, Source) else None
        self._iterable = _is_iterable(dataset, sampler is not None or batch_sampler is not None)
        self._progress = Progress()
        self._check(given)

    def _check(self, given: dict[str, Any]) -> None:
        check_own_arguments(given, self._source is not None, self._iterable)
        size, factor, context = self.batch_size, given["prefetch_factor"], given["multiprocessing_context"]
        sampled = self.sampler is not None or self.batch_sampler is not None
        made_twice = self.batch_sampler is not None and (size != 1 or self.sampler is not None or self.drop_last)
        refusals = {
            "`num_workers` and `timeout` cannot be negative": self.num_workers < 0 or given["timeout"] < 0,
            f"`batch_size` must be a positive whole number or None, not {size!r}": size is not None
            and (isinstance(size, bool) or not hasattr(size, "__index__") or size < 1),
            "`prefetch_factor` must be at least 1": factor is not None and factor < 1,
            "a sampler sets the order, so leave out `shuffle`": sampled and given["shuffle"],
            "an iterable has no indices for a sampler to give": sampled and self._iterable,
            "`batch_sampler` makes the batches, so leave out `batch_size`, `sampler` and `drop_last`": made_twice,
            "with batch_size=None there is no last batch to drop": size is None and self.drop_last,
            "a Python iterable must do its own shuffling": given["shuffle"] and self._iterable and self._source is None,
            f"there is no start method {context!r}": isinstance(context, str)
            and context not in multiprocessing.get_all_start_methods(),
        }
        for message, applies in refusals.items():
            if applies:
                raise ArgumentError(message)

    def _order(self) -> Order | None:
        if self.batch_sampler is not None:
            return Order(self.batch_sampler, None, False, batched=True)
        if self.sampler is not None:
            return Order(self.sampler, self.batch_size, self.drop_last, batched=self.batch_size is not None)
        return None

    def _make_config(self) -> LoaderConfig:
        collate = self.collate_fn
        if collate is None and self._source is None:
            collate = unchanged if self.batch_size is None else default_collate
        return make_config(self, self._source, self._iterable, self._order(), collate=collate, convert=ARRAYS)

    def __iter__(self) -> Batches:
        return self._iterator_for_caller(self._iterate)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        """This rank's batches in an epoch."""
        if self._source is not None and self._iterable:
            return self._native_steps(self._source)
        if self.batch_sampler is not None:
            return self._steps(len(self.batch_sampler), 1, False)  # type: ignore[arg-type]
        counted: Any = self.dataset if self.sampler is None else self.sampler
        size = self.batch_size or 1
        if self.sampler is not None:  # its batches are dealt to the ranks whole
            batches = len(counted) // size if self.drop_last else -(-len(counted) // size)
            return self._steps(batches, 1, self.drop_last)
        return self.steps_per_epoch or self._steps(len(counted), size, self.drop_last)
