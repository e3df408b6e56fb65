"""What a function returns, as the values of fields."""

import json
import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ringfeed._compat.torchvision import form_of
from ringfeed._errors import ArgumentError
from ringfeed._fields import VARIABLE, Field, is_string
from ringfeed._sources.columns import Array
from ringfeed._sources.layout import Flat, InTuple, Layout, Nested, Path, name_of, nested, paths_of, template_of
from ringfeed._sources.nulls import Nulls

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_DTYPES = ["bool", *_INTEGERS, "float16", "float32", "float64", "text", "bytes"]

Declaration = Field | Iterable[Any] | Mapping[str, Any]

GAVE_NONE = "gave None in place of a sample. To leave samples out, use filter()"

IMAGE = "image"


class Output(NamedTuple):
    fields: tuple[Field, ...]
    layout: Layout
    nulls: Nulls
    declared: bool
    forms: tuple[tuple[str, str], ...] = ()  # each field's name with each form_of() that its trial saw
    read_as: tuple[tuple[str, str], ...] = ()  # each field's name with what `augment` takes it for: IMAGE or a format


class MismatchError(Exception):
    """A result does not fit its fields. That is no fault of the sample's, so it must not be skipped."""


def misreading(name: str, form: str | None, read_as: str) -> str | None:
    """Why `augment` would be wrong about the array of a value of that form."""
    if form is None or form in (("L", "RGB") if read_as == IMAGE else (read_as,)):
        return None
    if read_as == IMAGE:
        return (
            f"`{name}` is a PIL image of mode {form}, whose values are not 8-bit grey or RGB. Return "
            'image.convert("RGB"), or name it in `masks` if it is one. Scale 16-bit values to uint8 yourself'
        )
    return (
        f"`{name}` is BoundingBoxes in the format {form}, but augment's `box_format` is {read_as}. Make them agree, "
        "on xyxy, xywh or cxcywh"
    )


def parts_of(whole: Any) -> Mapping[Any, Any] | None:
    """What a dict, a list or a tuple holds, by the steps of a path."""
    if isinstance(whole, Mapping):
        return whole
    if isinstance(whole, tuple):
        return {InTuple(position): part for position, part in enumerate(whole)}
    return dict(enumerate(whole)) if isinstance(whole, list) else None


def leaves_of(whole: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not (parts := parts_of(whole)):
        yield path, whole
    for key, part in (parts or {}).items():
        yield from leaves_of(part, (*path, key))


def declared(given: Declaration, stage: str) -> Output:
    """The output that `fields=` stands for."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping | str) else given
    leaves = dict(leaves_of(listed))
    if not all(isinstance(field, Field) for field in leaves.values()):
        example = '[ringfeed.Field("ids", "int32", (-1,))]'
        raise ArgumentError(f"{stage}: `fields` must be a list such as {example}, not {given!r}")
    fields = tuple(replace(field, shape=tuple(field.shape)) for field in leaves.values())
    for field in fields:
        if field.dtype not in _DTYPES:
            known = ", ".join(_DTYPES)
            raise ArgumentError(f"{stage}: `{field.name}` is {field.dtype!r}, but a dtype is a str, one of {known}")

    layout: Layout
    if isinstance(given, Mapping) or any(len(path) > 1 for path in leaves):
        fields = tuple(replace(field, name=name_of(path)) for path, field in zip(leaves, fields, strict=True))
        layout = layout_of("dict" if isinstance(given, Mapping) else "list", leaves)
    else:
        by_position = all(field.name == str(position) for position, field in enumerate(fields))
        layout = "single" if isinstance(given, Field) else "list" if by_position else "dict"
    masked = nested(layout).root == "dict"
    return Output(fields, layout, {field.name: masked for field in fields if field.nullable}, declared=True)


def layout_of(root: Flat, paths: Iterable[Path], pickled: Iterable[str] = ()) -> Layout:
    deep = {name_of(path): path for path in paths if len(path) > 1 or type(path[0]) is int}
    return Nested(root, deep, frozenset(pickled)) if deep or pickled else root


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def array_of(name: str, value: Any, who: str) -> Array:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise TypeError(f"{who} gave masked values for `{name}`, which would be read as data; fill them first")
    array = np.asarray(value.numpy(force=True) if _is_tensor(value) else value, order="C")
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{who} gave a {type(value).__name__} for `{name}`, but a field is a number, an array of numbers, a str or "
            "a bytes. For other objects, index the source from a dataset of your own"
        )
    return array


def portable(value: Any) -> Any:
    """In plain containers, and with arrays for tensors."""
    if isinstance(value, Mapping):
        return {key: portable(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(portable, value))
    return value.numpy(force=True) if _is_tensor(value) else value


def _number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return value.item()


def type_text(field: Field) -> str:
    return "JSON" if field.json else field.dtype if is_string(field) else f"{field.dtype}{list(field.shape) or ''}"


def rows_of(column: Any) -> Array | list[Any] | None:
    """A column as one array of numbers, or as a list of its rows. None if it is neither."""
    if isinstance(column, list | tuple):
        return list(column)
    if not hasattr(column, "__array__") or not np.ndim(column):
        return None
    if np.ma.is_masked(column):
        nulls = column.mask.reshape(len(column), -1).all(axis=1).tolist()
        return [None if null else row for row, null in zip(column, nulls, strict=True)]
    array = np.asarray(column.numpy(force=True) if _is_tensor(column) else column, order="C")
    return array if array.dtype.kind in "biuf" else list(array.tolist())


def wrong_count(name: str, column: Any, count: int, who: str) -> MismatchError:
    rows = rows_of(column)
    found = f"a single {type(column).__name__}" if rows is None else f"{len(rows)} rows"
    return MismatchError(
        f"{who} was given {count} rows, and gave {found} for `{name}`. With batched=True each column must have a row "
        "for each that came in. To change their number, use filter() or flat_map()"
    )


def _misfit(lead: str, is_declared: bool) -> MismatchError:
    if is_declared:
        return MismatchError(f"{lead} that `fields=` declares")
    return MismatchError(
        f"{lead} of the samples that it was tried on. Declare its output with "
        "fields=[ringfeed.Field(name, dtype, shape), ...], where a dimension of -1 varies"
    )


class Slot:
    """Checks a field's values, and makes them ready to be copied into the batch."""

    def __init__(self, field: Field, output: Output, who: str) -> None:
        self._field, self._declared, self._who = field, output.declared, who
        self._pickled = field.name in nested(output.layout).pickled
        self._dtype = None if is_string(field) else np.dtype(field.dtype)
        self._fixed = [(axis, size) for axis, size in enumerate(field.shape) if size != VARIABLE]
        self._read_as = [kind for name, kind in output.read_as if name == field.name]
        self.is_encoded = self._pickled or field.json

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self._field.shape) and all(shape[axis] == size for axis, size in self._fixed)

    def _cast(self, array: Array, dtype: np.dtype[Any]) -> Array | None:
        """No value may change, except that a float is rounded to the float type that was declared for it."""
        if array.dtype == dtype:
            return array
        if np.can_cast(array.dtype, dtype) and (dtype.kind != "f" or array.itemsize < dtype.itemsize):
            return array.astype(dtype)
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            if self._declared and array.dtype.kind == dtype.kind == "f":
                return cast
            return cast if ((cast == array) & (cast.astype(array.dtype) == array)).all() else None

    def _string(self, value: Any) -> bytes:
        if self._pickled:
            return pickle.dumps(portable(value), pickle.HIGHEST_PROTOCOL)
        if self._field.json:
            try:
                return json.dumps(value, default=_number).encode()
            except TypeError as error:
                raise self._mismatch(f"a value in which {error}") from None
        if not isinstance(value, str if self._field.dtype == "text" else bytes):
            raise self._mismatch(f"a {type(value).__name__}")
        return value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value)

    def _check_form(self, value: Any) -> None:
        for read_as in self._read_as:
            if fault := misreading(self._field.name, form_of(value), read_as):
                raise MismatchError(f"{self._who}'s {fault}")

    def _array(self, value: Any) -> Array:
        self._check_form(value)
        if isinstance(value, str | bytes | Mapping):
            raise self._mismatch(f"a {type(value).__name__}")
        try:
            return array_of(self._field.name, value, self._who)
        except (TypeError, ValueError):
            if isinstance(value, list | tuple):
                raise self._mismatch(f"a {type(value).__name__} that is no array") from None
            raise

    def stored(self, value: Any) -> Any:
        if value is None:
            if self._field.nullable:
                return None
            raise MismatchError(f"{self._mismatch('None')} without nullable=True")
        if self._dtype is None:
            return self._string(value)
        array = self._array(value)
        if array.shape == (0,) and self._field.shape[:1] == (VARIABLE,):  # an empty list has no other dimensions
            array = array.reshape([max(size, 0) for size in self._field.shape])
        if self._fits(array.shape) and (cast := self._cast(array, self._dtype)) is not None:
            return cast
        raise self._mismatch(type_text(Field("", array.dtype.name, array.shape)))

    def column(self, column: Any, count: int) -> Array | list[Any]:
        """One array of the field's type, or a list of rows that have yet to be checked."""
        self._check_form(column)
        rows = rows_of(column)
        if rows is None or len(rows) != count:
            raise wrong_count(self._field.name, column, count, self._who)
        if isinstance(rows, list) or self._dtype is None or not self._fits(rows.shape[1:]):
            return list(rows)
        cast = self._cast(rows, self._dtype)
        return list(rows) if cast is None else cast

    def _mismatch(self, found: str) -> MismatchError:
        name, expected = self._field.name, type_text(self._field)
        return _misfit(f"{self._who} gave `{name}` as {found}, which does not fit the {expected}", self._declared)


class Splitter:
    """Takes a result apart into the values of its fields."""

    def __init__(self, output: Output, who: str) -> None:
        self._output, self._who = output, who
        self._names = [field.name for field in output.fields]
        self._root = nested(output.layout).root
        self._template = template_of(paths_of(output.layout, self._names))

    def _take(self, template: Any, found: Any, path: Path, values: list[Any]) -> None:
        if type(template) is int:
            values[template] = found
            return
        expected, parts = parts_of(template) or {}, parts_of(found)
        if parts is None or parts.keys() != expected.keys():
            shown = f"a {type(found).__name__}" if parts is None else f"the parts {list(parts)}"
            lead = f"{self._who} gave {shown} for `{name_of(path)}`, which does not fit the parts {list(expected)}"
            raise _misfit(lead, self._output.declared)
        for key, part in expected.items():
            self._take(part, parts[key], (*path, key), values)

    def _by_name(self, whole: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, part in (parts_of(whole) or {}).items():
            if f"{prefix}{key}" in self._names or not parts_of(part):
                yield f"{prefix}{key}", part
            else:
                yield from self._by_name(part, f"{prefix}{key}.")

    def values(self, result: Any) -> list[Any]:
        if self._root == "single" and (self._output.declared or not isinstance(result, Mapping | tuple)):
            return [result]
        if result is None:
            raise MismatchError(f"{self._who} {GAVE_NONE}")
        parts, expected = parts_of(result), parts_of(self._template)
        if parts is not None and expected is not None and parts.keys() == expected.keys():
            values: list[Any] = [None] * len(self._names)
            self._take(self._template, result, (), values)
            return values
        if self._output.declared and (by_name := dict(self._by_name(result))).keys() == set(self._names):
            return [by_name[name] for name in self._names]
        if self._root == "list" and isinstance(result, list):
            lead = f"{self._who} gave a list of {len(result)}, which does not fit the {len(self._template)}"
            raise _misfit(lead, self._output.declared)
        found = ["data"] if parts is None else list(map(str, parts))
        where = "`fields=` declares" if self._output.declared else "in its trial"
        raise TypeError(f"{self._who} gave the fields {found}, but {where} {self._names}")
