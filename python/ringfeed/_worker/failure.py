"""An exception on its way from a worker to the training loop."""

import collections
import contextlib
import itertools
import os
import pickle
import traceback
import zlib
from dataclasses import dataclass

from ringfeed import _core
from ringfeed._errors import Error, Reason, WorkerError
from ringfeed._worker.shared_memory import MemoryFile

_RING_BYTES = (1 << 32) // _core.MAX_WORKERS
_RING_SPACING = 16 * _RING_BYTES  # a ring's last record may run past its end
_KEPT_WHOLE = 4
_tickets = itertools.count(1)


def summary_of(exception: BaseException) -> str:
    """One line, short enough to survive within an rf_error."""
    try:
        text = f"{type(exception).__name__}: {exception}"
    except Exception:
        text = type(exception).__name__
    return ascii(text[:120])[1:-1][:300]


def _pickled(value: object) -> bytes | None:
    try:
        return pickle.dumps(value)
    except Exception:
        return None


@dataclass(frozen=True)
class Failure:
    """Its parts are pickled apart, since many exceptions cannot be pickled whole, or cannot be unpickled."""

    summary: str
    report: str
    whole: bytes | None
    kind: bytes | None
    args: bytes | None
    attributes: bytes | None

    @classmethod
    def of(cls, exception: BaseException, worker: int) -> "Failure":
        report = f"Raised in DataLoader worker {worker}:\n{''.join(traceback.format_exception(exception)).rstrip()}"

        # SystemExit would end the training script without a word.
        kinds = type(exception).__mro__ if isinstance(exception, Exception) else (WorkerError,)
        kind = next(filter(None, map(_pickled, kinds)))
        if not isinstance(exception, Exception):
            return cls(summary_of(exception), report, None, kind, None, None)
        return cls(
            summary_of(exception),
            report,
            _pickled(exception),
            kind,
            _pickled(exception.args),
            _pickled(vars(exception)),
        )

    def _rebuild(self) -> BaseException:
        exception: BaseException
        with contextlib.suppress(Exception):
            exception = pickle.loads(self.whole or b"")
            if summary_of(exception) == self.summary:  # a constructor that formats its message would do so again
                return exception
        with contextlib.suppress(Exception):
            kind = pickle.loads(self.kind or b"")
            exception = kind.__new__(kind)
            exception.args = pickle.loads(self.args) if self.args else (self.summary,)
            vars(exception).update(pickle.loads(self.attributes) if self.attributes else {})
            return exception
        return WorkerError(self.summary)

    def exception(self) -> BaseException:
        exception = self._rebuild()
        exception.add_note(self.report)
        return exception


class Mailbox:
    """For exceptions that no batch can carry. The library's error has a ticket, by which the exception is found here.

    Only the latest are kept, since those of skipped samples are never asked for.
    """

    def __init__(self, shared: bool) -> None:
        self.shared = shared  # as a worker's is
        self._file = MemoryFile() if shared else None
        self._raised: collections.deque[tuple[int, BaseException]] = collections.deque(maxlen=1024)

    def post(self, exception: BaseException, worker: int) -> tuple[str, int]:
        """Returns a summary and the ticket."""
        ticket = 0
        if self._file is None:
            ticket = next(_tickets)
            self._raised.append((ticket, exception))
            if len(self._raised) > _KEPT_WHOLE:  # a traceback's variables hold the whole sample
                traceback.clear_frames(self._raised[-1 - _KEPT_WHOLE][1].__traceback__)
        else:
            with contextlib.suppress(OSError):  # as under `ulimit -f`; the summary still arrives
                ticket = _append(self._file.fd, worker, pickle.dumps(Failure.of(exception, worker)))
        return summary_of(exception), ticket

    def find(self, error: Error) -> BaseException | None:
        if error._reason != Reason.CALLBACK:
            return None
        if self._file is None:
            return dict(self._raised).get(error._payload)
        record = _look_up(self._file.fd, error._payload)
        failure: Failure | None = pickle.loads(record) if record else None
        return failure.exception() if failure else None


# Each worker has a ring of records in a sparse file, after a word that says where the next goes. A record is its size
# and its bytes. A ticket holds the record's checksum, which shows if it has been overwritten, its worker and its place.


def _word_at(fd: int, offset: int) -> int:
    return int.from_bytes(os.pread(fd, 4, offset))


def _append(fd: int, worker: int, record: bytes) -> int:
    ring = worker * _RING_SPACING
    place = _word_at(fd, ring)
    if not 0 < place < _RING_BYTES:
        place = 4
    os.pwrite(fd, (place + 4 + len(record)).to_bytes(4), ring)
    os.pwrite(fd, len(record).to_bytes(4) + record, ring + place)
    return zlib.crc32(record) << 32 | (worker * _RING_BYTES + place)


def _look_up(fd: int, ticket: int) -> bytes | None:
    worker, place = divmod(ticket & 0xFFFFFFFF, _RING_BYTES)
    offset = worker * _RING_SPACING + place
    record = os.pread(fd, min(_word_at(fd, offset), _RING_SPACING), offset + 4)
    return record if zlib.crc32(record) == ticket >> 32 else None
