"""Dicts, lists and tuples within a function's result."""

import numpy as np
import pytest
import torch
from support import plain

import ringfeed
import ringfeed.torch
from ringfeed import ArgumentError, DataLoader, Field


def numbers(count, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(count)}, mode=mode)


def example(sample):
    n = int(sample["n"])
    return {
        "image": np.full((2, 2), n, "u1"),
        "target": {"boxes": np.ones((n, 4), "f4"), "label": np.int64(n), "pair": (np.ones(1), "a")},
        "crops": [np.full(3, n), np.full(2, -n)],
        "words": ["w"] * n,
        "messages": [{"role": "user", "content": str(n)}] * 2,
        "objects": [{"mask": np.ones(k + 1, bool), "name": b"x"} for k in range(n)],
    }


EXAMPLES = [example({"n": n}) for n in range(4)]


def collated(convert):
    def stacked(get):
        return convert(np.stack([get(each) for each in EXAMPLES]))

    return {
        "image": stacked(lambda each: each["image"]),
        "target": {
            "boxes": [convert(each["target"]["boxes"]) for each in EXAMPLES],
            "label": convert(np.arange(4)),
            "pair": (convert(np.ones((4, 1))), ["a"] * 4),
        },
        "crops": [stacked(lambda each: each["crops"][0]), stacked(lambda each: each["crops"][1])],
        "words": [each["words"] for each in EXAMPLES],
        "messages": [each["messages"] for each in EXAMPLES],
        "objects": [[one | {"mask": convert(one["mask"])} for one in each["objects"]] for each in EXAMPLES],
    }


@pytest.fixture(scope="module")
def source():
    return numbers(4).transform(example)


def test_a_batch_has_the_structure_of_the_samples(source):
    assert plain(list(DataLoader(source, 4, num_workers=1))) == plain([collated(np.asarray)])
    assert plain(list(ringfeed.torch.DataLoader(source, 4))) == plain([collated(torch.from_numpy)])
    assert plain(list(source)) == plain(EXAMPLES)


def test_later_functions_get_the_structure_and_may_hand_it_on(source):
    def is_intact(sample):
        return plain(sample) == plain(EXAMPLES[sample["target"]["label"]])

    later = source.filter(is_intact).flat_map(lambda sample: [sample]).transform(dict).transform(dict, batched=True)
    assert plain(list(DataLoader(ringfeed.concat([later]), 4))) == plain([collated(np.asarray)])


def test_built_in_stages_take_dotted_names(source):
    chosen = source.filter([("target.label", "in", [1, 2])]).pad({"target.boxes": -1})
    chosen = chosen.select("target.boxes", "crops.1", label="target.label", things="objects", views="crops")
    (batch,) = DataLoader(chosen, 2)
    assert list(batch) == ["target", "crops", "label", "things", "views"]
    assert batch["target"]["boxes"][:, :, 0].tolist() == [[1, -1], [1, 1]]
    assert batch["target"]["boxes_shape"].tolist() == [[1, 4], [2, 4]]
    assert plain(batch["crops"]) == plain(batch["views"][1:]) == plain([np.array([[-1, -1], [-2, -2]])])
    assert plain(batch["things"]) == plain([each["objects"] for each in EXAMPLES[1:3]])


def test_a_list_or_a_tuple_may_be_the_whole_result():
    crops = numbers(2).transform(lambda sample: [torch.ones(2), torch.zeros(2)])
    assert plain(list(DataLoader(crops, 2))) == plain([[np.ones((2, 2), "f4"), np.zeros((2, 2), "f4")]])
    pair = numbers(2).transform(lambda sample: ("a", {"n": sample["n"]}))
    assert pair[1] == ("a", {"n": 1})
    assert plain(list(DataLoader(pair, 2))) == plain([[["a", "a"], {"n": np.arange(2)}]])
    assert list(numbers(2).transform(lambda sample: ["a"] * sample["n"])) == [[], ["a"]]


def test_a_key_with_a_dot_is_not_nested():
    assert numbers(1).transform(lambda sample: {"seg.png": b"a"}).select("seg.png")[0] == {"seg.png": b"a"}


def test_parts_that_differ_in_the_trial_come_whole():
    values = [{"a": 1}, {"b": [1, "x"]}, None, {}, "text"]
    source = numbers(5).transform(lambda sample: {"meta": values[sample["n"]]})
    assert next(iter(DataLoader(source, 5))) == {"meta": values}


def test_json_that_is_handed_on_may_have_any_keys():
    def meta(sample):
        return {"meta": {"a" if sample["n"] < 70 else "b": 1}}

    source = numbers(80, "iterable").transform(meta, fields=[Field("meta", "text", json=True)]).transform(dict)
    assert list(source)[-1] == {"meta": {"b": 1}}


@pytest.mark.parametrize("late", [{"b": 1}, [1], None])
def test_a_later_change_of_structure_is_never_skipped(late):
    source = numbers(80, "iterable").transform(lambda sample: {"target": late if sample["n"] == 70 else {"a": 1}})
    with pytest.raises(ArgumentError, match=r"for `target`, .* \['a'\] .* fields="):
        list(DataLoader(source, 8, on_error="skip"))


def test_a_structure_can_be_declared():
    def work(sample):
        return {"target": {"n": sample["n"]}, "crops": [1, 2]}

    number = Field("", "int8")
    declared = numbers(2).transform(work, fields={"target": {"n": number}, "crops": [number, number]})
    assert declared[1] == {"target": {"n": 1}, "crops": [1, 2]}
    dotted = numbers(2).transform(work, fields=list(declared.fields))
    assert dotted[1] == {"target.n": 1, "crops.0": 1, "crops.1": 2}


def test_stored_bytes_are_never_unpickled(source):
    stored = ringfeed.from_arrays({"objects": np.array([b"not a pickle"])})
    with pytest.raises(ArgumentError, match="`objects` holds a function's lists or dicts in one source"):
        ringfeed.concat([source.select("objects"), stored])
