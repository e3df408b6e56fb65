"""Tables, datasets and files that reach the loader through pyarrow."""

import gc
import os
import pickle
import time
import types

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import ringfeed

COUNT = 1000
TABLE = pa.table(
    {
        "id": range(COUNT),
        "x": np.arange(COUNT) / 4,
        "text": pa.array([f"row {i} of a table" for i in range(COUNT)], pa.string()),
    }
)


def rows_of(source, workers=0, **options):
    loader = ringfeed.DataLoader(source, batch_size=64, num_workers=workers, **options)
    return [
        {name: values[row] for name, values in batch.items()} for batch in loader for row in range(len(batch["id"]))
    ]


def assert_whole(source, table=TABLE, workers=2, **options):
    assert sorted(rows_of(source, workers, **options), key=lambda row: row["id"]) == table.to_pylist()


def write_parquet(path, table=TABLE):
    pq.write_table(table, path, row_group_size=100)


def write_ipc(path, new=pa.ipc.new_file, table=TABLE):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, max_chunksize=100)


@pytest.mark.parametrize("mode", [None, "iterable"])
@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas])
def test_a_table_or_a_frame_is_a_source_in_both_styles(convert, mode):
    source = ringfeed.from_arrow(convert(TABLE), mode=mode)
    assert source.iterable == (mode == "iterable")
    assert_whole(source, shuffle=True)
    assert_whole(pickle.loads(pickle.dumps(source)), workers=0)


def test_every_layout_that_pyarrow_exports_gives_its_values():
    words = ["a", None, "longer than twelve bytes", "é"] * 3
    table = pa.table(
        {
            "view": pa.array(words, pa.string_view()),
            "coded": pa.array(words, pa.large_string()).dictionary_encode(),
            "flag": [True, None, False] * 4,
            "pair": pa.array([[1, 2], None, [3, 4]] * 4, pa.list_(pa.int8(), 2)),
            "list": pa.array([[0.5], None, []] * 4, pa.large_list(pa.float64())),
            "meta": [{"a": 1}, None, {"a": None}] * 4,
        }
    ).slice(5)
    found = [{key: np.asarray(value).tolist() for key, value in row.items()} for row in ringfeed.from_arrow(table)]
    assert found == table.flatten().to_pylist()


def test_columns_are_stacked_into_a_matrix():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, None], "label": [7, 8]})
    (batch,) = ringfeed.DataLoader(ringfeed.from_arrow(frame, stack=["a", "b"]), batch_size=2, num_workers=0)
    np.testing.assert_array_equal(batch["features"], np.array([[1, 0.5], [2, np.nan]], np.float32), strict=True)


def test_a_reader_is_read_once_and_says_so():
    source = ringfeed.from_arrow(TABLE.to_reader(100))
    assert (source.replayable, source.max_shards) == (False, 1)
    assert_whole(source, workers=0)
    with pytest.raises(ValueError, match="only once"):
        rows_of(source)


def test_a_dataset_is_split_by_row_group_and_has_its_partition_columns(tmp_path):
    for half in range(2):
        (tmp_path / f"half={half}").mkdir()
        write_parquet(tmp_path / f"half={half}" / "a.parquet", TABLE.slice(500 * half, 500))
    dataset = pyarrow.dataset.dataset(tmp_path, partitioning="hive")
    expected = dataset.to_table(columns=["id", "half"])  # which starts pyarrow's threads before the fork
    source = ringfeed.from_arrow(dataset, fields=["id", "half"])
    assert (len(source), source.max_shards) == (COUNT, 10)
    assert_whole(source, expected)


@pytest.mark.parametrize(("new", "parts"), [(pa.ipc.new_file, 10), (pa.ipc.new_stream, 2)])
def test_open_reads_arrow_ipc_through_pyarrow(tmp_path, new, parts):
    for half in range(2):
        write_ipc(tmp_path / f"{half}.arrow", new, TABLE.slice(500 * half, 500))
    source = ringfeed.open(tmp_path, fields=["text", "id"])
    assert (len(source), source.max_shards) == (COUNT, parts)
    assert_whole(source, TABLE.select(["text", "id"]))
    assert_whole(ringfeed.open(tmp_path / "{0..1}.arrow", mode="map"), shuffle=True)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_ipc_gives_the_same_batches_for_any_workers_and_across_a_resume(tmp_path, new):
    write_ipc(tmp_path / "a.arrow", new)
    source = pickle.loads(pickle.dumps(ringfeed.open(tmp_path)))
    options = {"batch_size": 64, "shuffle": True, "seed": 3}
    unbroken = [list(batch["id"]) for batch in ringfeed.DataLoader(source, num_workers=0, **options)]
    first, second = (ringfeed.DataLoader(source, num_workers=workers, **options) for workers in (3, 1))
    head = [list(batch["id"]) for _, batch in zip(range(5), first, strict=False)]
    second.load_state_dict(first.state_dict())
    assert head + [list(batch["id"]) for batch in second] == unbroken
    assert_whole(source)


def test_faults_in_files_name_them(tmp_path):
    write_ipc(tmp_path / "0.arrow")
    write_ipc(tmp_path / "1.arrow", table=TABLE.set_column(1, "x", TABLE["text"]))
    source = ringfeed.open(tmp_path / "0.arrow")
    with pytest.raises(ringfeed.FormatError, match=r"`x` holds float64 in .*0\.arrow, but text in .*1\.arrow"):
        ringfeed.open(tmp_path, mode="map")
    (tmp_path / "0.arrow").write_bytes((tmp_path / "0.arrow").read_bytes()[:-9])
    with pytest.raises(ringfeed.FileError, match=r"0\.arrow: the file has changed"):
        rows_of(source)
    with pytest.raises(ringfeed.FormatError, match=r"0\.arrow: .*cut short"):
        ringfeed.open(tmp_path / "0.arrow")
    write_parquet(tmp_path / "2.parquet")
    with pytest.raises(ringfeed.FormatError, match=r"1\.arrow is Arrow IPC but .*2\.parquet is not"):
        ringfeed.open([tmp_path / "1.arrow", tmp_path / "2.parquet"])
    with pytest.raises(TypeError, match="has no __arrow_c_stream__"):
        ringfeed.from_arrow([1])


def write_sevens(path, new, compression=None):
    table = pa.table({name: np.full(50_000, 7) for name in "abc"})
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=25_000)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(("compression", "columns_copied"), [(None, 0), ("lz4", 1)])
def test_map_mode_copies_only_chosen_columns_that_are_compressed(tmp_path, new, compression, columns_copied):
    write_sevens(tmp_path / "a.arrow", new, compression)
    gc.collect()
    before = pa.total_allocated_bytes()
    source = ringfeed.open(tmp_path, mode="map", fields=["b"])
    assert round((pa.total_allocated_bytes() - before) / 400_000) == columns_copied
    assert source[49_999] == {"b": 7}


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_mapped_rows_are_not_read_after_their_file_is_written_to(tmp_path, new, mode):
    path = tmp_path / "a.arrow"
    write_sevens(path, new)
    os.utime(path, (0, 0))
    batches = iter(ringfeed.DataLoader(ringfeed.open(path, mode=mode), batch_size=10))
    next(batches)
    with path.open("r+b") as file:
        file.write(path.read_bytes().replace(np.int64(7).tobytes() * 25_000, np.int64(8).tobytes() * 25_000))
    time.sleep(0.02)  # a tick of the kernel's clock
    with pytest.raises(ringfeed.FileError, match=r"a\.arrow: the file has changed"):
        assert all((batch["a"] == 7).all() for batch in batches)


def test_a_mapped_file_that_is_cut_between_record_batches_is_an_error_and_no_signal(tmp_path):
    write_ipc(tmp_path / "a.arrow", pa.ipc.new_stream, pa.table({"id": range(200_000)}))
    batches = iter(ringfeed.DataLoader(ringfeed.open(tmp_path), batch_size=100))
    next(batches)
    os.truncate(tmp_path / "a.arrow", 0)
    time.sleep(0.02)
    with pytest.raises(ringfeed.FileError, match=r"a\.arrow: the file has changed"):
        list(batches)


def write_with_damage(path, column, old, new):
    table = pa.table({"id": range(len(column)), "v": column})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    whole, old, new = path.read_bytes(), np.int32(old).tobytes(), np.int32(new).tobytes()
    assert whole.count(old) == 1
    path.write_bytes(whole.replace(old, new))


@pytest.mark.parametrize("offset", [-(2**30), 2**30])
@pytest.mark.parametrize(
    ("value", "types"),
    [(b"x" * 21, {}), ([1] * 21, {}), (["x"] * 21, {}), ([[1] * 21], {"v": "int64"}), ([[1] * 21], {})],
)
def test_a_damaged_offset_spoils_only_the_rows_on_its_two_sides(tmp_path, value, types, offset):
    write_with_damage(tmp_path / "a.arrow", [value] * 4, [0, 21, 42, 63, 84], [0, 21, offset, 63, 84])
    source = ringfeed.open(tmp_path, types=types)
    assert [row["id"] for row in rows_of(source, 1, on_error="skip")] == [0, 3]


@pytest.mark.parametrize("view", [[21, 0, 9, 21], [21, 0, -1, 21], [21, 0, 0, 2**30], [21, 0, 0, -1], [-1, 0, 0, 21]])
def test_a_damaged_view_is_a_bad_record(tmp_path, view):
    write_with_damage(tmp_path / "a.arrow", pa.array([bytes(21)] * 3, pa.binary_view()), [21, 0, 0, 21], view)
    assert [row["id"] for row in rows_of(ringfeed.open(tmp_path), 1, on_error="skip")] == [0, 2]


def test_strings_that_end_past_their_buffer_are_refused(tmp_path):
    write_with_damage(tmp_path / "a.arrow", [b"x" * 21] * 3, [0, 21, 42, 63], [0, 21, 42, 2**30])
    with pytest.raises(ringfeed.FormatError, match=r"a\.arrow: row 0: pyarrow cannot read it"):
        rows_of(ringfeed.open(tmp_path), 1)


def resume(saved_from, resumed_on, **options):
    """The ids of an epoch that stops after one batch and goes on with other data."""
    first, second = (
        ringfeed.DataLoader(ringfeed.from_arrow(data, **options), batch_size=64, num_workers=0)
        for data in (saved_from, resumed_on)
    )
    head = list(next(iter(first))["id"])
    second.load_state_dict(first.state_dict())
    return head + [each for batch in second for each in batch["id"]]


def with_text(table, row, text):
    texts = table["text"].to_pylist()
    texts[row] = text
    return table.set_column(2, "text", pa.array(texts))


@pytest.mark.parametrize("mode", ["map", "iterable"])
@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas])
def test_a_state_suits_the_same_rows_in_any_chunks_and_no_other_table(convert, mode):
    chunked = pa.Table.from_batches(TABLE.to_batches(77))
    assert resume(convert(TABLE), convert(chunked), mode=mode) == list(range(COUNT))
    for other in (with_text(TABLE, 501, "changed"), TABLE.take(np.arange(COUNT)[::-1])):
        with pytest.raises(ringfeed.StateError):
            resume(convert(TABLE), convert(other), mode=mode)


def test_a_state_notices_the_last_row_of_a_long_table():
    ids = np.arange(300_000)
    with pytest.raises(ringfeed.StateError):
        resume(pa.table({"id": ids}), pa.table({"id": np.append(ids[:-1], 0)}))


def test_a_state_suits_a_dataset_that_has_moved_but_not_other_files_or_another_filter(tmp_path):
    tables = {"first": TABLE, "moved": TABLE, "other": with_text(TABLE, 0, "changed")}
    for name, table in tables.items():
        write_parquet(tmp_path / name, table)
    first, moved, other = (pyarrow.dataset.dataset(tmp_path / name) for name in tables)
    assert resume(first, moved) == list(range(COUNT))
    odd, even = (pyarrow.compute.bit_wise_and(pyarrow.dataset.field("id"), 1) == rest for rest in (1, 0))
    in_memory = [pyarrow.dataset.dataset(tables[name]) for name in ("first", "other")]
    for pair in ((first, other), (first.filter(odd), first.filter(even)), in_memory):
        with pytest.raises(ringfeed.StateError):
            resume(*pair)


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_dataset_with_a_filter_gives_the_rows_that_pass(tmp_path, mode):
    table = TABLE.append_column("part", pa.array(np.arange(COUNT, dtype=np.int32) % 3))
    pq.write_to_dataset(table, tmp_path, ["part"], row_group_size=100)
    column = pyarrow.dataset.field
    dataset = pyarrow.dataset.dataset(tmp_path, partitioning="hive").filter((column("part") > 0) & (column("x") > 130))
    source = ringfeed.from_arrow(dataset, mode=mode, fields=["id", "part"])
    expected = pa.Table.from_pylist([{"id": i, "part": i % 3} for i in range(521, COUNT) if i % 3])
    assert_whole(source, expected)
    assert_whole(pickle.loads(pickle.dumps(source)), expected, workers=0)


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_late_null_in_a_table_is_foreseen_and_rounds_no_integer(mode):
    ids = [*range(9998), 2**53 + 1, None]
    source = ringfeed.from_arrow(pa.table({"id": ids}), mode=mode)
    *_, last = ringfeed.DataLoader(source, batch_size=100, num_workers=0)
    assert last["id"].tolist() == ids[-100:]


class DeltaHandler(pyarrow.fs.FSSpecHandler):
    """As deltalake's: its paths start from the table, and it fails after a fork."""

    __module__ = "deltalake.fs.fs_handler"

    def __init__(self, folder, uri):
        super().__init__(fsspec.filesystem("dir", path=str(folder), target_protocol="file"))
        self._handler, self.process = types.SimpleNamespace(__getnewargs__=lambda: (uri, {})), os.getpid()

    def open_input_file(self, path):
        assert os.getpid() == self.process
        return super().open_input_file(path)


def delta_dataset(folder, uri):
    files, parquet = pyarrow.fs.PyFileSystem(DeltaHandler(folder, uri)), pyarrow.dataset.ParquetFileFormat()
    return pyarrow.dataset.FileSystemDataset([parquet.make_fragment("a%20b", files)], TABLE.schema, parquet, files)


def test_workers_read_a_local_delta_table_and_name_the_way_to_a_remote_one(tmp_path):
    folder = tmp_path / "a table"
    folder.mkdir()
    write_parquet(folder / "a%20b")
    assert_whole(ringfeed.from_arrow(delta_dataset(folder, folder.as_uri() + "/")))
    with pytest.raises(ringfeed.SourceError, match=r"give to_pyarrow_dataset\(\) a file system of pyarrow"):
        rows_of(ringfeed.from_arrow(delta_dataset(folder, "memory:///table/")), workers=1)
