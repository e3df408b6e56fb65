"""Telling a worker_init_fn that shards an iterable dataset from one that only seeds."""

import os
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ringfeed._worker import sharding
from ringfeed._worker.digest import digest_of
from ringfeed._worker.reachable import Reachable, Reference


def _is_generator(thing: object) -> bool:
    of_torch = getattr(sys.modules.get("torch"), "Generator", ())
    return issubclass(type(thing), (random.Random, np.random.Generator, np.random.RandomState, of_torch))


def _values(references: list[Reference]) -> dict[Any, Any]:
    """By their places. An object counts as itself, since the references to its contents are listed too."""
    return {
        (id(holder), key): digest_of(value) if type(value) in (int, float, str, np.ndarray) else id(value)
        for holder, key, value in references
        if not _is_generator(holder)
    }


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if "SEED" not in name and "THREADS" not in name}


def run_init(init: Callable[[int], None], worker: int, dataset: Any, over_ranks: bool) -> bool:
    """Calls it, and says whether it may have sharded: changed what the dataset can see, other than a generator."""
    held = Reachable(dataset).references  # which keeps their ids from being used again
    before, environment, looked_at = _values(held), _environment(), set[str]()
    sharding.place.on_ask = looked_at.add
    try:
        init(worker)
    finally:
        sharding.place.on_ask = None
    if over_ranks and "share" not in looked_at:  # its argument is the same on every rank
        return False

    references = Reachable(dataset).references
    generators = {(id(holder), key): None for holder, key, value in references if _is_generator(value)}
    if "dataset" in looked_at and not generators:  # what it did may be out of sight, in a reader that is written in C
        return True
    return before | generators != _values(references) | generators or environment != _environment()
