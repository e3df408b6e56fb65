"""Finds what a transform gives by trying it on a few samples.

That happens in a worker of its own. In the training process the function might start threads, as PyAV does, and the
workers that are forked later would wait for them for ever.
"""

import contextlib
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError, Error, SampleError, TimeoutError, WorkerError
from ringfeed._fields import VARIABLE, Field, is_string
from ringfeed._options import choice
from ringfeed._sources.columns import Layout
from ringfeed._sources.node import Node, S
from ringfeed._sources.nulls import exceeds_float64
from ringfeed._sources.stages.outputs import Output, array_of, field_of, named, type_text
from ringfeed._sources.stages.subset import subset
from ringfeed._worker.failure import Mailbox
from ringfeed._worker.main import WorkerConfig, WorkerMain

_SAMPLES, _RUNS = 32, 4
_TIMEOUT = 120.0  # for one sample
_WAY_OUT = "declare its output with `fields=`, and it needs no trial"


class Seen(NamedTuple):
    """What the function gave for one sample."""

    layout: Layout
    fields: dict[str, Field | None]  # None for a null
    large: set[str]  # those that float64 would round


def describe(result: Any, given: Mapping[Field, Any]) -> bytes:
    """In the trial's worker. `given` is the sample that the function was called with."""
    layout, values = named(result)
    seen = Seen(layout, dict.fromkeys(values), set())
    if not values:
        raise TypeError("the transform gave no fields")
    for name, value in values.items():
        if not isinstance(name, str):
            raise TypeError(f"the transform gave the key {name!r}, but a field's name is a str")
        if value is None:
            continue
        field = field_of(name, value)
        if "int" in field.dtype:  # it has the classes of the value that it is, or else of the field whose name it has
            origins = [old for old, was in given.items() if was is value] + [old for old in given if old.name == name]
            field = replace(field, classes=origins[0].classes if origins else None)
            if exceeds_float64(array_of(name, value)):
                seen.large.add(name)
        seen.fields[name] = field
    return pickle.dumps(seen)


def samples_to_try(source: S) -> S:
    """Runs from all over the source, since it may be sorted. A stream has only its start to offer."""
    if not source.replayable:
        raise ArgumentError(f"a source that can be read only once has no samples to try a transform on; {_WAY_OUT}")
    if source.iterable or len(source) <= _SAMPLES:
        return source
    length = _SAMPLES // _RUNS
    starts = [run * (len(source) - length) // (_RUNS - 1) for run in range(_RUNS)]
    return subset(source, [start + step for start in starts for step in range(length)])


def _take(loader: _core.Loader) -> list[Seen]:
    seen: list[Seen] = []
    with contextlib.suppress(SampleError):  # there are more bad ones than `max_skipped`
        while len(seen) < _SAMPLES and isinstance(batch := loader.next(True), _core.Batch):
            seen += map(pickle.loads, batch.columns()[0])
    if not seen:
        raise loader.skipped() or ArgumentError(f"the source has no sample to try the transform on; {_WAY_OUT}")
    return seen


def _read(described: Node) -> list[Seen]:
    worker_main = WorkerMain(1, 0, 0, 1, "fork", Mailbox(shared=True), None)
    worker_main.fork_with(WorkerConfig(None, None, None, None))
    options = {"workers": 1, "shards": 1, "epochs": 1, "timeout": _TIMEOUT, "on_error": choice("on_error", "skip")}
    loader = _core.open_loader(described._handle, options, None, worker_main)
    try:
        return _take(loader)
    except TimeoutError as error:
        raise TimeoutError(
            f"the transform gave no result in {_TIMEOUT:g} s in its trial, which runs in a forked process; {_WAY_OUT}. "
            'If it waits for threads that were started before the fork, also pass multiprocessing_context="spawn"'
        ) from error
    except WorkerError as error:
        raise WorkerError(f"the process that the transform was tried in has died: {error}") from None
    except Error as error:
        if (raised := worker_main.mailbox.find(error)) is None:
            raise
        raised.add_note(f"That was the transform's trial, in a forked process. If it cannot run there, {_WAY_OUT}.")
        raise raised from None
    finally:
        loader.close()


def _holding(name: str, seen: Sequence[Field]) -> Field:
    """The field that holds all of them."""
    if not seen:
        raise TypeError(f"the transform gave only None for `{name}`, so the field's type is not known; {_WAY_OUT}")
    first = seen[0]
    for other in seen:
        if len(other.shape) != len(first.shape) or (other.dtype != first.dtype and any(map(is_string, (first, other)))):
            raise TypeError(f"the transform gave `{name}` as {type_text(first)}, and also as {type_text(other)}")
    if is_string(first):
        return Field(name, first.dtype, nullable=True)
    typed = [each for each in seen if 0 not in each.shape] or seen  # an empty list has no type of its own
    dtype = np.result_type(*(each.dtype for each in typed)).name
    sizes = zip(*(each.shape for each in seen), strict=True)
    shape = tuple(size[0] if size[0] and len(set(size)) == 1 else VARIABLE for size in sizes)
    return Field(name, dtype, shape, classes=first.classes if "int" in dtype else None, nullable=True)


def output_of(described: Node) -> Output:
    """The samples of `described` are what describe() returns."""
    seen = _read(described)
    first = next((each for each in seen if any(each.fields.values())), seen[0])

    # One with other fields is a bad sample, and fails when it is loaded.
    seen = [each for each in seen if each.layout == first.layout and each.fields.keys() == first.fields.keys()]
    fields, nulls = [], {}
    for name in first.fields:
        present = [field for each in seen if (field := each.fields[name])]
        fields.append(_holding(name, present))
        if len(present) < len(seen):
            nulls[name] = any(name in each.large for each in seen)
    return Output(tuple(fields), first.layout, nulls, declared=False)
