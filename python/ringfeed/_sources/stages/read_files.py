"""The files that a table names."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ringfeed._sources.credentials import split_credentials
from ringfeed._sources.node import S
from ringfeed._sources.paths import Path
from ringfeed._sources.stages.stage import apply

_URL = re.compile(r"[A-Za-z0-9+-]+://")


def read_files(
    source: S,
    fields: str | Iterable[str],
    *,
    root: Path | None = None,
    pattern: str | Mapping[str, str] | None = None,
    max_record_bytes: int | None = None,
    **store_options: Any,
) -> S:
    """Turns fields of paths into the files' bytes, under the same names. A missing file is a bad sample.

        ringfeed.open("pairs.csv").read_files(["image", "mask"], root="data")
        ringfeed.open("train.csv").read_files("id", root="train_images", pattern="{}.jpg")

    `root` is a folder or a URL, by default the working folder, and no path may lead out of it. Give "/" for absolute
    paths that may lie anywhere. `pattern` makes a path of an id, and a dict has one for each field. A URL takes the
    options of ringfeed-stores(7).
    """
    place = "" if root is None else os.fsdecode(root)
    if not _URL.match(place) and not os.path.isabs(place):
        # A spawned worker builds the stage again, perhaps in another working folder.
        place = os.path.join(os.getcwd(), place)
    options = {
        "fields": [fields] if isinstance(fields, str) else list(fields),
        "root": place,
        "pattern": dict(pattern) if isinstance(pattern, Mapping) else pattern,
        "max_record_bytes": max_record_bytes,
    }
    store_options, credentials = split_credentials(store_options)
    return apply(source, "read_files", options | store_options, credentials=credentials)
