"""Work on each batch in the training process, such as pinning it, done one batch ahead by another thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ringfeed._crew import Crew
from ringfeed._epoch import AGAIN, END, Epoch


class Finisher:
    """Only the caller's thread uses the crew, so the sampler is still advanced there."""

    def __init__(self, finish: Callable[[Any], Any]) -> None:
        self._finish = finish
        self._thread = ThreadPoolExecutor(1, "ringfeed")
        self.held: Future[Any] | None = None
        self._held_size = 0

    def _fetch(self, epoch: Epoch, crew: Crew, block: bool) -> None:
        state, size = epoch.state(crew), epoch.real_size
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
        epoch.pinned_state, epoch.real_size = state, size

    def take(self, epoch: Epoch, crew: Crew, block: bool) -> Any:
        if self.held is None:
            self._fetch(epoch, crew, block)
        if self.held is None or not (block or self.held.done()):
            return AGAIN
        self.held.exception()  # the wait, which Ctrl-C may end with nothing lost
        done, self.held = self.held, None
        epoch.pinned_state, epoch.real_size = None, self._held_size
        batch = done.result()
        if batch is not END:
            if crew.plan.lead and epoch.sampling:
                epoch.sampling.draw_ahead(epoch.batches + crew.plan.lead)
            self._fetch(epoch, crew, block=False)
        return batch

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
