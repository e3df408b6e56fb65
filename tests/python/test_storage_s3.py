"""Runs the tests against MinIO and botocore in a network namespace with nothing but loopback: neither is ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_s3_against_a_real_server_and_botocore(build, tmp_path):
    assert shutil.which("minio"), "install minio-server from conda-forge, and put `minio` on PATH"
    cases = [Path(__file__).with_name(f"storage_{name}.py") for name in ("minio", "profiles", "keys")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner", *cases]
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", *command],
        env=os.environ | {"BUILD": str(build)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
