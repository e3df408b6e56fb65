"""The plug-in over Arrow's C++ readers, called through base/table_reader.h and compared with pyarrow."""

import ctypes as c
import datetime
import decimal
import io
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

READ = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_uint64, c.c_void_p, c.c_size_t)


def structure(**members):
    return type("Structure", (c.Structure,), {"_fields_": list(members.items())})


File = structure(size=c.c_uint64, is_ipc=c.c_bool, mapping=c.c_void_p, read=READ, context=c.c_void_p)
Error = structure(status=c.c_int, worker=c.c_int, sample=c.c_uint64, message=c.c_char * 1024, rest=c.c_char * 48)
Description = structure(
    schema=c.c_uint64 * 9,
    groups=c.POINTER(c.c_uint64),
    group_count=c.c_size_t,
    memory=c.c_uint64,
)
Slice = structure(
    columns=c.POINTER(c.c_size_t),
    column_count=c.c_size_t,
    first_group=c.c_size_t,
    end_group=c.c_size_t,
    skip=c.c_uint64,
    batch_bytes=c.c_uint64,
    is_compressed=c.c_bool,
)
Reader = structure(
    open_footer=c.CFUNCTYPE(c.c_int, *[c.c_void_p] * 3),
    close_footer=c.CFUNCTYPE(None, c.c_void_p),
    describe=c.CFUNCTYPE(c.c_int, *[c.c_void_p] * 3),
    read=c.CFUNCTYPE(c.c_int, *[c.c_void_p] * 5),
    allocated=c.CFUNCTYPE(c.c_uint64),
)


class Opened:
    """A file in memory, and the ranges of it that have been read."""

    def __init__(self, reader, data):
        self.reader, self.data, self.ranges = reader, pa.py_buffer(data), []
        is_ipc = not data.startswith(b"PAR1")
        self.file = File(len(data), is_ipc, self.data.address if is_ipc else None, READ(self._read))
        self.footer, self.description = c.c_void_p(), Description()
        self._call(reader.open_footer, c.byref(self.file), c.byref(self.footer))
        self._call(reader.describe, self.footer, c.byref(self.description))
        self.schema = pa.Schema._import_from_c(c.addressof(self.description.schema))
        self.groups = self.description.groups[: self.description.group_count]

    def _read(self, context, offset, to, size):
        self.ranges.append((offset, offset + size))
        c.memmove(to, self.data.slice(offset, size).address, size)
        return True

    def _call(self, function, *arguments):
        error = Error()
        if function(*arguments, c.byref(error)):
            raise OSError(error.message.decode(errors="replace"))

    def batches(self, columns=None, first=0, end=None, skip=0, batch_bytes=1 << 20, is_compressed=False):
        columns = columns or range(len(self.schema))
        numbers, stream = (c.c_size_t * len(columns))(*columns), (c.c_uint64 * 5)()
        wanted = Slice(numbers, len(columns), first, end or len(self.groups) or 1000, skip, batch_bytes, is_compressed)
        self._call(self.reader.read, self.footer, c.byref(self.file), c.byref(wanted), stream)
        return pa.RecordBatchReader._import_from_c(c.addressof(stream))


@pytest.fixture(scope="module")
def reader(build):
    return Reader.in_dll(c.CDLL(str(build / ".libs/arrow-plugin.so")), "rfi_table_reader_2")


def as_parquet(table, **options):
    pq.write_table(pa.table(table), file := io.BytesIO(), **options)
    return file.getvalue()


def as_ipc(table, new, rows, **options):
    with new(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return file.getvalue()


@pytest.fixture(scope="module")
def table():
    count, random = 9000, np.random.default_rng(1)

    def column(make, kind=None):
        return pa.array([None if i % 7 == 3 or 4000 < i < 5000 else make(i) for i in range(count)], kind)

    columns = {"id": range(count), "none": pa.nulls(count, pa.float32())}
    for kind in "int8", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64":
        values = random.integers(-(2**62), 2**62, count).astype(kind)
        columns[kind] = pa.array(values, mask=random.random(count) < 0.3)
    columns |= {
        "few": column(lambda i: i % 3, pa.int64()),
        "text": column(lambda i: "é" * (i % 50)),
        "kind": column(lambda i: f"k{i % 5}").dictionary_encode(),
        "when": column(lambda i: datetime.datetime(2000 + i % 50, 1, 1), pa.timestamp("ms", "Asia/Tokyo")),
        "price": column(lambda i: decimal.Decimal(i) / 100, pa.decimal256(39, 2)),
        "uuid": column(lambda i: uuid.UUID(int=i).bytes, pa.binary(16)).cast(pa.uuid()),
        "tokens": column(lambda i: list(range(i % 6)), pa.large_list(pa.int32())),
        "meta": column(lambda i: {"a": i, "words": ["x", None]}),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(random.random((count, 2, 3)).transpose(0, 2, 1)),
    }
    made = pa.table(columns)
    return made.cast(made.schema.set(0, pa.field("id", pa.int64(), nullable=False)).with_metadata({"by": "a test"}))


def assert_same_rows(batches, expected):
    """Each batch may have a dictionary of its own, which Table.equals() would compare."""
    found = batches.read_all()
    assert found.schema == expected.schema
    for name, ours, theirs in zip(found.column_names, found.columns, expected.columns, strict=True):
        is_dictionary = pa.types.is_dictionary(ours.type)
        assert ours.to_pylist() == theirs.to_pylist() if is_dictionary else ours.equals(theirs), name


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy"},
        {"compression": "zstd", "use_dictionary": False, "data_page_version": "2.0", "data_page_size": 999},
        {"compression": "gzip", "dictionary_pagesize_limit": 5000, "write_page_checksum": True},
        {"compression": "brotli", "compression_level": 1, "write_statistics": False},
        {
            "compression": "lz4",
            "use_dictionary": False,
            "column_encoding": {
                "id": "DELTA_BINARY_PACKED",
                "text": "DELTA_BYTE_ARRAY",
                "float32": "BYTE_STREAM_SPLIT",
            },
        },
    ],
    ids=lambda options: options["compression"],
)
def test_the_schema_and_the_values_of_parquet_are_those_of_pyarrow(reader, table, options):
    data = as_parquet(table, row_group_size=8500, **options)
    theirs, ours = pq.ParquetFile(io.BytesIO(data), arrow_extensions_enabled=True), Opened(reader, data)
    expected = theirs.read(use_threads=False)

    assert ours.schema.equals(theirs.schema_arrow, check_metadata=True)
    assert ours.groups == [8500, 500]
    assert_same_rows(ours.batches(), expected)
    assert_same_rows(ours.batches(skip=4321, batch_bytes=30_000), expected.slice(4321))
    assert_same_rows(ours.batches([0, 8, 11], first=1, skip=450, batch_bytes=1), expected.select([0, 8, 11])[8950:])


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"use_legacy_format": True}], ids=str)
@pytest.mark.parametrize(("new", "groups"), [(pa.ipc.new_file, [4000, 4000, 1000]), (pa.ipc.new_stream, [9000])])
def test_the_schema_and_the_values_of_ipc_are_those_written(reader, table, new, groups, options):
    ours = Opened(reader, as_ipc(table, new, 4000, **options))

    assert ours.schema.equals(table.schema, check_metadata=True)
    assert_same_rows(ours.batches(), table)
    skip = 8500 - sum(groups[:-1])
    some = ours.batches([0, 12, 17], len(groups) - 1, skip=skip, is_compressed="compression" in options)
    assert_same_rows(some, table.select([0, 12, 17])[8500:])


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_ipc_that_is_not_compressed_is_not_copied(reader, table, new):
    ours = Opened(reader, as_ipc(table, new, 4000))
    addresses = [batch.column(0).buffers()[2].address for batch in ours.batches([11])]

    assert len(addresses) == 3
    assert all(0 < address - ours.data.address < ours.data.size for address in addresses)


def test_only_the_pages_of_the_chosen_columns_and_groups_are_read(reader, table):
    data = as_parquet(table, row_group_size=3000)
    ours, group = Opened(reader, data), pq.read_metadata(io.BytesIO(data)).row_group(1)
    chunks = [(chunk.dictionary_page_offset, chunk.total_compressed_size) for chunk in map(group.column, (8, 11))]

    ours.ranges.clear()
    assert ours.batches([8, 11], first=1, end=2).read_all().num_rows == 3000
    assert sorted(byte for span in ours.ranges for byte in range(*span)) == [
        byte for start, size in chunks for byte in range(start, start + size)
    ]


def repeated(values, indices):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), pa.array(values))


LONG = "x" * 20_000
LARGE = {
    "one long text": lambda: (repeated([LONG], [0] * 2000), {"store_schema": False}),
    "long texts after short ones": lambda: (repeated(["", LONG], [0] * 50_000 + [1] * 2000), {"store_schema": False}),
    "the same on plain pages": lambda: (
        pa.array([""] * 50_000 + [LONG] * 1000),
        {"use_dictionary": False, "write_batch_size": 10, "data_page_size": 50_000},
    ),
    "shared prefixes": lambda: (
        pa.array([LONG] * 1000),
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    ),
    "lists of a long text": lambda: (
        pa.ListArray.from_arrays(range(0, 2001, 4), repeated([LONG], [0] * 2000)),
        {"store_schema": False},
    ),
    "lists of zeros": lambda: (pa.ListArray.from_arrays(range(0, 2_000_001, 2000), np.zeros(2_000_000)), {}),
    "numbers": lambda: (np.arange(1_000_000), {"data_page_size": 50_000, "use_dictionary": False}),
}


@pytest.mark.parametrize("name", LARGE)
def test_batches_and_memory_keep_near_the_size_asked_for(reader, name):
    column, options = LARGE[name]()
    ours, before, rows = Opened(reader, as_parquet({"a": column}, **options)), reader.allocated(), 0

    for batch in ours.batches(batch_bytes=200_000):
        assert batch.nbytes < 1_000_000
        assert reader.allocated() - before < 4_000_000
        rows += len(batch)
    del batch
    assert rows == len(column)
    assert reader.allocated() == before


def test_short_texts_come_in_few_batches(reader):
    ours = Opened(reader, as_parquet({"a": [str(i % 1000) for i in range(100_000)]}))
    assert len(list(ours.batches())) < 10


def test_a_wide_table_does_not_come_in_ever_fewer_rows(reader):
    ours = Opened(reader, as_parquet({str(i): np.zeros(1000, np.float32) for i in range(300)}))
    assert [len(batch) for batch in ours.batches(batch_bytes=10_000)] == [1000]


@pytest.mark.parametrize("value", [1234.5, "a text of its own"])
def test_a_page_that_fails_its_checksum_is_refused(reader, value):
    data = as_parquet({"a": [value]}, compression="none", write_page_checksum=True, write_statistics=False)
    stored = pa.array([value]).buffers()[-1].to_pybytes()
    ours = Opened(reader, data.replace(stored, stored[::-1]))

    with pytest.raises(OSError, match="checksum"):
        ours.batches().read_all()


def test_an_ipc_batch_whose_offsets_pass_its_text_is_refused(reader):
    data = as_ipc(pa.table({"a": ["x" * 77]}), pa.ipc.new_stream, 1)
    offsets = np.array([0, 77], np.int32)
    ours = Opened(reader, data.replace(offsets.tobytes() + b"x", (offsets * 100).tobytes() + b"x"))

    with pytest.raises(OSError, match="offsets"):
        ours.batches().read_all()
