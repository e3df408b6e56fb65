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


def epoch_begun(resumed: bool) -> int | None:
    """The epoch, if the caller is Lightning's training loop and asks for that epoch's first batch.

    Lightning ends an epoch by counting batches, so a state that it saves at the last one is still within the old epoch,
    and it uses the resumed iterator for the new one. From a checkpoint between epochs it loads no state at all.
    """
    fetcher: Any = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if not _is_lightning(module) or ".loops." not in module:
            continue
        owner = frame.f_locals.get("self")
        if module.endswith(".fetchers"):
            fetcher = owner
        elif owner is not None:
            # With no length to go by, it takes a batch ahead before it has restored its count.
            counts = getattr(fetcher, "length", None) is not None
            starts = getattr(fetcher, "fetched", None) == 0 and (counts or not resumed)
            return owner.trainer.current_epoch if starts and module.endswith(("fit_loop", "epoch_loop")) else None
    return None
