"""Sources from files."""

import functools
from collections.abc import Iterable
from typing import Any

from ringfeed import _core
from ringfeed._errors import warn
from ringfeed._sources.categories import check_codes
from ringfeed._sources.credentials import Provider, split_credentials, with_socket
from ringfeed._sources.node import options_text
from ringfeed._sources.paths import Path, encoded
from ringfeed._sources.source import Source, make_source


def _open(paths: list[bytes], options: str, credentials: Provider | None = None, pins: bytes = b"") -> Source:
    """`pins` has the commits that the hub's branches stood for, so that a spawned worker reads the same data."""
    opener = functools.partial(_core.open_source, paths, with_socket(options, credentials))
    (handle, pins), runs_pyarrow = _core.lending_pyarrow(lambda: _core.with_pins(opener, pins))
    source = make_source(handle, (_open, paths, options, credentials, pins))
    source._runs_python = runs_pyarrow
    source._opens_files = True
    return source


def open(path: Path | Iterable[Path], /, **options: Any) -> Source:
    """Opens a file, a folder, a glob, a brace range, a URL, a manifest or a list of them.

    ringfeed-formats(5) lists the formats and their options, and ringfeed-stores(7) those for URLs. `credentials` is a
    boto3 or botocore session, or a callable that gives keys or a token, and is asked again before they expire:

        ringfeed.open("s3://bucket/train/", credentials=boto3.Session(profile_name="training"))
    """
    paths = encoded(path)
    options, credentials = split_credentials(options)
    source = _open(paths, options_text(options), credentials)
    check_codes(source, options, paths)
    if warning := source._handle.warning():
        warn(warning)
    return source
