"""Files under a URL. test_read_files.py runs it, where only loopback can be reached."""

import threading

import pyarrow as pa
import pytest
from storage_server import Server

import ringfeed

NAMES = [f"a b/{i}+%.jpg" for i in range(12)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "b/data/a b").mkdir(parents=True)
    for name in NAMES:
        (tmp_path / "b/data" / name).write_text(name * 100)
    (tmp_path / "b/secret").write_text("secret")
    with Server(tmp_path) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        yield started


def files(names, root, **options):
    return ringfeed.from_arrow(pa.table({"file": names})).read_files("file", root=root, **options)


def read(source, **options):
    return [data.decode() for batch in ringfeed.DataLoader(source, 6, **options) for data in batch["file"]]


def asked_for(server):
    return sorted(request.path for request in server.requests if request.is_data)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("in_bucket", [False, True])
def test_each_file_takes_one_request_even_beside_a_missing_one(server, in_bucket, workers):
    names = [*NAMES[:3], "gone.jpg", *NAMES[3:]]
    source = files(names, "s3://b/data" if in_bucket else f"{server.url}/b/data/")
    assert read(source, num_workers=workers, on_error="skip") == [name * 100 for name in NAMES]
    assert asked_for(server) == sorted(f"/b/data/{name}" for name in names)


def test_a_batchs_requests_are_made_side_by_side(server):
    together = threading.Barrier(6)
    server.fault = lambda _: together.wait()
    assert read(files(NAMES, f"{server.url}/b/data")) == [name * 100 for name in NAMES]


def test_a_table_names_only_urls_under_the_root(server, tmp_path):
    root = f"{server.url}/b/data"
    outside = [
        "../secret",
        "/b/secret",
        f"{server.url}/b/secret",
        f"{root}/%2e%2e/secret",
        f"{root}2/x",
        "s3://b/secret",
    ]
    for name in outside:
        with pytest.raises(ringfeed.SampleError, match="lies outside `root`"):
            read(files([name], root))
    with pytest.raises(ringfeed.SampleError, match="lies outside `root`"):
        read(files([f"{server.url}/b/secret"], tmp_path))
    assert not server.requests
    assert read(files([f"{root}/a%20b/1+%25.jpg"], root)) == [NAMES[1] * 100]
    assert read(files([f"s3://b/data/{NAMES[1]}"], "s3://b")) == [NAMES[1] * 100]


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}])
def test_an_oversized_object_is_a_bad_sample(server, headers):
    server.fault = lambda request: request.extra.update(headers)
    size = len(NAMES[0]) * 100
    assert read(files(NAMES[:1], f"{server.url}/b/data", max_record_bytes=size)) == [NAMES[0] * 100]
    with pytest.raises(ringfeed.SampleError, match=f"larger than {size - 1} bytes"):
        read(files(NAMES[:1], f"{server.url}/b/data", max_record_bytes=size - 1))


def test_a_transfer_that_breaks_starts_again(server):
    server.fault = lambda request: setattr(request, "cut", 0.5 if len(server.requests) == 1 else None)
    assert read(files(NAMES[:1], f"{server.url}/b/data")) == [NAMES[0] * 100]


@pytest.mark.parametrize("status", [403, 503])
def test_a_failing_server_is_not_skipped_and_no_secret_is_shown(server, status):
    server.fault = lambda request: setattr(request, "status", status)
    with pytest.raises(ringfeed.FileError, match=f"answers {status}") as raised:
        read(files(NAMES, f"{server.url}/b/data?token=hidden", tries=1), on_error="skip")
    assert "hidden" not in str(raised.value)
    assert {request.query for request in server.requests} == {"token=hidden"}


def test_a_folder_that_a_bucket_lacks_is_an_error_at_once_unless_it_may_not_be_listed(server):
    with pytest.raises(ringfeed.FileError, match="s3://b/dat: no folder has this name"):
        files(NAMES, "s3://b/dat")
    server.fault = lambda request: setattr(request, "status", None if request.is_data else 403)
    assert read(files(NAMES[:1], "s3://b/data")) == [NAMES[0] * 100]


def test_a_folder_in_a_bucket_has_its_metadata_and_its_warning(server, tmp_path):
    rows = "".join(f"{name},{name * 100}\n" for name in NAMES)
    (tmp_path / "b/data/metadata.csv").write_text("file_name,text\n" + rows)
    (tmp_path / "b/data/a b/x.gif").write_text("")
    with pytest.warns(ringfeed.LoaderWarning, match=r"\(1 \.gif\), such as s3://b/data/a b/x\.gif"):
        listed = ringfeed.open("s3://b/data", decode=False)
    ringfeed.snapshot(tmp_path / "b/data", decode=False)
    for source in listed, ringfeed.open(f"{server.url}/b/data/_manifest.json"):
        found = sorted((sample["image"].decode(), sample["text"]) for sample in source)
        assert found == sorted((name * 100, name * 100) for name in NAMES)
