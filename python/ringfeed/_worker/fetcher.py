"""Making a batch from a Python dataset, in a worker or in the caller."""

import itertools
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import WorkerError
from ringfeed._worker import batch_memory, pickling, seeds
from ringfeed._worker.failure import Failure

OK, END, FAILED = 0, 1, -7  # as in rf_status


def is_stateful(thing: object) -> bool:
    return callable(getattr(thing, "state_dict", None)) and callable(getattr(thing, "load_state_dict", None))


def next_items(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    """islice() would call the iterator's __iter__, which some lack and others use to start again."""
    return map(next, itertools.repeat(iterator, count))


class LostStateError(WorkerError):
    """A worker has died, and its copy of a stateful dataset with it."""


@dataclass
class Envelope:
    """Sent in place of a batch that has something to go with it, or in place of none."""

    batch: Any = None
    has_batch: bool = False
    failure: Failure | BaseException | None = None
    warnings: list[str] = field(default_factory=list)
    digest: bytes | None = None  # of a worker's first batch
    state: tuple[int, Any] | None = None  # a worker's index, and its dataset's state


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    local: bool  # it runs in the caller, and leaves what it makes in `made`
    key: int | None  # for seeding each batch
    states: dict[int, bytes] | None  # of each worker's dataset, to begin with; None if none is to be kept

    def __post_init__(self) -> None:
        self.made: Any = None
        self.worker = 0
        self._pickler: pickling.BatchPickler | None = None

    def start(self, worker: int, replaces: bool) -> None:
        self.worker = worker
        if self.states and worker in self.states:
            self.dataset.load_state_dict(pickle.loads(self.states[worker]))

    def state(self) -> tuple[int, bytes]:
        return self.worker, pickle.dumps(self.dataset.state_dict(), 4)

    def assemble(self, samples: Any) -> Any:
        if self.local:
            return self.collate(samples)
        batch_memory.collating = threading.get_ident()
        try:
            return self.collate(samples)
        finally:
            batch_memory.collating = None

    def send(self, made: object) -> bytes | None:
        if self.local:
            self.made = made
            return None
        if self._pickler is None:
            self._pickler = pickling.BatchPickler()
        return self._pickler.dumps(made)

    def send_failure(self, exception: BaseException) -> bytes | None:
        if isinstance(exception, StopIteration):  # raised in the loop, it would pass for the end of the epoch
            cause, exception = exception, RuntimeError("the dataset or collate_fn raised StopIteration")
            exception.__cause__ = cause
        return self.send(Envelope(failure=exception if self.local else Failure.of(exception, self.worker)))


@dataclass
class MapFetcher(Fetcher):
    def start(self, worker: int, replaces: bool) -> None:
        if replaces and self.states is not None and self.key is not None:
            raise LostStateError(f"worker {worker} keeps dying, and its dataset's state with it")
        super().start(worker, replaces)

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

    def run(self, indices: list[int] | bytes, draw: int) -> tuple[bytes | None, int]:
        try:
            if self.key is not None:
                seeds.seed_all(draw ^ self.key)
            batch = self.assemble(self._get(indices))
            if self.states is not None:
                batch = Envelope(batch, True, state=self.state())
            return self.send(batch), OK
        except BaseException as exception:
            return self.send_failure(exception), FAILED


class FetcherSpec(NamedTuple):
    """What the library must know of a fetcher. An iterable one has no length."""

    length: int | None
    replayable: bool


def make_handle(run: Callable[..., Any], local: bool, spec: FetcherSpec) -> _core.Handle:
    if spec.length is None:
        return _core.from_iterable(run, local, spec.replayable)
    return _core.from_map(run, local, spec.length)
