"""The shared memory of the batch that a worker is making, for collation to write into and pickles to refer to."""

import math
import pickle
import threading
from typing import Any

import numpy as np
import numpy.typing as npt

from ringfeed import _core

# The thread that is inside a worker's collate_fn, if one is.
collating: int | None = None


def lend(size: int) -> _core.Span | None:
    """Memory in the batch that is being made, if collation should write there."""
    return _core.lend(size) if size >= _core.LEAST_SHARED and collating == threading.get_ident() else None


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    return np.ndarray(shape, dtype, None if dtype.hasobject else lend(math.prod(shape) * dtype.itemsize))


def buffer_at(address: int, size: int, owner: object) -> Any:
    """The memory, for a pickle. It comes out writable."""
    buffer = _core.buffer_at(address, size, owner)
    return buffer if size < _core.LEAST_SHARED else pickle.PickleBuffer(buffer)
