"""Packs, manifests and contact sheets, against readers written from the manual."""

import json
import os
import shutil
import struct
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image


def unzstd(data):
    return subprocess.run(["zstd", "-dc"], input=data, capture_output=True, check=True).stdout


def samples_in(content):
    """Reads what `zstd -d` gives, as ringfeed-packed(5) describes it."""
    header, rest = content.split(b"\n", 1)
    at = 0

    def take(dtype, count):
        nonlocal at
        values = np.frombuffer(rest, dtype, count, at)
        at += values.nbytes
        return values

    while at < len(rest):
        rows = [{} for _ in range(take("<u8", 1)[0])]
        for field in json.loads(header)["fields"]:
            is_text = field["dtype"] == "text"
            shape = [-1] if is_text else field["shape"]
            nulls = take("?", len(rows)) if field["nullable"] else [False] * len(rows)
            sizes = iter(take("<i8", len(rows) * shape.count(-1)))
            for row, null in zip(rows, nulls, strict=True):
                own = [next(sizes) if size < 0 else size for size in shape]
                value = take("u1" if is_text else field["dtype"], int(np.prod(own))).reshape(own)
                row[field["name"]] = None if null else value.tobytes().decode() if is_text else value.tolist()
        yield from rows


@pytest.fixture
def export(tmp_path):
    records = [
        {"id": 2**62 + i, "text": None if i % 7 == 3 else "é\n" * (i % 5), "scores": [i / 4 + 0.125] * (i % 3)}
        for i in range(2000)
    ]
    (tmp_path / "export").mkdir()
    for name, share in (("a 100%.jsonl", records[:1500]), ("b#?.jsonl", records[1500:])):
        (tmp_path / "export" / name).write_text("".join(json.dumps(record) + "\n" for record in share))
    return records


def test_zstd_and_the_manual_are_enough_to_read_a_pack(tool, tmp_path, export):
    tool("pack", tmp_path / "export", "--to", tmp_path / "pack", "--shard-bytes", "4K", "--frame-bytes", "1K")
    shards = sorted((tmp_path / "pack").glob("*.rf.zst"))
    assert len(shards) > 2
    assert [sample for shard in shards for sample in samples_in(unzstd(shard.read_bytes()))] == export

    data = shards[0].read_bytes()
    count, descriptor, magic = struct.unpack("<IBI", data[-9:])
    table = len(data) - 9 - 8 * count
    assert (descriptor, magic) == (0, 0x8F92EAB1)
    assert struct.unpack_from("<II", data, table - 8) == (0x184D2A5E, 8 * count + 9)
    at = 0
    for stored, plain in struct.iter_unpack("<II", data[table:-9]):
        assert len(unzstd(data[at : at + stored])) == plain
        at += stored
    assert at == table - 8


def test_a_manifest_is_json_that_other_tools_may_lay_out_anew(tool, cat, tmp_path, export):
    tool("snapshot", tmp_path / "export")
    path = tmp_path / "export" / "_manifest.json"
    manifest = json.loads(path.read_text())
    assert [(f["name"], f["size"], f["records"]) for f in manifest["files"]] == [
        (name, (path.parent / name).stat().st_size, records)
        for name, records in (("a 100%.jsonl", 1500), ("b#?.jsonl", 500))
    ]
    assert sum(part[3] for part in manifest["parts"]) == manifest["records"] == 2000
    path.write_text(json.dumps(manifest, indent=4, sort_keys=True))
    assert cat(path) == export


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGFEED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_snapshot_of_urls_is_that_of_the_files_and_opens_by_url(tool, cat, tmp_path, export, served):
    urls = [f"http://me:secret@{served}/export/{name}?key=secret" for name in ("a%20100%25.jsonl", "b%23%3F.jsonl")]
    assert b"name a local file" in tool("snapshot", *urls, status=2).stderr
    tool("snapshot", *urls, "--to", tmp_path / "remote.json")
    tool("snapshot", tmp_path / "export", "--to", tmp_path / "local.json")
    remote, local = ((tmp_path / name).read_text() for name in ("remote.json", "local.json"))
    assert "secret" not in remote
    assert "127.0.0.1" not in remote
    assert json.loads(remote)["fingerprint"] == json.loads(local)["fingerprint"]

    shutil.copy(tmp_path / "remote.json", tmp_path / "export" / "_manifest.json")
    assert cat(f"http://{served}/export/_manifest.json") == export
    assert cat(f"http://{served}/local.json") == export
    assert cat(tmp_path / "remote.json", base=f"http://{served}/export") == export
    assert b"2 files as in the snapshot" in tool("verify", f"http://{served}/local.json").stderr


def test_a_manifest_by_url_stays_in_its_folder_and_names_what_has_changed(tool, tmp_path, export, served):
    (tmp_path / "elsewhere").mkdir()
    tool("snapshot", tmp_path / "export", "--to", tmp_path / "elsewhere" / "m.json")
    assert b"outside its folder" in tool("cat", f"http://{served}/elsewhere/m.json", status=1).stderr

    tool("pack", tmp_path / "export", "--to", tmp_path / "pack", "--shard-bytes", "4K")
    (tmp_path / "pack" / "000001.rf.zst").unlink()
    done = tool("verify", f"http://me:secret@{served}/pack/_manifest.json", status=1)
    assert done.stdout.decode().startswith(f"http://{served}/pack/000001.rf.zst: the file has gone")
    assert b"secret" not in done.stdout + done.stderr


@pytest.fixture
def photos(tmp_path):
    """Five images of noise, which between them have black and white in each channel."""
    pixels = np.random.default_rng(1).integers(0, 256, (5, 70, 90, 3), np.uint8)
    for i, image in enumerate(pixels):
        folder = tmp_path / "photos" / ("ant" if i < 2 else "bee")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{i}.png")
    return pixels


def cells_of(path, count, height, width):
    sheet = np.asarray(Image.open(path))
    columns = int(np.ceil(np.sqrt(count)))
    corners = [(4 + i // columns * (height + 4), 4 + i % columns * (width + 4)) for i in range(count)]
    return np.stack([sheet[y : y + height, x : x + width] for y, x in corners])


@pytest.mark.parametrize("options", [[], ["-o", "mean=[0.4,0.5,0.6]", "-o", "std=[0.2,0.3,0.4]"]])
def test_the_sheet_shows_the_images_after_their_transforms(tool, cat, tmp_path, photos, options):
    loading = [tmp_path / "photos", "-o", "crop=center", "-o", "size=64", "-o", "flip=true", "--shuffle", "--seed", 3]
    said = tool("inspect", *loading, *options, "--limit", 5, "--sheet", tmp_path / "sheet.png").stdout
    assert b'classes      2: "ant" "bee"' in said
    expected = np.array([sample["image"] for sample in cat(*loading)])
    assert np.array_equal(cells_of(tmp_path / "sheet.png", 5, 64, 64), expected)
    assert b"--replace" in tool("inspect", *loading, "--sheet", tmp_path / "sheet.png", status=1).stderr


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32"])
def test_the_views_of_augment_are_printed_packed_and_drawn_in_any_dtype(tool, cat, tmp_path, photos, dtype):
    to_dtype = {"op": "ToDtype", "dtype": dtype, "scale": True}
    views = {name: [{"op": "CenterCrop", "size": size}, to_dtype] for name, size in [("large", 64), ("small", 2)]}
    loading = [tmp_path / "photos", "--stage", f"augment {json.dumps({'views': views})}"]
    scale, levels = (1, 0) if dtype == "uint8" else (255, 1)

    samples = cat(*loading)
    small = np.array([sample["small"] for sample in samples]).transpose(0, 2, 3, 1)
    assert np.abs(small * scale - photos[:, 34:36, 44:46]).max() <= levels
    tool("pack", *loading, "--to", tmp_path / "packed")
    assert cat(tmp_path / "packed") == samples
    tool("inspect", *loading, "--limit", 5, "--sheet", tmp_path / "sheet.png")
    assert np.abs(cells_of(tmp_path / "sheet.png", 5, 64, 64) - photos[:, 3:67, 13:77].astype(int)).max() <= levels


def test_the_sheet_shows_what_cutmix_makes_of_a_batch(tool, tmp_path, photos):
    recipe = [{"op": "CenterCrop", "size": 64}, {"op": "CutMix", "num_classes": 2}]
    loading = [tmp_path / "photos", "--stage", f"augment {json.dumps({'recipe': recipe})}"]
    tool("inspect", *loading, "--limit", 5, "--sheet", tmp_path / "sheet.png")
    cells, crops = cells_of(tmp_path / "sheet.png", 5, 64, 64), photos[:, 3:67, 13:77]
    assert ((cells == crops) | (cells == np.roll(crops, 1, 0))).all()
    assert not np.array_equal(cells, crops)


def test_the_sheet_enlarges_small_grey_arrays_and_fits_images_of_any_size(tool, tmp_path, photos):
    np.save(tmp_path / "digits.npy", photos[:, :32, :16, 0] / 255)
    tool("inspect", tmp_path / "digits.npy", "--limit", 5, "--sheet", tmp_path / "digits.png")
    expected = photos[:, :32, :16, :1].repeat(2, 1).repeat(2, 2).repeat(3, 3)
    assert np.array_equal(cells_of(tmp_path / "digits.png", 5, 64, 32), expected)

    Image.fromarray(photos[0].repeat(16, 0).repeat(16, 1)[:512, :1024]).save(tmp_path / "wide.png")
    tool("inspect", tmp_path / "wide.png", "--limit", 1, "--sheet", tmp_path / "sheet.png")
    cell = cells_of(tmp_path / "sheet.png", 1, 256, 256)[0]
    assert np.array_equal(cell[64:192], photos[0, :32, :64].repeat(4, 0).repeat(4, 1))
    assert (cell[:64] == 128).all()

    np.save(tmp_path / "labels.npy", np.arange(5))
    assert b"no field is an image" in tool("inspect", tmp_path / "labels.npy", "--sheet", "-", status=1).stderr


def test_the_sheet_is_whole_though_nobody_reads_the_text(build, tmp_path):
    digits = np.random.default_rng(2).integers(0, 256, (100, 64, 64), np.uint8)
    np.save(tmp_path / "digits.npy", digits)
    reader, writer = os.pipe()
    os.close(reader)
    command = [build / "ringfeed", "inspect", "digits.npy", "--limit=100", "--sheet=sheet.png"]
    with open(writer, "wb") as unread:
        subprocess.run(command, stdout=unread, cwd=tmp_path, check=True)
    assert np.array_equal(cells_of(tmp_path / "sheet.png", 100, 64, 64)[..., 0], digits)


def test_verify_compares_the_checksums_of_an_archive_also_among_other_data(tool, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100))
    np.savez(tmp_path / "b.npz", data=np.full(100, 0x0101010101010101))
    choices = (["b.npz"], ["b.npz", "b.npz"], ["a.npy", "b.npz"], ["x=a.npy", "y=b.npz"])
    for data in choices:
        tool("verify", *data, cwd=tmp_path)
    (tmp_path / "b.npz").write_bytes((tmp_path / "b.npz").read_bytes().replace(b"\1" * 800, b"\2" * 800))
    for data in choices:
        assert b"b.npz" in tool("verify", *data, cwd=tmp_path, status=1).stderr


def test_class_folders_keep_their_labels_in_a_snapshot_and_their_files_in_a_pack(tool, cat, tmp_path, photos):
    expected = [{"image": image.tolist(), "label": int(i >= 2)} for i, image in enumerate(photos)]
    tool("snapshot", tmp_path / "photos")
    moved = (tmp_path / "photos").rename(tmp_path / "moved")
    assert cat(moved / "_manifest.json") == expected
    assert [json.loads(line) for line in tool("cat", "_manifest.json", cwd=moved).stdout.splitlines()] == expected

    tool("pack", moved, "--to", tmp_path / "pack")
    assert (moved / "bee" / "4.png").read_bytes() in unzstd((tmp_path / "pack" / "000000.rf.zst").read_bytes())
    assert cat(tmp_path / "pack", decode=True) == expected

    tool("pack", moved, "-o", "crop=center", "-o", "size=8", "--to", tmp_path / "small")
    assert cat(tmp_path / "small") == cat(moved, crop="center", size=8)


def test_packed_documents_are_counted_by_a_snapshot_of_the_pack(tool, cat, tmp_path):
    documents = [{"tokens": list(range(i % 40 + 1))} for i in range(500)]
    lines = "".join(json.dumps(document) + "\n" for document in documents).encode()
    tool("pack", "-", "--to", tmp_path / "pack", input=lines)
    tool("snapshot", tmp_path / "pack", "-o", "pack=64", "--to", tmp_path / "rows.json")
    rows = cat(tmp_path / "rows.json")
    assert rows == cat(tmp_path / "pack", pack=64)
    assert sum(len(document["tokens"]) for document in documents) / 64 <= len(rows) < 500
    assert f"samples      {len(rows)}\n".encode() in tool("inspect", tmp_path / "rows.json").stdout
