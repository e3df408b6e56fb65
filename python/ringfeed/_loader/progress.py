"""All of a loader that changes as it runs, and which of its iterations is the training loop."""

import os
import weakref
from dataclasses import dataclass, field
from typing import Any

from ringfeed._errors import StateError
from ringfeed._loader.epoch import Epoch
from ringfeed._loader.state import State
from ringfeed._loader.worker_pool import WorkerPool


@dataclass
class Progress:
    """A copy of a loader, or a fork of its process, starts a new one at the next iteration's place."""

    pid: int = field(default_factory=os.getpid)
    loop: Epoch | None = None  # the iteration whose place is the loader's
    rival: Epoch | None = None  # an older one that was well under way when that began
    chosen: State | None = None  # where the next begins, if not at the epoch after the loop's
    chosen_after: int = 0  # the loop's batches, at the time
    told: int | None = None  # the epoch that set_epoch() has given the dataset
    drawn_seed: int | None = None
    to_skip: int = 0  # the steps that the next batch comes after
    pool: WorkerPool | None = None  # if it is persistent
    iterators: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)
    warned: set[str] = field(default_factory=set)

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, (), {"chosen": self.upcoming(), "drawn_seed": self.drawn_seed, "to_skip": self.to_skip}

    def upcoming(self) -> State:
        if self.chosen and self.loop and not self.chosen.loaded:  # the loop may have gone on since
            return self.chosen._replace(tallies={self.loop.pool.config.ranks: self.loop.tally()})
        if self.chosen:
            return self.chosen
        return self.loop.state().at_epoch(self.loop.number + 1) if self.loop else State()

    def choose(self, state: State) -> None:
        self.chosen, self.chosen_after = state, self.loop.delivered if self.loop else 0

    def note_use(self, epoch: Epoch) -> None:
        """The latest iteration to take a batch is the loop, unless it was only a look from within an older one."""
        loop = self.loop
        if loop is epoch:
            return
        if loop is None or not loop.is_open or not loop.delivered:
            self.loop = epoch
            self.rival = self.rival if self.rival and self.rival.delivered > 1 else None
        elif epoch.delivered or loop.delivered == 1:
            self.loop, self.rival = epoch, loop if epoch.delivered <= 1 else None

    def note_close(self, epoch: Epoch) -> None:
        """The place goes back to an iteration that this one interrupted, or on to one that was made to follow it."""
        if epoch is not self.loop:
            return
        if epoch.delivered <= 1 and self.rival and self.rival.is_open:
            self.loop, self.rival = self.rival, None
        for other in self.iterators:
            if other._epoch and not other._epoch.touched and other._epoch.number > epoch.number:
                self.note_use(other._epoch)

    def running(self) -> Epoch | None:
        """The iteration whose place a state holds, or None for the start of the next."""
        loop = self.loop
        if loop is None or loop.finished:
            return None
        return None if self.chosen and (self.chosen.loaded or loop.delivered == self.chosen_after) else loop

    def check_one_loop(self) -> None:
        loop, rival = self.loop, self.rival
        if loop and rival and rival.is_open and not loop.is_open and min(loop.delivered, rival.delivered) > 1:
            raise StateError(
                f"an iterator of this loader is {rival.delivered} batches into epoch {rival.number}, and another has "
                "run since, so it is unclear which is the training loop; delete the first if it is no longer needed, "
                "and otherwise give the other a loader of its own"
            )
