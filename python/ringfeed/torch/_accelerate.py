"""Accelerate rebuilds any loader as one of torch's own."""

from typing import Any

import torch
from torch.utils import data

from ringfeed import _core
from ringfeed._compat import accelerate
from ringfeed._errors import ArgumentError
from ringfeed._loader.base import LoaderBase
from ringfeed._loader.config import OWN_ARGUMENTS
from ringfeed._loader.ranks import gather
from ringfeed._sources.source import Source
from ringfeed._worker.members import members_of
from ringfeed._worker.rank_division import sign_of_any_division
from ringfeed.torch._loader import DataLoader
from ringfeed.torch._prepared import Checkpoints, InnerLoader, PreparedLoader
from ringfeed.torch._streams import check_same_data, stream_to_divide

_KEPT = (
    *("collate_fn", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context", "generator"),
    *("persistent_workers", "pin_memory_device", "num_workers", "prefetch_factor", "in_order", *OWN_ARGUMENTS),
)


def _ordering(base: Any, loader: DataLoader[Any], seedable: bool) -> dict[str, Any]:
    """The arguments that say which samples make which batch, as Accelerate has divided them among the processes."""
    if isinstance(base.dataset, data.IterableDataset):
        return {"batch_size": base.batch_size, "drop_last": base.drop_last, "shuffle": loader.shuffle}
    if base.batch_sampler is loader.batch_sampler and not (loader._has_sampler or (seedable and loader.seed is None)):
        return {"batch_size": loader.batch_size, "drop_last": loader.drop_last, "shuffle": loader.shuffle}
    if base.batch_sampler is not None and base.batch_size is None:
        return {"batch_sampler": base.batch_sampler}
    sampler = base.sampler if isinstance(base.sampler, data.BatchSampler) else loader.sampler
    return {"sampler": sampler, "batch_size": base.batch_size, "drop_last": base.drop_last}


def _divides_itself(accelerator: Any, loader: DataLoader[Any], stream: Source) -> bool:
    """Otherwise the first process loads for all, which needs no lengths, and keeps an evaluation whole and in order."""
    if accelerator.dispatch_batches is False:
        return True
    options = loader._make_config().options | {"seed": 0, "world_size": accelerator.num_processes}
    try:
        endless = _core.open_loader(stream._handle, options, None, None).length() is None
    except ArgumentError:  # the ranks would end at different steps
        return False
    return bool(endless or loader.shuffle or loader.steps_per_epoch)


def _refuse_second_division(loader: DataLoader[Any]) -> None:
    for member in members_of(loader.dataset):
        if sign := sign_of_any_division(member, loader.worker_init_fn if loader.num_workers else None):
            raise ArgumentError(
                f"{type(member).__name__} {sign}, so it seems to divide its data among the ranks, and Accelerate would "
                "divide it again and lose most of it; pass world_size=1 to the loader, or if the dataset does give all "
                "of its data, set Accelerate's dispatch_batches=True"
            )


def _wrap(accelerator: Any, loader: DataLoader[Any], divides_itself: bool) -> Any:
    config = accelerator.dataloader_config
    given = config.dispatch_batches
    config.dispatch_batches = False if divides_itself else given
    try:
        return accelerator.prepare_data_loader(loader)
    finally:
        config.dispatch_batches = given


def _stream_arguments(accelerator: Any, share: tuple[int, int] | None) -> dict[str, Any]:
    """For a native stream with no `world_size`. The seed is for one that has none."""
    arguments: dict[str, Any] = {"rank": 0, "world_size": 1} if accelerator.num_processes > 1 else {}
    seed = accelerator.dataloader_config.data_seed
    if share:
        arguments = {"rank": share[0], "world_size": share[1], "seed": seed or 0}
    if accelerator.use_seedable_sampler:
        arguments["seed"] = gather(torch.initial_seed())[0] if seed is None else seed
    return arguments


def prepare(accelerator: Any, loader: DataLoader[Any]) -> Any:
    """`accelerator.prepare(loader)`, with the batches still loaded by ringfeed.

    The result is Accelerate's own wrapper, so it divides the data, moves the batches to the device, and serves
    `gather_for_metrics()`, gradient accumulation, `skip_first_batches()` and `save_state()`.
    """
    if not (isinstance(loader, DataLoader) and isinstance(loader, LoaderBase)):
        raise TypeError(f"prepare() takes a ringfeed.torch.DataLoader, not a {type(loader).__name__}")
    divides_itself, stream = loader.world_size is not None, stream_to_divide(loader)
    if divides_itself and not isinstance(loader.dataset, data.IterableDataset):
        raise ArgumentError("Accelerate divides map-style data among the processes, so leave out `world_size`")
    if accelerator.num_processes > 1 and not accelerator.dispatch_batches and not divides_itself:
        if stream is not None:
            check_same_data(loader, stream)
            divides_itself = _divides_itself(accelerator, loader, stream)
        elif isinstance(loader.dataset, data.IterableDataset):
            _refuse_second_division(loader)

    had_generator = getattr(loader.sampler, "generator", None) is not None
    prepared = _wrap(accelerator, loader, divides_itself)
    base = accelerate.inner_loader(prepared)
    arguments = {name: getattr(loader, name) for name in _KEPT}
    if stream is not None:
        arguments |= _stream_arguments(accelerator, accelerate.share_of(base.dataset) if divides_itself else None)
        arguments |= {} if loader.seed is None else {"seed": loader.seed}
    arguments |= _ordering(base, loader, accelerator.use_seedable_sampler)
    inner = InnerLoader(loader.dataset if divides_itself else base.dataset, **arguments)
    wrapper = accelerate.rewrap(accelerator, prepared, PreparedLoader, inner)
    # The others never ask for a batch, but a DataPipe's iterator shares a seed with all processes.
    if wrapper.dispatches() and not accelerator.is_main_process and not isinstance(base.dataset, data.IterDataPipe):
        inner.is_idle = True
    if divides_itself:
        wrapper.gather_whole_batches()

    # For a shuffle that the processes must agree on, Accelerate adds a generator with a seed of its own drawing.
    if loader.seed is not None and not had_generator and (generator := getattr(loader.sampler, "generator", None)):
        generator.manual_seed(loader.seed)
        wrapper.shuffle_seed = loader.sampler, loader.seed
    if not hasattr(accelerator, "ringfeed_checkpoints"):
        accelerator.ringfeed_checkpoints = Checkpoints(accelerator)
    return wrapper
