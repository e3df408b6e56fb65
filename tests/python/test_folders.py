"""Folders of samples in Python and the tools. tests/files has the rules for their files, classes and metadata."""

import io
import json
import pickle
import warnings
import wave

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import csv, parquet
from support import take

import ringfeed

COUNT = 12
ROWS = [{"file_name": f"{'ab'[i % 2]}/{i}.png", "text": f"grey {i}, é", "number": i} for i in reversed(range(COUNT))]


@pytest.fixture
def images(tmp_path):
    for row in ROWS:
        path = tmp_path / "images" / row["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 4), (row["number"],) * 3).save(path)
    return tmp_path / "images"


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


WRITERS = {
    "jsonl": write_lines,
    "csv": lambda path, rows: csv.write_csv(pa.Table.from_pylist(rows), path),
    "parquet": lambda path, rows: parquet.write_table(pa.Table.from_pylist(rows), path),
}


def wav_of(frames):
    with wave.open(data := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(bytes(2 * frames))
    return data.getvalue()


@pytest.mark.parametrize("ending", WRITERS)
def test_metadata_stays_with_its_image_through_a_shuffle_and_augment(images, ending):
    WRITERS[ending](images / f"metadata.{ending}", ROWS)
    source = ringfeed.open(images).augment([{"op": "RandomResizedCrop", "size": 2}])
    (batch,) = ringfeed.DataLoader(source, COUNT, shuffle=True, num_workers=2)
    greys = batch["image"][:, 0, 0, 0].tolist()
    assert list(batch) == ["image", "label", "text", "number"]
    assert sorted(greys) == list(range(COUNT))
    assert batch["number"].tolist() == greys
    assert batch["label"].tolist() == [grey % 2 for grey in greys]
    assert batch["text"] == [f"grey {grey}, é" for grey in greys]


def test_lists_in_the_metadata_survive_a_split_and_a_filter(images):
    write_lines(images / "metadata.jsonl", [row | {"tags": [row["number"]] * (row["number"] % 3 + 1)} for row in ROWS])
    shares = ringfeed.open(images, size=2).filter([("number", "<", 9)]).split([0.5, 0.5])
    found = {int(sample["image"][0, 0, 0]): sample["tags"].tolist() for share in shares for sample in share}
    assert found == {i: [i] * (i % 3 + 1) for i in range(9)}


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_state_from_before_the_metadata_gives_the_same_remaining_images(images, mode):
    def loader():
        return ringfeed.DataLoader(ringfeed.open(images, mode=mode), 2, shuffle=True, seed=5)

    def greys(batches):
        return [int(image[0, 0, 0]) for batch in batches for image in batch["image"]]

    whole = greys(loader())
    first = loader()
    begun = greys(take(first, 2))
    write_lines(images / "metadata.jsonl", ROWS)
    second = loader()
    second.load_state_dict(first.state_dict())
    assert begun + greys(second) == whole


def test_files_that_are_left_out_are_warned_of_once(images):
    for name in "a/x.gif", "a/y.gif", "b/z.avif":
        (images / name).write_bytes(b"")
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always", ringfeed.LoaderWarning)
        source = ringfeed.open(images, size=2)
        assert len(given) == 1
        assert len(list(ringfeed.DataLoader(source, 1))) == COUNT
        pickle.loads(pickle.dumps(source))
    assert [str(each.message).split(", such as")[0] for each in given] == ["3 files are left out (1 .avif, 2 .gif)"]
    assert given[0].filename == __file__


@pytest.mark.parametrize("command", ["inspect", "verify"])
def test_the_tools_report_files_that_are_left_out(images, tool, command):
    (images / "a/x.gif").write_bytes(b"")
    assert tool(command, images).stderr.count(b"warning: 1 file is left out (1 .gif)") == 1


def test_a_folder_of_audio_is_decoded_and_a_damaged_clip_is_named(tmp_path):
    for name, data in {"no/1.wav": wav_of(5), "yes/2.wav": wav_of(7), "yes/3.wav": b"RIFF"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    source = ringfeed.open(tmp_path).decode_audio("audio")
    assert source.classes == ["no", "yes"]
    assert [(len(source[i]["audio"]), source[i]["label"]) for i in range(2)] == [(5, 0), (7, 1)]
    with pytest.raises(ringfeed.SampleError, match=r"yes/3\.wav"):
        source[2]


def test_arrays_in_class_folders_are_what_numpy_loads(tmp_path):
    values = np.arange(24, dtype=">f4").reshape(4, 2, 3)
    for i, value in enumerate(values):
        (folder := tmp_path / ["cat", "dog"][i // 2]).mkdir(exist_ok=True)
        np.save(folder / f"{i}.npy", np.asfortranarray(value) if i % 2 else value)
    (batch,) = ringfeed.DataLoader(ringfeed.open(tmp_path), 4)
    assert batch["data"].tolist() == values.tolist()
    assert batch["label"].tolist() == [0, 0, 1, 1]
