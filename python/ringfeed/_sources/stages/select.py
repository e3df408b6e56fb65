"""Some of the fields, perhaps under other names."""

from collections.abc import Iterator

from ringfeed._sources.layout import name_of, nested
from ringfeed._sources.node import Node, S, checked
from ringfeed._sources.stages.stage import apply


def _expanded(source: Node, new: str, old: str) -> Iterator[tuple[str, str]]:
    """The name of a nested dict or list stands for the fields in it, and a Hugging Face column's for its pair."""
    paths = nested(source._layout).paths
    within = [name for name, path in paths.items() if any(name_of(path[:end]) == old for end in range(1, len(path)))]
    names, pair = {field.name for field in source.fields}, [f"{old}.bytes", f"{old}.path"]
    if not within and old not in names and names.issuperset(pair):
        within = pair
    for name in within or [old]:
        yield new + name.removeprefix(old), name


def select(source: S, /, *names: str, **renamed: str) -> S:
    """Only these fields, in this order. A keyword gives a field a new name: `source.select("image", label="cls")`."""
    source = checked(source)
    asked = [*((name, name) for name in names), *renamed.items()]
    if odd := [old for _, old in asked if not isinstance(old, str)]:
        raise TypeError(f'select: a field\'s name is a str, as in select("image", label="cls"), not {odd[0]!r}')
    pairs = [pair for new, old in asked for pair in _expanded(source, new, old)]
    return apply(source, "select", {"fields": [{new: old} for new, old in pairs]}, taken=dict(pairs))
