"""Turning a list of samples into a batch of NumPy arrays."""

import copy
import dataclasses
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from ringfeed._worker import batch_memory


def _stack(samples: Sequence[Any]) -> Any:
    arrays = [np.asarray(sample) for sample in samples]
    shapes = {array.shape for array in arrays}
    if len(shapes) > 1:
        raise ValueError(f"a batch's arrays must have one shape, not {sorted(shapes)}; pad them in a collate_fn")
    out = batch_memory.empty((len(arrays), *arrays[0].shape), np.result_type(*{array.dtype for array in arrays}))
    return np.stack(arrays, out=out)


def _numbers(samples: Sequence[Any]) -> Any:
    array = np.array(samples)
    if array.dtype.kind not in "biufcmM":
        kinds = sorted({type(sample).__name__ for sample in samples})
        raise TypeError(f"no array of numbers holds a batch of {' and '.join(kinds)}; give a collate_fn")
    return array


def _mapping(samples: Sequence[Any]) -> Any:
    first = samples[0]
    for sample in samples:
        if sample.keys() != first.keys():
            raise ValueError(f"a batch's samples must have the same keys, not {list(first)} and {list(sample)}")
    columns = {key: default_collate([sample[key] for sample in samples]) for key in first}
    if type(first) is dict or not isinstance(first, MutableMapping):
        return columns
    made = copy.copy(first)
    made.update(columns)
    return made


def _record(samples: Sequence[Any]) -> Any:
    made = copy.copy(samples[0])
    for field in dataclasses.fields(made):
        object.__setattr__(made, field.name, default_collate([getattr(sample, field.name) for sample in samples]))
    return made


def _sequence(samples: Sequence[Any]) -> Any:
    lengths = {len(sample) for sample in samples}
    if len(lengths) > 1:
        raise ValueError(f"a batch's lists must have one length, not {sorted(lengths)}; pad them in a collate_fn")
    columns = [default_collate(column) for column in zip(*samples, strict=True)]
    return type(samples[0])(*columns) if hasattr(samples[0], "_fields") else columns


def default_collate(samples: Sequence[Any], /) -> Any:
    """torch's rules, with arrays for tensors: arrays and numbers are stacked, strings are listed, and mappings,
    named tuples, dataclasses and sequences are collated member by member. In a worker it writes into shared memory.
    """
    first = samples[0]
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, bool | int | float | complex | np.number | np.bool_):
        return _numbers(samples)
    if isinstance(first, np.ma.MaskedArray):
        return np.ma.stack(samples)
    if hasattr(first, "__array__") or hasattr(first, "__array_interface__"):
        return _stack(samples)
    if isinstance(first, Mapping):
        return _mapping(samples)
    if dataclasses.is_dataclass(first):
        return _record(samples)
    if isinstance(first, Sequence):
        return _sequence(samples)
    raise TypeError(f"default_collate cannot make a batch of {type(first).__name__}; give a collate_fn")


def unchanged(sample: Any) -> Any:
    return sample
