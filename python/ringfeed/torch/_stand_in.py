"""Standing in for torch's class under code that was written for it, and handing over where only torch's can serve."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from torch.utils import data

from ringfeed._compat.torch import TorchLoader
from ringfeed._compat.torch_loader import Extensible, IteratorNames, is_stock
from ringfeed._errors import UnsupportedError, warn_once
from ringfeed._loader.base import LoaderBase
from ringfeed._loader.config import Auto
from ringfeed._loader.iterator import Batches
from ringfeed._loader.origins import Origin
from ringfeed._loader.progress import Progress
from ringfeed._loader.tally import SourceProgress
from ringfeed.torch import _native
from ringfeed.torch._lightning import UnderLightning

T_co = TypeVar("T_co", covariant=True)

_said: set[str] = set()


class _Default:
    """An attribute that is not among vars(loader), from which libraries rebuild a loader, until it is assigned."""

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self._get, self.__doc__ = get, get.__doc__

    def __get__(self, loader: Any, kind: type) -> Any:
        return self if loader is None else self._get(loader)


class _Batches(IteratorNames, Batches):
    _loader: Any

    def _restart(self) -> None:
        self.close()
        self._loader._begin(self)

    def _stop_workers(self) -> None:
        self.close()
        if self._loader.persistent_workers:
            self._loader.close()


def _is_installed() -> bool:
    return StandIn in getattr(data.DataLoader, "__mro__", ())


class StandIn(UnderLightning, Extensible[T_co], abc.ABC):
    _defaults: Mapping[str, Any] = {}  # of the arguments that torch does not have
    _given: Mapping[str, Any] | None = None  # those of them that differ; None if a subclass skips the constructor
    _shuffle: bool | None = None
    _is_for_torch = False  # the code that made this loader, or its class, may take it for torch's

    shuffle: Any = _Default(lambda loader: loader._shuffle)
    epoch: Any = _Default(vars(LoaderBase)["epoch"].fget)
    real_size: Any = _Default(vars(LoaderBase)["real_size"].fget)

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        loader = super().__new__(cls)
        loader._progress = Progress()  # here, since a subclass may not call the constructor
        return loader

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._is_for_torch = cls._is_for_torch or _is_installed()

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """Libraries ask isinstance(loader, torch.utils.data.DataLoader) of loaders that are torch's own too."""
        return True if cls is data.DataLoader and TorchLoader in other.__mro__ else NotImplemented

    def _keep_arguments(self, given: dict[str, Any]) -> None:
        self._given = {name: given[name] for name, default in self._defaults.items() if given[name] != default}
        self._shuffle, self._is_for_torch = given["shuffle"], self._is_for_torch or _is_installed()
        vars(self).update(self._given)
        if type(self.dataset) is _native.Stream:  # other data's shuffle is in its sampler
            self.shuffle = self._shuffle

    def __getstate__(self) -> Any:
        state: Any = super().__getstate__()
        if "process_group" in (self._given or ()):  # which a copy has as `rank` and `world_size`
            state["_given"] = {name: state[name] for name in self._defaults if state.get(name) is not None}
        return state

    def _taken_name(self) -> str | None:
        """An attribute of ringfeed's that code written for torch has put to a use of its own."""
        if self._is_for_torch and _native.source_in(self.dataset) is None:
            for name, value in {**self._defaults, **(self._given or {})}.items():
                if type(getattr(self, name)) is not type(value) or getattr(self, name) != value:
                    return name
        return None

    def _obstacle(self) -> str | None:
        """Why ringfeed's workers cannot serve."""
        if self._given is None:
            return "it does not call DataLoader's constructor"
        if not is_stock(self.multiprocessing_context):
            return "its `multiprocessing_context` has processes or queues of its own"
        if self._overrides_sampling():
            return "it overrides how torch's iterator draws indices"
        if name := self._taken_name():
            return f"it has an attribute `{name}` of its own"
        return "it makes an iterator of torch's" if self._is_handed_over else None

    def _refuse(self, what: str, reason: str | None) -> None:
        if reason:
            raise UnsupportedError(
                f"{type(self).__name__} needs torch's own workers, since {reason}, and they cannot give {what}; do "
                "without that, or use a plain ringfeed.torch.DataLoader"
            )

    def _hand_over(self, reason: str) -> None:
        reason = self._obstacle() or reason
        assigned = () if self._is_for_torch else vars(self)
        wanted = [f"`{name}`" for name in self._defaults if name in (self._given or ()) or name in assigned]
        wanted += ['num_workers="auto"'] * isinstance(self.num_workers, Auto)
        wanted += ["a native stream"] * (type(self.dataset) is _native.Stream)
        chosen = self._progress.chosen
        wanted += ["the state that was loaded"] * bool(chosen and (chosen.loaded or chosen.batches))
        if wanted:
            self._refuse(" or ".join(wanted), reason)
        self._is_handed_over = True
        warn_once(_said, f"{type(self).__name__} is loaded by torch's own workers, not ringfeed's, since {reason}")

    def _own_iterator(self) -> Batches | None:
        if reason := self._obstacle():
            self._hand_over(reason)
            return None
        batches = self._iterate()
        batches.__class__ = _Batches
        return batches

    def __aiter__(self) -> Batches:
        batches = Extensible.__iter__(self)
        if not hasattr(batches, "__anext__"):
            raise UnsupportedError(f"the iterator of {type(self).__name__} is not ringfeed's; use `for`, with no async")
        return batches  # type: ignore[no-any-return]

    def state_dict(self) -> dict[str, Any]:
        self._refuse("a state", self._obstacle())
        return super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._refuse("a state", self._obstacle())
        super().load_state_dict(state_dict)

    def _skip(self, batches: int) -> None:
        self._refuse("a start in mid-epoch", self._obstacle() if batches else None)
        super()._skip(batches)

    def skip(self, steps: int) -> None:
        self._refuse("a way to skip steps", self._obstacle())
        super().skip(steps)

    def origins(self) -> list[list[Origin]]:
        self._refuse("origins", self._obstacle())
        return super().origins()

    def progress(self) -> dict[str, SourceProgress]:
        self._refuse("a count of what they deliver", self._obstacle())
        return super().progress()

    def close(self) -> None:
        self._torchs_iterator = None  # whose finaliser stops its workers
        super().close()
