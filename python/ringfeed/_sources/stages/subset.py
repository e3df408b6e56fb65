"""Some of a source's samples. rf_source_concat(3) has the rules."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._sources.node import Node, S, checked

_MOST_SAMPLES = (1 << 64) - 1


def _made(call: str, source: S, *arguments: Any) -> S:
    handle = getattr(_core, call)([source._handle], *arguments)
    return source._make(handle, (_made, call, source, *arguments), [source])


def _rising(source: S, indices: range) -> S:
    """The library cuts a range at the source's end, and takes its numbers in 64 bits."""
    stop = min(max(indices.stop, 0), _MOST_SAMPLES)
    return _made("range", source, min(indices.start, stop), stop, min(indices.step, _MOST_SAMPLES))


def _range_of(source: Node, piece: slice) -> range:
    if source.length is not None:
        return range(source.length)[piece]
    if any(number is not None and number < 0 for number in (piece.start, piece.stop, piece.step)):
        raise TypeError(
            "a slice cannot count from the end of a source of unknown length; a snapshot records it, and files "
            'that are opened with mode="map" have one'
        )
    return range(_MOST_SAMPLES)[piece]


def _check_range(source: Node, indices: range) -> None:
    for index in (indices[0], indices[-1]) if indices else ():
        if index < 0:
            raise ArgumentError(f"{indices} has the index {index}, but `indices` must be whole numbers from 0 up")
        if source.length is not None and index >= source.length:
            raise ArgumentError(
                f"{indices} has the index {index}, but the source has {source.length} samples; "
                "a slice takes as many as there are"
            )


def subset(source: S, indices: Iterable[int] | slice) -> S:
    """The samples at `indices`. A slice or a range takes no memory, and suits an iterable source too.

    An index past the end is an error. Only a slice stops there, as it does in a list.
    """
    source = checked(source)
    if isinstance(indices, slice):
        indices = _range_of(source, indices)
    if isinstance(indices, range):
        _check_range(source, indices)
        if indices.start >= 0 and indices.step > 0:
            return _rising(source, indices)
    listed = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if listed.ndim != 1 or (listed.size and (listed.dtype.kind not in "iu" or listed.min() < 0)):
        raise ArgumentError("`indices` must be whole numbers from 0 up; for a mask, use numpy.flatnonzero()")
    return _made("subset", source, listed.astype(np.uint64).tobytes())


def split(source: S, fractions: Sequence[float], *, seed: int = 0) -> list[S]:
    """Random shares that have each sample once between them: `train, valid = split(source, [0.9, 0.1])`."""
    if np.ndim(fractions) != 1 or min(fractions, default=-1) < 0 or not math.isclose(math.fsum(fractions), 1):
        raise ArgumentError(f"`fractions` must be shares that add up to 1, such as [0.9, 0.1], not {fractions}")
    source = checked(source)
    edges = [0.0, *(min(edge, 1.0) for edge in itertools.accumulate(fractions[:-1])), 1.0]
    return [_made("split", source, *pair, seed) for pair in itertools.pairwise(edges)]
