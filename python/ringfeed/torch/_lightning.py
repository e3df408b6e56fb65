"""What a loader does otherwise when Lightning's training loop is its caller."""

from ringfeed._compat import lightning
from ringfeed._loader.base import LoaderBase


class UnderLightning(LoaderBase):
    def _follows_torch(self) -> bool:
        raise NotImplementedError

    def _callers_epoch(self, resumed: bool) -> int | None:
        return lightning.epoch_begun(resumed) if resumed or not self._follows_torch() else None
