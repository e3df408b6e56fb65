"""Files in memory that the workers share with the caller, however they were started."""

import fcntl
import mmap
import os
import weakref
from typing import Any, Self

from ringfeed import _core
from ringfeed._compat.multiprocessing import inheritable, is_spawning
from ringfeed._errors import ArgumentError


class MemoryFile:
    """It has no name, so nothing is left behind. It can be pickled only for a process that is being started."""

    def __init__(self, size: int = 0) -> None:
        self._adopt(_core.memory_file())
        os.ftruncate(self.fd, size)

    def _adopt(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd).atexit = False  # type: ignore[misc]

    def __getstate__(self) -> Any:
        if not is_spawning():
            raise ArgumentError("shared memory can be pickled only for a process that is being started")
        return inheritable(self.fd)

    def __setstate__(self, state: Any) -> None:
        self._adopt(state.detach())

    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def read(self, start: int = 0) -> bytes:
        return os.pread(self.fd, self.size() - start, start)

    def map(self, access: int = mmap.ACCESS_WRITE) -> memoryview:
        return memoryview(mmap.mmap(self.fd, 0, access=access))

    @classmethod
    def log(cls) -> Self:
        """One to which any process may append."""
        made = cls()
        fcntl.fcntl(made.fd, fcntl.F_SETFL, os.O_APPEND)
        return made


class Words:
    """Shared 64-bit numbers, all zero at first. Each should have one writer."""

    def __init__(self, count: int) -> None:
        self.__setstate__(MemoryFile(8 * count))

    def __getstate__(self) -> MemoryFile:
        return self._file

    def __setstate__(self, file: MemoryFile) -> None:
        self._file = file
        self.at = file.map().cast("q")
