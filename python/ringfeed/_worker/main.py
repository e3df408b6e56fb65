"""A worker's main function. A worker is a real multiprocessing.Process in all but how it was forked."""

import faulthandler
import gc
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ringfeed import _core
from ringfeed._compat.multiprocessing import flush_std_streams, reserve_process_numbers, run_as_process
from ringfeed._worker import current, seeds, sharding
from ringfeed._worker.failure import Mailbox
from ringfeed._worker.fetcher import Fetcher
from ringfeed._worker.shared_memory import MemoryFile

# Its default action is none, so it cannot kill a worker that has yet to register for it.
STACK_SIGNAL = signal.SIGURG


def prepare_to_fork() -> None:
    if "torch" in sys.modules:
        import ringfeed._worker.tensors  # noqa: F401  (once here, rather than in each worker)
    flush_std_streams()


@dataclass
class WorkerConfig:
    """What a worker needs of the user's. A worker that is not forked from the caller unpickles it."""

    dataset: Any
    fetcher: Fetcher | None
    init: Callable[[int], None] | None
    prepare: Callable[[Any, int, int], None] | None  # a front end's, given the dataset and the worker's share


@dataclass
class WorkerMain:
    """The extension calls this in each new worker."""

    workers: int  # or AUTO
    base_seed: int
    rank: int  # these two are 0 and 1 unless the workers' shares are over all ranks
    world_size: int
    method: str | None
    mailbox: Mailbox
    stacks: MemoryFile | None
    load_config: Callable[[], WorkerConfig] | None = None

    def __post_init__(self) -> None:
        most = _core.MAX_WORKERS if self.workers == _core.AUTO else self.workers
        self._parent = reserve_process_numbers(most)

    def fork_with(self, config: WorkerConfig) -> None:
        """In the caller, just before workers that inherit the config are started."""
        self.load_config = lambda: config
        prepare_to_fork()

    def __call__(self, worker: int, count: int, generation: int) -> None:
        gc.freeze()  # a collection would copy the caller's pages, and finalise the caller's garbage
        run_as_process(lambda: self._serve(worker, count, generation), self._parent, worker, self.method)

    def _serve(self, worker: int, count: int, generation: int) -> None:
        current.mailbox, current.index = self.mailbox, worker
        failure = None
        try:
            self._set_up(worker, count, generation)
        except BaseException as exception:
            failure = self.mailbox.post(exception, worker)
        _core.serve(failure)

    def _set_up(self, worker: int, count: int, generation: int) -> None:
        assert self.load_config is not None
        if self.stacks is not None:
            faulthandler.register(STACK_SIGNAL, self.stacks.fd)
        config = self.load_config()

        # A replacement must not draw the numbers again that the dead worker drew.
        base_seed = seeds.derive(self.base_seed, generation) if generation else self.base_seed
        seeds.seed_worker(base_seed, worker)
        sharding.place = sharding.Place(self.rank + worker * self.world_size, count * self.world_size)
        if "torch" in sys.modules:
            from ringfeed._worker.tensors import enter_worker

            enter_worker(base_seed + worker, config.dataset)
        if config.prepare:
            config.prepare(config.dataset, *sharding.place.share)
        if config.init:
            config.init(worker)
        if config.fetcher:
            config.fetcher.start(worker, replaces=generation > 0)
