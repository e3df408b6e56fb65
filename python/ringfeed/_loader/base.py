"""What the two front ends share: epochs, saved states and counters."""

import contextlib
import copy
import functools
import json
import os
import secrets
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ringfeed import _core
from ringfeed._errors import ArgumentError, Error, StateError, warn
from ringfeed._loader import carried
from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.epoch import Epoch
from ringfeed._loader.iterator import Batches
from ringfeed._loader.ranks import ranks_of
from ringfeed._loader.sampling import Order, Sampling, Slot
from ringfeed._loader.state import checked, make_state
from ringfeed._loader.stats import Stats
from ringfeed._loader.worker_pool import WorkerPool
from ringfeed._sources.source import Source
from ringfeed._worker import seeds


@dataclass
class Progress:
    """All of a loader that changes as it runs. A copy of a loader, or a fork of its process, starts a new one."""

    pid: int = field(default_factory=os.getpid)
    epoch: Epoch | None = None  # the latest to have begun
    chosen: int | None = None  # the number of the next, if it is not the one after that
    saved: dict[str, Any] | None = None  # a state to resume from
    resumed: dict[str, Any] | None = None  # the one that the latest epoch began from
    loaded: dict[str, Any] | None = None  # one loaded since then, even if set_epoch() has gone past it
    told: int | None = None  # the epoch that set_epoch() has given the dataset
    drawn_seed: int | None = None
    pool: WorkerPool | None = None  # if it is persistent
    iterator: "weakref.ref[Batches] | None" = None
    warned: set[str] = field(default_factory=set)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {"chosen": self.upcoming(), "saved": self.saved, "drawn_seed": self.drawn_seed}
        return Progress, (), kept | {"loaded": {"stream": self.stream()}}

    def stream(self) -> str | None:
        """The library's latest state, from which a native stream goes on into another epoch."""
        if self.loaded is not None:
            return self.loaded.get("loader") or self.loaded.get("stream")
        return self.epoch.stream if self.epoch else None

    def upcoming(self) -> int:
        if self.chosen is not None:
            return self.chosen
        return self.epoch.number + 1 if self.epoch else 0


class LoaderBase:
    dataset: Any
    seed: int | None
    _progress: Progress

    def _make_config(self) -> LoaderConfig:
        raise NotImplementedError

    def _order(self) -> Order | None:
        raise NotImplementedError

    def _draw_seed(self) -> int:
        return secrets.randbits(62)

    def _draw_seeds(self, config: LoaderConfig, epoch: int, sampling: Sampling | None, fresh: bool) -> tuple[int, int]:
        """The library's seed and the workers'. `fresh` is false when persistent workers go on to another epoch."""
        progress = self._progress
        if self.seed is None and progress.drawn_seed is None:
            progress.drawn_seed = self._draw_seed()
        seed = int(progress.drawn_seed or 0 if self.seed is None else self.seed)
        return seed, seeds.derive(seed, "workers", epoch, config.options["rank"], config.salt)

    def _callers_epoch(self, resumed: bool) -> int | None:
        """The epoch that the loop is starting, if that can be seen as it asks for its first batch."""
        return None

    def _own_progress(self) -> Progress:
        if self._progress.pid != os.getpid():
            self._progress = copy.copy(self._progress)
        return self._progress

    def _sampling(self, config: LoaderConfig, epoch: int, saved: dict[str, Any]) -> Sampling | None:
        if config.order is None:
            return None
        salt = 0 if config.order.is_distributed() else config.salt
        key = None if self.seed is None else seeds.derive(int(self.seed), "sampler", epoch, salt)
        return Sampling(config.order, config.source is not None, key, saved.get("sampler"))

    def _begin(self, batches: Batches) -> None:
        progress = self._progress
        number, saved, latest = progress.upcoming(), progress.saved or {}, progress.epoch
        pool = progress.pool
        if latest:
            latest.note_stream()
        if pool and (saved or not pool.is_reusable() or (latest and latest.number == number)):
            self.close()
            pool = None
        if pool and latest and pool.is_one_short:
            with contextlib.suppress(Exception):
                latest.take(pool, True)
        config = pool.config if pool else self._make_config()
        sampling = self._sampling(config, number, saved)
        seed, base_seed = self._draw_seeds(config, number, sampling, fresh=pool is None)
        slot = pool.slot if pool else Slot()
        if sampling:
            slot.sampling = sampling
        if pool is None:
            seed = int(saved["seed"]) if saved.get("loader") else seed
            arguments = config, seed, base_seed, number, _fitted(saved, config), slot, progress.warned
            stream = progress.stream() if config.carries_stream and not saved.get("loader") else None
            pool = carried.open_from(stream, number, functools.partial(WorkerPool, *arguments))
        epoch = Epoch(pool, number, sampling, saved)
        if latest and not saved and epoch.keeps_datasets:
            epoch.datasets = latest.datasets
        progress.epoch, progress.chosen, progress.pool = epoch, None, pool if config.persistent else None
        progress.resumed, progress.saved, progress.loaded = progress.saved, None, None
        batches._begin(pool, epoch)
        assert pool.loader is not None
        pool.loader.set_epoch(number)
        epoch.note_stream()
        if sampling and config.lead and config.pin:
            sampling.draw_ahead(epoch.batches + config.lead)

    def _iterate(self) -> Batches:
        progress = self._own_progress()
        if progress.epoch and not progress.epoch.touched and progress.chosen is None and progress.resumed:
            progress.saved = progress.loaded = progress.resumed  # no batch has used it up
            progress.chosen = progress.epoch.number
        batches = progress.iterator() if progress.iterator and progress.pool else None
        if batches is None:
            batches = Batches(self)
        batches.close()
        progress.iterator = weakref.ref(batches)
        self._begin(batches)
        return batches

    def _confirm_epoch(self, batches: Batches, epoch: Epoch) -> None:
        """Before an iterator's first batch. The loop may have moved to another epoch since the iterator was made."""
        progress, resumed = self._progress, epoch.batches + epoch.to_discard > 0
        if epoch is not progress.epoch:
            return
        wanted = self._callers_epoch(resumed)
        if resumed and wanted is None and (order := self._order()):
            saved = (progress.resumed or {}).get("sampler")
            wanted = epoch.number + 1 if saved and saved["epoch"] not in (None, order.epoch()) else None
        if wanted is not None and (resumed or wanted != epoch.number):
            batches.close()
            progress.chosen = wanted
            self._begin(batches)

    def _reopen(self, batches: Batches, epoch: Epoch) -> bool:
        """Goes on from the same place with a new worker pool, which only the latest iteration can."""
        progress, state = self._progress, epoch.state()
        if epoch is not progress.epoch or state is None:
            return False
        coming = progress.saved, progress.loaded, progress.chosen
        progress.saved, progress.chosen = state, epoch.number
        batches.close()
        with seeds.preserved():
            self._begin(batches)
        assert progress.epoch is not None
        progress.saved, progress.loaded, progress.chosen = coming
        progress.epoch.touched = True
        return True

    def __aiter__(self) -> Batches:
        return self._iterate()

    def __len__(self) -> int:
        raise NotImplementedError

    def _steps(self, draws: int, per_step: int, drop_last: bool) -> int:
        """This rank's batches, if `draws` are dealt out `per_step` to each rank."""
        span = per_step * ranks_of(self)[1]
        return draws // span if drop_last else -(-draws // span)

    def _native_steps(self, source: Source) -> int:
        options = self._make_config().options
        known = source.length is not None or options["steps_per_epoch"]
        steps = _core.open_loader(source._handle, options | {"seed": self.seed}, None, None).length() if known else None
        if steps is None:
            raise TypeError(
                "the number of batches is not known; set `steps_per_epoch`, or if the source is only files, open a "
                "snapshot of them"
            )
        return steps

    @property
    def epoch(self) -> int:
        """The epoch in progress, or else the one that the next iteration gives."""
        progress = self._own_progress()
        running = progress.epoch and not progress.epoch.finished and progress.chosen is None
        return progress.epoch.number if running and progress.epoch else progress.upcoming()

    @property
    def real_size(self) -> int:
        """How many leading rows of the latest batch are real. The rest repeat samples, to keep ranks in step."""
        return self._progress.epoch.real_size if self._progress.epoch else 0

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration give this epoch, and tells the sampler and the dataset, if they have `set_epoch`.

        Without this, each iteration gives the epoch after the last. A loaded state stays if it is of this epoch.
        """
        if not 0 <= epoch < 1 << 62:
            raise ArgumentError(f"there is no epoch {epoch}")
        progress, order = self._own_progress(), self._order()
        if progress.saved and progress.saved["epoch"] != epoch:
            if epoch < progress.saved["epoch"]:
                warn(
                    f"set_epoch({epoch}) discards the state that was loaded, which is of epoch "
                    f"{progress.saved['epoch']}, so data will come again; to resume, count epochs from `loader.epoch`"
                )
            progress.saved = None
        progress.chosen = int(epoch)
        if order and hasattr(order.innermost(), "set_epoch"):
            order.innermost().set_epoch(epoch)
        self._tell_dataset(int(epoch))

    def _tell_dataset(self, epoch: int | None) -> None:
        progress = self._progress
        if epoch is None or not hasattr(self.dataset, "set_epoch"):
            return
        self.dataset.set_epoch(epoch)
        if progress.pool and self.seed is not None and epoch != progress.told:
            progress.pool.reusable = False  # its workers have copies, which would differ from those of a resumed run
        progress.told = epoch

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch that was delivered, even if its iterator has been dropped."""
        progress, order = self._own_progress(), self._order()
        latest = progress.epoch
        state = progress.saved or (latest.state() if latest and progress.chosen is None else None)
        if state is None:
            state = make_state(progress.upcoming(), progress.drawn_seed if self.seed is None else int(self.seed))
            state |= {"sampler": order.save()} if order else {}
            state |= {"datasets": latest.datasets} if latest and latest.datasets and latest.keeps_datasets else {}
            if latest:
                latest.note_stream()
            state |= {"stream": progress.stream()} if progress.stream() else {}
        return copy.deepcopy(state) | ({} if progress.told is None else {"dataset_epoch": progress.told})

    def _take_state(self, state: dict[str, Any]) -> None:
        progress, order = self._progress, self._order()
        if self.seed is None and state.get("seed") is not None:
            progress.drawn_seed = int(state["seed"])
        if order and "sampler" in state:
            order.load(state["sampler"])
        self._tell_dataset(state.get("dataset_epoch"))
        progress.saved, progress.loaded, progress.chosen = state, state, state["epoch"]

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Has the next iteration go on from a saved place. Like a pickle, a state must come from someone you trust."""
        state, config = copy.deepcopy(checked(state_dict)), self._make_config()
        if self.seed is not None and state.get("seed") not in (None, str(int(self.seed))):
            raise StateError(f"the state was saved with seed={state['seed']}, but this loader has seed={self.seed}")
        if self.seed is None and state["batches"] and (config.source is None or config.order):
            warn(
                "the loader has no `seed`, so this resume may be inexact: the batches that were delivered are passed "
                "over, but a dataset's or a sampler's random numbers can differ from those of an unbroken run"
            )
        self._own_progress()
        self._take_state(state)

    def stats(self) -> Stats:
        """The counters and the diagnosis of the latest iteration's workers."""
        latest = self._own_progress().epoch
        return latest.stats() if latest else Stats()

    def skipped(self) -> list[Error]:
        """Takes the reports of the samples that on_error="skip" has passed over since the workers started."""
        latest = self._own_progress().epoch
        return latest.skipped() if latest else []

    def close(self) -> None:
        """Stops the workers now, persistent or not. The state stays, and another iteration starts new ones."""
        progress = self._own_progress()
        if (batches := progress.iterator() if progress.iterator else None) is not None:
            batches.close()
        pool, progress.pool = progress.pool, None
        if pool and progress.epoch:
            progress.epoch.part_from(pool)
            pool.close()


def _fitted(saved: dict[str, Any], config: LoaderConfig) -> dict[str, Any]:
    """A Python iterable was divided by the number of workers, so the rest of its epoch needs as many."""
    if "workers" not in saved or not saved.get("loader"):
        return saved
    shards, world_size = int(json.loads(saved["loader"])["shard_count"]), config.options["world_size"]
    if shards % world_size:
        raise StateError(f"the state has the dataset in {shards} shares, which {world_size} ranks cannot have equally")
    workers = shards // world_size
    if workers == max(config.workers, 1):
        return saved | {"workers": config.workers}
    warn(f"the state has the dataset in {workers} shares a rank, so as many workers finish its epoch")
    return saved | {"workers": workers}
