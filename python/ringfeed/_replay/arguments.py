"""Turns what a replay buffer is given into what the extension takes, or says why it cannot."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ringfeed._errors import ArgumentError
from ringfeed._fields import Field
from ringfeed._sources.columns import Array

# As rf_autoreset numbers them.
_AUTORESETS = {"next_step": 1, "same_step": 2, "disabled": 3}


def whole(name: str, value: Any, least: int, bits: int = 63) -> int:
    if isinstance(value, float) and value.is_integer():  # such as 1e6
        value = int(value)
    if not hasattr(value, "__index__") or not least <= operator.index(value) < 1 << bits:
        raise ArgumentError(f"`{name}` is {value!r}, and must be a whole number from {least} to 2**{bits} - 1")
    return operator.index(value)


def field_of(name: str, described: Any) -> Field:
    try:
        dtype, shape = described if isinstance(described, tuple | list) else (described, ())
        shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if not isinstance(name, str) or dtype is None:
            raise TypeError("the name must be a str, and the dtype given")
        if str(dtype).startswith("torch."):
            dtype = str(dtype).removeprefix("torch.")
        kind = "bfloat16" if str(dtype) == "bfloat16" else np.dtype(dtype).name
    except (TypeError, ValueError) as error:
        raise ArgumentError(f'field {name!r} is {described!r}, not a pair such as ("float32", (6,)): {error}') from None
    if not re.fullmatch(r"bool|(u?int|b?float)(8|16|32|64)", kind):
        raise ArgumentError(f"field {name!r} is {kind}, but a replay buffer holds bools, integers and floats")
    return Field(name, kind, shape)


def numpy_dtype(field: Field) -> np.dtype[Any]:
    return np.dtype("uint16" if field.dtype == "bfloat16" else field.dtype)


def numbers(name: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be made an array: {error}") from error


def _fits(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether the numbers are of a kind that the dtype holds, and within its range."""
    if not array.size or array.dtype == dtype or array.dtype.kind == "b":
        return True
    if array.dtype.kind not in ("iuf" if dtype.kind == "f" else "iu"):
        return False
    values = array.ravel().tolist()
    if dtype.kind == "f":
        greatest = float(np.finfo(dtype).max)
        return not any(greatest < abs(value) < math.inf for value in values)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(least <= min(values) and max(values) <= most)


def _column(field: Field, dtype: np.dtype[Any], value: Any) -> Array:
    """An array must have the field's dtype, or be of narrower floats. Numbers and lists are taken at their value."""
    array = numbers(f"field {field.name!r}", value)
    if field.dtype == "bfloat16" and array.dtype.name == "bfloat16":
        array = array.view(dtype)
    if (array.ndim and hasattr(value, "dtype")) or field.dtype == "bfloat16":
        widens = array.dtype.kind == dtype.kind == "f" and array.itemsize < dtype.itemsize
        if array.dtype != dtype and array.dtype.name != dtype.name and not widens:
            raise ArgumentError(f"field {field.name!r} takes {dtype}, but was given {array.dtype}; convert it first")
    elif not _fits(array, dtype):
        raise ArgumentError(f"field {field.name!r} takes {dtype}, which cannot hold {value!r:.80}")
    if array.shape != field.shape and (not array.ndim or array.shape[1:] != field.shape):
        raise ArgumentError(
            f"field {field.name!r} was given the shape {array.shape}, but takes {field.shape} for one row, "
            f"or ({', '.join(['rows', *map(str, field.shape)])}{'' if field.shape else ','}) for many"
        )
    if array.dtype is dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    converted = np.empty(array.shape, dtype)
    converted[...] = array
    return converted


def priorities_of(given: Any, count: int) -> Array:
    array = numbers("the priorities", given)
    if array.dtype.kind not in "iuf" or (array.ndim and array.size != count):
        raise ArgumentError(
            f"the priorities are {array.dtype} of the shape {array.shape}; give one number, or one for each of "
            f"the {count} rows"
        )
    return np.array(array, np.float64, order="C").ravel() if array.ndim else np.full(count, array, np.float64)


def names_of(given: str | Iterable[str] | None) -> list[bytes] | None:
    if given is None:
        return None
    return [str(name).encode() for name in ([given] if isinstance(given, str) else given)]


def autoreset_of(given: object) -> int:
    """Takes a gymnasium.vector.AutoresetMode too, or its value, such as "NextStep"."""
    if given is None:
        return 0
    spelling = str(getattr(given, "value", given)).lower()
    for name, number in _AUTORESETS.items():
        if spelling in (name, name.replace("_", "")):
            return number
    raise ArgumentError(
        f'`autoreset` is {given!r}; give one of {list(_AUTORESETS)}, or envs.metadata["autoreset_mode"]'
    )


def columns_of(fields: Sequence[Field], dtypes: Sequence[np.dtype[Any]], rows: object) -> tuple[dict[str, Array], int]:
    """An array for each field, and the number of rows."""
    names = [field.name for field in fields]
    if not isinstance(rows, Mapping):
        raise ArgumentError(f"rows are a dict with the keys {names}, not a {type(rows).__name__}")
    if unknown := [name for name in rows if name not in names]:
        raise ArgumentError(f"there is no field {unknown[0]!r}; the replay buffer has {names}")
    if len(rows) < len(names):
        raise ArgumentError(f"the rows lack {[name for name in names if name not in rows]}")
    columns, counts = {}, {}
    for field, dtype in zip(fields, dtypes, strict=True):
        column = columns[field.name] = _column(field, dtype, rows[field.name])
        counts[field.name] = _count_rows(field, column)
    if len(set(counts.values())) > 1:
        raise ArgumentError(f"the fields must have one number of rows, but they have {counts}")
    return columns, counts[names[0]]


def _count_rows(field: Field, column: Array) -> int:
    return len(column) if column.ndim > len(field.shape) else 1


def envs_of(given: Any, num_envs: int, count: int | None = None) -> Array:
    """From a number, numbers or a mask. With `count`, one for each of that many rows."""
    array = numbers("`envs`", given)
    if array.ndim == 1 and array.dtype.kind == "b":
        if len(array) != num_envs:
            raise ArgumentError(f"`envs` is a mask of length {len(array)}, but `num_envs` is {num_envs}")
        array = np.flatnonzero(array)
    if array.ndim > 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ArgumentError(f"`envs` is {given!r:.80}, and must be environments' numbers from 0, or a mask of them")
    if not array.ndim:
        return np.full(1 if count is None else count, array, np.uint64)
    if count is not None and len(array) != count:
        raise ArgumentError(f"`envs` names {len(array)} environments for {count} rows; give one, or one for each row")
    return np.array(array, np.uint64, order="C")


def _final_column(field: Field, value: Any, count: int) -> Array:
    try:
        column = _column(field, numpy_dtype(field), value)
    except ArgumentError as error:
        raise ArgumentError(f"`final_obs`: {error}") from None
    if _count_rows(field, column) != count:
        raise ArgumentError(
            f"`final_obs`: field {field.name!r} has {_count_rows(field, column)} rows, but the push has {count}; give "
            "an entry for each row, which may be None where the episode goes on"
        )
    return column


def _final_columns(observations: Sequence[Field], given: Any, count: int) -> tuple[Array, ...]:
    names = [field.name for field in observations]
    if len(names) == 1 and not isinstance(given, Mapping):
        given = {names[0]: given}
    if not isinstance(given, Mapping) or any(name not in given for name in names):
        raise ArgumentError(f"`final_obs` must be a dict with the keys {names}, not {given!r:.80}")
    return tuple(_final_column(field, given[field.name], count) for field in observations)


def _has_an_entry_a_row(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype.kind == "O" and given.ndim > 0
    return isinstance(given, list | tuple) and any(entry is None or isinstance(entry, Mapping) for entry in given)


def _ending_rows(ends: Sequence[Array]) -> set[int]:
    """As in the library, a flag counts if any of its bits is set, so -0.0 does."""
    return {row for flags in ends for row in np.flatnonzero(flags.view(f"u{flags.itemsize}")).tolist()}


def final_obs_of(observations: Sequence[Field], given: Any, ends: Sequence[Array], count: int) -> tuple[Array, ...]:
    """A column for each observation. Gymnasium gives an object for each environment, or None if its episode goes on."""
    if not observations:
        raise ArgumentError("`final_obs` is for transitions; create the replay buffer with `observations`")
    if not _has_an_entry_a_row(given):
        return _final_columns(observations, given, count)
    if len(given) != count:
        raise ArgumentError(f"`final_obs` has {len(given)} entries, but the push has {count} rows")
    columns = tuple(np.empty((count, *field.shape), numpy_dtype(field)) for field in observations)
    for row in _ending_rows(ends):
        if given[row] is None:
            raise ArgumentError(f"row {row} ends its episode, but its `final_obs` is None")
        for column, value in zip(columns, _final_columns(observations, given[row], 1), strict=True):
            column[row] = value
    return columns
