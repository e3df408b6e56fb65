"""The random numbers that a stage's function draws."""

import functools
import pickle
import random

import numpy as np
import pytest
import torch
from support import plain, run_script

import ringfeed
from ringfeed import DataLoader, Field
from ringfeed._worker import seeds


def numbers(count, mode="map"):
    return ringfeed.from_arrays({"n": np.arange(count)}, mode=mode)


def test_the_draws_are_those_that_0_1_gave():
    def draw(sample):
        return [random.getrandbits(30), np.random.randint(1 << 30), torch.randint(1 << 30, ()).item()]

    (batch,) = DataLoader(ringfeed.from_arrays(np.arange(40)).transform(draw), 40, seed=5)
    assert batch[[0, 39]].tolist() == [[1013143621, 1020566870, 960380054], [384422639, 76599745, 34737594]]


def states():
    return random.getstate(), plain(np.random.get_state(legacy=False)), torch.get_rng_state().tolist()


def is_freshly_seeded(sample):
    """It then leaves each generator, now and then, with a normal number held back."""
    seed = torch.initial_seed()
    of_numpy = np.random.RandomState([seed & 0xFFFFFFFF, seed >> 32, 1]).get_state(legacy=False)
    expected = random.Random(seed).getstate(), plain(of_numpy), torch.Generator().manual_seed(seed).get_state().tolist()
    is_fresh = states() == expected
    for period, draw in (2, random.gauss), (3, np.random.randn), (5, functools.partial(torch.randn, 1)):
        if sample["n"] % period == 0:
            draw()
    return {"seed": np.uint64(seed), "is_fresh": is_fresh}


@pytest.mark.parametrize(("mode", "world_size"), [("map", 1), ("map", 3), ("iterable", 1)])
def test_each_generator_is_as_its_own_seeding_would_leave_it(mode, world_size):
    source = numbers(60 * world_size, mode).transform(is_freshly_seeded)
    (batch,) = DataLoader(source, 60, shuffle=True, seed=1, rank=0, world_size=world_size)
    assert batch["is_fresh"].all() and len(set(batch["seed"])) == 60


def test_the_generators_of_the_tested_releases_are_seeded_in_place():
    assert all(seeds.locate()[2])


def test_with_no_workers_the_callers_generators_are_left_alone():
    source = numbers(9).filter(lambda sample: random.gauss() < 9).transform(is_freshly_seeded)
    random.gauss(), np.random.randn(), torch.randn(1)
    before = states()
    list(DataLoader(source, 4, seed=0)), list(source)
    assert states() == before


def test_generators_that_are_not_where_they_are_expected_are_seeded_all_the_same(tmp_path):
    script = """
        import random, sys, numpy, ringfeed
        from ringfeed._compat import twisters
        def draws():
            source = ringfeed.from_arrays(numpy.arange(20)).transform(lambda s: [random.random(), numpy.random.rand()])
            before = random.getstate(), repr(numpy.random.get_state(legacy=False))
            drawn = next(iter(ringfeed.DataLoader(source, 20, seed=0))).tolist()
            assert before == (random.getstate(), repr(numpy.random.get_state(legacy=False)))
            return drawn
        if sys.argv[1] == "unknown":
            twisters.of_random = twisters.of_numpy = lambda generator: None
        print(draws())
        numpy.random.set_bit_generator(numpy.random.PCG64())
        assert draws() == draws()
    """
    assert run_script(tmp_path, script, "known") == run_script(tmp_path, script, "unknown")


def test_a_function_that_draws_now_and_then_runs_once_on_each_sample():
    calls = []

    def work(sample):
        calls.append(sample["n"])
        return random.random() + np.random.rand() + torch.rand(()).item() if sample["n"] % 37 == 36 else 0.0

    source = numbers(100).transform(work, fields=Field("x", "float64"))
    alone = plain(list(DataLoader(source, 10, seed=0)))
    assert calls == list(range(100))
    assert plain(list(DataLoader(source, 10, seed=0, num_workers=3))) == alone


def pipeline(kind, draw):
    """Each sample has a number from `draw`, or is kept by one."""
    source = numbers(64, "iterable")
    if kind == "filter":
        return source.filter(lambda sample, rng: draw(rng) < 0.5)
    if kind == "flat_map":
        return source.flat_map(lambda sample, rng: ({"n": draw(rng)} for _ in range(2)))
    if kind == "batched":
        return source.transform(lambda batch, *, rng=None: {"n": [draw(rng) for _ in batch["n"]]}, batched=True)
    return source.transform(lambda sample, rng: {"n": draw(rng)})


@pytest.mark.parametrize("generator", ["handed", "global", "own"])
@pytest.mark.parametrize("kind", ["transform", "batched", "filter", "flat_map"])
def test_draws_never_repeat_and_depend_on_neither_the_workers_nor_a_resume(kind, generator):
    own = np.random.default_rng(0)
    draws = {"handed": lambda rng: rng.random(), "global": lambda rng: random.random(), "own": lambda rng: own.random()}
    source = pipeline(kind, draws[generator])
    unbroken, stopped, resumed = (DataLoader(source, 4, seed=0, num_workers=workers) for workers in (2, 0, 1))
    first, second = ([batch["n"].tolist() for batch in unbroken] for _ in range(2))
    assert first != second
    if kind != "filter":
        assert len(np.unique([first, second])) == 2 * np.size(first)

    batches = iter(stopped)
    begun = [next(batches), next(batches), next(batches)]
    resumed.load_state_dict(stopped.state_dict())
    assert [batch["n"].tolist() for batch in [*begun, *resumed]] == first
    assert own.random() == np.random.default_rng(0).random()


def test_the_rng_is_a_whole_generator_that_can_be_kept():
    kept = []
    source = numbers(2).transform(lambda sample, rng: kept.append(rng) or 0, fields=Field("x", "int64"))
    list(source)
    first, second = kept[-2:]
    copy = pickle.loads(pickle.dumps(first))
    children = [child.random() for each in (first, first, second) for child in each.spawn(2)]
    assert type(first) is np.random.Generator and copy.random() == first.random() != second.random()
    assert len(set(children)) == 6


def test_the_rng_draws_the_same_in_every_release():
    source = numbers(2).transform(lambda sample, rng: rng.integers(1000))
    assert next(iter(DataLoader(source, 2, seed=5))).tolist() == [216, 350]


def test_an_rng_that_has_a_value_keeps_it_and_a_modules_forward_is_handed_one():
    class Noise(torch.nn.Module):
        def forward(self, sample, rng):
            return type(rng).__name__

    bound = functools.partial(Noise().forward, rng=random.Random(0))
    assert [numbers(1).transform(function)[0] for function in (Noise(), bound)] == ["Generator", "Random"]
