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
from typing import Any

from ringfeed import _core
from ringfeed._compat.multiprocessing import flush_std_streams
from ringfeed._compat.multiprocessing_spawn import (
    Launch,
    adopt_resource_tracker,
    interpreter_command,
    preparation_data,
    prepare_process,
    resource_tracker_fd,
)
from ringfeed._sources.source import Source
from ringfeed._worker.fetcher import FetcherSpec, make_handle
from ringfeed._worker.main import WorkerConfig, WorkerMain
from ringfeed._worker.shared_memory import MemoryFile


@contextlib.contextmanager
def command(worker_main: WorkerMain, worker_config: WorkerConfig, spec: Source | FetcherSpec) -> Iterator[list[bytes]]:
    """The supervisor's command, good until the block ends."""
    with contextlib.ExitStack() as cleanup:
        launch, orders = Launch(cleanup), MemoryFile()
        tracker = launch.duplicate_for_child(resource_tracker_fd())
        preparation = preparation_data()
        with open(os.dup(orders.fd), "wb") as out:
            for part in (tracker, preparation, worker_main, isinstance(spec, Source)), spec, worker_config:
                launch.dump(part, out)
        program = f"import sys; sys.path[:] = {preparation['sys_path']!r}; import ringfeed._loader.spawn as s; s.main()"
        words = [*interpreter_command(), "-c", program, str(launch.duplicate_for_child(orders.fd))]
        yield [os.fsencode(word) for word in words]


class _Supervisor:
    def __init__(self, fd: int) -> None:
        with open(fd, "rb") as orders:
            orders.seek(0)
            self._orders = io.BytesIO(orders.read())
        tracker, self._preparation, self.worker_main, self._native = pickle.load(self._orders)
        adopt_resource_tracker(tracker)
        self.worker_main.load_config = self._unpack
        self._fetcher: Any = None

    def _import_main(self) -> None:
        preparation, self._preparation = self._preparation, {}
        prepare_process(preparation)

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
    flush_std_streams()
    _core.supervise(handle, supervisor.worker_main)
    os._exit(0)
