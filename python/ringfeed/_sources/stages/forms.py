"""A function's PIL images and BoundingBoxes are stored as arrays. This keeps `augment` from misreading them."""

from collections.abc import Mapping

from ringfeed._errors import ArgumentError
from ringfeed._sources.node import Node, S
from ringfeed._sources.stages.outputs import Output, misreading


def _output_of(source: Node) -> Output | None:
    last = source._recipe[-1] if source._is_stage else None
    return last if isinstance(last, Output) else None


def forms_of(source: Node, name: str) -> list[str]:
    """Those that were seen in the trials of the functions that made the field."""
    if output := _output_of(source):
        return [form for field, form in output.forms if field == name]
    inputs = zip(source._inputs, source._taken, strict=True)
    return [form for each, taken in inputs if name in taken for form in forms_of(each, taken[name])]


def check_forms(source: Node, read_as: Mapping[str, str]) -> None:
    for name, kind in read_as.items():
        for form in forms_of(source, name):
            if fault := misreading(name, form, kind):
                raise ArgumentError(f"augment: {fault}")


def guarded(source: S, read_as: Mapping[str, str]) -> S:
    """The same samples, whose functions check every value of these fields, since a trial sees only a few."""
    if not read_as or not source._has_transform:
        return source
    if output := _output_of(source):
        make, *arguments, _ = source._recipe
        made: S = make(*arguments, output._replace(read_as=(*output.read_as, *read_as.items())))
        return made
    wanted = [{taken[name]: kind for name, kind in read_as.items() if name in taken} for taken in source._taken]
    return source._on([guarded(each, old) for each, old in zip(source._inputs, wanted, strict=True)])
