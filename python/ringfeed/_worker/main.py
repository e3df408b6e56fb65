"""A worker's main function. A worker is a real multiprocessing.Process in all but how it was forked."""

import atexit
import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import process, util
from typing import Any

from ringfeed import _core
from ringfeed._worker import current, seeds, sharding
from ringfeed._worker.failure import Mailbox
from ringfeed._worker.fetcher import Fetcher
from ringfeed._worker.shared_memory import MemoryFile

# Its default action is none, so it cannot kill a worker that has yet to register for it.
STACK_SIGNAL = signal.SIGURG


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
        parent = process.current_process()
        self.parent = parent.name, os.getpid(), parent._identity
        self.first_number = next(process._process_counter)  # type: ignore[attr-defined]
        for _ in range((_core.MAX_WORKERS if self.workers == _core.AUTO else self.workers) - 1):
            next(process._process_counter)  # type: ignore[attr-defined]

    def fork_with(self, config: WorkerConfig) -> None:
        """In the caller, just before workers that inherit the config are started."""
        self.load_config = lambda: config
        if "torch" in sys.modules:
            import ringfeed._worker.tensors  # noqa: F401  (once here, rather than in each worker)
        util._flush_std_streams()  # type: ignore[attr-defined]

    def __call__(self, worker: int, count: int, generation: int) -> None:
        gc.freeze()  # a collection would copy the caller's pages, and finalise the caller's garbage
        if sys.version_info >= (3, 13):
            atexit._clear()
        sentinel, _ = os.pipe()  # never ready, since a worker does not outlive its parent
        _Worker(self, worker, count, generation)._bootstrap(sentinel)  # type: ignore[attr-defined]
        util._exit_function()  # type: ignore[attr-defined]
        if sys.version_info >= (3, 13):
            atexit._run_exitfuncs()
        util._flush_std_streams()  # type: ignore[attr-defined]

    def set_up(self, worker: int, count: int, generation: int) -> None:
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


class _Worker(process.BaseProcess):
    def __init__(self, worker_main: WorkerMain, worker: int, count: int, generation: int) -> None:
        name, pid, ancestors = worker_main.parent
        identity = (*ancestors, worker_main.first_number + worker)
        super().__init__(name=f"Process-{':'.join(map(str, identity))}", daemon=True)
        self._identity, self._parent_name, self._parent_pid = identity, name, pid
        self._start_method = worker_main.method
        self._worker_main, self._place = worker_main, (worker, count, generation)

    def run(self) -> None:
        current.mailbox, current.index = self._worker_main.mailbox, self._place[0]
        failure = None
        try:
            self._worker_main.set_up(*self._place)
        except BaseException as exception:
            failure = current.mailbox.post(exception, current.index)
        _core.serve(failure)
