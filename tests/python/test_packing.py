"""pack_sequences, bucket and cu_seqlens, against NumPy. No token occurs twice, so each tells where it came from."""

import itertools
import json
import pickle

import numpy as np
import pytest
from support import take

import ringfeed
from ringfeed import DataLoader


def documents(count, longest, seed=0, shortest=0):
    lengths = np.random.default_rng(seed).integers(shortest, longest + 1, count)
    return np.split(np.arange(1, lengths.sum() + 1), np.cumsum(lengths)[:-1])


def jsonl(path, **columns):
    rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row, default=np.ndarray.tolist) + "\n" for row in rows))
    return path


def made_of(**columns):
    """A transform's results."""
    numbers = ringfeed.from_arrays({"n": np.arange(len(next(iter(columns.values()))))})
    return numbers.transform(lambda sample: {name: values[sample["n"]] for name, values in columns.items()})


def stacked(loader):
    batches = [{name: np.array(values) for name, values in batch.items()} for batch in loader]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def pieces(rows, name="tokens"):
    """The segments of each row, having checked `segments` and `positions`."""
    found = []
    for values, segments, positions in zip(rows[name], rows["segments"], rows["positions"], strict=True):
        lengths = np.bincount(segments)[1:]
        padding = [0] * (len(segments) - lengths.sum())
        assert lengths.all() and len(lengths)
        assert segments.tolist() == [*np.repeat(np.arange(1, len(lengths) + 1), lengths), *padding]
        assert positions.tolist() == [*itertools.chain(*map(range, lengths)), *padding]
        found += np.split(values, np.cumsum(lengths))[:-1]
    return [piece.tolist() for piece in found]


def cut_to(expected, length):
    return sorted(each[at : at + length].tolist() for each in expected for at in range(0, len(each), length))


def test_unshuffled_rows_are_the_documents_end_to_end_with_only_the_last_padded():
    expected = documents(60, 90)
    tokens = np.concatenate(expected)
    rows = stacked(DataLoader(made_of(tokens=expected).pack_sequences(64, pool_tokens=128, padding=-1), 5))

    assert rows["tokens"].ravel().tolist() == [*tokens, *[-1] * (-len(tokens) % 64)]
    starts = {*np.cumsum([len(each) for each in expected]), *range(64, len(tokens), 64)} - {0, len(tokens)}
    assert pieces(rows) == [piece.tolist() for piece in np.split(tokens, sorted(starts))]


@pytest.mark.parametrize("cut", ["anywhere", "long", "never"])
def test_each_token_comes_once_with_its_label_and_mask_for_any_workers(tmp_path, cut):
    expected = documents(3000, 32 if cut == "never" else 100)
    labels, masks = [-each - 1000 for each in expected], [each % 7 / 8 + 1 for each in expected]
    path = jsonl(tmp_path / "a.jsonl", text=["whole"] * 3000, tokens=expected, labels=labels, mask=masks)
    source = ringfeed.open(path).pack_sequences(32, cut=cut, pool_tokens=2048)
    rows = stacked(DataLoader(source, 64, shuffle=True, seed=1))
    tokens, real = rows["tokens"], rows["segments"] > 0

    assert list(rows) == ["tokens", "labels", "mask", "segments", "positions"]
    assert np.array_equal(np.sort(tokens[real]), np.concatenate(expected))
    assert np.array_equal(rows["labels"], np.where(real, -tokens - 1000, -100))
    assert np.array_equal(rows["mask"], np.where(real, tokens % 7 / 8 + 1, 0))
    assert not tokens[~real].any() and real.mean() > (0.99 if cut == "anywhere" else 0.9)
    assert abs(np.corrcoef(tokens[:, 0], np.arange(len(tokens)))[0, 1]) < 0.1
    if cut != "anywhere":
        assert sorted(pieces(rows)) == cut_to(expected, 32)
    assert np.array_equal(stacked(DataLoader(source, 64, shuffle=True, seed=1, num_workers=2))["tokens"], tokens)


def test_no_label_is_predicted_from_another_document_and_shifted_labels_stay():
    expected = [np.array([1, 2, 3]), np.array([4, 5]), np.array([6, 7])]

    def labels(of, **options):
        return stacked(DataLoader(made_of(tokens=expected, labels=of).pack_sequences(4, **options), 2))[
            "labels"
        ].tolist()

    assert labels(expected) == [[-100, 2, 3, -100], [-100, -100, 7, -100]]
    assert labels(expected, padding={"labels": -1}) == [[-1, 2, 3, -1], [-1, -1, 7, -1]]
    assert labels(expected, padding=9, mask_first=False) == [[1, 2, 3, 4], [5, 6, 7, -100]]
    assert labels([each + 1 for each in expected]) == [[2, 3, 4, 5], [6, 7, 8, -100]]


def test_fields_of_a_fixed_length_and_of_several_values_a_token_are_packed():
    tokens = np.arange(1, 16, dtype=np.uint16).reshape(5, 3)
    logits = np.stack([tokens, tokens * 2], axis=-1).astype(np.float16)
    source = ringfeed.from_arrays({"ids": tokens, "logits": logits, "n": np.arange(5)})
    rows = stacked(DataLoader(source.pack_sequences(8, field="ids", padding={"logits": -np.inf}), 2))

    assert rows["ids"].dtype == np.uint16 and rows["ids"].ravel().tolist() == [*range(1, 16), 0]
    assert rows["logits"].reshape(16, 2).tolist() == [*logits.reshape(15, 2).tolist(), [-np.inf] * 2]


def test_a_transform_may_give_lengths_that_its_trial_did_not_see():
    expected = [np.arange(4)] * 2000 + [np.arange(7), np.arange(1)]
    source = made_of(tokens=expected, mask=[each > 0 for each in expected])
    rows = stacked(DataLoader(source.pack_sequences(16, cut="never"), 64))

    assert sorted(pieces(rows)) == cut_to(expected, 16)
    assert np.array_equal(rows["mask"], rows["tokens"] > 0)
    assert sum(batch["tokens_length"].sum() for batch in DataLoader(source.bucket(64), 64)) == 8008


def test_a_filtered_and_transformed_mix_packs_each_kept_token_once(tmp_path):
    expected = documents(1200, 40)
    halves = [
        ringfeed.open(jsonl(tmp_path / f"{half}.jsonl", ids=expected[half::2], n=range(half, 1200, 2)))
        for half in (0, 1)
    ]
    mixed = ringfeed.mix([half.filter(lambda sample: sample["n"] % 3 > 0) for half in halves], until="all")
    source = mixed.transform(lambda sample: {"tokens": sample["ids"] * 2}).pack_sequences(50)
    rows = stacked(DataLoader(source, 16, shuffle=True, seed=2, num_workers=2))

    kept = np.concatenate([each for n, each in enumerate(expected) if n % 3])
    assert np.array_equal(np.sort(np.concatenate(pieces(rows))), kept * 2)


def test_a_split_of_packed_rows_shares_no_document(tmp_path):
    expected = documents(300, 40)
    source = pickle.loads(pickle.dumps(ringfeed.open(jsonl(tmp_path / "a.jsonl", tokens=expected)).pack_sequences(16)))
    parts = [set(stacked(DataLoader(part, 8))["tokens"].ravel()) - {0} for part in source.split([0.7, 0.3])]

    assert sorted([*parts[0], *parts[1]]) == np.concatenate(expected).tolist()
    assert all(set(each) <= parts[0] or set(each) <= parts[1] for each in expected)


@pytest.mark.parametrize(("stage", "options"), [("pack_sequences", {}), ("bucket", {"cut": "long"})])
def test_a_resume_at_any_step_gives_the_rest_of_an_unbroken_run(stage, options):
    source = getattr(made_of(tokens=documents(25, 30)), stage)(12, pool_tokens=24, **options)
    loader = DataLoader(source, 2, shuffle=True, seed=3)
    steps = [(batch["tokens"].tolist(), loader.state_dict()) for batch in loader]

    for step, (_, state) in enumerate(steps[:-1]):
        resumed = DataLoader(source, 2, shuffle=True, seed=3)
        resumed.load_state_dict(state)
        assert [batch["tokens"].tolist() for batch in resumed] == [tokens for tokens, _ in steps[step + 1 :]]


def test_shards_do_not_all_refill_their_pools_in_one_step():
    calls = []

    def tokenize(sample):
        calls.append(sample["n"])
        return {"tokens": np.zeros(2**16, np.int32)}  # so large that each is read alone

    source = ringfeed.from_arrays({"n": np.arange(10**6)}).transform(tokenize).pack_sequences(2**16, pool_tokens=2**19)
    totals = [len(calls) for _ in itertools.islice(DataLoader(source, 24, shuffle=True, seed=0, shards=24), 24)]
    assert 0 < max(np.diff(totals)) < 24 * 8 / 2


def test_the_first_batch_and_a_resume_work_on_few_documents():
    calls = []

    def tokenize(sample):
        calls.append(sample["n"])
        return {"tokens": np.zeros(100, np.int32)}

    source = ringfeed.from_arrays({"n": np.arange(10**6)}).transform(tokenize).pack_sequences(128)
    first, second = (DataLoader(source, 32, shuffle=True, seed=0) for _ in range(2))
    next(iter(first))
    assert 0 < len(calls) <= 24 * 512

    second.load_state_dict(first.state_dict())
    calls.clear()
    next(iter(second))
    assert 0 < len(calls) <= 24 * 512


@pytest.mark.parametrize(
    ("tokens", "labels", "cause"),
    [
        (None, [1], "`tokens` has no value"),
        ([3, 4], [3], "it has 2 tokens, but `labels` has 1 values"),
        ([3] * 5, [3] * 5, "it has 5 tokens, and `length` is 4; raise that, or set cut=long"),
    ],
)
def test_a_document_that_cannot_be_packed_is_a_bad_sample(tmp_path, tokens, labels, cause):
    path = jsonl(tmp_path / "a.jsonl", tokens=[[1, 2], tokens, [8, 9]], labels=[[0, 0], labels, [0, 0]])
    source = ringfeed.open(path).pack_sequences(4, cut="never")

    with pytest.raises(ringfeed.SampleError, match=f"pack_sequences.*{cause}"):
        list(DataLoader(source, 1))
    loader = DataLoader(source, 1, on_error="skip")
    assert sorted(pieces(stacked(loader))) == [[1, 2], [8, 9]]
    (report,) = loader.skipped()
    assert cause in str(report)


def test_an_endless_run_of_empty_documents_is_an_error():
    empty = ringfeed.from_arrays({"tokens": np.zeros((10**5, 0), np.int32)})

    assert list(DataLoader(empty.pack_sequences(8), 2)) == []
    with pytest.raises(ringfeed.SourceError, match=r'pack_sequences.*"tokens" is empty in a million documents'):
        next(iter(DataLoader(ringfeed.mix([empty], until="forever").pack_sequences(8), 2)))


IDS = np.ones((2, 3), np.int64)


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"text": np.array(["a", "b"])}, {}, "no field is a sequence of numbers; tokenize"),
        ({"text": np.array(["a", "b"])}, {"field": "text"}, '"text" is text, but must be a sequence'),
        ({"a": IDS, "b": IDS}, {}, r"several fields could give the length \(a, b\)"),
        ({"tokens": IDS}, {"field": "ids"}, 'there is no field "ids"'),
        ({"tokens": IDS, "vector": np.ones((2, 5))}, {}, r'"vector" is float64\[5\].*leave it out with `select`'),
        ({"tokens": IDS, "positions": IDS}, {}, 'gains the field "positions"'),
        ({"tokens": IDS, "labels": IDS.astype(np.uint16)}, {}, '"labels" is uint16, which cannot hold -100'),
        ({"tokens": IDS.astype(np.uint8)}, {"padding": 256}, "256"),
        ({"tokens": IDS}, {"padding": {"label": -100}}, '"label"'),
        ({"tokens": IDS, "n": np.arange(2)}, {"padding": {"n": 1}}, '"n"'),
        ({"tokens": IDS}, {"cut": "often"}, "`cut` must be"),
        ({"tokens": IDS}, {"pool_bytes": 100}, "give `pool_tokens`"),
    ],
)
def test_a_wrong_field_or_option_is_refused_when_the_stage_is_built(fields, options, cause):
    with pytest.raises(ringfeed.ArgumentError, match=f"^pack_sequences: .*{cause}"):
        ringfeed.from_arrays(fields).pack_sequences(8, **options)


@pytest.mark.parametrize("axis", [0, 1])
def test_buckets_of_audio_keep_the_budget_and_pad_each_field_with_its_value(axis):
    lengths = np.random.default_rng(0).integers(1, 400, 500)
    clips = [np.full((length, 2), n + 0.5, np.float32) * np.float32([1, -1]) for n, length in enumerate(lengths)]
    words = [np.full(n % 5, n) for n in range(500)]
    source = made_of(n=range(500), audio=[np.moveaxis(clip, 0, axis) for clip in clips], labels=words)
    seen, cells = [], 0

    for batch in DataLoader(source.bucket(2000, padding=np.nan), 100, shuffle=True, seed=0, num_workers=2):
        audio = np.moveaxis(batch["audio"], 1 + axis, 1)
        assert audio.shape[0] * audio.shape[1] <= 2000
        for n, clip, labels in zip(batch["n"], audio, batch["labels"], strict=True):
            assert np.array_equal(clip[: lengths[n]], clips[n]) and np.isnan(clip[lengths[n] :]).all()
            assert labels.tolist() == [*words[n], *[-100] * (len(labels) - n % 5)]
        seen += batch["n"].tolist()
        cells += audio.shape[0] * audio.shape[1]
    assert sorted(seen) == list(range(500))
    assert cells < 1.1 * lengths.sum()


def test_a_bucket_needs_to_be_told_which_of_several_varying_dimensions_counts():
    source = made_of(image=[np.ones((1 + n, 4 - n)) for n in range(4)])

    with pytest.raises(ringfeed.ArgumentError, match=r"^bucket: .*set `axis`"):
        source.bucket(4)
    with pytest.raises(ringfeed.ArgumentError, match="only a first dimension can be cut"):
        source.bucket(4, axis=1, cut="long")
    assert [batch["image"].shape for batch in DataLoader(source.bucket(4, axis=1), 9)] == [
        (2, 4, 2),
        (1, 2, 3),
        (1, 1, 4),
    ]


def test_a_bucket_counts_the_padding_to_a_multiple_and_keeps_the_value_that_pad_gave():
    source = made_of(tokens=[np.ones(3, int)] * 4).pad(7, side="left", multiple=4).bucket(12)

    assert [batch["tokens"].tolist() for batch in DataLoader(source, 9)] == [[[7, 1, 1, 1]] * 3, [[7, 1, 1, 1]]]


@pytest.mark.parametrize("how", ["stage", "stream", "map", "manifest"])
def test_batches_under_a_budget_mix_sorted_data(tmp_path, how):
    count = 40_000
    path = jsonl(tmp_path / "a.jsonl", n=range(count), tokens=[[1] * (10 + n % 7) for n in range(count)])
    budget = {"max_tokens": 1024, "pool_tokens": 32768}
    if how == "stage":
        source = ringfeed.open(path).bucket(**budget)
    elif how == "map":
        ringfeed.pack(ringfeed.open(path), tmp_path / "pack")
        source = ringfeed.open(tmp_path / "pack", **budget)
    else:
        source = ringfeed.open(path, **budget)
    if how == "manifest":
        ringfeed.snapshot(path, target=tmp_path / "manifest.json", **budget)
        source = ringfeed.open(tmp_path / "manifest.json")
    batches = [batch["n"].copy() for batch in DataLoader(source, 1000, shuffle=True, seed=0)]

    assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(count))
    assert np.mean([len(set(batch * 10 // count)) for batch in batches]) > 7


def test_sliced_batches_under_a_budget_know_their_records_and_resume_exactly(tmp_path):
    path = jsonl(
        tmp_path / "a.jsonl", n=range(500), tokens=[[1] * (n % 9) for n in range(500)], text=["x" * 9000] * 500
    )
    source = ringfeed.open(path, fields=["n", "tokens"], max_tokens=64, pool_tokens=128)
    loader, steps = DataLoader(source, 16, shuffle=True, seed=0), []

    for batch in loader:
        steps.append((batch["n"].tolist(), loader.state_dict()))
        assert [[origin.record for origin in row] for row in loader.origins()] == [[n] for n in batch["n"]]
    assert sorted(n for numbers, _ in steps for n in numbers) == list(range(500))
    for step in range(0, len(steps) - 1, 7):
        loader.load_state_dict(steps[step][1])
        assert [batch["n"].tolist() for batch in loader] == [numbers for numbers, _ in steps[step + 1 :]]


@pytest.mark.parametrize("keyword", ["pack", "max_tokens"])
def test_open_pads_each_field_with_its_own_value_and_labels_with_no_token(tmp_path, keyword):
    path = jsonl(tmp_path / "a.jsonl", ids=[[1], [2, 3]], labels=[[4], [5, 6]])
    source = ringfeed.open(path, documents=["ids", "labels"], padding={"ids": 9}, **{keyword: 4})
    rows = stacked(DataLoader(source, 2))

    assert rows["ids"].tolist() == ([[1, 2, 3, 9]] if keyword == "pack" else [[1, 9], [2, 3]])
    assert rows["labels"].tolist() == ([[4, 5, 6, -100]] if keyword == "pack" else [[4, -100], [5, 6]])


SEGMENTS = [[1, 1, 1, 1, 1], [1, 1, 2, 3, 0], [1, 0, 0, 0, 0]]


def test_cu_seqlens_begin_anew_in_each_row_and_give_padding_a_sequence_of_its_own():
    offsets, longest = ringfeed.cu_seqlens(np.array(SEGMENTS))
    assert (offsets.tolist(), offsets.dtype, longest) == ([0, 5, 7, 8, 9, 10, 11, 15], np.int32, 5)

    offsets, longest = ringfeed.cu_seqlens(np.array(SEGMENTS[2]))
    assert (offsets.tolist(), longest) == ([0, 1, 5], 4)

    offsets, longest = ringfeed.cu_seqlens(np.zeros((0, 5), int))
    assert (offsets.tolist(), longest) == ([0], 0)
    with pytest.raises(ringfeed.ArgumentError, match="not a dict"):
        ringfeed.cu_seqlens({"segments": SEGMENTS})


def test_cu_seqlens_of_a_tensor_are_a_tensor_of_int32():
    import torch

    offsets, longest = ringfeed.cu_seqlens(torch.tensor(SEGMENTS))
    torch.testing.assert_close(offsets, torch.tensor([0, 5, 7, 8, 9, 10, 11, 15], dtype=torch.int32))
    assert longest == 5 and type(longest) is int


@pytest.mark.parametrize("mode", ["map", "iterable"])
@pytest.mark.parametrize("fails", ["transform", "packing"])
def test_a_bad_document_is_named_by_its_file_and_record(tmp_path, mode, fails):
    def check(sample):
        assert fails == "packing" or len(sample["tokens"]) < 9
        return sample

    good = jsonl(tmp_path / "good.jsonl", tokens=[[1], [2, 3]] * 50)
    bad = jsonl(tmp_path / "bad.jsonl", tokens=[[1] * (9 if n == 777 else 1 + n % 2) for n in range(900)])
    source = ringfeed.mix([ringfeed.open(path, mode=mode) for path in (good, bad)]).transform(check)
    loader = DataLoader(source.pack_sequences(8, cut="never"), 4, shuffle=True, seed=0, on_error="skip")
    list(loader)

    assert [f"(record 777 of {bad})" in str(report) for report in loader.skipped()] == [True]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_bad_samples_in_or_beneath_bucket_give_no_empty_batch(tmp_path, shuffle, padded):
    """Every tenth line is too long and every tenth is cut short, and so are 1500 in a run."""
    good = [n for n in range(2000) if n % 5 and not 200 <= n < 1700]
    lines = [json.dumps({"n": n, "tokens": [1] * (1 + n % 7 if n in good else 50)}) for n in range(2000)]
    lines = [line[:-1] if n % 10 == 5 else line for n, line in enumerate(lines)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines) + "\n")
    source = ringfeed.open(tmp_path / "a.jsonl").bucket(20, pool_tokens=100)

    def loader(workers):
        options = {"num_workers": workers, "seed": 0, "on_error": "skip", "max_skipped": 2000}
        return DataLoader(source.pad() if padded else source, 8, shuffle, **options)

    first = loader(0)
    batches = [batch["n"].tolist() for batch in first]
    assert all(batches)
    assert sorted(n for batch in batches for n in batch) == good
    assert first.stats().skipped == 2000 - len(good)

    for taken in 1, len(batches) // 2, len(batches) - 1:
        stopped, resumed = loader(2), loader(1)
        before = [batch["n"].tolist() for batch in take(stopped, taken)]
        resumed.load_state_dict(stopped.state_dict())
        assert before + [batch["n"].tolist() for batch in resumed] == batches

    with pytest.raises(ringfeed.Error, match="max_skipped"):
        list(DataLoader(source, 8, on_error="skip"))
