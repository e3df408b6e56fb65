"""The start methods "spawn" and "forkserver": a new interpreter becomes the supervisor, and forks the workers.

Each worker imports the main module and unpickles the dataset for itself, as a spawned process would. Only a native
source with a Python transform is unpickled in the supervisor, which needs the source before there is any worker.
"""

import contextlib
import io
import os
import pickle
import sys
from collections.abc import Iterator
from multiprocessing import context, process, reduction, resource_tracker, spawn, util
from typing import Any

from ringfeed import _core
from ringfeed._sources.source import Source
from ringfeed._worker.fetcher import FetcherSpec, make_handle
from ringfeed._worker.main import WorkerConfig, WorkerMain
from ringfeed._worker.shared_memory import MemoryFile


class _Inherited:
    def __init__(self, fd: int) -> None:
        self.fd = fd

    def detach(self) -> int:
        os.set_inheritable(self.fd, False)
        return self.fd


class _Launch:
    """Stands for multiprocessing's Popen while objects are pickled, to collect the descriptors that they need."""

    DupFd = _Inherited

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup

    def duplicate_for_child(self, fd: int) -> int:
        copy = os.dup(fd)
        self._cleanup.callback(os.close, copy)
        os.set_inheritable(copy, True)
        return copy


@contextlib.contextmanager
def command(worker_main: WorkerMain, worker_config: WorkerConfig, spec: Source | FetcherSpec) -> Iterator[list[bytes]]:
    """The supervisor's command, good until the block ends."""
    with contextlib.ExitStack() as cleanup:
        launch, orders = _Launch(cleanup), MemoryFile()
        tracker = launch.duplicate_for_child(resource_tracker.getfd() or 0)
        preparation = spawn.get_preparation_data("ringfeed")
        del preparation["name"]
        context.set_spawning_popen(launch)
        try:
            with open(os.dup(orders.fd), "wb") as out:
                for part in (tracker, preparation, worker_main, isinstance(spec, Source)), spec, worker_config:
                    reduction.dump(part, out, pickle.HIGHEST_PROTOCOL)
        finally:
            context.set_spawning_popen(None)
        program = f"import sys; sys.path[:] = {preparation['sys_path']!r}; import ringfeed._loader.spawn as s; s.main()"
        flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
        words = [spawn.get_executable(), *flags, "-c", program, str(launch.duplicate_for_child(orders.fd))]
        yield [os.fsencode(word) for word in words]


class _Supervisor:
    def __init__(self, fd: int) -> None:
        with open(fd, "rb") as orders:
            orders.seek(0)
            self._orders = io.BytesIO(orders.read())
        tracker, self._preparation, self.worker_main, self._native = pickle.load(self._orders)
        resource_tracker._resource_tracker._fd = tracker  # type: ignore[attr-defined]
        self.worker_main.load_config = self._unpack
        self._fetcher: Any = None

    def _import_main(self) -> None:
        """While it is being imported, the main module may start no process of its own."""
        current: Any = process.current_process()
        current._inheriting = True
        try:
            spawn.prepare(self._preparation)
        finally:
            self._preparation = {}
            del current._inheriting

    def _unpack(self) -> WorkerConfig:
        self._import_main()
        worker_config: WorkerConfig = pickle.load(self._orders)
        self._orders.close()
        self._fetcher = worker_config.fetcher
        return worker_config

    def source(self) -> _core.Handle:
        if self._native:
            self._import_main()
        spec = self._spec = pickle.load(self._orders)  # a handle does not keep its transforms alive
        if isinstance(spec, Source):
            return spec._handle
        return make_handle(lambda *arguments: self._fetcher.run(*arguments), False, spec)


def main() -> None:
    supervisor = _Supervisor(int(sys.argv[1]))
    handle = supervisor.source()
    util._flush_std_streams()  # type: ignore[attr-defined]
    _core.supervise(handle, supervisor.worker_main)
    os._exit(0)
