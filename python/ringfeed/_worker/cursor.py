"""A shard's place in a Python iterable, and going back to it: by the dataset's own state, or by a checked replay."""

import pickle
from typing import Any

from ringfeed._errors import ArgumentError, StateError
from ringfeed._worker import seeds
from ringfeed._worker.carrier import abandon_pass, state_of
from ringfeed._worker.digest import digest_after
from ringfeed._worker.members import ABANDONED, Members
from ringfeed._worker.statefulness import can_load

VERSION = 2

_NO_SEED = "Pass `seed=` from the start of a run, which seeds the generators of random, NumPy and torch for each batch"
_OWN_SEED = (
    "Unless its data has changed, it has a generator of its own or remembers earlier epochs. Seed the generator, as in "
    "WebDataset's shuffle(1000, seed=0), and take the order from set_epoch()"
)


def _parsed(cursor: bytes) -> tuple[Any, ...]:
    version, turns, own, *rest = pickle.loads(cursor)
    if version == 1:
        return turns, own and (own[0], pickle.dumps(list(own[1:]), 4)), (b"", None), None, None, None
    if version != VERSION:
        raise StateError(f"the state's cursor is of version {version}; upgrade ringfeed to read it")
    return turns, own, *rest


class Cursor:
    """With `passes_failures`, the loop may have gone on after an exception, and so does a replay."""

    def __init__(self, members: Members, seeded: bool, passes_failures: bool) -> None:
        self._members, self._seeded, self._passes_failures = members, seeded, passes_failures
        self._start: tuple[bytes, bytes | None] = b"", None  # what a replay begins with
        seeds.shown = None
        self.digest: int | None = 0  # of all the samples so far; None after a jump that version 1 saved

    def go_on_from(self, began_at: bytes) -> None:
        """The epoch begins with the dataset as an earlier one left it, and so must a replay."""
        self._members.began_at = began_at
        self._start = began_at, state_of(self._members.all[0])

    def advance(self) -> list[Any] | None:
        """As Members.take_turn()."""
        samples = self._members.take_turn()
        if samples and self.digest is not None:
            self.digest = digest_after(self.digest, samples)
        return samples

    def tell(self) -> bytes:
        members = self._members
        saved = members.own_state and members.own_state.save()
        own, start = ((members.at, saved), (members.began_at, None)) if saved else (None, self._start)
        start = self._start if members.turns == 1 else start
        return pickle.dumps((VERSION, members.turns, own, start, self.digest, members.split, seeds.shown), 4)

    def _refusal(self, what: str) -> StateError:
        name = type(self._members.all[min(self._members.at, len(self._members.all) - 1)]).__name__
        return StateError(
            f"{name} was read again to find its place, but {what}, so going on would lose some samples and repeat "
            f"others. {_OWN_SEED if self._seeded else _NO_SEED}; or give it a state_dict() that holds its place. "
            "To give up the rest of this epoch, call loader.set_epoch(loader.epoch + 1)"
        )

    def _replay(self, turns: int, digest: int | None) -> None:
        members, failure = self._members, None
        if self._start[1]:
            members.all[0].load_state_dict(pickle.loads(self._start[1]))
        if self._start[0] == ABANDONED:
            abandon_pass(members.all[0])
        while members.turns < turns and not members.has_ended():
            try:
                self.advance()
            except Exception as exception:
                if not self._passes_failures or isinstance(exception, ArgumentError):
                    raise
                failure = exception
        if members.has_ended():
            raise self._refusal(f"it ended before batch {turns}") from failure
        if digest not in (None, self.digest):
            raise self._refusal(f"its first {turns} batches are not those that were delivered") from failure

    def _replays_first_batch(self, digest: int) -> bool:
        """Any state may change as an iteration begins, so one batch does not show that it tells the place."""
        members = self._members
        try:
            self._replay(1, digest)
        except StateError:
            members.began_at = self._start[0]
            return False
        if members.own_state:
            members.own_state.save()
        return True

    def seek(self, cursor: bytes) -> None:
        members = self._members
        turns, own, self._start, digest, split, seed = _parsed(cursor)
        members.began_at = self._start[0]
        if seeds.of_worker is not None and seed is not None:
            seeds.of_worker = seeds.shown = seed
        if own and can_load(members.all[own[0]], own[1]):
            if turns > 1 or digest is None or not self._replays_first_batch(digest):
                members.jump(turns, *own)
                self.digest = digest
        else:
            self._replay(turns, digest)
            if members.own_state:
                members.own_state.is_kept = False  # if it has one, that was not good enough
        if split not in (None, members.split):
            raise StateError(
                f"the dataset divided itself among {split} ranks when the state was saved, and does among "
                f"{members.split} now; finish the epoch as it began, or call loader.set_epoch(loader.epoch + 1)"
            )
