"""Sources made of other native sources. rf_source_concat(3) has the rules."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._sources.source import Source, checked_source, make_source

_UNTIL = ("all", "first", "forever")  # as in rf_mix_until


def _made(call: str, sources: Sequence[Source], *arguments: Any) -> Source:
    sources = [checked_source(source) for source in sources]
    handle = getattr(_core, call)([source._handle for source in sources], *arguments)
    taken = None
    if call == "zip":  # which renames the fields
        renamed = iter(handle.describe()[0])
        taken = [{next(renamed).name: field.name for field in source.fields} for source in sources]
    return make_source(handle, (_made, call, sources, *arguments), sources, taken=taken)


def zip(*unnamed: Source, **named: Source) -> Source:
    """Sample i has the fields of each source's sample i. A name replaces that of an only field, or prefixes each."""
    names = [None] * len(unnamed) + [name.encode() for name in named]
    return _made("zip", [*unnamed, *named.values()], names)


def concat(sources: Iterable[Source]) -> Source:
    """One after another. They must have the same fields."""
    return _made("concat", list(sources))


def mix(
    sources: Iterable[Source],
    weights: Sequence[float] | None = None,
    *,
    until: Literal["all", "first", "forever"] = "all",
    label: str | None = None,
    shuffle_window: int | None = None,
) -> Source:
    """An iterable that interleaves sources by weight. `label` names a field for the number of each sample's source."""
    listed = list(sources)
    if until not in _UNTIL:
        raise ArgumentError(f"`until` must be one of {', '.join(map(repr, _UNTIL))}, not {until!r}")
    if weights is not None and len(weights) != len(listed):
        raise ArgumentError(f"there are {len(listed)} sources, but {len(weights)} weights")
    packed = np.asarray([1.0] * len(listed) if weights is None else weights, np.float64).tobytes()
    return _made("mix", listed, packed, label, _UNTIL.index(until), shuffle_window or 0)
