"""`fields`, `types` and `stack` from Python and the tools, on files that other libraries wrote, against NumPy."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest

import ringfeed

COUNT = 700
OPTIONS = {"stack": ["b.npy", "a.npy"], "fields": ["id"], "types": {"id": "int16"}}


@pytest.fixture
def frame():
    chance = np.random.default_rng(0)
    columns = {"a.npy": chance.integers(-999, 999, COUNT) / 8, "b.npy": chance.integers(-(2**40), 2**40, COUNT)}
    return pd.DataFrame({"id": np.arange(COUNT), **columns, "unused.npy": np.zeros(COUNT)})


def write_tar(frame, path):
    with tarfile.open(path, "w") as archive:
        for row in range(COUNT):
            for name in frame:
                content = io.BytesIO()
                if name == "id":
                    content.write(b"%d" % frame[name][row])
                else:
                    np.save(content, frame[name][row])
                member = tarfile.TarInfo(f"{row}.{name}")
                member.size = content.tell()
                archive.addfile(member, io.BytesIO(content.getvalue()))


def write_pack(frame, path):
    ringfeed.pack(ringfeed.from_arrays({name: frame[name].to_numpy() for name in frame}), path)


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=100),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.npy": lambda frame, path: np.save(path, frame.to_records(index=False)),
    "a.npz": lambda frame, path: np.savez_compressed(path, **{name: frame[name] for name in frame}),
    "a.tar": write_tar,
    "pack": write_pack,
}


@pytest.mark.parametrize("mode", ["map", "iterable"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_shuffled_epoch_has_numpys_matrix(frame, tmp_path, name, mode):
    WRITERS[name](frame, tmp_path / name)
    source = ringfeed.open(tmp_path / name, mode=mode, **OPTIONS)
    batches = list(ringfeed.DataLoader(source, batch_size=64, shuffle=True, num_workers=2))
    ids, features = (np.concatenate([batch[key] for batch in batches]) for key in ("id", "features"))
    assert list(batches[0]) == ["features", "id"]
    assert (ids.dtype, features.dtype) == (np.int16, np.float32)
    assert sorted(ids) == list(range(COUNT))
    assert np.array_equal(features, frame[OPTIONS["stack"]].to_numpy(np.float32)[ids])


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.parquet", "a.feather")])
def test_the_tools_take_the_same_options(frame, tmp_path, cat, name):
    WRITERS[name](frame, tmp_path / name)
    rows = sorted(cat(tmp_path / name, stack_type="float64", **OPTIONS), key=lambda row: row["id"])
    assert [row["features"] for row in rows] == frame[OPTIONS["stack"]].to_numpy().tolist()
