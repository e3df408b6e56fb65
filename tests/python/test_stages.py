"""filter, flat_map, select, pad and batched transforms, alone and on top of each other."""

import collections
import functools
import inspect
import json

import numpy as np
import pytest
from support import plain, run_script, take

import ringfeed
from ringfeed import ArgumentError, DataLoader, Field

WORKERS = pytest.mark.parametrize("workers", [0, 2])


def numbers(count, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(count)}, mode=mode)


def column(batches, name="n"):
    return [value for batch in batches for value in batch[name].tolist()]


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return ringfeed.open(path)


def note(path, what):
    with open(path, "a") as log:
        print(what, file=log)


def test_a_stage_is_one_function_under_two_names():
    for name in "filter", "flat_map", "mask_nulls", "pad", "select", "split", "subset", "transform":
        method = getattr(numbers(1), name)
        assert method.__func__ is getattr(ringfeed, name) and method.__doc__
        assert "source" not in inspect.signature(method).parameters


@WORKERS
@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_stages_on_top_of_each_other_keep_the_order_and_fill_the_batches(mode, workers):
    source = numbers(1000, mode).filter(lambda sample: sample["n"] % 3 > 0)
    source = source.flat_map(lambda sample: [sample] * (sample["n"] % 4)).select(value="n")
    source = source.transform(lambda batch: {"value": batch["value"] * 10}, batched=True)
    batches = list(DataLoader(source.filter([("value", "not in", {10, 20})]), 32, num_workers=workers))
    assert column(batches, "value") == [10 * n for n in range(3, 1000) if n % 3 for _ in range(n % 4)]
    assert {len(batch["value"]) for batch in batches[:-1]} == {32}


def test_spawned_workers_give_the_same_batches_and_run_no_trial(tmp_path):
    script = """
        import numpy, ringfeed
        def odd(sample, rng):
            return sample["n"] % 2 and rng.random() < 0.9
        def spell(sample):
            yield {"word": {"ids": [sample["n"]] * 2, "parts": [numpy.ones(1)] * 2}}
        def double(batch):
            return {"ids": 2 * batch["ids"]}
        if __name__ == "__main__":
            source = ringfeed.from_arrays({"n": numpy.arange(60)}).filter(odd).flat_map(spell).select(ids="word.ids")
            source = source.pad(multiple=4).transform(double, batched=True)
            for method in "fork", "spawn":
                loader = ringfeed.DataLoader(source, 8, seed=0, num_workers=1, multiprocessing_context=method)
                print([batch["ids"].tolist() for batch in loader])
    """
    forked, spawned = run_script(tmp_path, script).splitlines()
    assert forked == spawned and "[6, 6, 0, 0]" in forked


def test_conditions_take_the_values_that_json_lacks():
    source = ringfeed.from_arrays({"x": np.array([np.inf, 1.0, 2.0]), "b": np.array([b"\xff", b"a", b"b"])})
    for conditions, kept in [
        ([("x", "<", np.inf)], [1.0, 2.0]),
        ([("b", "==", b"\xff")], [np.inf]),
        ([[("x", "in", np.array([2.0]))], [("x", "=", np.float32(1))]], [1.0, 2.0]),
    ]:
        assert [sample["x"] for sample in source.filter(conditions)] == kept


def test_a_mistake_is_an_error_when_the_pipeline_is_built_and_names_the_stage():
    for stage, argument in [
        ("filter", [("m", ">", 1)]),
        ("filter", "n > 1"),
        ("filter", [("n", "=", object())]),
        ("select", "m"),
        ("select", ["n"]),
        ("pad", {"n": 0}),
        ("transform", "n"),
        ("flat_map", None),
    ]:
        with pytest.raises((TypeError, ArgumentError), match=f"^{stage}: "):
            getattr(numbers(4), stage)(argument)


@pytest.mark.parametrize("result", [None, np.array([True]), "no", 0.5])
def test_a_filter_that_gives_no_truth_value_is_an_error_that_cannot_be_skipped(result):
    source = numbers(8).filter(lambda sample: True if sample["n"] < 5 else result)
    with pytest.raises(ArgumentError, match=r"the filter gave .* True or False"):
        list(DataLoader(source, 2, on_error="skip"))


def test_none_never_drops_a_sample():
    with pytest.raises(ArgumentError, match=r"gave None .* filter\(\)"):
        numbers(8).transform(lambda sample: sample if sample["n"] % 2 else None)
    late = numbers(80, "iterable").transform(lambda sample: None if sample["n"] == 70 else sample)
    with pytest.raises(ArgumentError, match=r"gave None .* filter\(\)"):
        list(DataLoader(late, 8, on_error="skip"))
    for result in None, {"n": 1}:
        with pytest.raises(ArgumentError, match="must yield samples"):
            numbers(8).flat_map(lambda sample, result=result: result)


def failing(sample):
    if np.any(sample["n"] == 77):
        raise KeyError("bad")
    return sample


def half_failing(sample):
    yield sample
    failing(sample)


@WORKERS
def test_an_exception_reaches_the_loop_or_makes_one_bad_sample(workers):
    base = numbers(100, "iterable")
    for source in (
        base.filter(lambda s: bool(failing(s))),
        base.flat_map(half_failing),
        base.transform(failing, batched=True),
    ):
        with pytest.raises(KeyError, match="bad"):
            list(DataLoader(source, 10, num_workers=workers))
        loader = DataLoader(source, 10, num_workers=workers, on_error="skip")
        assert column(loader) == [n for n in range(100) if n != 77]
        assert loader.stats().skipped == 1


@pytest.mark.parametrize("owns_a_generator", [False, True])
def test_a_flat_map_may_yield_one_object_again_and_again(owns_a_generator):
    def count_up(sample, own=np.random.default_rng(0) if owns_a_generator else None):  # noqa: B008
        for sample["k"] in range(3):
            yield sample

    assert column(DataLoader(numbers(4).flat_map(count_up), 5), "k") == [0, 1, 2] * 4


def test_a_batched_function_sees_what_the_loader_would_give_and_may_give_it_back(tmp_path):
    records = [
        {
            "ids": [7] * (n % 5),
            "text": "é" * n,
            "x": None if n == 3 else n / 2,
            "k": n if n % 9 else None,
            "j": [{}] * n,
        }
        for n in range(40)
    ]
    for source in (unpadded := jsonl(tmp_path / "a.jsonl", records)), unpadded.pad(-1, side="left", multiple=3):
        expected, seen = list(DataLoader(source, 16)), []
        given_back = list(DataLoader(source.transform(lambda b, seen=seen: seen.append(b) or b, batched=True), 16))
        assert repr(plain(seen)) == repr(plain(given_back)) == repr(plain(expected))


def test_batched_columns_may_be_arrays_or_lists_of_other_types():
    def work(batch):
        (n,) = batch
        return n.astype("f4")[:, None] * np.ones(2, "f4"), n.astype(str), [[1] * k for k in n], n[::-1]

    (batch,) = DataLoader(ringfeed.from_arrays(np.arange(3)).transform(work, batched=True), 3)
    rows = [np.ones(k, np.int64) for k in range(3)]
    assert plain(batch) == plain([np.array([[0, 0], [1, 1], [2, 2]], "f4"), ["0", "1", "2"], rows, np.array([2, 1, 0])])


@pytest.mark.parametrize("work", [lambda n: n[::2], lambda n: n.sum(), lambda n: [*n, 0]])
def test_a_batched_function_cannot_change_the_count(work):
    for fields in None, [Field("n", "int64")]:
        with pytest.raises(ArgumentError, match=r"was given \d+ rows, .* `n`.* flat_map\(\)"):
            source = numbers(40).transform(lambda batch: {"n": work(batch["n"])}, batched=True, fields=fields)
            list(DataLoader(source, 8, on_error="skip"))


def late_length(sample):
    return {"ids": np.full(3 if sample["n"] == 70 else 2, 5)}


@pytest.mark.parametrize(
    "between",
    [
        lambda source: source.transform(late_length),
        lambda source: source.flat_map(lambda sample: [late_length(sample)]).filter(lambda sample: True),
        lambda source: source.transform(late_length).select(old="ids").transform(lambda s: {"ids": s["old"]}),
        lambda source: ringfeed.zip(ids=source.transform(late_length).select(old="ids")),
        lambda source: ringfeed.concat([ringfeed.mix([source.transform(late_length).select("ids")], label="from")]),
    ],
)
def test_what_is_padded_varies_whatever_the_trial_saw(between):

    (batch,) = DataLoader(between(numbers(72, "iterable")).pad({"ids": -1}), 72)
    assert sorted(batch["ids"].tolist()) == [[5, 5, -1]] * 71 + [[5, 5, 5]]


def test_padding_outlasts_later_functions_and_samples_do_not_show_it():
    padded = numbers(3).transform(lambda s: {"ids": np.arange(1, s["n"] + 3)}).pad(-100, side="left", multiple=2)
    assert [sample["ids"].tolist() for sample in padded] == [[1, 2], [1, 2, 3], [1, 2, 3, 4]]
    (batch,) = DataLoader(padded.transform(lambda sample: {"ids": sample["ids"][1:]}), 3)
    assert batch["ids"].tolist() == [[-100, -100, -100, 2], [-100, -100, 2, 3], [-100, 2, 3, 4]]


def test_a_batched_function_may_follow_a_width_that_its_trial_saw_only_one_of():
    source = numbers(80, "iterable").transform(lambda s: {"ids": [1] * (9 if s["n"] == 70 else 2)}).pad(multiple=8)
    shifted = source.transform(lambda batch: {"inputs": batch["ids"][:, :-1]}, batched=True)
    assert [batch["inputs"].shape for batch in DataLoader(shifted, 40)] == [(40, 7), (40, 15)]


def test_a_batched_function_may_pad_to_the_longest_as_a_tokenizer_does():
    def padded(batch):
        lengths = batch["n"] % 8 + 1  # every large batch has an 8
        return {"mask": np.arange(lengths.max()) < lengths[:, None]}

    batches = DataLoader(numbers(64, "iterable").transform(padded, batched=True), 4, shards=1)
    assert [batch["mask"].shape for batch in batches] == [(4, 4), (4, 8)] * 8


def test_nulls_follow_a_field_through_stages_unless_a_filter_removes_them(tmp_path):
    source = jsonl(tmp_path / "a.jsonl", [{"n": n, "k": None if n == 500 else n} for n in range(600)])
    renamed = source.select("n", label="k")
    assert column(DataLoader(renamed.filter(lambda s: s["n"] >= 499), 200), "label")[:3] == [499, None, 501]
    made = numbers(8).transform(lambda sample: {"label": sample["n"] or None})
    for given in renamed, made:
        for keep in [("label", ">=", 0)], lambda sample: sample["label"] is not None:
            assert {type(batch["label"]) for batch in DataLoader(given.filter(keep), 200)} == {np.ndarray}


def test_each_function_of_a_long_pipeline_is_tried_once(tmp_path):
    def step(number, sample):
        note(tmp_path / "log", number)
        return {"n": sample["n"] + 1}

    source = numbers(1000)
    for number in range(6):
        source = source.transform(functools.partial(step, number)).select("n")
    assert collections.Counter((tmp_path / "log").read_text().split()) == dict.fromkeys("012345", 32)
    assert source[5] == {"n": 11}


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_trial_after_a_selective_filter_reads_no_more_than_it_needs(mode):
    rows = np.lib.stride_tricks.as_strided(np.arange(1), (10**12,), (0,))  # there would be no end to reading these
    kept = ringfeed.concat([numbers(9000, mode), ringfeed.from_arrays({"n": rows}, mode=mode)])
    kept = kept.filter([("n", "in", [1000, 2000, 3000, 4000, 5000])])
    source = kept.transform(lambda sample: {"ids": [1] * (sample["n"] // 1000)})
    assert source.fields[0].shape == (-1,)


def test_a_trial_goes_on_until_it_finds_a_result():
    rare = numbers(100_000).flat_map(lambda sample: [{"x": 0.5}] * int(sample["n"] == 99_000))
    last = numbers(100_000, "iterable").filter([("n", "=", 99_000)]).transform(lambda sample: {"x": 0.5})
    assert list(rare) == list(last) == [{"x": 0.5}]
    with pytest.raises(ArgumentError, match="no sample to try"):
        numbers(100).filter([("n", "<", 0)]).transform(dict)


def test_a_trial_follows_a_source_that_makes_its_own_batches(tmp_path):
    jsonl(tmp_path / "a.jsonl", [{"tokens": [1] * (1 + n % 4)} for n in range(40)])
    source = ringfeed.open(tmp_path / "a.jsonl", max_tokens=8).select("tokens")
    sums = source.transform(lambda batch: {"n": batch["tokens"].sum(axis=1)}, batched=True)
    assert sorted(column(DataLoader(sums, 8))) == sorted([1, 2, 3, 4] * 10)


def test_stages_follow_an_endless_mix():
    endless = ringfeed.mix([numbers(3), numbers(5)], until="forever")
    source = endless.filter(lambda sample: sample["n"] == 4).flat_map(lambda sample: [sample] * 2)
    assert column(take(DataLoader(source.transform(dict, batched=True), 10), 5)) == [4] * 50


def test_ctrl_c_ends_a_filter_that_finds_nothing_and_the_place_stays_good(tmp_path):
    script = """
        import os, signal, threading, numpy, ringfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        first, none = (ringfeed.from_arrays({"n": each}) for each in (numpy.arange(1, 13), numpy.zeros(10**6, int)))
        source = ringfeed.concat([first, *[none] * 10_000]).filter([("n", ">", 0)])
        loader, resumed = ringfeed.DataLoader(source, 8), ringfeed.DataLoader(source, 4)
        batches = iter(loader)
        next(batches)
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        except KeyboardInterrupt:
            resumed.load_state_dict(loader.state_dict())
            print(next(iter(resumed))["n"].tolist())
    """
    assert run_script(tmp_path, script) == "[9, 10, 11, 12]\n"


def test_a_batched_transform_beneath_a_concatenation_gets_all_of_its_rows_of_the_batch():
    def counted(first):
        numbers = ringfeed.from_arrays({"n": np.arange(first, first + 100)})
        return numbers.transform(
            lambda batch: batch | {"rows": np.full(len(batch["n"]), len(batch["n"]))}, batched=True
        )

    batches = list(ringfeed.DataLoader(ringfeed.concat([counted(0), counted(100)]), 16, shuffle=True, seed=0))
    assert sorted(np.concatenate([batch["n"] for batch in batches])) == list(range(200))
    for batch in batches:
        member = batch["n"] // 100
        assert np.array_equal(batch["rows"], np.bincount(member)[member])
