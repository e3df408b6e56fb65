"""What `iter(loader)` gives."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self

from ringfeed._errors import StateError, WorkerError
from ringfeed._loader.epoch import AGAIN, END, Epoch
from ringfeed._loader.worker_pool import WorkerPool
from ringfeed._worker.fetcher import LostStateError

if TYPE_CHECKING:
    from ringfeed._loader.pin_memory import PinMemoryThread

MOST_DEATHS = 3


class Owner(Protocol):
    """What an iterator needs of the loader that made it."""

    def __len__(self) -> int: ...
    def _confirm_epoch(self, batches: "Batches", epoch: Epoch) -> None: ...
    def _reopen(self, batches: "Batches", epoch: Epoch) -> bool: ...


class Batches:
    """The batches of one epoch. Dropping it stops its workers, unless they are persistent."""

    def __init__(self, loader: Owner) -> None:
        self._loader = loader
        self._pool: WorkerPool | None = None
        self._pin_thread: PinMemoryThread | None = None
        self._deaths: list[int] = []  # the batches at which the workers were started again
        self._wake: Callable[[], object] | None = None  # ends a task's wait

    def _begin(self, pool: WorkerPool, epoch: Epoch) -> None:
        self._pool, self._epoch = pool, epoch
        self._pin = pool.config.pin
        if pool.config.pin and pool.workers:
            from ringfeed._loader.pin_memory import PinMemoryThread

            self._pin_thread = PinMemoryThread(pool.config.pin, pool.config.init_pin_thread, epoch.batches)

    def _take(self, block: bool) -> Any:
        if self._pool is not None and not self._epoch.touched:
            self._loader._confirm_epoch(self, self._epoch)
        pool = self._pool
        if pool is None:
            return END
        if pool.config.has_moved and pool.config.has_moved():
            if not self._loader._reopen(self, self._epoch):
                raise StateError("the dataset's tensors have moved in memory; start a new iteration")
            return self._take(block)
        try:
            if self._pin_thread:
                batch = self._pin_thread.take(self._epoch, pool, block)
            else:
                batch = self._epoch.take(pool, block)
                if self._pin and batch is not END:
                    batch = self._pin(batch)
        except LostStateError as lost:
            self._deaths.append(self._epoch.batches)
            stuck = self._deaths[-MOST_DEATHS:] == [self._epoch.batches] * MOST_DEATHS
            if stuck or not self._loader._reopen(self, self._epoch):
                raise WorkerError(*lost.args) from None
            return self._take(block)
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
        pool, self._pool = self._pool, None
        if self._wake:
            with contextlib.suppress(RuntimeError):  # its event loop has closed
                self._wake()
        if self._pin_thread and pool:
            self._pin_thread.close(pool)
            self._pin_thread = None
        if pool is not None and not pool.config.persistent:
            with contextlib.suppress(RuntimeError):  # another thread is stuck in a dataset
                self._epoch.part_from(pool)
            pool.close()

    def __del__(self) -> None:
        self.close()
