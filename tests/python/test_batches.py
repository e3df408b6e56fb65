"""What a batch may hold, and how long it lasts."""

import collections
import dataclasses
import gc
import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from support import plain, run_script
from torch.utils import data

import ringfeed
import ringfeed.torch

Pair = collections.namedtuple("Pair", "left right")
LARGE = 1 << 16


@dataclasses.dataclass(frozen=True)
class Record:
    values: object
    name: str


class ImageTensor(torch.Tensor):
    pass


def sent(value, kind=ringfeed.torch.DataLoader):
    """The value after its way from a worker, once the loader has gone."""
    return next(iter(kind([value], None, num_workers=1, collate_fn=lambda sample: sample)))


def lies_in_a_batch(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
        if start <= address < end:
            return "memfd:ringfeed" in line
    return False


@pytest.mark.parametrize("size", [6, LARGE])
def test_tensors_arrive_equal_and_writable(size):
    base = torch.arange(4 * size, dtype=torch.float32)
    cube = base.reshape(1, 2, 2, size)
    tensors = [
        *(base.to(dtype) for dtype in (torch.bfloat16, torch.half, torch.bool, torch.uint8, torch.int64, torch.cfloat)),
        *(base[::3], base[5:], cube.permute(3, 1, 0, 2), cube[..., 1::2].mT, base[:2].expand(size, 2), base[1]),
        *(torch.empty(0), torch.empty(3, 0, 2), (base + 1j).conj(), cube.contiguous(memory_format=torch.channels_last)),
    ]
    arrived = sent(tensors)
    for found, expected in zip(arrived, tensors, strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert torch.equal(found, expected)
    assert arrived[-1].is_contiguous(memory_format=torch.channels_last)
    for found in arrived:
        assert not found.zero_().any()


def test_unusual_tensors_arrive():
    image = torch.ones(3, LARGE).as_subclass(ImageTensor)
    image.note = "kept"
    leaf, sparse = torch.ones(2, requires_grad=True), torch.eye(3).to_sparse()
    found = sent([image[1:], image, leaf, torch.nn.Parameter(torch.ones(2)), sparse])
    assert type(found[0]) is ImageTensor and found[0].shape == (2, LARGE) and found[1].note == "kept"
    assert found[0].untyped_storage().nbytes() == found[0].nbytes
    assert found[2].requires_grad and type(found[3]) is torch.nn.Parameter
    assert torch.equal(found[4].to_dense(), torch.eye(3))


@pytest.mark.parametrize("size", [6, LARGE])
def test_arrays_arrive_equal_and_writable(size, tmp_path):
    base = np.arange(4 * size)
    np.save(tmp_path / "a.npy", base)
    arrays = [
        *(base.astype(kind) for kind in ("?", ">i4", "f4", "c8", "M8[s]", "U7", "S7", "O", "i2,f8")),
        *(base[::-3], base.reshape(4, -1).T, np.broadcast_to(base[:2], (size, 2)), np.array(3), np.empty((0, 3))),
        np.load(tmp_path / "a.npy", mmap_mode="r"),
    ]
    for found, expected in zip(sent(arrays, ringfeed.DataLoader), arrays, strict=True):
        assert found.dtype == expected.dtype and found.flags.writeable
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_view_sends_only_its_own_elements():
    whole = torch.zeros(1000, LARGE // 4)
    loader = ringfeed.torch.DataLoader([whole[3], whole[:, 0]], None, num_workers=1)
    assert [batch.untyped_storage().nbytes() for batch in loader] == [LARGE, 4000]
    assert loader.stats().bytes < 2 * LARGE


def structured(index):
    return collections.OrderedDict(
        pair=Pair(torch.full((LARGE,), index).bfloat16(), [index, 0.5, "text", b"bytes"]),
        deep={"array": np.full((2, 2), index, np.int16), "tuple": (True, np.float32(index)), "empty": torch.empty(0)},
    )


def test_default_collation_is_torchs():
    samples = [structured(index) for index in range(5)]
    assert plain(list(ringfeed.torch.DataLoader(samples, 2, num_workers=2))) == plain(list(data.DataLoader(samples, 2)))
    assert plain(sent(Record(torch.ones(2), "a")).values) == plain(torch.ones(2))


@pytest.mark.parametrize("workers", [0, 2])
def test_numpy_collation(workers):
    samples = [{"pair": Pair(i, [0.5, "s"]), "record": Record(np.full(2, i, "u1"), f"r{i}")} for i in range(2)]
    (batch,) = ringfeed.DataLoader(samples, 2, num_workers=workers)
    assert plain(batch["pair"]) == plain(Pair(np.arange(2), [np.full(2, 0.5), ["s", "s"]]))
    assert plain(vars(batch["record"])) == plain({"values": np.array([[0, 0], [1, 1]], "u1"), "name": ["r0", "r1"]})


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([np.ones(2), np.ones(3)], "one shape"),
        ([[1], [1, 2]], "one length"),
        ([{"a": 1}, {"a": 1, "b": 2}], "same keys"),
        ([1, None], "NoneType and int"),
        ([1, "2"], "int and str"),
        ([None, None], "NoneType"),
    ],
)
def test_numpy_collation_refuses_what_it_would_have_to_guess(samples, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ringfeed.default_collate(samples)


@pytest.mark.parametrize("front", ["torch", "numpy"])
def test_collation_writes_into_the_batch_and_no_copy_follows(front):
    kind, collate = {
        "torch": (ringfeed.torch.DataLoader, data.default_collate),
        "numpy": (ringfeed.DataLoader, ringfeed.default_collate),
    }[front]

    def wrapped(samples):
        stacked = collate(samples)
        return stacked, stacked[1], lies_in_a_batch(np.asarray(stacked).ctypes.data)

    loader = kind([np.full(LARGE, index, np.uint8) for index in range(4)], 4, num_workers=1, collate_fn=wrapped)
    ((stacked, row, made_in_place),) = loader
    assert made_in_place and lies_in_a_batch(np.asarray(stacked).ctypes.data)
    assert np.asarray(row).ctypes.data == np.asarray(stacked).ctypes.data + LARGE
    assert stacked[:, -1].tolist() == [0, 1, 2, 3]
    assert loader.stats().bytes < 5 * LARGE


def test_a_collate_fn_may_keep_what_it_collated():
    kept = []

    def remember(samples):
        kept.append(data.default_collate(samples))
        return kept[-1], [batch[0, -1].item() for batch in kept]

    samples = [torch.full((LARGE,), index) for index in range(20)]
    for index, (batch, earlier) in enumerate(ringfeed.torch.DataLoader(samples, num_workers=1, collate_fn=remember)):
        assert earlier == list(range(index + 1)) and batch.eq(index).all()
        batch.fill_(-1)


def test_held_batches_stay_intact_and_dropped_ones_are_reused():
    loader = ringfeed.DataLoader(range(600), num_workers=2, collate_fn=lambda one: np.full(LARGE, one[0], np.int16))
    held = [batch[7:] for index, batch in enumerate(loader) if index % 50 == 0]
    assert loader.stats().buffers < 300
    del loader
    gc.collect()
    assert [set(view.tolist()) for view in held] == [{index} for index in range(0, 600, 50)]


def test_100_000_tiny_batches_take_no_descriptor_mapping_or_page_each(tmp_path):
    script = """
        import resource, numpy as np, ringfeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        def usage():
            return len(open("/proc/self/maps").readlines()), int(open("/proc/self/statm").read().split()[1])
        rows = np.arange(200_000).reshape(-1, 2)
        for dataset in rows, ringfeed.from_arrays(rows):
            before = usage()
            batches = list(ringfeed.DataLoader(dataset, None, num_workers=2))
            mappings, pages = np.subtract(usage(), before)
            assert mappings < 200 and pages < 20_000, (mappings, pages)
            assert np.array_equal(np.reshape(batches, rows.shape), rows)
    """
    run_script(tmp_path, script)


def test_a_batch_that_cannot_be_pickled_is_an_error_and_the_next_one_comes():
    batches = iter(ringfeed.DataLoader([[np.ones(LARGE), lambda: 0], np.zeros(LARGE)], None, num_workers=1))
    with pytest.raises(Exception, match=r"pickle|local object"):
        next(batches)
    assert not next(batches).any()


def test_the_numpy_loader_never_imports_torch(tmp_path):
    script = """
        import sys, ringfeed
        def probe(samples): return "torch" in sys.modules
        assert not any(ringfeed.DataLoader(range(4), num_workers=2, seed=1, collate_fn=probe))
        assert "torch" not in sys.modules
    """
    run_script(tmp_path, script)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_batch_stays_intact_for_a_process_that_was_forked_with_it(persistent):
    def check(batch):
        gone.wait()
        os._exit(int((batch != 1).any()))

    rows = np.arange(1, 200).repeat(LARGE // 8).reshape(199, -1)
    loader = ringfeed.DataLoader(ringfeed.from_arrays(rows), num_workers=1, persistent_workers=persistent)
    batches, gone = iter(loader), multiprocessing.Event()
    child = multiprocessing.get_context("fork").Process(target=check, args=next(batches))
    child.start()
    assert sum(1 for _ in batches) == 198
    gone.set()
    child.join()
    assert child.exitcode == 0
    loader.close()
