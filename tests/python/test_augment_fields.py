"""What `augment` takes in and gives out: its fields, layouts, dtypes and views. The recipes here are plain data."""

import hashlib
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ringfeed

CROP = {"op": "RandomResizedCrop", "size": [9, 14]}
FLIP = {"op": "RandomHorizontalFlip"}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALISE = [{"op": "ToTensor"}, {"op": "Normalize", "mean": MEAN, "std": STD}]


def pattern(height, width, seed=0):
    """Noise that no library's release can change."""
    levels = hashlib.shake_128(bytes([seed])).digest(height * width * 3)
    return np.frombuffer(levels, np.uint8).reshape(height, width, 3)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def write_tar(path, **members):
    with tarfile.open(path, "w") as archive:
        for ending, data in members.items():
            member = tarfile.TarInfo(f"0.{ending}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def whole(source, **options):
    (batch,) = ringfeed.DataLoader(source, 1000, seed=3, **options)
    return batch


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "all").mkdir()
    for number, size in enumerate([(31, 47), (60, 23), (7, 9), (40, 40), (90, 130), (25, 26)]):
        (tmp_path / "all" / f"{number}.png").write_bytes(png(pattern(*size, number)))
    return tmp_path / "all"


@pytest.fixture
def stack():
    return np.stack([pattern(20, 37, seed) for seed in range(8)])


# Each digest is of what release 0.1 prints for `ringfeed cat --seed 3`.
@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({"crop": "random_resized", "size": [9, 14], "flip": True, "mean": MEAN, "std": STD}, "f76b5b2a03ac1d63"),
        ({"crop": "random", "size": [20, 12], "flip": True}, "fd170e71985656e9"),
        ({"crop": "random", "resize": 17, "size": 15, "flip": True, "channels": 1, "mean": 0.3}, "5fdbcdb5b4d514fc"),
        ({"crop": "center", "resize": [10, 15], "size": 20, "dtype": "float32", "layout": "hwc"}, "d56713368af30fab"),
        ({"resize": 11, "flip": True, "layout": "chw"}, "3fe03a0ced9a19c4"),
    ],
)
def test_the_keywords_of_open_give_the_pixels_that_they_gave_in_0_1(folder, cat, options, digest):
    assert hashlib.sha256(json.dumps(cat(folder, "--seed", 3, **options)).encode()).hexdigest()[:16] == digest


def test_the_keywords_of_open_are_shorthand_for_a_recipe(folder):
    short = ringfeed.open(folder, crop="random_resized", size=[9, 14], flip=True, mean=MEAN, std=STD)
    spelt_out = ringfeed.open(folder).augment([CROP, FLIP, *NORMALISE])
    np.testing.assert_array_equal(whole(short)["image"], whole(spelt_out)["image"])


@pytest.mark.parametrize("recipe", [[], [FLIP], [CROP, FLIP], [{"op": "RandomInvert"}, CROP, *NORMALISE]])
def test_files_and_arrays_of_either_layout_give_the_same(stack, recipe):
    def run(images, **options):
        return whole(ringfeed.from_arrays({"image": images}).augment(recipe, **options))["image"]

    expected = run([png(image) for image in stack])
    np.testing.assert_array_equal(run(stack), expected)
    np.testing.assert_array_equal(run(stack.transpose(0, 3, 1, 2)), expected)
    np.testing.assert_array_equal(run(stack, layout="hwc").transpose(0, 3, 1, 2), expected)


def test_grey_arrays_keep_their_one_channel(stack):
    grey = stack[..., 0]
    for given in grey, grey[..., None], grey[:, None]:
        source = ringfeed.from_arrays({"x": given}).augment([{"op": "RandomVerticalFlip", "p": 1}])
        np.testing.assert_array_equal(whole(source)["x"], grey[:, None, ::-1])


def test_an_array_whose_channels_could_be_first_or_last_needs_its_layout():
    images = pattern(3, 5)[None]
    with pytest.raises(ValueError, match="input_layout"):
        ringfeed.from_arrays({"image": images}).augment([])
    first, last = (ringfeed.from_arrays({"image": images}).augment([], input_layout=each) for each in ("chw", "hwc"))
    np.testing.assert_array_equal(whole(first)["image"], images)
    np.testing.assert_array_equal(whole(last)["image"], images.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("before", [[], [{"op": "RandomInvert", "p": 1}] * 2])
@pytest.mark.parametrize(("dtype", "step"), [("float32", 2**-20), ("float16", 2**-11), ("bfloat16", 2**-8)])
def test_floats_are_the_nearest_to_the_normalised_levels(tmp_path, cat, dtype, step, before, layout):
    images = pattern(30, 37)[None]  # more pixels than are converted at a time
    np.save(tmp_path / "a.npy", images)
    recipe = [*before, {"op": "ToDtype", "dtype": dtype, "scale": True}, NORMALISE[1]]
    [sample] = cat(tmp_path / "a.npy", "--stage", "augment " + json.dumps({"recipe": recipe, "layout": layout}))
    [found] = sample.values()
    expected = (images[0] / 255 - MEAN) / STD
    printed = 2 if dtype != "float32" else 1  # the tool prints no more digits than tell two values apart
    np.testing.assert_allclose(
        found, expected.transpose(2, 0, 1) if layout == "chw" else expected, printed * step, 1e-6
    )


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_erasing_after_normalising_gives_exact_zeros_or_unit_noise(dtype, layout):
    def erased(value):
        recipe = [{"op": "ToDtype", "dtype": dtype, "scale": True}, NORMALISE[1]]
        erasing = {"op": "RandomErasing", "p": 1, "scale": [0.25, 0.25], "ratio": [1, 1], "value": value}
        images = ringfeed.from_arrays({"image": np.zeros((20, 64, 64, 3), np.uint8)})
        plain, found = (whole(images.augment(r, layout=layout))["image"] for r in (recipe, [*recipe, erasing]))
        return found[found != plain].astype(float)

    assert erased(0).tolist() == [0] * (20 * 3 * 32 * 32)
    noise = erased("random")
    assert abs(noise.mean()) < 0.02
    assert abs(noise.std() - 1) < 0.02
    assert abs((abs(noise) > 2).mean() - 0.0455) < 0.005
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.02


def test_views_are_what_each_recipe_gives_alone_though_they_share_a_decoding(tmp_path):
    Image.fromarray(pattern(120, 200)).save(tmp_path / "a.jpg")
    shift = {"op": "Pad", "padding": [0, 0, 30, 0]}
    views = {
        "middle": [{"op": "CenterCrop", "size": 20}],
        "wide": [{"op": "CenterCrop", "size": [10, 150]}, {"op": "Resize", "size": 5}, {"op": "Grayscale"}],
        "tall": [{"op": "CenterCrop", "size": [100, 30]}, shift, *NORMALISE],
    }
    batch = whole(ringfeed.open(tmp_path).augment(views=views))
    assert list(batch) == list(views)
    for name, recipe in views.items():
        np.testing.assert_array_equal(batch[name], whole(ringfeed.open(tmp_path).augment(recipe))["image"])


def test_each_view_has_its_own_random_numbers_and_its_own_copy_of_a_mask(stack):
    source = ringfeed.from_arrays({"image": stack, "mask": stack[..., 0], "label": np.arange(8)})
    recipe = [{"op": "RandomCrop", "size": 8}]
    batch = whole(source.augment(views={"a": recipe, "b": recipe}, masks=["mask"]))
    assert list(batch) == ["a", "b", "a.mask", "b.mask", "label"]
    assert all((a != b).any() for a, b in zip(batch["a"], batch["b"], strict=True))
    for view in "ab":
        np.testing.assert_array_equal(batch[view][:, 0], batch[f"{view}.mask"])


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"mask": np.zeros((8, 5, 5), np.uint8)}, "`mask` may be a mask"),
        ({"target": np.zeros((8, 20, 37), np.int64)}, "`target` may be a mask"),
        ({"bbox": np.zeros((8, 4), np.float32)}, "`bbox` may be boxes"),
        ({"keypoints": np.zeros((8, 17, 2), np.float32)}, "`keypoints` may hold places"),
        ({"xmin": np.zeros(8, np.float32)}, "`xmin` may hold places"),
    ],
)
def test_what_may_have_to_move_with_the_image_is_not_left_behind_on_a_guess(stack, others, words):
    source = ringfeed.from_arrays({"image": stack, **others})
    with pytest.raises(ValueError, match=words):
        source.augment([CROP])
    for made in source.augment([CROP], images="image"), source.augment(NORMALISE):
        for name, values in others.items():
            np.testing.assert_array_equal(whole(made)[name], values)


def test_boxes_inside_json_are_not_left_behind_though_captions_pass(tmp_path):
    def cropped(value, **options):
        path = write_tar(tmp_path / "a.tar", png=png(pattern(9, 9)), json=json.dumps(value).encode())
        return whole(ringfeed.open(path).augment([CROP], **options))["json"]

    caption, boxes = {"caption": 'a "box": empty', "face_bboxes": []}, {"boxes": [[1, 1, 5, 5]]}
    assert cropped(caption) == [caption]
    with pytest.raises(ValueError, match="`json` may hold boxes"):
        cropped(boxes)
    assert cropped(boxes, images="png") == [boxes]


def test_a_second_stage_does_not_take_the_boxes_of_the_first_for_corners(stack):
    source = ringfeed.from_arrays({"image": stack, "boxes": np.tile([[[2.0, 3, 10, 11]]], (8, 1, 1))})
    first = source.augment([], boxes="boxes", box_format="xywh")
    with pytest.raises(ValueError, match="give `box_format` here too"):
        first.augment([FLIP], boxes="boxes")
    flipped = first.augment([FLIP | {"p": 1}], boxes="boxes", box_format="xywh")
    assert whole(flipped)["boxes"][0].tolist() == [[25, 3, 10, 11]]


def test_a_boxs_area_is_dropped_with_it_though_only_its_label_is_listed(stack):
    per_box = {"boxes": [[0, 0, 2, 2], [15, 8, 20, 12]], "kinds": [5, 6], "area": [4, 20], "tags": [1, 2]}
    source = ringfeed.from_arrays({"image": stack[:1]} | {name: np.array([v]) for name, v in per_box.items()})
    batch = whole(source.augment([{"op": "CenterCrop", "size": 10}], boxes="boxes", box_labels="kinds"))
    assert [batch[name][0].tolist() for name in ("kinds", "area", "tags")] == [[6], [20], [1, 2]]


def test_a_missing_image_is_a_bad_sample_and_never_one_of_nans(tmp_path):
    images = [{"bytes": png(pattern(5, 5)), "path": "a.png"}, None, {"bytes": None, "path": "c.png"}]
    pq.write_table(pa.table({"image": images}), tmp_path / "a.parquet")
    source = ringfeed.open(tmp_path / "a.parquet").augment([CROP, *NORMALISE])
    loader = ringfeed.DataLoader(source, 3, on_error="skip")
    assert [batch["image"].shape for batch in loader] == [(1, 3, 9, 14)]
    absent, unread = map(str, loader.skipped())
    assert "field `image`: the sample has none" in absent
    assert "c.png: field `image`: the sample has a path but no bytes; read the files with read_files" in unread
    with pytest.raises(ringfeed.SampleError, match="read_files"):
        whole(ringfeed.open(tmp_path / "a.parquet", size=4, dtype="float32"))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("decode", [False, True])
def test_an_array_of_one_size_may_be_the_mask_of_an_image_whose_size_is_unknown(folder, decode):
    images = ringfeed.open(folder, decode=decode)
    with pytest.raises(ValueError, match="`target` may be a mask"):
        ringfeed.zip(images, ringfeed.from_arrays({"target": np.zeros((6, 20, 37), np.uint8)})).augment([CROP])
    captions = ringfeed.from_arrays({"tokens": np.zeros((6, 5, 77), np.int64)})
    assert whole(ringfeed.zip(images, captions).augment([CROP]))["tokens"].shape == (6, 5, 77)


def test_a_mask_that_open_would_decode_is_not_taken_for_one_a_box(tmp_path):
    mask, boxes = pattern(20, 30)[..., 0] % 4, np.array([[1, 2, 9, 8]], np.float32)
    path = write_tar(tmp_path / "a.tar", jpg=png(pattern(20, 30)), png=png(mask), npy=npy(boxes))
    source = ringfeed.open(path, decode=["jpg", "png"]).augment([FLIP | {"p": 1}], masks="png", boxes="npy")
    (sample,) = source
    np.testing.assert_array_equal(sample["png"], mask[:, ::-1])
    assert sample["npy"].tolist() == [[21, 2, 29, 8]]


@pytest.mark.parametrize("ending", ["mask.png", "png"])
def test_a_mask_beside_its_photograph_is_never_cropped_as_an_image(tmp_path, ending):
    mask = pattern(30, 30)[..., 0] % 4 * 50
    path = write_tar(tmp_path / "a.tar", jpg=png(pattern(30, 30)), **{ending: png(mask)})
    keywords = {"crop": "random_resized", "size": 40, "mean": 0.5}
    with pytest.raises(ValueError, match=f"`{ending}`.*name it in `masks`"):
        whole(ringfeed.open(path, **keywords))
    with pytest.raises(ValueError, match=f"`{ending}`.*name it in `masks`"):
        whole(ringfeed.open(path).augment([CROP]))
    assert np.unique(whole(ringfeed.open(path, masks=[ending], **keywords))[ending]).tolist() == [0, 50, 100, 150]
    assert whole(ringfeed.open(path).augment([CROP], images=["jpg", ending]))[ending].shape == (1, 3, 9, 14)


def test_a_folder_of_masks_is_not_read_as_images(tmp_path):
    depths = 500 + pattern(6, 7)[..., 0].astype(np.uint16) * 200
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/a.png").write_bytes(png(depths))
    with pytest.raises(ValueError, match=r"a\.png.*name it in `masks`"):
        whole(ringfeed.open(tmp_path / "masks"))
    np.testing.assert_array_equal(whole(ringfeed.open(tmp_path / "masks", masks=["image"]))["image"][0], depths)


def test_images_of_two_sizes_are_never_cropped_apart(stack):
    source = ringfeed.from_arrays({"low": stack, "high": stack.repeat(2, 1).repeat(2, 2)})
    with pytest.raises(ringfeed.SampleError, match="74 x 40 pixels and the sample's image is 37 x 20"):
        whole(source.augment([CROP], images=["low", "high"]))
    nearest = {"op": "Resize", "size": [40, 74], "interpolation": "nearest"}
    batch = whole(source.augment([FLIP, nearest, CROP], images=["low", "high"]))
    np.testing.assert_array_equal(batch["low"], batch["high"])


@pytest.mark.parametrize(
    ("images", "options", "words"),
    [
        (np.zeros((2, 8, 8, 3), np.float32), {}, "give it as uint8"),
        (np.zeros((2, 8, 8, 4), np.uint8), {}, "1 or 3 channels"),
        (["a.jpg", "b.jpg"], {}, "put read_files first"),
        (np.zeros((2, 8, 8), np.uint8), {"exif": True}, "`exif` needs encoded images"),
        (np.zeros((2, 8, 8), np.uint8), {"images": "photo"}, 'no field "photo"'),
        (np.zeros((2, 8, 8), np.uint8), {"images": "image", "masks": ["image"]}, "another use"),
        (np.zeros((2, 8, 8), np.uint8), {"box_labels": ["image"]}, "needs `boxes`"),
        (np.zeros((2, 8, 8), np.uint8), {"views": {"a": []}}, "not both"),
    ],
)
def test_a_wrong_field_or_option_is_refused_with_the_way_out(images, options, words):
    with pytest.raises(ValueError, match=words):
        ringfeed.from_arrays({"image": images}).augment([CROP], **options)


@pytest.mark.parametrize("between", [lambda source: source, lambda source: source.subset([0, 4])])
def test_a_bad_image_is_reported_by_its_file_and_under_the_limit_that_open_was_given(folder, between):
    source = between(ringfeed.open(folder, max_pixels=5000)).augment([CROP])
    with pytest.raises(ringfeed.SampleError, match=r"4\.png: field `image`: the image has 130 x 90 pixels"):
        whole(source)
