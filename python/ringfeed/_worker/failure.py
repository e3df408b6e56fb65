"""An exception on its way from a worker to the training loop."""

import collections
import contextlib
import io
import os
import pickle
import traceback
from dataclasses import dataclass

from ringfeed._errors import Error, WorkerError
from ringfeed._worker.shared_memory import MemoryFile

MOST_POSTED_BYTES = 16 << 20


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
    """For exceptions that no batch can carry. The library reports a summary, by which the rest is found here."""

    def __init__(self, shared: bool) -> None:
        self._file = MemoryFile.log() if shared else None
        self._raised: collections.deque[BaseException] = collections.deque(maxlen=4)

    def post(self, exception: BaseException, worker: int) -> str:
        if self._file is None:
            self._raised.append(exception)
        elif self._file.size() < MOST_POSTED_BYTES:
            os.write(self._file.fd, pickle.dumps(Failure.of(exception, worker)))
        return summary_of(exception)

    def find(self, error: Error) -> BaseException | None:
        if self._file is None:
            return next((found for found in reversed(self._raised) if summary_of(found) in str(error)), None)
        posted = io.BytesIO(self._file.read())
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                failure: Failure = pickle.load(posted)
                if failure.summary in str(error):
                    return failure.exception()
        return None
