"""Makes forking cheap for a test process that has imported large libraries."""

import ctypes
from pathlib import Path

MADV_COLLAPSE = 25


def collapse_heap():
    """Moves the private memory to huge pages, which a fork shares whole. Where Linux refuses, only time is lost."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, mode, _, _, _, *name = line.split()
        if mode == "rw-p" and name in ([], ["[heap]"]):
            start, end = (int(address, 16) for address in addresses.split("-"))
            madvise(start, end - start, MADV_COLLAPSE)
