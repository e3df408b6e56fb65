"""Windows and documents are the slices that NumPy takes. The files are longer than any buffer that reads them."""

import gzip
import json
import struct
from collections import Counter

import numpy as np
import pytest

MODES = ["map", "iterable"]
MARK = 7


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RINGFEED_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def tokens():
    random = np.random.default_rng(0)
    tokens = random.integers(MARK + 1, 30000, 150_000)
    tokens[random.integers(0, 100_000, 900)] = MARK
    return tokens


def column(samples):
    return [sample["tokens"] for sample in samples]


def windows(tokens, seq_len):
    return np.lib.stride_tricks.sliding_window_view(tokens, seq_len + 1)[::seq_len].tolist()


def documents(tokens, cut):
    edges = np.flatnonzero(tokens == MARK) + (cut == "eos")
    return [piece.tolist() for piece in np.split(tokens, edges) if len(piece)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dtype", "widen"), [("<u2", "int32"), (">u2", "int64"), ("<i4", "int64"), (">i8", None)])
def test_a_flat_npy(cat, tmp_path, tokens, mode, dtype, widen):
    np.save(tmp_path / "a.npy", tokens.astype(dtype))
    arguments = tmp_path / "a.npy", "--shards", 1
    assert column(cat(*arguments, mode=mode, seq_len=1024, widen=widen, vocab_size=30000)) == windows(tokens, 1024)
    for cut in "eos", "bos":
        assert column(cat(*arguments, mode=mode, widen=widen, **{cut: MARK})) == documents(tokens, cut)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_widening_keeps_every_value(cat, tmp_path, dtype):
    values = np.linspace(np.iinfo(dtype).min, np.iinfo(dtype).max, 99).astype(dtype)
    values.tofile(tmp_path / "a.bin")
    for widen in "int32", "int64":
        assert column(cat(tmp_path / "a.bin", dtype=dtype, seq_len=49, widen=widen)) == windows(values, 49)


@pytest.mark.parametrize("squeeze", [bytes, gzip.compress])
def test_a_pipe(tool, tokens, squeeze):
    def read(*options):
        pairs = [word for option in ("format=tokens", "dtype=uint16", *options) for word in ("-o", option)]
        done = tool("cat", "-", "--workers", 1, *pairs, input=squeeze(tokens.astype("<u2").tobytes()))
        return [json.loads(line) for line in done.stdout.splitlines()]

    assert column(read("seq_len=100")) == windows(tokens, 100)
    assert column(read(f"eos={MARK}")) == documents(tokens, "eos")
    assert column(read(f"eos={MARK}", "pack=1000")) == tokens.reshape(-1, 1000).tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("modes", [False, True])
def test_megatron_documents_of_several_sequences(cat, tmp_path, mode, modes):
    lengths, bounds = np.array([3, 1, 4, 0, 5, 9], "<i4"), np.array([0, 2, 2, 3, 6], "<i8")
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype("<i8")
    tokens = np.arange(119546, 119546 + starts[-1], dtype="<i4")
    tokens.tofile(tmp_path / "a_text_document.bin")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, len(lengths), len(bounds))
    tables = [lengths, starts[:-1] * 4, bounds, np.zeros(len(lengths) * modes, "i1")]
    (tmp_path / "a_text_document.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))

    expected = [piece.tolist() for piece in np.split(tokens, starts[bounds[1:-1]])]
    assert column(cat(tmp_path / "a_text_document", "--shards", 1, mode=mode)) == expected


def test_packing_json_lines_keeps_each_document_with_its_labels(cat, tmp_path, tokens):
    expected = [document for document in documents(tokens, "eos") if len(document) <= 512]
    records = ({"text": "left out", "ids": ids, "labels": [-id for id in ids]} for ids in expected)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))

    rows = cat(tmp_path / "a.jsonl", "--shuffle", "--workers", 2, documents=["ids", "labels"], pack=512, cut="never")
    ids, labels, segments = (np.array([row[key] for row in rows]) for key in ("ids", "labels", "segments"))
    found = [
        tuple(row[marks == n]) for row, marks in zip(ids, segments, strict=True) for n in range(1, marks.max() + 1)
    ]
    assert Counter(found) == Counter(map(tuple, expected))
    assert (labels == np.where(segments > 0, -ids, -100)).all()
    assert (segments == 0).mean() < 0.05


def test_a_snapshot_counts_packed_rows_for_the_ranks(tool, cat, tmp_path, tokens):
    np.save(tmp_path / "a.npy", tokens.astype("<i4"))
    manifest = tmp_path / "manifest.json"
    tool("snapshot", tmp_path / "a.npy", "-o", f"eos={MARK}", "-o", "pack=512", "--to", manifest)
    assert cat(manifest) == cat(tmp_path / "a.npy", eos=MARK, pack=512)

    rows = [row for rank in (0, 1) for row in cat(manifest, "--shuffle", "--rank", rank, "--world-size", 2)]
    found = np.array(column(rows)).ravel()
    assert (np.sort(found[found > 0]) == np.sort(tokens)).all()
