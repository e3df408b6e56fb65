"""An iterable dataset that divides its data among the ranks itself, which `world_size` must not do again."""

import os
import sys
from typing import Any

from ringfeed._compat import huggingface
from ringfeed._errors import ArgumentError
from ringfeed._worker.reachable import Reachable

_SIZES = {"world_size", "num_replicas", "num_ranks", "num_processes", "dp_world_size", "dp_size", "dist_num_replicas"}


def _split_by_node() -> Any:
    return getattr(sys.modules.get("webdataset"), "split_by_node", NotImplemented)


def _has_node_splitter(dataset: Any) -> bool:
    is_pipeline = isinstance(dataset, getattr(sys.modules.get("webdataset"), "DataPipeline", ()))
    return is_pipeline and any(stage is _split_by_node() for stage in dataset.pipeline)


def share_within_rank(dataset: Any, share: tuple[int, int], world_size: int) -> tuple[int, int] | None:
    """What to tell a dataset of Hugging Face or WebDataset that has taken its rank's part. None for any other."""
    if world_size == 1:
        return None
    node = huggingface.node_of(dataset)
    if _has_node_splitter(dataset):
        node = sys.modules["webdataset"].utils.pytorch_worker_info()[:2]
    if node is None or node[1] == 1:
        return None
    worker, rank = divmod(share[0], world_size)
    if node != (rank, world_size):
        raise ArgumentError(
            f"{type(dataset).__name__} takes the part of rank {node[0]} of {node[1]}, but the loader reads for rank "
            f"{rank} of {world_size}; give both the same ranks, or let only the loader divide the data. To resume, "
            "each rank needs its own state, or all ranks' joined by ringfeed.merge_states()"
        )
    return worker, share[1] // world_size


def _sign_of_division(dataset: Any, init: Any, in_group: bool) -> str | None:
    seen = Reachable(dataset, init)
    if in_group and "get_rank" in seen.words:
        return "calls get_rank()"
    if os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in seen.words:
        return "reads the variable RANK"
    sampler = getattr(sys.modules.get("torch.utils.data"), "DistributedSampler", ())
    for holder, key, value in seen.references:
        if value is _split_by_node() and not _has_node_splitter(dataset):
            return "holds webdataset.split_by_node"
        if value is not dataset and (node := huggingface.node_of(value)) and node[1] > 1:
            return "holds a stream from split_dataset_by_node()"
        is_size = type(key) is str and key.lstrip("_") in _SIZES and type(value) is int and value > 1
        if is_size and (key in seen.words or issubclass(type(holder), sampler)):
            return f"has {key}={value}"
    return None


def sign_of_any_division(dataset: Any, init: Any) -> str | None:
    """For a process in a group of several, whose data a framework is about to divide."""
    if _has_node_splitter(dataset) or (huggingface.node_of(dataset) or (0, 1))[1] > 1:
        return "is split by node"
    return _sign_of_division(dataset, init, in_group=True)


def refuse_second_division(dataset: Any, init: Any, in_group: bool) -> None:
    """For a loader of several ranks. `in_group` says whether this process is in a process group of several."""
    if sign := _sign_of_division(dataset, init, in_group):
        raise ArgumentError(
            f"{type(dataset).__name__} {sign}, so it seems to divide its data among the ranks, and `world_size` would "
            "divide it again and lose most of it. Leave out `world_size`, or have the dataset divide only by "
            'ringfeed.shard() or get_worker_info(), which then count all ranks; if it does, pass sharding="replicate"'
        )
