"""Arguments that bound something: indices, `max_skipped` and `shuffle_memory`."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ringfeed


@pytest.fixture(params=["numpy", "torch"])
def make_loader(request: pytest.FixtureRequest) -> Any:
    if request.param == "numpy":
        return ringfeed.DataLoader
    pytest.importorskip("torch")
    from ringfeed.torch import DataLoader

    return DataLoader


def lines(folder: Path, count: int, tail: str = "") -> ringfeed.Source:
    path = folder / "lines.jsonl"
    path.write_text("".join(f'{{"n": {n}}}\n' for n in range(count)) + tail)
    return ringfeed.open(path)


def ten_rows(**options: Any) -> ringfeed.Source:
    return ringfeed.from_arrays({"n": np.arange(10)}, **options)


def numbers(source: ringfeed.Source) -> list[int]:
    return [int(sample["n"]) for sample in source]


def delivered(loader: Any) -> list[int]:
    return [n for batch in loader for n in batch["n"].tolist()]


@pytest.mark.parametrize(
    "indices",
    [
        range(5, 20),
        range(10, 11),
        range(0, 11, 5),
        range(10, 0, -1),
        range(10**15, 0, -1),
        range(2**64 + 3),
        range(-1, 3),
        range(3, -2, -1),
        [5, 10],
        (5, 10),
        np.arange(5, 20),
        [2**64],
    ],
    ids=repr,
)
def test_an_index_outside_the_source_is_an_error(indices: Any) -> None:
    with pytest.raises(ringfeed.ArgumentError, match=r"has 10 samples|from 0 up"):
        ringfeed.subset(ten_rows(), indices)


@pytest.mark.parametrize(
    "indices", [range(10), range(0, 12, 3), range(20, 20), range(20, 5), range(3, -1), range(9, -1, -2)], ids=repr
)
def test_a_range_whose_indices_all_exist_gives_them(indices: range) -> None:
    assert numbers(ringfeed.subset(ten_rows(), indices)) == list(indices)


@pytest.mark.parametrize(
    "piece", [slice(5, 20), slice(20, 30), slice(2**64 + 3), slice(1, None, 2**64 + 1), slice(np.int8(2), 7)], ids=repr
)
def test_a_slice_stops_at_the_end(piece: slice, tmp_path: Path) -> None:
    for source in ten_rows(), lines(tmp_path, 10):
        assert numbers(ringfeed.subset(source, piece)) == list(range(10))[piece]


def test_a_range_past_the_end_of_a_counted_stream_is_an_error(tmp_path: Path) -> None:
    lines(tmp_path, 10)
    counted = ringfeed.open(ringfeed.snapshot(tmp_path / "lines.jsonl", workers=0), mode="iterable")
    with pytest.raises(ringfeed.ArgumentError, match="the index 19, but the source has 10 samples"):
        ringfeed.subset(counted, range(5, 20))


def test_max_skipped_zero_skips_none(make_loader: Any, tmp_path: Path) -> None:
    source = lines(tmp_path, 10, tail="bad\n")
    assert sorted(delivered(make_loader(source, 4, on_error="skip", max_skipped=1))) == list(range(10))
    with pytest.raises(ringfeed.SampleError):
        list(make_loader(source, 4, on_error="skip", max_skipped=0))


def test_shuffle_memory_is_a_size_for_native_sources(make_loader: Any, tmp_path: Path) -> None:
    source = lines(tmp_path, 1000)
    assert sorted(delivered(make_loader(source, 64, shuffle=True, shuffle_memory=1 << 20))) == list(range(1000))
    for size in 0, -1, 1.5, "1G":
        with pytest.raises(ringfeed.ArgumentError, match="`shuffle_memory` must be"):
            make_loader(source, shuffle=True, shuffle_memory=size)
    with pytest.raises(ringfeed.ArgumentError, match="`shuffle_memory` is for a native source"):
        make_loader([1, 2], shuffle=True, shuffle_memory=1 << 20)
