"""Reading one shard of a Python iterable."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ringfeed._errors import ArgumentError
from ringfeed._weak import weakly
from ringfeed._worker import current, sharding
from ringfeed._worker.carrier import Carrier, abandon_pass, state_of
from ringfeed._worker.cursor import Cursor
from ringfeed._worker.fetcher import END, FAILED, OK, TURN_PASSES, Envelope
from ringfeed._worker.members import ABANDONED, AT_END, MID_PASS, Members, ShardingFetcher
from ringfeed._worker.report import Report

# The batch's pickle, the status, the bytes to carry, the rows and the cursor.
Answer = tuple[bytes | None, int, bytes | None, int, bytes]


@dataclass
class IterableFetcher(ShardingFetcher):
    drop_last: bool
    replayable: bool
    goes_on: bool  # its own state takes it from one epoch into the next, wherever `steps_per_epoch` has cut it
    begin_epoch: Callable[[Any, int], None] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shard: _Shard | None = None

    def load(self, carried: bytes) -> None:
        assert self.carrier is not None
        self.carrier.load(carried[1:])

    def run(self, index: int, count: int, epoch: int) -> Callable[[bytes | None, bytes | None], Answer]:
        self._shard = _Shard(weakref.proxy(self), index, count, epoch)
        return weakly(self._shard.read)


class _Shard:
    def __init__(self, fetcher: IterableFetcher, index: int, count: int, epoch: int) -> None:
        self._fetcher, self._index, self._epoch = fetcher, index, epoch
        self._begun = False
        self._reported = 0  # of the members' orderings

        # With no workers and one rank there is nothing to divide, though an outer loader's worker may have a share.
        self._place = sharding.place if not fetcher.local else sharding.Place(index, count)
        self._overrides = fetcher.local and count > 1
        self._members = Members(fetcher, self._place, index, count, epoch)
        self._cursor = Cursor(self._members, seeded=fetcher.key is not None, passes_failures=not fetcher.replayable)

    def _annotate(self, batch: Any) -> Any:
        place, members = self._place, self._members
        is_first = members.turns == 1 and self._fetcher.sharding != "replicate"
        compared = is_first and place.share[1] > 1 and not place.sliced
        if not (compared or place.warnings or len(members.orderings) > self._reported):
            return batch
        report = Report(self._index, place.warnings, self._cursor.digest if compared else None, members.orderings[:])
        place.warnings, self._reported = [], len(members.orderings)
        return Envelope(batch, report=report)

    def _carry(self) -> bytes | None:
        fetcher = self._fetcher
        if not (fetcher.carrier and (state := fetcher.carrier.carry())):
            return None
        return (AT_END if self._members.has_ended() else MID_PASS if fetcher.goes_on else ABANDONED) + state

    def _go_on(self, carrier: Carrier, carried: bytes) -> None:
        where = carried[:1] or AT_END
        carrier.restore(0 if self._fetcher.local else current.index, carried[1:], again=where == MID_PASS)
        if carrier.is_loaded and where == ABANDONED:
            abandon_pass(carrier.dataset)
        self._cursor.go_on_from(where if carrier.is_loaded or (carried and where != MID_PASS) else b"")

    def _begin(self, cursor: bytes | None, carried: bytes | None) -> None:
        fetcher = self._fetcher
        if fetcher.begin_epoch:
            fetcher.begin_epoch(fetcher.dataset, self._epoch)
        if cursor:
            self._cursor.seek(cursor)
        elif fetcher.carrier and carried is not None:
            self._go_on(fetcher.carrier, carried)
        if fetcher.carrier and carried is not None:
            fetcher.carrier.is_loaded = False

    def _read(self, cursor: bytes | None, carried: bytes | None) -> Answer:
        fetcher = self._fetcher
        if not self._begun:
            self._begin(cursor, carried)
        first, self._begun = not self._begun, True
        samples = self._cursor.advance()
        if samples is None:
            return fetcher.send(None), TURN_PASSES, None, 0, self._cursor.tell()
        if len(samples) < (fetcher.batch_size if fetcher.drop_last else 1):
            return fetcher.send(None), END, self._carry(), 0, b""
        batch = self._annotate(fetcher.assemble(samples if fetcher.batched else samples[0]))
        sent = fetcher.send(batch, may_repeat=first)
        return sent, END if self._members.has_ended() else OK, self._carry(), len(samples), self._cursor.tell()

    def _read_for_padding(self, carrier: Carrier) -> Answer:
        """The first batch again, after the shard's end. The next epoch must find the dataset as that left it."""
        state = state_of(carrier.dataset)
        sent, _, _, rows, cursor = self._read(None, None)
        if state:
            carrier.load(state, carrier.told)
        return sent, END, None, rows, cursor

    def read(self, cursor: bytes | None, carried: bytes | None) -> Answer:
        outer = sharding.place
        if self._overrides:
            sharding.place = self._place
        try:
            if self._fetcher.carrier and cursor is None and carried is None:
                return self._read_for_padding(self._fetcher.carrier)
            return self._read(cursor, carried)
        except BaseException as exception:
            # As in torch, the iteration may go on; but not where batches must be the same in every run.
            sent = self._fetcher.send_failure(exception)
            if self._fetcher.replayable or not self._begun or isinstance(exception, ArgumentError | GeneratorExit):
                return sent, FAILED, None, 0, b""
            return sent, OK, None, 1, self._cursor.tell()
        finally:
            sharding.place = outer
