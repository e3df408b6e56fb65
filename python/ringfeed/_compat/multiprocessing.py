"""multiprocessing's internals, which let a worker that the library has forked pass for one of its processes."""

import atexit
import os
import sys
from collections.abc import Callable
from multiprocessing import context, process, reduction, util
from typing import Any, NamedTuple


def flush_std_streams() -> None:
    util._flush_std_streams()  # type: ignore[attr-defined]


def registered_reducers() -> dict[type, Callable[[Any], Any]]:
    """How multiprocessing pickles what plain pickle cannot, such as a connection."""
    return reduction.ForkingPickler._extra_reducers  # type: ignore[attr-defined, no-any-return]


def is_spawning() -> bool:
    """Whether this thread is pickling objects for a process that is being started."""
    return context.get_spawning_popen() is not None


def inheritable(fd: int) -> Any:
    """A descriptor for such a pickle. The new process calls `detach()` on it."""
    return reduction.DupFd(fd)


class Parent(NamedTuple):
    """The process whose children the workers appear to be."""

    name: str
    pid: int
    identity: tuple[int, ...]
    first_number: int  # that of worker 0, as in "Process-3"


def reserve_process_numbers(count: int) -> Parent:
    """Takes the numbers that `count` children of this process would have, and at least one."""
    counter = process._process_counter  # type: ignore[attr-defined]
    first_number = next(counter)
    for _ in range(count - 1):
        next(counter)
    parent = process.current_process()
    return Parent(parent.name, os.getpid(), parent._identity, first_number)


class _Worker(process.BaseProcess):
    def __init__(self, target: Callable[[], None], parent: Parent, index: int, method: str | None) -> None:
        identity = (*parent.identity, parent.first_number + index)
        super().__init__(target=target, name=f"Process-{':'.join(map(str, identity))}", daemon=True)
        self._identity, self._parent_name, self._parent_pid = identity, parent.name, parent.pid
        self._start_method = method


def run_as_process(target: Callable[[], None], parent: Parent, index: int, method: str | None) -> None:
    """In a new fork, runs `target` with all that multiprocessing does before and after a child's own work."""
    if sys.version_info >= (3, 13):
        atexit._clear()
    sentinel, _ = os.pipe()  # never ready, since a worker does not outlive its parent
    _Worker(target, parent, index, method)._bootstrap(sentinel)  # type: ignore[attr-defined]
    util._exit_function()  # type: ignore[attr-defined]
    if sys.version_info >= (3, 13):
        atexit._run_exitfuncs()
    flush_std_streams()
