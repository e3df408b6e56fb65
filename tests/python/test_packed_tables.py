"""A packed table is read with the options of columns just as the table itself is."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringfeed

DAY, MOMENT = datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 9, 30, 1)
DAYS, MICROSECONDS = 19753, 1706693401_000000


def columns_of(source, **options):
    batches = list(ringfeed.DataLoader(source, 500, **options))
    listed = [{name: getattr(column, "tolist", column.copy)() for name, column in each.items()} for each in batches]
    return {name: [value for batch in listed for value in batch[name]] for name in listed[0]}


def packed(path, **options):
    folder = path.with_name(f"{path.name}.packed")
    ringfeed.pack(ringfeed.open(path, **options), folder, workers=0)
    return folder


def written(path, text):
    path.write_text(text)
    return path


@pytest.fixture(params=["itself", "packed"])
def stored(request):
    return packed if request.param == "packed" else lambda path: path


def test_the_index_of_pandas_is_not_stacked(tmp_path):
    table = pa.table({"x": [1.5, 2.5], "key": [7, 9]}, metadata={"pandas": json.dumps({"index_columns": ["key"]})})
    pq.write_table(table, tmp_path / "a.parquet")

    for path in tmp_path / "a.parquet", written(tmp_path / "a.csv", ",x\n7,1.5\n9,2.5\n"):
        assert columns_of(ringfeed.open(packed(path), stack="*"))["features"] == [[1.5], [2.5]]


def test_empty_text_is_missing_only_if_it_came_from_csv(tmp_path, stored):
    csv = stored(written(tmp_path / "a.csv", "id,c\n1,a\n2,\n3,b\n"))
    lines = stored(written(tmp_path / "a.jsonl", '{"c":"a"}\n{"c":""}\n'))
    source = ringfeed.open(csv, types={"c": "category"}, fill={"c": "none"}, categories={})

    assert source.categories == {"c": ["a", "b", "none"]}
    assert columns_of(source)["c"] == [0, 2, 1]
    assert columns_of(ringfeed.open(csv, fill={"c": "?"}))["c"] == ["a", "?", "b"]
    assert columns_of(ringfeed.open(csv))["c"] == ["a", "", "b"]
    assert columns_of(ringfeed.open(lines, fill={"c": "?"}))["c"] == ["a", ""]


def test_stacked_categories_keep_their_names_and_conflicting_codes_are_never_joined(tmp_path):
    options = {"types": {"city": "category"}, "stack": "*", "fields": ["id"], "categories": {}}
    train = packed(written(tmp_path / "a.csv", "id,city\n1,Lima\n2,Oslo\n3,Rome\n"), **options)
    other = packed(written(tmp_path / "b.csv", "id,city\n4,Rome\n5,Oslo\n"), **options)
    source, names = ringfeed.open(train), {"city": ["Lima", "Oslo", "Rome"]}

    assert source.categories == names
    assert ringfeed.open(train, fields=["id"]).categories == {}
    assert ringfeed.open(train, types={"id": "category"}, categories={}).categories == names | {"id": ["1", "2", "3"]}
    with pytest.raises(ringfeed.ArgumentError, match="`city` was packed with other codes"):
        ringfeed.open(other)
    with pytest.raises(ringfeed.ArgumentError, match="`city` has other names"):
        ringfeed.concat([source, ringfeed.open(other, categories={})])
    with pytest.raises(ringfeed.FormatError, match=r"b\.csv\.packed/000000\.rf\.zst: the category `city` has other"):
        ringfeed.open([train, other])

    alike = packed(written(tmp_path / "c.csv", "id,city\n4,Rome\n"), **options | {"categories": names})
    assert columns_of(ringfeed.open([train, alike]))["features"] == [[0], [1], [2], [2]]


def with_late_null(first):
    return [None if i == 7000 else first + i for i in range(7200)]


def as_csv(path, values):
    return written(path, "id,v\n" + "".join(f"0,{'' if value is None else value}\n" for value in values))


def values_of(source):
    return [None if value != value else value for value in columns_of(source)["v"]]


@pytest.mark.parametrize("first", [0, 2**60])
def test_a_late_null_in_one_of_several_packs_is_foreseen_also_by_their_manifest(tmp_path, tool, first):
    whole, holed = (
        packed(as_csv(tmp_path / "a.csv", range(5000))),
        packed(as_csv(tmp_path / "b.csv", with_late_null(first))),
    )
    tool("snapshot", whole, holed, "--to", tmp_path / "both.json")

    assert values_of(ringfeed.open(holed)) == with_late_null(first)
    for both in [whole, holed], tmp_path / "both.json":
        assert values_of(ringfeed.open(both)) == [*range(5000), *with_late_null(first)]


@pytest.mark.parametrize("first", [0, 2**60])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_late_null_in_arrow_ipc_is_foreseen(tmp_path, new, first):
    table = pa.table({"pair": [{"a": 1, "b": 2}] * 7200, "v": with_late_null(first)})
    with new(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table, 1000)

    assert values_of(ringfeed.open(tmp_path / "a.arrow")) == with_late_null(first)


@pytest.fixture
def times(tmp_path, stored):
    pq.write_table(pa.table({"day": [DAY, None], "at": [MOMENT, None]}), tmp_path / "a.parquet")
    return stored(tmp_path / "a.parquet")


def test_a_timestamp_is_stacked_only_where_it_stays_exact(times):
    with pytest.raises(ringfeed.ArgumentError, match=r"the timestamp `at` .* float32 cannot hold .*`stack_type`"):
        ringfeed.open(times, stack="*")
    for options in {"stack_type": "float64"}, {"types": {"at": "timestamp"}}:
        assert columns_of(ringfeed.open(times, stack="*", **options))["features"][0] == [DAYS, MICROSECONDS]
    assert columns_of(ringfeed.open(times, stack="*", types={"at": "date"}))["features"][0] == [DAYS, DAYS]


def test_dates_and_timestamps_are_filled_with_iso_text(times):
    fill = {"day": "1970-01-11", "at": "1970-01-01T00:00:02"}

    assert columns_of(ringfeed.open(times, fill=fill)) == {"day": [DAYS, 10], "at": [MICROSECONDS, 2_000_000]}
    assert columns_of(ringfeed.open(times, fill=fill, stack="*", fields=["at"]))["features"] == [[DAYS], [10]]
    with pytest.raises(ringfeed.ArgumentError, match="a date is ISO 8601 text"):
        ringfeed.open(times, fill={"day": "yesterday"})
