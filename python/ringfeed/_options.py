"""The options that Python spells otherwise than the library: words for its enums, and None for its zeros."""

from ringfeed._errors import ArgumentError

CHOICES = {
    "sharding": ("auto", "single", "replicate"),
    "on_error": ("fail", "skip"),
    "wait": ("auto", "block", "spin"),
}


def choice(name: str, given: str) -> int:
    """The number by which the library knows it."""
    if given not in CHOICES[name]:
        raise ArgumentError(f"`{name}` must be one of {', '.join(map(repr, CHOICES[name]))}, not {given!r}")
    return CHOICES[name].index(given)


def check_shuffle_memory(given: int | None) -> None:
    """The library would take 0 for its default."""
    if given is not None and not (hasattr(given, "__index__") and given > 0):
        raise ArgumentError(f"`shuffle_memory` must be a whole number of bytes from 1 up, or None, not {given!r}")
