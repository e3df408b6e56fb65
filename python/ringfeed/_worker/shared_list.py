"""A list that workers read without copying it."""

import array
import mmap
import os
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, overload

from ringfeed._compat.multiprocessing import is_spawning
from ringfeed._worker.shared_memory import MemoryFile

T = TypeVar("T")

_TEXT, _PICKLE = b"t", b"p"


def _encode(item: object) -> bytes:
    if type(item) is str:
        return _TEXT + item.encode(errors="surrogatepass")
    return _PICKLE + pickle.dumps(item, pickle.HIGHEST_PROTOCOL)


class SharedList(Sequence[T]):
    """A read-only list of paths, labels or any other objects that can be pickled.

    Reading an ordinary list changes its items' reference counts, so each worker ends up with a copy of every page. This
    one keeps its items as bytes in shared memory, and makes a new object at each access.
    """

    def __init__(self, items: Iterable[T], /) -> None:
        file = MemoryFile()
        offsets = array.array("q", [0])
        with open(os.dup(file.fd), "wb") as out:
            for item in items:
                offsets.append(offsets[-1] + out.write(_encode(item)))
            out.write(bytes(-offsets[-1] % offsets.itemsize))
            out.write(offsets)
        self.__setstate__((file, len(offsets) - 1))

    def __setstate__(self, state: tuple[MemoryFile, int]) -> None:
        self._file, self._length = state
        self._bytes = self._file.map(mmap.ACCESS_READ)
        self._offsets = self._bytes[-8 * (self._length + 1) :].cast("q")

    def __reduce__(self) -> tuple[Any, ...]:
        if not is_spawning():
            return type(self), (list(self),)
        return object.__new__, (type(self),), (self._file, self._length)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        try:
            at = range(self._length)[index]
        except IndexError:
            raise IndexError(f"index {index} is outside a list of {self._length} items") from None
        if isinstance(at, range):
            return [self[i] for i in at]
        stored = self._bytes[self._offsets[at] : self._offsets[at + 1]]
        return str(stored[1:], "utf-8", "surrogatepass") if stored[0] == _TEXT[0] else pickle.loads(stored[1:])

    def __repr__(self) -> str:
        return f"<SharedList of {self._length} items>"
