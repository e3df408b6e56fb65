"""One pass over the data: taking its batches from a worker pool, and knowing how far it has come."""

import contextlib
import json
import weakref
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import Error
from ringfeed._loader.sampling import Sampling
from ringfeed._loader.state import make_state
from ringfeed._loader.stats import Stats, stats_of
from ringfeed._loader.worker_pool import WorkerPool, exception_of
from ringfeed._worker import seeds
from ringfeed._worker.fetcher import Envelope
from ringfeed._worker.iterable_fetcher import members_of

END, AGAIN = object(), object()

_SINGLE = (
    "{} does not divide its data among the workers, so one of them reads it all, and no sample comes twice. To use "
    "them all, shard in its __iter__: `for item in ringfeed.shard(self.items)`. A random stream or a shared queue "
    'wants sharding="replicate", which runs it in every worker as torch does; sharding="single" silences this warning'
)
_IDENTICAL = (
    "the workers' first batches are identical, so {} probably gives every sample once for each worker. If so, shard in "
    'its __iter__ with ringfeed.shard(), or pass sharding="single"'
)


class Place(NamedTuple):
    """The parts of a state that the next batch changes."""

    text: str | None  # the library's state, if it has one
    batches: int
    datasets: dict[int, bytes]


class Epoch:
    """It outlives its iterator and its worker pool, for the sake of `state_dict()`."""

    def __init__(self, pool: WorkerPool, number: int, sampling: Sampling | None, saved: dict[str, Any]) -> None:
        self.number = number
        self.batches: int = saved.get("batches", 0) if saved.get("loader") else 0
        self.to_discard: int = saved.get("batches", 0) - self.batches  # the library could not save its place
        self.real_size = 0
        self.touched = self.finished = False
        self.sampling = sampling
        self.held_at: Place | None = None  # where the loop is, while a batch has been taken for it ahead of time
        self._last_state: dict[str, Any] | None = None  # once the pool has gone
        self.datasets: dict[int, bytes] = dict(saved.get("datasets", {}))
        self.keeps_datasets = pool.keeps_datasets
        self.stream: str | None = None  # the library's latest known state, if a later epoch is to go on from it
        self._stats = Stats()
        self._skipped: list[Error] = []
        self._pool = weakref.ref(pool)
        self._digests: set[bytes] = set()
        self._watches_detector = pool.detector is not None

    def _watch_detector(self, pool: WorkerPool) -> None:
        assert pool.detector is not None
        self._watches_detector = not pool.detector.is_complete()
        for index, member in enumerate(members_of(pool.config.dataset)):
            if (detection := pool.detector.get(index)) and detection.single:
                pool.warn(_SINGLE.format(type(member).__name__))

    def _read_envelope(self, pool: WorkerPool, envelope: Envelope) -> None:
        if envelope.failure is not None:
            raise exception_of(envelope.failure)
        for text in envelope.warnings:
            pool.warn(text)
        if envelope.digest in self._digests:
            pool.warn(_IDENTICAL.format(type(pool.config.dataset).__name__))
        if envelope.digest:
            self._digests.add(envelope.digest)
        if envelope.state:
            self.datasets = self.datasets | dict([envelope.state])  # a place may refer to the old one

    def _unpack(self, pool: WorkerPool, batch: _core.Batch) -> Any:
        """AGAIN if it holds nothing for the loop."""
        config, columns = pool.config, pool.columns
        if columns is None:
            made = batch.unpickle() if pool.workers else pool.take_made(padding=not batch.real_size)
            if self._watches_detector:
                self._watch_detector(pool)
            if type(made) is not Envelope:
                return made
            self._read_envelope(pool, made)
            return made.batch if made.has_batch else AGAIN
        if config.batched:
            return columns.batch(batch) if config.collate is None else config.collate(columns.samples(batch))
        if not batch.size:
            return AGAIN
        return columns.samples(batch)[0] if config.collate is None else config.collate(columns.samples(batch)[0])

    def _next(self, pool: WorkerPool, block: bool) -> Any:
        if pool.loader is None:
            return None
        try:
            if not pool.shares_generators:
                return pool.loader.next(block)
            with seeds.preserved():
                return pool.loader.next(block)
        except Error as error:
            exception = pool.explain(error)
        try:
            raise exception
        finally:
            del exception  # or the traceback would keep the workers until the next collection

    def take(self, pool: WorkerPool, block: bool) -> Any:
        """The next batch, END, or AGAIN if none is ready and `block` is false."""
        self.touched = True
        while not self.finished:
            batch = self._next(pool, block)
            if batch is False:
                return AGAIN
            if batch is None:
                self.finished = True
                if self._watches_detector:
                    self._watch_detector(pool)
            elif (made := self._unpack(pool, batch)) is not AGAIN:
                self.batches += 1
                self.real_size = batch.real_size
                if self.sampling and not pool.config.options["unordered"]:
                    self.sampling.forget_before(self.batches - 1)
                if self.batches > self.to_discard:
                    return made
        return END

    def _open_loader(self) -> _core.Loader | None:
        pool = self._pool()
        return pool.loader if pool else None

    def place(self, pool: WorkerPool) -> Place | None:
        """None once the epoch has ended."""
        if self.finished or pool.loader is None:
            return None
        try:
            text = pool.loader.save()
        except RuntimeError:
            text = None
        return Place(text, self.batches, self.datasets)

    def state(self, pool: WorkerPool | None = None) -> dict[str, Any] | None:
        """None once the epoch has ended."""
        pool = pool or self._pool()
        if self._last_state or pool is None or (place := self.held_at or self.place(pool)) is None:
            return self._last_state
        text, batches, datasets = place
        state = make_state(self.number, pool.seed)
        state |= {"batches": max(batches, self.to_discard), "loader": text}
        if self.sampling:
            parsed: Any = json.loads(text) if text else {"position": batches}
            state["sampler"] = self.sampling.save(min(map(int, [parsed["position"], *parsed.get("missing", [])])))
        if self.sampling and not text:  # the resume discards batches from the sampler's place on
            state["batches"] -= state["sampler"]["position"]
            state["sampler"] = state["sampler"] | {"position": 0}
        if pool.config.source is None and pool.config.iterable:
            state |= {"workers": pool.workers, "verdicts": pool.detector.save() if pool.detector else []}
        return state | {"datasets": datasets} if datasets else state

    def note_stream(self, pool: WorkerPool | None = None) -> None:
        pool = pool or self._pool()
        if pool and pool.loader and pool.config.carries_stream:
            with contextlib.suppress(RuntimeError):  # another thread is in it, and an earlier state serves too
                self.stream = pool.loader.save()

    def stats(self) -> Stats:
        loader = self._open_loader()
        return stats_of(loader) if loader else self._stats

    def skipped(self) -> list[Error]:
        loader = self._open_loader()
        taken, self._skipped = self._skipped + (list(iter(loader.skipped, None)) if loader else []), []
        return taken

    def part_from(self, pool: WorkerPool) -> None:
        """Keeps what can be asked for later, since the pool is about to close."""
        if pool.loader is None:
            return
        self._last_state = self.state(pool)
        self.note_stream(pool)
        self._stats = stats_of(pool.loader)
        self._skipped += iter(pool.loader.skipped, None)
