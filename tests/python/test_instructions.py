"""bench/instructions.py, on the path that is quickest to count."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "bench/instructions.py"


def test_a_count_repeats_and_a_rise_past_the_tolerance_fails(build, tmp_path):
    baseline = tmp_path / "baseline.json"

    def run(*options):
        command = [sys.executable, SCRIPT, "replay", "--build", build, "--baseline", baseline, "--json", *options]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        return done.returncode, json.loads(done.stdout)["results"][0]

    status, first = run("--update")
    saved = json.loads(baseline.read_text())
    assert (status, first["verdict"], saved["instructions"]) == (0, "new", {"replay": first["instructions"]})
    assert 128 < first["instructions"] < 128 * 1000  # for 128 rows, with none of the start-up

    baseline.write_text(json.dumps({**saved, "instructions": {"replay": first["instructions"] / 1.1}}))
    status, second = run()
    assert (status, second["verdict"], second["change_percent"]) == (1, "worse", 10)
