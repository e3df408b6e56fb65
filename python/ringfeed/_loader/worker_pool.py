"""The worker pool: one loader of the library's, with its workers and all that Python keeps beside it."""

import atexit
import contextlib
import copy
import functools
import multiprocessing
import os
import time
import weakref
from typing import Any

from ringfeed import _core
from ringfeed._compat.multiprocessing import flush_std_streams
from ringfeed._errors import Error, TimeoutError, warn_once
from ringfeed._loader import carried, forks
from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.sampling import Slot
from ringfeed._loader.stats import stats_of
from ringfeed._sources.source import Source
from ringfeed._weak import weakly
from ringfeed._worker import current, seeds
from ringfeed._worker.failure import Failure, Mailbox
from ringfeed._worker.fetcher import Envelope, FetcherSpec, MapFetcher, is_stateful, make_handle
from ringfeed._worker.iterable_fetcher import IterableFetcher, members_of
from ringfeed._worker.main import STACK_SIGNAL, WorkerConfig, WorkerMain
from ringfeed._worker.sharding_detection import ShardingDetector
from ringfeed._worker.shared_memory import MemoryFile

_open: "weakref.WeakSet[WorkerPool]" = weakref.WeakSet()


@atexit.register  # after multiprocessing's, so it runs first, while the workers' managers and queues still answer
def _close_all() -> None:
    for pool in list(_open):
        pool.close()


class WorkerPool:
    """`seed` is the library's, and `base_seed` that of the workers' generators. `warned` outlives the pool.

    `stream` is a state of the library's from any epoch, by way of which a native stream reaches the start of this one.
    """

    def __init__(
        self,
        config: LoaderConfig,
        seed: int,
        base_seed: int,
        epoch: int,
        saved: dict[str, Any],
        slot: Slot,
        warned: set[str],
        stream: str | None = None,
    ) -> None:
        self.loader: _core.Loader | None = None
        self.config = config
        self.warn = functools.partial(warn_once, warned)
        self.slot = slot
        self.seed = seed
        self.workers: int = saved.get("workers", config.workers)
        self.detector: ShardingDetector | None = None
        self.fetcher: MapFetcher | IterableFetcher | None = None
        self.reusable = config.persistent and self.workers == config.workers
        self.is_one_short = False  # of the batches that torch would have given its workers by now
        self.keeps_datasets = config.persistent or not self.workers  # from one epoch to the next
        self._padding: list[Any] = []
        self._pid = os.getpid()
        self._mailbox = current.mailbox
        self._stacks: MemoryFile | None = None

        options = config.options | {
            "seed": seed,
            "epoch": epoch,
            "workers": self.workers,
            "resume": saved.get("loader") or stream,
        }
        # The library leaves a state of the epoch that it is set to as it is, so a rewind goes by way of the next.
        rewinds = stream is not None and carried.is_within(stream, epoch)
        options["epochs"] = None if config.persistent else epoch + 1 + rewinds
        spec: Source | FetcherSpec
        if config.source is None:
            self.fetcher, spec = self._make_fetcher(options, saved)
            handle = make_handle(weakly(self.fetcher.run), not self.workers, spec)
            if not self.workers:
                self.fetcher.start(0, replaces=False)
        else:
            spec, handle = config.source, config.source._handle
        self.columns = None if config.source is None else config.source._columns(config.convert)
        runs_python = config.source is None or config.source._runs_python

        # With no workers, seeding for a batch would disturb the generators that the training loop draws from.
        self.shares_generators = not self.workers and (
            config.seeded if config.source is None else config.source._has_transform
        )
        with contextlib.ExitStack() as starting:
            worker_main = None
            if self.workers and (runs_python or config.init):
                worker_main = self._make_worker_main(options, base_seed, spec, starting)
            draw = weakly(slot.draw) if config.order else None
            self.loader = _core.open_loader(handle, options, draw, worker_main, self.warn)
        _open.add(self)
        if rewinds:
            self.loader.set_epoch(epoch + 1)

    def _make_fetcher(
        self, options: dict[str, Any], saved: dict[str, Any]
    ) -> tuple[MapFetcher | IterableFetcher, FetcherSpec]:
        config, local = self.config, not self.workers
        assert config.collate is not None
        common = (
            config.dataset,
            config.collate,
            config.batched,
            local,
            seeds.derive(self.seed, config.salt) if config.seeded else None,
        )
        if not config.iterable:
            keeps_state = is_stateful(config.dataset)
            mapper = MapFetcher(*common, states=saved.get("datasets", {}) if keeps_state else None)
            options["round_robin"] = options.get("round_robin") or (keeps_state and self.workers > 0)
            return mapper, FetcherSpec(0 if config.order else len(config.dataset), replayable=True)

        members, world_size = members_of(config.dataset), options["world_size"]
        options["shards"] = shards = max(self.workers, 1) * world_size
        detects_sharding = config.sharding == "auto" and shards > 1
        if detects_sharding and world_size == 1:
            self.detector = ShardingDetector(self.workers, len(members))
            self.detector.load(saved.get("verdicts", []))
        fetcher = IterableFetcher(
            *common,
            states=saved.get("datasets", {}) if is_stateful(config.dataset) and self.keeps_datasets else None,
            counts_steps=bool(options["steps_per_epoch"]),
            batch_size=options["batch_size"] or 1,
            drop_last=options["drop_last"],
            replayable=config.seeded or all(map(is_stateful, members)),
            world_size=world_size,
            detects_sharding=detects_sharding,
            compared=config.sharding in ("auto", "all") and self.workers > 1,
            detector=self.detector,
            begin_epoch=config.begin_epoch,
        )
        return fetcher, FetcherSpec(None, fetcher.replayable)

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
        method = (
            config.method
            or multiprocessing.get_start_method(allow_none=True)
            or multiprocessing.get_all_start_methods()[0]
        )
        worker_main = WorkerMain(self.workers, base_seed, rank, world_size, config.method, self._mailbox, self._stacks)
        worker_config = WorkerConfig(
            config.dataset if self.fetcher or method == "fork" else None, self.fetcher, config.init, config.prepare
        )
        if method == "fork":
            worker_main.fork_with(worker_config)
        else:
            from ringfeed._loader import spawn

            options["exec"] = starting.enter_context(spawn.command(worker_main, worker_config, spec))
            flush_std_streams()
        return worker_main

    def _stack_of(self, error: Error) -> str | None:
        assert self.loader is not None
        workers = stats_of(self.loader).worker_stats
        if (
            self._stacks is None
            or error.worker is None
            or error.worker >= len(workers)
            or not workers[error.worker].pid
        ):
            return None
        start = size = self._stacks.size()
        with contextlib.suppress(ProcessLookupError):
            os.kill(workers[error.worker].pid, STACK_SIGNAL)
        for _ in range(25):
            time.sleep(0.02)
            if size > start and size == self._stacks.size():
                break
            size = self._stacks.size()
        return self._stacks.read(start).decode(errors="replace").rstrip() or None

    def explain(self, error: Error) -> BaseException:
        """The exception behind an error of the library's."""
        if self.loader is None:
            return error
        if isinstance(error, TimeoutError):
            stack = self._stack_of(error)
            error.args = (
                f"DataLoader timed out: {error}" + (f"\nThe worker's Python stack:\n{stack}" if stack else ""),
            )
            return error
        envelope = self.take_made() if self.fetcher and self.fetcher.local else self.loader.failure()
        if isinstance(envelope, Envelope) and envelope.failure:
            return exception_of(envelope.failure)
        self.reusable = False
        return self._mailbox.find(error) or error

    def take_made(self, padding: bool = False) -> Any:
        """What a fetcher in this process has made. Padding repeats the first batch, as the loop first got it."""
        assert self.fetcher is not None
        made, self.fetcher.made = self.fetcher.made, None
        is_batch = made.has_batch if isinstance(made, Envelope) else made is not None
        if is_batch and self.config.options["steps_per_epoch"] and not self._padding:
            self._padding.append(copy.deepcopy(made))
        return copy.deepcopy(self._padding[0]) if padding and self._padding else made

    def is_reusable(self) -> bool:
        """The workers' turns would mean nothing in another epoch, so sharding detection must be complete."""
        return self.loader is not None and self.reusable and (not self.detector or self.detector.is_complete())

    def close(self) -> None:
        if self.detector and os.getpid() == self._pid:
            self.detector.stop()
        if self.loader is not None and (os.getpid() != self._pid or self.loader.close()):
            self.loader = self.fetcher = self._stacks = None
            self._mailbox = current.mailbox
            forks.release_ended()

    def __del__(self) -> None:
        self.close()


def exception_of(failure: Failure | BaseException) -> BaseException:
    return failure.exception() if isinstance(failure, Failure) else failure
