"""Sources made of other native sources. rf_source_concat(3) has the rules."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._fields import is_whole_array
from ringfeed._sources.source import Source, checked_source, make_source

_UNTIL = ("all", "first", "forever")  # as in rf_mix_until
_MOST_SAMPLES = (1 << 64) - 1


def _made(call: str, sources: Sequence[Source], *arguments: Any) -> Source:
    handle = getattr(_core, call)([checked_source(source)._handle for source in sources], *arguments)
    made = make_source(handle, (_made, call, sources, *arguments), sources)
    if call == "zip":  # which renames the fields
        nulls = [source._nulls.get(field.name) for source in sources for field in source.fields]
        made._nulls = {made.fields[index].name: masked for index, masked in enumerate(nulls) if masked is not None}
    return made


def mask_nulls(source: Source, *names: str) -> Source:
    """The same samples, with room in every batch for nulls in these fields of whole numbers.

    NumPy gets a masked array. torch gets a tensor of the field's own dtype, and `name_null`, which marks the nulls.
    """
    whole = [field.name for field in checked_source(source).fields if is_whole_array(field)]
    if not names or not all(name in whole for name in names):
        raise ArgumentError(
            f"name one or more of the fields that come as arrays of whole numbers, {whole}, not {names}"
        )
    made = make_source(source._handle, (mask_nulls, source, *names), [source])
    made._nulls |= dict.fromkeys(names, True)
    return made


def zip(*unnamed: Source, **named: Source) -> Source:
    """Sample i has the fields of each source's sample i. A name replaces that of an only field, or prefixes each."""
    names = [None] * len(unnamed) + [name.encode() for name in named]
    return _made("zip", [*unnamed, *named.values()], names)


def concat(sources: Iterable[Source]) -> Source:
    """One after another. They must have the same fields."""
    return _made("concat", list(sources))


def _rising(source: Source, indices: range) -> Source:
    """The library cuts a range at the source's end, and takes its numbers in 64 bits."""
    stop = min(max(indices.stop, 0), _MOST_SAMPLES)
    return _made("range", [source], min(indices.start, stop), stop, min(indices.step, _MOST_SAMPLES))


def _range_of(source: Source, piece: slice) -> range:
    if source.length is not None:
        return range(source.length)[piece]
    if any(number is not None and number < 0 for number in (piece.start, piece.stop, piece.step)):
        raise TypeError("a slice cannot count from the end of a source of unknown length; a snapshot records it")
    return range(_MOST_SAMPLES)[piece]


def _check_range(source: Source, indices: range) -> None:
    for index in (indices[0], indices[-1]) if indices else ():
        if index < 0:
            raise ArgumentError(f"{indices} has the index {index}, but `indices` must be whole numbers from 0 up")
        if source.length is not None and index >= source.length:
            raise ArgumentError(
                f"{indices} has the index {index}, but the source has {source.length} samples; "
                "a slice takes as many as there are"
            )


def subset(source: Source, indices: Iterable[int] | slice) -> Source:
    """The samples at `indices`. A slice or a range takes no memory, and suits an iterable source too.

    An index past the end is an error. Only a slice stops there, as it does in a list.
    """
    checked_source(source)
    if isinstance(indices, slice):
        indices = _range_of(source, indices)
    if isinstance(indices, range):
        _check_range(source, indices)
        if indices.start >= 0 and indices.step > 0:
            return _rising(source, indices)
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
