"""The start methods "spawn" and "forkserver": a process that is no fork of the caller becomes the supervisor.

Under "spawn" it is a new interpreter, and each worker imports the main module for itself, as a spawned process would.
Under "forkserver" it is a child of multiprocessing's fork server, with all that was preloaded there, and it imports the
main module for the workers. Either way each worker unpickles the dataset. Only a native source with a Python transform
is unpickled in the supervisor, which needs the source before there is any worker.
"""

import contextlib
import fcntl
import io
import multiprocessing
import os
import pickle
import select
import signal
import socket
import sys
from collections.abc import Iterator
from typing import Any

from ringfeed import _core
from ringfeed._compat import relay
from ringfeed._compat.multiprocessing_spawn import (
    Launch,
    ServerLaunch,
    adopt_resource_tracker,
    has_fork_server,
    interpreter_command,
    preparation_data,
    prepare_process,
    resource_tracker_fd,
)
from ringfeed._errors import TimeoutError
from ringfeed._sources.source import Source
from ringfeed._worker.fetcher import FetcherSpec, make_handle
from ringfeed._worker.main import WorkerConfig, WorkerMain, prepare_to_fork
from ringfeed._worker.shared_memory import MemoryFile


@contextlib.contextmanager
def command(
    worker_main: WorkerMain, worker_config: WorkerConfig, spec: Source | FetcherSpec, timeout: float
) -> Iterator[list[bytes]]:
    """The supervisor's command, good until the block ends."""
    parts = (preparation_data(), worker_main, isinstance(spec, Source)), spec, worker_config
    with contextlib.ExitStack() as cleanup:
        words = None
        if (worker_main.method or multiprocessing.get_start_method()) == "forkserver" and has_fork_server():
            words = _ask_fork_server(parts, cleanup, timeout)
        yield [os.fsencode(word) for word in interpreter_command() + (words or _new_interpreter(parts, cleanup))]


def _write_orders(launch: Launch, parts: tuple[Any, ...]) -> MemoryFile:
    orders = MemoryFile()
    with open(os.dup(orders.fd), "wb") as out:
        for part in parts:
            launch.dump(part, out)
    return orders


def _new_interpreter(parts: tuple[Any, ...], cleanup: contextlib.ExitStack) -> list[str]:
    launch = Launch(cleanup)
    orders = _write_orders(launch, parts)
    program = f"import sys; sys.path[:] = {preparation_data()['sys_path']!r}; import {__name__} as s; s.spawned_main()"
    return ["-c", program, *(str(launch.duplicate_for_child(fd)) for fd in (orders.fd, resource_tracker_fd()))]


def _ask_fork_server(parts: tuple[Any, ...], cleanup: contextlib.ExitStack, timeout: float) -> list[str] | None:
    """Returns the relay's command once the supervisor is ready for it, or None if the server cannot take the job."""
    launch = ServerLaunch(cleanup)
    orders = _write_orders(launch, parts)
    if launch.is_too_large():
        return None
    handled = [number for number in signal.valid_signals() if callable(signal.getsignal(number))]
    link, far_end = map(cleanup.enter_context, socket.socketpair())
    link.setblocking(True)  # whatever the default timeout is
    with far_end:
        status, lifeline = launch.start(forked_main, [orders.fd, far_end.fileno()], handled, dict(os.environ))

    # The imports are awaited here, since Ctrl-C would not end the library's wait.
    watched = select.poll()
    watched.register(link, select.POLLIN)
    if not watched.poll(timeout * 1000 or None):
        raise TimeoutError(f"DataLoader timed out after {timeout} seconds: the fork server is still importing modules")
    with contextlib.suppress(ConnectionError):  # the relay reports a death
        link.recv(1)
    kept = [str(Launch(cleanup).duplicate_for_child(fd)) for fd in (link.fileno(), status, lifeline)]
    return ["-S", "-P", relay.__file__, *kept[:2]]


class _Supervisor:
    def __init__(self, fd: int) -> None:
        with open(fd, "rb") as orders:
            orders.seek(0)
            self._orders = io.BytesIO(orders.read())
        self._preparation, self._worker_main, self._native = pickle.load(self._orders)
        self._worker_main.load_config = self._unpack
        self._fetcher: Any = None
        self._failure: BaseException | None = None

    def import_main(self) -> None:
        """A failure is for the workers to report."""
        preparation, self._preparation = self._preparation, {}
        try:
            prepare_process(preparation)
        except BaseException as failure:
            if self._native:
                raise
            self._failure = failure

    def _unpack(self) -> WorkerConfig:
        self.import_main()
        if self._failure:
            raise self._failure
        worker_config: WorkerConfig = pickle.load(self._orders)
        self._orders.close()
        self._fetcher = worker_config.fetcher
        return worker_config

    def _source(self) -> _core.Handle:
        if self._native:
            self.import_main()
        spec = self._spec = pickle.load(self._orders)  # a handle does not keep its transforms alive
        if isinstance(spec, Source):
            return spec._handle
        return make_handle(lambda *arguments: self._fetcher.run(*arguments), False, spec)

    def run(self) -> None:
        handle = self._source()
        prepare_to_fork()
        _core.supervise(handle, self._worker_main)
        os._exit(0)


def spawned_main() -> None:
    orders, tracker = map(int, sys.argv[1:])
    adopt_resource_tracker(tracker)
    _Supervisor(orders).run()


def _die_with(lifeline: int) -> None:
    """Has the kernel kill this process when the pipe's other end closes."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        os.read(lifeline, 1)
        os._exit(0)  # it has closed already


def forked_main(lifeline: int, orders: int, link_fd: int, handled: list[int], environment: dict[str, str]) -> None:
    """First becomes like a program that the library has started."""
    signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    os.setpgid(0, 0)
    _die_with(lifeline)
    multiprocessing.current_process().name = "ringfeed"
    os.environ.clear()
    os.environ.update(environment)
    link = socket.socket(fileno=link_fd)
    link.setblocking(True)
    os.register_at_fork(after_in_child=link.close)  # its closing tells the relay of this process's end

    supervisor = _Supervisor(orders)
    supervisor.import_main()
    link.send(b".")
    _, fds, _, _ = socket.recv_fds(link, 1, 3)
    if fds:  # or else the caller has given up
        os.environ["RINGFEED_SUPERVISOR"] = " ".join(map(str, fds))
        supervisor.run()
