"""The private names by which other libraries extend torch's DataLoader, and reach into it."""

import sys
from collections.abc import Callable
from multiprocessing import context
from typing import Any, NamedTuple, TypeVar

from torch.utils.data import dataloader

from ringfeed._compat.torch import TORCH, TorchLoader

T_co = TypeVar("T_co", covariant=True)

TORCH.require(TorchLoader, "_get_iterator", "_index_sampler", "_auto_collation")
TORCH.require(dataloader, "_BaseDataLoaderIter")

_METHODS: dict[type, str | None] = {
    context.Process: None,
    context.ForkProcess: "fork",
    context.SpawnProcess: "spawn",
    context.ForkServerProcess: "forkserver",
}


def start_method(given: Any) -> str | None:
    """That of a context which is_stock(), whatever it calls itself."""
    return given and _METHODS[given.Process]


def is_stock(given: Any) -> bool:
    """Whether a context has multiprocessing's own processes and queues, for which ringfeed's can stand in."""
    return given is None or (given.Process in _METHODS and type(given).Queue is context.BaseContext.Queue)


class _Workers(NamedTuple):
    """Stands for the iterator of a loader's persistent workers, which a loader that held it would keep alive."""

    stop: Callable[[], None]

    def _shutdown_workers(self) -> None:
        self.stop()


class IteratorNames:
    """What libraries call on torch's iterator."""

    def _restart(self) -> None:
        raise NotImplementedError

    def _stop_workers(self) -> None:
        raise NotImplementedError

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._restart()

    def _shutdown_workers(self) -> None:
        self._stop_workers()


class Extensible(TorchLoader[T_co]):
    """torch's loader, with another's iterator wherever a subclass does not make one of torch's."""

    close: Callable[[], None]
    _torchs_iterator: Any = None
    _has_workers = _is_handed_over = False
    _is_exiting = staticmethod(sys.is_finalizing)  # a subclass's finaliser may run when this module's names have gone

    def _own_iterator(self) -> Any:
        """None if torch's is to serve."""
        raise NotImplementedError

    def _hand_over(self, reason: str) -> None:
        """Called before one of torch's iterators starts anything, with the reason if no better one is known."""
        raise NotImplementedError

    def _overrides_sampling(self) -> bool:
        names = "_index_sampler", "_auto_collation"
        return any(getattr(type(self), name) is not getattr(Extensible, name) for name in names)

    def __iter__(self) -> Any:
        if self._torchs_iterator is not None:
            return super().__iter__()
        iterator = self._get_iterator()
        if self._is_handed_over and self.persistent_workers:
            self._iterator = iterator
        return iterator

    def _get_iterator(self) -> Any:
        if (iterator := self._own_iterator()) is None:
            return super()._get_iterator()
        self._has_workers = self.persistent_workers
        return iterator

    @property
    def _index_sampler(self) -> Any:
        """Each of torch's iterators asks for this as it is made, however a subclass has wrapped or derived it."""
        asker: Any = sys._getframe(1).f_locals.get("self")
        if isinstance(asker, dataloader._BaseDataLoaderIter):
            try:
                self._hand_over("it makes an iterator of torch's")
            except BaseException:
                vars(asker)["_shutdown"] = True  # or its finaliser would look for workers
                raise
        return super()._index_sampler

    @property
    def _iterator(self) -> Any:
        if self._torchs_iterator is None and self._has_workers and not self._is_exiting():
            return _Workers(self.close)
        return self._torchs_iterator

    @_iterator.setter
    def _iterator(self, iterator: Any) -> None:
        """Libraries set it to None to be rid of persistent workers."""
        if iterator is None and self._has_workers:
            self._has_workers = False
            self.close()
        self._torchs_iterator = iterator
