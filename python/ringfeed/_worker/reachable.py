"""What a dataset's code can see: its attributes, their contents, and the globals that its functions name."""

import collections
import dis
import functools
import itertools
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

_MOST_ITEMS = 32  # of one container, which may hold a name for each sample
_MOST_REFERENCES = 20_000
_LEAVES = frozenset((type(None), bool, int, float, str, bytes, range))
_KNOWN = sys.stdlib_module_names | {"ringfeed", "numpy", "torch", "datasets", "webdataset"}
_NAMING = {*dis.hasname, *dis.hasconst}
_CONTAINERS: tuple[Any, ...] = list, tuple, set, frozenset, collections.deque


class Reference(NamedTuple):
    holder: Any
    key: Any
    value: Any


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions within it."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, types.CodeType):
            yield from _instructions(instruction.argval)


class Reachable:
    """Only the program's own code is followed, and that of the package which a root is from.

    `words` has the names and strings that are in that code.
    """

    def __init__(self, *roots: Any) -> None:
        self.references: list[Reference] = []
        self.words: set[str] = set()
        self._packages = {_package(root) for root in roots}
        seen, queue = {id(root) for root in roots}, collections.deque(roots)
        while queue and len(self.references) < _MOST_REFERENCES:
            holder = queue.popleft()
            for key, value in self._contents(holder):
                self.references.append(Reference(holder, key, value))
                if type(value) not in _LEAVES and id(value) not in seen:
                    seen.add(id(value))
                    queue.append(value)

    def _is_own(self, thing: Any) -> bool:
        package = _package(thing)
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package not in _KNOWN and (package in self._packages or f"-packages{os.sep}" not in file)

    def _named_by(self, function: types.FunctionType) -> Iterator[tuple[Any, Any]]:
        naming = [one for one in _instructions(function.__code__) if one.opcode in _NAMING and type(one.argval) is str]
        words = {one.argval for one in naming}
        self.words |= words
        for name in function.__globals__.keys() & {one.argval for one in naming if one.opname == "LOAD_GLOBAL"}:
            value = function.__globals__[name]
            yield name, value
            if isinstance(value, types.ModuleType) and self._is_own(value):
                yield from ((f"{name}.{word}", vars(value)[word]) for word in words & vars(value).keys())
        yield from enumerate([*(function.__closure__ or ()), *(function.__defaults__ or ())])

    def _contents(self, holder: Any) -> Iterable[tuple[Any, Any]]:
        kind = type(holder)
        if kind is types.FunctionType:
            return [*(self._named_by(holder) if self._is_own(holder) else ()), *vars(holder).items()]
        if issubclass(kind, type):
            return [*vars(holder).items(), *enumerate(holder.__bases__)] if self._is_own(holder) else ()
        if issubclass(kind, types.ModuleType) or _package(kind) == "logging":
            return ()
        found: list[tuple[Any, Any]] = [("class", kind), *_attributes(holder, kind)]
        if issubclass(kind, dict):
            items = itertools.islice(dict.items(holder), _MOST_ITEMS)
            found += [("length", dict.__len__(holder)), *items]
        elif base := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
            items = itertools.islice(base.__iter__(holder), _MOST_ITEMS)
            found += [("length", base.__len__(holder)), *enumerate(items)]
        return found


_HIDDEN = {
    types.CellType: ("cell_contents",),
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}


def _attributes(holder: Any, kind: type) -> Iterator[tuple[str, Any]]:
    """It passes by __getattr__, with which a proxy would do real work."""
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    for name in "__dict__", *_HIDDEN.get(kind, ()), *slots:
        try:
            value = object.__getattribute__(holder, name)
        except Exception:
            continue
        yield from list(value.items()) if name == "__dict__" and type(value) is dict else [(name, value)]
