"""Making a batch from a Python dataset, in a worker or in the caller."""

import itertools
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._worker import batch_memory, current, pickling, seeds
from ringfeed._worker.carrier import Carrier
from ringfeed._worker.failure import Failure
from ringfeed._worker.report import Report

OK, END, TURN_PASSES, FAILED = 0, 1, 2, -7  # as in rf_status


def next_items(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    """islice() would call the iterator's __iter__, which some lack and others use to start again."""
    return map(next, itertools.repeat(iterator, count))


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
        pass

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

    def run(self, indices: list[int] | bytes, draw: int, carried: bytes | None) -> tuple[bytes | None, int, Any]:
        try:
            if carried is not None and self.carrier:
                self.carrier.restore(0 if self.local else current.index, carried)
            if self.key is not None:
                seeds.seed_all(draw ^ self.key)
            return self.send(self.assemble(self._get(indices))), OK, self.carrier and self.carrier.carry()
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
