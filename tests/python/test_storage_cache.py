"""The disk cache: once over the network, under its cap, and never wrong."""

import email.utils
import json
import os
import shutil
import signal
import threading

import numpy as np
import pytest
from storage_data import Runner, assert_same, lines_of
from storage_server import Server

MIB = 2**20
LINES = lines_of(2500)


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


@pytest.fixture
def server(tmp_path, run):
    (tmp_path / "root" / "b").mkdir(parents=True)
    with Server(tmp_path / "root") as started:
        run.environment["AWS_ENDPOINT_URL"] = started.url
        yield started


def put(server, name, text):
    (server.root / "b" / name).write_text(text)
    return f"{server.url}/b/{name}"


def put_array(server, name, size):
    np.save(server.root / "b" / name, np.arange(size // 8).reshape(-1, 128))
    return f"{server.url}/b/{name}"


def epoch_of(run, data, workers=2, **options):
    with run.drive(str(data), workers, **options) as caller:
        return caller("open", "start", "epoch")


def room_taken(run):
    total = 0
    for entry in os.scandir(run.cache):
        try:
            total += entry.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total


@pytest.mark.parametrize("kind", ["jsonl", "npy", "unranged"])
def test_an_object_crosses_the_network_once_for_all_processes_and_epochs(server, run, kind):
    url = put_array(server, "a.npy", 12 * MIB) if kind == "npy" else put(server, "a.jsonl", LINES * 3)
    path = server.root / "b" / url.rpartition("/")[2]
    server.fault = lambda request: setattr(request, "ranges", kind != "unranged")
    expected = epoch_of(run, path)

    with run.drive(url, 3) as first, run.drive(url, 2) as second, run.drive(url, 0) as third:
        for caller in (first, second, third):
            print("open start epoch", file=caller.stdin, flush=True)
        for caller in (first, second, third):
            assert [caller.stdout.readline().strip() for _ in range(3)][2] == expected
        assert server.data_sent == path.stat().st_size
        server.requests.clear()
        assert first("epoch") == third("epoch") == expected
        assert server.requests == []
    assert epoch_of(run, url) == expected
    assert server.data_sent == 0


@pytest.mark.parametrize("validators", ["tag", "weak_tag", "time", "none"])
def test_a_new_version_is_never_served_from_the_old(server, run, validators):
    now = email.utils.formatdate(usegmt=True)
    tag = 'W/"alike"' if validators == "weak_tag" else None
    extra = {"ETag": tag, "Date": now, "Last-Modified": now if validators == "time" else None}
    server.fault = lambda request: validators == "tag" or request.extra.update(extra)
    for version in (1, 2):
        url = put(server, "a.jsonl", f"{version}\n")
        os.utime(server.root / "b" / "a.jsonl", (version, version))
        assert run("cat", url) == b'{"data":%d}\n' % version


def test_a_new_manifest_is_never_served_from_the_old_ones_pages_under_a_weak_tag(server, run):
    server.fault = lambda request: request.extra.update({"ETag": 'W/"alike"'})
    for version in (1, 2):
        put(server, "a.jsonl", f"{version}\n")
        run("snapshot", f"{server.url}/b/a.jsonl", "--to", server.root / "b" / f"{version}.json")
        assert run("cat", f"{server.url}/b/{version}.json") == b'{"data":%d}\n' % version


@pytest.mark.parametrize("ranges", [True, False])
def test_an_object_larger_than_the_cache_streams_through_it(server, run, ranges):
    url = put(server, "a.jsonl", LINES * 8)
    peaks = []

    def watch(request):
        request.ranges = ranges
        peaks.append(room_taken(run))

    server.fault = watch
    expected = epoch_of(run, server.root / "b" / "a.jsonl", fields=["id"])
    assert epoch_of(run, url, workers=0, fields=["id"], cache_bytes=16 * MIB, connections=1) == expected
    assert 8 * MIB < room_taken(run) <= 16 * MIB
    assert max(peaks) <= 16 * MIB
    if ranges:  # opening samples the whole file, and what it has read far ahead is evicted before its turn
        assert server.data_sent < 1.1 * (server.root / "b" / "a.jsonl").stat().st_size


@pytest.mark.parametrize("limit", ["size=12m", "nr_inodes=8"])
def test_the_cache_gives_way_when_its_disk_is_full(server, run, limit):
    url = put(server, "a.jsonl", LINES * 3)
    expected = run("cat", server.root / "b" / "a.jsonl", fields=["id"])
    run.cache.parent.mkdir(exist_ok=True)
    mount = f'mount -t tmpfs -o {limit} small "$RINGFEED_CACHE" && exec "$@"'
    run.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    assert_same(run("cat", url, "--workers", 0, fields=["id"], cache_bytes=1024 * MIB, connections=1), expected)


def put_sparse_tokens(server, size):
    """It takes little of the disk, and yet a window that is misplaced by a page is likely to differ."""
    with (server.root / "b" / "t.bin").open("wb") as stream:
        stream.write(np.random.default_rng(0).bytes(MIB))
        stream.truncate(size)
    return f"{server.url}/b/t.bin"


WINDOWS = {"format": "tokens", "dtype": "uint16", "seq_len": 2048, "mode": "map"}


def test_shuffled_windows_of_an_object_a_hundred_times_the_cache_cost_only_their_pages(server, run):
    url = put_sparse_tokens(server, 1600 * MIB)
    first = ("--shuffle", "--workers", 2, "--limit", 100)
    expected = run("cat", server.root / "b" / "t.bin", *first, **WINDOWS)
    assert_same(run("cat", url, *first, cache_bytes=16 * MIB, **WINDOWS), expected)
    asked = [request for request in server.requests if request.is_data and request.first > 0]
    assert len(asked) >= 100
    assert np.median([request.last + 1 - request.first for request in asked]) == 8192
    assert server.data_sent < 4 * MIB


def test_shuffled_rows_of_an_object_larger_than_the_cache_are_fetched_about_once(server, run):
    path = server.root / "b" / "a.npy"
    rows = np.zeros(400, [("id", "i8"), ("filler", "u1", 100_000)])
    rows["id"] = range(len(rows))
    np.save(path, rows)
    order = ("--shuffle", "--workers", 2, "--batch-size", 4)
    expected = run("cat", path, *order, fields=["id"])
    assert_same(run("cat", f"{server.url}/b/a.npy", *order, fields=["id"], cache_bytes=16 * MIB), expected)
    assert server.data_sent < 1.1 * path.stat().st_size
    assert room_taken(run) <= 16 * MIB


def test_samples_in_order_share_their_requests(server, run):
    url = put_array(server, "a.npy", 4 * MIB)
    assert epoch_of(run, url, mode="map") == epoch_of(run, server.root / "b" / "a.npy", mode="map")
    assert len(server.requests) < 4096 / 16


def test_to_shuffle_more_than_the_cache_holds_from_a_server_that_ignores_ranges_is_refused(server, run):
    url = put_sparse_tokens(server, 30 * MIB)
    server.fault = lambda request: setattr(request, "ranges", False)
    message = run.refusal(url, "--shuffle", cache_bytes=16 * MIB, **WINDOWS)
    assert "t.bin: the server ignores Range, so to read here and there needs all 31457280 bytes" in message
    assert "raise the option `cache_bytes`" in message


@pytest.mark.parametrize("copied", [False, True])
def test_no_worker_asks_again_for_what_another_has_learnt_of_a_manifests_object(server, run, copied):
    (server.root / "b" / "d" / "x").mkdir(parents=True)
    for i in range(200):
        put(server, f"d/x/{i:03}.png", f"picture {i}")
    folder = server.root / "b" / "d"
    expected = run("cat", folder, "--shuffle", decode=False)
    run("snapshot", folder if copied else "s3://b/d", "--to", folder / "m.json", decode=False)
    shutil.rmtree(run.cache, ignore_errors=True)
    server.requests.clear()
    assert_same(run("cat", "s3://b/d/m.json", "--shuffle", "--workers", 2, "--batch-size", 4), expected)
    pictures = [request for request in server.requests if request.path.endswith(".png")]
    assert sum(request.is_data for request in pictures) == 200
    assert len(pictures) < (520 if copied else 360)


def test_the_files_of_read_files_are_fetched_once_however_often_any_worker_reads_them(server, run):
    sizes = [0, 1, 4087, 4088, 4089, 8184, 100_000] * 6
    for i, size in enumerate(sizes):
        (server.root / "b" / f"{i}.bin").write_bytes(np.random.default_rng(i).bytes(size))
    put(server, "list.jsonl", "".join(f'{{"name": "{i}.bin"}}\n' for i in [*range(len(sizes)), "gone"] * 2))

    def read(root):
        stage = f"read_files {json.dumps({'fields': ['name'], 'root': str(root)})}"
        how = ("--shuffle", "--workers", 2, "--batch-size", 4, "--on-error", "skip")
        return run("cat", server.root / "b" / "list.jsonl", "--stage", stage, *how, mode="map")

    assert_same(read(f"{server.url}/b"), read(server.root / "b"))
    found = sorted(request.path for request in server.requests if "gone" not in request.path)
    assert found == sorted(f"/b/{i}.bin" for i in range(len(sizes)))


@pytest.mark.parametrize("damage", ["flipped", "zeroed", "cut", "shifted"])
def test_what_is_damaged_in_the_cache_is_fetched_again(server, run, damage):
    url = put(server, "a.jsonl", LINES)
    expected = run("cat", url)
    content = (run.cache / "pages").read_bytes()
    flipped = content[:99999] + bytes([content[99999] ^ 1]) + content[100000:]
    ways = {"flipped": flipped, "zeroed": bytes(len(content)), "cut": content[:150001], "shifted": content[4096:]}
    (run.cache / "pages").write_bytes(ways[damage])
    server.requests.clear()
    assert_same(run("cat", url, "--workers", 2), expected)
    assert 0 < server.data_sent <= (4096 if damage == "flipped" else len(LINES))


def test_the_cache_may_be_cleared_during_a_run(server, run):
    url = put(server, "a.jsonl", LINES * 2)
    with run.drive(url) as caller:
        expected = caller("open", "start", "epoch")
        shutil.rmtree(run.cache.parent)
        assert caller("epoch") == expected


@pytest.mark.parametrize("kind", ["jsonl", "npy"])
def test_a_process_that_is_killed_in_mid_transfer_holds_nobody_up(server, run, kind):
    url = put_array(server, "a.npy", 12 * MIB) if kind == "npy" else put(server, "a.jsonl", LINES)
    stalled = threading.Event()

    def stall(request):
        if request.first >= 4 * MIB:
            request.cut, request.ending = 0.5, "stall"
            stalled.set()

    server.fault = stall
    with run.start("cat", url, "--limit", 10**9) as victim:
        threading.Thread(target=victim.stdout.read, daemon=True).start()
        assert stalled.wait(120)
        victim.send_signal(signal.SIGKILL)
    server.fault = lambda request: None
    assert epoch_of(run, url) == epoch_of(run, server.root / "b" / url.rpartition("/")[2])


def test_a_listed_name_cannot_lead_outside_the_cache(server, run, tmp_path):
    put(server, "a.jsonl", "1\n")
    listing = b"<ListBucketResult><Contents><Key>a/../../../out.jsonl</Key><Size>2</Size></Contents></ListBucketResult>"

    def answer(request):
        request.status, request.body = 200, listing if "list-type" in request.query else b"1\n"

    server.fault = answer
    before = set(tmp_path.rglob("*"))
    assert "between its slashes" in run.refusal("s3://b/*/../../../*.jsonl")
    assert not any(request.is_data for request in server.requests)
    listing = listing.replace(b"a/../../..", str(tmp_path).encode())
    assert run("cat", "s3://b") == b'{"data":1}\n'
    assert server.requests[-1].path == f"/b/{tmp_path}/out.jsonl"
    assert {path.parent for path in set(tmp_path.rglob("*")) - before if path.is_file()} == {run.cache}


def test_a_cache_that_cannot_be_made_is_explained(server, run):
    message = run.refusal(put(server, "a.jsonl", "1\n"), cache_dir=str(server.root / "b" / "a.jsonl"))
    assert "the option `cache_dir` moves it" in message


def test_opening_costs_at_most_one_request_a_file(server, run):
    for i in range(100):
        put(server, f"{i:03}.jsonl", f"{i}\n")
    with run.drive("s3://b") as caller:
        assert caller("open", "start", "epoch").startswith("100 ")
    assert sum(request.is_data for request in server.requests) == 100
    assert len(server.requests) <= 103
