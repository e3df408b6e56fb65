"""Arrays and tokens behind a URL are read by ranges, and give the samples of their local files."""

import json
import struct
import threading
import zipfile

import numpy as np
import pytest
from storage_data import Runner, assert_same
from storage_server import Server

MIB = 2**20
TOKENS = np.random.default_rng(1).integers(0, 300, 10 * MIB, "uint16")
RAW = {"format": "tokens", "dtype": "uint16"}
SMALL_CACHE = {"cache_bytes": 16 * MIB}

# All are larger than that cache, and than what is simply copied.
KINDS = {
    "fortran": ("fortran.npy", {}),
    "structured": ("structured.npy", {}),
    "structured_fortran": ("structured_fortran.npy", {}),
    "npz": ("mixed.npz", {}),
    "idx": ("a-idx2-ubyte", {}),
    "several": ("{rows,swapped,rows}.npy", {}),
    "windows": ("tokens.bin", RAW | {"seq_len": 64, "eos": 7, "widen": "int32"}),
    "marked": ("tokens.bin", RAW | {"eos": 7}),
    "megatron": ("documents.bin", {}),
    "megatron_large_index": ("short.bin", {"max_map_bytes": 16 * MIB}),
    "megatron_sentences": ("sentences.bin", {"max_map_bytes": 16 * MIB}),
}


def write_megatron(folder, name, length, sequences_each):
    """The lengths are `length` - 1 and `length` + 1 in turn."""
    count = len(TOKENS) // length
    lengths = np.resize(np.array([length - 1, length + 1], "int32"), count)
    places = 2 * (np.cumsum(lengths, dtype="int64") - lengths)
    bounds = np.arange(0, count + 1, sequences_each)
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, count, len(bounds))
    (folder / f"{name}.idx").write_bytes(head + lengths.tobytes() + places.tobytes() + bounds.tobytes())
    (folder / f"{name}.bin").hardlink_to(folder / "tokens.bin")


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays") / "b"
    folder.mkdir()
    TOKENS.tofile(folder / "tokens.bin")
    rows = TOKENS.reshape(-1, 32)
    np.save(folder / "rows.npy", rows)
    np.save(folder / "swapped.npy", rows[:50000].astype(">u2"))
    np.save(folder / "fortran.npy", TOKENS.reshape(4, 2, -1).T)
    np.save(folder / "structured.npy", TOKENS.view([("a", "u2"), ("b", ">u2", (2, 3)), ("c", "S2")]))
    np.save(folder / "structured_fortran.npy", TOKENS.view([("a", "u2"), ("b", "u2", 3)]).reshape(2, -1).T)
    (folder / "a-idx2-ubyte").write_bytes(struct.pack(">III", 0x802, len(rows), 64) + TOKENS.tobytes())
    np.savez(folder / "mixed.npz", x=rows, y=np.arange(len(rows)))
    with zipfile.ZipFile(folder / "mixed.npz", "a", zipfile.ZIP_DEFLATED) as archive, archive.open("z.npy", "w") as to:
        np.save(to, np.arange(len(rows), dtype="uint8"))
    write_megatron(folder, "documents", 128, 1)
    write_megatron(folder, "short", 10, 1)
    write_megatron(folder, "sentences", 8, 4)
    return folder


@pytest.fixture
def run(build, tmp_path):
    return Runner(build, tmp_path)


@pytest.fixture
def server(bucket):
    with Server(bucket.parent) as started:
        yield started


@pytest.mark.parametrize("kind", KINDS)
def test_an_object_larger_than_the_cache_gives_the_samples_of_its_file(bucket, server, run, kind):
    name, options = KINDS[kind]
    for mode, *how in [("map", "--shuffle", "--workers", 0), ("iterable", "--workers", 2)]:
        arguments = (*how, "--batch-size", 4, "--limit", 8 if mode == "map" else 40)
        found = run("cat", f"{server.url}/b/{name}", *arguments, mode=mode, **options, **SMALL_CACHE)
        assert_same(found, run("cat", bucket / name, *arguments, mode=mode, **options), mode)


@pytest.mark.parametrize("kind", ["fortran", "npz", "windows"])
def test_neighbouring_rows_are_each_their_own(bucket, server, run, kind):
    name, options = KINDS[kind]
    arguments = ("--batch-size", 700, "--limit", 1400, "--workers", 2)
    assert_same(
        run("cat", f"{server.url}/b/{name}", *arguments, **options), run("cat", bucket / name, *arguments, **options)
    )


def test_local_files_and_objects_share_a_batch(bucket, server, run):
    arguments = (bucket / "swapped.npy", "--shuffle", "--batch-size", 16, "--limit", 16, "--workers", 0)
    assert_same(run("cat", f"{server.url}/b/rows.npy", *arguments), run("cat", bucket / "rows.npy", *arguments))


def test_shuffled_windows_are_fetched_together_and_little_else_is(server, run):
    together = threading.Barrier(4)
    met = threading.Event()

    def wait_for_others(request):
        if request.is_data and request.first > 0 and not met.is_set():
            together.wait(60)
            met.set()

    server.fault = wait_for_others
    arguments = ("--shuffle", "--batch-size", 8, "--limit", 8, "--workers", 0)
    lines = run("cat", f"{server.url}/b/tokens.bin", *arguments, seq_len=2048, **RAW).splitlines()
    windows = {TOKENS[at : at + 2049].tobytes() for at in range(0, len(TOKENS) - 2048, 2048)}
    assert len({np.array(json.loads(line)["tokens"], "uint16").tobytes() for line in lines} & windows) == 8
    assert met.is_set()
    assert server.data_sent < TOKENS.nbytes / 16


def test_a_large_index_that_is_damaged_is_refused_as_it_is_on_a_disk(bucket, server, run):
    index = bytearray((bucket / "short.idx").read_bytes())
    index[34 + 4 * 2] += 1  # the third length
    (bucket / "damaged.idx").write_bytes(index)
    (bucket / "damaged.bin").hardlink_to(bucket / "tokens.bin")
    message = run.refusal(f"{server.url}/b/damaged.bin", "--limit", 4, "--workers", 0, max_map_bytes=16 * MIB)
    assert "damaged.bin: row 2 of `tokens`: the index is damaged" in message
