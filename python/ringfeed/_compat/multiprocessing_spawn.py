"""multiprocessing's internals for starting a new interpreter. Only the start methods that do so import this."""

import contextlib
import os
import pickle
from multiprocessing import context, process, reduction, resource_tracker, spawn, util
from typing import IO, Any


class _Inherited:
    def __init__(self, fd: int) -> None:
        self.fd = fd

    def detach(self) -> int:
        os.set_inheritable(self.fd, False)
        return self.fd


class Launch:
    """Stands for multiprocessing's Popen while objects are pickled, to collect the descriptors that they need."""

    DupFd = _Inherited

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup

    def duplicate_for_child(self, fd: int) -> int:
        copy = os.dup(fd)
        self._cleanup.callback(os.close, copy)
        os.set_inheritable(copy, True)
        return copy

    def dump(self, value: object, out: IO[bytes]) -> None:
        context.set_spawning_popen(self)
        try:
            reduction.dump(value, out, pickle.HIGHEST_PROTOCOL)
        finally:
            context.set_spawning_popen(None)


def interpreter_command() -> list[str]:
    """This interpreter, with the flags that it was started with."""
    return [spawn.get_executable(), *util._args_from_interpreter_flags()]  # type: ignore[attr-defined]


def resource_tracker_fd() -> int:
    return resource_tracker.getfd() or 0


def adopt_resource_tracker(fd: int) -> None:
    resource_tracker._resource_tracker._fd = fd  # type: ignore[attr-defined]


def preparation_data() -> dict[str, Any]:
    """What a new interpreter needs to resemble this one: the path, the arguments and the main module."""
    preparation = spawn.get_preparation_data("ringfeed")
    del preparation["name"]
    return preparation


def prepare_process(preparation: dict[str, Any]) -> None:
    """Imports the main module, which may start no process of its own meanwhile."""
    current: Any = process.current_process()
    current._inheriting = True
    try:
        spawn.prepare(preparation)
    finally:
        del current._inheriting
