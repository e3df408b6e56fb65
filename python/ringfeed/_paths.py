"""Paths as the library takes them."""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator

from ringfeed._errors import FileError, MissingFileError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def encoded(path: Path | Iterable[Path]) -> list[bytes]:
    return [os.fsencode(one) for one in ([path] if isinstance(path, str | bytes | os.PathLike) else path)]


def _is_missing(path: bytes) -> bool:
    return b"://" not in path and b"{" not in path and not os.path.exists(path) and not glob.glob(path)


@contextlib.contextmanager
def telling_missing(paths: list[bytes]) -> Iterator[None]:
    """Makes the error for a name that no file has a FileNotFoundError too."""
    try:
        yield
    except FileError as error:
        if any(map(_is_missing, paths)):
            raise MissingFileError(*error.args) from None
        raise
