"""The DDP example under torchrun, stopped in mid-epoch and resumed on another number of ranks."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import ringfeed

ROOT = Path(__file__).resolve().parents[2]
SIZES = [100, 7, 53, 11, 30, 24, 2, 40]
SAMPLES, EPOCHS = sum(SIZES), 6


def write_points(folder, opener, ending):
    folder.mkdir()
    ids = iter(range(SAMPLES))
    for number, size in enumerate(SIZES):
        with opener(folder / f"{number}{ending}", "wt") as file:
            for i in range(size):
                x = 2 * i / size - 1
                print(json.dumps({"id": next(ids), "x": x, "y": 3 * x + 1}), file=file)
    return folder


def torchrun(folder, ranks, *arguments):
    """Returns what rank 0 printed, and each step's epoch and ids over all ranks, which must take as many steps."""
    log = folder / f"on{ranks}"
    log.mkdir()
    command = [
        *(ROOT / "tests/ranks/loopback", sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *("--master-addr=127.0.0.1", "--master-port=29500", ROOT / "examples/ddp.py", f"--epochs={EPOCHS}"),
        *(f"--checkpoint={folder / 'run.pt'}", f"--trace={log}", *arguments),
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(Path(ringfeed.__file__).parents[1])}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as job:
        try:
            printed = job.communicate(timeout=300)[0]
        finally:
            job.terminate()  # torchrun then ends its ranks
    assert job.returncode == 0
    logs = [map(json.loads, (log / f"rank{rank}.jsonl").read_text().splitlines()) for rank in range(ranks)]
    steps = [(step[0]["epoch"], sorted(i for own in step for i in own["ids"])) for step in zip(*logs, strict=True)]
    return printed, steps


def assert_trained_on_each_sample_once(printed, steps):
    for epoch in range(EPOCHS):
        assert sorted(i for number, ids in steps if number == epoch for i in ids) == list(range(SAMPLES))
    assert printed.splitlines()[-1] == f"epoch {EPOCHS - 1}: y = 3.000 x + 1.000"


def test_a_stream_of_uneven_files_goes_on_with_more_ranks(tmp_path, tool):
    manifest = tmp_path / "points.json"
    tool("snapshot", write_points(tmp_path / "points", gzip.open, ".jsonl.gz"), "--to", manifest)
    _, before = torchrun(tmp_path, 2, manifest, "--stop-after=22")
    printed, after = torchrun(tmp_path, 3, manifest)
    assert len(before) == 22
    assert before[-1][0] == after[0][0] == 1
    assert_trained_on_each_sample_once(printed, before + after)


def test_map_style_data_goes_on_with_the_same_global_batches(tmp_path):
    points = write_points(tmp_path / "points", open, ".jsonl")
    data = points, '--options={"mode": "map"}'
    _, before = torchrun(tmp_path, 2, *data, "--batch-size=12", "--stop-after=15")
    printed, after = torchrun(tmp_path, 1, *data, "--batch-size=24")
    alone = ringfeed.DataLoader(ringfeed.open(points, mode="map"), 24, shuffle=True, seed=0)
    assert before + after == [(epoch, sorted(batch["id"].tolist())) for epoch in range(EPOCHS) for batch in alone]
    assert_trained_on_each_sample_once(printed, before + after)
