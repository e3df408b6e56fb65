"""What has to be known of Lightning, without importing it."""

import sys
import traceback
from typing import Any


def _is_lightning(module: str) -> bool:
    return module.partition(".")[0] in ("lightning", "pytorch_lightning", "lightning_fabric")


def only_seeds(init: Any) -> bool:
    """Whether a worker_init_fn is the one that seed_everything(workers=True) adds, and so shards nothing."""
    function = getattr(init, "func", init)
    return getattr(function, "__name__", "") == "pl_worker_init_function" and _is_lightning(function.__module__)


def asks_for_first_batch() -> bool:
    """Whether Lightning is the caller, and is at the start of an epoch.

    It ends an epoch by counting batches, so a state that it saves between epochs is still within the old one. It then
    uses the resumed iterator for the new epoch, and only its own count tells that from a resume in mid-epoch.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if _is_lightning(module) and module.endswith(".fetchers"):
            fetcher = frame.f_locals.get("self")
            return getattr(fetcher, "length", None) is not None and getattr(fetcher, "fetched", None) == 0
    return False
