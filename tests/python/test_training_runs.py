"""Training runs under each framework, on one rank and on two: killed, resumed, and compared with an unbroken run."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

SAMPLES, STEPS, ALL_STEPS = 48, 6, 18


class Jobs:
    """Runs the functions of framework_jobs.py."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    def __call__(self, job, ranks, folder="run", started=None, **arguments):
        """What each rank has reported."""
        folder = self.folder / folder
        folder.mkdir(exist_ok=True)
        reports = [folder / f"rank{rank}.jsonl" for rank in range(ranks)]
        for path in *reports, folder / "loaded":
            path.write_text("")
        request = {"job": job, "ranks": ranks, "started": started or ranks, "folder": str(folder)}
        print(json.dumps(request | {"arguments": arguments}), file=self.server.stdin, flush=True)
        status = int(self.server.stdout.readline())
        found = [[json.loads(line) for line in path.read_text().splitlines()] for path in reports]
        assert status == (-signal.SIGKILL if arguments.get("kill_at") else 0), (found, (folder / "log").read_text())
        return found

    def loaded(self, folder="run"):
        """The samples that the latest job loaded."""
        return [int(word) for word in (self.folder / folder / "loaded").read_text().split()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = os.environ | {"HOME": str(home), "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["ACCELERATE_TORCH_DEVICE"] = "cpu"  # the Trainer cannot load a checkpoint onto "cpu:0"
    command = ROOT / "tests/ranks/loopback", sys.executable, Path(__file__).with_name("framework_jobs.py")
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server


@pytest.fixture
def jobs(server, tmp_path):
    return Jobs(server, tmp_path)


def ids(traces, first=0, end=ALL_STEPS):
    return sorted(index for trace in traces for batch in trace if first <= batch["step"] < end for index in batch["id"])


def assert_each_sample_once_an_epoch(traces):
    for first in range(0, ALL_STEPS, STEPS):
        assert ids(traces, first, first + STEPS) == list(range(SAMPLES))


def between(traces, first, end):
    return [[batch for batch in trace if first <= batch["step"] < end] for trace in traces]


def assert_resumes_exactly(jobs, job, ranks, stops=(4, 8, 12), **arguments):
    """It is killed a step after each checkpoint: within the first epoch, within the second, and at the second's end."""
    unbroken = jobs(job, ranks, "unbroken", **arguments)
    assert [trace[-1]["step"] for trace in unbroken] == [ALL_STEPS - 1] * ranks
    for first, end in zip((0, *stops), (*stops, ALL_STEPS), strict=True):
        kill_at = end + 1 if end < ALL_STEPS else None
        traces = jobs(job, ranks, resume=first or None, kill_at=kill_at, **arguments)
        assert between(traces, 0, end) == between(unbroken, first, end), f"from step {first}"
    if arguments["kind"] not in ("stream in steps", "endless stream"):
        assert_each_sample_once_an_epoch(unbroken)
    noise = [number for trace in unbroken for batch in trace for number in batch.get("noise", [])]
    assert len(set(noise)) == len(noise), "each rank and epoch has random numbers of its own"


def assert_names_both_choices(reports):
    for (report,) in reports:
        assert report.startswith("ArgumentError") and 'world_size="auto"' in report and "world_size=1" in report


def test_a_live_process_group_outranks_the_environment(jobs):
    assert jobs("spawned_within_a_slurm_task", 2) == [[[[0, 2, 4, 6]]], [[[1, 3, 5, 7]]]]


def test_in_a_group_a_stream_must_say_whether_it_is_divided(jobs):
    first, second = jobs("streams_in_a_group", 2)
    whole = [list(range(start, start + 8)) for start in range(0, SAMPLES, 8)]
    for at in 0, 3:
        assert_names_both_choices([first[at][1:], second[at][1:]])
        assert first[at][0] == 6, "scripts ask for the length before a framework divides the data"
        assert first[at + 1] == second[at + 1] == [6, whole]
        shares = first[at + 2], second[at + 2]
        assert sorted(index for _, share in shares for batch in share for index in batch) == list(range(SAMPLES))


@pytest.mark.parametrize("ranks", [1, 2])
def test_tensor_parallel_peers_get_equal_batches_and_their_states_merge(jobs, ranks):
    reports = jobs("tensor_parallel", 2 * ranks, peers=2)
    assert reports[0::2] == reports[1::2]
    *epochs, merged, unseeded = zip(*reports[0::2], strict=True)
    for shares in epochs:
        assert sorted(index for share in shares for batch in share for index in batch["id"]) == list(range(SAMPLES))
        assert len({noise for share in shares for batch in share for noise in batch["noise"]}) == SAMPLES
    batches = [rank["first"] for rank in merged] + merged[0]["rest"]
    assert sorted(index for batch in batches for index in batch) == list(range(SAMPLES))
    assert "needs a `seed`" in unseeded[0]


@pytest.mark.parametrize(
    ("ranks", "kind"),
    [
        *((1, kind) for kind in ("map, worker", "native stream of no length", "iterable, persistent")),
        *((2, kind) for kind in ("map", "unseeded native stream", "endless stream")),
        *((2, kind) for kind in ("iterable by rank", "sharded iterable", "split stream")),
    ],
)
def test_lightning_resumes_exactly(jobs, ranks, kind):
    assert_resumes_exactly(jobs, "lightning_fit", ranks, kind=kind, quirks=["peeks"])


def test_lightning_resumes_a_stream_under_its_own_launcher(jobs):
    unbroken = jobs("lightning_fit", 2, "unbroken", kind="native stream")
    assert_each_sample_once_an_epoch(unbroken)
    launched = {"kind": "native stream", "quirks": ["launches"], "started": 1}
    assert between(jobs("lightning_fit", 2, kill_at=9, **launched), 0, 8) == between(unbroken, 0, 8)
    assert jobs("lightning_fit", 2, resume=8, **launched) == between(unbroken, 8, ALL_STEPS)


EPOCHS = {"max_steps": -1, "max_epochs": 3}
VALIDATED = {"limit_val_batches": 1, "saving": {"save_on_train_epoch_end": False}}


@pytest.mark.parametrize("kind", ["stream in steps", "iterable by rank", "iterable by rank, persistent"])
@pytest.mark.parametrize("arguments", [{}, EPOCHS, VALIDATED], ids=["max_steps", "max_epochs", "validated"])
def test_lightning_resumes_between_epochs(jobs, kind, arguments):
    assert_resumes_exactly(jobs, "lightning_fit", 1, [STEPS], kind=kind, **{"saving": {}} | arguments)


def test_lightning_resumes_within_the_epoch_that_an_earlier_resume_began(jobs):
    assert_resumes_exactly(
        jobs, "lightning_fit", 1, [STEPS, 8], kind="iterable by rank", saving={"every_n_train_steps": 2}
    )


@pytest.mark.parametrize(
    ("kind", "quirk"), [("map", "counts steps"), ("iterable", "counts steps"), ("iterable", "numpy")]
)
def test_lightning_resumes_a_loader_that_it_set_up_early_or_that_gives_arrays(jobs, kind, quirk):
    assert_resumes_exactly(jobs, "lightning_fit", 1, [8], kind=kind, quirks=[quirk])


@pytest.mark.parametrize(
    ("ranks", "kind", "step"),
    [(1, "map", 8), (1, "iterable", 8), (1, "iterable", 11), (2, "native stream", 8)]
    + [(1, kind, step) for kind in ("iterable by rank", "counted iterable") for step in (6, 8, 11)],
)
def test_lightning_trains_again_on_the_batch_whose_step_failed(jobs, ranks, kind, step):
    unbroken = jobs("lightning_fit", ranks, "unbroken", kind=kind)
    failing = {"kind": kind, "fail_at": step, "saving": {"save_on_exception": True}}
    assert jobs("lightning_fit", ranks, **failing)[0][-1] == "Error: stopped within a step"
    assert jobs("lightning_fit", ranks, resume=step, **failing) == between(unbroken, step, ALL_STEPS)


def test_lightning_takes_other_data_between_epochs(jobs):
    jobs("lightning_fit", 1, kind="native map", saving={}, kill_at=7, **EPOCHS)
    resumed = jobs("lightning_fit", 1, kind="other native map", resume=STEPS, **EPOCHS)
    assert ids(resumed, STEPS, 2 * STEPS) == list(range(SAMPLES, 2 * SAMPLES))


def test_lightning_goes_on_with_a_stream_on_another_world_size(jobs):
    before = jobs("lightning_fit", 2, kind="native stream", kill_at=9)
    assert_each_sample_once_an_epoch(between(before, 0, 8) + jobs("lightning_fit", 1, kind="native stream", resume=8))


def test_lightnings_sampler_takes_another_world_size_only_between_epochs(jobs):
    jobs("lightning_fit", 2, kind="native map", kill_at=13)
    assert jobs("lightning_fit", 1, kind="native map", resume=8)[0][0].startswith("StateError")
    assert ids(jobs("lightning_fit", 1, kind="native map", resume=12)) == list(range(SAMPLES))


def test_under_lightning_a_stream_that_cannot_keep_ranks_in_step_is_refused(jobs):
    for (report,) in jobs("lightning_fit", 2, kind="native stream of no length"):
        assert report.startswith("ArgumentError") and "steps_per_epoch" in report


def test_lightning_predicts_each_sample_of_a_stream_once(jobs):
    assert sorted(index for rank in jobs("lightning_predict", 2) for batch in rank for index in batch) == [*range(48)]


@pytest.mark.parametrize(
    ("job", "arguments"),
    [
        ("lightning_fit", {"kind": "rank's own stream"}),
        ("lightning_fit", {"kind": "native stream", "use_distributed_sampler": False}),
        ("accelerate_loop", {"kind": "rank's own stream"}),
    ],
)
def test_a_framework_divides_no_stream_that_it_cannot_or_should_not(jobs, job, arguments):
    assert_names_both_choices(jobs(job, 2, **arguments))


@pytest.mark.parametrize("job", ["lightning_fit", "accelerate_loop"])
def test_with_world_size_1_each_rank_resumes_its_own_stream(jobs, job):
    own = {"kind": "rank's own stream", "options": {"world_size": 1, "batch_size": 8}}
    before, after = jobs(job, 2, kill_at=9, **own), jobs(job, 2, resume=8, **own)
    assert ids(between(before, STEPS, 8) + between(after, 8, 2 * STEPS)) == list(range(2 * SAMPLES))


@pytest.mark.parametrize(
    ("ranks", "kind"),
    [
        *((1, kind) for kind in ("unseeded map, worker", "native map", "unseeded native stream")),
        *((1, kind) for kind in ("stream in steps", "hugging face stream")),
        *((2, kind) for kind in ("map", "native stream, persistent", "native stream of no length")),
    ],
)
def test_the_trainer_resumes_exactly(jobs, ranks, kind):
    assert_resumes_exactly(jobs, "trainer_train", ranks, kind=kind)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_trainer_keeps_the_order_of_its_seedable_sampler(jobs, ranks):
    assert jobs("trainer_train", ranks, kind="unseeded map") == jobs("trainer_train", ranks, "stock", kind="stock")


def test_the_trainer_resumes_a_stream_of_no_length_whose_epochs_end_within_a_step(jobs):
    arguments = {"kind": "native stream of no length", "accumulate": 4}
    unbroken = jobs("trainer_train", 1, **arguments)
    assert jobs("trainer_train", 1, resume=4, **arguments) == between(unbroken, 4, ALL_STEPS)


@pytest.mark.parametrize(
    ("job", "ranks", "arguments"), [("trainer_train", 1, {}), ("accelerate_loop", 2, {"load": False, "skip": True})]
)
def test_skipped_batches_are_not_loaded(jobs, job, ranks, arguments):
    unbroken = jobs(job, ranks, kind="map", **arguments)
    resumed = jobs(job, ranks, kind="map", resume=16, **arguments)
    assert resumed == between(unbroken, 16, ALL_STEPS)
    assert sorted(jobs.loaded()) == ids(resumed)


@pytest.mark.parametrize(
    ("ranks", "kind", "skip"),
    [
        (1, "map", True),
        (1, "iterable by rank, worker", False),
        (2, "unseeded map", False),
        (2, "map", True),
        (2, "native stream", True),
        (2, "endless stream", False),
        (2, "iterable", False),
        (2, "iterable", True),
        (2, "sharded iterable", False),
    ],
)
def test_accelerate_resumes_exactly_with_or_without_skipping_too(jobs, ranks, kind, skip):
    assert_resumes_exactly(jobs, "accelerate_loop", ranks, kind=kind, skip=skip)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("native stream", {"split_batches": True, "options": {"batch_size": 8}}),
        ("native stream", {"dispatch_batches": True}),
        ("iterable", {"dispatch_batches": False}),
    ],
)
def test_accelerate_resumes_however_it_is_told_to_divide(jobs, kind, config):
    assert_resumes_exactly(jobs, "accelerate_loop", 2, [8], kind=kind, skip=True, **config)


def test_accelerate_resumes_a_stream_that_the_main_process_alone_has_saved(jobs):
    assert_resumes_exactly(jobs, "accelerate_loop", 2, [8], kind="native stream", main_saves=True)


def test_accelerate_goes_on_with_a_stream_on_another_world_size(jobs):
    before = jobs("accelerate_loop", 2, kind="native stream", kill_at=9)
    assert_each_sample_once_an_epoch(between(before, 0, 8) + jobs("accelerate_loop", 1, kind="native stream", resume=8))


def test_accelerate_does_not_divide_again_what_a_dataset_has_divided(jobs):
    for (report,) in jobs("accelerate_loop", 2, kind="split stream"):
        assert report.startswith("ArgumentError") and "world_size=1" in report
    assert_resumes_exactly(jobs, "accelerate_loop", 2, [8], kind="split stream", options={"world_size": 1})


def test_accelerate_gathers_an_evaluation_whole_and_in_order(jobs):
    assert jobs("accelerate_evaluate", 2) == [[list(range(SAMPLES))] * 3] * 2


AUTO = {"world_size": "auto"}


@pytest.mark.parametrize(
    ("ranks", "kind", "options"),
    [
        *((1, kind, {}) for kind in ("map", "native stream of no length")),
        *((2, kind, AUTO) for kind in ("map", "native stream", "stream in steps", "sharded iterable")),
        *((2, kind, {}) for kind in ("sampled map", "iterable by rank")),
    ],
)
def test_a_distributed_checkpoint_resumes_exactly(jobs, ranks, kind, options):
    assert_resumes_exactly(jobs, "checkpoint_loop", ranks, kind=kind, options=options)


@pytest.mark.parametrize("kind", ["native map", "native stream"])
def test_a_distributed_checkpoint_resumes_on_another_world_size(jobs, kind):
    before = between(jobs("checkpoint_loop", 2, kind=kind, options=AUTO, kill_at=9), 0, 8)
    for ranks in 1, 4:
        assert_each_sample_once_an_epoch(before + jobs("checkpoint_loop", ranks, kind=kind, options=AUTO, resume=8))


@pytest.mark.parametrize(
    ("kind", "then", "ranks", "options"),
    [
        ("native map", "other native map", 2, AUTO),
        ("stream in steps", "other stream in steps", 2, AUTO),
        ("sampled map", "sampled map", 1, {}),
        ("iterable by rank", "iterable by rank", 1, {}),
    ],
)
def test_a_distributed_checkpoint_is_refused_where_it_cannot_be_exact(jobs, kind, then, ranks, options):
    jobs("checkpoint_loop", 2, kind=kind, options=options, kill_at=9)
    for reports in jobs("checkpoint_loop", ranks, kind=then, options=options, resume=8):
        assert reports[0].startswith("StateError")
