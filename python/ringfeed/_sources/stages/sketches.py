"""In a trial's worker: the types and shapes of a result, without its values."""

import contextlib
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ringfeed._compat.torchvision import form_of
from ringfeed._fields import VARIABLE, Field
from ringfeed._sources.layout import Flat, Path, fill, name_of, template_of
from ringfeed._sources.nulls import exceeds_float64
from ringfeed._sources.stages.outputs import MismatchError, array_of, parts_of, portable, rows_of, wrong_count

_MOST_EXAMPLE_BYTES = 1 << 20


class Sketch(NamedTuple):
    """A value other than None. It has a field, parts or both, as a list of like arrays does."""

    field: Field | None
    parts: Mapping[Any, "Sketch | None"] | None = None
    is_json: bool = False  # JSON would hold it
    is_large: bool = False  # float64 would round it
    origin: Field | None = None  # the input that it is, or whose name it has
    is_stacked: bool = False  # it is a row of one array
    may_be_null: bool = False
    form: str | None = None  # a PIL image's mode, or the format of BoundingBoxes


class Seen(NamedTuple):
    """One sample that the function gave."""

    root: Flat
    parts: dict[Path, Sketch | None]
    example: bytes | None  # the sample itself, pickled, unless it is large
    null_inputs: frozenset[str]  # the fields that were None in what it was given


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_arrays, value))
    return not isinstance(value, int | float) and np.ndim(value) > 0


def _holds_tuples(value: Any) -> bool:
    return isinstance(value, tuple) or (isinstance(value, list) and any(map(_holds_tuples, value)))


def _is_all_null(column: Any) -> bool:
    rows = rows_of(column)
    return rows is not None and all(row is None for row in rows)


def _example(sample: Any) -> bytes | None:
    with contextlib.suppress(Exception):
        pickled = pickle.dumps(portable(sample))
        return pickled if len(pickled) <= _MOST_EXAMPLE_BYTES else None
    return None


def _top_of(result: Any, who: str) -> tuple[Flat, dict[Path, Any]]:
    if not isinstance(result, Mapping | tuple):
        return "single", {("data",): result}
    parts = parts_of(result)
    if not parts:
        raise TypeError(f"{who} gave no fields")
    if isinstance(result, Mapping) and (odd := [key for key in result if not isinstance(key, str)]):
        raise TypeError(f"{who} gave the key {odd[0]!r}, but a field's name is a str")
    return "list" if isinstance(result, tuple) else "dict", {(key,): part for key, part in parts.items()}


class Sketcher:
    """`given` is what the function was called with."""

    def __init__(self, given: Mapping[Field, Any], who: str, is_batch: bool) -> None:
        self._given, self._who = given, who
        is_null = _is_all_null if is_batch else lambda value: value is None
        self._null_inputs = frozenset(field.name for field, value in given.items() if field.nullable and is_null(value))

    def _origin(self, name: str, value: Any) -> Field | None:
        itself = (field for field, was in self._given.items() if was is value)
        return next(itself, None) or next((field for field in self._given if field.name == name), None)

    def _of_array(self, name: str, value: Any) -> Sketch:
        array, origin = array_of(name, value, self._who), self._origin(name, value)
        classes = origin.classes if origin and "int" in array.dtype.name else None
        return Sketch(
            Field(name, array.dtype.name, array.shape, classes=classes),
            is_json=isinstance(value, int | float | list | np.generic) and not _holds_tuples(value),
            is_large=exceeds_float64(array),
            origin=origin,
            form=form_of(value),
        )

    def _sketch(self, path: Path, value: Any) -> Sketch | None:
        name = name_of(path)
        if value is None:
            return None
        if isinstance(value, str | bytes):
            is_text = isinstance(value, str)
            return Sketch(Field(name, "text" if is_text else "bytes", (VARIABLE,)), is_json=is_text)
        if (parts := parts_of(value)) is None:
            return self._of_array(name, value)

        stacked = Sketch(None, origin=self._origin(name, value))
        if not isinstance(value, Mapping):
            with contextlib.suppress(TypeError, ValueError, RuntimeError):
                stacked = self._of_array(name, value)
            if stacked.field and not _holds_arrays(value):
                return stacked
        sketches = {key: self._sketch((*path, key), part) for key, part in parts.items()}
        has_names = isinstance(value, Mapping) and all(isinstance(key, str) for key in parts)
        is_json = (has_names or isinstance(value, list)) and all(not part or part.is_json for part in sketches.values())
        can_split = has_names or not isinstance(value, Mapping)
        return stacked._replace(parts=sketches if can_split else {}, is_json=is_json)

    def sample(self, result: Any) -> Seen:
        root, parts = _top_of(result, self._who)
        return Seen(
            root, {path: self._sketch(path, part) for path, part in parts.items()}, _example(result), self._null_inputs
        )

    def _columns(self, path: Path, value: Any, count: int) -> Iterator[tuple[Path, Any]]:
        rows, parts = rows_of(value), parts_of(value)
        if rows is not None and len(rows) == count and not (isinstance(value, tuple) and _holds_arrays(value)):
            yield path, value
        elif parts and all(isinstance(part, Mapping) or rows_of(part) is not None for part in parts.values()):
            try:
                yield from [pair for key, part in parts.items() for pair in self._columns((*path, key), part, count)]
            except MismatchError:
                if isinstance(value, Mapping):
                    raise
                raise wrong_count(name_of(path), value, count, self._who) from None
        else:
            raise wrong_count(name_of(path), value, count, self._who)

    def _row(self, path: Path, column: Any, value: Any) -> Sketch | None:
        if (sketch := self._sketch(path, value)) is None:
            return None
        is_stacked, origin = not isinstance(column, list | tuple), self._origin(name_of(path), column)
        field = sketch.field
        if field and "int" in field.dtype:
            field = replace(field, classes=origin.classes if origin else None)
        return sketch._replace(
            field=field,
            parts=None if sketch.parts is None else {},  # a row is not split, since its column is not
            origin=origin,
            is_stacked=is_stacked,
            may_be_null=isinstance(column, np.ma.MaskedArray),
            form=sketch.form or form_of(column),
        )

    def batch(self, result: Any, count: int) -> list[Seen]:
        root, top = _top_of(result, self._who)
        columns = dict(pair for path, part in top.items() for pair in self._columns(path, part, count))
        template = template_of(path[1:] if root == "single" else path for path in columns)
        seen = []
        for values in zip(*(rows_of(column) for column in columns.values()), strict=True):
            pairs = zip(columns.items(), values, strict=True)
            parts = {path: self._row(path, column, value) for (path, column), value in pairs}
            seen.append(Seen(root, parts, _example(fill(template, values)), self._null_inputs))
        return seen
