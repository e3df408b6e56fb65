"""The pin-memory thread, which pins each batch in the training process, one batch ahead of the loop."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ringfeed._loader.epoch import Epoch
from ringfeed._loader.worker_pool import AGAIN, END


class PinMemoryThread:
    """Only the caller's thread uses the worker pool, so the sampler is still advanced there."""

    def __init__(self, epoch: Epoch) -> None:
        self._epoch, self._config = epoch, epoch.pool.config
        self._turns = epoch.start.batches  # batches and exceptions that the loop has had
        self._thread = ThreadPoolExecutor(1, "ringfeed", self._config.init_pin_thread)
        self.held: Future[Any] | None = None
        self._held_counts = 0, 0, False

    def _fetch(self, block: bool) -> None:
        epoch = self._epoch
        assert self._config.pin is not None
        place, counts = epoch.state(), (epoch.delivered, epoch.real_size, epoch.finished)
        origins = epoch.origins()
        outcome: Future[Any] = Future()
        try:
            batch = epoch.take(block)
            if batch is AGAIN:
                return
            if batch is END:
                outcome.set_result(END)
            else:
                outcome = self._thread.submit(self._config.pin, batch)
        except Exception as exception:
            outcome.set_exception(exception)
        self.held, self._held_counts = outcome, (epoch.delivered, epoch.real_size, epoch.finished)
        epoch.held_at, (epoch.delivered, epoch.real_size, epoch.finished) = place, counts
        epoch.held_origins = origins

    def _hand_over(self) -> Future[Any]:
        """Brings the loop's place up to the pool's."""
        epoch, done, self.held = self._epoch, self.held, None
        assert done is not None
        if self._held_counts[0] > epoch.delivered:
            epoch.held_origins = None
        epoch.held_at, (epoch.delivered, epoch.real_size, epoch.finished) = None, self._held_counts
        return done

    def skip(self, steps: int) -> int:
        """As the epoch's. The batch that is held goes first."""
        if self.held is None:
            passed = self._epoch.skip(steps)
        else:
            self._hand_over()
            passed = int(not self._epoch.finished)
        self._turns += passed
        return passed

    def take(self, block: bool) -> Any:
        epoch, lead = self._epoch, self._config.lead
        if self.held is None:
            self._fetch(block)
        if self.held is None or not (block or self.held.done()):
            return AGAIN
        self.held.exception()  # the wait, which Ctrl-C may end with nothing lost
        done = self._hand_over()
        if not epoch.finished or done.exception():
            self._turns += 1
            if lead and epoch.sampling:
                epoch.sampling.draw_ahead(self._turns + lead)
            if lead != 1:
                self._fetch(block=False)
        try:
            return done.result()
        finally:
            del done

    def close(self) -> None:
        self._epoch.pool.is_one_short = self.held is None and (self._config.lead or 0) > 1 and not self._epoch.finished
        if self.held and self._config.source is None and self._config.carries_over and self._config.seeded:
            self._epoch.pool.reusable = False  # it carries the state after a batch that the loop has not had
        self._thread.shutdown(wait=False, cancel_futures=True)
