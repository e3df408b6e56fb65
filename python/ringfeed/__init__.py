"""A data loader for training loops. It never imports torch, whose DataLoader `ringfeed.torch` stands in for.

ringfeed-python(7) is the reference. The modules within are private.
"""

from ringfeed._core import version as __version__
from ringfeed._errors import (
    ArgumentError,
    Error,
    FileError,
    FormatError,
    LoaderWarning,
    MissingFileError,
    ResourceError,
    SampleError,
    SourceError,
    StateError,
    UnsupportedError,
    WorkerError,
)
from ringfeed._errors import MemoryError as MemoryError
from ringfeed._errors import TimeoutError as TimeoutError
from ringfeed._fields import Field
from ringfeed._loader.data_loader import DataLoader
from ringfeed._loader.origins import Origin
from ringfeed._loader.state import merge_states
from ringfeed._loader.stats import StageStats, Stats, WorkerStats
from ringfeed._loader.tally import SourceProgress
from ringfeed._replay.buffer import ReplayBuffer, from_replay
from ringfeed._sources import huggingface as _huggingface  # noqa: F401  (it makes a Dataset a source)
from ringfeed._sources.arrays import from_arrays
from ringfeed._sources.arrow import from_arrow
from ringfeed._sources.combine import concat, mix
from ringfeed._sources.combine import zip as zip
from ringfeed._sources.files import open as open
from ringfeed._sources.source import Source
from ringfeed._sources.stages.augment import augment
from ringfeed._sources.stages.chat import tokenize_chat
from ringfeed._sources.stages.decode_audio import decode_audio
from ringfeed._sources.stages.filter import filter as filter
from ringfeed._sources.stages.flat_map import flat_map
from ringfeed._sources.stages.mask_nulls import mask_nulls
from ringfeed._sources.stages.packing import bucket, cu_seqlens, pack_sequences
from ringfeed._sources.stages.pad import pad
from ringfeed._sources.stages.read_files import read_files
from ringfeed._sources.stages.select import select
from ringfeed._sources.stages.subset import split, subset
from ringfeed._sources.stages.tokenize import tokenize
from ringfeed._sources.stages.transform import transform
from ringfeed._tasks import pack, snapshot, verify
from ringfeed._worker.collate import default_collate
from ringfeed._worker.sharding import shard
from ringfeed._worker.shared_list import SharedList

# Those that `from ringfeed import *` would put in place of Python's own are left out.
__all__ = [
    "ArgumentError",
    "DataLoader",
    "Error",
    "Field",
    "FileError",
    "FormatError",
    "LoaderWarning",
    "MissingFileError",
    "Origin",
    "ReplayBuffer",
    "ResourceError",
    "SampleError",
    "SharedList",
    "Source",
    "SourceError",
    "SourceProgress",
    "StageStats",
    "StateError",
    "Stats",
    "UnsupportedError",
    "WorkerError",
    "WorkerStats",
    "__version__",
    "augment",
    "bucket",
    "concat",
    "cu_seqlens",
    "decode_audio",
    "default_collate",
    "flat_map",
    "from_arrays",
    "from_arrow",
    "from_replay",
    "mask_nulls",
    "merge_states",
    "mix",
    "pack",
    "pack_sequences",
    "pad",
    "read_files",
    "select",
    "shard",
    "snapshot",
    "split",
    "subset",
    "tokenize",
    "tokenize_chat",
    "transform",
    "verify",
]

# Tracebacks and pickles then have the names that last.
for _name, _value in list(globals().items()):
    if callable(_value) and not _name.startswith("_"):
        _value.__module__ = __name__
