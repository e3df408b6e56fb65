"""A Python function as a native source's transform."""

import copy
import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._fields import Field, is_string
from ringfeed._sources.columns import Layout, arrange, to_value
from ringfeed._sources.node import Node, S, checked
from ringfeed._sources.stages import generators, trial
from ringfeed._sources.stages.outputs import MismatchError, Output, Slot, named
from ringfeed._sources.stages.stage import derive
from ringfeed._weak import weakly
from ringfeed._worker import current, seeds
from ringfeed._worker.failure import Mailbox

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_DTYPES = ["bool", *_INTEGERS, "float16", "float32", "float64", "text", "bytes"]
_DESCRIPTION = Output((Field("data", "bytes"),), "single", {}, declared=True)


class Transform:
    """With no `output` it is on trial, and gives a description of each result."""

    def __init__(self, function: Callable[[Any], Any], source: Node, output: Output | None) -> None:
        self._function, self._source, self._on_trial = function, source, output is None
        self.output = output or _DESCRIPTION
        self._given_names = [field.name for field in source.fields]
        self._to_convert = [(at, field) for at, field in enumerate(source.fields) if field.json or not is_string(field)]
        self._slots = {field.name: Slot(field, self.output.declared) for field in self.output.fields}
        self._owned: list[tuple[int, generators.Generator]] = []
        self._owned_in: Mailbox | None = None  # which stands for the process, since each worker sets its own

    def _run(self, values: list[Any], seed: int) -> list[Any] | tuple[str, int] | str:
        try:
            for index, field in self._to_convert:
                if (value := values[index]) is not None:
                    values[index] = json.loads(value) if field.json else to_value(value, field)
            seeds.seed_all(seed)
            for salt, generator in self._owned:
                generator.seed(seed ^ salt)
            result = self._function(arrange(tuple(values), self._given_names, self._source._layout))
            if self._on_trial:
                return [trial.describe(result, dict(zip(self._source.fields, values, strict=True)))]
            return self._stored(result)
        except MismatchError as mismatch:
            return str(mismatch)
        except Exception as exception:
            return current.post(exception)

    def _stored(self, result: Any) -> list[Any]:
        if self.output.layout == "single" and self.output.declared:  # under any name, and a dict if it is JSON
            return [slot.stored(result) for slot in self._slots.values()]
        layout, values = named(result)
        if layout != self.output.layout or values.keys() != self._slots.keys():
            expected = "`fields=` declares" if self.output.declared else "in its trial"
            raise TypeError(f"the transform gave the fields {list(values)}, but {expected} {list(self._slots)}")
        return [slot.stored(values[name]) for name, slot in self._slots.items()]

    def _run_first(self, values: list[Any], seed: int) -> list[Any] | tuple[str, int] | str:
        """A first call may make a generator, or a table from one. So it leaves them alone, and may then be repeated."""
        had_torch, self._owned = seeds.torch_generator() is not None, []
        with generators.preserved([] if current.mailbox.shared else generators.owned_by(self._function)):
            made = self._run(copy.deepcopy(values), seed)
        self._owned, self._owned_in = generators.owned_by(self._function), current.mailbox
        return self(values, seed) if self._owned or (seeds.torch_generator() and not had_torch) else made

    def __call__(self, values: list[Any], seed: int) -> list[Any] | tuple[str, int] | str:
        """The values to store; or what the mailbox gave for a bad sample's exception; or why loading must stop."""
        if self._owned_in is not current.mailbox:
            return self._run_first(values, seed)
        if not self._owned or current.mailbox.shared:
            return self._run(values, seed)
        with generators.preserved(self._owned):
            return self._run(values, seed)


def _transformed(source: S, function: Callable[[Any], Any], output: Output | None) -> S:
    work = Transform(function, source, output)
    handle = _core.transformed(source._handle, weakly(work.__call__), work.output.fields)
    made = derive(source, handle, (_transformed, source, function, output), work=work, taken={})
    made._layout, made._nulls = work.output.layout, work.output.nulls
    return made


def _declared(given: Field | Iterable[Field]) -> Output:
    fields = (given,) if isinstance(given, Field) or not isinstance(given, Iterable) else tuple(given)
    if not fields or not all(isinstance(field, Field) for field in fields):
        raise ArgumentError(f'`fields` must be a list such as [ringfeed.Field("ids", "int32", (-1,))], not {given!r}')
    for field in fields:
        if field.dtype not in _DTYPES:
            raise ArgumentError(f"`{field.name}` is {field.dtype!r}, but a dtype is a str, one of {', '.join(_DTYPES)}")
    by_position = all(field.name == str(position) for position, field in enumerate(fields))
    layout: Layout = "single" if isinstance(given, Field) else "list" if by_position else "dict"
    fields = tuple(replace(field, shape=tuple(field.shape)) for field in fields)
    return Output(fields, layout, {field.name: layout == "dict" for field in fields if field.nullable}, declared=True)


def transform(source: S, function: Callable[[Any], Any], *, fields: Field | Iterable[Field] | None = None) -> S:
    """A source of `function(sample)`, run in the workers with its random generators seeded for each sample.

    It returns a dict, a tuple or one value, of numbers, arrays, tensors, str or bytes. It is first tried on 32 samples
    in a forked process. Dimensions that agree there are fixed, and a field whose dimensions do not comes as a list.

    `fields` declares the output instead, with -1 for a dimension that varies. A tuple's fields are named "0", "1" and
    so on, and a Field that is not in a list declares one value:

        ringfeed.transform(source, encode, fields=[ringfeed.Field("ids", "int32", (-1,))])
    """
    source = checked(source)
    if fields is None:
        tried = trial.samples_to_try(source)
        output = trial.output_of(_transformed(tried, function, None))
    else:
        output = _declared(fields)
    return _transformed(source, function, output)
