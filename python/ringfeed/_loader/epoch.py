"""One pass over the data: taking its batches from a crew, and knowing how far it has come."""

import json
import weakref
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import Error, warn
from ringfeed._loader.sampling import Sampling
from ringfeed._loader.state import make_state
from ringfeed._loader.stats import Stats, stats_of
from ringfeed._loader.worker_pool import Crew, exception_of
from ringfeed._worker import seeds
from ringfeed._worker.fetcher import Note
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
    """It outlives its iterator and its crew, for the sake of `state_dict()`."""

    def __init__(
        self, crew: Crew, number: int, sampling: Sampling | None, saved: dict[str, Any], warned: set[str]
    ) -> None:
        self.number = number
        self.batches: int = saved.get("batches", 0) if saved.get("loader") else 0
        self.to_discard: int = saved.get("batches", 0) - self.batches  # the library could not save its place
        self.real_size = 0
        self.touched = self.finished = False
        self.sampling = sampling
        self.held_at: Place | None = None  # where the loop is, while a batch has been taken for it ahead of time
        self._last_state: dict[str, Any] | None = None  # once the crew has gone
        self.datasets: dict[int, bytes] = dict(saved.get("datasets", {}))
        self.keeps_datasets = crew.keeps_datasets
        self._stats = Stats()
        self._skipped: list[Error] = []
        self._crew = weakref.ref(crew)
        self._warned = warned
        self._digests: set[bytes] = set()
        self._watches_verdicts = crew.verdicts is not None

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn(text)

    def _watch_verdicts(self, crew: Crew) -> None:
        assert crew.verdicts is not None
        self._watches_verdicts = not crew.verdicts.are_complete()
        for index, member in enumerate(members_of(crew.plan.dataset)):
            if (verdict := crew.verdicts.get(index)) and verdict.single:
                self._warn(_SINGLE.format(type(member).__name__))

    def _read_note(self, crew: Crew, note: Note) -> None:
        if note.failure is not None:
            raise exception_of(note.failure)
        for text in note.warnings:
            self._warn(text)
        if note.digest in self._digests:
            self._warn(_IDENTICAL.format(type(crew.plan.dataset).__name__))
        if note.digest:
            self._digests.add(note.digest)
        if note.state:
            self.datasets = self.datasets | dict([note.state])  # a place may refer to the old one

    def _unpack(self, crew: Crew, batch: _core.Batch) -> Any:
        """AGAIN if it holds nothing for the loop."""
        plan, columns = crew.plan, crew.columns
        if columns is None:
            made = batch.parcel() if crew.workers else crew.take_made(padding=not batch.real_size)
            if self._watches_verdicts:
                self._watch_verdicts(crew)
            if type(made) is not Note:
                return made
            self._read_note(crew, made)
            return made.batch if made.has_batch else AGAIN
        if plan.batched:
            return columns.batch(batch) if plan.collate is None else plan.collate(columns.samples(batch))
        if not batch.size:
            return AGAIN
        return columns.samples(batch)[0] if plan.collate is None else plan.collate(columns.samples(batch)[0])

    def _next(self, crew: Crew, block: bool) -> Any:
        if crew.loader is None:
            return None
        try:
            if not crew.shares_generators:
                return crew.loader.next(block)
            with seeds.preserved():
                return crew.loader.next(block)
        except Error as error:
            exception = crew.explain(error)
        try:
            raise exception
        finally:
            del exception  # or the traceback would keep the workers until the next collection

    def take(self, crew: Crew, block: bool) -> Any:
        """The next batch, END, or AGAIN if none is ready and `block` is false."""
        self.touched = True
        while not self.finished:
            batch = self._next(crew, block)
            if batch is False:
                return AGAIN
            if batch is None:
                self.finished = True
                if self._watches_verdicts:
                    self._watch_verdicts(crew)
            elif (made := self._unpack(crew, batch)) is not AGAIN:
                self.batches += 1
                self.real_size = batch.real_size
                if self.sampling and not crew.plan.options["unordered"]:
                    self.sampling.forget_before(self.batches - 1)
                if self.batches > self.to_discard:
                    return made
        return END

    def _open_loader(self) -> _core.Loader | None:
        crew = self._crew()
        return crew.loader if crew else None

    def place(self, crew: Crew) -> Place | None:
        """None once the epoch has ended."""
        if self.finished or crew.loader is None:
            return None
        try:
            text = crew.loader.save()
        except RuntimeError:
            text = None
        return Place(text, self.batches, self.datasets)

    def state(self, crew: Crew | None = None) -> dict[str, Any] | None:
        """None once the epoch has ended."""
        crew = crew or self._crew()
        if self._last_state or crew is None or (place := self.held_at or self.place(crew)) is None:
            return self._last_state
        text, batches, datasets = place
        state = make_state(self.number, crew.seed)
        state |= {"batches": max(batches, self.to_discard), "loader": text}
        if self.sampling:
            parsed: Any = json.loads(text) if text else {"position": batches}
            state["sampler"] = self.sampling.save(min(map(int, [parsed["position"], *parsed.get("missing", [])])))
        if self.sampling and not text:  # the resume discards batches from the sampler's place on
            state["batches"] -= state["sampler"]["position"]
            state["sampler"] = state["sampler"] | {"position": 0}
        if crew.plan.source is None and crew.plan.iterable:
            state |= {"workers": crew.workers, "verdicts": crew.verdicts.save() if crew.verdicts else []}
        return state | {"datasets": datasets} if datasets else state

    def stats(self) -> Stats:
        loader = self._open_loader()
        return stats_of(loader) if loader else self._stats

    def skipped(self) -> list[Error]:
        loader = self._open_loader()
        taken, self._skipped = self._skipped + (list(iter(loader.skipped, None)) if loader else []), []
        return taken

    def part_from(self, crew: Crew) -> None:
        """Keeps what can be asked for later, since the crew is about to close."""
        if crew.loader is None:
            return
        self._last_state = self.state(crew)
        self._stats = stats_of(crew.loader)
        self._skipped += iter(crew.loader.skipped, None)
