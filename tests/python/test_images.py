"""Images, against Pillow. The bounds here are those that ringfeed-formats(5) states."""

import io
import itertools
import struct
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps
from storage_server import Server

BILINEAR = Image.Resampling.BILINEAR
ORIENTATION = 0x112


def scene(width, height, seed=0):
    """Like a photograph, it has detail at every scale, and more in brightness than in colour."""
    rng = np.random.default_rng(seed)
    total = np.full((height, width, 3), 128.0)
    for cell in (1, 3, 9, 27):
        coarse = (height // cell + 1, width // cell + 1)
        layer = rng.normal(128, 22, (*coarse, 1)) + rng.normal(0, min(2 * cell, 25), (*coarse, 3))
        total += np.asarray(Image.fromarray(layer.clip(0, 255).astype("uint8")).resize((width, height))) - 128.0
    return Image.fromarray(total.clip(0, 255).astype("uint8"))


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "uint8"))


def save_jpegs(folder, width, height):
    image = scene(width, height)
    variants = {
        "444": (image, {"subsampling": 0}),
        "422": (image, {"subsampling": 1}),
        "420": (image, {"subsampling": 2}),
        "progressive": (image, {"progressive": True}),
        "restarts": (image, {"restart_marker_blocks": 3}),
        "rgb": (image, {"keep_rgb": True}),
        "grey": (image.convert("L"), {}),
        "cmyk": (Image.merge("CMYK", (*image.split(), scene(width, height, 1).convert("L"))), {}),
    }
    for name, (variant, options) in variants.items():
        variant.save(folder / f"{name}.jpg", quality=90, **options)


@pytest.fixture
def load(cat):
    """Pairs of ringfeed's pixels and Pillow's image."""

    def run(path, **options):
        samples = cat(path, fields=["image", "path"], **options)
        assert samples
        return [(np.array(sample["image"]), Image.open(sample["path"]).convert("RGB")) for sample in samples]

    return run


def distance(ours, image):
    assert ours.shape == np.asarray(image).shape
    return np.abs(ours - np.asarray(image))


def resize_shorter(image, side):
    short = min(image.size)
    return image.resize([side * length // short for length in image.size], BILINEAR)


def centre_crop(image, height, width):
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


@pytest.mark.parametrize("size", [(67, 45), (1, 1), (3, 19)])
def test_jpegs_have_the_pixels_of_pillow(tmp_path, load, size):
    save_jpegs(tmp_path, *size)
    scene(*size).save(tmp_path / "a-png.JPEG", "PNG")
    assert [distance(*pair).max() for pair in load(tmp_path)] == [0] * 9


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_bytes(samples, colour, depth, interlaced, extra):
    """Pillow writes neither interlaced images nor every depth."""
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b""
    for x, y, across, down in adam7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across]:
            rows += b"\0" + np.packbits(row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1).tobytes()
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], depth, colour, 0, 0, interlaced)
    parts = [chunk(b"IHDR", header), extra, chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def test_every_kind_of_png_has_the_pixels_of_pillow(tmp_path, cat):
    rng = np.random.default_rng(0)
    kinds = {0: (1, [1, 2, 4, 8, 16]), 2: (3, [8, 16]), 3: (1, [1, 2, 4, 8]), 4: (2, [8, 16]), 6: (4, [8, 16])}
    expected = []
    for colour, (channels, depths) in kinds.items():
        for depth, interlaced, transparent in itertools.product(depths, [0, 1], [False, True]):
            samples = rng.integers(0, 1 << depth, (11, 13, channels))
            extra = chunk(b"gAMA", struct.pack(">I", 20000))
            extra += chunk(b"PLTE", rng.bytes(3 << depth)) if colour == 3 else b""
            extra += chunk(b"tRNS", bytes(2 * channels)) if transparent and colour < 4 else b""
            path = tmp_path / f"{len(expected):02}.png"
            path.write_bytes(png_bytes(samples, colour, depth, interlaced, extra))
            image = Image.open(path)
            if image.mode == "I;16":  # which convert() would clip rather than scale
                image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
            expected.append(image.convert("RGBA").convert("RGB"))

    assert [s["image"] for s in cat(tmp_path)] == [np.asarray(image).tolist() for image in expected]
    cropped = [np.asarray(centre_crop(image, 4, 6)).tolist() for image in expected]
    assert [s["image"] for s in cat(tmp_path, crop="center", size=[4, 6])] == cropped


@pytest.mark.parametrize(
    ("options", "transform"),
    [
        ({"size": [20, 33]}, lambda p: p.resize((33, 20), BILINEAR)),
        ({"resize": [70, 3]}, lambda p: p.resize((3, 70), BILINEAR)),
        ({"resize": 17}, lambda p: resize_shorter(p, 17)),
        ({"resize": 37, "crop": "center", "size": 32}, lambda p: centre_crop(resize_shorter(p, 37), 32, 32)),
        ({"resize": 8, "crop": "center", "size": [7, 5]}, lambda p: centre_crop(resize_shorter(p, 8), 7, 5)),
    ],
)
def test_resizing_is_within_one_level_of_pillow_even_on_noise(tmp_path, load, options, transform):
    save_jpegs(tmp_path, 131, 75)
    for number, size in enumerate([(9, 7), (37, 37), (50, 203), (701, 333)]):
        noise(*size).save(tmp_path / f"{number}.png")
    for ours, image in load(tmp_path, full_decode=True, **options):
        assert distance(ours, transform(image)).max() <= 1


def test_a_picture_smaller_than_its_crop_is_enlarged_to_cover_it(tmp_path, load):
    noise(30, 10).save(tmp_path / "a.png")
    [(ours, image)] = load(tmp_path, crop="center", size=20)
    assert distance(ours, centre_crop(resize_shorter(image, 20), 20, 20)).max() <= 1


@pytest.mark.parametrize("side", [75, 37, 18, 9])
def test_reduced_decoding_stays_near_pillow(tmp_path, load, side):
    save_jpegs(tmp_path, 403, 301)
    for ours, image in load(tmp_path, resize=side, crop="center", size=side - 2):
        away = distance(ours, centre_crop(resize_shorter(image, side), side - 2, side - 2))
        assert away.mean() < 1.1
        assert away.max() <= 8


def boxes_like(ours, image, width, height, most):
    """Each place and flip at which Pillow's crop of this size, resized, is ours."""
    places = itertools.product(range(image.width - width + 1), range(image.height - height + 1), [False, True])
    size = ours.shape[1::-1]
    return [
        (left, top, flip)
        for left, top, flip in places
        if distance(
            ours[:, ::-1] if flip else ours,
            image.crop((left, top, left + width, top + height)).resize(size, BILINEAR),
        ).max()
        <= most
    ]


@pytest.mark.parametrize(
    ("options", "box", "most"),
    [
        ({"crop": "random", "size": [18, 32]}, (32, 18), 0),
        ({"crop": "random_resized", "size": [11, 40], "scale": [0.4, 0.4], "ratio": [16 / 9, 16 / 9]}, (32, 18), 1),
    ],
)
def test_a_random_crop_is_one_of_pillow_s_though_only_that_part_is_decoded(tmp_path, load, options, box, most):
    save_jpegs(tmp_path, 60, 24)
    found = [boxes_like(*pair, *box, most) for pair in load(tmp_path, flip=True, **options)]
    assert all(len(boxes) == 1 for boxes in found)
    assert len({boxes[0] for boxes in found}) >= 7
    assert {boxes[0][2] for boxes in found} == {False, True}


def test_crops_follow_the_seed_and_the_epoch(tmp_path, cat):
    noise(40, 40).save(tmp_path / "a.png")
    runs = [[], ["--workers", 2], ["--seed", 1], ["--epoch", 1]]
    crops = [str(cat(tmp_path, *run, crop="random_resized", size=4)) for run in runs]
    assert crops[0] == crops[1]
    assert len(set(crops)) == 3


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_orientation_is_applied_only_on_request(tmp_path, cat, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        scene(99, 70).save(tmp_path / f"{orientation}.{suffix}", exif=exif)
    stored = [Image.open(path) for path in sorted(tmp_path.iterdir())]
    upright = [ImageOps.exif_transpose(image) for image in stored]

    def farthest(images, **options):
        pairs = zip(cat(tmp_path, **options), images, strict=True)
        return max(distance(np.array(sample["image"]), image).max() for sample, image in pairs)

    assert farthest(stored) == 0
    assert farthest(upright, exif=True) == 0
    assert farthest([centre_crop(p, 21, 10) for p in upright], exif=True, crop="center", size=[21, 10]) == 0
    assert farthest([resize_shorter(p, 15) for p in upright], exif=True, resize=15) <= (8 if suffix == "jpg" else 1)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_dtypes_layouts_and_channels(tmp_path, load, layout):
    noise(75, 5).save(tmp_path / "a.png")
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    def check(expect, **options):
        [(ours, image)] = load(tmp_path, layout=layout, **options)
        expected = np.atleast_3d(expect(image))
        np.testing.assert_allclose(ours, expected.transpose(2, 0, 1) if layout == "chw" else expected, 0, 1e-6)

    check(np.asarray)
    check(lambda p: np.asarray(p) / 255, dtype="float32")
    check(lambda p: (np.asarray(p) / 255 - mean) / std, mean=mean, std=std)
    check(lambda p: np.asarray(p.convert("L")), channels=1)
    check(lambda p: np.asarray(p.convert("L")) / 255 * 2 - 1, channels=1, mean=0.5, std=[0.5])


def test_the_usual_pipeline_gives_floats_with_channels_first(tmp_path, cat):
    for name in ["dog", "cat"]:
        (tmp_path / name).mkdir()
        scene(40, 30).save(tmp_path / name / "a.jpg")
    samples = cat(tmp_path, crop="random_resized", size=8, flip=True, mean=[0.5] * 3, std=[0.25] * 3)
    assert [(np.shape(s["image"]), s["label"]) for s in samples] == [((3, 8, 8), 0), ((3, 8, 8), 1)]
    assert np.min(samples[0]["image"]) < 0


def test_the_pictures_of_a_sample_are_cropped_alike_and_a_missing_one_is_null(tmp_path, cat):
    image = io.BytesIO()
    noise(30, 30).save(image, "PNG")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ["1.in.png", "1.out.png", "1.bin", "2.in.png", "2.bin"]:
            member = tarfile.TarInfo(name)
            member.size = image.tell()
            archive.addfile(member, io.BytesIO(image.getvalue()))

    first, second = cat(tmp_path, crop="random_resized", size=5, flip=True)
    assert np.shape(first["in.png"]) == (5, 5, 3)
    assert first["in.png"] == first["out.png"] != second["in.png"]
    assert second["out.png"] is None
    assert isinstance(first["bin"], str)
    assert cat(tmp_path, decode=["bin"])[0]["bin"] == np.asarray(noise(30, 30)).tolist()


def test_a_picture_can_come_through_a_pipe(tmp_path, tool):
    noise(200, 150).save(tmp_path / "a.png")
    assert tool("cat", "-", input=(tmp_path / "a.png").read_bytes()).stdout == tool("cat", tmp_path).stdout


def test_a_pack_keeps_the_files_and_a_snapshot_the_labels(tmp_path, tool, cat):
    for number, name in enumerate(["é/deep/1.jpg", "a/1.jpg", "a b/1.jpg"]):
        (tmp_path / "all" / name).parent.mkdir(parents=True)
        scene(20, 10, number).save(tmp_path / "all" / name)
    expected = cat(tmp_path / "all", size=4)
    assert [sample["label"] for sample in expected] == [0, 1, 2]

    tool("pack", tmp_path / "all", "--to", tmp_path / "packed")
    assert cat(tmp_path / "packed", mode="map") == cat(tmp_path / "all", decode=False)
    assert cat(tmp_path / "packed", mode="map", size=4) == expected
    tool("snapshot", ".", "--to", "snapshot.json", cwd=tmp_path / "all")
    assert cat(tmp_path / "all" / "snapshot.json", size=4) == expected
    with Server(tmp_path) as server:
        options = {"fields": ["label", "class"], "cache_dir": str(tmp_path / "cache")}
        served = cat(f"{server.url}/all/snapshot.json", **options)
    assert served == [{"label": label, "class": name} for label, name in enumerate(["a", "a b", "é"])]
    assert tool("cat", "snapshot.json", cwd=tmp_path / "all").stdout == tool("cat", tmp_path / "all").stdout


def test_a_column_of_a_parquet_file_is_decoded(tmp_path, cat):
    image = io.BytesIO()
    noise(5, 4).save(image, "PNG")
    rows = [{"image": {"bytes": image.getvalue(), "path": "a.png"}, "label": 7}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    expected = {"image.bytes": np.asarray(noise(5, 4)).tolist(), "image.path": "a.png", "label": 7}
    assert cat(tmp_path / "a.parquet", decode=True) == [expected]
