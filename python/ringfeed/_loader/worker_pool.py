"""One loader of the library's, with its workers and all that Python keeps beside it."""

import atexit
import contextlib
import copy
import multiprocessing
import os
import time
import weakref
from multiprocessing import util
from typing import Any

from ringfeed import _core
from ringfeed._errors import Error, TimeoutError
from ringfeed._loader import forks
from ringfeed._loader.config import Plan
from ringfeed._loader.sampling import Slot
from ringfeed._loader.stats import stats_of
from ringfeed._sources.source import Source
from ringfeed._weak import weakly
from ringfeed._worker import current, seeds
from ringfeed._worker.failure import Failure, Mailbox
from ringfeed._worker.fetcher import MapJob, Note, Shape, is_stateful, make_handle
from ringfeed._worker.iterable_fetcher import StreamJob, members_of
from ringfeed._worker.main import STACK_SIGNAL, Life, Outfit
from ringfeed._worker.sharding_detection import Verdicts
from ringfeed._worker.shared_memory import MemoryFile

_open: "weakref.WeakSet[Crew]" = weakref.WeakSet()


@atexit.register  # after multiprocessing's, so it runs first, while the workers' managers and queues still answer
def _close_all() -> None:
    for crew in list(_open):
        crew.close()


class Crew:
    """`seed` is the library's, and `base_seed` that of the workers' generators."""

    def __init__(self, plan: Plan, seed: int, base_seed: int, epoch: int, saved: dict[str, Any], slot: Slot) -> None:
        self.loader: _core.Loader | None = None
        self.plan = plan
        self.slot = slot
        self.seed = seed
        self.workers: int = saved.get("workers", plan.workers)
        self.verdicts: Verdicts | None = None
        self.job: MapJob | StreamJob | None = None
        self.reusable = plan.persistent and self.workers == plan.workers
        self.is_one_short = False  # of the batches that torch would have given its workers by now
        self.keeps_datasets = plan.persistent or not self.workers  # from one epoch to the next
        self._padding: list[Any] = []
        self._pid = os.getpid()
        self._mailbox = current.mailbox
        self._stacks: MemoryFile | None = None

        options = plan.options | {"seed": seed, "epoch": epoch, "workers": self.workers, "resume": saved.get("loader")}
        options["epochs"] = None if plan.persistent else epoch + 1
        shape: Source | Shape
        if plan.source is None:
            self.job, shape = self._make_job(options, saved)
            handle = make_handle(weakly(self.job.run), not self.workers, shape)
            if not self.workers:
                self.job.start(0, replaces=False)
        else:
            shape, handle = plan.source, plan.source._handle
        self.columns = None if plan.source is None else plan.source._columns(plan.convert)
        runs_python = plan.source is None or plan.source._runs_python

        # With no workers, seeding for a batch would disturb the generators that the training loop draws from.
        self.shares_generators = not self.workers and (
            plan.seeded if plan.source is None else plan.source._has_transform
        )
        with contextlib.ExitStack() as starting:
            life = None
            if self.workers and (runs_python or plan.init):
                life = self._make_life(options, base_seed, shape, starting)
            self.loader = _core.open_loader(handle, options, weakly(slot.draw) if plan.order else None, life)
        _open.add(self)

    def _make_job(self, options: dict[str, Any], saved: dict[str, Any]) -> tuple[MapJob | StreamJob, Shape]:
        plan, local = self.plan, not self.workers
        assert plan.collate is not None
        common = (
            plan.dataset,
            plan.collate,
            plan.batched,
            local,
            seeds.derive(self.seed, plan.salt) if plan.seeded else None,
        )
        if not plan.iterable:
            keeps_state = is_stateful(plan.dataset)
            mapper = MapJob(*common, states=saved.get("datasets", {}) if keeps_state else None)
            options["round_robin"] = options.get("round_robin") or (keeps_state and self.workers > 0)
            return mapper, Shape(0 if plan.order else len(plan.dataset), replayable=True)

        members, world_size = members_of(plan.dataset), options["world_size"]
        options["shards"] = shards = max(self.workers, 1) * world_size
        judged = plan.sharding == "auto" and shards > 1
        if judged and world_size == 1:
            self.verdicts = Verdicts(self.workers, len(members))
            self.verdicts.load(saved.get("verdicts", []))
        job = StreamJob(
            *common,
            states=saved.get("datasets", {}) if is_stateful(plan.dataset) and self.keeps_datasets else None,
            counts_steps=bool(options["steps_per_epoch"]),
            batch_size=options["batch_size"] or 1,
            drop_last=options["drop_last"],
            replayable=plan.seeded or all(map(is_stateful, members)),
            world_size=world_size,
            judged=judged,
            compared=plan.sharding in ("auto", "all") and self.workers > 1,
            verdicts=self.verdicts,
            begin_epoch=plan.begin_epoch,
        )
        return job, Shape(None, job.replayable)

    def _make_life(
        self,
        options: dict[str, Any],
        base_seed: int,
        shape: Source | Shape,
        starting: contextlib.ExitStack,
    ) -> Life:
        plan = self.plan
        self._mailbox = Mailbox(shared=True)
        self._stacks = MemoryFile.log() if options["timeout"] else None
        rank, world_size = (options["rank"], options["world_size"]) if plan.iterable else (0, 1)
        method = (
            plan.method
            or multiprocessing.get_start_method(allow_none=True)
            or multiprocessing.get_all_start_methods()[0]
        )
        life = Life(self.workers, base_seed, rank, world_size, plan.method, self._mailbox, self._stacks)
        outfit = Outfit(plan.dataset if self.job or method == "fork" else None, self.job, plan.init, plan.prepare)
        if method == "fork":
            life.fork_with(outfit)
        else:
            from ringfeed._loader import spawn

            options["exec"] = starting.enter_context(spawn.command(life, outfit, shape))
            util._flush_std_streams()  # type: ignore[attr-defined]
        return life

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
            cause = str(error).replace("use `exec`", 'pass multiprocessing_context="spawn"')
            error.args = (
                f"DataLoader timed out: {cause}" + (f"\nThe worker's Python stack:\n{stack}" if stack else ""),
            )
            return error
        note = self.take_made() if self.job and self.job.local else self.loader.failure()
        if isinstance(note, Note) and note.failure:
            return exception_of(note.failure)
        self.reusable = False
        return self._mailbox.find(error) or error

    def take_made(self, padding: bool = False) -> Any:
        """What a job in this process has made. Padding repeats the first batch, as it was before the loop had it."""
        assert self.job is not None
        made, self.job.made = self.job.made, None
        is_batch = made.has_batch if isinstance(made, Note) else made is not None
        if is_batch and self.plan.options["steps_per_epoch"] and not self._padding:
            self._padding.append(copy.deepcopy(made))
        return copy.deepcopy(self._padding[0]) if padding and self._padding else made

    def is_reusable(self) -> bool:
        """The workers' turns would mean nothing in another epoch, so all verdicts must be in."""
        return self.loader is not None and self.reusable and (not self.verdicts or self.verdicts.are_complete())

    def close(self) -> None:
        if self.verdicts and os.getpid() == self._pid:
            self.verdicts.stop()
        if self.loader is not None and (os.getpid() != self._pid or self.loader.close()):
            self.loader = self.job = self._stacks = None
            self._mailbox = current.mailbox
            forks.sweep()

    def __del__(self) -> None:
        self.close()


def exception_of(failure: Failure | BaseException) -> BaseException:
    return failure.exception() if isinstance(failure, Failure) else failure
