"""Reads from MinIO with keys that last seconds and a cache a tenth of the data, and compares with the local batches.

storage_minio.py runs it briefly. For longer, with `minio` on PATH:

    tests/ranks/loopback python tests/python/storage_expiry.py --seconds 600 --megabytes 1000
"""

import argparse
import dataclasses
import http.server
import itertools
import json
import os
import re
import tempfile
import threading
import time
import urllib.request
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from storage_minio_server import HOST, REGION, ROLE, minio, send

import ringfeed

OBJECT_BYTES = 32 << 20
BATCH_TOKENS = 1 << 20


@dataclasses.dataclass
class Report:
    epochs: int = 0
    batches: int = 0
    keys: int = 0
    seconds: float = 0


def issue_keys(lifetime):
    """MinIO's other ways to temporary keys give none for less than 15 minutes."""
    query = f"Action=AssumeRoleWithCustomToken&Version=2011-06-15&Token=t&RoleArn={ROLE}&DurationSeconds={lifetime}"
    with urllib.request.urlopen(f"http://{HOST}/?{query}", b"") as response:
        answer = response.read().decode()
    names = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration")
    return {"Version": 1} | {name: re.search(f"<{name}>(.*?)<", answer)[1] for name in names}


class Issuer(http.server.HTTPServer):
    """What the profile's program asks for keys."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(json.dumps(self.server.issue()).encode())

        def log_message(self, *arguments):
            pass

    def __init__(self, lifetime):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.lifetime = lifetime
        self.issued = []
        self.command = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{self.server_port}; printf \"GET /\\n\\n\" >&3; cat <&3'"

    def issue(self):
        self.issued.append(issue_keys(self.lifetime))
        return self.issued[-1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def await_expiry(self):
        """Until the server itself refuses all keys that have been issued so far."""
        latest = self.issued[-1]
        try:
            while True:
                send("GET", "/bucket/probe", keys=latest)
                time.sleep(0.1)
        except ConnectionError as refusal:
            assert "InvalidAccessKeyId" in str(refusal)


def write_tokens(folder, size):
    folder.mkdir()
    send("PUT", "/bucket/probe", b".")
    for number, start in enumerate(range(0, size, OBJECT_BYTES)):
        data = np.random.default_rng(number).bytes(min(OBJECT_BYTES, size - start))
        (folder / f"{number:04}.bin").write_bytes(data)
        send("PUT", f"/bucket/tokens/{number:04}.bin", data)


def loaders(place, window, map_options, stream_options):
    tokens = {"format": "tokens", "dtype": "uint16", "seq_len": window}
    loading = {"batch_size": max(BATCH_TOKENS // window, 1), "num_workers": 2}
    shuffled = ringfeed.open(f"{place}/tokens/*.bin", **tokens, **map_options)
    stream = ringfeed.open(f"{place}/tokens/*.bin", mode="iterable", **tokens, **stream_options)
    return [ringfeed.DataLoader(shuffled, shuffle=True, seed=1, **loading), ringfeed.DataLoader(stream, **loading)]


def checksums(loader):
    for batch in loader:
        yield [zlib.crc32(np.ascontiguousarray(column)) for column in batch.values()]


def read_with_expiring_keys(home, megabytes=160, window=1 << 19, lifetime=2, seconds=0, steps=None):
    """A shuffle gets its keys from a program, and a stream from a callable.

    However fast the machine, the first epoch outlasts its keys, since it pauses until they have expired. `steps`
    cuts each epoch short.
    """
    write_tokens(home / "tokens", megabytes << 20)
    cache = {"cache_bytes": (megabytes << 20) // 10}
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "RINGFEED_CACHE": str(home / "cache")}
    report, start = Report(), time.monotonic()

    with mock.patch.dict(os.environ, environment, clear=True), Issuer(lifetime) as issuer:
        (home / ".aws").mkdir()
        (home / ".aws" / "config").write_text(
            f"[default]\nregion = {REGION}\ncredential_process = {issuer.command}\nservices = minio\n"
            f"[services minio]\ns3 =\n  endpoint_url = http://{HOST}\n"
        )
        local = loaders(home, window, {}, {})
        remote = loaders("s3://bucket", window, cache, cache | {"credentials": issuer.issue})
        while report.seconds <= seconds:
            found = zip(*map(checksums, remote), strict=True)
            expected = zip(*map(checksums, local), strict=True)
            for ours, theirs in itertools.islice(zip(found, expected, strict=True), steps):
                assert ours == theirs, f"epoch {report.epochs} differs"
                if not report.batches:
                    issuer.await_expiry()
                report.batches += len(ours)
            report.epochs += 1
            report.seconds = time.monotonic() - start
    report.keys = len(issuer.issued)
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=160, help="of data; at least 160")
    parser.add_argument("--window", type=int, default=16384, help="the tokens in a sample")
    parser.add_argument("--lifetime", type=int, default=3, help="of the keys, in seconds")
    parser.add_argument("--seconds", type=float, default=60, help="after which no epoch is begun")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, minio(Path(home)):
        print(read_with_expiring_keys(Path(home), **vars(arguments)))


if __name__ == "__main__":
    main()
