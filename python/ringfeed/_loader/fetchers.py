"""The caller's side of a fetcher: making one, and hearing what it finds out about sharding."""

from collections.abc import Callable
from typing import Any

from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.state import State
from ringfeed._sources.collated import Collator
from ringfeed._worker import seeds
from ringfeed._worker.carrier import Carrier
from ringfeed._worker.fetcher import Envelope, FetcherSpec, MapFetcher
from ringfeed._worker.iterable_fetcher import IterableFetcher, members_of
from ringfeed._worker.sharding_detection import ShardingDetector
from ringfeed._worker.statefulness import is_stateful

_SINGLE = (
    "{} does not divide its data among the workers, so one of them reads it all, and no sample comes twice. To use "
    "them all, shard in its __iter__: `for item in ringfeed.shard(self.items)`. A random stream or a shared queue "
    'wants sharding="replicate", which runs it in every worker as torch does; sharding="single" silences this warning'
)
_IDENTICAL = (
    "the workers' first batches are identical, so {} probably gives every sample once for each worker. If so, shard in "
    'its __iter__ with ringfeed.shard(), or pass sharding="single"'
)


class ShardingReports:
    def __init__(self, config: LoaderConfig, warn: Callable[[str], None]) -> None:
        self._dataset, self.warn = config.dataset, warn
        self.detector: ShardingDetector | None = None
        self.is_watching = False
        self._digests: set[bytes] = set()

    def begin_epoch(self) -> None:
        self.is_watching, self._digests = self.detector is not None, set()

    def watch(self) -> None:
        """After each batch and at the end, for as long as `is_watching`."""
        self.is_watching = self.detector is not None and not self.detector.is_complete()
        for index, member in enumerate(members_of(self._dataset)):
            if self.detector and (detection := self.detector.get(index)) and detection.single:
                self.warn(_SINGLE.format(type(member).__name__))

    def read(self, envelope: Envelope, padding: bool) -> None:
        for text in envelope.warnings:
            self.warn(text)
        if envelope.digest in self._digests and not padding:
            self.warn(_IDENTICAL.format(type(self._dataset).__name__))
        if envelope.digest:
            self._digests.add(envelope.digest)


def _common(config: LoaderConfig, options: dict[str, Any]) -> tuple[Callable[[Any], Any], bool, bool, int | None, bool]:
    assert config.collate is not None
    key = seeds.derive(options["seed"], config.salt) if config.seeded else None
    pads = config.iterable and bool(options["steps_per_epoch"] or options["world_size"] > 1)
    return config.collate, config.batched, not options["workers"], key, pads


def make_collator(config: LoaderConfig, options: dict[str, Any]) -> Collator:
    return Collator(config.source, *_common(config, options), None, config.convert)


def _carrier(config: LoaderConfig, start: State, local: bool) -> Carrier | None:
    """The caller may have changed a dataset that runs in its process, or have given one an epoch behind our back."""
    if not config.keeps_state:
        return None
    may_be_changed = local or (hasattr(config.dataset, "set_epoch") and start.dataset_epoch is None)
    overrides = start.loaded or not may_be_changed
    return Carrier(config.dataset, dict(start.datasets), start.dataset_epoch, overrides, config.seeded and not local)


def make_fetcher(
    config: LoaderConfig, options: dict[str, Any], start: State, reports: ShardingReports
) -> tuple[MapFetcher | IterableFetcher, FetcherSpec]:
    """It adds to the library's `options`."""
    workers, world_size = options["workers"], options["world_size"]
    common = config.dataset, *_common(config, options), _carrier(config, start, not workers)
    if not config.iterable:
        return MapFetcher(*common), FetcherSpec(0 if config.order else len(config.dataset), True, config.keeps_state)

    members = members_of(config.dataset)
    options["shards"] = shards = max(workers, 1) * world_size
    detects_sharding = config.sharding == "auto" and shards > 1
    if detects_sharding and world_size == 1:
        reports.detector = ShardingDetector(workers, len(members))
        reports.detector.load(start.verdicts)
    fetcher = IterableFetcher(
        *common,
        goes_on=bool(options["steps_per_epoch"]),
        batch_size=options["batch_size"] or 1,
        drop_last=options["drop_last"],
        replayable=config.seeded or all(map(is_stateful, members)),
        world_size=world_size,
        detects_sharding=detects_sharding,
        compared=config.sharding in ("auto", "all") and workers > 1,
        detector=reports.detector,
        begin_epoch=config.begin_epoch,
    )
    return fetcher, FetcherSpec(None, fetcher.replayable, config.keeps_state)
