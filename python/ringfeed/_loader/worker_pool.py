"""The worker pool: one loader of the library's, with its workers and all that Python keeps beside it."""

import atexit
import contextlib
import functools
import multiprocessing
import os
import time
import weakref
from typing import Any

from ringfeed import _core
from ringfeed._compat.multiprocessing import flush_std_streams
from ringfeed._errors import Error, StateError, TimeoutError, warn_once
from ringfeed._loader import forks
from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.fetchers import make_collator, make_fetcher, make_reports
from ringfeed._loader.origins import Noted, of_python_iterable
from ringfeed._loader.sampling import Sampling
from ringfeed._loader.state import State
from ringfeed._loader.stats import Stats, stats_of
from ringfeed._loader.tally import Tally
from ringfeed._sources.source import Source
from ringfeed._weak import weakly
from ringfeed._worker import current, seeds
from ringfeed._worker.failure import Failure, Mailbox
from ringfeed._worker.fetcher import Envelope, Fetcher, FetcherSpec, make_handle
from ringfeed._worker.main import STACK_SIGNAL, WorkerConfig, WorkerMain
from ringfeed._worker.sharding_detection import ShardingDetector
from ringfeed._worker.shared_memory import MemoryFile
from ringfeed._worker.statefulness import is_stateful

END, AGAIN = object(), object()
_MOST_STEPS = 1 << 62

_open: "weakref.WeakSet[WorkerPool]" = weakref.WeakSet()


@atexit.register  # after multiprocessing's, so it runs first, while the workers' managers and queues still answer
def _close_all() -> None:
    for pool in list(_open):
        pool.close()


class WorkerPool:
    """It opens at `start`, whose seed is the library's. `base_seed` is the workers'. `warned` outlives the pool."""

    def __init__(
        self, config: LoaderConfig, start: State, base_seed: int, warned: set[str], sampling: Sampling | None = None
    ) -> None:
        assert start.seed is not None
        self.loader: _core.Loader | None = None
        self.fetcher: Fetcher | None = None
        self.detector: ShardingDetector | None = None
        self._pid = os.getpid()
        self.config, self.seed, self._epoch, self._sampling = config, start.seed, start.epoch, sampling
        self._warn = functools.partial(warn_once, warned)
        self._reports = make_reports(config, start.epoch, self._warn)
        self.workers = self._count_workers(start)
        self.reusable = config.persistent and self.workers == config.workers
        self.is_one_short = False  # of the batches that torch would have given its workers by now
        self.real_size = 0
        self._mailbox = current.mailbox
        self._stacks: MemoryFile | None = None
        self._stats = Stats()
        self._tally: Tally = {}
        self._samples = 0  # of a Python dataset, whose keys the library cannot count if they are not indices
        self._skipped: list[Error] = []

        options = config.options | {
            "seed": start.seed,
            "epoch": start.epoch,
            "epochs": None if config.persistent else start.epoch + 1,
            "first_step": start.first_step,
            "workers": self.workers,
            "resume": start.library if start.resumes else None,
            "carry_over": start.library if config.carries_over and not start.resumes else None,
        }
        # Padding then reads the dataset again, which a worker cannot do while it is in the next epoch.
        if config.source is None and options["steps_per_epoch"] and (start.batches or start.first_step):
            options["within_epoch"] = True
        handle, spec = self._make_source(options, start)
        self._columns = None if config.source is None or self.fetcher else config.source._columns(config.convert)

        # With no workers, seeding for a batch would disturb the generators that the training loop draws from.
        seeds_batches = config.seeded if self.fetcher else config.source is not None and config.source._has_transform
        self._shares_generators = not self.workers and seeds_batches
        with contextlib.ExitStack() as starting:
            worker_main = None
            if self.workers and (self.fetcher or config.init or (config.source and config.source._runs_python)):
                worker_main = self._make_worker_main(options, base_seed, spec, starting)
            draw = weakly(self._draw) if config.order else None
            self.loader = _core.open_loader(handle, options, draw, worker_main, self._warn)
        _open.add(self)
        if (
            start.loaded
            and not start.is_live
            and not self.workers
            and self.fetcher
            and (carried := self.loader.carried())
        ):
            self.fetcher.load(carried)  # now, since the epoch may have no batch left that would

    @property
    def is_exclusive(self) -> bool:
        """Whether it moves an object of the caller's along, which another iteration would move too."""
        dataset, order = self.config.dataset, self.config.order
        moves_dataset = not self.workers and (is_stateful(dataset) or hasattr(dataset, "__next__"))
        return moves_dataset or (order is not None and is_stateful(order.sampler))

    @property
    def replays_sampler(self) -> bool:
        """Whether its place could be found again only by drawing anew from a sampler that may not repeat itself."""
        order = self.config.order
        return order is not None and not order.is_stock and not self.is_exclusive

    def _count_workers(self, start: State) -> int:
        """A Python dataset goes on in as many copies as the state has it in."""
        config, world_size = self.config, self.config.options["world_size"]
        if config.source is not None or start.library is None or not (start.resumes or config.carries_over):
            return config.workers
        info = start.describe()
        copies = (start.resumes and info.shards) or info.carriers
        if not copies or copies == max(config.workers, 1) * world_size:
            return config.workers
        if copies % world_size:
            raise StateError(
                f"the state has the dataset in {copies} shares, which {world_size} ranks cannot have equally; resume "
                "on a number that can, or begin an epoch afresh with set_epoch() in place of load_state_dict()"
            )
        self._warn(f"the state has the dataset in {copies // world_size} shares a rank, so as many workers go on")
        return int(copies // world_size)

    def _make_source(self, options: dict[str, Any], start: State) -> tuple[_core.Handle, Source | FetcherSpec]:
        config, local = self.config, not self.workers
        if config.source is None:
            fetcher, spec, self.detector = make_fetcher(config, options, start)
            self.fetcher = fetcher
            return make_handle(weakly(fetcher.run), local, spec), spec
        source = config.source
        if config.collate is not None and config.seeded:
            self.fetcher = collator = make_collator(config, options)
            source = collator.source()
        return source._handle, source

    def _draw(self, position: int) -> Any:
        assert self._sampling is not None
        return self._sampling.draw(position)

    def _make_worker_main(
        self,
        options: dict[str, Any],
        base_seed: int,
        spec: Source | FetcherSpec,
        starting: contextlib.ExitStack,
    ) -> WorkerMain:
        config = self.config
        self._mailbox = Mailbox(shared=True)
        self._stacks = MemoryFile.log() if options["timeout"] else None
        rank, world_size = (options["rank"], options["world_size"]) if config.iterable else (0, 1)
        default = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        method = config.method or default
        worker_main = WorkerMain(self.workers, base_seed, rank, world_size, config.method, self._mailbox, self._stacks)
        fetcher = None if config.source else self.fetcher
        dataset = config.dataset if fetcher or method == "fork" else None
        init = fetcher.wrap_init(config.init) if fetcher else config.init
        worker_config = WorkerConfig(dataset, fetcher, init, config.prepare)
        if method == "fork":
            worker_main.fork_with(worker_config)
        else:
            from ringfeed._loader import spawn

            options["exec"] = starting.enter_context(
                spawn.command(worker_main, worker_config, spec, options["timeout"])
            )
            flush_std_streams()
        return worker_main

    def _stack_of(self, error: Error) -> str | None:
        pids = {index: worker.pid for index, worker in enumerate(self.stats().worker_stats)}
        if self._stacks is None or error.worker is None or not (pid := pids.get(error.worker)):
            return None
        start = size = self._stacks.size()
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, STACK_SIGNAL)
        for _ in range(25):
            time.sleep(0.02)
            if size > start and size == self._stacks.size():
                break
            size = self._stacks.size()
        return self._stacks.read(start).decode(errors="replace").rstrip() or None

    def _explain(self, error: Error) -> BaseException:
        """The exception behind an error of the library's."""
        if self.loader is None:
            return error
        if isinstance(error, TimeoutError):
            stack = f"\nThe worker's Python stack:\n{stack}" if (stack := self._stack_of(error)) else ""
            error.args = (f"DataLoader timed out after {self.config.options['timeout']} seconds: {error}{stack}",)
            return error
        envelope = self._take_made() if self.fetcher and self.fetcher.local else self.loader.failure()
        if isinstance(envelope, Envelope) and envelope.failure:
            return _exception_of(envelope.failure)
        self.reusable = False
        return self._mailbox.find(error) or error

    def _take_made(self) -> Any:
        assert self.fetcher is not None
        made, self.fetcher.made = self.fetcher.made, None
        return made

    def _unpack(self, batch: _core.Batch) -> Any:
        config, columns = self.config, self._columns
        if columns is None:
            self._samples += self.real_size
            is_copy = self.workers or (config.iterable and batch.size and not batch.real_size)
            made = batch.unpickle() if is_copy else self._take_made()
            if type(made) is not Envelope:
                return made
            if made.failure is not None:
                raise _exception_of(made.failure)
            if made.report:
                self._reports.take(made.report)
            return made.batch
        if config.batched:
            return columns.batch(batch) if config.collate is None else config.collate(columns.samples(batch))
        return columns.samples(batch)[0] if config.collate is None else config.collate(columns.samples(batch)[0])

    def _next_apart(self, loader: _core.Loader, block: bool) -> Any:
        with seeds.preserved():
            return loader.next(block)

    def next(self, block: bool) -> Any:
        """The next batch, END, or AGAIN if none is ready and `block` is false."""
        while loader := self.loader:
            try:
                batch: Any = self._next_apart(loader, block) if self._shares_generators else loader.next(block)
            except Error as error:
                exception = self._explain(error)
            else:
                if not batch:
                    return END if batch is None else AGAIN
                self.real_size = batch.real_size
                if self.real_size or self.config.batched or batch.size or self.config.source is None:
                    return self._unpack(batch)
                continue  # its one sample was skipped
            try:
                raise exception
            finally:
                del exception  # or the traceback would keep the workers until the next collection
        return END

    def skip(self, steps: int) -> tuple[int, bool]:
        """Passes over some of the steps. Returns how many, and whether the epoch has ended."""
        if self.loader is None:
            return 0, True
        if self.config.source is None and (self.config.iterable or self.config.keeps_state):
            ended = self.next(block=True) is END  # its place is wherever making the batch leaves it
            return int(not ended), ended
        try:
            with seeds.preserved() if self._shares_generators else contextlib.nullcontext():
                left, ended = self.loader.skip(min(steps, _MOST_STEPS))
        except Error as error:
            exception = self._explain(error)
        else:
            return min(steps, _MOST_STEPS) - left, ended
        try:
            raise exception
        finally:
            del exception

    def origins(self) -> Noted:
        if self.config.source is None and self.config.iterable:
            return of_python_iterable()
        return self.loader.origins() if self.loader else None

    def tally(self) -> Tally:
        if self.loader:
            self._tally = self.loader.progress()
        if self.config.source is None:
            return {name: (self._samples, *counts[1:]) for name, counts in self._tally.items()}
        return self._tally

    def can_begin(self, start: State) -> bool:
        """The workers' turns would mean nothing in another epoch, so sharding detection must be complete."""
        is_plain = not (start.loaded or start.first_step) and start.epoch != self._epoch
        return is_plain and self.reusable and bool(self.loader) and (not self.detector or self.detector.is_complete())

    def begin(self, epoch: int, sampling: Sampling | None) -> None:
        assert self.loader is not None
        self._epoch, self._sampling, self.is_one_short = epoch, sampling, False
        self._reports = make_reports(self.config, epoch, self._warn)
        self.loader.set_epoch(epoch)

    def save(self) -> str:
        if self.loader is None:
            raise RuntimeError("the loader has been closed")
        return self.loader.save()

    def position(self) -> int:
        return self.loader.position() if self.loader else 0

    def stats(self) -> Stats:
        return stats_of(self.loader) if self.loader else self._stats

    def skipped(self) -> list[Error]:
        taken, self._skipped = self._skipped + (list(iter(self.loader.skipped, None)) if self.loader else []), []
        return taken

    def close(self) -> None:
        if self.loader is None:
            return
        is_own = os.getpid() == self._pid
        if is_own and self.detector:
            self.detector.stop()
        with contextlib.suppress(RuntimeError):  # another thread is stuck in a dataset
            self.tally()
            self._stats, self._skipped = (self.stats(), self.skipped()) if is_own else (Stats(), [])
        if not is_own or self.loader.close():
            self.loader = self.fetcher = self._stacks = self.detector = None
            self._mailbox = current.mailbox
            forks.release_ended()

    def __del__(self) -> None:
        self.close()


def _exception_of(failure: Failure | BaseException) -> BaseException:
    return failure.exception() if isinstance(failure, Failure) else failure
