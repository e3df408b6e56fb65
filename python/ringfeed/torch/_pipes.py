"""DataPipes, which torch shards and seeds from outside."""

from typing import Any

import torch
from torch.utils.data import IterDataPipe, MapDataPipe, graph, graph_settings

from ringfeed._compat.torch import is_sharding_pipe
from ringfeed._worker.shared_memory import Words

_EPOCHS_KEPT = 64  # a worker that is still at an abandoned epoch finds that one's seed


def is_pipe(dataset: Any) -> bool:
    return isinstance(dataset, IterDataPipe | MapDataPipe)


def shards_itself(pipe: Any) -> bool:
    return any(map(is_sharding_pipe, graph_settings.get_all_graph_pipes(graph.traverse_dps(pipe))))


def apply_seed(pipe: Any, seed: int) -> None:
    graph_settings.apply_random_seed(pipe, torch.Generator().manual_seed(seed))


class PipeSettings:
    """What each worker applies to its copy. All ranks and workers must shuffle alike, before they take their shares."""

    def __init__(self, rank: int, world_size: int) -> None:
        self._rank, self._world_size = rank, world_size
        self._seeds = Words(_EPOCHS_KEPT)
        self.group: Any = None  # over which the training processes agree on a seed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"group": None}

    def post_seed(self, epoch: int, seed: int) -> None:
        self._seeds.at[epoch % _EPOCHS_KEPT] = seed

    def shard(self, pipe: Any, index: int, count: int) -> None:
        graph_settings.apply_sharding(pipe, count * self._world_size, index * self._world_size + self._rank)

    def begin_epoch(self, pipe: Any, epoch: int) -> None:
        apply_seed(pipe, self._seeds.at[epoch % _EPOCHS_KEPT])
