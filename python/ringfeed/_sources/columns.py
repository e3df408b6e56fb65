"""From the columns of a native batch to what Python expects."""

import functools
import itertools
import json
import math
import operator
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._fields import VARIABLE, Field, is_listed, is_string, is_whole_array
from ringfeed._sources.layout import Layout, Nested, fill, nested, paths_of, template_of
from ringfeed._sources.nulls import Nulls, exceeds_float64, unforeseen

Array = npt.NDArray[Any]


def to_numpy(array: Array, field: Field, nulls: Array | None = None) -> Any:
    """NumPy has no bfloat16, and float32 holds it exactly. Only floats are given `nulls`."""
    if field.dtype == "bfloat16":
        array = (array.astype(np.uint32) << 16).view(np.float32)
    if nulls is not None:
        array[nulls] = np.nan
    return array


def to_value(array: Array, field: Field, nulls: Array | None = None) -> Any:
    """For one sample's value, where a number is a NumPy scalar."""
    return to_numpy(array, field, nulls)[()]


class Convert(NamedTuple):
    """How a front end presents an array."""

    any: Callable[[Array, Field, Array | None], Any]
    plain: Callable[[Array], Any] | None  # the same, quicker, with no nulls or bfloat16. None leaves it as it is


ARRAYS, VALUES = Convert(to_numpy, None), Convert(to_value, operator.itemgetter(()))


def decoder_of(field: Field, layout: Layout) -> Callable[[Any], Any] | None:
    """For a field that holds a whole list or dict. Only what a function of this program gave is ever unpickled."""
    return json.loads if field.json else pickle.loads if field.name in nested(layout).pickled else None


def _converted(value: Any, plain: Callable[[Array], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(part, plain) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_converted(part, plain) for part in value)
    return plain(value) if isinstance(value, np.ndarray) else value


def sizes_key(field: Field, shapes: Array) -> tuple[str, Array]:
    """What goes with a padded field."""
    return (f"{field.name}_length", shapes[:, 0]) if shapes.shape[1] == 1 else (f"{field.name}_shape", shapes)


class Shaper:
    """Puts the values of a sample, or the columns of a batch, into their containers."""

    def __init__(self, fields: Sequence[Field], layout: Layout) -> None:
        self._names, self._root = [field.name for field in fields], nested(layout).root
        self._paths = layout.paths if isinstance(layout, Nested) else {}
        self._template = template_of(paths_of(layout, self._names)) if self._paths else None

    def sample(self, values: Sequence[Any]) -> Any:
        if self._template is not None:
            return fill(self._template, values)
        if self._root == "dict":
            return dict(zip(self._names, values))  # noqa: B905  (the keyword would cost as much as the rest)
        return values[0] if self._root == "single" else tuple(values)

    def batch(self, columns: list[Any], extras: Mapping[str, Any]) -> Any:
        """`extras` are such as `name_length`. Each goes beside its field if that is in a dict, and else at the top."""
        made = self.sample(columns)
        if self._root != "dict":
            return list(made) if self._root == "list" else made
        for key, value in extras.items():
            name, _, suffix = key.rpartition("_")
            *way, last = self._paths.get(name, (name,))
            if isinstance(last, str):
                functools.reduce(operator.getitem, way, made).setdefault(f"{last}_{suffix}", value)
            else:
                made.setdefault(key, value)
        return made


def _rows(batch: _core.Batch, index: int, field: Field, data: Array) -> list[Any]:
    """Each row's own value: an array of the row's shape, or None."""
    shapes, nulls = batch.shapes(index), batch.nulls(index)
    rows = []
    if shapes is None:
        rows = [data[row, ...] for row in range(len(data))]
    elif field.padded and field.pad_side == "left":
        starts = (data.shape[1:] - shapes).tolist()
        rows = [row[tuple(slice(at, None) for at in start)] for row, start in zip(data, starts, strict=True)]
    elif field.padded:
        rows = [row[tuple(map(slice, shape))] for row, shape in zip(data, shapes.tolist(), strict=True)]
    elif len(field.shape) == 1:
        rows = [
            data[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(shapes.ravel().tolist())])
        ]
    else:
        end = 0
        for shape in shapes.tolist():
            start, end = end, end + math.prod(shape)
            rows.append(data[start:end].reshape(shape))
    return rows if nulls is None else [None if null else row for row, null in zip(rows, nulls.tolist(), strict=True)]


def masked(array: Array, nulls: Array) -> Array:
    mask = np.zeros(array.shape, bool)
    mask[nulls] = True
    return np.ma.MaskedArray(array, mask)


def _with_nan(array: Array, field: Field, nulls: Array) -> Array:
    if exceeds_float64(array):
        raise unforeseen(field, "a number too large for float64")
    array = array.astype(np.float64)
    array[nulls] = np.nan
    return array


def _filled(array: Array, nulls: Array) -> Array:
    """With the value that is least likely to pass for a real one."""
    if array.dtype.kind != "b":
        limits = np.iinfo(array.dtype)
        array[nulls] = limits.min or limits.max
    return array


class Columns:
    """A field's dtype and container follow from what is given here, and never from a batch's values."""

    def __init__(self, fields: Sequence[Field], layout: Layout, nulls: Nulls, convert: Convert) -> None:
        self._fields, self._layout, self._nulls, self._convert = fields, layout, nulls, convert
        self._names = [field.name for field in fields]
        self._shaper = Shaper(fields, layout)
        self._decoders = [decoder_of(field, layout) for field in fields]

        # The fields, by what a batch needs done to them. Text needs nothing, and most arrays next to nothing.
        self._listed: list[int] = []
        self._with_nulls: list[int] = []  # whole numbers
        self._without_nulls: list[int] = []  # whole numbers that are nullable only in name, so far
        self._floats: list[int] = []
        self._plain: list[int] = []
        self._padded: list[int] = []
        for index, field in enumerate(fields):
            whole = is_whole_array(field)
            if is_listed(field):
                if self._decoders[index] or not is_string(field):
                    self._listed.append(index)
                continue
            if whole and field.name in nulls:
                self._with_nulls.append(index)
            elif not whole and (field.nullable or field.dtype == "bfloat16"):
                self._floats.append(index)
            elif convert.plain:
                self._plain.append(index)
            if whole and field.nullable and field.name not in nulls:
                self._without_nulls.append(index)
            if VARIABLE in field.shape and nested(layout).root == "dict":
                self._padded.append(index)

    def _list(self, batch: _core.Batch, index: int, data: Any) -> Any:
        field, (convert, plain) = self._fields[index], self._convert
        if is_string(field):
            if (decode := self._decoders[index]) is None:
                return data
            values = [text if text is None else decode(text) for text in data]
            return _converted(values, plain) if plain and not field.json else values
        rows = _rows(batch, index, field, data)
        if field.dtype == "bfloat16":
            return [row if row is None else convert(row, field, None) for row in rows]
        return [row if row is None else plain(row) for row in rows] if plain else rows

    def _show_nulls(self, batch: _core.Batch, index: int, data: Array, masks: dict[str, Any]) -> Any:
        field, nulls, plain = self._fields[index], batch.nulls(index), self._convert.plain
        if nulls is None:
            nulls = np.zeros(len(data), bool)
        if plain is None:
            return masked(data, nulls)
        if not self._nulls[field.name]:
            return plain(_with_nan(data, field, nulls))

        # A tensor has no mask of its own.
        key = f"{field.name}_null"
        if nested(self._layout).root != "dict" or key in self._names:
            raise ArgumentError(f"the nulls of `{field.name}` need samples that are dicts, with the key `{key}` free")
        masks[key] = plain(nulls)
        return plain(_filled(data, nulls))

    def batch(self, batch: _core.Batch) -> Any:
        values = batch.columns()
        plain: Any = self._convert.plain
        for index in self._without_nulls:
            if batch.nulls(index) is not None:
                raise unforeseen(self._fields[index], "a null")
        for index in self._plain:
            values[index] = plain(values[index])
        for index in self._floats:
            values[index] = self._convert.any(values[index], self._fields[index], batch.nulls(index))
        for index in self._listed:
            values[index] = self._list(batch, index, values[index])
        extras: dict[str, Any] = {}
        for index in self._with_nulls:
            values[index] = self._show_nulls(batch, index, values[index], extras)
        for index in self._padded:
            shapes = batch.shapes(index)
            assert shapes is not None
            key, sizes = sizes_key(self._fields[index], shapes)
            extras[key] = plain(sizes) if plain else sizes
        return self._shaper.batch(values, extras)

    def samples(self, batch: _core.Batch) -> list[Any]:
        columns = [self._list(batch, index, data) for index, data in enumerate(batch.columns())]
        return [self._shaper.sample(values) for values in zip(*columns, strict=True)]
