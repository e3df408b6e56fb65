"""The inside of Accelerate's loader wrappers, and of the way in which it and the Trainer pass over batches."""

import functools
import inspect
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from ringfeed._compat.versions import Library

ACCELERATE = Library("accelerate", (1, 0), (1, 13), "call accelerator.prepare(), which loads with torch's DataLoader")
TRANSFORMERS = Library("transformers", (4, 0), (5, 27), "give the loader `steps_per_epoch`")


class Wrapper:
    """To be mixed into DataLoaderShard or DataLoaderDispatcher, which read one step ahead of the loop."""

    __slots__ = ("__dict__", "first_step")  # views share all but the latter
    first_step: int
    base_dataloader: Any
    state_dict: Callable[[], dict[str, Any]]
    iteration: int
    skip_batches: int
    use_stateful_dataloader: bool
    _fetching = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _wrapper, (*type(self).__bases__, dict(vars(self)), self.first_step)

    def view(self, first_step: int) -> Self:
        view = object.__new__(type(self))
        view.__dict__, view.first_step = self.__dict__, first_step
        return view

    def skip_first_batches(self, count: int) -> Self:
        raise NotImplementedError

    def dispatches(self) -> bool:
        """Whether the first process loads for all."""
        return hasattr(super(), "_fetch_batches")

    def batches_per_step(self: Any) -> int:
        several = self.dispatches() and not self.split_batches and not getattr(self, "submesh_tp", None)
        return int(self.state.num_processes) if several else 1

    def gather_whole_batches(self) -> None:
        """gather_for_metrics() cuts off Accelerate's own padding, of which there is none if it divides nothing."""
        self._drop_last = True

    def note_place(self) -> None:
        self.state_dict, self.real_size = self.base_dataloader._state_for_later(), self.base_dataloader.real_size
        self.delivered = self.base_dataloader._delivered()

    def _update_state_dict(self) -> None:
        if not self._fetching:
            self.note_place()

    def _fetch_batches(self, iterator: Any) -> Any:
        """The dispatcher would note the place before each batch of a step, and so keep one within the step."""
        self.note_place()
        self._fetching = True
        try:
            return super()._fetch_batches(iterator)  # type: ignore[misc]
        finally:
            self._fetching = False


@functools.cache
def _mixed(ours: Any, theirs: Any) -> type:
    return type(ours.__name__, (ours, theirs), {})


def _wrapper(ours: Any, theirs: Any, attributes: dict[str, Any], first_step: int) -> Any:
    _redirect_skipping()
    wrapper: Any = object.__new__(_mixed(ours, theirs))
    wrapper.__dict__, wrapper.first_step = attributes, first_step
    return wrapper


def inner_loader(prepared: Any) -> Any:
    ACCELERATE.require(prepared, "base_dataloader", "_update_state_dict", "iteration", "skip_batches", "_drop_last")
    return prepared.base_dataloader


def share_of(dataset: Any) -> tuple[int, int]:
    """The data-parallel rank and world size for which Accelerate has wrapped an iterable."""
    return getattr(dataset, "process_index", 0), getattr(dataset, "num_processes", 1)


@ACCELERATE.internals()
def prepared_by(accelerator: Any) -> list[Any]:
    return accelerator._dataloaders  # type: ignore[no-any-return]


def rewrap(accelerator: Any, prepared: Any, kind: Any, loader: Any) -> Any:
    """The wrapper that was prepared last, with `kind`, a Wrapper, mixed in and `loader` inside."""
    wrapper = _wrapper(kind, type(prepared), vars(prepared) | {"base_dataloader": loader}, 0)
    wrapper.note_place()
    prepared_by(accelerator)[-1] = wrapper
    return wrapper


def _skip_first_batches(dataloader: Any, num_batches: int = 0, *, _ours: Any = None, _theirs: Any = None) -> Any:
    return (
        dataloader.skip_first_batches(num_batches)
        if isinstance(dataloader, _ours)
        else _theirs(dataloader, num_batches)
    )


@ACCELERATE.internals()
def _redirect_skipping() -> None:
    """skip_first_batches() builds one of torch's loaders from any other's attributes, and has no hook.

    Scripts and the Trainer have imported it by name, so the function itself must change. Others keep its old code.
    """
    function = sys.modules["accelerate.data_loader"].skip_first_batches
    if function.__code__ is _skip_first_batches.__code__:
        return
    if function.__closure__ or list(inspect.signature(function).parameters) != ["dataloader", "num_batches"]:
        raise ACCELERATE.error("skip_first_batches() has changed")
    theirs = types.FunctionType(function.__code__, function.__globals__)
    function.__code__, function.__kwdefaults__ = _skip_first_batches.__code__, {"_ours": Wrapper, "_theirs": theirs}


class TrainersCount(NamedTuple):
    """The Trainer skips its steps times `accumulation`, which it does not tell Accelerate."""

    accumulation: int
    steps_on_leftovers: bool  # of an epoch with no length; otherwise they join the next epoch's first step

    def of_epoch(self, batches: int) -> int:
        steps, leftovers = divmod(batches, self.accumulation)
        return (steps + bool(leftovers and self.steps_on_leftovers)) * self.accumulation


def trainers_count() -> TrainersCount | None:
    """None unless the Trainer is the caller."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_globals.get("__name__") == "transformers.trainer":
            with TRANSFORMERS.internals():
                accumulation = frame.f_locals["self"].args.gradient_accumulation_steps
            return TrainersCount(accumulation, TRANSFORMERS.release() >= (5, 27))
    return None
