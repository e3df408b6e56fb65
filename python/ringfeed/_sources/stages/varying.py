"""Undoes a trial's guess that a field has one length, for the stages that expect it to vary."""

from collections.abc import Iterable
from dataclasses import replace

from ringfeed._fields import VARIABLE, Field
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.outputs import Output


def _is_fixed_array(field: Field) -> bool:
    return bool(field.shape) and VARIABLE not in field.shape


def _loosened(output: Output, names: set[str]) -> Output:
    if output.declared:
        return output
    fields = (
        replace(each, shape=(VARIABLE, *each.shape[1:])) if each.name in names else each for each in output.fields
    )
    return output._replace(fields=tuple(fields))


def varying(source: S, names: Iterable[str]) -> S:
    """The same samples, in which these fields vary in their first dimension if only a trial had fixed their shape.

    Other names are left for the stage to refuse.
    """
    source = checked(source)
    fixed = {field.name for field in source.fields if _is_fixed_array(field)}.intersection(names)
    if not fixed or not source._has_transform:
        return source
    make, *arguments, output = source._recipe
    if not isinstance(output, Output):
        pairs = zip(source._inputs, source._taken, strict=True)
        return source._on([varying(each, [taken[name] for name in fixed & taken.keys()]) for each, taken in pairs])

    # The function may have made them of any field, and cannot tell one that varies from one that does not.
    given = source._inputs[0]
    made: S = make(varying(given, [field.name for field in given.fields]), *arguments[1:], _loosened(output, fixed))
    return made
