"""The global generators of `random`, NumPy and torch. torch is touched only if the program has imported it."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.random  # NumPy loads it lazily, and each worker would do so again

from ringfeed._worker.digest import digest_of

# What get_worker_info().seed gives, and that again once the dataset has read it in this epoch: a replay needs the same.
of_worker: int | None = None
shown: int | None = None


def derive(*parts: int | str) -> int:
    """A 62-bit seed. Resumed runs depend on it, so it must not change."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 2


def torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed((seed & 0xFFFFFFFF, seed >> 32, 1))  # with the same words as `random`, it would draw the same
    if (generator := torch_generator()) is not None:
        generator.manual_seed(seed)


def seed_worker(base_seed: int, worker: int) -> None:
    """As torch seeds these two in its own workers."""
    random.seed(base_seed + worker)
    np.random.seed(np.random.SeedSequence([worker, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]).generate_state(4))


def fingerprint() -> int:
    """It changes when any of the generators is drawn from."""
    generator = torch_generator()
    return digest_of(
        [hash(random.getstate()[1]), np.random.get_state(legacy=False), generator and generator.get_state()]
    )


@contextmanager
def preserved() -> Iterator[None]:
    """Hides the seeding and drawing within from the caller's own streams."""
    generator = torch_generator()
    states = random.getstate(), np.random.get_state(legacy=False), generator and generator.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if generator is not None:
            generator.set_state(states[2])
