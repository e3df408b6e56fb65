"""Undoes a trial's guess that a field has one length, for the stages that expect it to vary."""

from collections.abc import Iterable
from dataclasses import replace

from ringfeed._fields import VARIABLE, Field
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.outputs import Output


def _is_fixed(field: Field, axis: int) -> bool:
    return -len(field.shape) <= axis < len(field.shape) and VARIABLE not in field.shape


def _loosened(field: Field, axis: int) -> Field:
    shape = list(field.shape)
    shape[axis] = VARIABLE
    return replace(field, shape=tuple(shape))


def varying(source: S, names: Iterable[str], axis: int = 0) -> S:
    """The same samples, in which these fields vary along `axis` if only a trial had fixed their shape.

    Other names are left for the stage to refuse.
    """
    source = checked(source)
    fixed = {field.name for field in source.fields if _is_fixed(field, axis)}.intersection(names)
    if not fixed or not source._has_transform:
        return source
    make, given, *arguments = source._recipe
    if not (arguments and isinstance(output := arguments[-1], Output)):
        wanted = [[taken[name] for name in fixed & taken.keys()] for taken in source._taken]
        return source._on([varying(each, old, axis) for each, old in zip(source._inputs, wanted, strict=True)])
    if output.declared:
        return source

    # The function may have made them of any field. Unless it takes batches, it cannot tell whether that varies.
    function = arguments[0]
    if function.kind != "batched":
        given = varying(given, [field.name for field in given.fields], axis)
    fields = tuple(_loosened(field, axis) if field.name in fixed else field for field in output.fields)
    made: S = make(given, function, output._replace(fields=fields))
    return made
