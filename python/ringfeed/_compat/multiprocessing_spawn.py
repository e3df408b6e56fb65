"""multiprocessing's internals for starting a new interpreter. Only the start methods that do so import this."""

import contextlib
import os
import pickle
from collections.abc import Callable
from multiprocessing import context, forkserver, process, reduction, resource_tracker, spawn, util
from typing import IO, Any, NamedTuple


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


class _Passed(int):
    def detach(self) -> int:
        fds: Any = forkserver.get_inherited_fds()
        return _Inherited(fds[self]).detach()


class _Process(NamedTuple):
    """The fork server's child unpickles this, and starts it as it would a Process."""

    main: Callable[..., None]
    fds: list[_Passed]
    arguments: tuple[Any, ...]

    def _bootstrap(self, parent_sentinel: int) -> int:
        self.main(parent_sentinel, *(fd.detach() for fd in self.fds), *self.arguments)
        return 0


def has_fork_server() -> bool:
    """Starts it if need be. A fork of the process that started it cannot use it."""
    try:
        forkserver.ensure_running()
    except ChildProcessError:
        return False
    return True


class ServerLaunch(Launch):
    """For a child of multiprocessing's fork server, which is sent its descriptors and has them under other numbers."""

    DupFd: Any = _Passed

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        super().__init__(cleanup)
        self._fds: list[int] = []

    def duplicate_for_child(self, fd: int) -> int:
        self._fds.append(os.dup(fd))
        self._cleanup.callback(os.close, self._fds[-1])
        return len(self._fds) - 1

    def is_too_large(self) -> bool:
        """A message takes 253 descriptors, and a few are still to come."""
        return len(self._fds) > 240

    def start(self, main: Callable[..., None], fds: list[int], *arguments: Any) -> tuple[int, int]:
        """The child calls `main(lifeline, *fds, *arguments)`, where the first is the read end of a pipe.

        Returns a pipe on which its pid and then its exit code come, as 64-bit numbers, and the lifeline's write end.
        """
        called = _Process(main, [_Passed(len(self._fds) + n) for n in range(len(fds))], arguments)
        status, lifeline = forkserver.connect_to_new_process(self._fds + fds)
        self._cleanup.callback(os.close, status)
        self._cleanup.callback(os.close, lifeline)
        with open(lifeline, "wb", closefd=False) as out:
            out.write(pickle.dumps({"sys_path": preparation_data()["sys_path"]}) + pickle.dumps(called))
        return status, lifeline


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
