"""torch's internals. This is imported only by a program that has imported torch."""

from collections.abc import Callable
from typing import Any

import torch

from ringfeed._compat.versions import Library

TORCH = Library("torch", oldest=(2, 6), newest=(2, 13), way_out="use torch's own DataLoader")

with TORCH.internals():
    from torch.multiprocessing import reductions
    from torch.utils.data._utils import collate, worker
    from torch.utils.data._utils import pin_memory as pinning
    from torch.utils.data.dataloader import DataLoader

    collate_tensors = collate.collate_tensor_fn

TorchLoader = DataLoader  # whatever a program assigns to torch's name later

TORCH.require(collate, "default_collate_fn_map")
TORCH.require(worker, "WorkerInfo", "_worker_info")
TORCH.require(pinning, "pin_memory")
TORCH.require(reductions, "reduce_tensor")
TORCH.require(torch._C, "_get_accelerator", "DisableTorchFunctionSubclass")
TORCH.require(torch._utils, "_get_obj_state")
TORCH.require(torch._tensor, "_rebuild_from_type_v2")


def collates_tensors_by_default() -> bool:
    """Whether default_collate() still stacks tensors with torch's own function."""
    return collate.default_collate_fn_map.get(torch.Tensor) is collate.collate_tensor_fn


def replace_tensor_collation(function: Callable[..., Any]) -> None:
    """Has default_collate() stack tensors with `function`, unless the program has set one of its own."""
    if collate.default_collate_fn_map.get(torch.Tensor) is collate_tensors:
        collate.default_collate_fn_map[torch.Tensor] = function


def pin_memory(batch: Any) -> Any:
    return pinning.pin_memory(batch)  # type: ignore[no-untyped-call]


def has_accelerator() -> bool:
    return torch._C._get_accelerator().type != "cpu"


def reduce_for_ipc(tensor: torch.Tensor) -> Any:
    """As torch's own workers send a tensor."""
    return reductions.reduce_tensor(tensor)  # type: ignore[no-untyped-call]


def reduce_subclass(
    tensor: torch.Tensor, rebuild: Callable[..., torch.Tensor], arguments_of: Callable[[torch.Tensor], tuple[Any, ...]]
) -> Any:
    """As Tensor.__reduce_ex__() pickles a subclass, but with `rebuild(*arguments_of(tensor))` for its data."""
    with torch._C.DisableTorchFunctionSubclass():
        arguments = arguments_of(tensor.as_subclass(torch.Tensor))
    state = torch._utils._get_obj_state(tensor)  # type: ignore[no-untyped-call]
    return torch._tensor._rebuild_from_type_v2, (rebuild, type(tensor), arguments, state)


class WorkerInfo(worker.WorkerInfo):
    """What get_worker_info() returns, less `id` and `num_workers`, which a subclass gives."""

    def __init__(self, seed: int, dataset: Any) -> None:
        for name, value in ("seed", seed), ("dataset", dataset), ("rng", None), ("worker_method", "multiprocessing"):
            object.__setattr__(self, name, value)


def set_worker_info(info: WorkerInfo) -> None:
    worker._worker_info = info
