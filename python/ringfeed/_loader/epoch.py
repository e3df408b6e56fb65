"""One iteration: taking its batches from a worker pool, and saying where it is."""

from typing import Any

from ringfeed._loader.sampling import Sampling
from ringfeed._loader.state import State
from ringfeed._loader.worker_pool import AGAIN, END, WorkerPool


class Epoch:
    """It outlives its iterator and its use of the pool, for the sake of `state_dict()`."""

    def __init__(self, start: State, pool: WorkerPool, sampling: Sampling | None) -> None:
        self.number = start.epoch
        self.delivered = self.real_size = 0
        self.touched = self.finished = False
        self.is_open = True
        self.uses_up: State | None = None  # a loaded state, which stays the next place until a batch is asked for
        self.begin(start, pool, sampling)

    def begin(self, start: State, pool: WorkerPool, sampling: Sampling | None) -> None:
        self.start, self.pool, self.sampling = start, pool, sampling
        self.held_at: State | None = None  # where the loop is, if the pool has gone on or been left
        self._delivered_before = self.delivered

    def take(self, block: bool) -> Any:
        """The next batch, END, or AGAIN if none is ready and `block` is false."""
        self.touched = True
        batch = self.pool.next(block)
        if batch is END:
            self.finished = True
        elif batch is not AGAIN:
            self.delivered += 1
            self.real_size = self.pool.real_size
            if self.sampling and not self.sampling.order.is_stock:
                self.sampling.forget_before(self.pool.position())
        return batch

    def state(self) -> State:
        if self.held_at:
            return self.held_at
        pool = self.pool
        if self.finished and not pool.config.carries_over:
            return self.start._replace(library=None, origin=None, loaded=False)
        state = self.start._replace(verdicts=pool.detector.save() if pool.detector else [], loaded=False)
        try:
            state = state._replace(library=pool.save(), resumes=True, first_step=0)
        except RuntimeError:  # the source can be read only once, or the library is a batch ahead
            batches, position = state.batches + self.delivered - self._delivered_before, 0
            state = state._replace(first_step=batches)
        else:
            batches, position = (info := state.describe()).step, info.position
        return state._replace(batches=batches, sampler=self.sampling.save(position) if self.sampling else None)
