"""Native sources, which the workers read without running Python."""

import json
import operator
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ringfeed import _core, _seeds, _worker
from ringfeed._columns import Array, Columns, Convert, Field, Layout, to_value
from ringfeed._transform import Transform
from ringfeed._weak import weakly
from ringfeed.errors import ArgumentError, Error


class Source:
    """Data to give a DataLoader. `ringfeed.open()`, `from_arrays()`, `from_arrow()` and the combinators make one.

    `recipe` is a function and its arguments, which make the source again when it is unpickled. It is made `of` others.
    """

    def __init__(
        self, handle: _core.Handle, recipe: tuple[Any, ...], of: Sequence["Source"] = (), layout: Layout = "dict"
    ) -> None:
        fields, self.length, self.iterable, self.replayable, self.max_shards = handle.describe()
        self.fields = tuple(Field(*field) for field in fields)
        self.handle = handle
        self.runs_python: bool = any(source.runs_python for source in of)
        self._recipe = recipe
        self._layout: Layout = layout
        self._stacked: frozenset[str] = frozenset()
        if of and [field.name for field in of[0].fields] == [field.name for field in self.fields]:
            self._layout, self._stacked = of[0]._layout, of[0]._stacked

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe[0], self._recipe[1:]

    def __repr__(self) -> str:
        fields = ", ".join(f"{field.name}: {field.dtype}{list(field.shape) or ''}" for field in self.fields)
        count = "an unknown number of" if self.length is None else self.length
        return f"<{'iterable' if self.iterable else 'map-style'} ringfeed source of {count} samples: {fields}>"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("the source's length is not known until it has been read; a snapshot records it")
        return self.length

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes of a folder of pictures, by label."""
        return self.handle.classes()

    def columns(self, convert: Convert) -> Columns:
        return Columns(self.fields, self._layout, self._stacked, convert)

    def _read(self, options: dict[str, Any], draw: Callable[[int], Any] | None) -> Iterator[Any]:
        loader, columns = _core.open_loader(self.handle, options, draw, None), self.columns(to_value)
        while True:
            try:
                with _seeds.preserved():
                    batch = loader.next(True)
            except Error as error:
                raise _worker.mailbox.find(error) or error from None
            if not isinstance(batch, _core.Batch):
                return
            yield from columns.samples(batch)

    def __iter__(self) -> Iterator[Any]:
        """The samples in the order of the files, read in this process."""
        return self._read({"batch_size": 64, "shards": 1}, None)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Samples by index, for use within a Python dataset. Built-in augmentations are seeded from `random`."""
        if self.iterable:
            raise TypeError('an iterable source has no indices; open it with mode="map"')
        try:
            asked = [range(len(self))[operator.index(index)] for index in indices]
        except IndexError:
            raise IndexError(f"an index is outside a source of {len(self)} samples") from None
        return list(self._read({"seed": random.getrandbits(64)}, lambda position: None if position else asked))

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def map(self, function: Callable[[Any], Any]) -> "Source":
        """A source of `function(sample)`, run in the workers with the global generators seeded for each sample.

        It returns a dict, a tuple or one value, of numbers, arrays, tensors, str or bytes. It is called once here, on
        the first sample, to learn their types.
        """
        if not self.replayable:
            raise ArgumentError("a source that can be read only once has no first sample to spare for a transform")
        first = list(zip(range(1), self._read({"shards": 1, "on_error": 1}, None), strict=False))
        if not first:
            raise ArgumentError("the source is empty, so the types that the transform gives cannot be found")
        return _transformed(self, Transform(function, self.fields, self._layout, first[0][1]))


def _transformed(source: Source, transform: Transform) -> Source:
    made = Source(
        _core.transformed(source.handle, weakly(transform.__call__), transform.fields),
        (_transformed, source, transform),
    )
    made.runs_python = True
    made._layout, made._stacked = transform.layout, frozenset(field.name for field in transform.fields)
    return made


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")


def options_text(options: Mapping[str, Any]) -> str:
    return json.dumps(options, default=_plain)


def _column_of(name: str, array: Array) -> tuple[Field, int, bytes, int, bool, bool]:
    dtype, shape, strides = array.dtype, array.shape[1:], array.strides
    kind = {"S": "bytes", "U": "text"}.get(dtype.kind, dtype.name)
    if dtype.kind == "c":
        kind, shape, strides = array.real.dtype.name, (*shape, 2), (*strides, dtype.itemsize // 2)
    elif dtype.kind not in "biufSU":
        raise TypeError(f"`{name}` holds {dtype}, but a field holds numbers, or strings of a fixed width")
    address, width = array.__array_interface__["data"][0], dtype.itemsize if dtype.kind in "SU" else 0
    return (
        Field(name, kind, shape),
        address,
        np.array(strides, np.int64).tobytes(),
        width,
        dtype.kind == "U",
        not dtype.isnative,
    )


def _from_arrays(arrays: dict[str, Array], iterable: bool, layout: Layout) -> Source:
    lengths = {name: len(array) if array.ndim else None for name, array in arrays.items()}
    length = next(iter(lengths.values()), None)
    if length is None or len(set(lengths.values())) > 1:
        raise ArgumentError(f"the arrays must have one number of rows, but they have {lengths}")
    columns: list[Any] = [_column_of(*pair) for pair in arrays.items()]
    handle = _core.from_arrays(columns, length, iterable, arrays)
    return Source(handle, (_from_arrays, arrays, iterable, layout), layout=layout)


def from_arrays(*unnamed: Any, mode: str = "map", **named: Any) -> Source:
    """A source whose sample i is row i of each array, with no copy. Named arrays give dicts, and unnamed ones lists."""
    if unnamed and named:
        raise ArgumentError("name all of the arrays, or none")
    if mode not in ("map", "iterable"):
        raise ArgumentError(f'`mode` must be "map" or "iterable", not {mode!r}')
    given = named or {str(position): array for position, array in enumerate(unnamed)}
    if any(np.ma.is_masked(array) for array in given.values()):
        raise ArgumentError("an array has masked values, which would be read as data; fill them first")
    arrays = {name: np.asarray(array).view() for name, array in given.items()}  # a view also stops a resize in place
    return _from_arrays(arrays, mode == "iterable", "dict" if named else "list")
