"""WebP images and masks, against Pillow."""

import struct

import numpy as np
from PIL import Image, ImageOps
from test_images import ORIENTATION, centre_crop, png_bytes, scene

import ringfeed


def save_webps(folder, width, height):
    image = scene(width, height)
    clear = Image.merge("RGBA", (*image.split(), scene(width, height, 1).convert("L").point(lambda v: v // 128 * v)))
    frames = {"save_all": True, "append_images": [scene(width, height, 2)]}
    for lossless in [False, True]:
        image.save(folder / f"plain-{lossless}.webp", lossless=lossless)
        image.convert("L").save(folder / f"grey-{lossless}.webp", lossless=lossless)
        clear.save(folder / f"alpha-{lossless}.webp", lossless=lossless, exact=True)
        image.save(folder / f"animation-{lossless}.webp", lossless=lossless, **frames)
        clear.save(folder / f"clear-animation-{lossless}.webp", lossless=lossless, **frames)


def pixels(image):
    return np.asarray(image.convert("RGB")).tolist()


def test_every_kind_of_webp_has_the_pixels_of_pillow(tmp_path, cat):
    save_webps(tmp_path, 45, 38)
    images = [Image.open(path) for path in sorted(tmp_path.iterdir())]
    assert [s["image"] for s in cat(tmp_path)] == [pixels(image) for image in images]
    cropped = [pixels(centre_crop(image, 12, 23)) for image in images]
    assert [s["image"] for s in cat(tmp_path, crop="center", size=[12, 23])] == cropped


def test_a_first_frame_that_covers_only_a_part_lies_on_black(tmp_path, cat):
    first = Image.new("RGBA", (30, 20))
    first.paste(scene(9, 7), (12, 6))
    scene(30, 20, 3).save(tmp_path / "0-leaves-pixels-behind.webp")
    first.save(tmp_path / "1.webp", save_all=True, append_images=[scene(30, 20)], lossless=True)
    stored = (tmp_path / "1.webp").read_bytes()
    assert struct.unpack_from("<H", stored, stored.index(b"ANMF") + 8) == (12 // 2,)

    image = Image.open(tmp_path / "1.webp")
    assert cat(tmp_path)[1]["image"] == pixels(image)
    assert cat(tmp_path, crop="center", size=10)[1]["image"] == pixels(centre_crop(image, 10, 10))


def test_the_exif_orientation_of_a_webp_is_applied_only_on_request(tmp_path, cat):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        with_prefix = exif.tobytes()
        # Pillow takes one prefix off, and so writes half of these with one.
        scene(21, 14).save(tmp_path / f"{orientation}.webp", exif=with_prefix[: 6 * (orientation % 2)] + with_prefix)
    stored = [Image.open(path) for path in sorted(tmp_path.iterdir())]
    assert [s["image"] for s in cat(tmp_path)] == [pixels(image) for image in stored]
    assert [s["image"] for s in cat(tmp_path, exif=True)] == [pixels(ImageOps.exif_transpose(i)) for i in stored]


def test_masks_of_every_format_have_the_values_that_pillow_reads(tmp_path):
    grey = scene(21, 14).convert("L")
    deep = Image.fromarray(np.asarray(grey).astype("uint16") + 500)
    masks = {"grey.jpg": grey, "colour.jpg": grey.convert("RGB"), "grey.webp": grey, "deep.png": deep}
    masks |= {f"{mode}.png": grey.convert(mode) for mode in ["1", "L", "LA", "RGB"]}
    masks |= {f"palette-{count}.png": scene(21, 14).quantize(count) for count in [2, 4, 16, 200]}
    for name, mask in masks.items():
        mask.save(tmp_path / name, lossless=True)
    samples = np.random.default_rng(0).integers(0, 4, (14, 21, 1))
    for depth in [2, 4, 8, 16]:
        (tmp_path / f"interlaced-{depth}.png").write_bytes(png_bytes(samples, 0, depth, 1, b""))

    source = ringfeed.open(tmp_path, fields=["image", "path"], masks=["image"])
    assert len(source) == len(masks) + 4
    for sample in (source[i] for i in range(len(source))):
        assert np.array_equal(sample["image"], np.atleast_3d(Image.open(sample["path"]))[..., 0]), sample["path"]
