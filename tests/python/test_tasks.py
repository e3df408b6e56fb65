"""pack(), snapshot() and verify()."""

import errno
import json
import os
import signal
import time

import numpy as np
import pyarrow as pa
import pytest
from support import children, flat

import ringfeed

WORKERS = pytest.mark.parametrize("workers", [0, "auto"])


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    folder.mkdir()
    for part in range(3):
        (folder / f"{part}.jsonl").write_text("".join(json.dumps({"n": 100 * part + i}) + "\n" for i in range(100)))
    return folder


def spoil(path):
    path.write_text(path.read_text().replace('{"n": 107}', '{"n": 107]'))


def numbers(path, **options):
    return [int(sample["n"]) for sample in ringfeed.open(path, **options)]


@WORKERS
def test_a_pack_is_the_tools(export, tmp_path, tool, workers):
    seen = []
    settings = {"level": 5, "shard_bytes": np.int64(300), "frame_bytes": 200}
    assert (
        ringfeed.pack(ringfeed.open(export), tmp_path / "a", workers=workers, progress=seen.append, **settings) == 300
    )
    tool("pack", export, "--to", tmp_path / "b", *(f"--{k.replace('_', '-')}={v}" for k, v in settings.items()))
    ours, theirs = ({file.name: file.read_bytes() for file in (tmp_path / name).glob("0*")} for name in "ab")
    assert ours == theirs and len(ours) > 2
    assert seen == sorted(seen) and seen[-1] == 300
    assert numbers(tmp_path / "a") == list(range(300))


@WORKERS
def test_a_python_transform_is_packed(export, tmp_path, workers):
    def work(sample):
        return {"n": 600 // (int(sample["n"]) - 7), "pid": os.getpid()}

    source, before = ringfeed.transform(ringfeed.open(export), work), np.random.get_state()[1].tolist()
    with pytest.raises(ZeroDivisionError):
        ringfeed.pack(source, tmp_path / "packed", workers=workers)
    with pytest.warns(ringfeed.LoaderWarning, match="leaves out 1 bad sample:\n.*ZeroDivisionError"):
        assert ringfeed.pack(source, tmp_path / "packed", workers=workers, on_error="skip") == 299
    assert numbers(tmp_path / "packed") == [600 // (n - 7) for n in range(300) if n != 7]
    assert (os.getpid() in {sample["pid"] for sample in ringfeed.open(tmp_path / "packed")}) == (workers == 0)
    assert np.random.get_state()[1].tolist() == before


@WORKERS
def test_a_shuffled_pack_has_the_tools_order(export, tmp_path, tool, workers):
    seen = []
    source = ringfeed.transform(ringfeed.open(export), lambda sample: {"n": -int(sample["n"])})
    order = {"shuffle": True, "seed": 2**64 - 1, "shuffle_memory": 10_000}
    assert ringfeed.pack(source, tmp_path / "a", workers=workers, progress=seen.append, **order) == 300
    tool("pack", export, "--to", tmp_path / "b", "--shuffle", f"--seed={2**64 - 1}")
    shuffled = numbers(tmp_path / "b")
    assert numbers(tmp_path / "a") == [-n for n in shuffled]
    assert shuffled != sorted(shuffled) == list(range(300))
    assert seen == sorted(seen) and seen[-1] == 300


@pytest.mark.parametrize("order", [{"seed": 0}, {"shuffle": True, "seed": -1}, {"shuffle": True, "shuffle_memory": 0}])
def test_a_pack_refuses_an_order_that_it_would_not_follow(export, tmp_path, order):
    with pytest.raises(ringfeed.ArgumentError, match=f"`{list(order)[-1]}`"):
        ringfeed.pack(ringfeed.open(export), tmp_path / "a", **order)


def test_a_pack_replaces_nothing_unasked(export, tmp_path):
    source, folder = ringfeed.open(export), tmp_path / "packed"
    ringfeed.pack(source, folder)
    with pytest.raises(ringfeed.FileError, match="replace"):
        ringfeed.pack(ringfeed.subset(source, slice(5)), folder)
    assert len(ringfeed.open(folder)) == 300
    assert ringfeed.pack(ringfeed.subset(source, slice(5)), folder, replace=True) == len(ringfeed.open(folder)) == 5


@WORKERS
def test_ctrl_c_ends_a_pack_and_leaves_nothing(tmp_path, workers):
    endless = ringfeed.from_arrays(np.broadcast_to(np.uint8(0), (1 << 40, 64)))
    before, previous = children(), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            ringfeed.pack(endless, tmp_path / "packed", workers=workers)
            time.sleep(60)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert list(tmp_path.iterdir()) == [] and children() <= before


def test_ctrl_c_within_a_transform_is_no_fault_to_go_on_after():
    seen = []

    def work(sample):
        seen.append(int(sample[0]))
        if seen[-1] == 20:  # which the trial leaves out
            raise KeyboardInterrupt
        return sample

    with pytest.raises(KeyboardInterrupt):
        ringfeed.verify(ringfeed.transform(ringfeed.from_arrays(np.arange(1000)), work), workers=0)
    assert max(seen) == 20


def test_a_snapshot_lets_ranks_share_a_stream(export):
    def share(path, rank):
        loader = ringfeed.DataLoader(ringfeed.open(path), 16, rank=rank, world_size=2)
        return flat(batch["n"][: loader.real_size] for batch in loader)

    with pytest.raises(ringfeed.Error, match="snapshot"):
        share(export, 0)
    manifest = ringfeed.snapshot(export)
    assert manifest == export / "_manifest.json"
    assert sorted(share(manifest, 0) + share(manifest, 1)) == list(range(300))
    with pytest.raises(ringfeed.FileError, match="replace"):
        ringfeed.snapshot(export / "*.jsonl")


def test_a_snapshot_keeps_its_options_and_tells_of_bad_records(export, tmp_path):
    spoil(export / "1.jsonl")
    files, faults = [export / "1.jsonl", export / "2.jsonl"], []
    manifest = ringfeed.snapshot(files, target=tmp_path / "two.json", report=faults.append, mode="map")
    assert (manifest, [type(fault) for fault in faults]) == (tmp_path / "two.json", [ringfeed.SampleError])
    assert len(ringfeed.open(manifest)) == 200 and not ringfeed.open(manifest).iterable
    with pytest.warns(ringfeed.LoaderWarning, match="1.jsonl.*line 8"):
        ringfeed.snapshot(files, target=manifest, replace=True)


@WORKERS
def test_verify_lists_bad_records_and_changed_files(export, workers):
    manifest = ringfeed.snapshot(export)
    assert ringfeed.verify(manifest, workers=workers) == ringfeed.verify(ringfeed.open(export), workers=workers) == 300

    spoil(export / "1.jsonl")
    faults = []
    with pytest.raises(ringfeed.FormatError, match=r"has 1 fault:\n.*1\.jsonl.*line 8"):
        ringfeed.verify(export / "*.jsonl", workers=workers, report=faults.append)
    assert [type(fault) for fault in faults] == [ringfeed.SampleError]

    (export / "1.jsonl").write_text((export / "2.jsonl").read_text())  # as long, and with no bad record
    with pytest.raises(ringfeed.FormatError, match=r"1\.jsonl"):
        ringfeed.verify(manifest, workers=workers)
    (export / "0.jsonl").unlink()
    with pytest.raises(ringfeed.FormatError, match=r"has 2 faults:\n.*0\.jsonl.*\n.*1\.jsonl"):
        ringfeed.verify(manifest, workers=workers)


def test_files_that_pyarrow_reads_are_served_too(tmp_path):
    table = pa.table({"n": range(50)})
    with pa.ipc.new_file(tmp_path / "rows.arrow", table.schema) as file:
        file.write_table(table, 10)
    manifest = ringfeed.snapshot(tmp_path / "rows.arrow")
    assert ringfeed.verify(manifest) == ringfeed.pack(ringfeed.open(manifest), tmp_path / "packed") == 50
    assert numbers(tmp_path / "packed") == list(range(50))


def test_verify_compares_the_checksums_of_an_npz(tmp_path):
    path = tmp_path / "rows.npz"
    np.savez(path, n=np.full(100, 0x41, np.uint8))
    assert ringfeed.verify(path) == 100
    path.write_bytes(path.read_bytes().replace(b"A" * 100, b"A" * 99 + b"B"))
    with pytest.raises(ringfeed.FormatError, match=r"rows\.npz"):
        ringfeed.verify(path)


def test_a_callbacks_exception_ends_the_call(export):
    def stop(fault):
        raise fault

    spoil(export / "1.jsonl")
    with pytest.raises(ringfeed.SampleError):
        ringfeed.verify(export, report=stop)
    with pytest.raises(ZeroDivisionError):
        ringfeed.snapshot(export, progress=lambda done: 1 / 0)
    assert not (export / "_manifest.json").exists()


def test_bad_arguments_are_named(export, tmp_path):
    source, folder = ringfeed.open(export), tmp_path / "packed"
    for name, value in {"workers": -1, "on_error": "drop", "level": 99, "shard_bytes": -1, "frame_bytes": "1M"}.items():
        with pytest.raises(ringfeed.ArgumentError, match=f"`{name}`"):
            ringfeed.pack(source, folder, **{name: value})
    with pytest.raises(TypeError, match=r"ringfeed\.open"):
        ringfeed.pack(export, folder)
    with pytest.raises(TypeError, match="path"):
        ringfeed.snapshot(source)
    with pytest.raises(ringfeed.ArgumentError, match="`mode`"):
        ringfeed.verify(source, mode="map")
    for call in ringfeed.snapshot, ringfeed.verify:
        with pytest.raises(FileNotFoundError, match=r"^/.*absent") as raised:
            call(tmp_path / "absent.jsonl")
        assert raised.value.errno == errno.ENOENT
    assert not folder.exists()
