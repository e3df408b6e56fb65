"""What is read of a table on a cold disk. tmp_path may be in memory, so the files go in the build tree."""

import mmap
import os
import resource
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringfeed

ROWS, ROW_BYTES = 1000, 16_000
TABLE = pa.table({"id": range(ROWS), "text": [f"{i:08}" * (ROW_BYTES // 8) for i in range(ROWS)]})


@pytest.fixture
def folder(build):
    with tempfile.TemporaryDirectory(dir=build) as name:
        yield Path(name)


def drop_pages(path):
    with path.open("rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock * 512


def ids_of(source, **options):
    return [int(i) for batch in ringfeed.DataLoader(source, 10, **options) for i in batch["id"]]


def test_the_kernel_does_not_read_the_columns_of_parquet_that_are_left_out(folder):
    path = folder / "a.parquet"
    pq.write_table(TABLE, path, row_group_size=50, compression="none", use_dictionary=False, write_statistics=False)
    source = ringfeed.open(path, fields=["id"])
    ids_of(source)  # so that no code is still to be read

    drop_pages(path)
    before = bytes_read()
    assert ids_of(source) == list(range(ROWS))
    assert 0 < bytes_read() - before < 20 * 4 * mmap.PAGESIZE


def test_the_rows_of_a_mapped_table_are_read_ahead_and_no_others(folder):
    path, chosen = folder / "a.arrow", range(0, ROWS, 10)
    with pa.ipc.new_stream(path, TABLE.schema) as writer:
        writer.write_table(TABLE, 100)
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    source = ringfeed.from_arrow(pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()).subset(chosen)
    ids_of(source, shuffle=True)

    mapped.madvise(mmap.MADV_DONTNEED)
    drop_pages(path)
    before = bytes_read()
    assert sorted(ids_of(source, shuffle=True)) == list(chosen)
    assert 0 < bytes_read() - before < len(chosen) * (ROW_BYTES + 4 * mmap.PAGESIZE)
