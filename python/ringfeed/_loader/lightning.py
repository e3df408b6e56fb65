"""Keeping a loader's place in step with Lightning's training loop, and with its checkpoints."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ringfeed._compat import lightning
from ringfeed._errors import Error, StateError
from ringfeed._loader.base import LoaderBase
from ringfeed._loader.origins import Delivered
from ringfeed._loader.ranks import gather, state_among
from ringfeed._worker.statefulness import is_stateful


class UnderLightning(LoaderBase):
    _resumed_from: Mapping[str, Any] | None = None  # until training starts
    _trained_to: Callable[[], dict[str, Any]] | None = None  # the loop's place, while it is a batch behind
    _trained_on: Delivered | None = None  # what it has had by then
    _refusal: StateError | None = None  # of a checkpoint's state, which matters only if its epoch is to go on

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_trained_to": None}

    def _iterator_for_caller(self, begin: Callable[[], Iterator[Any]]) -> Any:
        self._trained_to = self._trained_on = None
        call = lightning.current_call()
        if not (call and call.trains and call.iterator is not None):
            self._resumed_from = None
            return begin()
        call.trainer.add_callback(on_train_start=_resume, on_save_checkpoint=_gather_states)
        if call.starts_epoch and not self._resumed_from and not self._follows_torch():
            self._choose_epoch(call.trainer.public.current_epoch)
        try:
            batches = begin()
        except Error as error:  # from iter(), it would be hidden by one from Lightning's teardown
            return _raising(error)
        ahead, redoes = call.reads_ahead(), _dataset_carries_over(self)
        return self._note_places(batches, call.trainer.step_watch(), ahead, redoes) if ahead or redoes else batches

    def _note_places(self, batches: Iterator[Any], is_in_step: Callable[[], bool], ahead: bool, redoes: bool) -> Any:
        """With `redoes`, the place within a step is that before its batch, since there is no way back from after it."""
        places = collections.deque([self._state_for_later()], maxlen=1 + redoes)
        self._trained_to = lambda: places[0 if is_in_step() else -1]()
        self._trained_on = super()._delivered() if ahead else None
        for batch in batches:
            if not ahead:
                places.append(self._state_for_later())
            yield batch
            if ahead:
                places.append(self._state_for_later())
                self._trained_on = super()._delivered()

        # Only the epoch's end has what a dataset carries into the next, but the last step may yet fail.
        places = collections.deque([places[0], self._state_for_later()])

    def _delivered(self, with_origins: bool = True) -> Delivered:
        return self._trained_on if self._trained_to and self._trained_on else super()._delivered(with_origins)

    def state_dict(self) -> dict[str, Any]:
        return self._trained_to() if self._trained_to else super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(state_dict, Mapping) and "all_ranks" in state_dict:
            state_dict = state_among(state_dict["all_ranks"])
        try:
            super().load_state_dict(state_dict)
            self._resumed_from, self._trained_to = state_dict, None
        except StateError as error:
            if not lightning.current_call():
                raise
            self._refusal = error

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self._trained_to = None


def _raising(error: Error) -> Iterator[Any]:
    yield from ()
    raise error


def _gather_states(public: Any, module: Any, checkpoint: dict[str, Any]) -> None:
    """Lightning writes the checkpoint of rank 0 alone."""
    trainer = lightning.Trainer(public)
    if public.world_size == 1 or not lightning.all_ranks_save():
        return
    for index, loader in enumerate(trainer.loaders()):
        if isinstance(loader, UnderLightning):
            states = trainer.states_in(checkpoint)
            every = gather(states[index])
            if any(state != every[0] for state in every):
                states[index] = every[0] | {"all_ranks": every}


def _move(loader: UnderLightning, place: str, epoch: int) -> None:
    """The state is loaded again, since a batch may have been read ahead."""
    if state := loader._resumed_from:
        UnderLightning.load_state_dict(loader, state)
    if place in ("start", "end"):
        loader._choose_epoch(epoch + (place == "end"))
        if (order := loader._order()) and order.epoch() is not None:
            order.innermost().set_epoch(loader.epoch)  # Lightning does so only after the workers have begun
    elif place == "step" and state and state["batches"] and not _dataset_carries_over(loader):
        loader._choose_epoch(state["epoch"] + 1)  # the way back to the epoch's start
        loader._choose_epoch(state["epoch"])
        loader._skip(state["batches"] - 1)


def _dataset_carries_over(loader: UnderLightning) -> bool:
    config = loader._make_config() if is_stateful(loader.dataset) else None
    return config is not None and config.keeps_state and config.carries_over


def _resume(public: Any, module: Any) -> None:
    """Lightning starts its loaders before it has worked out where a resumed run is, so this puts them right."""
    trainer = lightning.Trainer(public)
    loaders, place, unloaded = trainer.loaders(), trainer.place(), trainer.take_unloaded_states()
    ours = [loader for loader in loaders if isinstance(loader, UnderLightning)]
    within = place in ("step", "between steps")
    for loader in ours:
        refusal, loader._refusal = loader._refusal, None
        if refusal and within:
            raise refusal
    for loader, state in zip(loaders, unloaded, strict=False):
        with contextlib.nullcontext() if within else contextlib.suppress(StateError):  # a new epoch may have new data
            if within or loader in ours:
                loader.load_state_dict(state)

    # Starting again within an epoch would lose the place of another library's loader, which has used up its state.
    moves = unloaded or not within or (place == "step" and ours == loaders)
    if ours and public.ckpt_path is not None and moves:
        for loader in ours:
            _move(loader, place, public.current_epoch)
        if place == "end":
            trainer.end_epoch()
        else:
            trainer.iterate_again()
    for loader in ours:
        loader._resumed_from = None
