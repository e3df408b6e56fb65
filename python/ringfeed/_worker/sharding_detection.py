"""Sharding detection: the workers find out whether each member of an iterable dataset shards itself.

Batch b of worker w is turn b * workers + w, which is the order of delivery. The worker that reaches a member at the
earliest turn tries it, and the others touch nothing of it until they have the result. Going by turns and not by the
clock makes the outcome the same in every run, and cannot deadlock: a worker waits only for batches that are due
before its own.
"""

import time
from typing import NamedTuple

from ringfeed._worker.shared_memory import Words

_ENDED = (1 << 63) - 1


class Detection(NamedTuple):
    turn: int  # of the worker that tried it
    single: bool  # that worker reads it alone


class ShardingDetector:
    def __init__(self, workers: int, members: int) -> None:
        self.workers = workers
        self._members = members
        self._words = Words(members + workers + 1)  # the results, each worker's next turn, and the order to stop
        for worker in range(workers):
            self._words.at[members + worker] = worker

    def get(self, member: int) -> Detection | None:
        word = self._words.at[member]
        return Detection(word // 2 - 1, bool(word % 2)) if word else None

    def record(self, member: int, detection: Detection) -> None:
        self._words.at[member] = 2 * (detection.turn + 1) + detection.single

    def save(self) -> list[int]:
        return self._words.at[: self._members].tolist()

    def load(self, saved: list[int]) -> None:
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
        delay = 50e-6
        while not self._words.at[-1]:
            # The turns are read first, since a result is recorded before its turn ends.
            passed = min(self._words.at[self._members : -1]) >= turn
            if (detection := self.get(member)) is not None or passed:
                return detection
            time.sleep(delay)
            delay = min(2 * delay, 0.005)
        raise GeneratorExit("the loader is closing")
