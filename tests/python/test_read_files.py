"""The files that a table names, in Python and the tools. tests/files/read_files.c has the rules for a path."""

import base64
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import take

import ringfeed

COUNT = 40


def content(number):
    return f"file {number} ".encode() * number


@pytest.fixture
def table(tmp_path):
    (tmp_path / "train").mkdir()
    for number in range(COUNT):
        (tmp_path / f"train/{number}.jpg").write_bytes(content(number))
    (tmp_path / "train.csv").write_text("id,label\n" + "".join(f"{i},{i}\n" for i in range(COUNT)))
    return tmp_path / "train.csv"


def pairs_in(batches):
    return [pair for batch in batches for pair in zip(batch["label"].tolist(), map(bytes, batch["id"]), strict=True)]


def test_a_missing_file_is_a_bad_sample_and_the_others_keep_their_labels(table):
    source = ringfeed.open(table).read_files("id", root=table.parent / "train", pattern="{}.jpg")
    (table.parent / "train/7.jpg").unlink()
    with pytest.raises(ringfeed.SampleError, match=r"train/7\.jpg: No such file"):
        list(ringfeed.DataLoader(source, 8))
    loader = ringfeed.DataLoader(source, 8, shuffle=True, num_workers=2, on_error="skip")
    assert sorted(pairs_in(loader)) == [(i, content(i)) for i in range(COUNT) if i != 7]


def test_a_run_resumes_where_the_files_have_moved_to(table):
    def loader_at(folder):
        source = ringfeed.open(table).read_files("id", root=table.parent / folder, pattern="{}.jpg")
        return ringfeed.DataLoader(source, 4, shuffle=True, seed=1)

    whole = pairs_in(loader_at("train"))
    first = loader_at("train")
    begun = pairs_in(take(first, 3))
    state = first.state_dict()
    (table.parent / "train").rename(table.parent / "moved")
    second = loader_at("moved")
    second.load_state_dict(state)
    assert begun + pairs_in(second) == whole


@pytest.mark.parametrize("options", [{"root": "train", "pattern": "{}.jpg"}, {"pattern": "train/{}.jpg"}])
def test_a_source_that_is_rebuilt_in_another_working_folder_reads_the_same_files(table, monkeypatch, options):
    monkeypatch.chdir(table.parent)
    source = ringfeed.read_files(ringfeed.open(table), ["id"], **options)
    monkeypatch.chdir("train")
    rebuilt = pickle.loads(pickle.dumps(source))
    assert pairs_in(ringfeed.DataLoader(rebuilt, 8)) == [(i, content(i)) for i in range(COUNT)]


def test_hugging_faces_column_gets_the_bytes_that_it_lacks(table):
    cells = [
        {"bytes": b"kept", "path": "gone.jpg"},
        {"bytes": None, "path": "3.jpg"},
        None,
        {"bytes": b"", "path": None},
    ]
    parquet.write_table(pa.table({"image": cells}), table.parent / "hub.parquet")
    source = ringfeed.open(table.parent / "hub.parquet").read_files("image", root=table.parent / "train")
    (batch,) = ringfeed.DataLoader(source, 4)
    assert batch["image.bytes"] == [b"kept", content(3), None, b""]
    assert batch["image.path"] == ["gone.jpg", "3.jpg", None, None]


def test_ids_of_any_integer_type_name_files(table):
    ids = ringfeed.from_arrays({"id": np.array([5, 9], np.uint8), "label": np.array([5, 9])})
    source = ids.read_files("id", root=table.parent, pattern={"id": "train/{}.jpg"})
    assert pairs_in(ringfeed.DataLoader(source, 2)) == [(5, content(5)), (9, content(9))]


def test_the_tools_read_files(table, tool):
    stage = 'read_files {"fields": ["id"], "pattern": "train/{}.jpg"}'
    lines = tool("cat", table, "--stage", stage, cwd=table.parent).stdout.splitlines()
    assert lines == [b'{"id":"%s","label":%d}' % (base64.b64encode(content(i)), i) for i in range(COUNT)]


def test_files_behind_urls(build, tmp_path):
    here = Path(__file__).parent
    command = [here.parent / "ranks/loopback", sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    kept = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON", "LD_"))}
    done = subprocess.run(
        [*command, f"--basetemp={tmp_path}/inner", here / "files_behind_urls.py"],
        env=kept | {"BUILD": str(build), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
