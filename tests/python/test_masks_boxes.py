"""Masks and boxes: beside torchvision's at fixed settings, and on what was painted into the image at random ones."""

import io
import json
import math

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import ringfeed
from ringfeed import DataLoader, Field

ORIENTATION = 0x112
HEIGHT, WIDTH = 90, 121
BOXES = np.array([[10, 8, 50, 40], [60.5, 50.25, 110, 84], [2, 70, 14, 88], [95, 3, 118, 20]], "float32")
LABELS = np.array([1, 2, 3, 4])


@pytest.fixture(scope="module")
def photograph():
    return load_sample_images().images[0][150:, 200:][:HEIGHT, :WIDTH].copy()


def rows_of(source, **options):
    """Each sample by itself. A field whose shape varies is a list in a batch, and so is indexed as an array is."""
    return [{name: values[0] for name, values in batch.items()} for batch in DataLoader(source, 1, seed=0, **options)]


def copies(count=1, **fields):
    return ringfeed.from_arrays({name: np.stack([value] * count) for name, value in fields.items()})


def only(recipe, options, **fields):
    (row,) = rows_of(copies(**fields).augment(recipe, **options))
    return row


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def table_of(count=1, **fields):
    return ringfeed.from_arrow(pa.table({name: [value] * count for name, value in fields.items()}))


def painted_classes():
    classes = np.zeros((HEIGHT, WIDTH), "uint8")
    for (left, top, right, bottom), label in zip(BOXES.astype(int), LABELS, strict=True):
        classes[top:bottom, left:right] = label
    return classes


# Each class has a corner of the colour cube, so a blended pixel is still nearest to the class that covers most of it.
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]], "uint8")


def classes_seen(image):
    return np.abs(image.transpose(1, 2, 0)[:, :, None].astype(int) - COLOURS).sum(-1).argmin(-1)


def hull_of(pixels):
    rows, columns = np.nonzero(pixels)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def affine(angle=0, scale=1, shear=(0, 0), **options):
    shears = (shear[0], shear[0], shear[1], shear[1])
    return v2.RandomAffine((angle, angle), scale=(scale, scale), shear=shears, **options)


# ---- Fixed settings -------------------------------------------------------------------------------------------------

FIXED = {
    "crop": v2.CenterCrop((50, 71)),
    "crop past the edge": v2.CenterCrop((100, 60)),
    "flips": v2.Compose([v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)]),
    "pad": v2.Pad([3, 5, 7, 0], fill={tv_tensors.Image: (9, 99, 199), tv_tensors.Mask: 255}),
    "nearest": v2.Resize((37, 200), Mode.NEAREST),
    "nearest exact": v2.Resize((135, 44), Mode.NEAREST_EXACT),
    "rotation": v2.RandomRotation((25, 25), fill=77),
    "rotation that expands": v2.RandomRotation((-40, -40), Mode.BILINEAR, expand=True),
    "right angle between pixels": v2.RandomRotation((90, 90)),
    "half the size, between pixels": affine(scale=0.5),
    "affine": affine(10, 1.3, (12, -7), interpolation=Mode.BILINEAR, center=(20, 30), fill=200),
    "several": v2.Compose([v2.Pad(9), affine(-15, 0.8), v2.CenterCrop(70), v2.Resize(100, Mode.NEAREST)]),
}


@pytest.mark.parametrize("name", FIXED)
def test_an_image_and_its_mask_are_torchvisions(photograph, name):
    mask = np.random.default_rng(0).integers(0, 200, (HEIGHT, WIDTH), "uint8")
    image, moved = FIXED[name](tv_tensors.Image(photograph.transpose(2, 0, 1)), tv_tensors.Mask(mask))
    row = only(FIXED[name], {"masks": "mask"}, image=photograph, mask=mask)
    assert np.abs(row["image"] - image.numpy().astype(int)).mean() < 0.15
    assert (row["mask"] != moved.numpy()).mean() < 0.001


# When a rotation expands, torchvision's boxes are up to a pixel off its image. The tests by painting cover that.
@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("name", [name for name in FIXED if name != "rotation that expands"])
def test_boxes_are_torchvisions(photograph, name, box_format):
    """torchvision moves corners here, since in other formats its rounding can drop a box that touches the edge."""
    convert = v2.ConvertBoundingBoxFormat(box_format.upper())
    given = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(HEIGHT, WIDTH))
    recipe = v2.Compose([FIXED[name], v2.SanitizeBoundingBoxes(min_size=8)])
    image = tv_tensors.Image(photograph.transpose(2, 0, 1))
    right = recipe({"image": image, "boxes": given, "labels": torch.tensor(LABELS)})
    options = {"boxes": "boxes", "box_labels": "labels", "box_format": box_format}
    row = only(recipe, options, image=photograph, boxes=convert(given).numpy(), labels=LABELS)
    np.testing.assert_allclose(row["boxes"], convert(right["boxes"]).numpy(), atol=1e-3)
    assert row["labels"].tolist() == right["labels"].tolist()


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_masks_follow_padding_that_copies_pixels_and_boxes_refuse_it(photograph, mode):
    recipe = v2.Pad([4, 9, 30, 1], padding_mode=mode)
    row = only(recipe, {"masks": "mask"}, image=photograph, mask=photograph[..., 1])
    right = np.pad(photograph, [(9, 1), (4, 30), (0, 0)], mode)
    np.testing.assert_array_equal(row["image"].transpose(1, 2, 0), right)
    np.testing.assert_array_equal(row["mask"], right[..., 1])
    with pytest.raises(ValueError, match='with `boxes`, `padding_mode` must be "constant"'):
        copies(image=photograph, boxes=BOXES).augment(recipe, boxes="boxes")


def test_a_bicubic_warp_is_pillows(photograph):
    recipe = affine(20, 0.9, (5, 0), interpolation=Mode.BICUBIC, fill=(1, 50, 250))
    right = np.asarray(recipe(Image.fromarray(photograph)), int)
    assert np.abs(only(recipe, {}, image=photograph)["image"].transpose(1, 2, 0) - right).mean() < 0.3


@pytest.mark.parametrize("fill", [None, 0])
def test_a_policy_blends_a_small_images_edge_as_torchvision_does(fill):
    """On white, no change of colour leaves a level that differs from pixel to pixel, and every warp does."""
    white = np.full((16, 16, 3), 255, "uint8")
    recipe = v2.RandAugment(1, 20, interpolation=Mode.BILINEAR, fill=fill)
    torch.manual_seed(0)
    right = np.stack([recipe(torch.tensor(white).permute(2, 0, 1)).numpy() for _ in range(200)]).astype(int)
    warped = [row["image"] for row in rows_of(copies(60, image=white).augment(recipe)) if np.ptp(row["image"]) > 200]
    assert len(warped) > 10
    assert max(np.abs(right - image).mean((1, 2, 3)).min() for image in warped) < 0.2


def test_a_mask_takes_the_value_under_each_pixels_centre_when_the_image_is_blended(photograph):
    mask = np.arange(HEIGHT * WIDTH, dtype="int32").reshape(HEIGHT, WIDTH)
    row = only(v2.Resize((32, 64), Mode.BICUBIC), {"masks": "mask"}, image=photograph, mask=mask)
    rows, columns = (2 * np.arange(32) + 1) * HEIGHT // 64, (2 * np.arange(64) + 1) * WIDTH // 128
    np.testing.assert_array_equal(row["mask"], mask[np.ix_(rows, columns)])


# ---- Random settings ------------------------------------------------------------------------------------------------

RANDOM = {
    "crops": [v2.RandomResizedCrop(64, interpolation=Mode.BICUBIC), v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()],
    "padding": [v2.Resize(70), v2.RandomCrop(80, padding=3, pad_if_needed=True), v2.RandomHorizontalFlip()],
    "affine": [v2.RandomAffine(40, (0.2, 0.2), (0.7, 1.4), 10, Mode.BILINEAR), v2.CenterCrop(80)],
    "expanding": [v2.RandomRotation(180, expand=True)],
}


def assert_lies_on_the_paint(row, exact_boxes):
    seen = classes_seen(row["image"])
    assert (row["mask"] != seen).mean() < 0.01
    assert set(np.unique(row["mask"])) <= {0, *row["labels"]}
    for box, label in zip(row["boxes"], row["labels"], strict=True):
        assert 0 <= box[0] < box[2] <= seen.shape[1] and 0 <= box[1] < box[3] <= seen.shape[0]
        if (row["mask"] == label).any():
            inwards = (np.array(hull_of(row["mask"] == label)) - box) * [1, 1, -1, -1]
            assert inwards.min() > -1.6
            assert inwards.max() < 1.6 or not exact_boxes


def painted_source(count):
    classes = painted_classes()
    image, mask = (encoded(Image.fromarray(pixels)) for pixels in (COLOURS[classes], classes))
    return table_of(count, image=image, mask=mask, boxes=BOXES.astype(int).tolist(), labels=LABELS.tolist())


FOLLOWERS = {"masks": "mask", "boxes": "boxes", "box_labels": "labels"}


@pytest.mark.parametrize("name", RANDOM)
def test_masks_and_boxes_lie_on_what_was_painted(name):
    rows = rows_of(painted_source(24).augment(RANDOM[name], **FOLLOWERS))
    assert len({row["boxes"].tobytes() for row in rows}) > 20
    for row in rows:
        # A turned box that is then cut may be larger than what is left in it.
        assert_lies_on_the_paint(row, exact_boxes=name != "affine")


def test_each_view_has_its_own_masks_and_boxes_with_any_number_of_workers():
    source = painted_source(8).augment(views={name: RANDOM[name] for name in ("crops", "padding")}, **FOLLOWERS)
    alone = rows_of(source, num_workers=0)
    np.testing.assert_equal(rows_of(source, num_workers=2), alone)
    for row in alone:
        for view in "crops", "padding":
            fields = {name: row[f"{view}.{name}"] for name in ("mask", "boxes", "labels")}
            assert_lies_on_the_paint({"image": row[view], **fields}, exact_boxes=True)


def test_masks_and_boxes_follow_randaugments_warps_and_not_its_colours():
    classes = painted_classes()
    fields = {"image": COLOURS[classes], "mask": classes, "boxes": BOXES.astype(int), "labels": LABELS}
    rows = rows_of(copies(60, **fields).augment(v2.RandAugment(1, 15), **FOLLOWERS))
    moved = [row for row in rows if (row["mask"] != classes).any()]
    assert 10 < len(moved) < 35
    for row in moved:
        assert_lies_on_the_paint(row, exact_boxes=False)
        np.testing.assert_array_equal(classes_seen(row["image"]), row["mask"])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_and_boxes_lie_on_an_image_that_exif_turns(orientation):
    classes = painted_classes()
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    image, mask = (encoded(Image.fromarray(pixels), exif=exif) for pixels in (COLOURS[classes], classes))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(mask))))
    boxes = [[int(side) for side in hull_of(upright == label)] for label in LABELS]
    source = table_of(3, image=image, mask=mask, boxes=boxes, labels=LABELS.tolist())
    for row in rows_of(source.augment(RANDOM["crops"], exif=True, **FOLLOWERS)):
        assert_lies_on_the_paint(row, exact_boxes=True)


def test_a_mask_lies_on_a_jpeg_that_is_decoded_at_a_reduced_size():
    classes = painted_classes().repeat(7, 0).repeat(7, 1)
    image = encoded(Image.fromarray(COLOURS[classes]), "JPEG", quality=95, subsampling=0)
    boxes = (BOXES.astype(int) * 7).tolist()
    source = table_of(8, image=image, mask=encoded(Image.fromarray(classes)), boxes=boxes, labels=LABELS.tolist())
    for row in rows_of(source.augment(RANDOM["crops"], **FOLLOWERS)):
        assert_lies_on_the_paint(row, exact_boxes=True)


# ---- The forms of masks ---------------------------------------------------------------------------------------------

CROP = v2.CenterCrop((50, 71))


def cropped(array):
    return array[..., 20:70, 25:96]


def with_palette(classes):
    image = Image.fromarray(classes)
    image.putpalette(COLOURS.tobytes())
    return image


@pytest.mark.parametrize("kind", ["grey", "palette", "one bit", "depth"])
def test_an_encoded_mask_keeps_its_stored_values(photograph, kind):
    classes = painted_classes()
    depths = np.random.default_rng(0).integers(500, 621, classes.shape).astype("uint16")
    values = {"one bit": classes > 0, "depth": depths}.get(kind, classes)
    mask = with_palette(values) if kind == "palette" else Image.fromarray(values)
    source = table_of(image=encoded(Image.fromarray(photograph)), mask=encoded(mask))
    recipe = [CROP, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.2] * 3)]
    for dtype in None, "uint16", "float32":
        (row,) = rows_of(source.augment(recipe, masks="mask", mask_dtype=dtype))
        np.testing.assert_array_equal(row["mask"], cropped(values).astype(dtype or "int64"), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(HEIGHT, WIDTH), (HEIGHT, WIDTH, 1), (1, HEIGHT, WIDTH), (5, HEIGHT, WIDTH)])
def test_an_array_keeps_its_dtype_and_its_dimensions(photograph, dtype, shape):
    mask = np.random.default_rng(0).uniform(0, 2 if dtype == "bool" else 100, shape)
    mask = (mask > 1 if dtype == "bool" else mask).astype(dtype)
    right = cropped(mask[..., 0])[..., None] if shape[-1] == 1 else cropped(mask)
    np.testing.assert_array_equal(only(CROP, {"masks": "m"}, image=photograph, m=mask)["m"], right, strict=True)


@pytest.mark.parametrize(("operation", "setting"), [(v2.Pad, 2), (v2.RandomRotation, (30, 30))])
def test_a_fill_need_only_fit_the_dtype_that_is_delivered(photograph, operation, setting):
    classes = painted_classes()
    recipe = operation(setting, fill={tv_tensors.Image: 0, tv_tensors.Mask: -100})
    source = table_of(image=encoded(Image.fromarray(photograph)), mask=encoded(Image.fromarray(classes)))
    (row,) = rows_of(source.augment(recipe, masks="mask"))
    np.testing.assert_array_equal(row["mask"], recipe(tv_tensors.Mask(classes.astype("int64"))).numpy(), strict=True)
    with pytest.raises(ValueError, match="fill -100 does not fit uint8"):
        source.augment(recipe, masks="mask", mask_dtype="uint8")


def test_a_mask_that_is_not_named_as_one_is_an_error(photograph):
    source = table_of(image=encoded(Image.fromarray(photograph)), mask=encoded(Image.fromarray(painted_classes())))
    with pytest.raises(ValueError, match="masks"):
        rows_of(source.augment(CROP))


def test_folders_of_images_and_masks_are_aligned_by_one_stage_after_their_zip(tmp_path):
    classes = painted_classes()
    for folder, pixels in {"images": COLOURS[classes], "masks": classes}.items():
        (tmp_path / folder).mkdir()
        for i in range(8):
            Image.fromarray(np.roll(pixels, 9 * i, 1)).save(tmp_path / folder / f"{i}.png")
    crop = {"size": 48, "crop": "random"}
    with pytest.raises(ValueError, match="augment"):
        ringfeed.zip(a=ringfeed.open(tmp_path / "images", **crop), b=ringfeed.open(tmp_path / "masks", **crop))
    pairs = ringfeed.zip(image=ringfeed.open(tmp_path / "images"), mask=ringfeed.open(tmp_path / "masks"))
    for row in rows_of(pairs.augment(v2.RandomCrop(48), masks="mask"), num_workers=2):
        np.testing.assert_array_equal(row["mask"], classes_seen(row["image"]))


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((HEIGHT, WIDTH, 3), "uint8"), "channels last"),
        (np.zeros(WIDTH, "uint8"), r"an array of \[height\]\[width\]"),
        (np.zeros((WIDTH, HEIGHT), "uint8"), "121"),
    ],
)
def test_an_array_that_cannot_be_the_images_mask_is_refused(photograph, mask, message):
    with pytest.raises(ValueError, match=message):
        only(CROP, {"masks": "mask"}, image=photograph, mask=mask)


def test_instance_masks_are_dropped_with_their_boxes_and_can_be_padded(photograph):
    stack = painted_classes() == LABELS[:, None, None]

    def objects(sample):
        kept = slice(sample["n"])
        return {"image": photograph, "masks": stack[kept], "boxes": BOXES[kept], "labels": LABELS[kept]}

    fields = [
        Field("image", "uint8", photograph.shape),
        Field("masks", "bool", (-1, -1, -1)),
        Field("boxes", "float32", (-1, 4)),
        Field("labels", "int64", (-1,)),
    ]
    source = ringfeed.from_arrays({"n": np.array([4, 0, 1])}).transform(objects, fields=fields)
    source = source.augment(CROP, masks="masks", boxes="boxes", box_labels=["labels", "masks"])
    (batch,) = DataLoader(source.pad({"masks": False, "boxes": 0, "labels": -1}), 3)
    assert batch["labels"].tolist() == [[1, 2], [-1, -1], [1, -1]]
    assert batch["boxes"][0].tolist() == [[0, 0, 25, 20], [35.5, 30.25, 71, 50]]
    np.testing.assert_array_equal(batch["masks"], cropped(stack[:2]) & (batch["labels"] > 0)[..., None, None])


def test_padding_that_was_asked_for_before_the_stage_still_holds(photograph):
    def objects(sample):
        height = 60 + sample["n"]
        return {
            "image": photograph[:height],
            "mask": photograph[:height, :, 0],
            "boxes": BOXES[: sample["n"]].astype(int),
        }

    fields = [Field("image", "uint8", (-1, -1, 3)), Field("mask", "uint8", (-1, -1)), Field("boxes", "int64", (-1, 4))]
    source = ringfeed.from_arrays({"n": np.array([1, 2])}).transform(objects, fields=fields)
    source = source.pad({"image": 7, "mask": 255, "boxes": -1})
    (batch,) = DataLoader(source.augment(v2.Pad(1), masks="mask", mask_dtype="float32", boxes="boxes"), 2)
    assert batch["boxes"][0].tolist() == [[11, 9, 51, 41], [-1] * 4]
    assert batch["mask"][0, -2:, 5].tolist() == [0, 255]
    assert batch["image"][0, 0, -2:, 5].tolist() == [0, 7]
    (batch,) = DataLoader(source.augment(CROP, masks="mask", boxes="boxes"), 2)
    assert batch["mask"].shape == (2, 50, 71)


# ---- The forms of boxes ---------------------------------------------------------------------------------------------

BIG = 2**62 + 1
OBJECTS = [
    {"bbox": [[0.0, 0, 5, 5], [30, 30, 20.5, 100]], "category": [1, 2], "name": ['a"],', "b\\"], "id": [[1], [2, BIG]]},
    {"bbox": [], "category": [], "name": [], "id": []},
    None,
]


def write_objects(folder, kind, image):
    rows = [{"objects": objects} for objects in OBJECTS]
    if kind == "jsonl":
        (folder / "image.png").write_bytes(image)
        (folder / "rows.jsonl").write_text("".join(json.dumps({"image": "image.png", **row}) + "\n" for row in rows))
        fields = ["image", *(f"objects.{name}" for name in OBJECTS[0])]
        return ringfeed.open(folder / "rows.jsonl", fields=fields).read_files(["image"], root=folder)
    table = pa.Table.from_pylist([{"image": image, **row} for row in rows])
    if kind == "parquet":
        pq.write_table(table, folder / "rows.parquet")
        return ringfeed.open(folder / "rows.parquet")
    features = datasets.Features.from_arrow_schema(table.schema)
    features["image"] = datasets.Image(decode=False)
    features["objects"]["bbox"] = datasets.List(datasets.List(datasets.Value("float32"), length=4))
    return ringfeed.from_arrow(datasets.Dataset.from_list([{"image": image, **row} for row in rows], features))


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "huggingface"])
def test_boxes_and_labels_come_as_lists_from_any_table(tmp_path, photograph, kind):
    source = write_objects(tmp_path, kind, encoded(Image.fromarray(photograph)))
    labels = ["objects.category", "objects.name", "objects.id"]
    some, none, null = rows_of(source.augment(CROP, boxes="objects.bbox", box_labels=labels, box_format="xywh"))
    assert some["objects.bbox"].tolist() == [[5, 10, 20.5, 40]]
    assert [list(some[name]) for name in labels] == [[2], ["b\\"], [[2, BIG]]]
    assert none["objects.bbox"].shape == (0, 4)
    assert [list(none[name]) for name in labels] == [[], [], []]
    assert [null[name] for name in ("objects.bbox", *labels)] == [None] * 4


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "huggingface"])
def test_boxes_must_be_named_and_their_labels_are_then_found(tmp_path, photograph, kind):
    source = write_objects(tmp_path, kind, encoded(Image.fromarray(photograph)))
    with pytest.raises(ValueError, match=r"`objects\.bbox` may be boxes"):
        source.augment(CROP)
    row = rows_of(source.augment(CROP, boxes="objects.bbox", box_format="xywh"))[0]
    assert (row["objects.category"].tolist(), row["objects.name"]) == ([2], ["b\\"])


def test_boxes_inside_one_field_of_json_are_not_left_behind_in_silence(tmp_path, photograph):
    write_objects(tmp_path, "jsonl", encoded(Image.fromarray(photograph)))
    source = ringfeed.open(tmp_path / "rows.jsonl").read_files(["image"], root=tmp_path)
    with pytest.raises(ValueError, match="`objects` may hold boxes"):
        source.augment(CROP)


@pytest.mark.parametrize(("box_labels", "kept"), [(None, 2), ("labels", 2), ([], 4)])
def test_a_mask_for_each_box_goes_with_it_unless_nothing_is_to(photograph, box_labels, kept):
    stack = painted_classes() == LABELS[:, None, None]
    options = {"masks": "masks", "boxes": "boxes", "box_labels": box_labels}
    row = only(CROP, options, image=photograph, masks=stack, boxes=BOXES, labels=LABELS)
    np.testing.assert_array_equal(row["masks"], cropped(stack[:kept]))
    assert row["labels"].tolist() == LABELS[:kept].tolist()


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64"])
def test_a_lone_box_and_its_label_become_lists_of_one_or_none(photograph, dtype):
    arrays = {"image": np.stack([photograph] * 2), "box": BOXES[[0, 2]].astype(dtype), "label": np.array([7, 8])}
    kept, dropped = rows_of(ringfeed.from_arrays(arrays).augment(CROP, boxes="box", box_labels="label"))
    np.testing.assert_array_equal(kept["box"], np.array([[0, 0, 25, 20]], "float32"), strict=True)
    assert (kept["label"].tolist(), dropped["label"].tolist(), dropped["box"].shape) == ([7], [], (0, 4))


def test_a_box_that_overhangs_is_clipped_whether_or_not_a_step_moves_it(photograph):
    source = copies(8, image=photograph, boxes=np.array([[-5, -5, 300, 20], [200, 0, 210, 9]]))
    for row in rows_of(source.augment(v2.RandomHorizontalFlip(), boxes="boxes")):
        assert row["boxes"].tolist() == [[0, 0, WIDTH, 20]]


@pytest.mark.parametrize(
    ("boxes", "labels", "message"),
    [
        ([[50, 40, 20, 10]], [1], "box 0 is .* ends before it begins when read as xyxy.*`box_format`"),
        ([[1, 2, 3, 4], [0, 0, math.nan, 5]], [1, 2], "box 1 is .*`box_format`"),
        ([[0.5, 0.5, 0.7, 0.9]], [1], "`box_format` counts in pixels"),
        ([[1, 2, 3, 4, 5]], [1], "has 5 numbers"),
        ([[1, 2, 3, 4]], [1, 2], "labels.*2 entries for 1 boxes"),
    ],
)
def test_boxes_that_make_no_sense_are_a_bad_sample(photograph, boxes, labels, message):
    def objects(sample):
        given = (boxes, labels) if sample["bad"] else (BOXES, LABELS)
        return {"image": photograph, "boxes": np.array(given[0], "float32"), "labels": np.array(given[1])}

    fields = [Field("image", "uint8", photograph.shape), Field("boxes", "float32", (-1, -1))]
    source = ringfeed.from_arrays({"bad": np.array([True, False])})
    source = source.transform(objects, fields=[*fields, Field("labels", "int64", (-1,))])
    source = source.augment(CROP, boxes="boxes", box_labels="labels")
    with pytest.raises(ringfeed.SampleError, match=message):
        rows_of(source)
    (batch,) = DataLoader(source, 2, on_error="skip")
    assert [labels.tolist() for labels in batch["labels"]] == [[1, 2]]
