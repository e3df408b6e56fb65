"""Reading .jsonl.zst in Python, for the peers that leave it to the user."""

import io
import itertools
import json
from collections.abc import Iterator

import msgspec
import orjson
import zstandard


class Record(msgspec.Struct, gc=False):
    text: str


def text_batches(path: str, parser: str, size: int) -> Iterator[list[str]]:
    """Whole batches, which spares the loader a step for each record. msgspec builds the one field only."""
    decode = msgspec.json.Decoder(Record).decode
    loads = json.loads if parser == "json" else orjson.loads
    with io.BufferedReader(zstandard.open(path), 1 << 17) as file:
        while lines := list(itertools.islice(file, size)):
            if parser == "msgspec":
                yield [decode(line).text for line in lines]
            else:
                yield [loads(line)["text"] for line in lines]
