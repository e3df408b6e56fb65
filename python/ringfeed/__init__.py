"""A data loader for training loops. It never imports torch, whose DataLoader `ringfeed.torch` stands in for."""

from ringfeed._columns import Field
from ringfeed._core import version as __version__
from ringfeed._state import merge_states
from ringfeed.arrow import from_arrow
from ringfeed.collate import default_collate
from ringfeed.combine import concat, mix, split, subset
from ringfeed.combine import zip as zip
from ringfeed.errors import (
    ArgumentError,
    Error,
    FileError,
    FormatError,
    LoaderWarning,
    SampleError,
    SourceError,
    StateError,
    TimedOutError,
    UnsupportedError,
    WorkerError,
)
from ringfeed.files import open as open
from ringfeed.loader import DataLoader
from ringfeed.replay import ReplayBuffer
from ringfeed.sharding import shard
from ringfeed.shared_list import SharedList
from ringfeed.source import Source, from_arrays
from ringfeed.stats import Stats

# `open` and `zip` are left out, since `from ringfeed import *` would hide Python's own.
__all__ = [
    "ArgumentError",
    "DataLoader",
    "Error",
    "Field",
    "FileError",
    "FormatError",
    "LoaderWarning",
    "ReplayBuffer",
    "SampleError",
    "SharedList",
    "Source",
    "SourceError",
    "StateError",
    "Stats",
    "TimedOutError",
    "UnsupportedError",
    "WorkerError",
    "__version__",
    "concat",
    "default_collate",
    "from_arrays",
    "from_arrow",
    "merge_states",
    "mix",
    "shard",
    "split",
    "subset",
]
