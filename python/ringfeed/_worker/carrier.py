"""A dataset's own state, as the bytes that the library carries for each worker across epochs, deaths and resumes."""

import contextlib
import pickle
from dataclasses import dataclass
from typing import Any


@dataclass
class Carrier:
    dataset: Any
    stored: dict[int | None, bytes]  # by worker, for one that has yet to carry anything
    told: int | None  # the epoch that the dataset has been given since
    overrides: bool  # the carried state counts even where the dataset is in another, which may be the caller's doing
    exact: bool  # it does so again whenever this copy has gone further than what was delivered
    known: bytes | None = None  # the state that the library has, or that this copy began with

    def _pickled(self) -> bytes:
        return pickle.dumps(self.dataset.state_dict(), 4)

    def restore(self, worker: int, carried: bytes, again: bool = False) -> bool:
        """Whether it has loaded a state. With `again` it loads one that the dataset is in already."""
        state = carried or self.stored.pop(worker, b"")
        self.known, overrides, self.overrides = None, self.overrides, self.exact
        with contextlib.suppress(Exception):  # an iterable may have no state until it has begun
            self.known = self._pickled()
        if not state or not (again if state == self.known else overrides):
            self.known = b"" if state else self.known
            return False
        self.dataset.load_state_dict(pickle.loads(state))
        if self.told is not None:
            self.dataset.set_epoch(self.told)
        self.known = b""
        return True

    def carry(self) -> bytes | None:
        """None for as long as loading has changed nothing, so that such a state binds no resume to these workers."""
        state = self._pickled()
        if state == self.known:
            return None
        self.known = b""
        return state
