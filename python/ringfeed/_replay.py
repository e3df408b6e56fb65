"""A replay buffer in shared memory, whose sampler never waits for its pushers."""

import math
import operator
import os
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, Protocol, Self

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._errors import ArgumentError, StateError, TimeoutError
from ringfeed._fields import Field, summary_of
from ringfeed._sources.columns import Array
from ringfeed._sources.paths import Path
from ringfeed._sources.source import Source, make_source

_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05


class _Native(Protocol):
    def push(self, rows: object, priorities: object, /) -> bool: ...
    def sample(self, arrays: dict[str, Array], count: int, steps: int, beta: float, uniform: bool, /) -> bool: ...
    def update(self, ids: Array, priorities: Array, /) -> bool: ...
    def wait(self, rows: int, seconds: float, /) -> bool: ...
    def save(self, path: bytes, /) -> bool: ...
    def source(
        self, length: int, steps: int, beta: float, uniform: bool, min_rows: int, seconds: float, /
    ) -> _core.Handle: ...
    def pushed(self) -> int: ...
    def describe(self) -> tuple[str, int, tuple[Field, ...], float]: ...


class _Closed:
    def __getattr__(self, name: str) -> NoReturn:
        raise StateError("the replay buffer has been closed")


def _whole(name: str, value: Any, least: int, bits: int = 63) -> int:
    if isinstance(value, float) and value.is_integer():  # such as 1e6
        value = int(value)
    if not hasattr(value, "__index__") or not least <= operator.index(value) < 1 << bits:
        raise ArgumentError(f"`{name}` is {value!r}, and must be a whole number from {least} to 2**{bits} - 1")
    return operator.index(value)


def _steps(steps: int | None) -> int:
    return 0 if steps is None else _whole("steps", steps, 1)


def _field(name: str, described: Any) -> Field:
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


def _numpy_dtype(field: Field) -> np.dtype[Any]:
    return np.dtype("uint16" if field.dtype == "bfloat16" else field.dtype)


def _numbers(name: str, value: Any) -> Array:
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
    """An array must have the field's dtype. Lone numbers and lists are taken at their value."""
    array = _numbers(f"field {field.name!r}", value)
    if field.dtype == "bfloat16" and array.dtype.name == "bfloat16":
        array = array.view(dtype)
    if (array.ndim and hasattr(value, "dtype")) or field.dtype == "bfloat16":
        if array.dtype != dtype and array.dtype.name != dtype.name:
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


def _priorities(given: Any, count: int) -> Array:
    array = _numbers("the priorities", given)
    if array.dtype.kind not in "iuf" or (array.ndim and array.size != count):
        raise ArgumentError(
            f"the priorities are {array.dtype} of the shape {array.shape}; give one number, or one for each of "
            f"the {count} rows"
        )
    return np.array(array, np.float64, order="C").ravel() if array.ndim else np.full(count, array, np.float64)


class ReplayBuffer:
    """The latest `capacity` rows that any number of processes have pushed, for others to sample.

    `fields` maps each name to a dtype and a shape, such as `{"obs": ("float32", (6,)), "action": ("int64", ())}`.
    bfloat16 goes in and comes out as uint16. With `alpha` above 0, rows are drawn in proportion to their
    priority ** alpha. `episode_ends` names the fields, such as "done", that end an episode where they are not zero,
    and allows sampling runs of steps. Without a `seed` the draws differ each time.

    Pickling or copying the object attaches to the same buffer, from any of this user's processes on the machine, as
    long as one still has it open. Any process may be killed or stopped at any time. rf_replay_create(3) has the rest.
    """

    def __init__(
        self,
        capacity: int,
        fields: Mapping[str, Any],
        *,
        seed: int | None = None,
        alpha: float = 0.0,
        episode_ends: str | Iterable[str] | None = None,
        max_pushers: int | None = None,
    ) -> None:
        if not isinstance(fields, Mapping):
            raise ArgumentError('`fields` must be a dict, such as {"obs": ("float32", (6,)), "action": ("int64", ())}')
        ends = [episode_ends] if isinstance(episode_ends, str) else episode_ends
        self._adopt(
            _core.replay_create(
                _whole("capacity", capacity, 1),
                [_field(*pair) for pair in fields.items()],
                int.from_bytes(os.urandom(8)) if seed is None else _whole("seed", seed, 0, 64),
                alpha,
                None if ends is None else [str(name).encode() for name in ends],
                0 if max_pushers is None else _whole("max_pushers", max_pushers, 1),
            )
        )

    def _adopt(self, native: _Native) -> Self:
        self._native = native
        self._handle, self._capacity, self._fields, self._alpha = native.describe()
        self._dtypes = [_numpy_dtype(field) for field in self.fields]
        self._batch_spec = self._batch_spec_for(1, None)
        return self

    @classmethod
    def attach(cls, handle: str) -> Self:
        """The buffer whose `handle` this is. It may have been made in C."""
        return cls.__new__(cls)._adopt(_core.replay_attach(os.fsencode(handle)))

    @classmethod
    def load(cls, path: Path) -> Self:
        """A new buffer with the settings, rows, priorities and random stream that `save()` wrote."""
        return cls.__new__(cls)._adopt(_core.replay_load(os.fsencode(path)))

    def save(self, path: Path) -> None:
        """Replaces the file atomically. Pushers carry on meanwhile."""
        self._native.save(os.fsencode(path))

    def close(self) -> None:
        """Detaches now, rather than when the object goes. A call that another thread is making ends first."""
        closed: Any = _Closed()
        self._native = closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).attach, (self._native.describe()[0],)

    def __repr__(self) -> str:
        held = "closed" if isinstance(self._native, _Closed) else f"{len(self)} of {self.capacity} rows"
        return f"<ringfeed replay buffer, {held}: {summary_of(self.fields)}>"

    def __len__(self) -> int:
        return min(self._native.pushed(), self.capacity)

    @property
    def handle(self) -> str:
        """The text that `attach()` takes."""
        return self._handle

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def fields(self) -> tuple[Field, ...]:
        return self._fields

    @property
    def alpha(self) -> float:
        return self._alpha

    @property
    def pushed(self) -> int:
        """The rows ever pushed, by all processes."""
        return self._native.pushed()

    def wait(self, rows: int, timeout: float | None = None) -> None:
        """Returns once the buffer holds `rows`, or raises a TimeoutError after `timeout` seconds."""
        rows, left = _whole("rows", rows, 0), math.inf if timeout is None else timeout
        end = time.monotonic() + left
        while not self._native.wait(rows, min(left, _SECONDS_BETWEEN_SIGNAL_CHECKS)):
            if (left := end - time.monotonic()) <= 0:
                raise TimeoutError(
                    f"after {timeout:g} s the replay buffer holds {len(self)} of the {rows} rows awaited; "
                    "are the pushers running?"
                )

    def push(self, rows: Mapping[str, npt.ArrayLike], priorities: npt.ArrayLike | None = None) -> None:
        """Adds one row, or many if the values have a first dimension for them, in place of the oldest.

        An array must have its field's dtype; numbers and lists need only fit it. By default a row gets the greatest
        priority so far. For runs of steps, the rows that one object pushes in one process are one sequence, so give
        each environment a `copy.copy()` of the buffer.
        """
        if not self._native.push(rows, priorities):
            columns, count = self._columns(rows)
            if not self._native.push(columns, None if priorities is None else _priorities(priorities, count)):
                raise ArgumentError("the rows changed while they were being pushed")

    def _columns(self, rows: Mapping[str, npt.ArrayLike]) -> tuple[dict[str, Array], int]:
        names = [field.name for field in self.fields]
        if not isinstance(rows, Mapping):
            raise ArgumentError(f"rows are a dict with the keys {names}, not a {type(rows).__name__}")
        if unknown := [name for name in rows if name not in names]:
            raise ArgumentError(f"there is no field {unknown[0]!r}; the replay buffer has {names}")
        if len(rows) < len(names):
            raise ArgumentError(f"the rows lack {[name for name in names if name not in rows]}")
        columns, counts = {}, {}
        for field, dtype in zip(self.fields, self._dtypes, strict=True):
            column = columns[field.name] = _column(field, dtype, rows[field.name])
            counts[field.name] = len(column) if column.ndim > len(field.shape) else 1
        if len(set(counts.values())) > 1:
            raise ArgumentError(f"the fields must have one number of rows, but they have {counts}")
        return columns, counts[names[0]]

    def _batch_spec_for(
        self, batch_size: int, steps: int | None
    ) -> tuple[Any, Any, int, int, list[tuple[str, Any, Any]]]:
        count, length = _whole("batch_size", batch_size, 0), _steps(steps)
        rows = (count, length) if length else (count,)
        arrays = [(f.name, rows + f.shape, dtype) for f, dtype in zip(self.fields, self._dtypes, strict=True)]
        if self.alpha:
            arrays += [("_id", rows, np.dtype(np.int64)), ("_weight", (count,), np.dtype(np.float32))]
        return batch_size, steps, count, length, arrays

    def sample(
        self, batch_size: int, *, steps: int | None = None, beta: float = 0.4, uniform: bool = False
    ) -> dict[str, Array]:
        """Draws rows with replacement, into new arrays. It never waits for a pusher.

        With `steps`, each draw is a run of that many consecutive steps of one pusher and episode, as a second
        dimension; its chance is that of its last row. A buffer with priorities adds "_id", for `update()`, and
        "_weight", the importance weight with the exponent `beta`. `uniform` ignores the priorities.
        """
        spec = self._batch_spec
        if spec[0] != batch_size or spec[1] != steps:
            spec = self._batch_spec = self._batch_spec_for(batch_size, steps)
        batch, empty = {}, np.empty
        for name, shape, dtype in spec[4]:
            batch[name] = empty(shape, dtype)
        self._native.sample(batch, spec[2], spec[3], beta, uniform)
        return batch

    def update(self, ids: npt.ArrayLike, priorities: npt.ArrayLike) -> None:
        """Sets the priorities of the rows that a sample's "_id" names, apart from any that have been overwritten."""
        array = _numbers("the ids", ids)
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0):
            raise ArgumentError(f'the ids must be the "_id" of a sample, not {ids!r:.80}')
        self._native.update(np.array(array, np.uint64, order="C").ravel(), _priorities(priorities, array.size))


def from_replay(
    buffer: ReplayBuffer,
    length: int | None = None,
    *,
    steps: int | None = None,
    beta: float = 0.4,
    uniform: bool = False,
    min_rows: int = 1,
    timeout: float | None = 60.0,
) -> Source:
    """A source of fresh draws, `length` an epoch or without end, for a DataLoader to prefetch and transform.

    Each batch first waits up to `timeout` seconds for the buffer to hold `min_rows`. The loader's seed is used.
    """
    if not isinstance(buffer, ReplayBuffer):
        raise TypeError(f"expected a ReplayBuffer, not a {type(buffer).__name__}")
    count, seconds = 0 if length is None else _whole("length", length, 1), math.inf if timeout is None else timeout
    settings = count, _steps(steps), beta, uniform, _whole("min_rows", min_rows, 0), seconds
    return _source(buffer._native.describe()[0], settings)


def _source(handle: str, settings: tuple[int, int, float, bool, int, float]) -> Source:
    native: _Native = _core.replay_attach(handle.encode())
    return make_source(native.source(*settings), (_source, handle, settings))
