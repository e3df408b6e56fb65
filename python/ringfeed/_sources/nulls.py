"""Nulls among whole numbers, which have no NaN.

Tables call every column nullable, though most hold no null and should come as plain arrays. A field cannot change its
dtype or container when a null turns up, so which fields need room for one is settled before the first batch.
"""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._errors import Error, FormatError
from ringfeed._fields import Field, is_whole_array
from ringfeed._options import choice

# The fields that have room for nulls. True where they are masked in torch too, rather than NaN among float64.
Nulls = dict[str, bool]

MOST_ROWS, _MOST_BYTES = 4096, 4 << 20  # of the source's start, which is looked at
_BATCH = 32
NULL_OPTIONS = {"batch_size": _BATCH, "shards": 1, "on_error": choice("on_error", "skip"), "max_skipped": MOST_ROWS}


def exceeds_float64(array: npt.NDArray[Any]) -> bool:
    """Whether it has a whole number from the range in which float64 rounds."""
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return False
    return max(int(array.max()), -int(array.min())) > 1 << 53


def _size_of(column: Any) -> int:
    return column.nbytes if isinstance(column, np.ndarray) else sum(map(len, filter(None, column)))


def _watched(fields: Sequence[Field]) -> dict[int, str]:
    return {index: field.name for index, field in enumerate(fields) if field.nullable and is_whole_array(field)}


def nulls_in(loader: _core.Loader, fields: Sequence[Field], known: Collection[str] = ()) -> Nulls:
    """Those of the first samples, so that every rank and every resumed run finds the same, and the `known` ones."""
    watched = _watched(fields)
    null, large, size = set[int](), set[int](), 0
    with contextlib.suppress(Error):  # the loader reports it in its turn
        for _ in range(MOST_ROWS // _BATCH):
            if size > _MOST_BYTES or not isinstance(batch := loader.next(True), _core.Batch):
                break
            columns = batch.columns()
            null.update(index for index in watched if batch.nulls(index) is not None)
            large.update(index for index in watched if exceeds_float64(columns[index]))
            size += sum(map(_size_of, columns))
    return {watched[index]: index in large for index in watched if index in null or watched[index] in known}


def united(some: Nulls, others: Nulls) -> Nulls:
    return some | {name: masked or some.get(name, False) for name, masked in others.items()}


def find_nulls(handle: _core.Handle, fields: Sequence[Field], replayable: bool) -> Nulls:
    """Those that opening met anywhere in the data, and those of the first samples."""
    watched = _watched(fields)
    met = {watched[index]: masked for index, masked in handle.nulls().items() if index in watched}
    with contextlib.suppress(Error):
        if watched and replayable:
            return united(met, nulls_in(_core.open_loader(handle, NULL_OPTIONS, None, None), fields, met))
    return met


def unforeseen(field: Field, what: str) -> FormatError:
    return FormatError(
        f"`{field.name}` has {what}, which opening the source did not show, and a field has one type in every "
        f"batch. Load ringfeed.mask_nulls(source, {field.name!r}), or make the field a float with the option `types`, "
        "or leave it out with `fields`"
    )
