"""What prepare() returns: Accelerate's wrapper, with epochs, skipping and saved states that reach the loader inside."""

import collections
import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch

from ringfeed._compat import accelerate
from ringfeed._errors import UnsupportedError
from ringfeed._loader.origins import Delivered, Origin
from ringfeed._loader.ranks import process_group_ranks, state_among
from ringfeed._loader.tally import SourceProgress
from ringfeed.torch._loader import DataLoader


class InnerLoader(DataLoader[Any]):
    continued: Callable[[Iterator[Any]], Iterator[Any]] | None = None  # applies to the next iterator
    is_idle = False

    def __iter__(self) -> Any:
        if self.is_idle:
            return iter(())
        continued, self.continued = self.continued, None
        return continued(super().__iter__()) if continued else super().__iter__()


class PreparedLoader(accelerate.Wrapper):
    shuffle_seed: tuple[Any, int] | None = None  # a sampler whose one generator serves all epochs, and its seed
    delivered: Delivered  # to the loop, which is a step behind the loader inside
    is_running = False
    _begun = False  # the epoch `iteration` has
    _is_loaded = False  # and no epoch has been chosen since
    _passed = 0  # epochs that the Trainer has not counted
    _count: accelerate.TrainersCount | None = None  # if it skips batches of a stream with no length

    def _wind_generator(self, epoch: int) -> None:
        """To where the epochs before this one would have left it."""
        if self.shuffle_seed and epoch != self.iteration + self._begun:
            sampler, seed = self.shuffle_seed
            sampler.generator.manual_seed(seed)
            for _ in range(epoch):
                collections.deque(sampler, maxlen=0)

    def _choose_epoch(self, epoch: int) -> None:
        self._wind_generator(epoch)
        super().set_epoch(epoch + self._passed)  # type: ignore[misc]
        self.base_dataloader.set_epoch(epoch + self._passed)
        self.iteration, self._begun, self._is_loaded = epoch, False, False
        self.note_place()

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.iteration or self._begun:
            self._choose_epoch(epoch)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.base_dataloader.load_state_dict(state_dict)
        self.iteration, self._begun, self._passed = self.base_dataloader.epoch, False, 0
        self._is_loaded = True
        self.note_place()

    def origins(self) -> list[list[Origin]]:
        if self.dispatches() and process_group_ranks()[1] > 1:
            raise UnsupportedError(
                "Accelerate cuts the first process's batches up for all, so their origins are lost; set "
                "dispatch_batches=False"
            )
        return self.delivered.origins()

    def progress(self) -> dict[str, SourceProgress]:
        return self.delivered.progress()

    def skip_first_batches(self, count: int) -> Self:
        self._count = None if _has_length(self) else accelerate.trainers_count()
        return self.view(self.first_step + count)

    def _into_later_epochs(self, count: accelerate.TrainersCount, steps: int, batches: Iterator[Any]) -> Iterator[Any]:
        """The Trainer takes a stream with no length for one epoch, however often it has ended."""
        loader, per_step = self.base_dataloader, self.batches_per_step()
        while (first := next(batches, self)) is self:
            counted = count.of_epoch(-(-loader.stats().passed_over // per_step))
            if not counted:
                return
            steps, self._passed = steps - counted, self._passed + 1
            self._choose_epoch(self.iteration)
            loader._skip(steps * per_step)
            batches = iter(loader)
        yield first
        yield from batches

    def _has_skipped_already(self) -> bool:
        """A state from an epoch's last batch is at the next one's start, so that epoch needs no skipping."""
        is_whole = self._is_loaded and self.first_step and _has_length(self) and not len(self)
        return bool(is_whole and not self.state_dict()["batches"])

    def __iter__(self) -> Iterator[Any]:
        """One batch that is taken from within the loop leaves it as it was, though Accelerate reads two for that."""
        if self._has_skipped_already():
            return
        progress, taken = self.base_dataloader._own_progress(), 0
        before, loop = dict(vars(self)), progress.loop
        try:
            with contextlib.closing(self._batches()) as batches:
                for batch in batches:
                    taken += 1
                    yield batch
        except GeneratorExit:
            if taken == 1 and before.get("is_running") and loop and loop.is_open:
                vars(self).update(before)
                progress.loop, progress.rival = loop, None
            raise

    def _batches(self) -> Generator[Any, None, None]:
        loader, steps = self.base_dataloader, self.first_step
        self._choose_epoch(self.iteration + self._begun)
        self.skip_batches = 0
        if steps and self._count:
            loader.continued = functools.partial(self._into_later_epochs, self._count, steps)
        elif steps and self.dispatches() and steps * self.batches_per_step() > self.state_dict()["batches"]:
            self.skip_batches = 1  # it fails if it is given no batch at all
        if steps:
            loader._skip((steps - self.skip_batches) * self.batches_per_step())
        epoch, self.is_running = self.iteration, True
        try:
            for batch in super().__iter__():  # type: ignore[misc]
                self._begun = True
                yield batch
        finally:
            self.is_running = False
        self.iteration, self._begun = epoch + 1, False

    def __len__(self) -> int:
        return max(int(super().__len__()) - self.first_step, 0)  # type: ignore[misc]


def _has_length(loader: Any) -> bool:
    try:
        len(loader)
    except TypeError:
        return False
    return True


class Checkpoints:
    """save_state() and load_state(). Each process has a file, since scripts often save in the first one alone."""

    def __init__(self, accelerator: Any) -> None:
        self._loaders = functools.partial(accelerate.prepared_by, accelerator)
        self._rank, self._count = accelerator.process_index, accelerator.num_processes
        accelerator.register_save_state_pre_hook(self._save)
        accelerator.register_load_state_pre_hook(self._load)

    def _ours(self) -> Iterator[tuple[str, PreparedLoader]]:
        for index, loader in enumerate(self._loaders()):
            if isinstance(loader, PreparedLoader):
                yield f"ringfeed_loader_{index}", loader

    def _save(self, models: Any, weights: Any, folder: str) -> None:
        in_a_loop = any(loader.is_running for _, loader in self._ours())
        for name, loader in self._ours():
            loader.use_stateful_dataloader = False  # or all processes would write one file
            for path in Path(folder).glob(f"{name}.*.bin"):
                if not path.name.endswith(f"-of-{self._count}.bin"):
                    path.unlink(missing_ok=True)
            if in_a_loop and not loader.is_running and loader._begun:
                loader.set_epoch(loader.iteration + 1)  # such as an evaluation that stopped early, and is over
            if self._rank == 0 or not loader.dispatches():
                torch.save(loader.state_dict(), Path(folder, f"{name}.{self._rank:05}-of-{self._count}.bin"))

    def _load(self, models: Any, folder: str) -> None:
        for name, loader in self._ours():
            own = Path(folder, f"{name}.{self._rank:05}-of-{self._count}.bin")
            paths = [own] if own.exists() else sorted(Path(folder).glob(f"{name}.*.bin"))
            states = [torch.load(path, weights_only=True) for path in paths]
            if states:
                loader.load_state_dict(states[0] if len(states) == 1 else state_among(states))
                loader.use_stateful_dataloader = False
