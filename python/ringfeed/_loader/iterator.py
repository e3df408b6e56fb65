"""What `iter(loader)` gives."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self

from ringfeed._errors import StateError
from ringfeed._loader.epoch import Epoch
from ringfeed._loader.progress import Progress
from ringfeed._loader.worker_pool import AGAIN, END, WorkerPool

if TYPE_CHECKING:
    from ringfeed._loader.pin_memory import PinMemoryThread


class Owner(Protocol):
    """What an iterator needs of the loader that made it."""

    _progress: Progress

    def __len__(self) -> int: ...
    def _enter(self, batches: "Batches", epoch: Epoch) -> Epoch: ...


class Batches:
    """The batches of one epoch. Dropping it stops its workers, unless they are persistent."""

    def __init__(self, loader: Owner) -> None:
        self._loader, self._progress = loader, loader._progress
        self._epoch: Epoch | None = None  # None once it is closed
        self._pool: WorkerPool | None = None  # None too while it is suspended
        self._pin_thread: PinMemoryThread | None = None
        self._wake: Callable[[], object] | None = None  # ends a task's wait

    def _attach(self, epoch: Epoch) -> None:
        self._epoch, self._pool, config = epoch, epoch.pool, epoch.pool.config
        if config.pin and epoch.pool.workers:
            from ringfeed._loader.pin_memory import PinMemoryThread

            self._pin_thread = PinMemoryThread(epoch)

    def _suspend(self) -> None:
        """Lets go of the pool. If it is asked for another batch, it goes on from its state with a new one."""
        self._release(self._epoch)

    def _release(self, epoch: Epoch | None) -> None:
        pool, self._pool = self._pool, None
        if pool is None or epoch is None:
            return
        if self._wake:
            with contextlib.suppress(RuntimeError):  # its event loop has closed
                self._wake()
        if self._pin_thread:
            self._pin_thread.close()
            self._pin_thread = None
        try:
            epoch.held_origins = epoch.origins()
            epoch.held_at = epoch.state()
        finally:
            if pool is not self._progress.pool:
                pool.close()

    def _catch_up(self) -> None:
        """Passes over the steps that skip() has asked for, as far as this epoch goes."""
        epoch, progress = self._epoch, self._progress
        assert epoch is not None
        epoch.touched = True
        origins, tally = epoch.origins(), epoch.tally()
        try:
            while progress.to_skip and not epoch.finished:
                progress.to_skip -= (self._pin_thread or epoch).skip(progress.to_skip)
        finally:
            epoch.held_origins = origins
            epoch.count_from(tally)
        if epoch.finished:
            self.close()

    def _take(self, block: bool) -> Any:
        epoch = self._epoch
        if epoch is None:
            return END
        config = epoch.pool.config
        if not self._pool and config.source and not config.source.replayable:
            raise StateError("a later iterator has taken over the workers, and the data can be read only once")
        if config.has_moved and config.has_moved():
            self._suspend()
        if not (self._pool and epoch.touched and epoch is self._progress.loop):
            epoch = self._loader._enter(self, epoch)
        if self._progress.to_skip:
            self._catch_up()
            if epoch.finished:
                return END
        if self._pin_thread:
            batch = self._pin_thread.take(block)
        else:
            batch = epoch.take(block)
            if config.pin and batch is not END:
                batch = config.pin(batch)
        if batch is END:
            self.close()
        return batch

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        batch = self._take(True)
        if batch is END:
            raise StopIteration
        return batch

    def __len__(self) -> int:
        return len(self._loader)

    def __aiter__(self) -> Self:
        return self

    async def _await_news(self) -> None:
        import asyncio

        assert self._pool is not None and self._pool.loader is not None
        if self._pin_thread and self._pin_thread.held:
            await asyncio.wait([asyncio.wrap_future(self._pin_thread.held)])
            return
        # A copy of the descriptor, since closing the loader must not pull it from under the event loop.
        loop, ready, fd = asyncio.get_running_loop(), asyncio.Event(), os.dup(self._pool.loader.fileno())
        self._wake = lambda: loop.call_soon_threadsafe(ready.set)
        try:
            loop.add_reader(fd, ready.set)
            await ready.wait()
        finally:
            self._wake = None
            loop.remove_reader(fd)
            os.close(fd)

    async def __anext__(self) -> Any:
        while (batch := self._take(False)) is AGAIN:
            await self._await_news()
        if batch is END:
            raise StopAsyncIteration
        return batch

    def __reduce__(self) -> Any:
        raise TypeError("an iterator cannot be pickled; save the loader's state_dict()")

    def close(self) -> None:
        """Ends the iteration now. The loader's state stays where it was."""
        epoch, self._epoch = self._epoch, None
        self._release(epoch)
        if epoch:
            epoch.is_open = False
            self._progress.note_close(epoch)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # by then the workers have been stopped, and modules may be gone
            self.close()
