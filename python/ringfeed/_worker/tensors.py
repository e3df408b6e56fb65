"""Tensors in a worker. This is imported only by a program that has imported torch."""

import pickle
from typing import Any

import torch

from ringfeed._compat import torch as torch_compat
from ringfeed._worker import batch_memory, seeds, sharding

_DTYPES = {str(value).removeprefix("torch."): value for value in vars(torch).values() if type(value) is torch.dtype}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def _over(buffer: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    if 0 in shape:
        return torch.empty(shape, dtype=dtype, device="cpu")
    flat = torch.frombuffer(buffer, dtype=dtype)
    return flat if len(shape) == 1 else flat.resize_(shape)  # not a view, so that it can be detached in place


def rebuild(
    buffer: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...] | None = None, grad: bool = False
) -> torch.Tensor:
    tensor = _over(buffer, _DTYPES[dtype], shape)
    if strides is not None:
        tensor.as_strided_(shape, strides)
    return tensor.requires_grad_() if grad else tensor


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)


def _arguments(tensor: torch.Tensor) -> tuple[Any, ...]:
    dense, strides = tensor, None
    if tensor.is_conj() or tensor.is_neg():
        dense = tensor.detach().resolve_conj().resolve_neg()
    if not dense.is_contiguous():
        # empty_like() keeps the order of the dimensions, such as channels last, and closes the gaps.
        packed = torch.empty_like(dense, requires_grad=False)
        dense = dense if packed.stride() == dense.stride() else packed.copy_(dense.detach())
        strides = dense.stride()
    buffer = batch_memory.buffer_at(dense.data_ptr(), dense.nbytes, dense)
    return buffer, _NAMES[dense.dtype], tuple(dense.shape), strides, tensor.requires_grad


def reduce_tensor(tensor: torch.Tensor) -> Any:
    kind = type(tensor)
    if kind is torch.Tensor and is_dense(tensor) and tensor.is_leaf:
        return rebuild, _arguments(tensor)
    if kind is torch.Tensor and not (tensor.is_cpu and tensor.is_leaf):
        return torch_compat.reduce_for_ipc(tensor)
    plain = (
        kind.__reduce_ex__ is torch.Tensor.__reduce_ex__ and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )
    if kind is not torch.Tensor and plain and is_dense(tensor):
        return torch_compat.reduce_subclass(tensor, rebuild, _arguments)
    return tensor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)  # type: ignore[no-untyped-call]


def _stack(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """What torch does in a worker, but into the batch's own memory."""
    first = batch[0]
    if type(first) is not torch.Tensor or not is_dense(first):
        return torch_compat.collate_tensors(batch, collate_fn_map=collate_fn_map)
    shape = (len(batch), *first.shape)
    lent = batch_memory.lend(len(batch) * first.nbytes)
    return torch.stack(batch, out=first.new_empty(shape) if lent is None else _over(lent, first.dtype, shape))


class _WorkerInfo(torch_compat.WorkerInfo):
    """It notices when a dataset looks at it, which is the sign that the dataset is written for several workers."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("seed", "dataset", "rng"):
            sharding.look_at(name)
        if name != "seed":
            return super().__getattribute__(name)
        seeds.shown = seeds.of_worker
        return seeds.shown

    @property
    def id(self) -> int:
        return sharding.ask()[0]

    @property
    def num_workers(self) -> int:
        return sharding.ask()[1]

    def __repr__(self) -> str:
        return "WorkerInfo(id={}, num_workers={}, seed={})".format(*sharding.place.share, self.seed)


def _initial_seed() -> int:
    sharding.look_at("seed")
    return torch.default_generator.initial_seed()


def enter_worker(seed: int, dataset: Any) -> None:
    torch.set_num_threads(1)

    # torch.manual_seed() records a stack for each kind of accelerator, which is a quarter of a worker's start.
    (torch if torch_compat.has_accelerator() else torch.default_generator).manual_seed(seed)
    torch.initial_seed = torch.random.initial_seed = _initial_seed
    seeds.of_worker = seed
    torch_compat.set_worker_info(_WorkerInfo(seed, dataset))
    torch_compat.replace_tensor_collation(_stack)
