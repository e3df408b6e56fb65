#!/usr/bin/env python3
"""Measures loading data that is not in memory: from a cold disk, and behind a server that delays each request.

It runs where loopback is the only network. The contenders of a row take turns, and it shows the median and the range of
the trials. It exits with 1 if a goal is missed. It needs ringfeed, torch, Pillow, pyarrow and pytest in this Python,
and fio, zstd and minio.
"""

import argparse
import sys
from pathlib import Path

import disk
import opening
import remote
import streams
from loopback import ROOT, Server, enter_namespace
from trials import Bench

PARTS = {
    part.__name__: part
    for part in (
        *(disk.cold_tokens, disk.cold_rows, disk.cold_images),
        *(remote.remote_tokens, remote.remote_photos, remote.remote_column, remote.real_s3),
        *(streams.streams, opening.open_local, opening.open_remote),
    )
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder on the disk, for 5.3 GB that are kept")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder that ringfeed was built in")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help="what to measure")
    parser.add_argument("--scale", type=float, default=1, help="of the data's size")
    parser.add_argument("--repeats", type=int, default=3, help="trials of each contender")
    parser.add_argument("--workers", type=int, default=2, help="ringfeed's")
    parser.add_argument("--seconds", type=float, default=3, help="the longest that a map-style trial lasts")
    parser.add_argument("--delay-ms", type=float, default=30, help="of each request, except for streams")
    return parser.parse_args()


def main() -> int:
    a = parse_arguments()
    enter_namespace()
    (a.data / "data").mkdir(parents=True, exist_ok=True)
    met = True
    with Server(a.build, a.data / "data") as server:
        bench = Bench(a.build.resolve(), a.data.resolve(), server, a.scale, a.repeats, a.workers, a.seconds, a.delay_ms)
        for name in a.only:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            for row in PARTS[name](bench):
                print(row, flush=True)
                met &= row.is_met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
