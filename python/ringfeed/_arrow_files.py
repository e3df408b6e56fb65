"""Parquet and Arrow IPC files through pyarrow, for where the library cannot read them itself."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ringfeed import _core
from ringfeed._arrow import PARTS, projected, source_of, stream_of
from ringfeed._errors import FileError, FormatError
from ringfeed._source import Source

_PART_BYTES = 8 << 20
_BATCH_BYTES = 1 << 20
_SAMPLED_BYTES = 1 << 16
_MAX_MAP_BYTES = 2 << 30


def _identity(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_size, status.st_ino, status.st_mtime_ns


class _File:
    """A file of pieces, which are row groups or record batches. It holds nothing open, so it survives a fork."""

    def __init__(self, path: str) -> None:
        self.path, self.identity = path, _identity(path)
        self.size = self.identity[0]
        with open(path, "rb") as file:
            head = file.read(_SAMPLED_BYTES)
            file.seek(max(self.size - _SAMPLED_BYTES, 0))
            self.digest = hashlib.sha256(b"%d %b%b" % (self.size, head, file.read())).digest()
        self.is_parquet, self.has_footer = head.startswith(b"PAR"), head.startswith((b"PAR", b"ARROW1", b"FEA1"))
        try:
            self.schema, self.lengths = self._describe_parquet() if self.is_parquet else self._describe_ipc()
        except (pa.ArrowException, OSError) as error:
            raise FormatError(f"{path}: pyarrow cannot read it: {error}") from None

    def _parquet(self) -> Any:
        return pq.ParquetFile(pa.OSFile(os.fsencode(self.path)), buffer_size=_SAMPLED_BYTES, pre_buffer=False)

    def _ipc(self, columns: list[int]) -> Any:
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
        open_reader = pa.ipc.open_file if self.has_footer else pa.ipc.open_stream
        return open_reader(pa.memory_map(os.fsencode(self.path)), options=options)

    def _describe_parquet(self) -> tuple[Any, list[int]]:
        file = self._parquet()
        return file.schema_arrow, [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]

    def _describe_ipc(self) -> tuple[Any, list[int]]:
        """A stream can be entered only at its start, so it is one piece."""
        schema, first = self._ipc([]).schema, self._ipc([0])
        if self.has_footer:
            return schema, [first.get_batch(i).num_rows for i in range(first.num_record_batches)]
        return schema, [sum(batch.num_rows for batch in first)]

    def _batches(self, pieces: range, columns: list[str]) -> Iterator[Any]:
        if self.is_parquet:
            file = self._parquet()
            for piece in pieces:
                group = file.metadata.row_group(piece)
                rows = max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1)
                yield from file.iter_batches(min(rows, 8192), [piece], columns, use_threads=False)
        else:
            reader = self._ipc([self.schema.get_field_index(name) for name in columns])
            yield from map(reader.get_batch, pieces) if self.has_footer else reader

    def _check(self) -> None:
        if _identity(self.path) != self.identity:
            raise FileError(f"{self.path}: the file has changed since it was opened")

    def read(self, pieces: range, columns: list[str]) -> object:
        def checked() -> Iterator[Any]:
            try:
                for batch in self._batches(pieces, columns):
                    self._check()
                    yield batch
            except pa.ArrowException as error:
                raise FormatError(f"{self.path}: pyarrow cannot read it: {error}") from None

        self._check()
        for name in columns:
            if name not in self.schema.names:
                raise FormatError(f"{self.path}: there is no column `{name}` here; leave it out with `fields`")
        return projected(self.schema, columns, checked())


def _cut(files: list[_File]) -> list[tuple[_File, range]]:
    """Each part opens its file again, so small pieces are joined."""
    part_bytes = max(min(sum(file.size for file in files) // PARTS, _PART_BYTES), 1)
    parts = []
    for file in files:
        pieces = len(file.lengths)
        count = max(min(-(-file.size // part_bytes), pieces), 1)
        parts += [(file, range(pieces * i // count, pieces * (i + 1) // count)) for i in range(count)]
    return parts


def open_files(names: list[bytes], options: str) -> Source:
    files = [_File(path) for name in names for path in _core.find_files(name)]
    parts = _cut(files)
    given = {key: value for key, value in json.loads(options).items() if key != "format" and value is not None}
    if files[0].is_parquet:
        given.setdefault("max_map_bytes", _MAX_MAP_BYTES)
    return source_of(
        stream_of(files[0].schema),
        lambda part, columns: parts[part][0].read(parts[part][1], columns),
        [sum(file.lengths[piece] for piece in pieces) for file, pieces in parts],
        json.dumps(given),
        (open_files, names, options),
        fingerprint="pyarrow-1-" + hashlib.sha256(b"".join(file.digest for file in files)).hexdigest()[:16],
    )
