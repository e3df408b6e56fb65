"""Making the source that a stage gives."""

from collections.abc import Mapping
from typing import Any

from ringfeed import _core
from ringfeed._sources.node import S, checked, options_text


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
    made._has_stage, made._work = True, work
    if work is not None:
        made._runs_python = made._has_transform = True
    return made


def _applied(source: S, name: str, options: str, taken: Mapping[str, str] | None) -> S:
    handle = _core.apply(source._handle, name, options)
    return derive(source, handle, (_applied, source, name, options, taken), taken=taken)


def apply(source: S, name: str, options: Mapping[str, Any], *, taken: Mapping[str, str] | None = None) -> S:
    """A built-in stage. An option that is None has its default."""
    try:
        text = options_text({key: value for key, value in options.items() if value is not None})
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    return _applied(checked(source), name, text, taken)
