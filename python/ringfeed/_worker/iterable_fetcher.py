"""Reading one shard of a Python iterable."""

import hashlib
import pickle
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ringfeed._errors import ArgumentError, StateError
from ringfeed._weak import weakly
from ringfeed._worker import pickling, seeds, sharding
from ringfeed._worker.fetcher import END, FAILED, OK, Job, Note, is_stateful, next_items
from ringfeed._worker.sharding_detection import Verdict, Verdicts

CURSOR_VERSION = 1

Answer = tuple[bytes | None, int, int, bytes]


def members_of(dataset: Any) -> list[Any]:
    """The datasets that a ChainDataset strings together, or just this one."""
    data = sys.modules.get("torch.utils.data")
    if not data or getattr(type(dataset), "__iter__", None) is not data.ChainDataset.__iter__:
        return [dataset]
    listed = dataset.datasets
    if not isinstance(listed, list | tuple) or not all(isinstance(one, data.IterableDataset) for one in listed):
        return [dataset]
    return [member for one in listed for member in members_of(one)]


@dataclass
class StreamJob(Job):
    batch_size: int
    drop_last: bool
    replayable: bool
    counts_steps: bool  # the library does, so every turn must give a batch
    world_size: int
    judged: bool  # it must show that it shards itself
    compared: bool  # the workers' first batches are checked for being the same
    verdicts: Verdicts | None
    begin_epoch: Callable[[Any, int], None] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.asked: set[int] = set()  # the ids of the members that have, and may remember the answer
        self.may_be_spent = bool(self.states)  # the state that it began with may be that of its end
        self._shard: _Shard | None = None

    def run(self, index: int, count: int, epoch: int) -> Callable[[bytes | None], Answer]:
        self._shard = _Shard(weakref.proxy(self), index, count, epoch)
        return weakly(self._shard.read)


class _Shard:
    def __init__(self, job: StreamJob, index: int, count: int, epoch: int) -> None:
        self._job = job
        self._share = index, count
        self._epoch = epoch
        self._members = members_of(job.dataset)
        self._member = 0
        self._iterator: Any = None
        self._samples: list[Any] = []
        self._batches = 0  # turns taken, some of which may have given nothing
        self._begun = False
        self._on_trial = False

        # With no workers and one rank there is nothing to divide, though an outer loader's worker may have a share.
        self._place = sharding.place if not job.local else sharding.Place(index, count)
        self._overrides = job.local and count > 1

    def _turn(self) -> int:
        return self._batches * self._share[1] + self._share[0]

    def _seed(self) -> None:
        if self._job.key is not None:
            seeds.seed_all(seeds.derive(self._job.key, self._epoch, self._turn()))

    def _note_ask(self) -> None:
        self._place.on_ask = None
        self._on_trial = False
        self._job.asked.add(id(self._members[self._member]))
        if self._job.verdicts:
            self._job.verdicts.give(self._member, Verdict(self._turn(), single=False))

    def _end_trial(self) -> None:
        if not self._on_trial:
            return
        self._place.on_ask = None
        self._on_trial = False
        if not self._job.verdicts:
            raise ArgumentError(
                f"`world_size` is {self._job.world_size}, but {type(self._members[self._member]).__name__} does not "
                "divide its data, so every rank would read all of it; call ringfeed.shard() in its __iter__, or pass "
                'sharding="replicate" if that is meant'
            )
        self._place.share = 0, 1
        self._job.verdicts.give(self._member, Verdict(self._turn(), single=True))

    def _is_mine(self, verdict: Verdict | None) -> bool:
        return not (verdict and verdict.single) or verdict.turn % self._share[1] == self._share[0]

    def _enter_member(self) -> bool | None:
        """Whether this worker reads the member; None if it must let its turn pass."""
        verdicts, verdict = self._job.verdicts, None
        if verdicts:
            verdict = verdicts.await_verdict(self._member, self._turn())

            # A chain is in order, so what follows a member that another reads alone waits for that one to end.
            follows = self._member > 0 and not self._is_mine(verdicts.get(self._member - 1))
            if follows and (verdict is None or verdict.turn > self._turn()):
                return None
        self._place.share = (0, 1) if verdict and verdict.single else self._share
        self._on_trial = self._job.judged and verdict is None
        self._place.on_ask = self._note_ask if self._on_trial else None
        if self._on_trial and id(self._members[self._member]) in self._job.asked:
            self._note_ask()
        elif verdict and not verdict.single:
            self._job.asked.add(id(self._members[self._member]))
        return self._is_mine(verdict)

    def _gather(self) -> bool:
        """Fills `_samples`, until the batch is full or the members end. False if the turn passes instead."""
        while len(self._samples) < self._job.batch_size and self._member < len(self._members):
            mine = self._iterator is not None or self._enter_member()
            if mine is None:
                return False
            try:
                if mine and self._iterator is None:
                    self._iterator = iter(())  # a member whose __iter__ raises is at its end
                    self._iterator = iter(self._members[self._member])
                if mine:
                    self._samples += next_items(self._iterator, self._job.batch_size - len(self._samples))
            except BaseException:
                self._samples = []
                self._on_trial &= self._job.verdicts is not None  # this exception says more than the refusal would
                raise
            finally:
                self._end_trial()
            if len(self._samples) < self._job.batch_size:
                self._leave_member()
        return True

    def _leave_member(self) -> None:
        member, again = self._members[self._member], self._job.may_be_spent and not self._samples and not self._batches
        self._iterator, self._job.may_be_spent = None, False
        self._member += not again

        # Hugging Face's would start every later epoch from the place that was loaded.
        if getattr(member, "_starting_state_dict", None):
            member._starting_state_dict = None

    def _take_turn(self) -> list[Any] | None:
        self._seed()
        try:
            if not self._gather():
                return None
            samples, self._samples = self._samples, []
            return samples
        finally:
            self._batches += 1
            if self._job.verdicts:
                self._job.verdicts.reach(self._share[0], None if self._has_ended() else self._turn())

    def _has_ended(self) -> bool:
        return self._member == len(self._members)

    def _cursor(self) -> bytes:
        if not self._job.replayable:
            return b""
        states = None
        if self._iterator is not None:
            keepers = self._members[self._member], self._iterator
            if any(map(is_stateful, keepers)):
                states = self._member, *(one.state_dict() if is_stateful(one) else None for one in keepers)
        return pickle.dumps((CURSOR_VERSION, self._batches, states), 4)

    def _seek(self, cursor: bytes) -> None:
        version, batches, states = pickle.loads(cursor)
        if version != CURSOR_VERSION:
            raise StateError(f"the state's cursor is of version {version}; upgrade ringfeed to read it")
        while states is None and self._batches < batches:
            self._take_turn()
            if self._has_ended():
                raise StateError(f"the dataset ended before batch {batches}, where the state is; has it changed?")
        if states is None:
            return
        self._seed()
        self._batches, (self._member, of_dataset, of_iterator) = batches, states
        self._job.asked.add(id(self._members[self._member]))
        if self._job.verdicts:
            self._job.verdicts.reach(self._share[0], self._turn())
        self._enter_member()
        member = self._members[self._member]
        if is_stateful(member):
            member.load_state_dict(of_dataset)
        self._iterator = iter(member)
        if is_stateful(self._iterator) and self._iterator is not member:
            self._iterator.load_state_dict(of_iterator)

    def _annotate(self, batch: Any) -> Any:
        job, place = self._job, self._place
        compared = job.compared and self._batches == 1 and not place.sliced and place.share[1] > 1
        state = job.state() if job.states is not None and self._has_ended() else None
        if not compared and not place.warnings and not state:
            return batch
        digest = hashlib.sha256(pickling.Packer(stow=None).pack(batch)).digest() if compared else None
        warnings, place.warnings = place.warnings, []
        return Note(batch, True, warnings=warnings, digest=digest, state=state)

    def _read(self, cursor: bytes | None) -> Answer:
        job = self._job
        if not self._begun:
            self._begun = True
            if job.begin_epoch:
                job.begin_epoch(job.dataset, self._epoch)
            if cursor:
                self._seek(cursor)
        samples = self._take_turn()
        if samples is None and job.counts_steps:
            raise ArgumentError(
                "`steps_per_epoch` cannot count the batches of a chain in which a member that one worker reads comes "
                'before another; shard every member, or pass sharding="single"'
            )
        if samples is None:
            return job.send(Note()), OK, 1, self._cursor()
        if len(samples) >= (job.batch_size if job.drop_last else 1):
            batch = self._annotate(job.assemble(samples if job.batched else samples[0]))
            return job.send(batch), END if self._has_ended() else OK, len(samples), self._cursor()
        if job.states is not None and not job.counts_steps:
            return job.send(Note(state=job.state())), END, 1, b""
        return None if job.local else job.send(None), END, 0, b""

    def read(self, cursor: bytes | None) -> Answer:
        outer = sharding.place
        if self._overrides:
            sharding.place = self._place
        try:
            return self._read(cursor)
        except BaseException as exception:
            # As in torch, the iteration may go on. But a place after an exception could not be found again.
            goes_on = not self._job.replayable and not isinstance(exception, ArgumentError | GeneratorExit)
            return self._job.send_failure(exception), OK if goes_on else FAILED, int(goes_on), b""
        finally:
            sharding.place = outer
