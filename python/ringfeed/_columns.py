"""From the columns of a native batch to what Python expects."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from ringfeed import _core

VARIABLE = -1

Array = npt.NDArray[Any]
Layout = Literal["dict", "list", "single"]


@dataclass(frozen=True)
class Field:
    """One named value of a sample. A dimension of -1 differs from sample to sample."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    _: KW_ONLY
    classes: tuple[str, ...] | None = None  # what 0, 1, ... stand for
    nullable: bool = False
    padded: bool = False
    json: bool = False


def field_from_core(
    name: str, dtype: str, shape: tuple[int, ...], classes: tuple[str, ...] | None, *flags: int
) -> Field:
    """The extension calls this and the next."""
    nullable, padded, is_json = map(bool, flags)
    return Field(name, dtype, shape, classes=classes, nullable=nullable, padded=padded, json=is_json)


def fields_to_core(fields: Sequence[Field]) -> list[tuple[Any, ...]]:
    def encoded(name: str) -> bytes:
        return name.encode(errors="surrogateescape")

    return [
        (
            encoded(f.name),
            f.dtype,
            f.shape,
            list(map(encoded, f.classes)) if f.classes else None,
            f.nullable,
            f.padded,
            f.json,
        )
        for f in fields
    ]


def is_string(field: Field) -> bool:
    return field.dtype in ("bytes", "text")


def summary_of(fields: Sequence[Field]) -> str:
    return ", ".join(f"{field.name}: {field.dtype}{list(field.shape) or ''}" for field in fields)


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


Convert = Callable[[Array, Field, npt.NDArray[np.bool_] | None], Any]


def arrange(values: Sequence[Any], fields: Sequence[Field], layout: Layout) -> Any:
    if layout == "dict":
        return {field.name: value for field, value in zip(fields, values, strict=True)}
    return values[0] if layout == "single" else values


def _rows(batch: _core.Batch, index: int, field: Field) -> list[Any]:
    """Each row's own value: an array of the row's shape, a string, or None."""
    data, shapes, nulls = batch.data(index), batch.shapes(index), batch.nulls(index)
    if is_string(field):
        return [text if text is None else json.loads(text) for text in data] if field.json else data
    rows = []
    if shapes is None:
        rows = [data[row, ...] for row in range(len(data))]
    elif field.padded:
        rows = [row[tuple(map(slice, shape))] for row, shape in zip(data, shapes.tolist(), strict=True)]
    else:
        end = 0
        for shape in shapes.tolist():
            start, end = end, end + math.prod(shape)
            rows.append(data[start:end].reshape(shape))
    return rows if nulls is None else [None if null else row for row, null in zip(rows, nulls, strict=True)]


class Columns:
    """`stacked` names the variable fields that come as one array whenever their rows agree in shape."""

    def __init__(self, fields: Sequence[Field], layout: Layout, stacked: frozenset[str], convert: Convert) -> None:
        self._fields = fields
        self._layout = layout
        self._stacked = stacked
        self._convert = convert
        self._fixed = [not is_string(field) and VARIABLE not in field.shape for field in fields]
        self._padded = [i for i, field in enumerate(fields) if field.padded and not self._fixed[i]]
        self._padded = [i for i in self._padded if not is_string(fields[i])] if layout == "dict" else []

    def _converted_rows(self, batch: _core.Batch, index: int) -> list[Any]:
        field = self._fields[index]
        rows = _rows(batch, index, field)
        return rows if is_string(field) else [row if row is None else self._convert(row, field, None) for row in rows]

    def _column(self, batch: _core.Batch, index: int, field: Field) -> Any:
        if self._fixed[index] or (field.padded and not is_string(field)):
            return self._convert(batch.data(index), field, batch.nulls(index) if field.nullable else None)
        if field.name in self._stacked and not is_string(field) and batch.size and batch.nulls(index) is None:
            shapes = batch.shapes(index)
            if shapes is not None and (shapes == shapes[0]).all():
                return self._convert(batch.data(index).reshape(len(shapes), *shapes[0]), field, None)
        return self._converted_rows(batch, index)

    def batch(self, batch: _core.Batch) -> Any:
        made = arrange([self._column(batch, *each) for each in enumerate(self._fields)], self._fields, self._layout)
        for index in self._padded:
            name, shapes = self._fields[index].name, batch.shapes(index)
            assert shapes is not None
            key, sizes = (f"{name}_length", shapes[:, 0]) if shapes.shape[1] == 1 else (f"{name}_shape", shapes)
            made.setdefault(key, self._convert(sizes, Field(key, "int64", ()), None))
        return made

    def samples(self, batch: _core.Batch) -> list[Any]:
        columns = [self._converted_rows(batch, index) for index in range(len(self._fields))]
        return [arrange(values, self._fields, self._layout) for values in zip(*columns, strict=True)]


def to_value(array: Array, field: Field, nulls: npt.NDArray[np.bool_] | None = None) -> Any:
    """For one sample's value, where a number is a NumPy scalar."""
    return to_numpy(array, field, nulls)[()]
