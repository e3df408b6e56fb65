"""Accelerate rebuilds any loader as one of torch's own."""

from typing import Any

from torch.utils import data

from ringfeed._compat.accelerate import inner_loader, replace_inner_loader
from ringfeed._errors import ArgumentError
from ringfeed._loader.config import OWN_ARGUMENTS
from ringfeed.torch._loader import DataLoader

_KEPT = (
    *("collate_fn", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context", "generator"),
    *("persistent_workers", "pin_memory_device"),
)


def _ordering(base: Any, loader: DataLoader[Any]) -> dict[str, Any]:
    """The arguments that say which samples make which batch, as Accelerate has divided them among the processes."""
    if isinstance(base.dataset, data.IterableDataset):
        return {"batch_size": base.batch_size, "drop_last": base.drop_last, "shuffle": loader.shuffle}
    if base.batch_sampler is loader.batch_sampler and not loader._has_sampler:
        return {"batch_size": loader.batch_size, "drop_last": loader.drop_last, "shuffle": loader.shuffle}
    if base.batch_sampler is not None and base.batch_size is None:
        return {"batch_sampler": base.batch_sampler}
    if isinstance(base.sampler, data.BatchSampler) or loader._has_sampler:
        return {"sampler": base.sampler, "batch_size": base.batch_size, "drop_last": base.drop_last}
    return {"batch_size": base.batch_size, "drop_last": base.drop_last, "shuffle": loader.shuffle}


def prepare(accelerator: Any, loader: DataLoader[Any]) -> Any:
    """`accelerator.prepare(loader)`, with the batches still loaded by ringfeed.

    The result is Accelerate's own wrapper, so it divides the data, moves the batches to the device, and serves
    `gather_for_metrics()` and gradient accumulation as usual.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"prepare() takes a ringfeed.torch.DataLoader, not a {type(loader).__name__}")
    if loader.world_size is not None:
        raise ArgumentError("Accelerate divides the data among the processes, so leave out `world_size`")
    had_generator = getattr(loader.sampler, "generator", None) is not None
    prepared = accelerator.prepare_data_loader(loader)
    base = inner_loader(prepared)

    # For a shuffle that the processes must agree on, Accelerate adds a generator with a seed of its own drawing.
    if loader.seed is not None and not had_generator and (generator := getattr(loader.sampler, "generator", None)):
        generator.manual_seed(loader.seed)
    replacement = DataLoader(
        base.dataset,
        num_workers=loader.num_workers,
        prefetch_factor=loader.prefetch_factor,
        in_order=loader.in_order,
        **_ordering(base, loader),
        **{name: getattr(base, name) for name in _KEPT},
        **{name: getattr(loader, name) for name in OWN_ARGUMENTS},
    )
    replace_inner_loader(prepared, replacement)
    return prepared
