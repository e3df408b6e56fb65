"""Whether each member of an iterable dataset shards itself, as the workers find it out.

Batch b of worker w is turn b * workers + w, which is the order of delivery. The worker that reaches a member at the
earliest turn tries it, and the others touch nothing of it until they have the verdict. Going by turns and not by the
clock makes the outcome the same in every run, and cannot deadlock: a worker waits only for batches that are due
before its own.
"""

import time
from typing import NamedTuple

from ringfeed._worker.shared_memory import Words

_ENDED = (1 << 63) - 1


class Verdict(NamedTuple):
    turn: int  # of the worker that tried it
    single: bool  # that worker reads it alone


class Verdicts:
    def __init__(self, workers: int, members: int) -> None:
        self.workers = workers
        self._members = members
        self._words = Words(members + workers + 1)  # the verdicts, each worker's next turn, and the order to stop
        for worker in range(workers):
            self._words.at[members + worker] = worker

    def get(self, member: int) -> Verdict | None:
        word = self._words.at[member]
        return Verdict(word // 2 - 1, bool(word % 2)) if word else None

    def give(self, member: int, verdict: Verdict) -> None:
        self._words.at[member] = 2 * (verdict.turn + 1) + verdict.single

    def save(self) -> list[int]:
        return self._words.at[: self._members].tolist()

    def load(self, saved: list[int]) -> None:
        for member, word in enumerate(saved[: self._members]):
            self._words.at[member] = word

    def are_complete(self) -> bool:
        return all(self.save())

    def reach(self, worker: int, turn: int | None) -> None:
        """The worker has finished its turns before this one; with None, all of them."""
        at = self._members + worker
        self._words.at[at] = max(self._words.at[at], _ENDED if turn is None else turn)

    def stop(self) -> None:
        self._words.at[-1] = 1

    def await_verdict(self, member: int, turn: int) -> Verdict | None:
        """None once all earlier turns have passed without one."""
        delay = 50e-6
        while not self._words.at[-1]:
            passed = (
                min(self._words.at[self._members : -1]) >= turn
            )  # read first: a verdict comes before its turn's end
            if (verdict := self.get(member)) is not None or passed:
                return verdict
            time.sleep(delay)
            delay = min(2 * delay, 0.005)
        raise GeneratorExit("the loader is closing")
