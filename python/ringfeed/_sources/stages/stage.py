"""Making the source that a stage gives."""

import math
from collections.abc import Mapping, Set
from typing import Any

from ringfeed import _core
from ringfeed._sources.credentials import Provider, with_socket
from ringfeed._sources.node import Node, S, checked, options_text


def derive(
    source: S,
    handle: _core.Handle,
    recipe: tuple[Any, ...],
    *,
    work: object = None,
    taken: Mapping[str, str] | None = None,
) -> S:
    """The source for `handle`, a stage on `source`.

    `recipe` is a function and its arguments, `source` among them, that make the same stage with no trial. `work` is
    the Python object that the handle calls, if any. `taken` has the fields that are handed on, each with its name in
    `source`; by default, those whose names stay.
    """
    made = source._make(handle, recipe, [source], taken=None if taken is None else [taken])
    made._is_stage = made._has_stage = True
    made._work = work
    if work is not None:
        made._runs_python = made._has_transform = True
    return made


def _applied(
    source: S,
    name: str,
    options: str,
    taken: Mapping[str, str] | None,
    credentials: Provider | None = None,
    pins: bytes = b"",
) -> S:
    handle, pins = _core.with_pins(lambda: _core.apply(source._handle, name, with_socket(options, credentials)), pins)
    return derive(source, handle, (_applied, source, name, options, taken, credentials, pins), taken=taken)


def apply(
    source: S,
    name: str,
    options: Mapping[str, Any],
    *,
    taken: Mapping[str, str] | None = None,
    credentials: Provider | None = None,
) -> S:
    """A built-in stage. An option that is None has its default."""
    try:
        text = options_text({key: value for key, value in options.items() if value is not None})
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    return _applied(checked(source), name, text, taken, credentials)


def has_built_in(source: Node) -> bool:
    """Whether apply() made it or any source beneath it."""
    return (source._is_stage and source._work is None) or any(map(has_built_in, source._inputs))


def exact(value: Any) -> Any:
    """An option that holds values of fields, in the forms that ringfeed-stages(7) has for those that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: exact(part) for key, part in value.items()}
    if isinstance(value, Set):
        return sorted(map(exact, value), key=repr)
    if isinstance(value, list | tuple | range):
        return list(map(exact, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str) and "\0" in value:
        value = value.encode(errors="surrogateescape")
    return {"hex": value.hex()} if isinstance(value, bytes) else value
