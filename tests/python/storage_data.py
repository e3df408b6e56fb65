"""Data in every format, large enough for several blocks, and ways to read it with nothing from the environment."""

import gzip
import io
import json
import os
import struct
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

ROWS = 700

# Each is a name within the folder, and the options that read it.
FORMATS = {
    "jsonl": ("lines/{0..2}.jsonl", {}),
    "jsonl_map": ("lines/1.jsonl", {"mode": "map"}),
    "json": ("a.json", {"records": "data"}),
    "gzip": ("a.jsonl.gz", {}),
    "csv": ("a.csv", {}),
    "npy": ("a.npy", {"fields": ["id"]}),
    "npz": ("a.npz", {"fields": ["id"]}),
    "idx": ("a-idx2-ubyte", {}),
    "tokens": ("tokens.bin", {"format": "tokens", "dtype": "uint32", "seq_len": 511}),
    "megatron": ("documents.bin", {}),
    "parquet": ("a.parquet", {}),
    "tar": ("a.tar", {"index": False}),
    "tar_indexed": ("a.tar", {"index": True}),
    "tar_map": ("a.tar", {"mode": "map"}),
    "packed": ("packed/_manifest.json", {}),
    "snapshot": ("lines.json", {}),
    "pictures_snapshot": ("pictures.json", {}),
}
FOLDERS = {
    "folder": ("lines", {}),
    "glob": ("l*s/[0-2].*", {}),
    "pictures": ("pictures", {}),
    "packed_folder": ("packed", {}),
}


def lines_of(count, first=0, width=1000):
    random = np.random.default_rng(first)
    return "".join(json.dumps({"id": first + i, "text": random.bytes(width).hex()}) + "\n" for i in range(count))


def write_tables(folder, texts):
    (folder / "lines").mkdir()
    for number, count in enumerate([0, 2 * ROWS, 5]):
        (folder / "lines" / f"{number}.jsonl").write_text(lines_of(count, 10000 * number))
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(lines_of(2 * ROWS).encode(), 1))
    (folder / "a.json").write_text(json.dumps({"data": [{"text": text} for text in texts]}, indent=1))
    (folder / "a.csv").write_text("id,text\n" + "".join(f"{i},x{text}\n" for i, text in enumerate(texts)))
    table = pa.table({"id": range(ROWS), "text": texts})
    pq.write_table(table, folder / "a.parquet", row_group_size=100, compression="none")
    with tarfile.open(folder / "a.tar", "w") as archive:
        for i, text in enumerate(texts):
            member = tarfile.TarInfo(f"{i}.txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


def write_arrays(folder, random):
    rows = np.zeros(ROWS, [("id", "i8"), ("filler", "u1", 2000)])
    rows["id"] = random.integers(0, 2**62, ROWS)
    np.save(folder / "a.npy", rows)
    np.savez(folder / "a.npz", filler=rows["filler"], id=rows["id"])
    (folder / "a-idx2-ubyte").write_bytes(struct.pack(">III", 0x802, 70, 100) + random.bytes(7000))
    random.integers(0, 50000, 300000, "uint32").tofile(folder / "tokens.bin")

    lengths = random.integers(1, 100, 200, "int32")
    random.integers(0, 50000, lengths.sum(), "uint16").tofile(folder / "documents.bin")
    offsets = 2 * (np.cumsum(lengths, dtype="int64") - lengths)
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 200, 201)
    (folder / "documents.idx").write_bytes(head + lengths.tobytes() + offsets.tobytes() + np.arange(201).tobytes())


def write_formats(folder, run):
    random = np.random.default_rng(1)
    folder.mkdir(parents=True)
    write_tables(folder, [random.bytes(1000).hex() for _ in range(ROWS)])
    write_arrays(folder, random)
    for i in range(6):
        path = folder / "pictures" / ["class z", "class é"][i % 2] / f"{i}+é.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (8, 8, 3), "uint8")).save(path)
    run("pack", folder / "lines", "--to", folder / "packed")
    for name in ("lines", "pictures"):
        run("snapshot", folder / name, "--to", folder / f"{name}.json")


class Runner:
    """Runs the tools with a home and a cache of their own, so that no key or proxy of the user's comes into it."""

    def __init__(self, build, home):
        self.build = build
        self.prefix = []  # a command that runs the tool
        self.cache = home / "cache" / "objects-2"
        kept = {name: value for name, value in os.environ.items() if name.endswith(("SAN_OPTIONS", "PATH"))}
        self.environment = kept | {"HOME": str(home), "RINGFEED_CACHE": str(home / "cache")}

    def start(self, *arguments, **options):
        pairs = [word for key, value in options.items() for word in ("-o", f"{key}={json.dumps(value)}")]
        command = [*self.prefix, self.build / "ringfeed", *map(str, arguments), *pairs]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=self.environment)

    def __call__(self, *arguments, **options):
        """The output."""
        process = self.start(*arguments, **options)
        output, message = process.communicate()
        assert process.returncode == 0, message.decode()
        return output

    def refusal(self, *arguments, **options):
        process = self.start("cat", *arguments, **options)
        message = process.communicate()[1].decode()
        assert process.returncode in (1, 2), message
        return message

    def drive(self, data, workers=0, **options):
        command = [self.build / "tests" / "drive", data, json.dumps(options), str(workers)]
        return Caller(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=self.environment)


class Caller(subprocess.Popen):
    """tests/storage/drive.c."""

    def __call__(self, *commands):
        """The answer to the last. Only that may fail."""
        answer = ""
        for command in commands:
            assert "error" not in answer, answer
            print(command, file=self.stdin, flush=True)
            answer = self.stdout.readline().strip()
        return answer

    def __exit__(self, *details):
        super().__exit__(*details)
        assert self.returncode == 0


def assert_same(found, expected, what=""):
    """Spares pytest the difference of two long texts."""
    same = found == expected
    assert expected and same, f"{what}: {len(found)} bytes for {len(expected)}"


IN_ORDER = ("--workers", 2, "--batch-size", 16)
SHUFFLED = (*IN_ORDER, "--shuffle")

# Their shuffle reads small slices of a local file, but whole parts behind a URL, so its order differs.
STREAMS = (
    *("jsonl", "json", "gzip", "csv", "parquet", "tar", "tar_indexed", "packed", "snapshot"),
    *("folder", "glob", "packed_folder", "pages"),
)


def read_formats(run, place, formats):
    return {
        name: run("cat", f"{place}/{path}", *(IN_ORDER if name in STREAMS else SHUFFLED), **options)
        for name, (path, options) in formats.items()
    }
