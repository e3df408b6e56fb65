"""The data, which is made once. Each set is a folder in `data`, and so a bucket, and appears whole or not at all."""

import io
import os
import random
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

MB = 10**6
SEQ_LEN = 2048
ROW_SHAPE = (32, 32, 3)
NPY_HEADER = 128
FILES = 100_000
CLASSES = 200
SHARDS = 24


def write_noise(path: Path, head: bytes, size: int) -> None:
    chance = np.random.default_rng(1)
    with path.open("wb") as out:
        out.write(head)
        for done in range(0, size, 64 * MB):
            out.write(chance.bytes(min(64 * MB, size - done)))


def write_links(folder: Path, ending: str, content: bytes) -> None:
    """Shards that are links to one file, which the server's page cache then holds once."""
    first = folder / f"00.{ending}"
    first.write_bytes(content)
    for i in range(1, SHARDS):
        os.link(first, folder / f"{i:02}.{ending}")


def jpegs(width: int, height: int, grain: float) -> list[bytes]:
    """Smooth shapes under some grain, which sets the size."""
    from PIL import Image

    chance, made = np.random.default_rng(1), []
    for _ in range(100):
        shapes = Image.fromarray(chance.integers(0, 256, (6, 8, 3), np.uint8))
        smooth = np.asarray(shapes.resize((width, height), Image.Resampling.BICUBIC))
        pixels = (smooth + chance.normal(0, grain, (height, width, 1))).clip(0, 255).astype(np.uint8)
        out = io.BytesIO()
        Image.fromarray(pixels).save(out, "JPEG", quality=90)
        made.append(out.getvalue())
    return made


def archive_of(members: Iterable[tuple[str, bytes]]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def lines_of(size: int) -> bytes:
    """Records of 550 bytes, which zstd packs to about a third."""
    chance = random.Random(1)
    words = [chance.randbytes(chance.randrange(1, 5)).hex() for _ in range(5000)]
    texts = (" ".join(chance.choices(words, k=88)) for _ in range(size // 550))
    return "".join(f'{{"id":{i},"text":"{text}"}}\n' for i, text in enumerate(texts)).encode()


def spread_files(folder: Path, ending: str, scale: float) -> Iterator[Path]:
    for number in range(CLASSES):
        (folder / f"{number:03}").mkdir()
        for i in range(round(FILES * scale / CLASSES)):
            yield folder / f"{number:03}" / f"{i:03}.{ending}"


def tokens(folder: Path, scale: float) -> None:
    write_noise(folder / "tokens.bin", b"", round(1000 * MB * scale) * 2)


def rows(folder: Path, scale: float) -> None:
    row_size = int(np.prod(ROW_SHAPE))
    count, head = round(2000 * MB * scale / row_size), io.BytesIO()
    np.lib.format.write_array_header_1_0(head, {"descr": "|u1", "fortran_order": False, "shape": (count, *ROW_SHAPE)})
    assert head.tell() == NPY_HEADER
    write_noise(folder / "rows.npy", head.getvalue(), count * row_size)


def images(folder: Path, scale: float) -> None:
    made = jpegs(64, 64, 10)
    for i, path in enumerate(spread_files(folder, "jpg", scale)):
        path.write_bytes(made[i % len(made)])


def files(folder: Path, scale: float) -> None:
    for i, path in enumerate(spread_files(folder, "jsonl", scale)):
        path.write_text(f'{{"id":{i}}}\n')


def photos(folder: Path, scale: float) -> None:
    """JPEGs of ImageNet's usual 500 by 375 pixels and 100 kB."""
    made = jpegs(500, 375, 19)
    members = ((f"{i:04}.jpg", made[i % len(made)]) for i in range(round(500 * scale)))
    write_links(folder, "tar", archive_of(members))


def table(folder: Path, scale: float) -> None:
    """160 MB in 10 row groups, of which the column `label` is a thousandth."""
    import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
    import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]

    chance, count = np.random.default_rng(1), round(160_000 * scale)
    columns = {"blob": [chance.bytes(1000) for _ in range(count)], "label": chance.integers(0, 256, count)}
    pq.write_table(pa.table(columns), folder / "table.parquet", row_group_size=count // 10)


def stream_jsonl(folder: Path, scale: float) -> None:
    write_links(folder, "jsonl", lines_of(round(48 * MB * scale)))


def stream_zst(folder: Path, scale: float) -> None:
    packed = subprocess.run(["zstd", "-c"], input=lines_of(round(48 * MB * scale)), capture_output=True, check=True)
    write_links(folder, "jsonl.zst", packed.stdout)


def stream_tar(folder: Path, scale: float) -> None:
    chance, size = random.Random(1), 110_000
    members = ((f"{i}.bin", chance.randbytes(size)) for i in range(round(48 * MB * scale / size)))
    write_links(folder, "tar", archive_of(members))


Maker = Callable[[Path, float], None]


def ensure(root: Path, maker: Maker, scale: float) -> Path:
    folder = root / "data" / f"{maker.__name__}-{scale:g}"
    if not folder.exists():
        unfinished = root / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        maker(unfinished, scale)
        subprocess.run(["sync", "--file-system", unfinished], check=True)  # dirty pages cannot be dropped
        unfinished.rename(folder)
    return folder
