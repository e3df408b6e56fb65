"""Folders that pandas, pyarrow and Hugging Face write give what their own readers give, on disk and in a bucket."""

import json

import datasets
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from datasets.packaged_modules.json.json import Json
from storage_data import Runner
from storage_server import Server

import ringfeed


def rows_of(source):
    batches = ringfeed.DataLoader(source, 1, num_workers=0)
    return [{name: values[0] for name, values in batch.items()} for batch in batches]


def numbers(count):
    return datasets.Dataset.from_dict({"n": list(range(count))})


def put(folder, *names):
    """Each file is a record that holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"file": name}) + "\n")


@pytest.mark.parametrize("kind", ["parquet", "ipc", "csv"])
def test_partition_folders_give_the_columns_of_pyarrow(tmp_path, cat, kind):
    table = pa.table({"n": [0, 1, 2, 3], "year": [2024, -3, None, 2024], "a b": ["x/y", "é=%", "1", None]})
    ds.write_dataset(table, tmp_path, format=kind, partitioning=["year", "a b"], partitioning_flavor="hive")
    expected = ds.dataset(tmp_path, format=kind, partitioning="hive").to_table()
    assert expected.sort_by("n").to_pylist() == table.to_pylist()
    assert cat(tmp_path) == cat(tmp_path, mode="map") == expected.to_pylist()

    inside = tmp_path / "year=2024"
    assert rows_of(ringfeed.open(inside)) == ds.dataset(inside, format=kind, partitioning="hive").to_table().to_pylist()


def test_a_saved_dataset_gives_the_rows_of_load_from_disk(tmp_path, cat, tool):
    numbers(10).save_to_disk(tmp_path / "saved", num_shards=3)
    saved = datasets.load_from_disk(tmp_path / "saved")
    saved.map(lambda row: {"n": -row["n"]}).shuffle(seed=1)
    cached = list(tmp_path.glob("saved/cache-*.arrow"))
    assert len(cached) == 2

    expected = datasets.load_from_disk(tmp_path / "saved").to_list()
    assert rows_of(ringfeed.open(tmp_path / "saved")) == expected
    assert rows_of(ringfeed.open(tmp_path / "saved/*.arrow")) == expected
    assert cat(tmp_path / "saved") == cat(tmp_path / "saved/*") == expected
    assert str(cached[0]) in tool("inspect", tmp_path / "saved", text=True).stdout


def test_a_saved_dataset_dict_is_refused_with_its_splits(tmp_path):
    datasets.DatasetDict(train=numbers(3), held_out=numbers(2)).save_to_disk(tmp_path)
    with pytest.raises(ringfeed.Error, match=f"splits train, held_out; open one of them, such as {tmp_path}/train"):
        ringfeed.open(tmp_path)
    assert len(rows_of(ringfeed.open(tmp_path / "train"))) == 3


def test_the_arrow_cache_of_load_dataset_is_read_a_split_at_a_time(tmp_path):
    put(tmp_path, "a.jsonl", "b.jsonl")
    files = {"train": str(tmp_path / "a.jsonl"), "test": str(tmp_path / "b.jsonl")}
    builder = Json(data_files=files, cache_dir=str(tmp_path / "cache"))
    builder.download_and_prepare()
    builder.as_dataset("train").map(lambda row: {"file": "mapped"})
    with pytest.raises(ringfeed.Error, match=r"json-train\*\.arrow"):
        ringfeed.open(builder.cache_dir)
    assert rows_of(ringfeed.open(f"{builder.cache_dir}/json-train*.arrow")) == [{"file": "a.jsonl"}]


def test_a_snapshot_of_a_hub_dataset_is_read_through_its_links(tmp_path):
    snapshot = tmp_path / "snapshots" / "3f2a"
    (snapshot / "data").mkdir(parents=True)
    put(tmp_path, "blobs/card", "blobs/attributes")
    (snapshot / "README.md").symlink_to("../../blobs/card")
    (snapshot / ".gitattributes").symlink_to("../../blobs/attributes")
    for shard, blob in enumerate(["ff", "00"]):
        pq.write_table(pa.table({"n": [shard]}), tmp_path / "blobs" / blob)
        (snapshot / f"data/train-0000{shard}-of-00002.parquet").symlink_to(f"../../../blobs/{blob}")
    assert rows_of(ringfeed.open(snapshot)) == [{"n": 0}, {"n": 1}]


@pytest.fixture(scope="module")
def bucket(build, tmp_path_factory):
    """Its folder, a way to run the tools on it, and its server."""
    folder = tmp_path_factory.mktemp("root") / "b"
    put(folder, "side/_x9.jsonl", "side/a.jsonl", "side/_SUCCESS", "side/_temporary/0/a.jsonl", "side/_stats.json")
    put(folder, "json/a.json", "json/dataset_info.json", "kaggle/train.jsonl", "kaggle/test.jsonl")
    put(folder, "saved/a.jsonl", "saved/b.jsonl", "saved/c.jsonl", "dict/train/a.jsonl")
    (folder / "saved/state.json").write_text('{"_data_files": [{"filename": "c.jsonl"}, {"filename": "a.jsonl"}]}')
    (folder / "dict/dataset_dict.json").write_text('{"splits": ["train"]}')
    put(folder, "lake/delta/_delta_log/0.json", "lake/delta/k=1/part-0.parquet", "lake/delta/k=2/part-0.parquet")
    put(folder, "one/.gitattributes", "one/load.py", "one/en/a.jsonl", "two/.gitattributes", "two/en/a.jsonl")
    put(folder, "two/fr/a.jsonl")
    for clone in ("one", "two"):
        (folder / clone / "README.md").write_text("---\nconfigs:\n- config_name: en\n- config_name: fr\n---\n")
    put(folder, "ice/metadata/v1.metadata.json", "ice/data/0.parquet")
    put(folder, *(f"hive/k={k}/part-0-c000.json" for k in range(20)))
    run = Runner(build, tmp_path_factory.mktemp("home"))
    with Server(folder.parent) as server:
        run.environment["AWS_ENDPOINT_URL"] = server.url
        yield folder, run, server


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("side", ["side/_x9.jsonl", "side/a.jsonl"]),
        ("side/*.jsonl", ["side/_x9.jsonl", "side/a.jsonl"]),
        ("json/*", ["json/a.json"]),
        ("json/dataset_*", ["json/dataset_info.json"]),
        ("kaggle/*", ["kaggle/test.jsonl", "kaggle/train.jsonl"]),
        ("one", ["one/en/a.jsonl"]),
        ("saved", ["saved/c.jsonl", "saved/a.jsonl"]),
        ("save?", ["saved/c.jsonl", "saved/a.jsonl"]),
    ],
)
def test_a_bucket_has_the_data_files_of_a_disk(bucket, name, files):
    folder, run, _ = bucket
    for root in (folder, "s3://b"):
        assert [json.loads(line)["file"] for line in run("cat", f"{root}/{name}").splitlines()] == files


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("kaggle", 'as with "{}/kaggle/train*.jsonl"'),
        ("dict", "such as {}/dict/train"),
        ("two", "{}/two: its README.md lists several configurations"),
        ("lake", "{}/lake/delta is a Delta Lake table"),
        ("lake/*", "{}/lake/delta is a Delta Lake table"),
        ("lake/delta/k=1", "{}/lake/delta is a Delta Lake table"),
        ("lake/delta/k=*/*.parquet", "{}/lake/delta is a Delta Lake table"),
        ("lake/delta/*/*.parquet", "{}/lake/delta is a Delta Lake table"),
        ("ice", "{}/ice is an Iceberg table"),
        ("ice/data", "{}/ice is an Iceberg table"),
    ],
)
def test_a_bucket_has_the_refusals_of_a_disk(bucket, name, cause):
    folder, run, _ = bucket
    for root in (folder, "s3://b"):
        assert cause.format(root) in run.refusal(f"{root}/{name}")


def test_partitions_give_columns_behind_urls(bucket):
    folder, run, server = bucket
    put(folder, "escaped/k=a%2F%2520 b/0.jsonl", "escaped/k=c/0.jsonl")
    run("snapshot", folder / "escaped")
    names = ["s3://b/escaped", "s3://b/escaped/*/*", f"{server.url}/b/escaped/_manifest.json"]
    for name in [*names, f"{server.url}/b/escaped/k={{a%252F%252520%20b,c}}/0.jsonl"]:
        assert [json.loads(line)["k"] for line in run("cat", name).splitlines()] == ["a/%20 b", "c"], name


def test_a_bucket_lists_what_is_passed_over(bucket):
    _, run, _ = bucket
    shown = run("inspect", "s3://b/side").decode()
    assert all(f"s3://b/side/{name}\n" in shown for name in ("_SUCCESS", "_temporary/", "_stats.json"))


def test_looking_for_a_log_takes_no_request_for_each_partition(bucket):
    _, run, server = bucket
    server.requests.clear()
    run("cat", "s3://b/hive/k=*/*.json")
    # for the glob, for all that is in its 20 partitions, and for a log above them
    assert sum("list-type" in request.query for request in server.requests) == 3
