"""Mixes of named sources, by samples and by tokens. tests/mix tries resumes at length."""

import itertools
import json
import pickle

import numpy as np
import pytest

import ringfeed

BASES = {"web": 1_000_000, "code": 2_000_000, "books": 3_000_000}
LONGEST = {"web": 9, "code": 40, "books": 20}
DOCUMENTS = 9000


def length_of(name, number):
    return 1 + number * 7 % LONGEST[name]


def encode(sample):
    """Each token tells its corpus, its document and its place there."""
    name, number = sample["name"], int(sample["number"])
    return {"tokens": BASES[name] + 100 * number + np.arange(length_of(name, number), dtype=np.int32)}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    for name in BASES:
        lines = (json.dumps({"name": name, "number": number}) + "\n" for number in range(DOCUMENTS))
        (folder / f"{name}.jsonl").write_text("".join(lines))
    return {name: ringfeed.open(folder / f"{name}.jsonl").transform(encode) for name in BASES}


def rows_of(corpora, weights, **options):
    mixed = ringfeed.mix({name: corpora[name] for name in weights}, weights, by="tokens", until="forever")
    return ringfeed.DataLoader(mixed.pack_sequences(64), 6, seed=0, **options)


def tokens_of(loader, steps):
    return np.concatenate([batch["tokens"].ravel() for batch in itertools.islice(loader, steps)])


def test_token_shares_of_packed_rows_follow_the_weights(corpora):
    weights = {"web": 0.6, "code": 0.1, "books": 0.3}
    tokens = tokens_of(rows_of(corpora, weights, shuffle=True, num_workers=2), 300)
    for name, weight in weights.items():
        assert np.mean(tokens // 1_000_000 == BASES[name] // 1_000_000) == pytest.approx(weight, abs=0.005)


def test_a_resume_may_add_drop_and_reweight_corpora(corpora):
    recipes = [{"web": 1, "code": 1}, {"books": 2, "code": 1, "web": 3}, {"books": 1, "web": 1}, {"code": 1, "web": 2}]
    state, legs = None, []
    for weights in recipes:
        loader = rows_of(corpora, weights, num_workers=len(legs) % 2)
        if state:
            loader.load_state_dict(state)
        legs.append(tokens_of(loader, 25))
        state = loader.state_dict()
        assert set(legs[-1] // 1_000_000) == {BASES[name] // 1_000_000 for name in weights}

    tokens, cut = np.concatenate(legs), 0
    for name, base in BASES.items():
        documents, places = np.divmod(tokens[tokens // 1_000_000 == base // 1_000_000] - base, 100)
        lengths = np.bincount(documents)
        assert lengths.all() and (np.diff(documents) >= 0).all()
        assert np.array_equal(places, np.concatenate([np.arange(length) for length in lengths]))
        cut += sum(length != length_of(name, number) for number, length in enumerate(lengths[:-1]))
    assert cut <= 2  # one for each resume that dropped a corpus


def test_other_data_under_a_kept_name_is_refused_between_epochs_too(corpora):
    saver = rows_of(corpora, {"web": 1, "code": 1}, steps_per_epoch=3)
    list(saver)
    other = rows_of(corpora | {"code": corpora["books"]}, {"web": 1, "code": 1}, steps_per_epoch=3)
    with pytest.raises(ringfeed.StateError, match="source `code` of the mix has other data"):
        other.load_state_dict(saver.state_dict())
        tokens_of(other, 1)


def test_one_ranks_state_does_not_serve_another_under_other_weights(corpora):
    options = {"shuffle": True, "world_size": 2, "shards": 4}
    saver = rows_of(corpora, {"web": 1, "code": 1}, rank=0, **options)
    tokens_of(saver, 5)
    other = rows_of(corpora, {"web": 3, "code": 1}, rank=1, **options)
    with pytest.raises(ringfeed.StateError, match="merge_states"):
        other.load_state_dict(saver.state_dict())
        tokens_of(other, 1)


def test_a_mix_by_tokens_takes_lengths_that_its_trial_did_not_see():
    numbers = ringfeed.from_arrays({"n": np.arange(5000)})
    growing = numbers.transform(lambda sample: {"ids": np.ones(1 + (sample["n"] == 3001), np.int32)})
    batches = ringfeed.DataLoader(ringfeed.mix({"only": growing}, by="tokens").pad(), 1000)
    assert sum(batch["ids"].sum() for batch in batches) == 5001


def test_a_named_mix_can_be_pickled_nested_split_and_sliced():
    def numbers(start):
        return ringfeed.from_arrays({"n": np.arange(start, start + 300)})

    inner = ringfeed.mix({"a": numbers(0), "b": numbers(300)}, {"b": 1, "a": 3})
    outer = pickle.loads(pickle.dumps(ringfeed.mix({"inner": inner, "c": numbers(600)}, [2, 1])))
    everything = [int(sample["n"]) for sample in outer]
    assert np.bincount(np.array(everything[:300]) // 300) == pytest.approx([150, 50, 100], abs=3)
    assert [int(sample["n"]) for sample in ringfeed.subset(outer, slice(10, 50, 3))] == everything[10:50:3]
    shares = [[int(sample["n"]) for sample in share] for share in ringfeed.split(outer, [0.9, 0.1])]
    assert len(shares[1]) == 90 and sorted(shares[0] + shares[1]) == list(range(900))


def test_an_endless_mix_refuses_an_inner_one_whose_weights_would_not_hold():
    sources = dict.fromkeys("ab", ringfeed.from_arrays({"n": np.arange(3)}))
    with pytest.raises(ringfeed.ArgumentError, match=r'source `inner` .* until="forever" too'):
        ringfeed.mix({"inner": ringfeed.mix(sources, {"a": 1, "b": 1})}, until="forever")
    unweighted = ringfeed.mix({"inner": ringfeed.mix(sources)}, until="forever")
    assert np.bincount([sample["n"] for sample in itertools.islice(unweighted, 60)]).tolist() == [20] * 3


@pytest.mark.parametrize(
    ("named", "weights", "options", "complaint"),
    [
        (True, {"a": 1, "c": 1}, {}, "a weight for 'c'"),
        (True, {"a": 1}, {}, "source 'b' has no weight"),
        (True, {"a": 1, "b": -1}, {}, "the weight of source `b` is -1"),
        (False, {"a": 1, "b": 1}, {}, "the sources must be one too"),
        (True, None, {"by": "words"}, "`by` must be one of 'samples', 'tokens'"),
        (True, None, {"by": "tokens"}, "tokenize each source before the mix"),
    ],
)
def test_what_cannot_be_mixed_is_refused_when_it_is_built(named, weights, options, complaint):
    sources = dict.fromkeys("ab", ringfeed.from_arrays({"n": np.arange(3)}))
    with pytest.raises(ringfeed.ArgumentError, match=complaint):
        ringfeed.mix(sources if named else sources.values(), weights, **options)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("by", ["samples", "tokens"])
def test_dropping_corpora_beneath_packing_loses_and_repeats_no_token_of_one_that_stays(by, shuffle):
    ends = np.cumsum(1 + np.arange(6000) * 7 % 40)

    def corpus(number):
        def document(sample):
            return {"tokens": np.arange(ends[sample["n"]] - 1 - sample["n"] * 7 % 40, ends[sample["n"]]) * 4 + number}

        return ringfeed.from_arrays({"n": np.arange(6000)}).transform(document)

    corpora = {"web": corpus(1), "code": corpus(2), "math": corpus(3)}
    for steps in (1, 7, 12):
        state, tokens = None, []
        for names, count in ((["math", "code", "web"], steps), (["web", "code"], steps % 7), (["web"], None)):
            rows = ringfeed.mix({name: corpora[name] for name in names}, by=by).pack_sequences(16)
            loader = ringfeed.DataLoader(rows, 20, shuffle=shuffle, seed=0)
            if state:
                loader.load_state_dict(state)
            tokens += [batch["tokens"].ravel() for batch in itertools.islice(loader, count)]
            state = loader.state_dict()
        web = np.concatenate(tokens)
        assert np.array_equal(np.sort(web[web % 4 == 1] // 4), np.arange(ends[-1]))
