"""Which rank of how many a loader reads for."""

import sys
from typing import Any

from ringfeed import _core


def ranks_of(loader: Any) -> tuple[int, int]:
    if loader.process_group is not None:
        return loader.process_group.rank(), loader.process_group.size()
    if loader.world_size is None:
        return 0, 1
    if loader.world_size != "auto":
        return loader.rank, loader.world_size
    found = _core.launcher_ranks()
    return found if found[1] > 1 else process_group_ranks()  # torch.multiprocessing.spawn sets no variables


def process_group_ranks() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
