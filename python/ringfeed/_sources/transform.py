"""A Python function as a native source's transform. Its first result sets the fields."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._fields import VARIABLE, Field, is_string
from ringfeed._options import choice
from ringfeed._sources.columns import Layout, arrange, to_value
from ringfeed._sources.source import Source, checked_source, make_source
from ringfeed._weak import weakly
from ringfeed._worker import current, seeds


def _named(result: Any) -> tuple[Layout, dict[str, Any]]:
    if isinstance(result, Mapping):
        return "dict", dict(result)
    if isinstance(result, tuple):
        return "list", {str(position): value for position, value in enumerate(result)}
    return "single", {"data": result}


def _array_of(name: str, value: Any) -> Any:
    array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"the transform gave a {type(value).__name__} for `{name}`, but a field is a number, an array of numbers, "
            "a str or a bytes. For other objects, index the source from a dataset of your own"
        )
    return array


def _field_of(name: str, value: Any) -> Field:
    if not isinstance(name, str):
        raise TypeError(f"the transform gave the key {name!r}, but a field's name is a str")
    if value is None:
        raise TypeError(f"the transform gave None for `{name}` in the first sample, so the field's type is not known")
    if isinstance(value, str | bytes):
        return Field(name, "text" if isinstance(value, str) else "bytes", (), nullable=True)
    array = _array_of(name, value)
    return Field(name, array.dtype.name, (VARIABLE,) * array.ndim, nullable=True)


def _stored(field: Field, value: Any) -> Any:
    if value is None:
        return None
    if is_string(field) and isinstance(value, str if field.dtype == "text" else bytes):
        return value.encode(errors="surrogateescape") if isinstance(value, str) else value
    if not is_string(field) and not isinstance(value, str | bytes):
        array = _array_of(field.name, value)
        if array.ndim == len(field.shape) and (not array.size or np.can_cast(array.dtype, field.dtype)):
            return np.asarray(array, field.dtype, order="C")
    found = _field_of(field.name, value)
    raise TypeError(
        f"the transform gave `{field.name}` as {found.dtype} with {len(found.shape)} dimensions, but for the first "
        f"sample as {field.dtype} with {len(field.shape)}"
    )


def _with_classes(field: Field, value: Any, given: list[tuple[Field, Any]]) -> Field:
    """A whole number has the classes of the value that it is, or else of the field whose name it has."""
    origins = [old for old, was in given if was is value] + [old for old, _ in given if old.name == field.name]
    return replace(field, classes=origins[0].classes) if origins and "int" in field.dtype else field


class Transform:
    def __init__(self, function: Callable[[Any], Any], given: tuple[Field, ...], layout: Layout, first: Any) -> None:
        self._function, self._given, self._given_layout = function, given, layout
        self._given_names = [field.name for field in given]
        before = list(
            zip(given, first.values() if layout == "dict" else first if layout == "list" else [first], strict=True)
        )
        with seeds.preserved():
            seeds.seed_all(0)
            self.layout, named = _named(function(first))
        self.fields = tuple(_with_classes(_field_of(name, value), value, before) for name, value in named.items())
        if not self.fields:
            raise TypeError("the transform gave no fields")

    def _sample(self, values: list[Any]) -> Any:
        for index, (field, value) in enumerate(zip(self._given, values, strict=True)):
            if value is not None and not is_string(field):
                values[index] = to_value(value, field)
            elif value is not None and field.json:
                values[index] = json.loads(value)
        return arrange(tuple(values), self._given_names, self._given_layout)

    def __call__(self, values: list[Any], seed: int) -> list[Any] | tuple[str, int]:
        """The values to store, or why the sample is bad."""
        try:
            seeds.seed_all(seed)
            layout, named = _named(self._function(self._sample(values)))
            if layout != self.layout or named.keys() != {field.name for field in self.fields}:
                expected = [field.name for field in self.fields]
                raise TypeError(f"the transform gave the fields {list(named)}, but for the first sample {expected}")
            return [_stored(field, named[field.name]) for field in self.fields]
        except Exception as exception:
            return current.mailbox.post(exception, current.index)


def _transformed(source: Source, work: Transform) -> Source:
    handle = _core.transformed(source._handle, weakly(work.__call__), work.fields)
    made = make_source(handle, (_transformed, source, work), layout=work.layout)
    made._runs_python = made._has_transform = True
    made._stacked = frozenset(field.name for field in work.fields)
    return made


def transform(source: Source, function: Callable[[Any], Any]) -> Source:
    """A source of `function(sample)`, run in the workers with the global generators seeded for each sample.

    It returns a dict, a tuple or one value, of numbers, arrays, tensors, str or bytes. It is called once here, on the
    first sample, to learn their types.
    """
    if not checked_source(source).replayable:
        raise ArgumentError("a source that can be read only once has no first sample to spare for a transform")
    for first in source._read({"shards": 1, "on_error": choice("on_error", "skip")}):
        return _transformed(source, Transform(function, source.fields, source._layout, first))
    raise ArgumentError("the source has no good sample, so the types that the transform gives cannot be found")
