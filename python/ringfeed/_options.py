"""The options that are a word in Python and an enum in the library."""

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
