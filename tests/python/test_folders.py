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


# ---- Zipped folders

NUMBERS = [1, 2, 10, 11]


def named(pattern, keys=NUMBERS):
    return [pattern.format(key) for key in keys]


def folder_of(path, names, **options):
    """Each file holds its name."""
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(name)
    return ringfeed.open(path, format="files", fields=["bytes"], **options)


@pytest.mark.parametrize("mode", ["map", "iterable"])
@pytest.mark.parametrize(
    ("images", "masks", "wrong"),
    [
        (named("{}.jpg"), named("{}_mask.png"), ("1.jpg", "10_mask.png")),
        (named("{}.png"), named("{}.png", [1, 3, 10, 11]), ("2.png", "3.png")),
        (named("img{}.png"), named("seg_{:03}.png"), ("img10.png", "seg_002.png")),
        (named("{}.png", [10, 11, 12]), named("{}.png", [10, 11, 22]), ("12.png", "22.png")),
        (named("x/{}.png", ["cat", "cat2"]), named("{}_gt.png", ["cat", "cat2"]), ("x/cat.png", "cat2_gt.png")),
        (named("{}.png", ["ant", "ape", "asp"]), named("m_{}.png", ["ant", "asp", "bee"]), ("ape.png", "m_asp.png")),
    ],
)
def test_a_zip_refuses_folders_that_sort_into_wrong_pairs(tmp_path, images, masks, wrong, mode):
    image, mask = folder_of(tmp_path / "i", images, mode=mode), folder_of(tmp_path / "m", masks, mode=mode)
    message = f"`image` and `mask` .*/i/{wrong[0]} would be paired with .*/m/{wrong[1]}. .* read_files"
    with pytest.raises(ringfeed.ArgumentError, match=message):
        ringfeed.zip(image=image, mask=mask)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (named("{}.jpg"), named("mask_{}.png")),
        (named("{:02}_left.jpg"), named("{:04}_gt.png")),
        (["1.png", "2.png", "3.png"], ["1.png", "2.png", "3 (fixed).png"]),
        (named("horse_{}.png"), named("zebra_{}.png", [2, 35, 47, 58])),
        (["ant.png", "bee.png"], ["oak.png", "yew.png"]),
        (["a/1.png", "a/2.png", "b/1.png", "b/2.png"], ["x/1.png", "x/2.png", "x/3.png", "y/1.png"]),
    ],
)
def test_folders_that_line_up_or_are_unrelated_are_zipped_in_order(tmp_path, images, masks):
    zipped = ringfeed.zip(a=folder_of(tmp_path / "i", images), b=folder_of(tmp_path / "m", masks))
    found = [(zipped[i]["a"].decode(), zipped[i]["b"].decode()) for i in range(len(zipped))]
    assert found == list(zip(sorted(images), sorted(masks), strict=True))


def test_wrong_pairs_are_found_beneath_other_steps_unless_the_user_has_paired_them(tmp_path):
    image, mask = folder_of(tmp_path / "i", named("{}.png")), folder_of(tmp_path / "m", named("{}_mask.png"))
    numbers = ringfeed.from_arrays({"n": np.arange(4)})
    for sources in (
        {"a": image.subset(slice(3)), "b": mask.subset(slice(3))},
        {"a": image.select(x="bytes"), "b": mask},
        {"a": ringfeed.concat([image, image]), "b": ringfeed.concat([mask, image])},
        {"a": ringfeed.zip(x=image, y=image), "b": mask},
        {"n": numbers, "a": image, "b": image, "c": mask},
    ):
        with pytest.raises(ringfeed.ArgumentError, match=r"1\.png would be paired with .*10_mask\.png"):
            ringfeed.zip(**sources)
    assert ringfeed.zip(a=image, b=mask.subset([2, 0, 1, 3]))[0] == {"a": b"1.png", "b": b"1_mask.png"}
    assert ringfeed.zip(a=image.subset(slice(3)), b=image.subset(slice(1, 4)))[0] == {"a": b"1.png", "b": b"10.png"}
