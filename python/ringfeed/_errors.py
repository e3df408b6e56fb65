"""The exceptions and the warning that ringfeed itself raises. A dataset's own exceptions keep their types."""

import builtins
import enum
import errno
import itertools
import sys
import traceback
import warnings


class Reason(enum.IntEnum):
    """rf_reason."""

    NONE = 0
    CALLBACK = 1
    OTHER_RANKS = 2
    FORKED_THREADS = 3
    NOT_REPLAYABLE = 4
    UNALIGNED_ZIP = 5


class Error(Exception):
    """Any failure that the library reports. `worker` and `sample` say where it happened, if that is known."""

    worker: int | None = None
    sample: int | None = None
    _reason: int = Reason.NONE
    _payload: int = 0


class ArgumentError(Error, ValueError):
    """A bad option or argument."""


class MemoryError(Error, builtins.MemoryError):
    """No memory or address space is left for a batch."""


class ResourceError(Error, OSError):
    """The kernel refused a descriptor, a process or the like."""


class FileError(Error, OSError):
    """A file could not be opened or read."""


class MissingFileError(FileError, FileNotFoundError):
    """No file has the name."""


class FormatError(Error, ValueError):
    """A file is damaged, cut short or not what it should be."""


class SampleError(FormatError):
    """One sample is bad and the rest can be read. `on_error="skip"` passes over these."""


class SourceError(Error, RuntimeError):
    """A source or a sampler failed for a reason of its own."""


class WorkerError(Error, RuntimeError):
    """A process died, and its work cannot be redone."""


class TimeoutError(Error, builtins.TimeoutError, RuntimeError):
    """`timeout` passed. The caller may go on waiting."""


class StateError(Error, ValueError):
    """A saved state is damaged, or belongs to other data or options."""


class UnsupportedError(Error, RuntimeError):
    """The source or the build cannot do this."""


class LoaderWarning(UserWarning):
    """The batches may not be what the caller expects."""


def warn(text: str) -> None:
    """Gives a LoaderWarning, at the line of the caller's that led to it."""
    frames = traceback.walk_stack(sys._getframe())
    inside = (frame.f_globals.get("__name__", "").partition(".")[0] == "ringfeed" for frame, _ in frames)
    warnings.warn(text, LoaderWarning, stacklevel=1 + len(list(itertools.takewhile(bool, inside))))


def warn_once(given: set[str], text: str) -> None:
    """Warns unless `given` has the text, and adds it."""
    if text not in given:
        given.add(text)
        warn(text)


# In the order of rf_status, from -1 down.
_BY_STATUS = (
    ArgumentError,
    MemoryError,
    ResourceError,
    FileError,
    FormatError,
    SampleError,
    SourceError,
    WorkerError,
    TimeoutError,
    StateError,
    UnsupportedError,
)


# These take the place of C's words, which are the message's last `payload` bytes.
_ENDINGS: dict[int, str] = {
    Reason.OTHER_RANKS: "ringfeed.merge_states()",
    Reason.FORKED_THREADS: 'pass multiprocessing_context="spawn"',
    Reason.NOT_REPLAYABLE: "the data can be read only once; for a Python iterable, pass `seed=` to make it replayable",
    Reason.UNALIGNED_ZIP: (
        'ringfeed.zip(image=images, mask=masks).augment(recipe, images="image", masks=["mask"]). '
        'For several views of one image, use images.augment(views={"a": recipe, "b": recipe}). '
        'Where the sources should differ, use zipped.augment(recipe, images="a").augment(recipe, images="b")'
    ),
}


def from_status(status: int, text: bytes, worker: int, sample: int, os_error: int, reason: int, payload: int) -> Error:
    """The exception for an rf_error. The extension calls this."""
    kind = _BY_STATUS[-status - 1] if 0 < -status <= len(_BY_STATUS) else Error
    if reason in _ENDINGS and payload:
        text = text[:-payload] + _ENDINGS[reason].encode()
    message = text.decode(errors="backslashreplace")
    error = MissingFileError(message) if kind is FileError and os_error == errno.ENOENT else kind(message)
    if isinstance(error, OSError):
        error.errno = os_error or None
    error.worker = worker if worker >= 0 else None
    error.sample = sample if sample >= 0 else None
    error._reason, error._payload = reason, payload
    return error
