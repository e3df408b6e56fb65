"""Which rank of how many a loader reads for."""

from collections.abc import Mapping, Sequence
from typing import Any

from ringfeed import _core
from ringfeed._errors import ArgumentError, StateError
from ringfeed._loader.state import merge_states
from ringfeed._worker.sharding import live_distributed


def process_group_ranks() -> tuple[int, int]:
    distributed = live_distributed()
    return (distributed.get_rank(), distributed.get_world_size()) if distributed else (0, 1)


def ranks_of(loader: Any) -> tuple[int, int]:
    if loader.process_group is not None:
        return loader.process_group.rank(), loader.process_group.size()
    if loader.world_size != "auto":
        return loader.rank or 0, loader.world_size or 1
    # A launcher's variables may be those of a parent, such as the one task of srun that has spawned a machine's ranks.
    return process_group_ranks() if live_distributed() else _core.launcher_ranks()


def check_ranks(rank: Any, world_size: Any, group: Any, seed: int | None) -> None:
    if group is not None:
        if not (callable(getattr(group, "rank", None)) and callable(getattr(group, "size", None))):
            raise ArgumentError(
                f"`process_group` must be a ProcessGroup that this process is in, such as "
                f'mesh["dp"].get_group(), not {group!r}'
            )
        if rank is not None or world_size != "auto":
            raise ArgumentError("`process_group` gives `rank` and `world_size`, so leave those out")
        if seed is None and group.size() < process_group_ranks()[1]:
            raise ArgumentError("processes with one rank must get equal batches, so `process_group` needs a `seed`")
    if world_size != 1 and (rank is None) != (world_size in (None, "auto")):
        raise ArgumentError('give `rank` and `world_size` together, or world_size="auto" or world_size=1 alone')
    if rank is not None and not (isinstance(world_size, int) and 0 <= rank < world_size):
        raise ArgumentError(f"`rank` is {rank!r}, and must be from 0 to below `world_size`, which is {world_size!r}")


def undivided(reason: str) -> ArgumentError:
    return ArgumentError(
        f"this is one of {process_group_ranks()[1]} ranks and the stream has no `world_size`, {reason}; pass "
        'world_size="auto" to divide it among the ranks, or world_size=1 to read all of it here'
    )


def gather(value: Any) -> list[Any]:
    """Every process's value. All of the group must call this."""
    values = [value] * process_group_ranks()[1]
    if len(values) > 1:
        live_distributed().all_gather_object(values, value)
    return values


def state_among(states: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """What this process resumes from, given the state of each process of the job that saved."""
    rank, count = process_group_ranks()
    if count == len(states):
        return states[rank]
    try:
        return merge_states(states)
    except StateError:  # they are no shares of one stream, and the loader judges whether one of them serves
        return states[0]
