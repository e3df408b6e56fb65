"""A Hugging Face Dataset as a source."""

import pickle

import datasets
import numpy as np
import pyarrow
import pytest

import ringfeed
from ringfeed import ArgumentError, DataLoader

datasets.disable_progress_bars()


def table(count=50, letter="a"):
    return datasets.Dataset.from_dict({"n": range(count), "text": [letter * n for n in range(count)]})


def test_the_samples_are_those_that_indexing_gives():
    whole = table()
    for dataset in [
        whole,
        whole.select(range(10, 20)),
        whole.select([5, 5, 1]),
        whole.shuffle(seed=1).filter(lambda row: row["n"] % 3).rename_column("n", "m"),
        whole.filter(lambda row: False),
        datasets.concatenate_datasets([whole.shuffle(seed=2), whole.select([3])]),
        whole.with_format(None, columns=["text"]),
        whole.with_format("numpy", columns=["n"], output_all_columns=True),
    ]:
        assert list(ringfeed.from_arrow(dataset)) == list(dataset)


def test_every_stage_and_combination_takes_one():
    dataset = table(6).select([4, 2])
    for source in [
        ringfeed.filter(dataset, [("n", ">", 0)]),
        ringfeed.transform(dataset, dict),
        ringfeed.flat_map(dataset, lambda sample: [sample]),
        ringfeed.select(dataset, "n"),
        ringfeed.subset(dataset, [0, 1]),
        ringfeed.from_arrow(dataset, fields=["n"]),
        ringfeed.split(dataset, [1.0])[0],
        ringfeed.mask_nulls(dataset, "n"),
        ringfeed.zip(dataset),
        ringfeed.concat([dataset]),
        ringfeed.mix([dataset]),
    ]:
        assert sorted(sample["n"] for sample in source) == [2, 4]


def test_its_files_are_neither_copied_nor_pickled(tmp_path):
    table(2000).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path).shuffle(seed=0)
    before = pyarrow.total_allocated_bytes()
    source = ringfeed.from_arrow(dataset)
    pickled = pickle.dumps(source)
    assert pyarrow.total_allocated_bytes() - before + len(pickled) < dataset.data.nbytes / 20
    assert pickle.loads(pickled)[7] == dataset[7]


def test_a_state_resumes_only_on_the_same_data():
    def loader(dataset):
        return DataLoader(ringfeed.mix([dataset]), 8, seed=0)

    first, again = loader(table().shuffle(seed=0)), loader(table().shuffle(seed=0))
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    again.load_state_dict(state)
    assert next(iter(again))["text"] == next(batches)["text"]
    for other in table(letter="b").shuffle(seed=0), table().shuffle(seed=1):
        with pytest.raises(ringfeed.StateError):
            resumed = loader(other)
            resumed.load_state_dict(state)
            next(iter(resumed))


def test_numbers_have_the_types_that_its_format_gives():
    columns = {"x": [0.1, 0.2], "ids": pyarrow.array([[1], [2, 3]], pyarrow.list_(pyarrow.int32()))}
    dataset = datasets.Dataset.from_dict(columns).with_format("numpy")
    for name, value in ringfeed.from_arrow(dataset)[1].items():
        assert value.dtype == dataset[:][name][1].dtype and np.array_equal(value, dataset[:][name][1])


def test_one_whose_values_are_not_those_stored_is_refused():
    images = datasets.Dataset.from_dict({"image": [{"bytes": b"x", "path": None}]})
    lists = datasets.Dataset.from_dict({"image": [[{"bytes": b"x", "path": None}]]})
    for dataset, text in [
        (table().with_transform(dict), "has a transform"),
        (table().with_format("numpy", dtype="int8"), "has the format 'numpy'"),
        (lists.cast_column("image", datasets.Sequence(datasets.Image())), "decodes `image`"),
    ]:
        with pytest.raises(ArgumentError, match=text):
            ringfeed.from_arrow(dataset)
    assert ringfeed.from_arrow(images.cast_column("image", datasets.Image(decode=False)))[0]["image.bytes"] == b"x"
    with pytest.raises(TypeError, match=r"IterableDataset .* ringfeed\.open"):
        ringfeed.from_arrow(table().to_iterable_dataset())
