"""Parquet and Arrow IPC behind a URL, with both readers. test_storage_tables.py runs it."""

import json
import struct
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from storage_server import Server

import ringfeed

ROWS, GROUP_ROWS, MB = 2400, 100, 1 << 20
FORMS = {"file": pa.ipc.new_file, "stream": pa.ipc.new_stream}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture
def server(root, tmp_path, monkeypatch):
    monkeypatch.setenv("RINGFEED_CACHE", str(tmp_path / "cache"))
    with Server(root) as started:
        yield started


def rows_of(source, **options):
    batches = list(ringfeed.DataLoader(source, 500, **options))
    columns = {name: [value for batch in batches for value in batch[name]] for name in batches[0]}
    plain = [[value.tolist() if hasattr(value, "tolist") else value for value in each] for each in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*plain, strict=True)]


@pytest.fixture(params=["pyarrow", "plug-in"])
def read(request, cat):
    if request.param == "plug-in":
        return lambda url, **options: cat(url, "--workers", 2, **options)
    return lambda url, **options: rows_of(ringfeed.open(url, **options))


def write(path, table, form, rows=GROUP_ROWS, **options):
    if form == "parquet":
        pq.write_table(table, path, row_group_size=rows, compression="none", use_dictionary=False, **options)
        return
    with FORMS[form](path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)


@pytest.fixture(scope="module")
def wide(root):
    """24 MB in each form, nearly all of it in two columns that lie around the small ones."""
    filler = pa.array([bytes(5000)] * ROWS)
    inner = [{"a": i, "b": [i, -i]} for i in range(ROWS)]
    kinds = [f"k{i % 3}" for i in range(ROWS)]
    table = pa.table({"before": filler, "id": range(ROWS), "inner": inner, "kind": kinds, "after": filler})
    for form in "parquet", *FORMS:
        write(root / f"wide-{form}", table, form)


@pytest.mark.usefixtures("wide")
@pytest.mark.parametrize("form", ["parquet", *FORMS])
def test_small_columns_cost_little_more_than_their_bytes(server, read, form):
    options = {"format": "parquet", "fields": ["id", "inner", "kind"], "types": {"kind": "category"}, "categories": {}}

    found = read(f"{server.url}/wide-{form}", **options)
    assert found == [{"id": i, "inner.a": i, "inner.b": [i, -i], "kind": i % 3} for i in range(ROWS)]
    assert server.data_sent < 2 * MB


@pytest.mark.usefixtures("wide")
@pytest.mark.filterwarnings("ignore:the data is larger than `shuffle_memory`")
@pytest.mark.parametrize("form", ["parquet", "stream"])
def test_an_object_larger_than_the_cache_is_shuffled_and_resumed(server, form):
    source = ringfeed.open(f"{server.url}/wide-{form}", format="parquet", fields=["id", "after"], cache_bytes=16 * MB)
    first, second = (ringfeed.DataLoader(source, 50, shuffle=True, shuffle_memory=MB, num_workers=2) for _ in range(2))
    batches = iter(first)
    seen = [next(batches)["id"].tolist() for _ in range(25)]

    second.load_state_dict(first.state_dict())
    first.close()
    seen += [batch["id"].tolist() for batch in second]
    assert sorted(np.concatenate(seen)) == list(range(ROWS))


class Gate:
    """Holds the requests that `counts` until `count` of them are under way together."""

    def __init__(self, server, count, counts):
        self.count, self.counts, self.waiting, self.opened = count, counts, [], threading.Event()
        self.was_met = False
        server.fault = self

    def __call__(self, request):
        if not request.is_data or not self.counts(request) or self.opened.is_set():
            return
        self.waiting.append(request)
        if len(self.waiting) >= self.count:
            self.was_met = True
            self.opened.set()
        self.opened.wait(5)
        self.opened.set()


@pytest.mark.usefixtures("wide")
@pytest.mark.parametrize("mode", ["iterable", "map"])
def test_the_chunks_of_later_row_groups_are_asked_for_together(server, mode):
    gate = Gate(server, 3, lambda request: 2 * MB < request.first < 20 * MB)
    source = ringfeed.open(f"{server.url}/wide-parquet", format="parquet", fields=["id"], mode=mode)

    assert rows_of(source) == [{"id": i} for i in range(ROWS)]
    assert gate.was_met


def test_the_headers_of_several_streams_are_asked_for_together(root, server):
    for number in range(4):
        table = pa.table({"id": [number] * 3, "filler": [bytes(size * 1000) for size in (900, 300, 800)]})
        write(root / f"shard-{number}.arrow", table, "stream", rows=1)
    gate = Gate(server, 4, lambda request: 800_000 < request.first < 1_000_000)

    assert len(ringfeed.open(server.url + "/shard-{0..3}.arrow", fields=["id"])) == 12
    assert gate.was_met


def every_layout(count):
    """A column for each way of laying out buffers, so that miscounting one would shift all after it."""
    numbers, words = pa.array(range(count)), pa.array([f"a word longer than a view: {i}" for i in range(count)])
    tags = pa.array([i % 2 for i in range(count)], pa.int8())
    lists = [[i] * (i % 3) for i in range(count)]
    return {
        "nothing": pa.nulls(count),
        "sparse": pa.UnionArray.from_sparse(tags, [numbers, words]),
        "dense": pa.UnionArray.from_dense(tags, numbers.cast(pa.int32()), [numbers, words]),
        "view": words.cast(pa.string_view()),
        "runs": pa.RunEndEncodedArray.from_arrays([7, count], [1, 2]),
        "first codes": pa.array([f"x{i % 4}" for i in range(count)]).dictionary_encode(),
        "list view": pa.array(lists, pa.list_view(pa.int64())),
        "map": pa.array([{"k": i} for i in range(count)], pa.map_(pa.string(), pa.int8())),
        "pair": pa.array([[i, i] for i in range(count)], pa.list_(pa.int16(), 2)),
        "codes": pa.array([f"y{i % 5}" for i in range(count)]).dictionary_encode(),
        "large": words.cast(pa.large_string()),
        "other view": words.cast(pa.string_view()),
        "lists": pa.array(lists, pa.large_list(pa.int64())),
        "flag": pa.array([i % 3 == 0 for i in range(count)]),
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options", [{"compression": "zstd"}, {"metadata_version": pa.ipc.MetadataVersion.V4}], ids=["zstd", "version 4"]
)
def test_columns_of_arrow_ipc_are_found_among_those_of_every_layout(root, server, read, form, options):
    table, chosen = pa.table(every_layout(30)), ["runs", "pair", "codes", "large", "other view", "lists", "flag"]
    write(root / "layouts.arrow", table, form, rows=7, **options)

    assert read(f"{server.url}/layouts.arrow", fields=chosen) == table.select(chosen).to_pylist()


@pytest.mark.parametrize("deltas", [False, True])
def test_a_stream_is_resumed_with_the_dictionary_of_that_place(root, server, deltas):
    names = [[f"n{i}" for i in range(0 if deltas else batch, batch + 2)] for batch in range(6)]
    columns = [pa.DictionaryArray.from_arrays([0, len(each) - 1], each) for each in names]
    table = pa.table({"other": pa.chunked_array(columns[::-1]), "name": pa.chunked_array(columns)})
    write(root / "growing.arrow", table, "stream", emit_dictionary_deltas=deltas)
    source = ringfeed.open(f"{server.url}/growing.arrow", fields=["name"])
    first, second = (ringfeed.DataLoader(source, 7) for _ in range(2))

    seen = list(next(iter(first))["name"])
    second.load_state_dict(first.state_dict())
    assert seen + [name for batch in second for name in batch["name"]] == table["name"].to_pylist()


def test_a_manifest_of_parquet_reads_only_the_chosen_chunks(root, server, read, tool, wide):
    (root / "listed").mkdir(exist_ok=True)
    for number in range(2):
        (root / "listed" / f"{number}.parquet").unlink(missing_ok=True)
        (root / "listed" / f"{number}.parquet").hardlink_to(root / "wide-parquet")
    if not (root / "listed/_manifest.json").exists():
        tool("snapshot", root / "listed", "-o", "fields=" + json.dumps(["id"]))

    assert read(f"{server.url}/listed/_manifest.json") == [{"id": i} for i in range(ROWS)] * 2
    assert server.data_sent < 3 * MB


def test_a_buffer_that_lies_outside_its_batch_is_refused(root, server):
    write(root / "bad.arrow", pa.table({"a": range(77), "b": range(77)}), "stream")
    data = (root / "bad.arrow").read_bytes()
    (root / "bad.arrow").write_bytes(data.replace(struct.pack("<qq", 616, 616), struct.pack("<qq", 624, 616)))

    assert len(rows_of(ringfeed.open(f"{server.url}/bad.arrow", fields=["a"]))) == 77
    with pytest.raises(ringfeed.FormatError, match=r"bad\.arrow: the Arrow IPC metadata at byte \d+ does not fit"):
        rows_of(ringfeed.open(f"{server.url}/bad.arrow", fields=["b"]))
