"""Native sources through both loaders."""

import json
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from support import descriptors, flat, plain, take
from torch.utils import data

import ringfeed
import ringfeed.torch

BOTH = pytest.mark.parametrize("kind", [ringfeed.DataLoader, ringfeed.torch.DataLoader])
ROWS = np.arange(300.0).reshape(100, 3)


@pytest.fixture
def rows(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return tmp_path / "rows.npy"


@pytest.fixture
def lines(tmp_path):
    def write(*records):
        text = "".join(f"{record if isinstance(record, str) else json.dumps(record)}\n" for record in records)
        (tmp_path / "lines.jsonl").write_text(text)
        return tmp_path / "lines.jsonl"

    return write


def numbers(start, stop, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(start, stop)}, mode=mode)


def listed(source, **options):
    return flat(batch["n"] for batch in ringfeed.DataLoader(source, 7, num_workers=2, **options))


@BOTH
@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_batches_are_the_same_for_any_workers_and_across_a_resume(kind, rows, mode):
    def loader(workers):
        return kind(ringfeed.open(rows, mode=mode), 8, True, seed=7, num_workers=workers)

    whole, first, second = list(loader(0)), loader(2), loader("auto")
    head = take(first, 3)
    second.load_state_dict(first.state_dict())
    assert plain(head + list(second)) == plain(whole) == plain(list(loader(4)))
    assert sorted(flat(batch["data"] for batch in whole)) == ROWS.tolist() != flat(batch["data"] for batch in whole)
    assert len(first) == len(whole) == 13
    assert isinstance(whole[0]["data"], np.ndarray if kind is ringfeed.DataLoader else torch.Tensor)


def test_the_workers_run_no_python(rows, tmp_path):
    os.register_at_fork(after_in_child=lambda: tmp_path.exists() and (tmp_path / "python ran").touch())
    try:
        assert len(list(ringfeed.DataLoader(ringfeed.open(rows), 10, num_workers=2))) == 10
        assert not (tmp_path / "python ran").exists()
        assert len(list(ringfeed.DataLoader(ringfeed.transform(ringfeed.open(rows), dict), 10, num_workers=2))) == 10
        assert (tmp_path / "python ran").exists()
    finally:
        tmp_path.rename(f"{tmp_path}-done")  # the hook cannot be removed


def test_a_source_follows_torchs_samplers(rows):
    def run(kind, dataset, key):
        torch.manual_seed(3)
        return [batch[key].tolist() for batch in kind(dataset, 8, True, num_workers=2)]

    expected = run(data.DataLoader, data.TensorDataset(torch.from_numpy(ROWS)), 0)
    assert run(ringfeed.torch.DataLoader, ringfeed.open(rows), "data") == expected
    assert run(data.DataLoader, ringfeed.open(rows), "data") == expected
    part = data.Subset(ringfeed.open(rows), [5, 2])
    assert flat(batch["data"] for batch in ringfeed.torch.DataLoader(part, 2)) == ROWS[[5, 2]].tolist()


def test_text_lists_and_missing_values(lines):
    path = lines({"n": 1, "x": 0.5, "t": "é", "l": [1, 2], "j": {"a": [1]}}, {"n": None, "l": [3]})
    (batch,) = ringfeed.DataLoader(ringfeed.open(path), 2, shards=1)
    assert batch["n"].tolist() == [1, None] and np.isnan(batch["x"]).tolist() == [False, True]
    assert (batch["t"], batch["j"], plain(batch["l"])) == (
        ["é", None],
        [{"a": [1]}, None],
        plain([np.array([1, 2]), np.array([3])]),
    )

    (batch,) = ringfeed.torch.DataLoader(ringfeed.open(path, pad=True), 2, shards=1)
    assert batch["n"][0] == 1 and batch["n"][1].isnan()
    assert (batch["l"].tolist(), batch["l_length"].tolist()) == ([[1, 2], [3, 0]], [2, 1])
    assert [(sample["n"], sample["l"].tolist()) for sample in ringfeed.open(path, pad=True)] == [
        (1, [1, 2]),
        (None, [3]),
    ]


@BOTH
def test_unbatched_samples_and_a_collate_fn(kind):
    assert [int(sample["n"]) for sample in kind(numbers(0, 4), None, num_workers=1)] == [0, 1, 2, 3]
    assert list(kind(numbers(0, 4), 3, collate_fn=lambda samples: [int(one["n"]) for one in samples])) == [
        [0, 1, 2],
        [3],
    ]


def test_bad_samples_are_errors_or_are_listed(lines):
    path = lines({"n": 0}, "oops", {"n": 2})
    with pytest.raises(ringfeed.SampleError, match="line 2"):
        listed(ringfeed.open(path))
    loader = ringfeed.DataLoader(ringfeed.open(path), 3, num_workers=1, on_error="skip")
    assert flat(batch["n"] for batch in loader) == [0, 2]
    assert ["line 2" in str(report) for report in loader.skipped()] == [True] and loader.stats().skipped == 1


def test_what_cannot_be_opened_or_meant_is_named(rows):
    with pytest.raises(FileNotFoundError, match=r"absent\.npy"):
        ringfeed.open(rows.with_name("absent.npy"))
    with pytest.raises(ValueError, match="no option `colour`"):
        ringfeed.open(rows, colour=1)
    with pytest.raises(TypeError, match=r"ringfeed\.open"):
        ringfeed.DataLoader(str(rows))
    source = ringfeed.open(rows)
    for arguments, message in [
        ({"batch_size": 0}, "batch_size"),
        ({"num_workers": "many"}, "num_workers"),
        ({"seed": -1}, "seed"),
        ({"rank": 1}, "together"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"world_size": "auto", "shuffle": True}, "needs a `seed`"),
        ({"on_error": "ignore"}, "'fail', 'skip'"),
        ({"sharding": "single"}, "sharding"),
        ({"max_skipped": -1}, "max_skipped"),
        ({"sampler": [100]}, "index 100"),
        ({"sampler": data.DistributedSampler(source, 2, 0), "seed": 1, "rank": 0, "world_size": 2}, "already divides"),
    ]:
        with pytest.raises(ringfeed.ArgumentError if message != "max_skipped" else ValueError, match=message):
            list(ringfeed.DataLoader(source, **arguments))


def augment(sample):
    noise = random.random(), np.random.rand(), torch.rand(()).item()
    return {"n": sample["n"], "noise": noise, "ragged": np.arange(sample["n"] % 3), "name": f"s{sample['n']}"}


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_python_transform_is_seeded_for_each_sample(mode):
    def run(workers):
        return list(
            ringfeed.DataLoader(ringfeed.transform(numbers(0, 30, mode), augment), 4, True, seed=1, num_workers=workers)
        )

    before, batches = random.getstate(), run(0)
    assert plain(run(3)) == plain(batches) and random.getstate() == before
    assert len(set(np.concatenate([batch["noise"] for batch in batches]).flat)) == 90
    for batch in batches:
        assert batch["name"] == [f"s{n}" for n in batch["n"]]
        assert [len(row) for row in batch["ragged"]] == (batch["n"] % 3).tolist()


def test_a_transform_may_give_a_tuple_or_one_value():
    pairs = ringfeed.transform(numbers(0, 2), lambda sample: (torch.full((2,), sample["n"]), 1.5))
    ((first, second),) = ringfeed.torch.DataLoader(pairs, 2, num_workers=1)
    assert plain([first, second]) == plain([torch.tensor([[0, 0], [1, 1]]), torch.tensor([1.5, 1.5]).double()])
    assert flat(ringfeed.DataLoader(ringfeed.transform(pairs, lambda pair: pair[0].sum()), 2)) == [0, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_transforms_exception_keeps_its_type_or_is_skipped(workers):
    source = ringfeed.transform(numbers(-2, 3), lambda sample: {"n": 4 // int(sample["n"])})
    with pytest.raises(ZeroDivisionError):
        list(ringfeed.DataLoader(source, num_workers=workers))
    assert flat(batch["n"] for batch in ringfeed.DataLoader(source, 5, num_workers=workers, on_error="skip")) == [
        -2,
        -4,
        4,
        2,
    ]
    with pytest.raises(ringfeed.ArgumentError, match=r"as float64, which does not fit the int64 .* fields="):
        late = ringfeed.transform(numbers(0, 99, "iterable"), lambda sample: 0.5 if sample["n"] == 50 else 0)
        list(ringfeed.DataLoader(late, num_workers=workers))


def test_arrays_in_memory_are_read_where_they_lie():
    arrays = {"a": ROWS[::-1, ::2], "b": np.arange(100, dtype=">i2"), "s": np.array([f"é{i}" for i in range(100)])}
    source = pickle.loads(pickle.dumps(ringfeed.from_arrays(arrays)))
    (batch,) = ringfeed.DataLoader(source, 100, num_workers=1)
    assert {name: list(np.asarray(column).tolist()) for name, column in batch.items()} == {
        n: a.tolist() for n, a in arrays.items()
    }
    assert (len(source), source[-1]["s"], source.fields[0]) == (100, "é99", ringfeed.Field("a", "float64", (2,)))
    with pytest.raises(IndexError):
        source[100]
    with pytest.raises(ValueError, match="one number of rows"):
        ringfeed.from_arrays(ROWS, ROWS[1:])


def test_sources_combine():
    assert listed(ringfeed.concat([numbers(0, 5), numbers(5, 9)])) == list(range(9))
    assert listed(ringfeed.subset(numbers(0, 9), [7, 1, 1])) == [7, 1, 1]
    for cut in slice(2, None, 3), slice(-4, None), slice(None, None, -2), slice(5, 50), slice(20, 30):
        assert listed(ringfeed.subset(numbers(0, 9), cut)) == list(range(9))[cut]
    assert [(one["a"], one["n"]) for one in ringfeed.zip(numbers(5, 7), a=numbers(0, 2))] == [(0, 5), (1, 6)]

    train, valid = (listed(share) for share in ringfeed.split(numbers(0, 100), [0.9, 0.1], seed=3))
    assert (len(valid), sorted(train + valid)) == (10, list(range(100)))

    mixed = pickle.loads(
        pickle.dumps(ringfeed.mix([numbers(0, 900), numbers(1000, 1900)], [3, 1], until="first", label="from"))
    )
    (batch,) = take(ringfeed.DataLoader(mixed, 400, shards=1), 1)
    assert (batch["from"] == (batch["n"] >= 1000)).all() and batch["from"].sum() == pytest.approx(100, abs=25)


def test_a_folder_of_pictures_comes_as_tensors_with_its_classes(tmp_path):
    for level, name in enumerate(["cat", "dog"]):
        (tmp_path / name).mkdir()
        Image.new("RGB", (40, 30), (255 * level, 0, 0)).save(tmp_path / name / "a.png")
    source = ringfeed.open(tmp_path, crop="random_resized", size=8, flip=True, mean=[0.5] * 3, std=np.full(3, 0.5))
    (batch,) = ringfeed.torch.DataLoader(source, 2, num_workers=1)
    assert (source.classes, batch["label"].tolist(), batch["image"].shape) == (["cat", "dog"], [0, 1], (2, 3, 8, 8))
    assert batch["image"][:, 0].mean((1, 2)).tolist() == pytest.approx([-1, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "seed": 1, "shuffle": True, "max_skipped": 1},
        {"num_workers": 1, "sampler": [3, 2, 1, 0]},
        {"collate_fn": lambda samples: {"label": torch.tensor([sample["label"] for sample in samples])}},
    ],
)
def test_a_torch_subset_of_pictures_skips_the_bad_ones(options, tmp_path):
    for name in "abcdef":
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 3)).save(tmp_path / name / "1.png")
    (tmp_path / "c/1.png").write_bytes(b"")
    part = data.Subset(data.Subset(ringfeed.open(tmp_path, size=2), range(1, 6)), [4, 1, 0, 2])

    loader = ringfeed.torch.DataLoader(part, 4, on_error="skip", **options)
    assert [sorted(batch["label"].tolist()) for batch in loader] == [[1, 3, 5]]
    (report,) = loader.skipped()
    assert "c/1.png" in str(report)


def test_likely_slips_are_refused_with_the_way_out(tmp_path):
    with pytest.raises(ringfeed.ArgumentError, match=r"such as \[0.9, 0.1\], not 0.8"):
        ringfeed.split(ringfeed.from_arrays(np.arange(4)), 0.8)
    with pytest.raises(TypeError, match=r"to source\.augment\(\), and a function .* to source\.transform\(\)"):
        ringfeed.open(tmp_path, transform=abs)
    (tmp_path / "a.npy").symlink_to("nowhere")
    with pytest.raises(ringfeed.MissingFileError, match=r"a\.npy: .* a link that leads nowhere"):
        ringfeed.open(tmp_path)


def test_classes_follow_their_field(tmp_path):
    for name in "cat", "dog":
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 3)).save(tmp_path / name / "a.png")
    source = ringfeed.open(tmp_path)
    assert [field.classes for field in source.fields] == [None, ("cat", "dog")]
    kept = [
        *ringfeed.split(source, [0.5, 0.5]),
        ringfeed.subset(source, [1]),
        ringfeed.concat([source, source]),
        ringfeed.zip(numbers(0, 2), picture=source),
        ringfeed.transform(source, lambda sample: (sample["image"], sample["label"])),
        ringfeed.transform(source, lambda sample: {"label": torch.tensor(sample["label"])}),
        pickle.loads(pickle.dumps(ringfeed.transform(source, dict))),
    ]
    assert [each.classes for each in kept] == [["cat", "dog"]] * len(kept)
    for change in lambda sample: {"even": sample["label"] % 2}, lambda sample: {"label": sample["label"] / 2}:
        assert ringfeed.transform(source, change).classes is None


@pytest.mark.parametrize("transformed", [False, True])
def test_the_batches_of_a_mix_do_not_depend_on_the_workers(transformed):
    source = ringfeed.mix([numbers(0, 60), numbers(1000, 1040)])
    source = ringfeed.transform(source, dict) if transformed else source
    first, *others = (plain(list(ringfeed.DataLoader(source, 7, True, seed=1, num_workers=n))) for n in (0, 2, "auto"))
    assert others == [first, first]


def test_indexing_is_seeded_from_random_and_holds_few_descriptors(tmp_path):
    (tmp_path / "cat").mkdir()
    Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).save(tmp_path / "cat" / "a.png")
    source = ringfeed.open(tmp_path, crop="random_resized", size=4)

    def crops():
        random.seed(1)
        return [source[0]["image"].tobytes() for _ in range(8)]

    assert crops() == crops() and len(set(crops())) > 1
    before, many = descriptors(), [numbers(n, n + 1) for n in range(50)]
    assert [each[0]["n"] for each in many] == list(range(50))
    assert descriptors() <= before + 8
    del many
    assert descriptors() <= before


def test_a_source_is_indexed_from_threads_and_from_workers():
    source = numbers(0, 400)
    with ThreadPoolExecutor(4) as pool:
        assert [sample["n"] for sample in pool.map(source.__getitem__, range(400))] == list(range(400))
    within = data.ConcatDataset([source])  # whose workers inherit what indexing has opened
    assert flat(batch["n"] for batch in ringfeed.DataLoader(within, 8, num_workers=2)) == list(range(400))
    assert source[7]["n"] == 7 and source.__getitems__([]) == []


@pytest.mark.parametrize(
    "arguments, shared, depth",
    [
        ({}, False, None),
        ({}, True, 4),
        ({"prefetch_factor": 2}, False, 4),
        ({"generator": torch.Generator()}, False, 4),
    ],
)
def test_torchs_depth_is_kept_wherever_it_could_show(arguments, shared, depth):
    rows = data.TensorDataset(torch.arange(500).share_memory_() if shared else torch.arange(500))
    loader = ringfeed.torch.DataLoader(rows, 2, True, num_workers=2, **arguments)
    assert len(list(loader)) == 250
    assert loader.stats().prefetch == depth if depth else loader.stats().prefetch > 4


def test_what_a_stream_cannot_do_names_map_mode_which_can(tmp_path):
    from ringfeed.torch import DataLoader

    (tmp_path / "a.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(20)))
    stream, indexed = (ringfeed.open(tmp_path / "a.csv", mode=mode).split([0.5, 0.5])[0] for mode in [None, "map"])
    for loader in [ringfeed.DataLoader, DataLoader]:
        with pytest.raises(TypeError, match='mode="map"'):
            len(loader(stream, 2))
        with pytest.raises(ValueError, match='mode="map"'):
            loader(stream, 2, sampler=[0, 1])
        assert (len(loader(indexed, 2)), len(loader(indexed, 2, sampler=[0, 1]))) == (5, 1)
