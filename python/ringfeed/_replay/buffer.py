"""The replay buffer's class, and its source."""

import math
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol, Self

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._errors import ArgumentError, StateError, TimeoutError
from ringfeed._fields import Field, summary_of
from ringfeed._replay.arguments import (
    autoreset_of,
    columns_of,
    envs_of,
    field_of,
    final_obs_of,
    names_of,
    numbers,
    numpy_dtype,
    priorities_of,
    whole,
)
from ringfeed._sources.columns import Array
from ringfeed._sources.paths import Path
from ringfeed._sources.source import Source, make_source

_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05


class _Native(Protocol):
    def push(self, rows: object, priorities: object, envs: object, final_obs: object, /) -> bool: ...
    def reset_envs(self, envs: bytes | None, /) -> bool: ...
    def sample(self, arrays: dict[str, Array], count: int, draw: bytes, beta: float, uniform: bool, /) -> bool: ...
    def update(self, ids: Array, priorities: Array, /) -> bool: ...
    def wait(self, rows: int, seconds: float, /) -> bool: ...
    def save(self, path: bytes, /) -> bool: ...
    def source(
        self, length: int, draw: bytes, beta: float, uniform: bool, min_rows: int, seconds: float, /
    ) -> _core.Handle: ...
    def pushed(self) -> int: ...
    def describe(self) -> tuple[str, int, tuple[Field, ...], float, list[str], list[str], int]: ...


class _Draw(NamedTuple):
    """What each draw holds, as rf_replay_draw has it: 0 is not given."""

    steps: int
    frames: int
    zero_padding: bool
    n_step: int
    gamma: float


def _draw_of(steps: int | None, frames: int | None, padding: str, n_step: int | None, gamma: float | None) -> _Draw:
    if padding not in ("reset", "zero"):
        raise ArgumentError(f'`padding` is {padding!r}, and must be "reset" or "zero"')
    if gamma is not None and not 0 < gamma <= 1:
        raise ArgumentError(f"`gamma` is {gamma!r}, and must be above 0 and at most 1")
    return _Draw(
        steps=0 if steps is None else whole("steps", steps, 1),
        frames=0 if frames is None else whole("frames", frames, 1),
        zero_padding=padding == "zero",
        n_step=0 if n_step is None else whole("n_step", n_step, 1),
        gamma=0.0 if gamma is None else float(gamma),
    )


@dataclass(frozen=True, slots=True)
class _BatchSpec:
    """What the arguments of a sample come to, kept because the next usually has the same."""

    arguments: tuple[Any, ...]
    count: int
    draw: bytes
    keys: dict[str, Any]  # in the order that the extension fills them in
    arrays: list[tuple[str, tuple[int, ...], np.dtype[Any]]]

    # An observation and its next share one allocation. Freeing two large ones at once has malloc hand their pages back,
    # and faulting them in again for each batch takes several times as long as filling them.
    pairs: list[tuple[str, str, tuple[int, ...], np.dtype[Any]]]


class _Closed:
    def __getattr__(self, name: str) -> NoReturn:
        raise StateError("the replay buffer has been closed")


class ReplayBuffer:
    """The latest `capacity` rows that any number of processes have pushed, for others to sample.

    `fields` maps each name to a dtype and a shape, such as `{"obs": ("float32", (6,)), "action": ("int64", ())}`.
    bfloat16 goes in and comes out as uint16. With `alpha` above 0, rows are drawn in proportion to their
    priority ** alpha. `episode_ends` names the fields, such as "done", that end an episode where they are not zero,
    and allows sampling runs of steps. Without a `seed` the draws differ each time.

    With `num_envs`, a push is one step of a vector environment. `observations` names the fields that an action is
    chosen on, and has `sample()` give transitions: frame stacks and n-step returns, with each frame stored once.

        buffer = ReplayBuffer(100_000, fields, num_envs=envs.num_envs, autoreset=envs.metadata["autoreset_mode"],
                              episode_ends=["terminated", "truncated"], observations="obs")
        next_obs, reward, terminated, truncated, info = envs.step(action)
        buffer.push({"obs": obs, "action": action, "reward": reward, "terminated": terminated, "truncated": truncated},
                    final_obs=info.get("final_obs"))
        batch = buffer.sample(32, frames=4, n_step=3, gamma=0.99)

    `autoreset` says what an environment's row is after its episode ends. With "next_step", Gymnasium's default, it
    holds the final observation and is never drawn. With "same_step" or "disabled" it begins the next episode. `reward`
    names the field to sum, and `terminated` the one of `episode_ends` that is no time limit, if they have other names.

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
        num_envs: int | None = None,
        autoreset: object = None,
        observations: str | Iterable[str] | None = None,
        reward: str | None = None,
        terminated: str | None = None,
    ) -> None:
        if not isinstance(fields, Mapping):
            raise ArgumentError('`fields` must be a dict, such as {"obs": ("float32", (6,)), "action": ("int64", ())}')
        self._adopt(
            _core.replay_create(
                whole("capacity", capacity, 1),
                int.from_bytes(os.urandom(8)) if seed is None else whole("seed", seed, 0, 64),
                alpha,
                names_of(episode_ends),
                0 if max_pushers is None else whole("max_pushers", max_pushers, 1),
                0 if num_envs is None else whole("num_envs", num_envs, 1),
                autoreset_of(autoreset),
                names_of(observations),
                reward,
                terminated,
                [field_of(*pair) for pair in fields.items()],
            )
        )

    def _adopt(self, native: _Native) -> Self:
        self._native = native
        self._handle, self._capacity, self._fields, self._alpha, self._ends, observations, num_envs = native.describe()
        self._num_envs = max(num_envs, 1)
        self._observations = [field for field in self.fields if field.name in observations]
        self._dtypes = [numpy_dtype(field) for field in self.fields]
        self._batch_spec = _BatchSpec((), 0, b"", {}, [], [])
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
        rows, left = whole("rows", rows, 0), math.inf if timeout is None else timeout
        end = time.monotonic() + left
        while not self._native.wait(rows, min(left, _SECONDS_BETWEEN_SIGNAL_CHECKS)):
            if (left := end - time.monotonic()) <= 0:
                raise TimeoutError(
                    f"after {timeout:g} s the replay buffer holds {len(self)} of the {rows} rows awaited; "
                    "are the pushers running?"
                )

    def push(
        self,
        rows: Mapping[str, npt.ArrayLike],
        priorities: npt.ArrayLike | None = None,
        envs: npt.ArrayLike | None = None,
        final_obs: object = None,
    ) -> None:
        """Adds one row, or many if the values have a first dimension for them, in place of the oldest.

        An array must have its field's dtype, or for floats a narrower one; numbers and lists need only fit it. By
        default a row gets the greatest priority so far.

        With `num_envs` above 1 there is a row for each environment, and otherwise the rows are one environment's steps
        in turn. `envs` gives each row's environment instead: one number for all, a number for each, or a mask. Each
        object in each process has environments of its own.

        `final_obs` is what followed the rows that end an episode: an array with a row for each row, a dict of those
        for several observations, or Gymnasium's `info["final_obs"]`. A truncated episode needs it, unless `autoreset`
        is "next_step".
        """
        if envs is None and final_obs is None and self._native.push(rows, priorities, None, None):
            return
        columns, count = columns_of(self.fields, self._dtypes, rows)
        if priorities is not None:
            priorities = priorities_of(priorities, count)
        if envs is not None:
            envs = envs_of(envs, self._num_envs, count)
        if final_obs is not None:
            final_obs = final_obs_of(self._observations, final_obs, [columns[name] for name in self._ends], count)
        if not self._native.push(columns, priorities, envs, final_obs):
            raise ArgumentError("the rows changed while they were being pushed")

    def reset_envs(self, envs: npt.ArrayLike | None = None) -> None:
        """Has the next row of these environments, or of all, begin an episode. Call it when you reset them early."""
        self._native.reset_envs(None if envs is None else envs_of(envs, self._num_envs).tobytes())

    def _batch_spec_for(self, arguments: tuple[Any, ...]) -> _BatchSpec:
        count, draw = whole("batch_size", arguments[0], 0), _draw_of(*arguments[1:])
        rows = (count, draw.steps) if draw.steps else (count,)
        stacks = (count, draw.frames) if draw.frames else (count,)
        observations = [] if draw.steps else self._observations
        pairs = [(f.name, f"next_{f.name}", (2, *stacks, *f.shape), numpy_dtype(f)) for f in observations]
        plain = [(f.name, rows + f.shape, numpy_dtype(f)) for f in self.fields if f not in observations]
        added: list[tuple[str, tuple[int, ...], np.dtype[Any]]] = []
        if observations and draw.gamma:
            added += [("_discount", rows, np.dtype(np.float32))]
        if self.alpha:
            added += [("_id", rows, np.dtype(np.int64)), ("_weight", (count,), np.dtype(np.float32))]
        keys = [f.name for f in self.fields] + [pair[1] for pair in pairs] + [array[0] for array in added]

        # Not the caller's own objects: a tensor that is annealed in place would always equal itself.
        values = count, draw.steps or None, draw.frames or None, arguments[3], draw.n_step or None, draw.gamma or None
        return _BatchSpec(values, count, _core.replay_draw(*draw), dict.fromkeys(keys), plain + added, pairs)

    def sample(
        self,
        batch_size: int,
        *,
        steps: int | None = None,
        beta: float = 0.4,
        uniform: bool = False,
        frames: int | None = None,
        padding: str = "reset",
        n_step: int | None = None,
        gamma: float | None = None,
    ) -> dict[str, Array]:
        """Draws rows with replacement, into new arrays. It never waits for a pusher.

        With `steps`, each draw is a run of that many consecutive steps of one environment and episode, as a second
        dimension; its chance is that of its last row. A buffer with priorities adds "_id", for `update()`, and
        "_weight", the importance weight with the exponent `beta`. `uniform` ignores the priorities.

        Without `steps`, a buffer with `observations` gives transitions, from every state of an episode:

        - An observation such as "obs" is a stack of the last `frames`, oldest first. At an episode's start it is
          padded with the first frame, or with zeros if `padding` is "zero", as Gymnasium's FrameStackObservation is.
        - The reward is the sum of `n_step` rewards, discounted by `gamma`. It has fewer if the episode has no more.
        - "next_obs" is the stack after the last of those steps, and `episode_ends` are that step's.
        - With `gamma`, the target is `reward + _discount * value(next_obs)`. "_discount" is 0 once terminated.
        """
        arguments = batch_size, steps, frames, padding, n_step, gamma
        spec = self._batch_spec
        if spec.arguments != arguments:
            spec = self._batch_spec = self._batch_spec_for(arguments)
        batch, empty = spec.keys.copy(), np.empty
        for name, shape, dtype in spec.arrays:
            batch[name] = empty(shape, dtype)
        for name, next_name, shape, dtype in spec.pairs:
            both = empty(shape, dtype)
            batch[name], batch[next_name] = both[0], both[1]
        self._native.sample(batch, spec.count, spec.draw, beta, uniform)
        return batch

    def update(self, ids: npt.ArrayLike, priorities: npt.ArrayLike) -> None:
        """Sets the priorities of the rows that a sample's "_id" names, apart from any that have been overwritten."""
        array = numbers("the ids", ids)
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0):
            raise ArgumentError(f'the ids must be the "_id" of a sample, not {ids!r:.80}')
        self._native.update(np.array(array, np.uint64, order="C").ravel(), priorities_of(priorities, array.size))


def from_replay(
    buffer: ReplayBuffer,
    length: int | None = None,
    *,
    steps: int | None = None,
    beta: float = 0.4,
    uniform: bool = False,
    min_rows: int = 1,
    timeout: float | None = 60.0,
    frames: int | None = None,
    padding: str = "reset",
    n_step: int | None = None,
    gamma: float | None = None,
) -> Source:
    """A source of fresh draws, `length` an epoch or without end, for a DataLoader to prefetch and transform.

    Each batch first waits up to `timeout` seconds for the buffer to hold `min_rows`. The loader's seed is used. The
    other keywords are those of `ReplayBuffer.sample()`.
    """
    if not isinstance(buffer, ReplayBuffer):
        raise TypeError(f"expected a ReplayBuffer, not a {type(buffer).__name__}")
    count, seconds = 0 if length is None else whole("length", length, 1), math.inf if timeout is None else timeout
    draw = _draw_of(steps, frames, padding, n_step, gamma)
    settings = count, _core.replay_draw(*draw), beta, uniform, whole("min_rows", min_rows, 0), seconds
    return _source(buffer._native.describe()[0], settings)


def _source(handle: str, settings: tuple[int, bytes, float, bool, int, float]) -> Source:
    native: _Native = _core.replay_attach(handle.encode())
    return make_source(native.source(*settings), (_source, handle, settings))
