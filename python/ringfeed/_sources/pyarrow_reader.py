"""pyarrow as a reader of Parquet and Arrow IPC, which the extension lends to the library: see base/table_reader.h."""

import contextlib
import functools
import os
from array import array
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ringfeed._errors import FormatError
from ringfeed._sources.arrow_projection import projected

if not hasattr(pa.Schema, "__arrow_c_schema__"):
    raise ImportError("pyarrow 14 or later is needed")

_WHOLE_BYTES = 16 << 20  # the largest row group of numbers that is decoded in one go
_BAND_BYTES = 1 << 19
_BUFFER_BYTES = 1 << 16
_FIRST_JULIAN_DAY = -2440588 * 86400 * 10**6  # in microseconds since 1970


def _row_size(kinds: list[Any]) -> int | None:
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_() for kind in kinds)
    return sum(max(kind.bit_width // 8, 1) for kind in kinds) if numbers else None


def _batch_rows(group: Any, row_size: int | None) -> int:
    """Each batch has a cost for each column. But a footer's size is that of encoded data, which may grow many times."""
    if row_size:
        return max(min((8 << 20) // row_size, 65536), 1)
    return max(min((1 << 20) * int(group.num_rows) // max(int(group.total_byte_size), 1), 8192), 1)


def _has_overflow(column: Any) -> bool:
    """Spark overflows in writing an INT96 near the year 290,000, which then reads as long before its first day."""
    if pa.types.is_struct(column.type):
        return any(map(_has_overflow, column.flatten()))
    if pa.types.is_nested(column.type):
        return _has_overflow(column.values)
    if not pa.types.is_timestamp(column.type) or column.type.unit != "us":
        return False
    return bool(column.view(pa.int64()).drop_null().to_numpy().min(initial=0) < _FIRST_JULIAN_DAY)


def _without_overflow(batch: Any) -> Any:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if _has_overflow(column):
            raise FormatError(
                f"from here on, `{name}` has an INT96 timestamp that overflowed when it was written; write it again "
                "as TIMESTAMP_MICROS, or leave it out with the option `fields`"
            )
    return batch


class _Parquet:
    def __init__(self, path: str) -> None:
        # In nanoseconds, which is the default, an INT96 after the year 2262 would wrap round.
        self._open = functools.partial(
            pq.ParquetFile, pa.OSFile(path), pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        self._file = self._open()
        self.schema = self._file.schema_arrow
        self.lengths = [self._file.metadata.row_group(i).num_rows for i in range(self._file.num_row_groups)]

    def _whole(self, index: int, columns: list[str], size: int) -> Any:
        """A few columns at a time, so that their pages and dictionaries stay in the CPU's cache."""
        step, arrays = max(_BAND_BYTES * len(columns) // size, 1), []
        for first in range(0, len(columns), step):
            band = columns[first : first + step]
            arrays += self._file.read_row_group(index, band, use_threads=False).select(band).columns
        return pa.Table.from_arrays(arrays, columns).to_batches()

    def batches(self, groups: list[int], columns: list[str]) -> Iterator[Any]:
        metadata, row_size = self._file.metadata, _row_size([self.schema.field(name).type for name in columns])
        paged = self._open(metadata=metadata, buffer_size=_BUFFER_BYTES)  # the other reads a column's pages at once
        has_int96 = not row_size and any(column.physical_type == "INT96" for column in self._file.schema)
        for index in groups:
            if row_size and (size := row_size * self.lengths[index]) <= _WHOLE_BYTES:
                yield from self._whole(index, columns, size)
            else:
                rows = _batch_rows(metadata.row_group(index), row_size)
                batches = paged.iter_batches(rows, [index], columns, use_threads=False)
                yield from map(_without_overflow, batches) if has_int96 else batches


def _ipc_reader(path: str, has_footer: bool, columns: list[int]) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    return (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(pa.memory_map(path), options=options)


class _Ipc:
    """A file's groups are its record batches. A stream can be entered only at its start, so it is one group."""

    def __init__(self, path: str, has_footer: bool) -> None:
        self.path, self.has_footer = path, has_footer
        self.schema = _ipc_reader(path, has_footer, []).schema
        status = os.stat(path)
        known = _scan_cache((status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))
        if not known:
            known.append(self._scan())
        self.lengths, self._is_plain = known[0]

    def _scan(self) -> tuple[list[int], bool]:
        """The groups' lengths, and whether this is a file that is not compressed."""
        first = _ipc_reader(self.path, self.has_footer, [0])
        if not self.has_footer:
            return [sum(batch.num_rows for batch in first)], False
        lengths, is_plain = [], False
        for batch in map(first.get_batch, range(first.num_record_batches)):
            lengths.append(batch.num_rows)
            is_plain = is_plain or _is_as_stored(batch.column(0))
        return lengths, is_plain

    def batches(self, groups: list[int], columns: list[str]) -> Iterator[Any]:
        # Asked for some columns of a file, pyarrow copies them. Asked for all, it maps them, or decompresses them all.
        chosen = [] if self._is_plain else [self.schema.get_field_index(name) for name in columns]
        reader = _ipc_reader(self.path, self.has_footer, chosen)
        for batch in map(reader.get_batch, groups) if self.has_footer else reader if groups else ():
            needed = batch.select(columns)
            needed.validate()  # the sizes of the buffers, which the library cannot see
            yield needed


def _is_as_stored(column: Any) -> bool:
    """What has been decompressed has memory of its own, and is no slice of the batch's."""
    buffers = [buffer for buffer in column.buffers() if buffer is not None and buffer.size]
    return bool(buffers) and all(buffer.parent is not None for buffer in buffers)


@functools.lru_cache(maxsize=1024)
def _scan_cache(identity: tuple[int, ...]) -> list[tuple[list[int], bool]]:
    """A place for a file's scan. A scan reads a column, which each of the file's parts would otherwise do again."""
    return []


def _open(descriptor: int) -> _Parquet | _Ipc:
    path, head = f"/proc/self/fd/{descriptor}", os.pread(descriptor, 8, 0)
    return _Parquet(path) if head.startswith(b"PAR") else _Ipc(path, head.startswith((b"ARROW1", b"FEA1")))


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise FormatError(f"pyarrow cannot read it: {' '.join(str(error).split())}") from None


def describe(descriptor: int) -> tuple[Any, bytes]:
    with _refusing():
        file = _open(descriptor)
        if min(file.lengths, default=0) < 0 or sum(file.lengths) >> 63:
            raise FormatError("the footer is damaged: its row groups have impossible numbers of rows")
        return file.schema, array("Q", file.lengths).tobytes()


def _batches(file: _Parquet | _Ipc, columns: list[str], begin: int, end: int) -> Iterator[Any]:
    with _refusing():
        groups, start, unwanted = [], 0, 0
        for index, length in enumerate(file.lengths):
            if max(start, begin) < min(start + length, end):
                groups.append(index)
                unwanted += max(begin - start, 0)
            start += length
        for batch in file.batches(groups, columns):
            if unwanted < len(batch):
                yield batch.slice(unwanted) if unwanted else batch
            unwanted = max(unwanted - len(batch), 0)


def read(descriptor: int, columns: list[str], begin: int, end: int) -> object:
    with _refusing():
        file = _open(descriptor)
    if missing := [name for name in columns if file.schema.get_field_index(name) < 0]:
        raise FormatError(f"there is not exactly one column `{missing[0]}` here; leave it out with the option `fields`")
    return projected(file.schema, columns, _batches(file, columns, begin, end))
