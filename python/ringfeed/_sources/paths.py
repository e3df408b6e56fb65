"""Paths as the library takes them."""

import os
from collections.abc import Iterable

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def encoded(path: Path | Iterable[Path]) -> list[bytes]:
    return [os.fsencode(one) for one in ([path] if isinstance(path, str | bytes | os.PathLike) else path)]
