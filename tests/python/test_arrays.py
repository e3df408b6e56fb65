"""Files that NumPy writes give the values that NumPy reads."""

import base64
import gzip
import io
import json
import zipfile

import numpy as np
import pytest

MODES = ["map", "iterable"]
POINT = [("x", ">f4"), ("z", "<c8")]
RECORD = np.dtype(
    [
        (("a title", "id"), "u1"),
        ("größe", ">f8", (2, 3)),
        ("box", [("flag", "?"), ("points", POINT, (2,)), ("name", "<U3")]),
        ("twice", (">i2", (2,)), (3,)),
        ("raw", "S4"),
    ],
    align=True,
)


def filled(dtype, shape, seed=0):
    """Numbers that every type holds exactly, so that text does not round them."""
    array, random = np.zeros(shape, dtype), np.random.default_rng(seed)
    for leaf in leaves(array).values():
        values = random.integers(0, 2 if leaf.dtype.kind == "b" else 100, leaf.shape)
        leaf[...] = values + 1j * (values + 1) if leaf.dtype.kind == "c" else values
    return array


def leaves(array, name=""):
    if not array.dtype.names:
        return {name or "data": array}
    inner = (leaves(array[key], f"{name}.{key}" if name else key) for key in array.dtype.names)
    return {key: leaf for found in inner for key, leaf in found.items()}


def printed(value):
    if value.dtype.kind == "c":
        return np.stack([value.real, value.imag], -1).tolist()
    return base64.b64encode(value).decode() if value.dtype.kind == "S" else value.tolist()


def samples(fields):
    return [dict(zip(fields, map(printed, row), strict=True)) for row in zip(*fields.values(), strict=True)]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_every_type_in_either_byte_order(cat, tmp_path, mode, save, order):
    types = [end + code for end in "<>" for code in "?bBhHiIqQefdFD"]
    arrays = {code: np.asarray(filled(code, (5, 3, 1, 2)), order=order) for code in types}
    save(tmp_path / "a.npz", **arrays)
    assert cat(tmp_path / "a.npz", "--shards", 1, mode=mode) == samples(arrays)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_structured_types(cat, tmp_path, mode, version):
    array = filled(RECORD, 7)
    (tmp_path / "a").write_bytes(gzip.compress(npy(array, version)))
    assert cat(tmp_path / "a", mode=mode) == samples(leaves(array))


def test_structured_types_in_fortran_order_and_in_an_archive(cat, tmp_path):
    array = np.asfortranarray(filled([("点", POINT, (3,)), ("n", "i1")], (4, 2)))
    with pytest.warns(UserWarning, match="format 3.0"):
        np.savez(tmp_path / "a.npz", np.arange(4), table=array)
    assert cat(tmp_path / "a.npz") == samples(leaves(array, "table") | {"arr_0": np.arange(4)})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("squeeze", [bytes, gzip.compress])
def test_a_pipe(tool, order, squeeze):
    array = np.asarray(filled("<i8", (300, 100)), order=order)
    lines = tool("cat", "-", "--workers", 1, input=squeeze(npy(array))).stdout.splitlines()
    assert [json.loads(line)["data"] for line in lines] == array.tolist()


def test_zip64_a_comment_and_sizes_that_follow_the_data(cat, tmp_path, monkeypatch):
    class Unseekable(io.BytesIO):
        def seek(self, *_):
            raise OSError

    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    arrays, file = {"a": filled("i2", 6), "b/c": filled("f4", (6, 2))}, Unseekable()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = b"made by hand"
        for (name, array), method in zip(arrays.items(), [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED], strict=True):
            archive.writestr(f"{name}.npy", npy(array), method)
    assert b"PK\6\6" in file.getvalue()
    (tmp_path / "a").write_bytes(file.getvalue())
    assert cat(tmp_path / "a") == samples(arrays)


@pytest.mark.parametrize("mode", MODES)
def test_an_archive_that_is_large_enough_to_be_mapped(cat, tmp_path, mode):
    arrays = {"odd": filled("u1", 999), "x": filled("f8", (999, 3))}
    np.savez(tmp_path / "a.npz", filler=np.zeros(17 << 20, "u1"), **arrays)
    assert cat(tmp_path / "a.npz", "--shards", 1, mode=mode, fields=list(arrays)) == samples(arrays)


def test_pickled_objects_are_refused(tool, tmp_path):
    objects = np.array([{}, None])
    np.save(tmp_path / "a.npy", objects)
    np.savez_compressed(tmp_path / "a.npz", objects=objects)
    for name in "a.npy", "a.npz":
        assert b"pickled" in tool("cat", tmp_path / name, status=1).stderr


@pytest.mark.parametrize("mode", MODES)
def test_checksums_finds_damage_in_a_member_that_is_mapped(tmp_path, tool, cat, mode):
    path = tmp_path / "a.npz"
    np.savez(path, x=np.zeros((17, 2**20), np.uint8), y=np.arange(17))
    tool("verify", path, "-o", "checksums=true", "-o", f"mode={mode}")
    with path.open("r+b") as file:
        file.seek(2**23)
        file.write(b"\1")
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        np.load(path)["x"]
    done = tool("verify", path, "-o", f"mode={mode}", status=1)
    assert b"a.npz: x: the zip archive is damaged: the member fails its checksum" in done.stderr
    assert len(cat(path, checksums=True, fields=["y"], mode=mode)) == 17
