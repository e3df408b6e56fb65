"""Counts the instructions that each hot path takes for one unit, and compares them with bench/instructions.json.

    apt install valgrind && pip install pillow
    python3 bench/instructions.py [PATH]... [--update]

A count does not depend on what else the machine is doing. Each is the difference between two runs under callgrind, one
twice as long as the other, over all their processes, so starting and ending cancel out. The kernel's work is not in
it. The exit status is 1 if a path takes more than the tolerance allows. Counts do depend on the compiler and the
libraries: on a system other than the baseline's, run --update before the change that is to be judged.
"""

import argparse
import io
import json
import os
import platform
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BASELINE = ROOT / "bench/instructions.json"
VERSION = 1


def write_rows(path: Path, rng: random.Random) -> None:
    header = "{'descr': '|u1', 'fortran_order': False, 'shape': (50000, 256), }".ljust(117) + "\n"
    path.write_bytes(
        b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + rng.randbytes(50000 * 256)
    )


def write_tokens(path: Path, rng: random.Random) -> None:
    path.write_bytes(rng.randbytes(2 * 1025 * 10000))


def write_json_lines(path: Path, rng: random.Random) -> None:
    """Records of about 550 bytes, with some escapes and some text that is not ASCII."""
    words = ["the", "of", "and", "loader", "measures", "every", "batch", "12", "apples,", "than", "it."] * 8
    words += ["café", '"so"', "end.\n"]
    records = ({"id": i, "text": " ".join(rng.choices(words, k=95)), "source": "generated"} for i in range(10000))
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")


def write_csv(path: Path, rng: random.Random) -> None:
    rows = ([*(f"{rng.uniform(-100, 100):.4f}" for _ in range(15)), str(rng.randrange(1000))] for _ in range(10000))
    path.write_text("".join(",".join(row) + "\n" for row in [[f"c{i}" for i in range(16)], *rows]))


def write_images(path: Path, rng: random.Random) -> None:
    """Blurred noise that takes as many bytes as a photograph in ImageNet does: about 110 kB at 500 x 375."""
    from PIL import Image

    file = io.BytesIO()
    noise = Image.frombytes("RGB", (125, 94), rng.randbytes(125 * 94 * 3))
    noise.resize((500, 375), Image.Resampling.BICUBIC).save(file, "JPEG", quality=82, subsampling="4:4:4")
    path.mkdir()
    for i in range(32):
        (path / f"{i:02}.jpg").write_bytes(file.getvalue())


@dataclass
class HotPath:
    unit: str
    units: int  # in the shorter run
    file: str = ""  # without one, hot_paths knows the path by its name
    write: Callable[[Path, random.Random], None] | None = None
    batch_size: int = 256
    shuffle: bool = False
    options: dict[str, Any] = field(default_factory=dict)


TRAINING = {"crop": "random_resized", "size": 224, "flip": True, "mean": [0.485, 0.456, 0.406], "std": [0.229] * 3}
PATHS = {
    "map": HotPath("an 8-byte batch from a worker, map-style", 20000),
    "iterable": HotPath("an 8-byte batch from a worker, iterable", 500000),  # well past what is read ahead
    "rows": HotPath("a shuffled 256-byte row of .npy", 20480, "rows.npy", write_rows, shuffle=True),
    "tokens": HotPath(
        "a shuffled window of 1,025 tokens",
        4096,
        "tokens.bin",
        write_tokens,
        batch_size=32,
        shuffle=True,
        options={"dtype": "uint16", "seq_len": 1025},
    ),
    "jsonl": HotPath(
        "the text of a 550-byte JSON record", 4096, "text.jsonl", write_json_lines, options={"fields": ["text"]}
    ),
    "csv": HotPath("a CSV record of 16 numbers", 4096, "numbers.csv", write_csv),
    "image": HotPath(
        "a JPEG, cropped to 224 and normalised", 16, "images", write_images, batch_size=8, options=TRAINING
    ),
    "replay": HotPath("a replay sample of 128 rows of 64 bytes", 1000),
}


def count_run(command: list[str], folder: Path) -> int:
    with tempfile.TemporaryDirectory(dir=folder) as output:
        callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={output}/%p"]
        environment = {**os.environ, "RINGFEED_CACHE": f"{output}/cache"}
        run = subprocess.run([*callgrind, *command], env=environment, stderr=subprocess.PIPE, text=True, check=False)
        if run.returncode:
            sys.exit(f"{' '.join(command)} ended with status {run.returncode}:\n{run.stderr}")
        totals = [re.search(r"^totals: (\d+)", file.read_text(), re.MULTILINE) for file in Path(output).glob("[0-9]*")]
    if not all(totals):
        sys.exit(f"a process of {' '.join(command)} ended before callgrind had written its counts")
    return sum(int(total[1]) for total in totals if total)


def count_unit(program: Path, name: str) -> float:
    path = PATHS[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder, arguments = Path(temporary), [name]
        if path.write:
            data = folder / path.file
            path.write(data, random.Random(0))
            arguments = [str(path.batch_size), str(int(path.shuffle)), str(data), json.dumps(path.options)]
        short, long = (count_run([str(program), str(runs * path.units), *arguments], folder) for runs in (1, 2))
    return round((long - short) / path.units, 1)


def describe_system(program: Path) -> str:
    compiler = re.search(rb"clang version [\d.]+|GCC: [^\0]+", program.read_bytes())
    return ", ".join([platform.machine(), compiler[0].decode() if compiler else "?", " ".join(platform.libc_ver())])


def read_baseline(file: Path) -> dict[str, Any]:
    baseline = json.loads(file.read_text()) if file.exists() else {"version": VERSION, "instructions": {}}
    if baseline.get("version") != VERSION:
        sys.exit(f"{file}: expected version {VERSION}, found {baseline.get('version')}")
    return baseline


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=f"of {', '.join(PATHS)} (default all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder (default build/)")
    parser.add_argument("--baseline", type=Path, default=BASELINE, help="default bench/instructions.json")
    parser.add_argument("--tolerance", type=float, default=3, help="the rise allowed, in percent (default 3)")
    parser.add_argument("--update", action="store_true", help="write the counts into the baseline")
    parser.add_argument("--json", action="store_true", help="print JSON rather than a table")
    arguments = parser.parse_args()
    for name in set(arguments.paths) - set(PATHS):
        parser.error(f"expected a path among {', '.join(PATHS)}, found '{name}'")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    program = arguments.build.resolve() / "bench/hot_paths"
    if not shutil.which("valgrind"):
        sys.exit("valgrind is not installed")
    if not program.is_file():
        sys.exit(f"there is no {program}; run make, or give --build")

    baseline, system = read_baseline(arguments.baseline), describe_system(program)
    if baseline.get("system", system) != system:
        print(f"the baseline is from {baseline['system']}, and this is {system}", file=sys.stderr)

    rows = []
    for name in arguments.paths or PATHS:
        count, before = count_unit(program, name), baseline["instructions"].get(name)
        change = round(100 * (count / before - 1), 1) if before else None
        verdict = "new" if change is None else "worse" if change > arguments.tolerance else "ok"
        rows.append(
            {"path": name, "instructions": count, "baseline": before, "change_percent": change, "verdict": verdict}
        )

    if arguments.json:
        print(json.dumps({"system": system, "results": rows}, indent=1))
    else:
        for cells in [[*rows[0], "unit"], *([*row.values(), PATHS[row["path"]].unit] for row in rows)]:
            print("{:<9}{:>13}{:>13}{:>16}  {:<9}{}".format(*("-" if cell is None else cell for cell in cells)))
    if arguments.update:
        counts = baseline["instructions"] | {row["path"]: row["instructions"] for row in rows}
        updated = {"version": VERSION, "system": system, "instructions": counts}
        arguments.baseline.write_text(json.dumps(updated, indent=1) + "\n")
    return int(not arguments.update and any(row["verdict"] == "worse" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
