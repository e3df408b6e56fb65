"""A transform's trial, the fields that it settles, and the generators that the function owns."""

import functools
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import children, descriptors, flat, plain, run_script, write_script

import ringfeed
import ringfeed.torch
from ringfeed import Field
from ringfeed._sources.stages import trial

BOTH = pytest.mark.parametrize("kind", [ringfeed.DataLoader, ringfeed.torch.DataLoader])


def numbers(count, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(count)}, mode=mode)


def types_of(source):
    return {field.name: (field.dtype, field.shape) for field in source.fields}


@BOTH
def test_a_field_has_one_container_whatever_the_rows_of_a_batch_are(kind):
    def annotate(sample):
        return {"boxes": np.ones((sample["n"], 4), "f4"), "image": np.ones((2, 3), "u1")}

    source = ringfeed.transform(ringfeed.from_arrays({"n": np.array([1, 2, 3, 3, 0])}), annotate)
    assert types_of(source) == {"boxes": ("float32", (-1, 4)), "image": ("uint8", (2, 3))}
    batches = list(kind(source, 2))
    assert [type(batch["boxes"]) for batch in batches] == [list] * 3
    assert [[len(row) for row in batch["boxes"]] for batch in batches] == [[1, 2], [3, 3], [0]]
    assert [batch["image"].shape for batch in batches] == [(2, 2, 3), (2, 2, 3), (1, 2, 3)]


@BOTH
def test_a_batch_whose_rows_were_all_skipped_keeps_the_container(kind):
    source = ringfeed.transform(numbers(4), lambda sample: {"x": np.ones(3) * (1 // int(sample["n"] // 2))})
    assert [batch["x"].shape for batch in kind(source, 2, on_error="skip")] == [(0, 3), (2, 3)]


def test_the_trial_sees_sorted_data_random_sizes_and_every_type():
    def work(sample):
        n = int(sample["n"])
        return {"sorted": np.ones(n // 900), "drawn": np.ones(random.randint(1, 3)), "ids": [7] * n, "x": n % 2 and 0.5}

    assert types_of(ringfeed.transform(numbers(1000), work)) == {
        "sorted": ("float64", (-1,)),
        "drawn": ("float64", (-1,)),
        "ids": ("int64", (-1,)),
        "x": ("float64", ()),
    }


@pytest.mark.parametrize("workers", [0, 2])
def test_a_later_mismatch_is_never_skipped_and_names_fields(workers):
    def work(sample):
        return {"ids": [1] * (3 if sample["n"] == 70 else 2)}

    source = numbers(80, "iterable")
    with pytest.raises(ringfeed.ArgumentError, match=r"`ids` as int64\[3\], .* int64\[2\] .* fields="):
        list(ringfeed.DataLoader(ringfeed.transform(source, work), 8, num_workers=workers, on_error="skip"))
    declared = ringfeed.transform(source, work, fields=[Field("ids", "int16", (-1,))])
    rows = [row for batch in ringfeed.DataLoader(declared, 8, num_workers=workers) for row in batch["ids"]]
    assert plain(rows) == plain([np.ones(3 if n == 70 else 2, np.int16) for n in range(80)])


def test_declared_fields_need_no_trial_and_set_the_form_of_a_batch(tmp_path):
    def first(function, fields):
        def noted(sample):
            (tmp_path / "called").touch()
            return function(int(sample["n"]))

        source = ringfeed.transform(numbers(2), noted, fields=fields)
        assert not (tmp_path / "called").exists()
        (batch,) = ringfeed.DataLoader(source, 2)
        (tmp_path / "called").unlink()
        return plain(batch)

    assert first(lambda n: n + 0.1, Field("x", "float32")) == plain(np.array([0.1, 1.1], "f4"))
    assert first(lambda n: {"a": n}, Field("x", "text", json=True)) == plain([{"a": 0}, {"a": 1}])
    pair = [Field("0", "uint8"), Field("1", "text")]
    assert first(lambda n: (n, str(n)), pair) == plain([np.array([0, 1], "u1"), ["0", "1"]])
    padded = {"ids": np.array([[5, 0], [5, 5]], "i4"), "ids_length": np.array([1, 2])}
    assert first(lambda n: {"ids": [5] * (n + 1)}, [Field("ids", "int32", (-1,), padded=True)]) == plain(padded)


def test_declared_fields_let_a_source_that_is_read_once_be_transformed():
    read_end, write_end = os.pipe()
    os.write(write_end, b'{"n": 1}\n{"n": 2}\n')
    os.close(write_end)
    source = ringfeed.open(f"/dev/fd/{read_end}", format="jsonl")
    with pytest.raises(ringfeed.ArgumentError, match=r"read only once .* `fields=`"):
        ringfeed.transform(source, dict)
    doubled = ringfeed.transform(source, lambda sample: 2 * sample["n"], fields=Field("n", "int64"))
    assert flat(ringfeed.DataLoader(doubled, 2)) == [2, 4]
    os.close(read_end)


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (2**53 + 1, Field("x", "float64")),
        (2**24 + 1, Field("x", "float32")),
        (256, Field("x", "uint8")),
        (-1, Field("x", "uint64")),
        (0.5, Field("x", "int64")),
        (float("nan"), Field("x", "int64")),
        ("1", Field("x", "int64")),
        (b"a", Field("x", "text")),
        ([[1]], Field("x", "int64", (-1,))),
        ([[1]], Field("x", "int64", (-1, 2))),
    ],
)
def test_no_value_is_changed_to_fit_its_field(value, field):
    with pytest.raises(ringfeed.ArgumentError, match="that `fields=` declares"):
        ringfeed.transform(numbers(1), lambda sample: value, fields=field)[0]


def test_what_cannot_be_a_field_is_refused_at_once():
    for function, text in [
        (lambda sample: {"x": None}, "only None for `x`.* `fields=`"),
        (lambda sample: {"x": "a" if sample["n"] else 1}, "as int64, and also as text"),
        (lambda sample: {"x": object()}, "gave a object for `x`"),
        (lambda sample: np.ma.masked_equal([0, 1], 0), "masked values"),
    ]:
        with pytest.raises(TypeError, match=text):
            ringfeed.transform(numbers(2), function)
    for fields in [], ["x"], {"x": "int64"}, 3, [Field("x", "int")]:
        with pytest.raises(ringfeed.ArgumentError):
            ringfeed.transform(numbers(2), dict, fields=fields)


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_the_trial_passes_over_bad_samples_and_raises_the_first_if_all_are(mode):
    source = ringfeed.transform(numbers(300, mode), lambda sample: {5: 1.5}[sample["n"]])
    assert types_of(source) == {"data": ("float64", ())}
    with pytest.raises(KeyError) as raised:
        ringfeed.transform(numbers(300, mode), lambda sample: {}[int(sample["n"])])
    assert raised.value.args == (0,) and "<lambda>" in raised.value.__notes__[0]
    with pytest.raises(ringfeed.ArgumentError, match="no sample to try"):
        ringfeed.transform(numbers(0, mode), dict)


def test_an_endless_stream_has_a_trial_that_ends():
    endless = ringfeed.mix([numbers(3), numbers(5)], until="forever")
    assert types_of(ringfeed.transform(endless, dict)) == {"n": ("int64", ())}


class Decoder:
    """Like PyAV, it starts threads at its first call, and a fork made afterwards waits for them for ever."""

    pool = None

    def __call__(self, sample):
        self.pool = self.pool or ThreadPoolExecutor(1)
        return self.pool.submit(int, sample["n"]).result()


def test_a_transform_that_starts_threads_leaves_no_trace_in_the_caller():
    before = threading.active_count(), children(), descriptors(), random.getstate()
    decoder = Decoder()
    source = ringfeed.transform(numbers(40), decoder)
    assert (threading.active_count(), children(), descriptors(), random.getstate()) == before and not decoder.pool
    assert flat(ringfeed.DataLoader(source, 8, num_workers=2, timeout=60)) == list(range(40))


def test_a_trial_that_crashes_or_hangs_is_an_error_and_leaves_no_process(monkeypatch):
    before = children()
    with pytest.raises(ringfeed.WorkerError, match=r"the transform was tried in has died.*SIGKILL"):
        ringfeed.transform(numbers(4), lambda sample: os.kill(os.getpid(), signal.SIGKILL))
    monkeypatch.setattr(trial, "_TIMEOUT", 0.2)
    with pytest.raises(ringfeed.TimeoutError, match=r"no result in 0\.2 s in its trial.* `fields=`"):
        ringfeed.transform(numbers(4), lambda sample: threading.Event().wait())
    assert children() == before


def test_ctrl_c_ends_a_trial_and_its_processes(tmp_path):
    script = """
        import threading, numpy, ringfeed
        def stuck(sample):
            print("stuck", flush=True)
            threading.Event().wait()
        try:
            ringfeed.transform(ringfeed.from_arrays(numpy.arange(4)), stuck)
        except KeyboardInterrupt:
            print("interrupted")
    """
    command, pipe = [sys.executable, write_script(tmp_path, script)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as running:
        assert running.stdout.readline() == "stuck\n"
        os.killpg(running.pid, signal.SIGINT)
        assert running.communicate(timeout=60) == ("interrupted\n", "")  # the pipes close when the last has gone


class Transforming:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return ringfeed.transform(numbers(4), lambda sample: 10 * sample["n"])[index]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("kind", [ringfeed.DataLoader, torch.utils.data.DataLoader])
def test_a_trial_can_run_inside_a_daemonic_worker(kind):
    assert flat(kind(Transforming(), num_workers=2)) == [0, 10]


GLOBAL = np.random.default_rng(0)
MODULE = types.ModuleType("augmentations")
MODULE.rng = random.Random(0)


class Step:
    __slots__ = ("rng",)

    def __init__(self, rng):
        self.rng = rng


class Compose:
    """As albumentations' does, it owns generators and shares them with its steps."""

    of_class = np.random.RandomState(0)

    def __init__(self):
        self.steps = [Step(np.random.default_rng(0)), Step(np.random.default_rng(0))]
        self.others = {"torch": torch.Generator().manual_seed(0), "philox": np.random.Generator(np.random.Philox(0))}
        self.legacy = np.random.RandomState(np.random.PCG64(0))
        self.lazy = None

    def __call__(self, sample):
        self.lazy = self.lazy or random.Random(0)
        drawn = [each.random() for each in (self.of_class, self.others["philox"], self.legacy, self.lazy)]
        drawn += [step.rng.random() for step in self.steps]
        return [*drawn, torch.rand((), dtype=torch.float64, generator=self.others["torch"]).item()]


def augmenting():
    closed_over, compose = np.random.default_rng(0), Compose()

    def augment(sample, bound, default=np.random.default_rng(0)):  # noqa: B008
        own = [each.random() for each in (GLOBAL, MODULE.rng, closed_over, default)]
        return [*own, bound(), *compose(sample), random.random(), np.random.rand()]

    return functools.partial(augment, bound=random.Random(0).random)


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_generators_that_a_transform_owns_never_repeat_and_do_not_depend_on_the_workers(mode):
    def loader(workers):
        return ringfeed.DataLoader(ringfeed.transform(numbers(32, mode), augmenting()), 4, seed=0, num_workers=workers)

    unbroken = loader(2)
    epochs = [list(unbroken), list(unbroken)]
    assert len(np.unique(epochs)) == 2 * 32 * 14

    stopped, resumed = loader(0), loader(3)
    assert plain(list(stopped)) == plain(epochs[0])
    batches = iter(stopped)
    first = next(batches)
    resumed.load_state_dict(stopped.state_dict())
    assert plain([first, *resumed]) == plain(epochs[1])


def test_a_copy_draws_the_same_and_the_loops_own_draws_are_undisturbed():
    compose = Compose()
    source = ringfeed.transform(numbers(8), compose)
    batches = list(ringfeed.DataLoader(source, 4, seed=0))
    assert compose.steps[0].rng.random() == np.random.default_rng(0).random()
    assert plain(list(ringfeed.DataLoader(pickle.loads(pickle.dumps(source)), 4, seed=0))) == plain(batches)


def test_a_table_that_is_drawn_at_the_first_call_is_the_same_in_every_worker():
    rng, table = np.random.default_rng(0), []

    def project(sample):
        table[:] = table or [rng.random()]
        return table[0]

    drawn = flat(ringfeed.DataLoader(ringfeed.transform(numbers(8), project), num_workers=3))
    assert drawn == [np.random.default_rng(0).random()] * 8


def test_spawned_workers_draw_as_forked_ones_do(tmp_path):
    script = """
        import numpy, ringfeed
        rng = numpy.random.default_rng()
        def draw(sample):
            return rng.random()
        source = ringfeed.transform(ringfeed.from_arrays(numpy.arange(4)), draw)
        if __name__ == "__main__":
            for method in "fork", "spawn":
                loader = ringfeed.DataLoader(source, seed=0, num_workers=2, multiprocessing_context=method)
                print(*(batch[0] for batch in loader))
    """
    forked, spawned = run_script(tmp_path, script).splitlines()
    assert forked == spawned and len(set(forked.split())) == 4
