"""What has to be known of Lightning, without importing it."""

import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from ringfeed._compat.versions import Library

_PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")


def _is_lightning(module: str) -> bool:
    return module.partition(".")[0] in _PACKAGES


def only_seeds(init: Any) -> bool:
    """Whether a worker_init_fn is the one that seed_everything(workers=True) adds, and so shards nothing."""
    function = getattr(init, "func", init)
    return getattr(function, "__name__", "") == "pl_worker_init_function" and _is_lightning(function.__module__)


def _frames() -> Iterator[tuple[str, Any]]:
    """The module and the `self` of each call under way in Lightning or here, from the innermost out."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):  # the locals of the two nearest would make a cycle
        if _is_lightning(module := frame.f_globals.get("__name__") or "") or module == __name__:
            yield module, frame.f_locals.get("self")


class Trainer:
    """The inside of a Trainer."""

    def __init__(self, trainer: Any) -> None:
        self.public = trainer
        package = type(trainer.fit_loop).__module__.partition(".")[0]
        self._internals = Library(package, (2, 2), (2, 6), "use torch's DataLoader").internals
        self._package = sys.modules["lightning.pytorch" if package == "lightning" else package]

    def data_ranks(self) -> tuple[int, int] | None:
        """The rank and the world size that it would give a DistributedSampler, unless it is to divide nothing."""
        with self._internals():
            divides = self.public._accelerator_connector.use_distributed_sampler
            found = self.public.distributed_sampler_kwargs
            return (found["rank"], found["num_replicas"]) if divides and found else None

    def add_callback(self, **hooks: Callable[..., None]) -> None:
        name, hook = next(iter(hooks.items()))
        if not any(getattr(callback, name) is hook for callback in self.public.callbacks):
            self.public.callbacks.append(self._package.callbacks.LambdaCallback(**hooks))

    def loaders(self) -> list[Any]:
        """The training loaders that have a state, in the order of a checkpoint's list."""
        with self._internals():
            combined = self.public.fit_loop._combined_loader
            every = [] if combined is None else combined.flattened
        return [loader for loader in every if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")]

    def states_in(self, checkpoint: dict[str, Any]) -> Any:
        with self._internals():
            return checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]

    def take_unloaded_states(self) -> Any:
        """It loads none between epochs, nor if `estimated_stepping_batches` has had it set the loaders up early."""
        with self._internals():
            loop = self.public.fit_loop
            states, loop._combined_loader_states_to_load = loop._combined_loader_states_to_load, []
            return states

    def place(self) -> Literal["start", "step", "between steps", "end"]:
        """Where in `current_epoch` a resumed run is, as its training starts."""
        with self._internals():
            epochs, batches = (
                self.public.fit_loop.epoch_progress.current,
                self.public.fit_loop.epoch_loop.batch_progress,
            )
            if epochs.completed >= epochs.started:
                return "start"
            if batches.current.ready > batches.current.processed:
                return "step"
            return "end" if batches.is_last_batch or epochs.processed == epochs.started else "between steps"

    def step_watch(self) -> Callable[[], bool]:
        """Tells whether a training step is under way, without keeping the Trainer alive."""
        with self._internals():
            batches = self.public.fit_loop.epoch_loop.batch_progress.current
        return lambda: bool(batches.ready > batches.processed)

    def may_read_ahead(self) -> bool:
        with self._internals():
            return bool(getattr(self.public.fit_loop._data_fetcher, "prefetch_batches", 0))

    def iterate_again(self) -> None:
        with self._internals():
            fetcher = self.public.fit_loop._data_fetcher
        iter(fetcher)

    def end_epoch(self) -> None:
        """With `max_steps`, it would take a batch more for an epoch that had ended when it was saved."""
        with self._internals():
            fetcher = self.public.fit_loop._data_fetcher
            fetcher.reset()
            fetcher.done = True


class Call(NamedTuple):
    """From one of a Trainer's loops to a loader."""

    trainer: Trainer
    trains: bool
    iterator: Any  # the one over all of the loop's loaders, if the call came through that

    @property
    def starts_epoch(self) -> bool:
        """Otherwise a loader is started again within the epoch, since another one is longer."""
        return not self.iterator.iterators

    def reads_ahead(self) -> bool:
        """With no length to go by, the loop takes a batch early, to know which one is the last."""
        try:
            len(self.iterator)
        except TypeError:
            return self.trainer.may_read_ahead()
        return False


def current_call() -> Call | None:
    """None also if the caller is a hook of the user's, which may run in one rank alone."""
    iterator = None
    for module, owner in _frames() if any(map(sys.modules.get, _PACKAGES)) else ():
        if module.endswith(".trainer.call"):
            break
        if isinstance(owner, Trainer):  # iterate_again()
            return Call(owner, True, iterator)
        if hasattr(owner, "iterators"):
            iterator = owner
        elif ".loops." in module and hasattr(owner, "trainer"):
            return Call(Trainer(owner.trainer), module.endswith((".fit_loop", ".training_epoch_loop")), iterator)
    return None


def all_ranks_save() -> bool:
    """After an exception, or in the handler of Slurm's signal, the other ranks may be anywhere."""
    return sys.exception() is None and not any(module.endswith(".signal_connector") for module, _ in _frames())
