"""Failing clearly on a release of another library whose private names are not what ringfeed knows."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ringfeed._errors import UnsupportedError


class Library(NamedTuple):
    """A library that the program has imported. A newer minor release is known for as long as nothing is amiss in it."""

    module: str
    oldest: tuple[int, int]
    newest: tuple[int, int]  # that ringfeed has been tested with
    way_out: str  # besides installing another release

    def version(self) -> str:
        return str(getattr(sys.modules.get(self.module), "__version__", "of no known version"))

    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version())[:2]))

    def error(self, what: str) -> UnsupportedError:
        known = " to ".join(dict.fromkeys(f"{major}.{minor}" for major, minor in (self.oldest, self.newest)))
        return UnsupportedError(
            f"ringfeed does not know {self.module} {self.version()}: {what}. Install {self.module} {known} or a newer "
            f"ringfeed, or {self.way_out}"
        )

    def require(self, owner: object, *names: str) -> None:
        """For names that are to be assigned or overridden, which would succeed in silence if they had gone."""
        with self.internals():
            for name in names:
                getattr(owner, name)

    @contextlib.contextmanager
    def internals(self) -> Iterator[None]:
        """Around the use of private names, and none of the user's code. It serves as a decorator too."""
        if not self.oldest <= self.release() < (self.newest[0] + 1, 0):
            raise self.error("ringfeed relies on its internals")
        try:
            yield
        except (AttributeError, ImportError, KeyError, TypeError) as error:
            raise self.error(f"its internals have changed ({type(error).__name__}: {error})") from error
