"""Parquet from Python, where pyarrow or DuckDB reads it: nothing that is delivered or saved shows which."""

import datetime
import decimal
import pickle
import struct
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from storage_server import Server
from support import descriptors, plain, run_script, take

import ringfeed
from ringfeed._sources import pyarrow_reader

COUNT = 3000
KINDS = "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"


def numbers(kind, seed, nulls):
    chance = np.random.default_rng(seed)
    if kind.startswith("float"):
        values = chance.normal(size=COUNT).astype(kind)
    else:
        least, most = (0, 1) if kind == "bool" else (np.iinfo(kind).min, np.iinfo(kind).max)
        values = chance.integers(least, most, COUNT, kind, endpoint=True)
    return pa.array(values, mask=chance.random(COUNT) < 0.1 if nulls else None)


TABLE = pa.table(
    {
        "id": range(COUNT),
        **{f"{kind}.{nulls}": numbers(kind, i, nulls) for nulls in (False, True) for i, kind in enumerate(KINDS)},
    }
)


@pytest.fixture
def by_duckdb(monkeypatch):
    """Opens files as if pyarrow were not installed."""

    def run(path, **options):
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, pyarrow_reader.__name__, None)
            source = ringfeed.open(path, **options)
        assert not source._runs_python
        return source

    return run


@pytest.fixture
def folder(tmp_path):
    """Row groups of several sizes, of which the smallest are joined into parts."""
    pq.write_table(TABLE[:2000], tmp_path / "0.parquet", row_group_size=700)
    pq.write_table(TABLE[:0], tmp_path / "1.parquet")
    pq.write_table(TABLE[2000:].select(TABLE.column_names[::-1]), tmp_path / "2.parquet", row_group_size=450)
    return tmp_path


def loader_of(source, workers=0, **options):
    return ringfeed.DataLoader(source, batch_size=300, num_workers=workers, seed=3, **options)


@pytest.mark.parametrize(
    ("options", "whole_bytes"),
    [
        ({}, 1 << 30),
        ({"stack": "*", "fields": ["id"]}, 0),
        ({"fields": [name for name in TABLE.column_names if "bool" not in name]}, 0),
    ],
)
def test_both_readers_give_the_same_batches_and_resume_each_other(folder, by_duckdb, monkeypatch, options, whole_bytes):
    monkeypatch.setattr(pyarrow_reader, "_WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr(pyarrow_reader, "_batch_rows", lambda group, row_size: 128)
    arrow, duck = pickle.loads(pickle.dumps(ringfeed.open(folder, **options))), by_duckdb(folder, **options)
    assert arrow._runs_python
    assert arrow.fields == duck.fields
    unbroken = repr(plain(list(loader_of(duck))))  # as text, in which NaN equals NaN
    for first, second in (loader_of(arrow, 2), loader_of(duck)), (loader_of(duck), loader_of(arrow, 2)):
        head = take(first, 5)
        second.load_state_dict(first.state_dict())
        assert repr(plain(head + list(second))) == unbroken


@pytest.mark.parametrize("mode", ["iterable", "map"])
def test_a_wide_stack_holds_every_kind_of_number_with_nan_for_null(folder, mode):
    source = ringfeed.open(folder, stack="*", fields=["id"], mode=mode)
    batches = list(loader_of(source))
    found = np.concatenate([batch["features"] for batch in batches])
    ids = np.concatenate([batch["id"] for batch in batches])
    expected = [column.cast(pa.float32(), safe=False).to_numpy() for column in TABLE.columns[1:]]
    np.testing.assert_array_equal(found[np.argsort(ids)], np.stack(expected, 1), strict=True)


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()])
def test_an_integer_becomes_the_nearest_float32_whether_or_not_a_null_is_near(tmp_path, by_duckdb, kind):
    past_half = 2**60 + 2**36 + 1  # as a float64 it lies just between two, and would then round down
    pq.write_table(pa.table({"a": pa.array([past_half] * COUNT + [None], kind)}), tmp_path / "a.parquet")
    for open_ in ringfeed.open, by_duckdb:
        (batch,) = ringfeed.DataLoader(open_(tmp_path, types={"a": "float32"}), batch_size=COUNT, drop_last=True)
        assert set(batch["a"].tolist()) == {2**60 + 2**37}


def test_empty_row_groups_are_passed_over(tmp_path, by_duckdb):
    table = TABLE.select(["id"])
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        for rows in table[:0], table[:3], table[:0], table[:0], table[3:9], table[:0]:
            writer.write_table(rows)
    for source in ringfeed.open(tmp_path), by_duckdb(tmp_path):
        assert [row["id"] for row in source] == list(range(9))


def test_a_real_that_overflows_in_a_wide_stack_is_one_bad_record(tmp_path):
    matrix = np.arange(600 * 9, dtype=np.float64).reshape(600, 9)
    matrix[400, 5], matrix[500, 2] = 1e300, np.inf
    pq.write_table(pa.table({f"x{i}": matrix[:, i] for i in range(9)}), tmp_path / "a.parquet")
    source = ringfeed.open(tmp_path, stack="*")
    with pytest.raises(ringfeed.SampleError, match=r"a\.parquet: row 400: `x5` holds 1e\+300, which does not fit"):
        list(ringfeed.DataLoader(source, batch_size=600))
    (batch,) = ringfeed.DataLoader(source, batch_size=600, on_error="skip")
    np.testing.assert_array_equal(batch["features"], np.delete(matrix, 400, 0))


@pytest.mark.parametrize(
    "columns",
    [
        {"a": pa.array([[1, 2]], pa.list_(pa.int8(), 2))},
        {"a": pa.array([1], pa.timestamp("ns"))},
        {"a": [decimal.Decimal("1.5")]},
        {"a": [None]},
        {"a": [{"b": 1}]},
        {"a": np.ones(1, np.float16)},
        {"a": [1], "A": [2], "A_1": [3]},
        {"": [1]},
    ],
)
def test_what_the_readers_may_differ_on_is_left_to_duckdb(tmp_path, columns):
    pq.write_table(pa.table({"id": [7], **columns}), tmp_path / "a.parquet")
    assert not ringfeed.open(tmp_path)._runs_python
    assert ringfeed.open(tmp_path, fields=["id"])._runs_python == (list(columns) == ["a"])


def test_pyarrow_reads_urls_and_manifests_too(folder, tmp_path_factory):
    manifest = ringfeed.snapshot(folder, target=tmp_path_factory.mktemp("away") / "all.json", fields=["id"])
    with Server(folder) as server:
        for source in ringfeed.open(manifest), ringfeed.open(f"{server.url}/{{0..2}}.parquet", fields=["id"]):
            assert source._runs_python
            assert sorted(np.concatenate([batch["id"] for batch in loader_of(source, 2)])) == list(range(COUNT))


def test_a_small_row_group_is_decoded_at_once_and_its_file_closed(folder):
    loader = loader_of(ringfeed.open(folder))
    list(loader)
    before, batches = descriptors(), iter(loader)
    for _ in range(4):
        next(batches)
    assert descriptors() <= before + 1


@pytest.mark.parametrize("workers", [0, 1])
def test_damage_that_pyarrow_finds_is_placed(tmp_path, workers):
    path = tmp_path / "a.parquet"
    pq.write_table(TABLE.select(["id"]), path, row_group_size=1000)
    chunk = pq.read_metadata(path).row_group(2).column(0)
    with path.open("r+b") as out:
        out.seek(chunk.dictionary_page_offset)
        out.write(b"\xff" * chunk.total_compressed_size)
    with pytest.raises(ringfeed.FormatError, match=r"a\.parquet: row 2000: pyarrow cannot read it: [^\n]*$"):
        list(loader_of(ringfeed.open(path), workers))


@pytest.mark.parametrize("where", ["describe", "_row_size"])
def test_an_interrupt_within_pyarrow_stays_one(folder, monkeypatch, where):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(pyarrow_reader, where, interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(loader_of(ringfeed.open(folder)))


def test_where_duckdb_does_not_load_pyarrow_reads_it_all_or_the_error_says_why(tmp_path, monkeypatch):
    (tmp_path / "hide.c").write_text("""
        #include <string.h>
        unsigned la_version(unsigned version) { return version; }
        char *la_objsearch(char *name, void *cookie, unsigned flag) { return strstr(name, "libduckdb") ? 0 : name; }
    """)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "hide.so", "hide.c"], cwd=tmp_path, check=True)
    table = pa.table({"text": ["a"], "late": [datetime.datetime.fromisoformat("9999-01-01")]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    monkeypatch.setenv("LD_AUDIT", str(tmp_path / "hide.so"))
    script = """
        import sys, ringfeed
        print(*next(iter(ringfeed.open(sys.argv[1]))).values())
        print(ringfeed.verify(ringfeed.snapshot(sys.argv[1], target=sys.argv[1] + ".json", workers=1), workers=1))
        sys.modules["ringfeed._sources.pyarrow_reader"] = None
        try:
            ringfeed.open(sys.argv[1])
        except ringfeed.UnsupportedError as error:
            print(error)
    """
    row, verified, refusal = run_script(tmp_path, script, tmp_path / "a.parquet").splitlines()
    assert row == f"a {table['late'].cast(pa.int64())[0]}"
    assert verified == "1"
    assert refusal.startswith(f"{tmp_path}/a.parquet: ")
    assert refusal.endswith("or read it from Python with pyarrow installed")


@pytest.mark.parametrize("nest", [lambda time: time, lambda time: [{"at": time}]])
def test_pyarrow_too_refuses_an_int96_that_overflowed(tmp_path, nest):
    path, table = tmp_path / "a.parquet", pa.table({"t": [nest(datetime.datetime.fromisoformat("1970-01-01")), None]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, compression="none", write_statistics=False)

    def read():
        with path.open("rb") as file:
            return [len(batch) for batch in pyarrow_reader.read(file.fileno(), ["t"], 0, 2)[1]]

    assert read() == [2]
    year_290000_from_spark = struct.pack("<qi", -32509551616000, -105862232)
    path.write_bytes(path.read_bytes().replace(struct.pack("<qi", 0, 2440588), year_290000_from_spark))
    with pytest.raises(ringfeed.FormatError, match="`t` has an INT96 timestamp that overflowed"):
        read()
