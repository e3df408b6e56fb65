"""Lightning divides map-style data with a sampler, and leaves an iterable to divide itself."""

import os
from typing import Any

from ringfeed._compat import lightning
from ringfeed._loader import lightning as places
from ringfeed._loader.ranks import process_group_ranks, undivided
from ringfeed._sources.source import Source
from ringfeed.torch._streams import check_same_data, stream_to_divide


class UnderLightning(places.UnderLightning):
    uneven_ranks: bool

    def _obstacle(self) -> str | None:
        raise NotImplementedError

    def __iter__(self) -> Any:
        begin = super().__iter__  # type: ignore[misc]
        return begin() if self._obstacle() else self._iterator_for_caller(begin)

    def _take_lightnings_ranks(self) -> None:
        """A loop asks for the length in all ranks, before anything else, so they can compare their data here."""
        source = stream_to_divide(self)
        if source is None or process_group_ranks()[1] == 1 or not (call := lightning.current_call()):
            return
        if not (ranks := call.trainer.data_ranks()):
            raise undivided("but the Trainer is to divide no data")
        check_same_data(self, source)
        self.uneven_ranks = self.uneven_ranks or call.trainer.public.predicting  # which repeats no sample
        self.rank, self.world_size = ranks
        if self.seed is None:
            self.seed = int(os.environ.get("PL_GLOBAL_SEED", "0"))  # as its sampler has

    def _native_steps(self, source: Source) -> int:
        self._take_lightnings_ranks()
        return super()._native_steps(source)
