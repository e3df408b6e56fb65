"""Runs `loaderbench transport` beside UCX over shared memory and TCP, and sets each figure against its target.

    apt install ucx-utils iproute2
    python3 bench/peers/transport.py

ucx_perftest listens on every interface, so this script restarts itself in a network namespace that has only loopback.
UCX's figures are for tagged messages. It neither writes nor reads them, as the other transports do, and in a round
trip it sends the whole size both ways. So the like-for-like figure is the round trip of one byte, for which
both sides of each are pinned to the same two CPUs.
"""

import argparse
import csv
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PORT = 13337
PATIENCE = 60  # seconds for one run of UCX
ROUND_TRIP_TARGET = 1.5  # times UCX's over shared memory

# The value of UCX_TLS, and about how long a small message takes, in seconds.
PEERS = {"ucx-shm": ("sm", 3e-7), "ucx-tcp": ("tcp", 1.5e-5)}

Row = dict[str, Any]


def isolate() -> None:
    if [name for _, name in socket.if_nameindex()] == ["lo"] and "RINGFEED_ISOLATED" in os.environ:
        return
    if "RINGFEED_ISOLATED" in os.environ:
        sys.exit("UCX is run only where the one network interface is loopback, and there are others")
    loopback = ROOT / "tests/ranks/loopback"
    os.execve(loopback, [str(loopback), sys.executable, *sys.argv], {**os.environ, "RINGFEED_ISOLATED": "1"})


def await_listener(server: subprocess.Popen[bytes]) -> None:
    """The server takes the first connection for its client's, so this looks in the kernel's table instead."""
    while f":{PORT:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
        if server.poll() is not None:
            sys.exit(f"ucx_perftest ended with status {server.returncode} before it listened")
        time.sleep(0.002)


def run_ucx(peer: str, test: str, size: int, percentile: int = 50) -> dict[str, float]:
    layers, small = PEERS[peer]
    count = max(5, int(0.05 / (small + size / 5e9)))
    near, far = sorted(os.sched_getaffinity(0))[:2]
    command = ["ucx_perftest", "-p", str(PORT)]
    options = ["-t", test, "-s", str(size), "-n", str(count), "-w", str(count // 5), "-R", str(percentile)]
    environment = {**os.environ, "UCX_TLS": layers, "UCX_LOG_LEVEL": "error"}

    with subprocess.Popen([*command, "-c", str(far)], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            await_listener(server)
            client = [*command, "127.0.0.1", *options, "-c", str(near), "-f", "-v"]
            output = subprocess.check_output(client, env=environment, text=True, timeout=PATIENCE)
            server.wait(PATIENCE)
        finally:
            server.kill()
    return {name: float(value) for name, value in next(csv.DictReader(output.splitlines()[-2:])).items()}


def ucx_round_trip(peer: str, size: int, percentile: int) -> float:
    """ucx_perftest reports half of each round trip."""
    return 2 * run_ucx(peer, "tag_lat", size, percentile)[f"{percentile}.0_percentile_lat"]


def ucx_rows(peer: str, size: int) -> list[Row]:
    row = {"transport": peer, "workers": 1, "bytes": size}
    rate = run_ucx(peer, "tag_bw", size)["overall_mr"]
    trip = {f"p{percentile}_us": ucx_round_trip(peer, size, percentile) for percentile in (50, 99)}
    return [
        {"check": "round-trip", **row, **trip},
        {"check": "flow", **row, "per_s": rate, "mb_per_s": rate * size / 1e6},
    ]


def run_loaderbench(program: Path, *options: str) -> dict[str, Any]:
    return json.loads(subprocess.check_output([program, "transport", "--json", *options]))


def duel(program: Path, turns: int) -> Row:
    """The two take turns. The ratio is that of their lower quartiles, so that fast turns are set against fast.

    On a virtual machine even the bare round trip changes severalfold from one turn to the next, as it would if the host
    moved the CPUs between cores that share a cache and cores that do not.
    """
    options = ["--checks", "round-trip", "--transports", "spin", "--sizes", "1", "--repeats", "1", "--apart"]
    ours, theirs = [], []
    for _ in range(turns):
        ours.append(run_loaderbench(program, *options)["results"][0]["p50_us"])
        theirs.append(ucx_round_trip("ucx-shm", 1, 50))

    mine, peer = (statistics.quantiles(times, method="inclusive")[0] for times in (ours, theirs))
    row = {"check": "round-trip", "transport": "spin", "workers": 1, "bytes": 1, "p50_us": mine, "against": "ucx-shm"}
    target = {"ratio": mine / peer, "at_most": ROUND_TRIP_TARGET, "met": mine / peer <= ROUND_TRIP_TARGET}
    return {**row, **target, "turns_us": {"spin": ours, "ucx-shm": theirs}}


def cell_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3g}" if value < 100 else f"{value:.0f}"
    return "-" if value is None else str(value)


def print_table(rows: list[Row], columns: list[str]) -> None:
    lines = [columns, *([cell_text(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--loaderbench", type=Path, default=ROOT / "build/loaderbench", help="default: that in build/")
    parser.add_argument("--turns", type=int, default=25, help="of the one-byte round trip and UCX's (default 25)")
    parser.add_argument("--json", action="store_true", help="print JSON rather than tables")
    parser.add_argument("options", nargs="*", help="for loaderbench transport, after --")
    arguments = parser.parse_args()
    if not shutil.which("ucx_perftest"):
        sys.exit("ucx_perftest is not installed; Debian has it in ucx-utils")
    if not arguments.loaderbench.is_file():
        sys.exit(f"there is no {arguments.loaderbench}; build it, or give --loaderbench")
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("spinning needs two CPUs, and there is one")
    if arguments.turns < 2:
        parser.error("--turns: expected at least 2")
    isolate()

    program = arguments.loaderbench.resolve()
    report = run_loaderbench(program, *arguments.options)
    rows = report["results"]
    checks = list(dict.fromkeys(row["check"] for row in rows))
    sizes = sorted({row["bytes"] for row in rows if row["check"] in ("round-trip", "flow")})
    rows += [row for size in sizes for peer in PEERS for row in ucx_rows(peer, size) if row["check"] in checks]
    rows.sort(key=lambda row: (checks.index(row["check"]), row["bytes"]))
    report["targets"] = [duel(program, arguments.turns), *(row for row in rows if row.get("met") is not None)]

    if arguments.json:
        print(json.dumps(report, indent=1))
        return
    names = ["check", "transport", "workers", "bytes"]
    print_table(rows, [*names, "p50_us", "p99_us", "per_s", "mb_per_s", "cpu_percent"])
    print()
    print_table(report["targets"], [*names, "p50_us", "against", "ratio", "at_most", "met"])


if __name__ == "__main__":
    main()
