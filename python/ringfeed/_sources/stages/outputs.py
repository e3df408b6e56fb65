"""What a transform returns, as the values of fields."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ringfeed._fields import VARIABLE, Field, is_string
from ringfeed._sources.columns import Array, Layout
from ringfeed._sources.nulls import Nulls


class Output(NamedTuple):
    fields: tuple[Field, ...]
    layout: Layout
    nulls: Nulls
    declared: bool


class MismatchError(Exception):
    """A value does not fit its field. That is no fault of the sample's, so it must not be skipped."""


def named(result: Any) -> tuple[Layout, Mapping[str, Any]]:
    if type(result) is dict or isinstance(result, Mapping):
        return "dict", result
    if isinstance(result, tuple):
        return "list", {str(position): value for position, value in enumerate(result)}
    return "single", {"data": result}


def array_of(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise TypeError(f"the transform gave masked values for `{name}`, which would be read as data; fill them first")
    array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value, order="C")
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"the transform gave a {type(value).__name__} for `{name}`, but a field is a number, an array of numbers, "
            "a str or a bytes. For other objects, index the source from a dataset of your own"
        )
    return array


def field_of(name: str, value: Any) -> Field:
    """The field that holds just this value."""
    if isinstance(value, str | bytes):
        return Field(name, "text" if isinstance(value, str) else "bytes", (VARIABLE,))
    array = array_of(name, value)
    return Field(name, array.dtype.name, array.shape)


def type_text(field: Field) -> str:
    return field.dtype if is_string(field) else f"{field.dtype}{list(field.shape) or ''}"


class Slot:
    """Checks a field's values, and makes them ready to be copied into the batch."""

    def __init__(self, field: Field, declared: bool) -> None:
        self._field, self._declared = field, declared
        self._dtype = None if is_string(field) else np.dtype(field.dtype)
        self._fixed = [(axis, size) for axis, size in enumerate(field.shape) if size != VARIABLE]

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self._field.shape) and all(shape[axis] == size for axis, size in self._fixed)

    def _cast(self, array: Array, dtype: np.dtype[Any]) -> Array | None:
        """No value may change, except that a float is rounded to the float type that was declared for it."""
        if np.can_cast(array.dtype, dtype) and (dtype.kind != "f" or array.itemsize < dtype.itemsize):
            return array.astype(dtype)
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            if self._declared and array.dtype.kind == dtype.kind == "f":
                return cast
            return cast if ((cast == array) & (cast.astype(array.dtype) == array)).all() else None

    def stored(self, value: Any) -> Any:
        field, dtype = self._field, self._dtype
        if value is None:
            if field.nullable:
                return None
        elif dtype is None:
            if field.json:
                return json.dumps(value).encode()
            if isinstance(value, str if field.dtype == "text" else bytes):
                return value.encode(errors="surrogateescape") if isinstance(value, str) else value
        elif not isinstance(value, (str, bytes)):
            array = array_of(field.name, value)
            if array.shape == field.shape or self._fits(array.shape):
                if array.dtype == dtype:
                    return array
                if (cast := self._cast(array, dtype)) is not None:
                    return cast
        raise self._mismatch("None" if value is None else type_text(field_of(field.name, value)))

    def _mismatch(self, found: str) -> MismatchError:
        lead = f"the transform gave `{self._field.name}` as {found}, which does not fit the {type_text(self._field)}"
        if self._declared:
            return MismatchError(f"{lead} that `fields=` declares" + (" without nullable=True" * (found == "None")))
        return MismatchError(
            f"{lead} of the samples that it was tried on. Declare its output with ringfeed.transform(source, function, "
            "fields=[ringfeed.Field(name, dtype, shape), ...]), where a dimension of -1 varies"
        )
