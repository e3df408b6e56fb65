"""Cheap stand-ins for a source, on which to try a function."""

import contextlib
import os
import pickle
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from ringfeed import _core
from ringfeed._errors import UnsupportedError
from ringfeed._fields import Field
from ringfeed._sources.node import Node, S
from ringfeed._sources.stages.function import Function, staged
from ringfeed._sources.stages.outputs import Output
from ringfeed._sources.stages.subset import subset

SAMPLES = 32
_RUN, _REGIONS = 8, 4

# What the latest trials gave. The next stage is tried on that, so that a pipeline's stages are not all run again.
_MOST_KEPT = 4
_examples: weakref.WeakKeyDictionary[Node, tuple[list[bytes], Output]] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_examples.clear)


def keep_examples(source: Node, examples: Sequence[bytes | None], output: Output) -> None:
    if all(examples):
        _examples[source] = [each for each in examples[:SAMPLES] if each], output
    for oldest in list(_examples)[:-_MOST_KEPT]:
        _examples.pop(oldest, None)


def _of_examples(source: S) -> S | None:
    """The source as it would be if the nearest function beneath it gave only what its trial did."""
    if (kept := _examples.get(source)) is None:
        given = _of_examples(source._inputs[0]) if source._is_stage else None
        return given and source._on([given])
    examples, output = kept
    numbers = np.arange(len(examples), dtype=np.uint8)
    place = numbers.ctypes.data, np.int64(1).tobytes(), 0, False, False
    handle = _core.from_arrays([Field("data", "uint8")], [place], len(numbers), False, numbers)
    unpickle = Function(lambda number: pickle.loads(examples[number]), "transform", {})
    return staged(source._make(handle, (), layout="single"), unpickle, output)


def _spread(source: S, count: int) -> S:
    """Runs from all over the source, since it may be sorted. A stream has only its start to offer."""
    if source.iterable:
        with contextlib.suppress(UnsupportedError):  # it makes its own batches
            return subset(source, slice(count))
        return source
    if len(source) <= count:
        return source
    length = count // _REGIONS
    starts = np.array([region * (len(source) - length) // (_REGIONS - 1) for region in range(_REGIONS)])
    steps = np.arange(length).reshape(-1, 1, _RUN)
    return subset(source, (steps + starts[:, None]).ravel())


def cut(source: S, count: int) -> S:
    """The source as it would be if its stages had only `count` samples to read, however few a filter keeps."""
    if source._is_stage and source.iterable:
        return source._on([cut(source._inputs[0], count)])
    return _spread(source, count)


def previews(source: S, may_drop: bool) -> Iterator[tuple[S, int]]:
    """From the cheapest on, each with the number of samples that makes it enough. The last is the source itself."""
    if (of_examples := _of_examples(source)) is not None:
        yield of_examples, min(SAMPLES // 2, source.length or SAMPLES)
    if not source.iterable:
        yield cut(source, SAMPLES), SAMPLES // 2 if may_drop else 1
    elif not source._has_stage and not may_drop:
        yield source, SAMPLES
        return
    else:
        yield cut(source, 4 * SAMPLES), SAMPLES
    if source.iterable or may_drop:
        yield cut(source, 1 << 16), 4
        yield source, 4
