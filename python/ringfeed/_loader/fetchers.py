"""The caller's side of a fetcher: making one, and what hears its reports."""

from collections.abc import Callable
from typing import Any

from ringfeed._loader.config import LoaderConfig
from ringfeed._loader.ranks import process_group_ranks
from ringfeed._loader.state import State
from ringfeed._sources.collated import Collator
from ringfeed._worker import seeds
from ringfeed._worker.carrier import Carrier
from ringfeed._worker.fetcher import FetcherSpec, MapFetcher
from ringfeed._worker.iterable_fetcher import IterableFetcher
from ringfeed._worker.members import members_of
from ringfeed._worker.rank_division import refuse_second_division
from ringfeed._worker.report import Reports
from ringfeed._worker.sharding_detection import ShardingDetector
from ringfeed._worker.statefulness import is_stateful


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
    is_live = start.is_live and local
    overrides = not is_live and (start.loaded or not may_be_changed)
    told, exact = start.dataset_epoch, config.seeded and not local
    stored_told = told if start.batches else None
    return Carrier(config.dataset, dict(start.datasets), told, overrides, exact, stored_told, is_live)


def make_fetcher(
    config: LoaderConfig, options: dict[str, Any], start: State
) -> tuple[MapFetcher | IterableFetcher, FetcherSpec, ShardingDetector | None]:
    """It adds to the library's `options`."""
    workers, world_size = options["workers"], options["world_size"]
    common = config.dataset, *_common(config, options), _carrier(config, start, not workers)
    if not config.iterable:
        length = 0 if config.order else len(config.dataset)
        return MapFetcher(*common), FetcherSpec(length, True, config.keeps_state), None

    members, detector = members_of(config.dataset), None
    options["shards"] = max(workers, 1) * world_size
    for member in members if world_size > 1 and config.sharding != "replicate" else ():
        refuse_second_division(member, config.init if workers else None, process_group_ranks()[1] > 1)
    if config.sharding == "auto" and workers > 1 and world_size == 1:
        detector = ShardingDetector(workers, len(members), awaits_init=config.init is not None)
        detector.load(start.verdicts)
    fetcher = IterableFetcher(
        *common,
        goes_on=bool(options["steps_per_epoch"]),
        batch_size=options["batch_size"] or 1,
        drop_last=options["drop_last"],
        replayable=config.seeded or all(map(is_stateful, members)),
        world_size=world_size,
        sharding=config.sharding,
        detector=detector,
        begin_epoch=config.begin_epoch,
    )
    return fetcher, FetcherSpec(None, fetcher.replayable, config.keeps_state), detector


def make_reports(config: LoaderConfig, epoch: int, warn: Callable[[str], None]) -> Reports:
    ranks = config.options["rank"], config.options["world_size"]
    return Reports(type(config.dataset).__name__, epoch, *ranks, warn)
