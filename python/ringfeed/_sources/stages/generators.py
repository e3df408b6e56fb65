"""The random generators that a function owns, as albumentations' Compose does.

Every worker of every epoch starts with a copy of them in the same state, and would draw the same numbers. So they are
seeded for each sample, as the global ones are.
"""

import collections
import contextlib
import gc
import hashlib
import itertools
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ringfeed._worker import seeds

# The search goes outwards from the function, and is bounded since a vocabulary or a whole trainer may hang from it.
_MOST_OBJECTS, _MOST_ITEMS = 20_000, 1000
_NOT_SEARCHED = sys.stdlib_module_names | {"numpy", "torch", "ringfeed"}  # their code, that is; their objects are
_LEAVES = {str, bytes, int, float, bool, type(None), set, frozenset, types.CodeType, types.FrameType, types.ModuleType}


class Generator(NamedTuple):
    seed: Callable[[int], object]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]


def _of_bits(bits: Any) -> Generator:
    def set_state(state: Any) -> None:
        bits.state = state

    def seed_pcg(seed: int) -> None:  # five times as quick as by way of a SeedSequence
        state = {"state": int.from_bytes(hashlib.blake2b(seed.to_bytes(8), digest_size=16).digest()), "inc": 1}
        bits.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}

    def seed_any(seed: int) -> None:
        bits.state = type(bits)(seed).state

    return Generator(seed_pcg if type(bits) is np.random.PCG64 else seed_any, lambda: bits.state, set_state)


def _of_random_state(legacy: Any) -> Generator:
    kind = legacy.get_state(legacy=False)["bit_generator"]

    def seed(seed: int) -> None:
        if kind == "MT19937":
            legacy.seed((seed & 0xFFFFFFFF, seed >> 32))
        else:
            legacy.set_state(np.random.RandomState(getattr(np.random, kind)(seed)).get_state(legacy=False))

    return Generator(seed, lambda: legacy.get_state(legacy=False), legacy.set_state)


def _as_generator(found: Any) -> Generator | None:
    kind, torch = type(found), seeds.torch_generator()  # isinstance() would run a proxy's code
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return Generator(found.seed, found.getstate, found.setstate)
    if issubclass(kind, np.random.BitGenerator):
        return _of_bits(found)
    if issubclass(kind, np.random.RandomState):
        return _of_random_state(found)
    if torch is not None and issubclass(kind, type(torch)):
        return Generator(found.manual_seed, found.get_state, found.set_state)
    return None


def _is_searched(module: object) -> bool:
    return str(module).partition(".")[0] not in _NOT_SEARCHED


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _used_by(function: types.FunctionType) -> Iterator[tuple[object, Any]]:
    """What it closes over, and whatever its code names among its globals and in the modules that it reaches."""
    used: list[tuple[str, Any]] = [("defaults", function.__defaults__), ("keywords", function.__kwdefaults__)]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            used.append((name, cell.cell_contents))
    names, scope, modules = dict.fromkeys(_names_in(function.__code__)), function.__globals__, set()
    if _is_searched(scope.get("__name__")):
        used += [(name, scope[name]) for name in names if name in scope]
    for key, value in used:  # which grows
        if type(value) is types.ModuleType and value not in modules and _is_searched(value.__name__):
            modules.add(value)
            used += [(f"{key}.{name}", vars(value)[name]) for name in names if name in vars(value)]
    return itertools.chain(used, vars(function).items())


def _parts_of(whole: Any) -> Iterable[tuple[object, Any]]:
    kind = type(whole)
    if kind is types.FunctionType:
        return _used_by(whole)
    if issubclass(kind, type):
        return [*vars(whole).items(), ("bases", whole.__bases__)] if _is_searched(vars(whole).get("__module__")) else []
    if issubclass(kind, np.random.Generator):
        return [("", whole.bit_generator)]
    if kind in (list, tuple):
        return enumerate(whole[:_MOST_ITEMS])
    if kind is dict:
        return list(itertools.islice(whole.items(), _MOST_ITEMS))
    try:
        attributes = list(object.__getattribute__(whole, "__dict__").items())
    except Exception:
        attributes = []
    return [*attributes, *enumerate(gc.get_referents(whole)[:_MOST_ITEMS])]  # slots, a method's self, the class


def owned_by(function: object) -> list[tuple[int, Generator]]:
    """Each with a salt from the names that lead to it, which is the same in any process."""
    shared = [random.seed.__self__, np.random.rand.__self__, seeds.torch_generator()]  # type: ignore[attr-defined]
    seen = {id(each): each for each in [function, *shared]}
    waiting, found = collections.deque([("", function)]), []
    while waiting:
        path, whole = waiting.popleft()
        if generator := _as_generator(whole):
            found.append((seeds.derive(path), generator))
        elif len(seen) < _MOST_OBJECTS:
            for key, part in _parts_of(whole):
                if type(part) not in _LEAVES and id(part) not in seen:
                    seen[id(part)] = part
                    waiting.append((f"{path}/{key if type(key) in (str, int) else ''}", part))

    # Two that are reached under keys with no name must still differ.
    return [(salt + sum(salt == other for other, _ in found[:at]), each) for at, (salt, each) in enumerate(found)]


def seed(owned: list[tuple[int, Generator]], sample_seed: int) -> None:
    for salt, generator in owned:
        generator.seed(sample_seed ^ salt)


class _SampleSeed(np.random.bit_generator.ISpawnableSeedSequence):
    """In place of a SeedSequence, which takes ten times as long to make."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._spawner: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype == np.uint64:  # as PCG64 asks
            return np.frombuffer(hashlib.blake2s(self._seed.to_bytes(8)).digest(), dtype)
        return np.random.SeedSequence(self._seed).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        self._spawner = self._spawner or np.random.SeedSequence(self._seed)
        return self._spawner.spawn(n_children)


def of_sample(sample_seed: int) -> np.random.Generator:
    """What a function gets as `rng`. Resumed runs depend on its numbers, so they must not change."""
    return np.random.Generator(np.random.PCG64(_SampleSeed(sample_seed)))  # type: ignore[arg-type]


@contextlib.contextmanager
def preserved(owned: list[tuple[int, Generator]]) -> Iterator[None]:
    """The training loop may draw from them too."""
    states = [(generator, generator.get_state()) for _, generator in owned]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)
