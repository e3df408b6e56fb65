"""One iteration: taking its batches from a worker pool, and saying where it is."""

import contextlib
from typing import Any

from ringfeed._loader.origins import Noted
from ringfeed._loader.sampling import Sampling
from ringfeed._loader.state import State
from ringfeed._loader.tally import Tally, advanced, own_tally, with_passes
from ringfeed._loader.worker_pool import AGAIN, END, WorkerPool


class Epoch:
    """It outlives its iterator and its use of the pool, for the sake of `state_dict()`."""

    def __init__(self, start: State, pool: WorkerPool, sampling: Sampling | None) -> None:
        self.number = start.epoch
        self.delivered = self.real_size = 0
        self.touched = self.finished = False
        self.is_open = True
        self.uses_up: State | None = None  # a loaded state, which stays the next place until a batch is asked for
        self.held_origins: Noted = None  # those of the loop's latest batch, if that is no longer the pool's
        self.begin(start, pool, sampling)

    def begin(self, start: State, pool: WorkerPool, sampling: Sampling | None) -> None:
        self.start, self.pool, self.sampling = start, pool, sampling
        self.held_at: State | None = None  # where the loop is, if the pool has gone on or been left
        self._delivered_before = self.delivered
        self._counted = own_tally(start.tallies, *pool.config.ranks), pool.tally()  # the loop's, and the pool's then

    def take(self, block: bool) -> Any:
        """The next batch, END, or AGAIN if none is ready and `block` is false."""
        self.touched = True
        batch = self.pool.next(block)
        if batch is END:
            self.finished = True
        elif batch is not AGAIN:
            self.delivered += 1
            self.real_size, self.held_origins = self.pool.real_size, None
            if self.sampling and not self.sampling.order.is_stock:
                self.sampling.forget_before(self.pool.position())
        return batch

    def skip(self, steps: int) -> int:
        """Passes over some of the steps, and returns how many."""
        passed, self.finished = self.pool.skip(steps)
        self.delivered += passed
        if self.sampling and not self.sampling.order.is_stock and not self.finished:
            self.sampling.forget_before(self.pool.position())
        return passed

    def origins(self) -> Noted:
        if self.held_origins or self.held_at:
            return self.held_origins
        with contextlib.suppress(RuntimeError):  # another thread is stuck in a dataset
            return self.pool.origins()
        return None

    def tally(self) -> Tally:
        if self.held_at:
            return self.held_at.tallies[self.pool.config.ranks]
        with contextlib.suppress(RuntimeError):  # the same
            return advanced(*self._counted, self.pool.tally())
        return self._counted[0]

    def count_from(self, tally: Tally) -> None:
        """Leaves out what the pool has given since the loop had that tally."""
        self._counted = with_passes(tally, self.tally()), self.pool.tally()

    def state(self) -> State:
        if self.held_at:
            return self.held_at
        pool = self.pool
        start = self.start._replace(tallies={pool.config.ranks: self.tally()})
        if self.finished and not pool.config.carries_over:
            return start._replace(library=None, origin=None, loaded=False)
        state = start._replace(verdicts=pool.detector.save() if pool.detector else [], loaded=False)
        try:
            state = state._replace(library=pool.save(), resumes=True, first_step=0)
        except RuntimeError:  # the source can be read only once, or the library is a batch ahead
            batches, position = state.batches + self.delivered - self._delivered_before, 0
            state = state._replace(first_step=batches)
        else:
            batches, position = (info := state.describe()).step, info.position
        return state._replace(batches=batches, sampler=self.sampling.save(position) if self.sampling else None)
