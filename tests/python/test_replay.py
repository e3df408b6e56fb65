"""ringfeed.ReplayBuffer. The protocol itself is tested in tests/replay."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import ringfeed
from ringfeed import ArgumentError, ReplayBuffer

FIELDS = {"key": ("int64", ()), "obs": ("float32", (2, 3)), "done": ("bool", ())}
DTYPES = [np.dtype(code).name for code in "?bhiqBHIQefd"]


def rows(keys):
    keys = np.asarray(keys, np.int64)
    return {
        "key": keys,
        "obs": (keys[..., None, None] + np.arange(6).reshape(2, 3)).astype("f4"),
        "done": keys % 5 == 4,
    }


def keys_of(batch):
    for name, expected in rows(batch["key"]).items():
        np.testing.assert_array_equal(batch[name], expected, strict=True)
    return batch["key"]


def held(buffer):
    return sorted(set(keys_of(buffer.sample(100 * len(buffer), uniform=True)).tolist()))


def filled(capacity, count, **options):
    buffer = ReplayBuffer(capacity, FIELDS, seed=1, **options)
    buffer.push(rows(range(count)))
    return buffer


def test_every_dtype_comes_back_in_any_layout():
    fields = {f"{name}{shape}": (name, shape) for name in DTYPES for shape in [(), (1,), (3, 2), (0,)]}
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, 100, (4, *shape)).astype(dtype) for name, (dtype, shape) in fields.items()}
    layouts = [
        lambda array: array,
        np.asfortranarray,
        lambda array: array.repeat(2, axis=0)[::2],
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape),
    ]
    for layout in layouts:
        buffer = ReplayBuffer(4, fields, alpha=1)
        buffer.push({name: layout(array[:3]) for name, array in reversed(data.items())})
        buffer.push({name: array[3] for name, array in data.items()})
        batch = buffer.sample(50)
        for name, array in data.items():
            np.testing.assert_array_equal(batch[name], array[batch["_id"]], strict=True)


def test_fields_may_be_written_as_numpy_users_do():
    buffer = ReplayBuffer(1e3, {"a": (np.float32, 3), "b": int, "c": (np.dtype("u1"), [2, 2]), "d": ("bfloat16", ())})
    assert (
        repr(buffer) == "<ringfeed replay buffer, 0 of 1000 rows: a: float32[3], b: int64, c: uint8[2, 2], d: bfloat16>"
    )
    buffer.push({"a": [0.5, 1, -np.inf], "b": True, "c": [[0, 1], [2, 255]], "d": np.uint16(0x3F80)})
    assert {name: array.tolist() for name, array in buffer.sample(1).items()} == {
        "a": [[0.5, 1, -np.inf]],
        "b": [1],
        "c": [[[0, 1], [2, 255]]],
        "d": [0x3F80],
    }


def test_the_oldest_go_first_and_samples_are_the_callers_own():
    buffer = filled(7, 5)
    first = buffer.sample(20)
    kept = first["key"].copy()
    buffer.push(rows(range(5, 30)))
    buffer.push({"key": 30, "obs": rows(30)["obs"].tolist(), "done": 0})
    buffer.push(rows([]))
    assert (len(buffer), buffer.pushed, held(buffer)) == (7, 31, list(range(24, 31)))
    buffer.sample(20)
    assert np.array_equal(keys_of(first), kept) and list(first) == list(FIELDS)
    assert buffer.sample(0)["obs"].shape == (0, 2, 3)


def test_a_seed_repeats_the_draws():
    def draws(**options):
        buffer = ReplayBuffer(100, FIELDS, **options)
        buffer.push(rows(range(100)))
        return buffer.sample(40)["key"].tolist()

    assert draws(seed=3) == draws(seed=3) != draws(seed=4)
    assert draws() != draws()


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"obs": np.zeros((2, 2, 3))}, "'obs' takes float32, but was given float64"),
        ({"key": np.zeros(2, np.int32)}, "'key' takes int64, but was given int32"),
        ({"key": np.zeros(2, np.uint64)}, "was given uint64"),
        ({"key": np.zeros(2, "M8[s]")}, "was given datetime64"),
        ({"obs": np.zeros((2, 3, 2), "f4")}, r"shape \(2, 3, 2\), but takes \(2, 3\) for one row, or \(rows, 2, 3\)"),
        ({"key": np.zeros((2, 1), np.int64)}, r"or \(rows,\) for many"),
        ({"obs": 1.0}, r"the shape \(\)"),
        ({"key": np.arange(3)}, "one number of rows.*'key': 3, 'obs': 2"),
        ({"key": 1}, "one number of rows"),
        ({"key": [1.5, 2]}, "cannot hold"),
        ({"key": [2**63, 2**63]}, "cannot hold"),
        ({"key": ["1", "2"]}, "cannot hold"),
        ({"key": None}, "cannot hold None"),
        ({"done": [0, 2]}, "cannot hold"),
        ({"obs": np.full((2, 2, 3), 1e39).tolist()}, "cannot hold"),
        ({"obs": [[1], [1, 2]]}, "'obs' cannot be made an array"),
        ({"reward": np.zeros(2)}, r"no field 'reward'; the replay buffer has \['key', 'obs', 'done'\]"),
    ],
)
def test_wrong_rows_are_refused_and_change_nothing(change, text):
    buffer = filled(3, 3)
    with pytest.raises(ArgumentError, match=text):
        buffer.push(rows([7, 8]) | change)
    assert (buffer.pushed, held(buffer)) == (3, [0, 1, 2])


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda b: b.push({"key": 1}), r"lack \['obs', 'done'\]"),
        (lambda b: b.push([1, 2, 3]), "not a list"),
        (lambda b: b.push(rows([1, 2]), np.ones(3)), "one for each of the 2 rows"),
        (lambda b: b.push(rows([1, 2]), [1, np.nan]), "priority 1 is nan"),
        (lambda b: b.update([0, 1], [5, -1]), "absolute value"),
        (lambda b: b.update([0, 1], [5]), "one for each of the 2 rows"),
        (lambda b: b.update([0.5], [5]), '"_id"'),
        (lambda b: b.update([0, 3], 5), "only 3 rows"),
        (lambda b: b.sample(-1), "`batch_size` is -1"),
        (lambda b: b.sample(1, steps=0), "`steps` is 0"),
        (lambda b: b.sample(1, steps=2), "episode_ends"),
        (lambda b: b.sample(1, beta=2), "`beta` is 2"),
        (lambda b: b.wait(4), "never hold 4"),
        (lambda b: ReplayBuffer(0, FIELDS), "`capacity` is 0"),
        (lambda b: ReplayBuffer(2.5, FIELDS), "whole number"),
        (lambda b: ReplayBuffer(1, {}), "1 to 1024 fields"),
        (lambda b: ReplayBuffer(1, ["obs"]), "must be a dict"),
        (lambda b: ReplayBuffer(1, {"a": ((6,), "float32")}), "not a pair"),
        (lambda b: ReplayBuffer(1, {"a": ("float33", ())}), "not a pair"),
        (lambda b: ReplayBuffer(1, {"a": (str, ())}), "bools, integers and floats"),
        (lambda b: ReplayBuffer(1, {"a": ("int8", (-1,))}), "varies in size"),
        (lambda b: ReplayBuffer(1, FIELDS, episode_ends="dome"), 'no field "dome"'),
        (lambda b: ReplayBuffer.attach("buffer"), "not the handle"),
    ],
)
def test_wrong_calls_are_refused_and_change_nothing(call, text):
    buffer = filled(3, 3, alpha=1)
    with pytest.raises(ArgumentError, match=text):
        call(buffer)
    assert buffer.pushed == 3 and (buffer.sample(100, beta=1)["_weight"] == 1).all()


def test_an_empty_or_closed_buffer_says_so():
    with ReplayBuffer(5, FIELDS) as buffer:
        pickled = pickle.dumps(buffer)
        with pytest.raises(ringfeed.StateError, match="is empty"):
            buffer.sample(1)
    with pytest.raises(ringfeed.StateError, match="has been closed"):
        buffer.push(rows(1))
    with pytest.raises(ringfeed.StateError, match="every process has closed it"):
        pickle.loads(pickled)


def test_priorities_set_the_frequencies_and_the_weights():
    buffer = ReplayBuffer(4, FIELDS, seed=2, alpha=0.5)
    buffer.push(rows(range(3)), np.array([9.0, 9.0, 1.0]))
    buffer.push(rows([3, 4]), 4)
    buffer.update(np.array([0, 4]), np.array([[100], [16]], np.float32))
    batch, chances = buffer.sample(40000, beta=0.5), np.array([0, 3, 1, 2, 4]) / 10
    np.testing.assert_allclose(np.bincount(keys_of(batch)) / 40000, chances, atol=0.01)
    np.testing.assert_allclose(batch["_weight"], (4 * chances[batch["key"]]) ** -0.5 / (4 * 0.1) ** -0.5, rtol=1e-6)
    assert np.array_equal(batch["_id"], batch["key"])


def test_runs_stay_within_one_environment_and_episode():
    buffer = ReplayBuffer(100, FIELDS, seed=0, alpha=1, episode_ends="done")
    environments = [copy.copy(buffer) for _ in range(2)]
    for step in range(10):
        for number, environment in enumerate(environments):
            environment.push(rows(100 * number + step))
    batch = buffer.sample(500, steps=4)
    starts = [first + offset for first in (0, 100) for offset in (0, 1, 5, 6)]
    assert sorted(set(map(tuple, keys_of(batch).tolist()))) == [tuple(range(start, start + 4)) for start in starts]
    assert (batch["_id"].shape, batch["_weight"].shape) == ((500, 4), (500,))
    assert buffer.sample(500, steps=1)["obs"].shape == (500, 1, 2, 3)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_process_pushes_however_it_was_started(method):
    buffer = ReplayBuffer(10, FIELDS)
    pusher = multiprocessing.get_context(method).Process(target=buffer.push, args=(rows(range(6)),))
    pusher.start()
    buffer.wait(6, timeout=100)
    pusher.join()
    assert (pusher.exitcode, held(buffer)) == (0, list(range(6)))


def test_an_unrelated_process_attaches_and_its_death_leaves_nothing():
    code = """if True:
        import sys, ringfeed
        buffer = ringfeed.ReplayBuffer(3, {"a": "int8"})
        buffer.push({"a": 7})
        print(buffer.handle, flush=True)
        sys.stdin.read()"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as maker:
        handle = maker.stdout.readline()
        with ReplayBuffer.attach(handle) as buffer:
            assert buffer.sample(2)["a"].tolist() == [7, 7]
        maker.kill()
    with open("/proc/sysvipc/shm") as segments:
        assert handle.split(":")[1] not in [line.split()[1] for line in segments]


def test_waiting_ends_in_a_timeout_or_a_signal():
    buffer, start = filled(10, 3), time.monotonic()
    with pytest.raises(TimeoutError, match=r"after 0\.12 s the replay buffer holds 3 of the 4 rows"):
        buffer.wait(4, timeout=0.12)
    assert time.monotonic() - start >= 0.12

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            buffer.wait(4)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_loaded_buffer_draws_as_the_saved_one_does(tmp_path):
    buffer = filled(20, 33, alpha=0.6, episode_ends=["done"])
    buffer.update([20, 21], [7, 0.1])
    buffer.save(tmp_path / "replay")
    loaded = ReplayBuffer.load(tmp_path / "replay")
    assert (loaded.fields, loaded.alpha, loaded.pushed) == (buffer.fields, 0.6, 33) and loaded.handle != buffer.handle
    np.testing.assert_equal(loaded.sample(50, steps=2), buffer.sample(50, steps=2))
    with pytest.raises(FileNotFoundError, match="missing"):
        ReplayBuffer.load(tmp_path / "missing")
    with pytest.raises(ringfeed.FormatError, match="no saved replay buffer"):
        ReplayBuffer.load(__file__)


def with_total(sample):
    return sample | {"total": sample["obs"].sum()}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_prefetches_and_transforms_the_draws(workers):
    with filled(20, 20, alpha=1, episode_ends="done") as buffer:
        source = ringfeed.from_replay(buffer, 70, steps=2)
    source = ringfeed.transform(pickle.loads(pickle.dumps(source)), with_total)
    batches = list(ringfeed.DataLoader(source, batch_size=32, num_workers=workers))
    assert [batch["_weight"].shape for batch in batches] == [(32,), (32,), (6,)]
    for batch in batches:
        assert np.array_equal(keys_of(batch), batch["_id"]) and (np.diff(batch["key"]) == 1).all()
        assert np.array_equal(batch["total"], batch["obs"].sum(axis=(1, 2, 3)))


def test_a_source_with_no_length_goes_on():
    loader = ringfeed.DataLoader(ringfeed.from_replay(filled(5, 5)), batch_size=64, num_workers=1)
    assert all(set(keys_of(batch)) <= set(range(5)) for _, batch in zip(range(200), loader, strict=False))
