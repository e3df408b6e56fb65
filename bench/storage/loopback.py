#!/usr/bin/env python3
"""Runs a command beside a server that delays each request, where loopback is the only network, and prints the counts.

The command gets an empty HOME, and so an empty cache. ROOT/a/b is both s3://a/b and $AWS_ENDPOINT_URL/a/b.
"""

import argparse
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Counts(NamedTuple):
    requests: int
    bytes: int
    connections: int
    most_at_once: int


def enter_namespace() -> None:
    """Starts this program again in a network namespace with only loopback, unless it is in one."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        launcher = ROOT / "tests" / "ranks" / "loopback"
        os.execv(launcher, [str(launcher), sys.executable, *sys.argv])


class Server:
    """server.c, while it is entered."""

    def __init__(self, build: Path, root: Path) -> None:
        self.process = subprocess.Popen([build / "bench" / "storage" / "server", root], stdout=subprocess.PIPE)
        assert self.process.stdout
        with self.process.stdout as output:
            self.port = int(output.readline())
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def reset(self, delay_ms: float = 0) -> Counts:
        """Sets the delay, and returns the counts since the last call."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", f"/?delay={round(delay_ms * 1000)}")
        counts = Counts(**json.load(connection.getresponse()))
        connection.close()
        return counts

    def environment(self, home: str) -> dict[str, str]:
        """Requests are signed, as a real store's are, with keys that are made up."""
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
        keys = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}
        return kept | keys | {"HOME": home, "AWS_ENDPOINT_URL": self.url}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder that ringfeed was built in")
    parser.add_argument("--delay-ms", type=float, default=30, help="default %(default)s")
    parser.add_argument("root", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    enter_namespace()
    with Server(arguments.build, arguments.root) as server, tempfile.TemporaryDirectory() as home:
        server.reset(arguments.delay_ms)
        status = subprocess.run(arguments.command, env=server.environment(home), check=False).returncode
        print(server.reset(), file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
