"""A collate_fn on a native source's batches, run where they are made."""

from dataclasses import dataclass

from ringfeed import _core
from ringfeed._sources.columns import Columns, Convert
from ringfeed._sources.source import Source, make_source
from ringfeed._weak import weakly
from ringfeed._worker import seeds
from ringfeed._worker.fetcher import FAILED, OK, Fetcher


@dataclass
class Collator(Fetcher):
    """Its `dataset` is the source."""

    convert: Convert

    def source(self) -> Source:
        self._columns = Columns(self.dataset.fields, self.dataset._layout, {}, self.convert)
        handle = _core.collated(weakly(self.run), self.local, self.dataset._handle)
        return make_source(handle, (Collator.source, self))

    def run(self, batch: _core.Batch, draw: int) -> tuple[bytes | None, int, None]:
        try:
            try:
                samples = self._columns.samples(batch)
            finally:
                del batch  # it is only lent, so no traceback may keep it
            seeds.seed_all(draw ^ (self.key or 0))
            made = self.assemble(samples if self.batched else samples[0]) if samples or self.batched else None
            return self.send(made, may_repeat=True), OK, None
        except BaseException as exception:
            return self.send_failure(exception), FAILED, None
