"""A native stream goes on from one epoch to the next, whether its workers do or not, and on any world size."""

import copy
import json
import pickle

import pytest
from stream_files import ids_of, joined, stream, write
from support import take

import ringfeed
import ringfeed.torch
from ringfeed import DataLoader

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")

ROWS, BATCH, STEPS = 960, 8, 7
WORKERS = {
    "none": {},
    "fresh": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}


@pytest.fixture
def table(tmp_path):
    return stream(write(tmp_path / "packed", range(ROWS), frame_bytes=160))


@pytest.fixture(params=["shuffled", "endless"])
def make(request, table):
    """Makes loaders of a stream that `steps_per_epoch` cuts into epochs."""
    source = ringfeed.mix([table], until="forever") if request.param == "endless" else table
    usual = {"batch_size": BATCH, "shuffle": request.param == "shuffled", "seed": 3, "steps_per_epoch": STEPS}
    return lambda kind=DataLoader, **options: kind(source, **(usual | options))


@pytest.fixture
def epochs(make):
    """The first few, cut from one run that knows nothing of them."""
    steps = ids_of(take(make(steps_per_epoch=None), 6 * STEPS))
    return [steps[start : start + STEPS] for start in range(0, len(steps), STEPS)]


def resumed(loader, state):
    loader.load_state_dict(pickle.loads(pickle.dumps(state)))
    return loader


def global_batches(loaders, steps=None):
    each = [ids_of(loader if steps is None else take(loader, steps)) for loader in loaders]
    return [sorted(joined(step)) for step in zip(*each, strict=True)]


@pytest.mark.parametrize("workers", WORKERS)
def test_an_epoch_begins_at_its_own_step_however_it_is_reached(make, epochs, workers):
    loader = make(**WORKERS[workers])
    assert ids_of(loader) == epochs[0]
    assert ids_of(take(loader, 2)) == epochs[1][:2]
    assert ids_of(take(loader, STEPS)) == epochs[2]
    assert ids_of(loader) == epochs[3]
    for number, steps in (5, 3), (5, STEPS), (5, 1), (1, STEPS), (0, 2), (0, 2), (2, STEPS):
        loader.set_epoch(number)
        assert ids_of(take(loader, steps)) == epochs[number][:steps]
    assert ids_of(copy.copy(loader)) == epochs[3]


@pytest.mark.parametrize("workers", WORKERS)
def test_a_resumed_run_has_the_epochs_of_an_unbroken_one(make, epochs, workers):
    loader = make(**WORKERS[workers])
    list(loader)
    between = loader.state_dict()
    take(loader, 3)
    within = loader.state_dict()
    loader.set_epoch(3)
    ahead = loader.state_dict()

    for state, expected in (between, epochs[1:3]), (within, [epochs[1][3:], epochs[2]]), (ahead, epochs[3:5]):
        loader = resumed(make(**WORKERS[workers]), state)
        assert [ids_of(loader), ids_of(loader)] == expected
    resumed(loader, within).set_epoch(2)
    assert ids_of(loader) == epochs[2]
    assert ids_of(resumed(loader, make().state_dict())) == epochs[0]


def test_torchs_front_end_goes_on_too(make, epochs):
    loader = make(ringfeed.torch.DataLoader)
    assert [ids_of(loader), ids_of(loader)] == epochs[:2]
    assert ids_of(resumed(make(ringfeed.torch.DataLoader), loader.state_dict())) == epochs[2]


def test_every_sample_comes_before_any_comes_again(make):
    loader = make()
    seen = joined(joined(ids_of(loader)) for _ in range(ROWS // (BATCH * STEPS) + 1))
    assert sorted(seen[:ROWS]) == list(range(ROWS))


def test_a_finite_stream_with_no_shuffle_starts_again(table):
    loader = DataLoader(table, BATCH, steps_per_epoch=STEPS)
    assert [joined(ids_of(loader)) for _ in range(2)] == [list(range(BATCH * STEPS))] * 2


@pytest.mark.parametrize("breaks", [False, True])
def test_earlier_epochs_are_not_read_again(tmp_path, breaks):
    """Reading them takes time that nothing reports, but a state says how far the library has yet to go."""
    source = ringfeed.mix([stream(write(tmp_path / "a.jsonl", range(ROWS)))], until="forever")
    loader = DataLoader(source, BATCH, steps_per_epoch=STEPS)
    for _ in range(4):
        take(loader, STEPS) if breaks else list(loader)
    iter(loader)
    place = json.loads(json.loads(loader.state_dict()["loader"])["library"])
    assert int(place.get("step_epoch", place["epoch"])) * STEPS + int(place["step"]) == 4 * STEPS


def test_a_new_batch_size_or_epoch_length_goes_on_from_the_same_sample(make, epochs):
    loader = make()
    list(loader)
    loader.batch_size, loader.steps_per_epoch = BATCH // 2, STEPS * 4
    assert joined(ids_of(loader)) == joined(epochs[1] + epochs[2])


def test_an_epoch_is_a_whole_pass_once_its_length_is_no_longer_set(table):
    loader = DataLoader(table, BATCH, True, seed=3, steps_per_epoch=STEPS)
    list(loader)
    loader.steps_per_epoch = None
    assert sorted(joined(ids_of(loader))) == list(range(ROWS))


def test_a_stream_that_cannot_go_on_says_so(make):
    loader, other = make(), make(seed=4)
    list(loader)
    loader.seed = 4
    other.set_epoch(1)
    with pytest.warns(ringfeed.LoaderWarning, match="cannot go on where it stopped.*seed was 3, and is 4"):
        assert ids_of(loader) == ids_of(other)


def test_options_may_change_freely_between_whole_passes(table):
    loader, other = DataLoader(table, BATCH, True, seed=3), DataLoader(table, BATCH, True, seed=4)
    list(loader)
    loader.seed = 4
    other.set_epoch(1)
    assert ids_of(loader) == ids_of(other)


def test_a_damaged_state_of_the_stream_is_refused(make):
    loader = make()
    list(loader)
    state = loader.state_dict()
    parts = json.loads(state["loader"])
    for damaged in state["loader"][:-9], json.dumps(parts | {"library": parts["library"][:-9]}):
        with pytest.raises(ringfeed.StateError):
            iter(resumed(make(), state | {"loader": damaged}))


@pytest.mark.parametrize("steps_per_epoch", [None, STEPS])
@pytest.mark.parametrize("steps_taken", [0, 3])
@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 1), (2, 3)])
def test_another_world_size_gets_the_same_global_batches(table, before, after, steps_taken, steps_per_epoch):
    def job(ranks):
        options = {"seed": 3, "world_size": ranks, "steps_per_epoch": steps_per_epoch}
        return [DataLoader(table, 24 // ranks, True, rank=rank, **options) for rank in range(ranks)]

    unbroken, broken = job(before), job(before)
    _, second, third = (global_batches(unbroken) for _ in range(3))
    global_batches(broken)
    if steps_taken:
        global_batches(broken, steps_taken)
    state = ringfeed.merge_states(loader.state_dict() for loader in broken)
    loaders = [resumed(loader, state) for loader in job(after)]
    for found, expected in (second[:steps_taken] + global_batches(loaders), second), (global_batches(loaders), third):
        same = ROWS * 9 // 10 // 24  # until the first shard ends, which is after nine tenths of the data
        assert found[:same] == expected[:same]
        assert set(joined(found)) == set(joined(expected))


@pytest.mark.parametrize("steps_per_epoch", [None, STEPS])
def test_an_endless_stream_needs_no_option_for_several_ranks(tmp_path, steps_per_epoch):
    source = ringfeed.mix([stream(write(tmp_path / "a.jsonl.gz", range(ROWS)))], until="forever")
    loaders = [DataLoader(source, BATCH, rank=rank, world_size=3, steps_per_epoch=steps_per_epoch) for rank in range(3)]
    if steps_per_epoch:
        seen = joined(global_batches(loaders) + global_batches(loaders))
    else:
        seen = joined(global_batches(loaders, 2 * STEPS))
    assert len(set(seen)) == len(seen) == 2 * STEPS * 3 * BATCH
