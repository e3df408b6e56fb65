"""From the columns of a native batch to what Python expects."""

import itertools
import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._fields import VARIABLE, Field, is_string

Array = npt.NDArray[Any]
Layout = Literal["dict", "list", "single"]


def to_numpy(array: Array, field: Field, nulls: npt.NDArray[np.bool_] | None = None) -> Any:
    """NumPy has no bfloat16, and float32 holds it exactly. A missing value must not pass for a zero."""
    if field.dtype == "bfloat16":
        array = (array.astype(np.uint32) << 16).view(np.float32)
    if nulls is None:
        return array
    if array.dtype.kind == "f":
        array[nulls] = np.nan
        return array
    masked = np.ma.MaskedArray(array, np.zeros(array.shape, bool))
    masked[nulls] = np.ma.masked
    return masked


def to_value(array: Array, field: Field, nulls: npt.NDArray[np.bool_] | None = None) -> Any:
    """For one sample's value, where a number is a NumPy scalar."""
    return to_numpy(array, field, nulls)[()]


class Convert(NamedTuple):
    """How a front end presents an array."""

    any: Callable[[Array, Field, npt.NDArray[np.bool_] | None], Any]
    plain: Callable[[Array], Any] | None  # the same, quicker, with no nulls or bfloat16. None leaves it as it is


ARRAYS, VALUES = Convert(to_numpy, None), Convert(to_value, operator.itemgetter(()))


def arrange(values: Sequence[Any], names: Sequence[str], layout: Layout) -> Any:
    if layout == "dict":
        return dict(zip(names, values))  # noqa: B905  (the keyword would cost as much as the rest)
    return values[0] if layout == "single" else values


def _rows(batch: _core.Batch, index: int, field: Field, data: Array) -> list[Any]:
    """Each row's own value: an array of the row's shape, or None."""
    shapes, nulls = batch.shapes(index), batch.nulls(index)
    rows = []
    if shapes is None:
        rows = [data[row, ...] for row in range(len(data))]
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


class Columns:
    """`stacked` names the variable fields that come as one array whenever their rows agree in shape."""

    def __init__(self, fields: Sequence[Field], layout: Layout, stacked: frozenset[str], convert: Convert) -> None:
        self._fields, self._layout, self._stacked, self._convert = fields, layout, stacked, convert
        self._names = [field.name for field in fields]

        # The fields, by what a batch needs done to them. Text needs nothing, and most arrays next to nothing.
        self._listed: list[int] = []
        self._careful: list[int] = []
        self._plain: list[int] = []
        self._padded: list[int] = []
        for index, field in enumerate(fields):
            variable = VARIABLE in field.shape and not is_string(field)
            if field.json or (variable and not field.padded):
                self._listed.append(index)
            elif not is_string(field) and (field.nullable or field.dtype == "bfloat16"):
                self._careful.append(index)
            elif not is_string(field) and convert.plain:
                self._plain.append(index)
            if variable and field.padded and layout == "dict":
                self._padded.append(index)

    def _list(self, batch: _core.Batch, index: int, data: Any) -> Any:
        field, (convert, plain) = self._fields[index], self._convert
        if is_string(field):
            return [text if text is None else json.loads(text) for text in data] if field.json else data
        rows = _rows(batch, index, field, data)
        if field.dtype == "bfloat16":
            return [row if row is None else convert(row, field, None) for row in rows]
        return [row if row is None else plain(row) for row in rows] if plain else rows

    def _stack_or_list(self, batch: _core.Batch, index: int, data: Any) -> Any:
        field = self._fields[index]
        if field.name in self._stacked and batch.size and batch.nulls(index) is None:
            shapes = batch.shapes(index)
            if shapes is not None and (shapes == shapes[0]).all():
                return self._convert.any(data.reshape(len(shapes), *shapes[0]), field, None)
        return self._list(batch, index, data)

    def batch(self, batch: _core.Batch) -> Any:
        values = batch.columns()
        plain: Any = self._convert.plain
        for index in self._plain:
            values[index] = plain(values[index])
        for index in self._careful:
            values[index] = self._convert.any(values[index], self._fields[index], batch.nulls(index))
        for index in self._listed:
            values[index] = self._stack_or_list(batch, index, values[index])
        made = arrange(values, self._names, self._layout)
        for index in self._padded:
            name, shapes = self._names[index], batch.shapes(index)
            assert shapes is not None
            key, sizes = (f"{name}_length", shapes[:, 0]) if shapes.shape[1] == 1 else (f"{name}_shape", shapes)
            made.setdefault(key, plain(sizes) if plain else sizes)
        return made

    def samples(self, batch: _core.Batch) -> list[Any]:
        columns = [self._list(batch, index, data) for index, data in enumerate(batch.columns())]
        return [arrange(values, self._names, self._layout) for values in zip(*columns, strict=True)]
