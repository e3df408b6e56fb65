"""Reading one shard of a Python iterable."""

import hashlib
import pickle
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ringfeed._compat.huggingface import forget_loaded_state
from ringfeed._errors import ArgumentError, StateError
from ringfeed._weak import weakly
from ringfeed._worker import current, pickling, seeds, sharding
from ringfeed._worker.fetcher import END, FAILED, OK, TURN_PASSES, Envelope, Fetcher, next_items
from ringfeed._worker.sharding_detection import Detection, ShardingDetector
from ringfeed._worker.statefulness import is_stateful

CURSOR_VERSION = 2

# The batch's pickle, the status, the bytes to carry, the rows and the cursor.
Answer = tuple[bytes | None, int, bytes | None, int, bytes]

# A carried state begins with a byte that says where the dataset was.
_AT_END, _MID_PASS = b"e", b"m"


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
class IterableFetcher(Fetcher):
    batch_size: int
    drop_last: bool
    replayable: bool
    goes_on: bool  # its own state takes it from one epoch into the next, wherever `steps_per_epoch` has cut it
    world_size: int
    detects_sharding: bool  # it must show that it shards itself
    compared: bool  # the workers' first batches are checked for being the same
    detector: ShardingDetector | None
    begin_epoch: Callable[[Any, int], None] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.asked: set[int] = set()  # the ids of the members that have, and may remember the answer
        self._shard: _Shard | None = None

    def run(self, index: int, count: int, epoch: int) -> Callable[[bytes | None, bytes | None], Answer]:
        self._shard = _Shard(weakref.proxy(self), index, count, epoch)
        return weakly(self._shard.read)


class _Shard:
    def __init__(self, fetcher: IterableFetcher, index: int, count: int, epoch: int) -> None:
        self._fetcher = fetcher
        self._share = index, count
        self._epoch = epoch
        self._members = members_of(fetcher.dataset)
        self._member = 0
        self._iterator: Any = None
        self._samples: list[Any] = []
        self._batches = 0  # turns taken, some of which may have given nothing
        self._begun = False
        self._probing = False
        self._began_at = b""  # where the state was that it began with

        # With no workers and one rank there is nothing to divide, though an outer loader's worker may have a share.
        self._place = sharding.place if not fetcher.local else sharding.Place(index, count)
        self._overrides = fetcher.local and count > 1

    def _turn(self) -> int:
        return self._batches * self._share[1] + self._share[0]

    def _seed(self) -> None:
        if self._fetcher.key is not None:
            seeds.seed_all(seeds.derive(self._fetcher.key, self._epoch, self._turn()))

    def _note_ask(self) -> None:
        self._place.on_ask = None
        self._probing = False
        self._fetcher.asked.add(id(self._members[self._member]))
        if self._fetcher.detector:
            self._fetcher.detector.record(self._member, Detection(self._turn(), single=False))

    def _end_probe(self) -> None:
        if not self._probing:
            return
        self._place.on_ask = None
        self._probing = False
        if not self._fetcher.detector:
            raise ArgumentError(
                f"`world_size` is {self._fetcher.world_size}, but {type(self._members[self._member]).__name__} does "
                "not divide its data, so every rank would read all of it; call ringfeed.shard() in its __iter__, or "
                'pass sharding="replicate" if that is meant'
            )
        self._place.share = 0, 1
        self._fetcher.detector.record(self._member, Detection(self._turn(), single=True))

    def _is_mine(self, detection: Detection | None) -> bool:
        return not (detection and detection.single) or detection.turn % self._share[1] == self._share[0]

    def _enter_member(self) -> bool | None:
        """Whether this worker reads the member; None if it must let its turn pass."""
        detector, detection = self._fetcher.detector, None
        if detector:
            detection = detector.wait_for(self._member, self._turn())

            # A chain is in order, so what follows a member that another reads alone waits for that one to end.
            follows = self._member > 0 and not self._is_mine(detector.get(self._member - 1))
            if follows and (detection is None or detection.turn > self._turn()):
                return None
        self._place.share = (0, 1) if detection and detection.single else self._share
        self._probing = self._fetcher.detects_sharding and detection is None
        self._place.on_ask = self._note_ask if self._probing else None
        if self._probing and id(self._members[self._member]) in self._fetcher.asked:
            self._note_ask()
        elif detection and not detection.single:
            self._fetcher.asked.add(id(self._members[self._member]))
        return self._is_mine(detection)

    def _gather(self) -> bool:
        """Fills `_samples`, until the batch is full or the members end. False if the turn passes instead."""
        while len(self._samples) < self._fetcher.batch_size and self._member < len(self._members):
            mine = self._iterator is not None or self._enter_member()
            if mine is None:
                return False
            try:
                if mine and self._iterator is None:
                    self._iterator = iter(())  # a member whose __iter__ raises is at its end
                    self._iterator = iter(self._members[self._member])
                if mine:
                    self._samples += next_items(self._iterator, self._fetcher.batch_size - len(self._samples))
            except BaseException:
                self._samples = []
                self._probing &= self._fetcher.detector is not None  # this exception says more than the refusal would
                raise
            finally:
                self._end_probe()
            if len(self._samples) < self._fetcher.batch_size:
                self._leave_member()
        return True

    def _leave_member(self) -> None:
        """An epoch that began in mid-pass goes on with the next, as does one whose state left it nothing to read."""
        member, gave_any = self._members[self._member], bool(self._samples or self._batches)
        again = self._began_at == _MID_PASS or (self._began_at == _AT_END and not gave_any)
        self._iterator, self._began_at = None, b""
        self._member += not again
        forget_loaded_state(member)

    def _take_turn(self) -> list[Any] | None:
        self._seed()
        try:
            if not self._gather():
                return None
            samples, self._samples = self._samples, []
            return samples
        finally:
            self._batches += 1
            if self._fetcher.detector:
                self._fetcher.detector.reach(self._share[0], None if self._has_ended() else self._turn())

    def _has_ended(self) -> bool:
        return self._member == len(self._members)

    def _cursor(self) -> bytes:
        states = None
        if self._iterator is not None:
            keepers = self._members[self._member], self._iterator
            if any(map(is_stateful, keepers)):
                states = self._member, *(one.state_dict() if is_stateful(one) else None for one in keepers)
        return pickle.dumps((CURSOR_VERSION, self._batches, states, self._began_at), 4)

    def _seek(self, cursor: bytes) -> None:
        version, batches, states, self._began_at = (*pickle.loads(cursor), b"")[:4]
        if version > CURSOR_VERSION:
            raise StateError(f"the state's cursor is of version {version}; upgrade ringfeed to read it")
        while states is None and self._batches < batches:
            self._take_turn()
            if self._has_ended():
                raise StateError(f"the dataset ended before batch {batches}, where the state is; has it changed?")
        if states is None:
            return
        self._seed()
        self._batches, (self._member, of_dataset, of_iterator) = batches, states
        self._fetcher.asked.add(id(self._members[self._member]))
        if self._fetcher.detector:
            self._fetcher.detector.reach(self._share[0], self._turn())
        self._enter_member()
        member = self._members[self._member]
        if is_stateful(member):
            member.load_state_dict(of_dataset)
        self._iterator = iter(member)
        if is_stateful(self._iterator) and self._iterator is not member:
            self._iterator.load_state_dict(of_iterator)

    def _annotate(self, batch: Any) -> Any:
        fetcher, place = self._fetcher, self._place
        compared = fetcher.compared and self._batches == 1 and not place.sliced and place.share[1] > 1
        if not compared and not place.warnings:
            return batch
        digest = hashlib.sha256(pickling.BatchPickler(attach_buffer=None).dumps(batch)).digest() if compared else None
        warnings, place.warnings = place.warnings, []
        return Envelope(batch, warnings=warnings, digest=digest)

    def _carry(self) -> bytes | None:
        """An epoch that is abandoned leaves the dataset as it is, as in torch."""
        carrier, ended = self._fetcher.carrier, self._has_ended()
        if carrier is None:
            return None
        if not ended and not self._fetcher.goes_on:
            return b""
        state = carrier.carry()
        return state and (_AT_END if ended else _MID_PASS) + state

    def _begin(self, cursor: bytes | None, carried: bytes | None) -> None:
        fetcher = self._fetcher
        if fetcher.begin_epoch:
            fetcher.begin_epoch(fetcher.dataset, self._epoch)
        if cursor:
            self._seek(cursor)
        elif fetcher.carrier and carried is not None:
            where, worker = carried[:1] or _AT_END, 0 if fetcher.local else current.index
            if fetcher.carrier.restore(worker, carried[1:], again=where == _MID_PASS):
                self._began_at = where

    def _read(self, cursor: bytes | None, carried: bytes | None) -> Answer:
        fetcher = self._fetcher
        if not self._begun:
            self._begin(cursor, carried)
        first, self._begun = not self._begun, True
        samples = self._take_turn()
        if samples is None:
            return fetcher.send(None), TURN_PASSES, None, 0, self._cursor()
        if len(samples) < (fetcher.batch_size if fetcher.drop_last else 1):
            return fetcher.send(None), END, self._carry(), 0, b""
        batch = self._annotate(fetcher.assemble(samples if fetcher.batched else samples[0]))
        sent = fetcher.send(batch, may_repeat=first)
        return sent, END if self._has_ended() else OK, self._carry(), len(samples), self._cursor()

    def read(self, cursor: bytes | None, carried: bytes | None) -> Answer:
        outer = sharding.place
        if self._overrides:
            sharding.place = self._place
        try:
            return self._read(cursor, carried)
        except BaseException as exception:
            # As in torch, the iteration may go on. But a place after an exception could not be found again.
            sent = self._fetcher.send_failure(exception)
            if self._fetcher.replayable or not self._begun or isinstance(exception, ArgumentError | GeneratorExit):
                return sent, FAILED, None, 0, b""
            return sent, OK, None, 1, self._cursor()
        finally:
            sharding.place = outer
