"""Making a batch from a Python dataset, in a worker or in the caller."""

import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._worker import batch_memory, current, pickling, seeds
from ringfeed._worker.carrier import Carrier
from ringfeed._worker.failure import Failure
from ringfeed._worker.report import Report

OK, END, TURN_PASSES, FAILED = 0, 1, 2, -7  # as in rf_status


@dataclass
class Envelope:
    """Sent in place of a batch that has something to go with it, or that has failed."""

    batch: Any = None
    failure: Failure | BaseException | None = None
    report: Report | None = None


def _copy_for_padding(batch: object) -> bytes:
    try:
        return pickle.dumps(batch, 5)
    except Exception as error:
        return pickle.dumps(
            Envelope(failure=ArgumentError(f"padding repeats a batch, which must be picklable: {error}"))
        )


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    local: bool  # it runs in the caller, and leaves what it makes in `made`
    key: int | None  # for seeding each batch
    pads: bool  # the library may repeat a batch, to keep ranks in step
    carrier: Carrier | None

    def __post_init__(self) -> None:
        self.made: Any = None
        self._pickler: pickling.BatchPickler | None = None

    def start(self, worker: int, replaces: bool) -> None:
        if replaces and self.carrier:
            self.carrier.overrides = True

    def load(self, carried: bytes) -> None:
        """Puts the dataset in the state that the library carries."""
        raise NotImplementedError

    def wrap_init(self, init: Callable[[int], None] | None) -> Callable[[int], None] | None:
        """What a worker runs in place of the worker_init_fn."""
        return init

    def assemble(self, samples: Any) -> Any:
        if self.local:
            return self.collate(samples)
        batch_memory.collating = threading.get_ident()
        try:
            return self.collate(samples)
        finally:
            batch_memory.collating = None

    def send(self, made: object, may_repeat: bool = False) -> bytes | None:
        if self.local:
            self.made = made
            return _copy_for_padding(made) if may_repeat and self.pads else None
        if self._pickler is None:
            self._pickler = pickling.BatchPickler()
        return self._pickler.dumps(made)

    def send_failure(self, exception: BaseException) -> bytes | None:
        if isinstance(exception, StopIteration):  # raised in the loop, it would pass for the end of the epoch
            cause, exception = exception, RuntimeError("the dataset or collate_fn raised StopIteration")
            exception.__cause__ = cause
        return self.send(Envelope(failure=exception if self.local else Failure.of(exception, current.index)))


@dataclass
class MapFetcher(Fetcher):
    _first = b""  # the state that this copy of the dataset began with

    def _get(self, indices: Any) -> Any:
        if type(indices) is bytes:
            indices = pickle.loads(indices)
        elif not self.batched:
            indices = indices[0]
        dataset = self.dataset
        if not self.batched:
            return dataset[indices]
        if get_many := getattr(dataset, "__getitems__", None):
            return get_many(indices)
        return [dataset[index] for index in indices]

    def load(self, carried: bytes) -> None:
        assert self.carrier is not None
        self.carrier.load(*pickle.loads(carried))

    def _restore(self, carrier: Carrier, carried: bytes) -> None:
        """A copy that has changed, though none of its batches was delivered, goes back to how it began."""
        state, told = pickle.loads(carried) if carried else (b"" if carrier.known else self._first, carrier.stored_told)
        carrier.restore(0 if self.local else current.index, state, told)
        self._first = self._first or carrier.known or b""

    def _carry(self) -> bytes | None:
        return pickle.dumps((state, self.carrier.told), 4) if self.carrier and (state := self.carrier.carry()) else None

    def run(self, indices: list[int] | bytes, draw: int, carried: bytes | None) -> tuple[bytes | None, int, Any]:
        try:
            if carried is not None and self.carrier:
                self._restore(self.carrier, carried)
            if self.key is not None:
                seeds.seed_all(draw ^ self.key)
            return self.send(self.assemble(self._get(indices))), OK, self._carry()
        except BaseException as exception:
            return self.send_failure(exception), FAILED, None


class FetcherSpec(NamedTuple):
    """What the library must know of a fetcher. An iterable one has no length."""

    length: int | None
    replayable: bool
    carries: bool


def make_handle(run: Callable[..., Any], local: bool, spec: FetcherSpec) -> _core.Handle:
    if spec.length is None:
        return _core.from_iterable(run, local, spec.replayable, spec.carries)
    return _core.from_map(run, local, spec.length, spec.carries)
