"""Sources made of other native sources. rf_source_concat(3) has the rules."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._sources.source import Source, checked_source, make_source

_UNTIL = ("all", "first", "forever")  # as in rf_mix_until


def _made(call: str, sources: Sequence[Source], *arguments: Any) -> Source:
    handle = getattr(_core, call)([checked_source(source)._handle for source in sources], *arguments)
    return make_source(handle, (_made, call, sources, *arguments), sources)


def zip(*unnamed: Source, **named: Source) -> Source:
    """Sample i has the fields of each source's sample i. A name replaces that of an only field, or prefixes each."""
    names = [None] * len(unnamed) + [name.encode() for name in named]
    return _made("zip", [*unnamed, *named.values()], names)


def concat(sources: Iterable[Source]) -> Source:
    """One after another. They must have the same fields."""
    return _made("concat", list(sources))


def subset(source: Source, indices: Iterable[int] | slice) -> Source:
    """The samples at `indices`. A slice or a range takes no memory, and suits an iterable source too."""
    checked_source(source)
    if isinstance(indices, slice | range):
        start, stop, step = indices.start or 0, indices.stop, 1 if indices.step is None else indices.step
        if start >= 0 and (stop is None or stop >= 0) and step > 0:
            ends = (1 << 64) - 1 if source.length is None else source.length
            stop = ends if stop is None else min(stop, ends) if isinstance(indices, slice) else stop
            return _made("range", [source], min(start, stop), stop, step)
        indices = range(len(source))[indices] if isinstance(indices, slice) else indices
    listed = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if listed.ndim != 1 or (listed.size and (listed.dtype.kind not in "iu" or listed.min() < 0)):
        raise ArgumentError("`indices` must be whole numbers from 0 up; for a mask, use numpy.flatnonzero()")
    return _made("subset", [source], listed.astype(np.uint64).tobytes())


def split(source: Source, fractions: Sequence[float], *, seed: int = 0) -> list[Source]:
    """Random shares that have each sample once between them: `train, valid = split(source, [0.9, 0.1])`."""
    if np.ndim(fractions) != 1 or min(fractions, default=-1) < 0 or not math.isclose(math.fsum(fractions), 1):
        raise ArgumentError(f"`fractions` must be shares that add up to 1, such as [0.9, 0.1], not {fractions}")
    edges = [0.0, *(min(edge, 1.0) for edge in itertools.accumulate(fractions[:-1])), 1.0]
    return [_made("split", [source], *pair, seed) for pair in itertools.pairwise(edges)]


def mix(
    sources: Iterable[Source],
    weights: Sequence[float] | None = None,
    *,
    until: Literal["all", "first", "forever"] = "all",
    label: str | None = None,
    shuffle_window: int | None = None,
) -> Source:
    """An iterable that interleaves sources by weight. `label` names a field for the number of each sample's source."""
    listed = list(sources)
    if until not in _UNTIL:
        raise ArgumentError(f"`until` must be one of {', '.join(map(repr, _UNTIL))}, not {until!r}")
    if weights is not None and len(weights) != len(listed):
        raise ArgumentError(f"there are {len(listed)} sources, but {len(weights)} weights")
    packed = np.asarray([1.0] * len(listed) if weights is None else weights, np.float64).tobytes()
    return _made("mix", listed, packed, label, _UNTIL.index(until), shuffle_window or 0)
