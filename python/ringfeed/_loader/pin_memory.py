"""Work on each batch in the training process, such as pinning it, done one batch ahead by another thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ringfeed._loader.epoch import AGAIN, END, Epoch
from ringfeed._loader.worker_pool import Crew


class Finisher:
    """Only the caller's thread uses the crew, so the sampler is still advanced there."""

    def __init__(self, finish: Callable[[Any], Any], enter: Callable[[], None] | None, turns: int) -> None:
        self._finish = finish
        self._turns = turns  # batches and exceptions that the loop has had
        self._thread = ThreadPoolExecutor(1, "ringfeed", enter)
        self.held: Future[Any] | None = None
        self._held_size = 0

    def _fetch(self, epoch: Epoch, crew: Crew, block: bool) -> None:
        place, size = epoch.place(crew), epoch.real_size
        outcome: Future[Any] = Future()
        try:
            batch = epoch.take(crew, block)
            if batch is AGAIN:
                return
            if batch is END:
                outcome.set_result(END)
            else:
                outcome = self._thread.submit(self._finish, batch)
        except Exception as exception:
            outcome.set_exception(exception)
        self.held, self._held_size = outcome, epoch.real_size
        epoch.held_at, epoch.real_size = place, size

    def take(self, epoch: Epoch, crew: Crew, block: bool) -> Any:
        if self.held is None:
            self._fetch(epoch, crew, block)
        if self.held is None or not (block or self.held.done()):
            return AGAIN
        self.held.exception()  # the wait, which Ctrl-C may end with nothing lost
        done, self.held = self.held, None
        epoch.held_at, epoch.real_size = None, self._held_size
        if not epoch.finished or done.exception():
            self._turns += 1
            if crew.plan.lead and epoch.sampling:
                epoch.sampling.draw_ahead(self._turns + crew.plan.lead)
            if crew.plan.lead != 1:
                self._fetch(epoch, crew, block=False)
        try:
            return done.result()
        finally:
            del done

    def close(self, crew: Crew) -> None:
        crew.is_one_short = self.held is None and (crew.plan.lead or 0) > 1
        self._thread.shutdown(wait=False, cancel_futures=True)
