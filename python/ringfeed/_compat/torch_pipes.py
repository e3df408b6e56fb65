"""DataPipes, which torch shards and seeds from outside."""

from typing import Any

import torch
from torch.utils import data
from torch.utils.data import dataloader, graph, graph_settings

from ringfeed._compat.torch import TORCH

EPOCHS_KEPT = 64  # a worker that is still at an abandoned epoch finds that one's seed


def is_pipe(dataset: Any) -> bool:
    return isinstance(dataset, (getattr(data, "IterDataPipe", ()), getattr(data, "MapDataPipe", ())))


def shards_itself(pipe: Any) -> bool:
    TORCH.require(graph_settings, "_is_sharding_datapipe")
    return any(map(graph_settings._is_sharding_datapipe, graph_settings.get_all_graph_pipes(graph.traverse_dps(pipe))))


def _apply_seed(pipe: Any, seed: int) -> None:
    graph_settings.apply_random_seed(pipe, torch.Generator().manual_seed(seed))


class PipeSettings:
    """What each worker applies to its copy. All ranks and workers must shuffle alike, before they take their shares.

    `seeds.at` has EPOCHS_KEPT numbers, which the workers share.
    """

    def __init__(self, rank: int, world_size: int, seeds: Any) -> None:
        self._rank, self._world_size, self._seeds = rank, world_size, seeds
        self._group: Any = None  # over which the training processes agree on a seed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_group": None}

    def draw_seed(self, generator: torch.Generator | None, is_distributed: bool) -> int:
        """Every rank gets that of rank 0."""
        if is_distributed and self._group is None:
            self._group = torch.distributed.new_group(backend="gloo")
        with TORCH.internals():
            return dataloader._share_dist_seed(generator, self._group)  # type: ignore[no-untyped-call, no-any-return]

    def seed(self, pipe: Any, seed: int, epoch: int, for_workers: bool) -> None:
        _apply_seed(pipe, seed)
        if for_workers:
            self._seeds.at[epoch % EPOCHS_KEPT] = seed

    def shard(self, pipe: Any, index: int, count: int) -> None:
        graph_settings.apply_sharding(pipe, count * self._world_size, index * self._world_size + self._rank)

    def begin_epoch(self, pipe: Any, epoch: int) -> None:
        _apply_seed(pipe, self._seeds.at[epoch % EPOCHS_KEPT])
