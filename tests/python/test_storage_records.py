"""Behind a URL, the formats of records and of files fetch little more than they use, and many pieces at a time."""

import io
import json
import tarfile
import threading

import numpy as np
import pytest
from storage_data import Runner, assert_same
from storage_server import Server

ROWS, SIZE, RANKS = 192, 30000, 12
SHARE = ("--workers", 2, "--batch-size", 4, "--shuffle", "--world-size", RANKS)
MIB, LINE = 2**20, 2**16

# Each is a name in the bucket, and its options.
MAPS = {
    "jsonl": ("a.jsonl", {}),
    "json": ("a.json", {}),
    "csv": ("a.csv", {}),
    "text": ("a.txt", {}),
    "tar": ("a.tar", {"fields": ["txt"]}),
    "packed": ("packed", {}),
    "files": ("files", {"sample_by": "file"}),
    "manifest": ("files.json", {}),
}


def write_tar(path, samples):
    """A member that is a number is that many zeros, and takes no room on the disk."""
    with path.open("wb") as archive:
        for key, members in enumerate(samples):
            for ending, data in members.items():
                member = tarfile.TarInfo(f"{path.stem}{key}.{ending}")
                member.size = data if isinstance(data, int) else len(data)
                archive.write(member.tobuf() + (b"" if isinstance(data, int) else data))
                archive.seek(-member.size % 512 + (data if isinstance(data, int) else 0), io.SEEK_CUR)
        archive.write(bytes(1024))


@pytest.fixture(scope="module")
def root(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records") / "b"
    run = Runner(build, tmp_path_factory.mktemp("home"))
    random = np.random.default_rng(0)
    texts = ["x" + random.bytes(SIZE // 2).hex() for _ in range(ROWS)]
    records = [f'{{"text":"{text}"}}' for text in texts]
    (folder / "files").mkdir(parents=True)
    (folder / "a.jsonl").write_text("\n".join(records))
    (folder / "a.json").write_text(f"[{','.join(records)}]")
    (folder / "a.csv").write_text("id,text\n" + "".join(f"{i},{text}\n" for i, text in enumerate(texts)))
    (folder / "a.txt").write_text("\n".join(texts))
    write_tar(folder / "a.tar", ({"txt": text.encode(), "bin": 6 * SIZE} for text in texts))
    for i, text in enumerate(texts):
        (folder / "files" / f"{i}.txt").write_text(text)
    run("pack", folder / "a.jsonl", "--to", folder / "packed")
    run("snapshot", folder / "files", "--to", folder / "files.json", sample_by="file")
    return folder.parent


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


class Overlap:
    """Holds each request for data until `wanted` are under way, or for a moment, and notes the most that were."""

    def __init__(self, wanted):
        self.wanted, self.waiting, self.most = wanted, 0, 0
        self.changed = threading.Condition()

    def __call__(self, request):
        with self.changed:
            self.waiting += request.is_data
            self.most = max(self.most, self.waiting)
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.most >= self.wanted or not request.is_data, 0.03)
            self.waiting -= request.is_data


def forget_objects(run):
    for path in run.cache.parent.glob("objects*/**/*"):
        if path.is_file():
            path.unlink()


@pytest.mark.parametrize("name", MAPS)
def test_a_rank_fetches_about_what_its_samples_hold(root, run, name):
    path, options = MAPS[name]
    options = options | {"mode": "map"}
    with Server(root) as server:
        run.environment["AWS_ENDPOINT_URL"] = server.url
        # This makes the index. What it asks for ahead may reach the server after it has ended, so its batch is small.
        run("cat", f"s3://b/{path}", "--limit", 1, "--batch-size", 1, "--workers", 0, **options)
        forget_objects(run)
        server.requests.clear()
        server.fault = overlap = Overlap(4)
        found = run("cat", f"s3://b/{path}", *SHARE, **options)
    assert_same(found, run("cat", root / "b" / path, *SHARE, **options))
    opening = MIB // 2
    assert server.data_sent < opening + 2 * ROWS // RANKS * SIZE
    assert overlap.most >= 4


def test_verifying_a_folder_fetches_many_files_at_once(root, run):
    with Server(root) as server:
        run.environment["AWS_ENDPOINT_URL"] = server.url
        server.fault = overlap = Overlap(16)
        run("verify", "s3://b/files", "--workers", 1, sample_by="file")
    assert overlap.most >= 16


def test_packing_a_stream_of_small_objects_fetches_many_at_once(tmp_path, run):
    folder = tmp_path / "root" / "b"
    folder.mkdir(parents=True)
    for number in range(40):
        (folder / f"{number}.jsonl").write_text(f'{{"id": {number}}}\n')
    run("snapshot", folder)  # so that opening reads none of them
    with Server(folder.parent) as server:
        server.fault = overlap = Overlap(8)
        run("pack", f"{server.url}/b/_manifest.json", "--to", tmp_path / "pack", "--workers", 1)
    assert_same(run("cat", tmp_path / "pack"), run("cat", folder))
    assert overlap.most >= 8


def labels_of(output):
    return [json.loads(line)["cls"] for line in output.splitlines()]


def test_an_index_hops_over_large_members_in_many_archives_at_once(tmp_path, run):
    (tmp_path / "root").mkdir()
    for number in range(6):
        samples = ({"bin": 3 * MIB + 1000 * i, "cls": b"%d" % (100 * number + i)} for i in range(20))
        write_tar(tmp_path / "root" / f"{number}.tar", samples)
    with Server(tmp_path / "root") as server:
        held = Overlap(6)
        server.fault = lambda request: 2 * MIB < (request.first or 0) < 50 * MIB and held(request)
        found = run("cat", server.url + "/{0..5}.tar", mode="map", fields=["cls"])
    assert labels_of(found) == [100 * number + i for number in range(6) for i in range(20)]
    assert server.data_sent < 6 * 60 * MIB / 30
    assert held.most >= 6


def test_an_index_streams_small_members_once_through_a_small_cache(tmp_path, run):
    (tmp_path / "root").mkdir()
    for number, count in enumerate([200, 3, 40]):
        samples = ({"bin": 100000, "cls": b"%d" % (1000 * number + i)} for i in range(count))
        write_tar(tmp_path / "root" / f"{number}.tar", samples)
    size = sum(path.stat().st_size for path in (tmp_path / "root").iterdir())
    with Server(tmp_path / "root") as server:
        held = Overlap(4)
        server.fault = lambda request: 4 * MIB < (request.first or 0) < 6 * MIB and held(request)
        found = run("cat", server.url + "/{0..2}.tar", "--limit", 2, mode="map", fields=["cls"], cache_bytes=16 * MIB)
    assert labels_of(found) == [0, 1]
    assert server.data_sent < 1.2 * size
    assert held.most >= 4


def write_lines(path, count):
    """Each ends in its number, after zeros that take no room on the disk."""
    with path.open("wb") as out:
        for i in range(count):
            out.seek((i + 1) * LINE - 7)
            out.write(b"%06d\n" % i)


def test_a_shuffled_stream_draws_on_more_places_than_it_has_parts_open(tmp_path, run):
    """Its parts have 1 MiB, so read whole, a window of that size would be from one or two."""
    (tmp_path / "root").mkdir()
    write_lines(tmp_path / "root" / "a.txt", 6144)
    window = ("--shuffle", "--shards", 1, "--shuffle-memory", MIB, "--batch-size", 16, "--limit", 16)
    with Server(tmp_path / "root") as server:
        found = run("cat", server.url + "/a.txt", *window, "--workers", 0, format="text", encoding="utf-8")
    parts = {int(json.loads(row)["text"][-6:]) * LINE // MIB for row in found.splitlines()}
    assert len(parts) >= 4
    assert server.data_sent < 24 * MIB


def test_a_shuffled_stream_larger_than_the_cache_needs_no_ranges(tmp_path, run):
    """Its parts are large enough to be sliced, and a slice is refused where the server sends all before it too."""
    (tmp_path / "root").mkdir()
    write_lines(tmp_path / "root" / "a.txt", 2048)
    window = ("--shuffle", "--shards", 1, "--shuffle-memory", MIB // 4, "--batch-size", 4, "--limit", 4, "--workers", 0)
    with Server(tmp_path / "root") as server:
        server.fault = lambda request: setattr(request, "ranges", False)
        options = {"format": "text", "encoding": "utf-8", "cache_bytes": 16 * MIB}
        found = run("cat", server.url + "/a.txt", *window, **options)
    numbers = sorted(int(json.loads(row)["text"][-6:]) for row in found.splitlines())
    assert len(set(numbers)) == 4 and numbers[-1] < 2048
