"""Runs storage_opening.py where only loopback can be reached."""

import os
import subprocess
import sys
from pathlib import Path


def test_opening_overlaps_its_requests_and_ranks_share_them(build, tmp_path):
    here = Path(__file__).parent
    command = [here.parent / "ranks/loopback", sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    kept = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON", "LD_"))}
    done = subprocess.run(
        [*command, f"--basetemp={tmp_path}/inner", here / "storage_opening.py"],
        env=kept | {"BUILD": str(build), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
