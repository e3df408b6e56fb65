"""Takes files out of the page cache, or brings them in. No other file is touched."""

import ctypes
import mmap
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

LIBC = ctypes.CDLL(None, use_errno=True)
MOST_CHECKED = 500


def resident_pages(path: Path) -> np.ndarray:
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
    if LIBC.mincore(ctypes.c_void_p(mapped.ctypes.data), ctypes.c_size_t(mapped.size), pages.ctypes) != 0:
        raise OSError(ctypes.get_errno(), "mincore", path)
    return pages & 1


def resident_share(paths: Sequence[Path]) -> float:
    """Of many files, an even sample is looked at."""
    return float(np.concatenate([resident_pages(path) for path in paths[:: len(paths) // MOST_CHECKED + 1]]).mean())


def drop(paths: Sequence[Path]) -> None:
    """A page stays while it is being read or is mapped, as it may be just after a trial."""
    for _ in range(20):
        for path in paths:
            fd = os.open(path, os.O_RDONLY)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(fd)
        if resident_share(paths) < 0.001:
            return
        time.sleep(0.1)
    sys.exit(f"{paths[0]}: its pages stay in memory; give --data a folder on a disk")


def fill(paths: Sequence[Path]) -> None:
    buffer = bytearray(1 << 20)
    if len(paths) > 1:  # so that the reads overlap
        for path in paths:
            fd = os.open(path, os.O_RDONLY)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_WILLNEED)
            os.close(fd)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
