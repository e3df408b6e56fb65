"""Digests of samples, the same in every process and run. Saved states hold them, so they must not change."""

import collections
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ringfeed import _core

_MOST_SAMPLES = 8
_MOST_ELEMENTS = 256  # of an array that cannot be read as bytes


def _tensor_type() -> Any:
    return getattr(sys.modules.get("torch"), "Tensor", ())


def _describe_tensor(tensor: Any) -> Any:
    if not tensor.is_cpu:
        return list(tensor.shape)  # to read it would wait for the device
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return sparse.indices(), sparse.values()
    tensor = tensor.as_subclass(torch.Tensor).detach()
    if tensor.is_contiguous() and tensor.numel():
        return tensor
    return (tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def _describe(value: Any) -> Any:
    """Plainer values for one that the extension does not know."""
    try:
        if isinstance(value, _tensor_type()):
            return _describe_tensor(value)
        if isinstance(value, np.ndarray):
            return value.flat[:: value.size // _MOST_ELEMENTS | 1].tolist()
        if isinstance(value, int | str | np.generic):
            return hex(value) if isinstance(value, int) else ascii(str(value))
        if isinstance(value, set | frozenset):
            return dict.fromkeys(value)
        if isinstance(value, collections.UserDict):
            return value.data
        if hasattr(type(value), "to_pylist"):  # Arrow's buffers have padding, and a slice has those of the whole
            return len(value), value.take(np.arange(0, len(value), len(value) // 8 | 1)).to_pylist()
        if hasattr(type(value), "to_numpy"):
            return np.asarray(value)
        arguments, state, items, pairs = [*value.__reduce_ex__(2), None, None, None][1:5]
        return arguments, state, list(items or ()), dict(pairs or ())
    except Exception:  # such as an open file, which only a collate_fn will read
        return type(value).__name__


def digest_of(value: Any, describe: Callable[[Any], Any] = _describe) -> int:
    return _core.digest(0, [value], 1, describe, _tensor_type())


def digest_after(earlier: int, samples: list[Any]) -> int:
    """Of the batches that gave `earlier`, and then this one, most of whose samples are only skimmed."""
    return _core.digest(earlier, samples, -(-len(samples) // _MOST_SAMPLES), _describe, _tensor_type())
