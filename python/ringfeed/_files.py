"""Sources from files."""

import glob
import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path as Location
from typing import Any

from ringfeed import _core
from ringfeed._errors import FileError, MissingFileError, UnsupportedError
from ringfeed._source import Source, make_source, options_text

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def _suits_pyarrow(paths: list[bytes], error: UnsupportedError) -> bool:
    """The library names pyarrow in just those refusals for which it is the way out. It is given files on disk only."""
    on_disk = not any(b"://" in path or path == b"-" or Location(os.fsdecode(path)).is_fifo() for path in paths)
    return on_disk and " pyarrow" in str(error) and importlib.util.find_spec("pyarrow") is not None


def _open(paths: list[bytes], options: str) -> Source:
    try:
        return make_source(_core.open_source(paths, options), (_open, paths, options))
    except FileError as error:
        if any(
            b"://" not in path and b"{" not in path and not os.path.lexists(path) and not glob.glob(path)
            for path in paths
        ):
            raise MissingFileError(*error.args) from None
        raise
    except UnsupportedError as error:
        if not _suits_pyarrow(paths, error):
            raise
    from ringfeed._arrow_files import open_files

    return open_files(paths, options)


def open(path: Path | Iterable[Path], /, **options: Any) -> Source:
    """Opens a file, a folder, a glob, a brace range, a URL, a manifest or a list of them.

    ringfeed-formats(5) lists the formats and their options.
    """
    paths = [path] if isinstance(path, str | bytes | os.PathLike) else list(path)
    return _open([os.fsencode(one) for one in paths], options_text(options))
