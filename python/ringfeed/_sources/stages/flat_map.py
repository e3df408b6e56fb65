"""Any number of samples for each sample."""

from collections.abc import Callable, Iterable
from typing import Any

from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.function import function_of
from ringfeed._sources.stages.outputs import Declaration
from ringfeed._sources.stages.trial import with_fields


def flat_map(source: S, function: Callable[..., Iterable[Any]], *, fields: Declaration | None = None) -> S:
    """A stream of the samples that `function(sample)` yields, or returns in a list. Batches stay full.

        source.flat_map(lambda sample: [{"line": line} for line in sample["text"].splitlines()])

    Each result, `fields` and `rng` are as for transform(). If the function raises, none of that sample's results count.
    """
    source = checked(source)
    return with_fields(source, function_of(function, "flat_map", source), fields)
