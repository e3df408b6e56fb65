"""Keeping batches intact for the processes that were forked while they were held.

Such a child refers to the same shared memory, and its references cannot be counted here. So the batches are held until
the child and its descendants have ended, which a pipe that they inherit tells.
"""

import contextlib
import os
import select
import threading

from ringfeed import _core

_held: dict[int, list[_core.Batch]] = {}  # by the read end of each fork's pipe
_forking = threading.local()


def release_ended() -> None:
    """Lets go of what was held for processes that have ended."""
    watched = select.poll()
    for fd in list(_held):
        watched.register(fd, select.POLLHUP)
    for fd, _ in watched.poll(0):
        if _held.pop(fd, None) is not None:
            os.close(fd)


def _before() -> None:
    release_ended()
    _forking.write_end = None
    if batches := _core.live_batches():
        with contextlib.suppress(OSError):  # with no descriptor to spare, the fork has worse to come
            read_end, _forking.write_end = os.pipe()
            _forking.entry = read_end, batches


def _in_parent() -> None:
    if _forking.write_end is not None:
        _held[_forking.entry[0]] = _forking.entry[1]
        del _forking.entry
        os.close(_forking.write_end)


def _in_child() -> None:
    _core.disown_batches()
    if _forking.write_end is not None:
        os.close(_forking.entry[0])
        del _forking.entry
    while _held:
        os.close(_held.popitem()[0])


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
