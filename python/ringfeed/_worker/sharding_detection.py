"""Sharding detection: the workers find out whether each member of an iterable dataset shards itself.

Batch b of worker w is turn b * workers + w, which is the order of delivery. The worker that reaches a member at the
earliest turn tries it, and the others touch nothing of it until they have the result. Going by turns and not by the
clock makes the outcome the same in every run, and cannot deadlock: a worker waits only for batches that are due
before its own.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ringfeed._errors import ArgumentError
from ringfeed._worker.shared_memory import Words

_INIT_SECONDS = 60  # a worker that failed before its init never reports, and its error waits behind an earlier turn
_ENDED = (1 << 63) - 1


class Detection(NamedTuple):
    turn: int  # of the worker that tried it
    single: bool  # that worker reads it alone


class ShardingDetector:
    def __init__(self, workers: int, members: int, awaits_init: bool) -> None:
        """With `awaits_init`, no member is tried until each worker has called report_init()."""
        self._members = members
        self._words = Words(members + workers + 1)  # the results, each worker's next turn, and the order to stop
        for worker in range(workers):
            self._words.at[members + worker] = -1 if awaits_init else worker

    def get(self, member: int) -> Detection | None:
        word = self._words.at[member]
        return Detection(word // 2 - 1, bool(word % 2)) if word else None

    def record(self, member: int, detection: Detection) -> None:
        self._words.at[member] = 2 * (detection.turn + 1) + detection.single

    def report_init(self, worker: int, shards: bool) -> None:
        """One worker's word settles it, since worker 0's share may be what the dataset had already."""
        for member in range(self._members if shards else 0):
            if not self.get(member):
                self.record(member, Detection(0, single=False))
        self.reach(worker, worker)
        if shards and any(word % 2 for word in self.save()):
            raise ArgumentError(
                f"the worker_init_fn of worker {worker} has changed the dataset, which another reads alone by now; "
                'pass sharding="replicate" if it shards it, and sharding="single" if not'
            )

    def save(self) -> list[int]:
        return self._words.at[: self._members].tolist()

    def load(self, saved: Sequence[int]) -> None:
        for member, word in enumerate(saved[: self._members]):
            self._words.at[member] = word

    def is_complete(self) -> bool:
        return all(self.save())

    def reach(self, worker: int, turn: int | None) -> None:
        """The worker has finished its turns before this one; with None, all of them."""
        at = self._members + worker
        self._words.at[at] = max(self._words.at[at], _ENDED if turn is None else turn)

    def stop(self) -> None:
        self._words.at[-1] = 1

    def wait_for(self, member: int, turn: int) -> Detection | None:
        """None once all earlier turns have passed without one."""
        delay, deadline = 50e-6, time.monotonic() + _INIT_SECONDS
        while not self._words.at[-1]:
            # The turns are read first, since a result is recorded before its turn ends.
            turns, overdue = self._words.at[self._members : -1], time.monotonic() > deadline
            passed = min(map(max, turns, range(len(turns))) if overdue else turns) >= turn
            if (detection := self.get(member)) is not None or passed:
                return detection
            time.sleep(delay)
            delay = min(2 * delay, 0.005)
        raise GeneratorExit("the loader is closing")
