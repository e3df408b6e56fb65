"""Whether the state of a dataset, a sampler or an iterator can stand in for a replay."""

import functools
import inspect
import sys
from typing import Any

from ringfeed._compat import huggingface
from ringfeed._worker.reachable import Reachable


@functools.lru_cache(64)
def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # it is written in C, and does not say
        pass
    return True


def _has_method(thing: object, name: str, arguments: int) -> bool:
    method = getattr(thing, name, None)
    if inspect.ismethod(method):  # the cache must not keep the object alive
        return _takes(method.__func__, arguments + 1)
    return callable(method) and _takes.__wrapped__(method, arguments)


def is_stateful(thing: object) -> bool:
    """Whether it has a state that can be asked for as torchdata does. litdata's and MosaicML's need arguments."""
    return _has_method(thing, "state_dict", 0) and _has_method(thing, "load_state_dict", 1)


def has_whole_state(thing: object) -> bool:
    """Whether it is stateful, and holds no stream whose state is known to leave something out. This is slow."""
    if not is_stateful(thing):
        return False
    held = [thing, *(found.value for found in Reachable(thing).references)] if "datasets" in sys.modules else []
    return all(map(huggingface.has_whole_state, filter(huggingface.is_stream, held)))
