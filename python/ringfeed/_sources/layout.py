"""How a sample's fields are held together in Python: as a dict, a list, one value, or these within each other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ringfeed._errors import ArgumentError

Flat = Literal["dict", "list", "single"]


class InTuple(int):
    """A position in a tuple, where a plain int is one in a list."""


Path = tuple[str | int, ...]


class Nested(NamedTuple):
    root: Flat
    paths: Mapping[str, Path]  # the keys and positions that lead to a field, unless its name is its key
    pickled: frozenset[str] = frozenset()  # fields of bytes that each hold a whole list or dict


Layout = Flat | Nested


def nested(layout: Layout) -> Nested:
    return layout if isinstance(layout, Nested) else Nested(layout, {})


def name_of(path: Path) -> str:
    return ".".join(map(str, path))


def template_of(paths: Iterable[Path]) -> Any:
    """The containers, with each path's number in its place."""

    def within(numbered: list[tuple[int, Path]]) -> Any:
        if not numbered[0][1]:
            return numbered[0][0]
        groups: dict[Any, list[tuple[int, Path]]] = {}
        for number, path in numbered:
            groups.setdefault(path[0], []).append((number, path[1:]))
        if isinstance(first := next(iter(groups)), str):
            return {key: within(group) for key, group in groups.items()}
        return (tuple if isinstance(first, InTuple) else list)(within(groups[key]) for key in sorted(groups))

    return within(list(enumerate(paths)))


def fill(template: Any, values: Sequence[Any]) -> Any:
    if type(template) is int:
        return values[template]
    if type(template) is dict:
        return {key: fill(part, values) for key, part in template.items()}
    return type(template)([fill(part, values) for part in template])


def paths_of(layout: Layout, names: Iterable[str]) -> list[Path]:
    root, paths, _ = nested(layout)
    if root == "single":
        return [()]
    return [paths.get(name) or (name if root == "dict" else InTuple(name),) for name in names]


def _renamed(path: Path, name: str) -> Path:
    """A field stays within those containers that its new name still spells out."""
    for cut in range(1, len(path)):
        if name.endswith(tail := f".{name_of(path[cut:])}"):
            return (name.removesuffix(tail), *path[cut:])
    return (name,)


def carried(layouts: Sequence[Layout], taken: Sequence[Mapping[str, str]]) -> Layout:
    """That of a dict of the fields which are taken from sources with these layouts."""
    paths: dict[str, Path] = {}
    pickled: dict[str, bool] = {}
    for layout, names in zip(map(nested, layouts), taken, strict=True):
        for name, old in names.items():
            if len(path := _renamed(layout.paths.get(old, ()), name)) > 1:
                paths.setdefault(name, path)
            if pickled.setdefault(name, old in layout.pickled) != (old in layout.pickled):
                raise ArgumentError(f"`{name}` holds a function's lists or dicts in one source, and bytes in another")
    names_pickled = frozenset(name for name in pickled if pickled[name])
    return Nested("dict", paths, names_pickled) if paths or names_pickled else "dict"
