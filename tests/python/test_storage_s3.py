"""Runs storage_minio.py in a network namespace that has nothing but loopback, since MinIO is not ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_a_real_s3_server(build, tmp_path):
    assert shutil.which("minio"), "install minio-server from conda-forge, and put `minio` on PATH"
    cases = Path(__file__).with_name("storage_minio.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner", cases]
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", *command],
        env=os.environ | {"BUILD": str(build)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
