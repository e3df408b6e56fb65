"""Works out a rank's place from another rank's state, by replaying to the saved step.

Some checkpoints keep only one rank's state. The ranks were in step, and their places follow from the seed, so each can
be found again. The rank that saved is replayed too, and must arrive where it was: that shows the replay to be right.
"""

import secrets
from dataclasses import replace

from ringfeed._errors import StateError
from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.state import State, merged
from ringfeed._loader.worker_pool import WorkerPool

_ALL_STEPS = 1 << 62
_WAY_OUT = "give each rank its own state, or save all ranks' states joined by ringfeed.merge_states()"


def _step_from(config: LoaderConfig, start: State, step: int) -> State:
    """Goes on to the place after that batch, or after the epoch's end. For step 0 it stays where it is."""
    assert start.seed is not None
    base_seed = config.worker_seed(start.seed, start.epoch) if config.seeded else secrets.randbits(62)
    pool = WorkerPool(config, start._replace(first_step=max(step - 1, 0), loaded=True), base_seed, set())
    try:
        if step:
            pool.next(block=True)
        return start._replace(library=pool.save())
    finally:
        pool.close()


def _config_of(config: LoaderConfig, saved: State, rank: int) -> LoaderConfig:
    """That of a rank of the job that saved."""
    info = saved.describe()
    options = {"rank": rank, "world_size": info.world_size, "batch_size": info.batch_size}
    return replace(
        config,
        options=config.options
        | options
        | {"steps_per_epoch": saved.steps_per_epoch or config.options["steps_per_epoch"]},
        workers=config.workers if config.source else info.shards // info.world_size,  # each from a new copy
    )


def _replayed(config: LoaderConfig, saved: State, rank: int) -> State:
    info, config = saved.describe(), _config_of(config, saved, rank)
    place = saved.origin or State(seed=saved.seed)
    last, steps = (info.epoch, info.step) if info.step else (info.epoch - 1, _ALL_STEPS)
    while config.source is None and config.carries_over and place.epoch < last:
        place = _step_from(config, place, _ALL_STEPS).at_epoch(place.epoch + 1)
    if last >= place.epoch and (steps > place.batches or last > place.epoch):
        place = _step_from(config, place if place.epoch == last else place.at_epoch(last), steps)
    elif place.library:
        place = _step_from(config, place, 0)
    return saved._replace(library=place.library)


def _check(replayed: State, expected: State) -> None:
    if replayed.library is None or replayed.describe().digest != expected.describe().digest:
        raise StateError(
            "the state is another rank's, and this rank's place cannot be worked out from it, since reading the data "
            f"again does not lead to the same place; if the data and the options are the same, {_WAY_OUT}"
        )


def own_state(config: LoaderConfig, saved: State) -> State:
    """The state itself, wherever it serves this rank or the library will say why not."""
    if saved.library is None or not config.iterable or not (saved.resumes or config.carries_over):
        return saved
    info, options = saved.describe(), config.options
    if saved.group != config.group and options["world_size"] == info.world_size == 1 and saved.group[1] > 1:
        return _own_undivided(config, saved)
    may_go_on = config.source and options["steps_per_epoch"] and info.epoch
    if info.whole or not info.in_step or (info.at_start and not info.carriers and not may_go_on):
        return saved
    same_steps = (options["world_size"], options["batch_size"] or 1) == (info.world_size, info.batch_size)
    if same_steps and options["rank"] == info.rank:
        return saved
    again = _replayed(config, saved, info.rank)
    if config.source and saved.resumes and not info.step:  # it may have been on its way through earlier epochs
        _check(*(_step_from(_config_of(config, saved, info.rank), one, 1) for one in (again, saved)))
    else:
        _check(again, saved)
    if same_steps:
        return _replayed(config, saved, options["rank"])
    return merged([again if rank == info.rank else _replayed(config, saved, rank) for rank in range(info.world_size)])


def _own_undivided(config: LoaderConfig, saved: State) -> State:
    """The data may differ from rank to rank without the loader's knowing, so only this rank's can be replayed."""
    if saved.group[1] != config.group[1]:
        raise StateError(
            f"the state is that of one of {saved.group[1]} processes, and there are now {config.group[1]}; only a "
            'loader that divides the data itself, with world_size="auto", can resume on another number'
        )
    own = _replayed(config, saved._replace(origin=None), 0)
    if config.source is None and own.library:
        _check(_replayed(config, saved._replace(origin=None), 0), own)
    return own._replace(resumes=saved.resumes and own.library is not None, group=config.group)
