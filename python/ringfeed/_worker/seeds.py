"""The global generators of `random`, NumPy and torch. torch is touched only if the program has imported it."""

import functools
import hashlib
import random
import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.random  # NumPy loads it lazily, and each worker would do so again

from ringfeed._compat import twisters
from ringfeed._worker.digest import digest_of

# What get_worker_info().seed gives, and that again once the dataset has read it in this epoch: a replay needs the same.
of_worker: int | None = None
shown: int | None = None


def derive(*parts: int | str) -> int:
    """A 62-bit seed. Resumed runs depend on it, so it must not change."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 2


def torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _seed_numpy(seed: int) -> None:
    np.random.seed((seed & 0xFFFFFFFF, seed >> 32, 1))  # with the same words as `random`, it would draw the same


def seed_all(seed: int) -> None:
    random.seed(seed)
    _seed_numpy(seed)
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


_RANDOM: Any = random.seed.__self__  # type: ignore[attr-defined]


@functools.cache
def _twisters() -> tuple[int | None, twisters.NumPyTwister | None]:
    return twisters.of_random(_RANDOM), twisters.of_numpy(np.random.rand.__self__)  # type: ignore[attr-defined]


def locate() -> tuple[Any, ...]:
    """For python/ext/seeding.c, which does as seed_all() does: how to seed each generator, and where its state is."""
    generator, (of_random, of_numpy) = torch_generator(), _twisters()
    of_torch = generator and twisters.of_torch(generator)
    addresses = (of_random + 4 if of_random else 0, *(of_numpy or (0, 0, 0))[:3], *(of_torch or (0, 0)))
    return _RANDOM, (random.seed, _seed_numpy, generator and generator.manual_seed), addresses


@functools.cache
def _state_memory() -> tuple[list[memoryview], Callable[[], bool]]:
    """That of `random` and NumPy, which is 50 times as quick to copy as to ask for; and whether it is still in use."""
    of_random, of_numpy = _twisters()
    if not of_random or not of_numpy:
        return [], lambda: False
    states = [twisters.memory_at(address, twisters.STATE_BYTES) for address in (of_random, of_numpy.words)]
    pointer = twisters.memory_at(of_numpy.pointer, struct.calcsize("P")).cast("P")
    return [*states, twisters.memory_at(of_numpy.normal, twisters.NORMAL_BYTES)], lambda: pointer[0] == of_numpy.words


class preserved:
    """Hides the seeding and drawing within from the caller's own streams. With no workers, it is around each batch."""

    def __enter__(self) -> None:
        memory, is_in_use = _state_memory()
        self._asked = None if is_in_use() else (random.getstate(), np.random.get_state(legacy=False))
        self._copies = [(view, view.tobytes()) for view in memory]
        self._normal = _RANDOM.gauss_next
        self._torch = torch_generator()
        self._of_torch = self._torch and self._torch.get_state()

    def __exit__(self, *raised: object) -> None:
        for view, copy in self._copies:
            view[:] = copy
        _RANDOM.gauss_next = self._normal
        if self._asked:
            random.setstate(self._asked[0])
            np.random.set_state(self._asked[1])
        if self._torch is not None:
            self._torch.set_state(self._of_torch)
