"""Native sources as users see them: each stage is a method."""

from typing import Any, final

from ringfeed._sources.node import Node, checked
from ringfeed._sources.stages.augment import augment
from ringfeed._sources.stages.chat import tokenize_chat
from ringfeed._sources.stages.decode_audio import decode_audio
from ringfeed._sources.stages.filter import filter
from ringfeed._sources.stages.flat_map import flat_map
from ringfeed._sources.stages.mask_nulls import mask_nulls
from ringfeed._sources.stages.packing import bucket, pack_sequences
from ringfeed._sources.stages.pad import pad
from ringfeed._sources.stages.read_files import read_files
from ringfeed._sources.stages.select import select
from ringfeed._sources.stages.subset import split, subset
from ringfeed._sources.stages.tokenize import tokenize
from ringfeed._sources.stages.transform import transform


@final
class Source(Node):
    """Data to give a DataLoader. `ringfeed.open()`, the `from_` functions and those that combine sources make one.

    A stage gives a new source, and `source.transform(f)` is `ringfeed.transform(source, f)`.
    """

    augment = augment
    bucket = bucket
    decode_audio = decode_audio
    filter = filter
    flat_map = flat_map
    mask_nulls = mask_nulls
    pack_sequences = pack_sequences
    pad = pad
    read_files = read_files
    select = select
    split = split
    subset = subset
    tokenize = tokenize
    tokenize_chat = tokenize_chat
    transform = transform


make_source = Source._make


def checked_source(given: Any) -> Source:
    """A source as it is, or the one that stands for another library's dataset."""
    source: Source = checked(given)
    return source
