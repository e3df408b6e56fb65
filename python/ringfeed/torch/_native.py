"""Native sources as torch sees them, and torch's own datasets and samplers as native ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ringfeed import _core
from ringfeed._errors import Error
from ringfeed._fields import Field
from ringfeed._sources.columns import Array, Convert
from ringfeed._sources.source import Source, make_source
from ringfeed._sources.stages.subset import subset
from ringfeed._worker.tensors import is_dense

_STOCK_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler, data.WeightedRandomSampler)


class Stream(data.IterableDataset[Any]):
    """torch and the libraries on top of it tell an iterable by its class."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __iter__(self) -> Iterator[Any]:
        return iter(self.source)


def source_in(dataset: Any) -> Source | None:
    return dataset if isinstance(dataset, Source) else dataset.source if type(dataset) is Stream else None


def _to_tensor(array: Array, field: Field, nulls: Array | None) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    if field.dtype == "bfloat16":
        tensor = tensor.view(torch.bfloat16)
    if nulls is not None:
        tensor[torch.from_numpy(nulls)] = torch.nan
    return tensor


TENSORS = Convert(_to_tensor, torch.from_numpy)


def _tensors_as_source(tensors: tuple[Any, ...]) -> Source | None:
    fields, places = [], []
    for position, tensor in enumerate(tensors):
        if type(tensor) is not torch.Tensor or not is_dense(tensor) or tensor.requires_grad or tensor.is_neg():
            return None
        if not tensor.ndim or not tensor.numel() or len(tensor) != len(tensors[0]):
            return None
        fields.append(Field(str(position), str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape[1:])))
        strides = np.array(tensor.stride(), np.int64) * tensor.itemsize
        places.append((tensor.data_ptr(), strides.tobytes(), 0, False, False))
    storages = [tensor.untyped_storage() for tensor in tensors]
    try:
        handle = _core.from_arrays(fields, places, len(tensors[0]), False, storages)
    except (Error, TypeError, ValueError):  # a dtype or a shape that no field has
        return None
    return make_source(handle, (_tensors_as_source, tensors), layout="list")


def as_source(dataset: Any) -> Source | None:
    """A source that gives the batches which default_collate would, if the dataset is of a kind that allows one."""
    if type(dataset) is data.TensorDataset and dataset.tensors:
        return _tensors_as_source(dataset.tensors)
    if type(dataset) is not data.Subset:
        return dataset if isinstance(dataset, Source) and not dataset.iterable else None
    whole = as_source(dataset.dataset)
    try:
        return whole and subset(whole, dataset.indices)
    except (Error, TypeError, ValueError):  # such as negative indices, which the general path deals with as torch does
        return None


def _whole(dataset: Any) -> Any:
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    return dataset


def source_to_read(dataset: Any, on_error: str) -> Source | None:
    """Only a native source can skip, so for that a Subset of one, as from random_split(), is always read as one."""
    if on_error == "skip" and type(dataset) is data.Subset and isinstance(_whole(dataset), Source):
        return as_source(dataset)
    return source_in(dataset)


def _storages(dataset: Any) -> list[torch.UntypedStorage]:
    dataset = _whole(dataset)
    return [tensor.untyped_storage() for tensor in dataset.tensors] if type(dataset) is data.TensorDataset else []


def is_shared(dataset: Any) -> bool:
    """Whether the workers of as_source() would see the loop's changes to the data."""
    return any(storage.is_shared() for storage in _storages(dataset))


def watch_memory(dataset: Any) -> Callable[[], bool] | None:
    """share_memory_() and resize_() free the memory that as_source() reads. A forked worker keeps its own copy."""
    if not (storages := _storages(dataset)):
        return None
    addresses = [storage.data_ptr() for storage in storages]
    return lambda: [storage.data_ptr() for storage in storages] != addresses


def is_stock(sampler: Any) -> bool:
    """The indices of these are plain numbers from 0 up."""
    return type(sampler) in _STOCK_SAMPLERS
