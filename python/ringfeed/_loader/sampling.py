"""Drawing indices from the caller's sampler, and finding the same place in it again."""

import copy
import pickle
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfeed._errors import StateError
from ringfeed._loader.ranks import process_group_ranks
from ringfeed._worker import seeds
from ringfeed._worker.carrier import next_items
from ringfeed._worker.digest import digest_of
from ringfeed._worker.statefulness import is_stateful

_PICKLED = (1 << 64) - 1  # PICKLED_INDICES of the extension
_LARGEST = 1 << 63
_END = object()


@dataclass
class Order:
    """Where a loader's indices come from."""

    sampler: Iterable[Any]
    group: int | None  # it gives single indices, to be put in batches of this size
    drop_last: bool
    batched: bool  # a draw, after any grouping, is a batch of indices
    arrays: Callable[[], Iterator[Any]] | None = None  # the same draws, made quicker as arrays of int64
    is_stock: bool = False  # torch's own, which are done with the global generators once they have given an index

    def innermost(self) -> Any:
        sampler: Any = self.sampler
        for name in "batch_sampler", "sampler":
            if not hasattr(sampler, "set_epoch"):
                sampler = getattr(sampler, name, sampler)
        return sampler

    def epoch(self) -> int | None:
        """That of a sampler such as DistributedSampler."""
        sampler = self.innermost()
        epoch = getattr(sampler, "epoch", None)
        return epoch if hasattr(sampler, "set_epoch") and type(epoch) is int else None

    def generator(self) -> Any:
        generator = getattr(self.innermost(), "generator", None)
        return generator if hasattr(generator, "get_state") else None

    def is_distributed(self) -> bool:
        """Such a sampler counts on drawing the same numbers in every rank."""
        layers = self.sampler, self.innermost()
        return any(hasattr(layer, name) for layer in layers for name in ("rank", "num_replicas", "process_index"))

    def save(self) -> dict[str, Any]:
        """The state between epochs."""
        own = copy.deepcopy(self.sampler.state_dict()) if is_stateful(self.sampler) else None  # type: ignore[attr-defined]
        generator = _text_of(self.generator())
        return {"position": 0, "epoch": self.epoch(), "generator": generator, "sampler": own, "ranks": self.ranks()}

    def _number(self, *names: str) -> int | None:
        """The first of these attributes that the sampler, or the one within it, has as a whole number."""
        found = (getattr(layer, name, None) for layer in (self.sampler, self.innermost()) for name in names)
        return next((number for number in found if type(number) is int), None)

    def rank(self) -> int | None:
        """Whose share the sampler gives, if it says."""
        return self._number("process_index", "rank")

    def ranks(self) -> int | None:
        """Among how many the sampler divides the data, if it says."""
        return self._number("num_processes", "num_replicas")

    def load(self, saved: dict[str, Any], mid_epoch: bool) -> None:
        if mid_epoch and (before := saved.get("ranks", self.ranks()) or 1) != (self.ranks() or 1):
            raise StateError(
                f"the state is from the middle of an epoch that its sampler divided among {before} ranks, and there "
                f"are now {self.ranks() or 1}; finish the epoch on as many, or from the start of a run have "
                'world_size="auto" divide the data in place of the sampler'
            )
        if not mid_epoch and "ambient" not in saved and saved["sampler"] is not None:
            self.sampler.load_state_dict(saved["sampler"])  # type: ignore[attr-defined]
        if saved["epoch"] is not None and self.epoch() is not None:
            self.innermost().set_epoch(saved["epoch"])
        _restore(self.generator(), saved["generator"])


def _text_of(generator: Any) -> str | None:
    return None if generator is None else str(generator.get_state().numpy().tobytes().hex())


def _restore(generator: Any, text: str | None) -> None:
    if generator is not None and text is not None:
        generator.set_state(generator.get_state().new_tensor(list(bytes.fromhex(text))))


def _for_python(drawn: Any, batched: bool) -> Any:
    """Anything but plain numbers travels as a pickle, so that the dataset gets just what the sampler gave."""
    if not batched and type(drawn) is int and 0 <= drawn < _LARGEST:
        return [drawn]
    if batched and type(drawn) is list and set(map(type, drawn)) == {int} and min(drawn) >= 0 and max(drawn) < _LARGEST:
        return drawn[:]  # a sampler may fill the same list again
    body = pickle.dumps(drawn, pickle.HIGHEST_PROTOCOL)
    count = len(drawn) if batched and hasattr(drawn, "__len__") else 1
    return struct.pack("3Q", _PICKLED, count, len(body)) + body + bytes(-len(body) % 8)


def _for_native(drawn: Any, batched: bool) -> Any:
    indices = np.asarray(drawn if batched else [drawn])
    if indices.ndim != 1 or (indices.size and (indices.dtype.kind not in "iu" or indices.min() < 0)):
        raise IndexError(f"a native source's indices are whole numbers from 0 up, but the sampler gave {drawn!r:.200}")
    return indices.astype(np.int64)


class Sampling:
    """One epoch of an order. With a `key`, the sampler draws from global generators that are seeded for each draw."""

    def __init__(self, order: Order, native: bool, key: int | None, saved: dict[str, Any] | None = None) -> None:
        self.order = order
        self._encode = _for_native if native else _for_python
        self._key = key
        self._saved = saved
        self._iterator: Iterator[Any] | None = None
        self._first = self._next = saved["position"] if saved else 0
        self._ended = bool(saved and saved.get("ended"))
        self._ahead: deque[Any] = deque()
        self._places: deque[dict[str, Any]] = deque()  # before each draw, if the sampler keeps a state
        self._keeps_state = False
        self._latest: int | None = None  # a digest of that state, after the latest draw

        # A sampler with no state is replayed, and a checksum of its draws shows whether that gives the same ones.
        self._sums: deque[tuple[int, int]] = deque([] if order.is_stock else [(self._next, 0)])
        self._drawer = process_group_ranks()[0], order.epoch()  # another rank or epoch may have other draws
        self._expected = saved.get("checksums", {}).get(self._drawer) if saved else None

    def begin(self) -> None:
        """What torch does as an iteration starts: a BatchSampler leaves its sampler alone until the first draw."""
        if self.order.group is None and not self.order.arrays and not self._saved:
            self._iterator = iter(self.order.sampler)

    def _place(self) -> dict[str, Any]:
        iterator: Any = self._iterator
        of_iterator = copy.deepcopy(iterator.state_dict()) if is_stateful(iterator) else None
        if not self._places:
            return self._first_place | {"iterator": of_iterator}
        return self._first_place | {
            "position": self._next,
            "sampler": self.order.save()["sampler"],
            "iterator": of_iterator,
            "ended": self._ended,
        }

    def _start(self) -> None:
        order, saved = self.order, self._saved
        if saved:
            _restore(order.generator(), saved["generator"])
            if saved["sampler"] is not None:
                order.sampler.load_state_dict(saved["sampler"])  # type: ignore[attr-defined]
        ambient = None if self._key is not None or order.generator() is not None else seeds.torch_generator()
        _restore(ambient, saved.get("ambient") if saved else None)
        self._first_place = order.save() | {"position": self._first, "ambient": _text_of(ambient)}
        if self._iterator is None:
            self._iterator = order.arrays() if order.arrays else iter(order.sampler)
        if saved and saved.get("iterator") is not None:
            self._iterator.load_state_dict(saved["iterator"])  # type: ignore[attr-defined]
        self._keeps_state = is_stateful(order.sampler) or is_stateful(self._iterator)
        self._start_place = self._place()
        self._places.append(self._start_place)

    def _take(self) -> Any:
        order, iterator = self.order, self._iterator
        assert iterator is not None
        if order.arrays:
            return next(iterator, None)
        if not order.group:
            drawn = next(iterator, _END)
            return None if drawn is _END else self._encode(drawn, order.batched)
        taken = list(next_items(iterator, order.group))
        self._ended = len(taken) < order.group  # its own state may now be that of the next epoch
        return None if len(taken) < (order.group if order.drop_last else 1) else self._encode(taken, order.batched)

    def _draw(self) -> Any:
        if not self._places:
            self._start()
        drawn = None if self._ended else self._take()
        if drawn is None and self._keeps_state and not self._next:
            self._iterator, self._ended = iter(self.order.sampler), False  # its state was of the last epoch's end
            drawn = self._take()
        if drawn is None:
            self._ended = True
            return None
        self._next += 1
        if self._sums:
            self._add_to_checksum(drawn)
        if self._keeps_state:
            self._note_place()
        return drawn

    def _note_place(self) -> None:
        """A state that a draw leaves as it was does not tell the place. Any may change as an iteration begins."""
        place, earlier = self._place(), self._latest
        self._latest = digest_of((place["sampler"], place["iterator"]))
        if self._latest == earlier and not self._ended:
            self._keeps_state, self._places = False, deque([self._start_place])
        elif earlier is not None and self._latest != earlier:
            self._places.append(place)

    def _add_to_checksum(self, drawn: Any) -> None:
        """Only plain indices count, since equal objects need not have equal pickles."""
        words = b"" if type(drawn) is bytes else np.asarray(drawn, np.int64).tobytes()
        self._sums.append((self._next, zlib.crc32(words, self._sums[-1][1])))
        if self._expected and self._expected[0] == self._next and self._expected != self._sums[-1]:
            raise StateError(
                "the sampler gives another order than when the state was saved, so samples would be lost or repeated; "
                "pass `seed=` and draw from the global generators, or give it a state_dict() that holds its place"
            )

    def _draw_apart(self) -> Any:
        starts = not self._places
        if self._ended and not starts:
            return None
        apart = (self._key is not None and (starts or not self.order.is_stock)) or (starts and self._saved)
        if not apart:
            return self._draw()
        with seeds.preserved():
            if self._key is not None:
                seeds.seed_all(seeds.derive(self._key, self._next))
            return self._draw()

    def draw(self, position: int) -> Any:
        """The library's batch sampler. On a resume it asks from 0 on, and discards what has been delivered."""
        if position < self._first:
            return []
        return self._ahead.popleft() if self._ahead else self._draw_apart()

    def draw_ahead(self, count: int) -> None:
        """Has the sampler give `count` draws in all, though the library has yet to ask for them."""
        while self._next < count and (drawn := self._draw_apart()) is not None:
            self._ahead.append(drawn)

    def forget_before(self, position: int) -> None:
        while len(self._places) > 1 and self._places[1]["position"] <= position:
            self._places.popleft()
        while len(self._sums) > 1 and self._sums[1][0] <= position:
            self._sums.popleft()

    def save(self, position: int) -> dict[str, Any]:
        """A place from which the draws at `position` and after can be made again."""
        self.forget_before(position)
        if not self._places:
            return self._saved or self.order.save()
        is_replayed = self._sums and self._places[0] is self._start_place
        return self._places[0] | {"checksums": {self._drawer: self._sums[0]} if is_replayed else {}}
