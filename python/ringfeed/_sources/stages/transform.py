"""A Python function of each sample, or of each batch."""

from collections.abc import Callable
from typing import Any

from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.array_inputs import check_torchvision
from ringfeed._sources.stages.function import function_of
from ringfeed._sources.stages.outputs import Declaration
from ringfeed._sources.stages.trial import with_fields


def transform(
    source: S, function: Callable[..., Any], *, fields: Declaration | None = None, batched: bool = False
) -> S:
    """A source of `function(sample)`, run in the workers with its random generators seeded for each sample.

        source.transform(lambda sample, rng: {"x": sample["x"] + rng.normal()})

    It returns numbers, arrays, tensors, str or bytes, alone or in dicts, tuples and lists, which may be nested. A
    function with an `rng` parameter is handed the sample's own numpy.random.Generator. Its exceptions are bad samples.
    It is given NumPy arrays, which most of torchvision's transforms do not work on: give those to augment().

    With `batched`, it takes a batch as ringfeed.DataLoader gives it, and returns columns with as many rows.

    It is first tried on 32 samples in a forked process. Dimensions that agree there are fixed, and a field whose
    dimensions do not comes as a list. `fields` declares the output instead, with -1 for a dimension that varies. A
    tuple's fields are named "0", "1" and so on, and a Field that is not in a list declares one value:

        source.transform(encode, fields=[ringfeed.Field("ids", "int32", (-1,))])
    """
    source = checked(source)
    check_torchvision(function, source, batched)
    return with_fields(source, function_of(function, "batched" if batched else "transform", source), fields)
