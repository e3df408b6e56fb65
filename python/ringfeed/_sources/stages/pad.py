"""Rows of different lengths as one array."""

from collections.abc import Mapping
from typing import Literal

from ringfeed._fields import is_string
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.stage import apply, exact
from ringfeed._sources.stages.varying import varying


def pad(
    source: S, values: float | Mapping[str, float] = 0, *, side: Literal["left", "right"] = "right", multiple: int = 1
) -> S:
    """Pads each batch's rows to the longest, rounded up to a `multiple`, and gives their lengths as `name_length`.

        source.pad({"tokens": 0, "labels": -100}, side="left", multiple=8)

    `values` names the fields, each with what to pad it with. One value pads every array of variable length, and every
    array of one dimension that a function gave. But `labels` of signed integers then gets -100, unless the value is
    negative.
    """
    if values is None:
        raise TypeError("pad: `values` is None, as is the pad_token_id of a tokenizer that has none; give a number")
    source = checked(source)
    sequences = [field.name for field in source.fields if len(field.shape) == 1 and not is_string(field)]
    loosened = varying(source, values if isinstance(values, Mapping) else sequences)
    return apply(loosened, "pad", {"values": exact(values), "side": side, "multiple": multiple})
