"""tokenize gives the ids of the user's own tokenizer, whichever library it is from."""

import json
import os
import pickle
import random
import subprocess
import sys
import threading

import gigatoken
import numpy as np
import pyarrow as pa
import pytest
import tokenizers
import torch
import transformers
from tokenizer_files import END_OF_TEXT, GPT2, gpt2_for_tiktoken, hub_file, small_tokenizer

import ringfeed
import ringfeed.torch

TEXTS = [
    *("", " ", "Hello, world!", "na\xefve caf\xe9 \u4f60\u597d \U0001f600", "a\0b\r\n\ttabs  and   spaces "),
    *(f"{n} squared is {n * n}. " * (n % 23) for n in range(90)),
]
START, END = 0, 1  # of the small tokenizers


def source_of(texts):
    return ringfeed.from_arrow(pa.table({"id": range(len(texts)), "text": pa.array(texts, pa.string())}))


def rows_of(source, field="tokens", **options):
    return [row.tolist() for batch in ringfeed.DataLoader(source, 16, **options) for row in batch[field]]


def encode(text):
    return list(text.encode())


@pytest.fixture(scope="module")
def gpt2():
    return tokenizers.Tokenizer.from_file(hub_file(GPT2, "tokenizer.json"))


def small(template=None, texts=TEXTS):
    tokenizer = small_tokenizer(texts, ["<s>", "</s>"])
    if template:
        special = [("<s>", START), ("</s>", END)]
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=special)
    return tokenizer


def wrapped(tokenizer, kind=transformers.PreTrainedTokenizerFast, **options):
    return kind(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="</s>", **options)


LIBRARIES = {
    "tokenizers": lambda gpt2: gpt2,
    "transformers": lambda gpt2: transformers.PreTrainedTokenizerFast(tokenizer_object=gpt2),
    "tiktoken": lambda gpt2: gpt2_for_tiktoken(),
    "gigatoken": lambda gpt2: gigatoken.Tokenizer(hub_file(GPT2, "tokenizer.json")),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_gpt2s_ids_also_after_pickling(library, gpt2):
    expected = [[*gpt2.encode(text).ids, END_OF_TEXT] for text in TEXTS]
    assert expected[2] == [15496, 11, 995, 0, END_OF_TEXT]
    source = source_of(TEXTS).tokenize(LIBRARIES[library](gpt2), eos="<|endoftext|>")
    assert rows_of(source, num_workers=2) == expected
    assert rows_of(pickle.loads(pickle.dumps(source))) == expected


def test_a_spawned_worker_gives_the_same_ids():
    source = source_of(TEXTS).tokenize(gigatoken.Tokenizer(small()), bos=START)
    expected = [[START, *each.ids] for each in small().encode_batch(TEXTS)]
    assert rows_of(source, num_workers=1, multiprocessing_context="spawn") == expected


@pytest.mark.parametrize(
    "function",
    [
        encode,
        str.encode,
        lambda text: tuple(encode(text)),
        lambda text: list(np.frombuffer(text.encode(), np.uint8)),
        lambda text: np.array(encode(text)[::-1], ">u4")[::-1],
        lambda text: np.array(encode(text), np.uint32),
        lambda text: {"input_ids": encode(text)},
    ],
)
def test_a_function_may_give_ids_in_any_form(function):
    expected = [[300, *text.encode(), 301] for text in TEXTS]
    assert rows_of(source_of(TEXTS).tokenize(function, bos=300, eos=301)) == expected


def test_the_ids_replace_the_text_and_other_fields_stay():
    pairs = ringfeed.from_arrow(pa.table({"en": ["yes", "no"], "n": [None, 7], "fr": ["oui", "non"]}))
    source = pairs.tokenize(encode, field="en").tokenize(encode, field="fr", output="labels")
    [batch] = ringfeed.DataLoader(source, 2)
    assert list(batch) == ["n", "tokens", "labels"]
    assert [bytes(row.tolist()) for row in batch["tokens"] + batch["labels"]] == [b"yes", b"no", b"oui", b"non"]
    assert batch["n"].tolist() == [None, 7]


def test_torchs_embedding_and_loss_take_the_ids_as_they_come():
    [batch] = ringfeed.torch.DataLoader(source_of(["ab", "cd"]).tokenize(encode).pad(), 2)
    logits = torch.nn.functional.embedding(batch["tokens"], torch.zeros(128, 128))
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["tokens"].flatten())
    assert loss.item() == pytest.approx(np.log(128))


@pytest.mark.parametrize("given", [list, lambda ids: np.array(ids, np.uint32)])
@pytest.mark.parametrize("dtype", ["uint16", np.int32, np.dtype("uint32"), "int64"])
def test_ids_keep_their_values_in_each_dtype(given, dtype):
    largest = min(np.iinfo(dtype).max, 2**32 - 1)
    source = source_of(TEXTS).tokenize(
        lambda text: given([largest - n for n in encode(text)]), dtype=dtype, eos=largest
    )
    assert source[0]["tokens"].dtype == dtype
    assert rows_of(source) == [[*(largest - n for n in text.encode()), largest] for text in TEXTS]


@pytest.mark.parametrize("at", [0, 17, 39])
def test_an_id_that_does_not_fit_stops_the_run(at):
    source = source_of(["1 " * at + "65536" + " 1" * (39 - at)])
    source = source.tokenize(lambda text: list(map(int, text.split())), dtype="uint16")
    with pytest.raises(ringfeed.ArgumentError, match="65536 does not fit uint16"):
        rows_of(source, on_error="skip")


KINDS = {
    "tokenizers": lambda tokenizer: tokenizer,
    "transformers": wrapped,
    "gigatoken": lambda tokenizer: gigatoken.Tokenizer(tokenizer).as_hf(),
    "function": lambda tokenizer: tokenizer.encode,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("template", [None, "<s> $A", "<s> $A </s>"])
def test_a_token_that_the_tokenizer_adds_is_not_doubled(kind, template):
    expected = [[START, *each.ids, END] for each in small().encode_batch(TEXTS)]
    assert rows_of(source_of(TEXTS).tokenize(KINDS[kind](small(template)), bos=START, eos=END)) == expected


def test_eos_follows_a_text_that_happens_to_end_with_it():
    assert rows_of(source_of(["a\n", "b"]).tokenize(encode, eos=10)) == [[97, 10, 10], [98, 10]]


def test_a_special_tokens_name_in_the_text_is_read_as_the_tokenizer_reads_it(gpt2):
    source = source_of(["a</s>"])
    assert rows_of(source.tokenize(wrapped(small()))) == [[*small().encode("a").ids, END]]
    [ordinary] = rows_of(source.tokenize(wrapped(small(), split_special_tokens=True)))
    assert END not in ordinary and small().decode(ordinary) == "a</s>"
    [ids] = rows_of(source_of(["<|endoftext|>"]).tokenize(gpt2_for_tiktoken(), eos=True))
    assert ids == [27, 91, 437, 1659, 5239, 91, 29, END_OF_TEXT]


def test_padding_and_truncation_are_left_out_and_left_alone():
    expected = [each.ids for each in small().encode_batch(TEXTS)]
    tokenizer = small()
    tokenizer.enable_padding()
    tokenizer.enable_truncation(5)
    assert rows_of(source_of(TEXTS).tokenize(tokenizer)) == expected
    assert tokenizer.padding and tokenizer.truncation

    tokenizer = wrapped(small(), model_max_length=5)
    source = source_of(TEXTS).tokenize(tokenizer)
    tokenizer(TEXTS, padding=True, truncation=True)  # which stay set within it
    assert rows_of(source, num_workers=1) == expected


class Lowering(transformers.PreTrainedTokenizerFast):
    def __call__(self, text, **options):
        return super().__call__(text.lower(), **options)


def test_a_subclass_that_does_more_than_its_backend_is_obeyed():
    expected = [[*small().encode(text.lower()).ids, END] for text in TEXTS]
    assert rows_of(source_of(TEXTS).tokenize(wrapped(small(), Lowering), eos=True)) == expected


def test_a_tokenizer_of_transformers_in_python_works():
    expected = [[*(byte + 3 for byte in text.encode()), 1] for text in TEXTS]  # it adds the 1 itself
    assert rows_of(source_of(TEXTS).tokenize(transformers.ByT5Tokenizer(), eos=True)) == expected


@pytest.mark.parametrize("kind", ["tokenizers", "function"])
def test_threads_that_the_parent_started_neither_hang_a_worker_nor_return_in_it(kind, monkeypatch, capfd):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    tokenizer = small()
    expected = [each.ids for each in tokenizer.encode_batch(TEXTS)]
    given = tokenizer if kind == "tokenizers" else lambda text: tokenizer.encode_batch([text] * 4)[0]
    source = source_of(TEXTS).tokenize(given)
    assert rows_of(source, num_workers=2, timeout=60) == expected
    assert os.environ["TOKENIZERS_PARALLELISM"] == "true"
    assert capfd.readouterr() == ("", "")


def test_a_function_does_not_run_in_the_parent():
    calls = []
    source = source_of(TEXTS).tokenize(lambda text: calls.append(threading.get_ident()) or encode(text))
    assert len(rows_of(source, num_workers=1)) == len(TEXTS)
    assert calls == []


def test_what_a_function_says_about_the_texts_that_it_is_tried_on_is_not_shown(capfd):
    source_of(TEXTS).tokenize(lambda text: [os.write(2, b"too long")])
    assert capfd.readouterr() == ("", "")


def picky(text):
    if text == "bad":
        raise KeyError("no such word")
    return {"negative": [-1], "floats": [1.5], "words": "ab"}.get(text) or encode(text)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (None, ringfeed.SampleError, "tokenize: `text` is null"),
        ("bad", KeyError, "no such word"),
        ("negative", ringfeed.SampleError, "the id -1"),
        ("floats", TypeError, "float"),
        ("words", TypeError, "token ids, not 'ab'"),
    ],
)
def test_a_bad_text_is_an_error_or_is_skipped_alone(text, kind, message, workers):
    source = source_of(["a", "b", text, "c"]).tokenize(picky)
    with pytest.raises(kind, match=message):
        rows_of(source, num_workers=workers)
    assert rows_of(source, num_workers=workers, on_error="skip") == [[97], [98], [99]]


def state_after_a_batch(source):
    loader = ringfeed.DataLoader(source, 4)
    next(iter(loader))
    return loader.state_dict()


def resume(source, state):
    loader = ringfeed.DataLoader(source, 4)
    loader.load_state_dict(state)
    return next(iter(loader))["id"].tolist()


def with_token(tokenizer, token):
    tokenizer.add_tokens([token])
    return tokenizer


def lowering(tokenizer):
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    return tokenizer


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (lambda s: s.tokenize(small()), lambda s: s.tokenize(small(texts=["other words"]))),
        (lambda s: s.tokenize(small()), lambda s: s.tokenize(lowering(small()))),
        (lambda s: s.tokenize(with_token(small(), "<a>")), lambda s: s.tokenize(with_token(small(), "<b>"))),
        (
            lambda s: s.tokenize(gigatoken.Tokenizer(with_token(small(), "<a>"))),
            lambda s: s.tokenize(gigatoken.Tokenizer(with_token(small(), "<b>"))),
        ),
        (lambda s: s.tokenize(lambda text: encode(text)), lambda s: s.tokenize(lambda text: encode(text.strip()))),
        (lambda s: s.tokenize(encode, eos=256), lambda s: s.tokenize(encode, eos=257)),
        (lambda s: s.tokenize(encode, fingerprint="v1"), lambda s: s.tokenize(encode, fingerprint="v2")),
    ],
)
def test_a_resume_under_another_tokenizer_is_refused(saved, other):
    state = state_after_a_batch(saved(source_of(TEXTS)))
    assert resume(saved(source_of(TEXTS)), state) == [4, 5, 6, 7]
    with pytest.raises(ringfeed.StateError):
        resume(other(source_of(TEXTS)), state)


@pytest.mark.parametrize("steps", [None, 2])
def test_another_tokenizer_is_refused_between_epochs_too(steps):
    def loader(function):
        rows = source_of(TEXTS).tokenize(function).pack_sequences(8)
        return ringfeed.DataLoader(rows, 2, shuffle=True, seed=0, steps_per_epoch=steps)

    first, same = loader(encode), loader(str.encode)
    list(first)
    same.load_state_dict(first.state_dict())
    assert same.epoch == 1
    with pytest.raises(ringfeed.StateError, match="another tokenizer"):
        loader(lambda text: encode(text.upper())).load_state_dict(first.state_dict())


def test_a_changed_stage_does_not_start_a_continuing_stream_again():
    def loader(length):
        rows = ringfeed.mix([source_of(TEXTS).tokenize(encode)], until="forever").pack_sequences(length)
        return ringfeed.DataLoader(rows, 2, shuffle=True, seed=0, steps_per_epoch=2)

    first, other = loader(8), loader(9)
    list(first)
    other.load_state_dict(first.state_dict())
    with pytest.raises(ringfeed.StateError, match="other data or options"):
        list(other)


SAVE = """
import json, sys, ringfeed, tokenizers
source = ringfeed.open(sys.argv[1]).tokenize(tokenizers.Tokenizer.from_file(sys.argv[2]))
loader = ringfeed.DataLoader(source.tokenize(str.encode, field="title", output="more"), 4)
next(iter(loader))
print(json.dumps(loader.state_dict()))
"""


def test_another_process_has_the_same_fingerprint(tmp_path):
    records = ({"id": at, "text": text, "title": "t"} for at, text in enumerate(TEXTS))
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    small("<s> $A </s>").save(str(tmp_path / "tokenizer.json"))
    command = [sys.executable, "-c", SAVE, tmp_path / "a.jsonl", tmp_path / "tokenizer.json"]
    state = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "123"}))
    source = ringfeed.open(tmp_path / "a.jsonl").tokenize(small("<s> $A </s>"))
    assert resume(source.tokenize(encode, field="title", output="more"), state) == [4, 5, 6, 7]


def test_a_function_that_takes_few_texts_can_be_named():
    def codons(text):
        return [{"AUG": 1, "UAA": 2}[word] for word in text.split(" ")]

    with pytest.raises(KeyError, match="fingerprint="):
        source_of(["AUG UAA"]).tokenize(codons)
    assert rows_of(source_of(["AUG UAA"]).tokenize(codons, fingerprint="codons")) == [[1, 2]]


@pytest.mark.parametrize(
    ("tokenizer", "options", "message"),
    [
        (encode, {"field": "body"}, "`body` is no field.*text: text"),
        (encode, {"field": "id"}, "`id` is not text"),
        (encode, {"output": "id"}, "has a field `id` already"),
        (encode, {"dtype": "float32"}, "`dtype` must be"),
        (encode, {"eos": -1}, "`eos` must be"),
        (encode, {"eos": [1]}, "`eos` must be"),
        (encode, {"bos": True}, "names no `bos`"),
        (encode, {"eos": "</s>"}, "does not list"),
        (encode, {"eos": 70000, "dtype": "uint16"}, "70000, which does not fit uint16"),
        (str.split, {}, "token ids, not \\['0'\\]"),
        (lambda text: None, {}, "token ids, not None"),
        (small(), {"eos": 400}, "`eos` is 400, but the tokenizer's ids end at"),
        ("gpt2", {}, "expected a tokenizer"),
        (lambda text: [random.getrandbits(30)], {}, "other ids for the same text"),
    ],
)
def test_a_wrong_option_is_an_error_when_the_stage_is_built(tokenizer, options, message):
    with pytest.raises((ringfeed.ArgumentError, TypeError), match=f"^tokenize: .*{message}"):
        source_of(TEXTS).tokenize(tokenizer, **options)


def test_a_vocabulary_that_does_not_fit_is_an_error_when_the_stage_is_built():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "rare": 70000}, "?"))
    with pytest.raises(ringfeed.ArgumentError, match="ids up to 70000"):
        source_of(TEXTS).tokenize(tokenizer, dtype="uint16")


def test_the_filter_that_the_error_suggests_drops_null_texts():
    source = source_of(["a", None, "", "b"]).filter([("text", "!=", "")]).tokenize(encode)
    assert rows_of(source) == [[97], [98]]


def test_a_packed_mix_refuses_another_tokenizer_for_one_corpus():
    def loader(second):
        corpora = {"a": source_of(TEXTS).tokenize(encode), "b": source_of(TEXTS).tokenize(second)}
        rows = ringfeed.mix(corpora, by="tokens", until="forever").pack_sequences(32)
        return ringfeed.DataLoader(rows, 4, shuffle=True, seed=0)

    first, same, other = loader(encode), loader(str.encode), loader(lambda text: encode(text.upper()))
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    same.load_state_dict(state)
    assert np.array_equal(next(iter(same))["tokens"], next(batches)["tokens"])
    with pytest.raises(ringfeed.StateError):
        other.load_state_dict(state)
        next(iter(other))
