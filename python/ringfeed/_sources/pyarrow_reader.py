"""pyarrow as the reader of Parquet and Arrow IPC, which the extension lends to the library: see base/table_reader.h."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ringfeed._errors import FormatError
from ringfeed._sources.lent_file import LentFile
from ringfeed._sources.pyarrow_ipc import IpcFooter
from ringfeed._sources.pyarrow_parquet import ParquetFooter

if not hasattr(pa.Schema, "__arrow_c_schema__"):
    raise ImportError("pyarrow 14 or later is needed")

total_allocated_bytes = pa.total_allocated_bytes


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise FormatError(f"pyarrow cannot read it: {' '.join(str(error).split())}") from None


def open_footer(file: LentFile) -> ParquetFooter | IpcFooter:
    with _refusing():
        return IpcFooter(file) if file.is_ipc else ParquetFooter(file)


def _after(skip: int, batches: Iterator[Any]) -> Iterator[Any]:
    with _refusing():
        for batch in batches:
            if skip < len(batch):
                yield batch.slice(skip) if skip else batch
            skip = max(skip - len(batch), 0)


def read(
    footer: ParquetFooter | IpcFooter,
    file: LentFile,
    numbers: bytes,
    first_group: int,
    end_group: int,
    skip: int,
    batch_bytes: int,
    is_compressed: bool,
) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches of a table_slice."""
    columns = list(memoryview(numbers).cast("L"))  # size_t
    schema = pa.schema(map(footer.schema.field, columns))
    groups = range(first_group, end_group)
    if isinstance(footer, IpcFooter):
        return schema, _after(skip, footer.batches(file, columns, groups, is_compressed))
    return schema, _after(skip, footer.batches(file, columns, groups, batch_bytes))
