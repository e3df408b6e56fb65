"""Drawing one shard's samples from an iterable dataset, or from each member of a chain in turn."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ringfeed._compat.huggingface import forget_loaded_state
from ringfeed._errors import ArgumentError
from ringfeed._weak import weakly
from ringfeed._worker import seeds, sharding
from ringfeed._worker.carrier import next_items
from ringfeed._worker.fetcher import Fetcher
from ringfeed._worker.rank_division import share_within_rank
from ringfeed._worker.report import Ordering, ordering_of
from ringfeed._worker.sharding_detection import Detection, ShardingDetector
from ringfeed._worker.statefulness import OwnState
from ringfeed._worker.worker_init import run_init

# A carried state begins with a byte that says where the dataset was.
AT_END, MID_PASS, ABANDONED = b"e", b"m", b"a"

_CALLS_CHECKED = 4  # of shard() in an epoch, since a check can cost as much as the items' turn in the loop

_SINGLE = (
    "{} does not divide its data among the workers, so one of them reads it all, and no sample comes twice. To use "
    "them all, shard in its __iter__: `for item in ringfeed.shard(self.items)`. A random stream or a shared queue "
    'wants sharding="replicate", which runs it in every worker as torch does; sharding="single" silences this warning'
)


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
class ShardingFetcher(Fetcher):
    """What a worker knows of how its dataset is divided, which lasts from one epoch to the next."""

    batch_size: int
    world_size: int
    sharding: str  # as in LoaderConfig
    detector: ShardingDetector | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.asked: set[int] = set()  # the ids of the members that have, and may remember the answer

    def wrap_init(self, init: Callable[[int], None] | None) -> Callable[[int], None] | None:
        return partial(self._watch_init, init) if init and self.sharding == "auto" else init

    def _watch_init(self, init: Callable[[int], None], worker: int) -> None:
        shards = False
        try:
            shards = run_init(init, worker, self.dataset, over_ranks=self.world_size > 1)
        finally:
            if self.detector:
                self.detector.report_init(worker, shards)
        if shards:
            self.asked.update(map(id, members_of(self.dataset)))


class Members:
    def __init__(self, fetcher: ShardingFetcher, place: sharding.Place, index: int, count: int, epoch: int) -> None:
        self._fetcher, self._place, self._share, self._epoch = fetcher, place, (index, count), epoch
        place.on_shard = None
        self.all = members_of(fetcher.dataset)
        self.at = 0
        self.turns = 0  # taken, some of which may have given nothing
        self.own_state: OwnState | None = None  # of the member that is being read, and its iterator
        self.began_at = b""  # where the state was that the pass began with
        self.split = 1  # among how many ranks that member divides itself
        self.orderings: list[Ordering] = []
        self._iterator: Any = None
        self._samples: list[Any] = []
        self._probing = False
        self._generators: int | None = None  # their fingerprint, in the turn in which a member begins

    def has_ended(self) -> bool:
        return self.at == len(self.all)

    def _turn(self) -> int:
        return self.turns * self._share[1] + self._share[0]

    def _seed(self) -> None:
        if self._fetcher.key is not None:
            seeds.seed_all(seeds.derive(self._fetcher.key, self._epoch, self._turn()))

    def _note_shard(self, items: Any) -> None:
        after_draw = self._generators is not None and self._generators != seeds.fingerprint()
        if len(self.orderings) < _CALLS_CHECKED and (ordering := ordering_of(items, self.orderings, after_draw)):
            self.orderings.append(ordering)
        self._generators = None

    def _note_ask(self, what: str) -> None:
        detector = self._fetcher.detector
        if what != "share" and not detector:  # torch's habit is no reason for every rank to read all of it
            return
        self._place.on_ask, self._probing = None, False
        self._fetcher.asked.add(id(self.all[self.at]))
        if detector:
            detector.record(self.at, Detection(self._turn(), single=False))

    def _end_probe(self) -> None:
        if not self._probing:
            return
        self._place.on_ask, self._probing = None, False
        name = type(self.all[self.at]).__name__
        if not self._fetcher.detector:
            raise ArgumentError(
                f"`world_size` is {self._fetcher.world_size}, but {name} does not divide its data, so every rank would "
                'read all of it; call ringfeed.shard() in its __iter__, or pass sharding="replicate" if that is meant'
            )
        self._place.share, self._place.on_shard = (0, 1), None
        self._place.warnings.append(_SINGLE.format(name))
        self._fetcher.detector.record(self.at, Detection(self._turn(), single=True))

    def _is_mine(self, detection: Detection | None) -> bool:
        return not (detection and detection.single) or detection.turn % self._share[1] == self._share[0]

    def _enter(self) -> bool | None:
        """Whether this worker reads the member; None if it must let its turn pass."""
        fetcher, member, detection = self._fetcher, self.all[self.at], None
        if detector := fetcher.detector:
            detection = detector.wait_for(self.at, self._turn())

            # A chain is in order, so what follows a member that another reads alone waits for that one to end.
            follows = self.at > 0 and not self._is_mine(detector.get(self.at - 1))
            if follows and (detection is None or detection.turn > self._turn()):
                return None
        share = share_within_rank(member, self._share, fetcher.world_size) or self._share
        self.split = self._share[1] // share[1]
        self._place.share = (0, 1) if detection and detection.single else share
        self._probing = fetcher.sharding == "auto" and share[1] > 1 and detection is None
        self._place.on_ask = self._note_ask if self._probing else None
        if self._probing and id(member) in fetcher.asked:
            self._note_ask("share")
        elif detection and not detection.single:
            fetcher.asked.add(id(member))
        return self._is_mine(detection)

    def _open(self, saved: bytes | None = None) -> None:
        fetcher, self._iterator = self._fetcher, iter(())  # a member whose __iter__ raises is at its end
        self.own_state = OwnState(self.all[self.at])

        # Workers that go on from states of their own need not be in the same pass over the items.
        in_step = saved is None and not (self._epoch and fetcher.carrier)
        checks = in_step and fetcher.sharding != "replicate" and self._place.share[1] > 1
        self._place.on_shard = weakly(self._note_shard) if checks else None
        self._generators = seeds.fingerprint() if checks and self._share[1] == fetcher.world_size else None
        self._iterator = self.own_state.open(saved)

    def _leave(self) -> None:
        """An epoch that began in mid-pass goes on with the next, as does one whose state left it nothing to read."""
        forget_loaded_state(self.all[self.at])
        again = self.began_at == MID_PASS or (self.began_at == AT_END and not (self._samples or self.turns))
        self._iterator, self.own_state, self.began_at = None, None, b""
        self.at += not again

    def _gather(self) -> bool:
        """Fills `_samples`, until the batch is full or the members end. False if the turn passes instead."""
        samples, size = self._samples, self._fetcher.batch_size
        while len(samples) < size and self.at < len(self.all):
            mine = self._iterator is not None or self._enter()
            if mine is None:
                return False
            try:
                if mine and self._iterator is None:
                    self._open()
                if mine:
                    samples += next_items(self._iterator, size - len(samples))
            except BaseException:
                samples.clear()
                self._probing &= self._fetcher.detector is not None  # this exception says more than the refusal would
                raise
            finally:
                self._end_probe()
            if len(samples) < size:
                self._leave()
        return True

    def take_turn(self) -> list[Any] | None:
        """The samples of one batch, or None if the turn passes."""
        self._seed()
        try:
            if not self._gather():
                return None
            samples, self._samples = self._samples, []
            return samples
        finally:
            self.turns, self._generators = self.turns + 1, None
            if self._fetcher.detector:
                self._fetcher.detector.reach(self._share[0], None if self.has_ended() else self._turn())

    def jump(self, turns: int, member: int, saved: bytes) -> None:
        """To where that member saved its own state."""
        self._seed()
        self.turns, self.at = turns, member
        self._fetcher.asked.add(id(self.all[member]))
        if self._fetcher.detector:
            self._fetcher.detector.reach(self._share[0], self._turn())
        self._enter()
        self._open(saved)
