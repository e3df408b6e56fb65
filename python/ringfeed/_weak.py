"""The collector cannot see what the library refers to, so a cycle through it would keep its workers for ever."""

import weakref
from collections.abc import Callable
from typing import Any


def weakly(method: Any) -> Callable[..., Any]:
    """A bound method that does not keep its object alive. Whoever holds the library's handle must."""
    function, owner = method.__func__, weakref.ref(method.__self__)
    return lambda *arguments: function(owner(), *arguments)
