"""Sources made of other native sources. rf_source_concat(3) has the rules."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._sources.source import Source, checked_source, make_source
from ringfeed._sources.stages.varying import varying

_UNTIL = ("all", "first", "forever")  # as in rf_mix_until
_BY = ("samples", "tokens")  # as in rf_mix_by

Weights = Mapping[str, float] | Sequence[float] | None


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


def _weights_by_name(names: Sequence[str] | None, weights: Mapping[str, float]) -> list[float]:
    if names is None:
        raise ArgumentError("cannot mix: the weights are a dict, so the sources must be one too, with the same names")
    for name in weights:
        if name not in names:
            raise ArgumentError(f"cannot mix: there is a weight for {name!r}, but the sources are {list(names)}")
    for name in names:
        if name not in weights:
            raise ArgumentError(f"cannot mix: source {name!r} has no weight; with the weight 0 it is not read")
    return [weights[name] for name in names]


def _packed_weights(names: Sequence[str] | None, count: int, weights: Weights) -> bytes | None:
    if isinstance(weights, Mapping):
        weights = _weights_by_name(names, weights)
    if weights is None:
        return None
    if len(weights) != count:
        raise ArgumentError(f"there are {count} sources, but {len(weights)} weights")
    return np.asarray(weights, np.float64).tobytes()


def _encoded_name(name: object) -> bytes:
    if not isinstance(name, str) or not name or "\0" in name:
        raise ArgumentError(f"cannot mix: a source's name must be a string such as 'web', not {name!r}")
    return name.encode()


def _token_fields(source: Source, name: str | None) -> list[str]:
    """Those that the library may count."""
    if name is not None:
        return [name]
    lists = [field.name for field in source.fields if len(field.shape) == 1 and "int" in field.dtype]
    return [each for each in lists if each in ("tokens", "input_ids")] or lists


def _number_of(option: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ArgumentError(f"`{option}` must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def mix(
    sources: Mapping[str, Source] | Iterable[Source],
    weights: Weights = None,
    *,
    by: Literal["samples", "tokens"] = "samples",
    field: str | None = None,
    until: Literal["all", "first", "forever"] = "all",
    label: str | None = None,
    shuffle_window: int | None = None,
) -> Source:
    """An iterable that interleaves sources by weight.

        ringfeed.mix({"web": web, "code": code}, {"web": 0.8, "code": 0.2}, by="tokens", until="forever")

    A resume may change the weights. Where the sources are a dict it may also add, drop and reorder them.
    `by="tokens"` shares out the values in `field`: by default `tokens`, `input_ids` or the only list of integers.
    `until` ends an epoch when "all" sources have run out or the "first" has; "forever" repeats them.
    `label` names a field for the number of each sample's source.
    """
    names = list(sources) if isinstance(sources, Mapping) else None
    listed = [checked_source(each) for each in (sources.values() if isinstance(sources, Mapping) else sources)]
    if by == "tokens":
        listed = [varying(each, _token_fields(each, field)) for each in listed]
    return _made(
        "mix",
        listed,
        [_encoded_name(name) for name in names or ()],
        _packed_weights(names, len(listed), weights),
        _number_of("by", by, _BY),
        field,
        _number_of("until", until, _UNTIL),
        label,
        shuffle_window or 0,
    )
