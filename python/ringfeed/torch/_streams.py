"""Dividing a native stream that has no `world_size`, where a framework would divide a dataset."""

from typing import Any

from ringfeed._loader.data_loader import DataLoader
from ringfeed._loader.ranks import gather, undivided
from ringfeed._sources.source import Source
from ringfeed._worker.digest import digest_of
from ringfeed.torch._native import Stream

_NEEDED_TO_READ = "on_error", "max_skipped", "worker_init_fn", "multiprocessing_context"


def stream_to_divide(loader: Any) -> Source | None:
    return loader.dataset.source if type(loader.dataset) is Stream and loader.world_size is None else None


def _identity(loader: Any, source: Source) -> int | None:
    """The state has the files' fingerprint. Arrays have none, so the first rows count too."""
    if not source.replayable:
        return None
    kept = {name: getattr(loader, name) for name in _NEEDED_TO_READ}
    probe = DataLoader(source, 16, num_workers=min(loader.num_workers, 1), seed=0, rank=0, world_size=1, **kept)
    first = next(iter(probe), None)
    return digest_of([loader.seed, repr(source), probe.state_dict(), first])


def check_same_data(loader: Any, source: Source) -> None:
    """All ranks must call this."""
    identities = gather(_identity(loader, source))
    if None in identities:
        raise undivided("but it can be read only once, so the ranks cannot compare their data")
    if len(set(identities)) > 1:
        raise undivided("but the ranks differ in their data or their `seed`")
