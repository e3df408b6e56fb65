"""Makes a folder of JPEGs that costs as much to load as ImageNet does, out of a few real photographs.

Each image is a random cut of one photograph. Most are about 500 x 375 and 110 kB; three quarters are 4:4:4 and a
fifth 4:2:0; a few are grey, and a few very large. The same seed, photographs and Pillow give the same files.
"""

import argparse
import io
import random
import sys
from pathlib import Path
from typing import TypeVar

from PIL import Image

PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")  # Debian's package mate-backgrounds

# Each choice with its share of the images.
SIZES = {(500, 375): 50, (500, 333): 20, (375, 500): 14, (333, 500): 7, (500, 500): 4, (250, 188): 4, (2400, 1800): 1}
COLOURS = {"4:4:4": 75, "4:2:0": 20, "4:2:2": 3, "grey": 2}
BYTES_A_PIXEL = 0.58  # 110 kB at 500 x 375
LARGE = 1_000_000  # pixels; cameras save such images at a lower rate

T = TypeVar("T")


def pick(rng: random.Random, shares: dict[T, int]) -> T:
    return rng.choices(list(shares), list(shares.values()))[0]


def cut(rng: random.Random, photograph: Image.Image, size: tuple[int, int]) -> Image.Image:
    zoom = min(photograph.width / size[0], photograph.height / size[1]) * rng.uniform(0.6, 1)
    width, height = size[0] * zoom, size[1] * zoom
    left, top = rng.uniform(0, photograph.width - width), rng.uniform(0, photograph.height - height)
    return photograph.resize(size, Image.Resampling.LANCZOS, (left, top, left + width, top + height))


def encode(image: Image.Image, colour: str, quality: int) -> bytes:
    file = io.BytesIO()
    if colour == "grey":
        image.convert("L").save(file, "JPEG", quality=quality)
    else:
        image.save(file, "JPEG", quality=quality, subsampling=colour)
    return file.getvalue()


def encode_near(image: Image.Image, colour: str, size: float) -> bytes:
    """Decoding time follows the bytes, so the quality is lowered until the file is no larger than `size`."""
    for quality in (100, 99, 98, 97, 96, 94, 90):
        data = encode(image, colour, quality)
        if len(data) <= size:
            break
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the class folders")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--classes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photographs", type=Path, default=PHOTOGRAPHS, help="a folder of large JPEGs")
    arguments = parser.parse_args()

    photographs = [Image.open(path).convert("RGB") for path in sorted(arguments.photographs.glob("*.jpg"))]
    if not photographs:
        sys.exit(f"{arguments.photographs}: no photographs; install mate-backgrounds, or give --photographs")

    rng = random.Random(arguments.seed)
    total = 0
    for number in range(arguments.count):
        size, colour = pick(rng, SIZES), pick(rng, COLOURS)
        image = cut(rng, rng.choice(photographs), size)
        pixels = size[0] * size[1]
        if pixels > LARGE:
            data = encode(image, colour, 95)
        else:
            data = encode_near(image, colour, pixels * BYTES_A_PIXEL * rng.uniform(0.8, 1.7))
        path = arguments.folder / f"class{number % arguments.classes:03}" / f"{number:07}.JPEG"
        path.parent.mkdir(parents=True, exist_ok=True)
        total += path.write_bytes(data)
    print(f"{arguments.folder}: {arguments.count} images of {total / arguments.count / 1000:.0f} kB on average")


if __name__ == "__main__":
    main()
