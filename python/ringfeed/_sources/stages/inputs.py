"""What a function is given, where the values that the extension makes are not yet all of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ringfeed._fields import VARIABLE, Field, is_string, is_whole_array
from ringfeed._sources.columns import Array, Shaper, decoder_of, masked, sizes_key, to_numpy
from ringfeed._sources.layout import Layout, Nested
from ringfeed._sources.nulls import Nulls


def with_nulls(column: Array, field: Field, nulls: Array) -> Array:
    """As the NumPy loader shows them."""
    if field.dtype == "bfloat16":
        column[nulls] = 0x7FC0  # NaN
    elif "float" in field.dtype:
        column[nulls] = np.nan
    else:
        return masked(column, nulls)
    return column


def _padded(rows: Sequence[Array | None], field: Field) -> tuple[Array, Array]:
    """The rows as the loader would pad them, and their own shapes."""
    empty = [max(size, 0) for size in field.shape]
    shapes = np.array([empty if row is None else row.shape for row in rows], np.int64)
    multiples = np.where(np.equal(field.shape, VARIABLE), field.pad_multiple, 1)
    shape = (-(-shapes.max(axis=0) // multiples) * multiples).tolist()
    array = np.full([len(rows), *shape], field.pad_value, "float32" if field.dtype == "bfloat16" else field.dtype)
    for place, row in zip(array, rows, strict=True):
        if row is not None and field.pad_side == "left":
            place[tuple(slice(whole - own, None) for whole, own in zip(shape, row.shape, strict=True))] = row
        elif row is not None:
            place[tuple(map(slice, row.shape))] = row
    return array, shapes


def _is_padded(field: Field) -> bool:
    return field.padded and VARIABLE in field.shape and not is_string(field)


class Arranger:
    """Makes a sample of a tuple of values, or a batch of a tuple of columns."""

    def __init__(self, fields: Sequence[Field], layout: Layout, nulls: Nulls, batched: bool) -> None:
        self._fields, self._batched = fields, batched
        self._shaper = Shaper(fields, layout)
        self._decoders = [(at, decode) for at, each in enumerate(fields) if (decode := decoder_of(each, layout))]
        self._widened = [at for at, each in enumerate(fields) if each.dtype == "bfloat16"]
        self._padded = [at for at, each in enumerate(fields) if batched and _is_padded(each)]
        self._masked = [at for at, each in enumerate(fields) if each.name in nulls and is_whole_array(each)]
        self.is_needed = isinstance(layout, Nested) or any((self._decoders, self._widened, self._padded, self._masked))

    def _each(self, convert: Any, value: Any) -> Any:
        if self._batched and isinstance(value, list):
            return [None if row is None else convert(row) for row in value]
        return None if value is None else convert(value)

    def decoded(self, given: Sequence[Any]) -> list[Any]:
        values = list(given)
        for index, decode in self._decoders:
            values[index] = self._each(decode, values[index])
        for index in self._widened:
            field = self._fields[index]
            values[index] = self._each(lambda value, field=field: to_numpy(np.asarray(value), field)[()], values[index])
        return values

    def shaped(self, values: list[Any]) -> Any:
        if not self._batched:
            return self._shaper.sample(values)
        extras = {}
        for index in self._padded:
            values[index], shapes = _padded(values[index], self._fields[index])
            key, sizes = sizes_key(self._fields[index], shapes)
            extras[key] = sizes
        for index in self._masked:
            if not isinstance(values[index], np.ma.MaskedArray):
                values[index] = masked(values[index], np.zeros(len(values[index]), bool))
        return self._shaper.batch(values, extras)

    def arrange(self, given: Sequence[Any]) -> Any:
        return self.shaped(self.decoded(given))
