"""The pin-memory thread, which pins each batch in the training process, one batch ahead of the loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ringfeed._loader.epoch import AGAIN, END, Epoch
from ringfeed._loader.worker_pool import WorkerPool


class PinMemoryThread:
    """Only the caller's thread uses the worker pool, so the sampler is still advanced there."""

    def __init__(self, pin: Callable[[Any], Any], init: Callable[[], None] | None, turns: int) -> None:
        self._pin = pin
        self._turns = turns  # batches and exceptions that the loop has had
        self._thread = ThreadPoolExecutor(1, "ringfeed", init)
        self.held: Future[Any] | None = None
        self._held_size = 0

    def _fetch(self, epoch: Epoch, pool: WorkerPool, block: bool) -> None:
        place, size = epoch.place(pool), epoch.real_size
        outcome: Future[Any] = Future()
        try:
            batch = epoch.take(pool, block)
            if batch is AGAIN:
                return
            if batch is END:
                outcome.set_result(END)
            else:
                outcome = self._thread.submit(self._pin, batch)
        except Exception as exception:
            outcome.set_exception(exception)
        self.held, self._held_size = outcome, epoch.real_size
        epoch.held_at, epoch.real_size = place, size

    def take(self, epoch: Epoch, pool: WorkerPool, block: bool) -> Any:
        if self.held is None:
            self._fetch(epoch, pool, block)
        if self.held is None or not (block or self.held.done()):
            return AGAIN
        self.held.exception()  # the wait, which Ctrl-C may end with nothing lost
        done, self.held = self.held, None
        epoch.held_at, epoch.real_size = None, self._held_size
        if not epoch.finished or done.exception():
            self._turns += 1
            if pool.config.lead and epoch.sampling:
                epoch.sampling.draw_ahead(self._turns + pool.config.lead)
            if pool.config.lead != 1:
                self._fetch(epoch, pool, block=False)
        try:
            return done.result()
        finally:
            del done

    def close(self, pool: WorkerPool) -> None:
        pool.is_one_short = self.held is None and (pool.config.lead or 0) > 1
        self._thread.shutdown(wait=False, cancel_futures=True)
