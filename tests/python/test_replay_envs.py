"""A replay buffer that vector environments fill: runs, frame stacks and n-step returns."""

import copy
import functools
import multiprocessing
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation

import ringfeed
from ringfeed import ArgumentError, ReplayBuffer

ENVS, FRAMES, GAMMA = 3, 4, 0.9
ENDS = ["terminated", "truncated"]
CART_FIELDS = {"obs": ("float32", 4), "action": "int64", "reward": "float64", "terminated": "bool", "truncated": "bool"}
COUNTING_FIELDS = {"obs": "int64", "reward": "float32", "terminated": "bool", "truncated": "bool"}


class Recorder(gymnasium.Wrapper):
    """Keeps each episode with Gymnasium's own stacks, below any autoreset, and passes on single frames."""

    def __init__(self, episodes, padding):
        cart = gymnasium.make("CartPole-v1", max_episode_steps=16)
        super().__init__(FrameStackObservation(cart, FRAMES, padding_type=padding))
        self.observation_space = cart.observation_space
        self.episodes = episodes

    def reset(self, **options):
        stack, info = self.env.reset(**options)
        self.stacks, self.steps = [stack], []
        self.episodes.append((self.stacks, self.steps))
        return stack[-1], info

    def step(self, action):
        stack, _, terminated, truncated, info = self.env.step(action)
        reward = float(stack[-1, 0])  # CartPole's own is always 1
        self.stacks.append(stack)
        self.steps.append((action, reward, terminated, truncated))
        return stack[-1], reward, terminated, truncated, info


def naive_transitions(episodes, n_step):
    """Each state's transition, under the bytes of its newest frame."""
    found = {}
    for stacks, steps in episodes:
        for t in range(len(steps)):
            ahead = steps[t : t + n_step]
            found[stacks[t][-1].tobytes()] = {
                "obs": stacks[t],
                "action": steps[t][0],
                "reward": sum(GAMMA**i * step[1] for i, step in enumerate(ahead)),
                "terminated": ahead[-1][2],
                "truncated": ahead[-1][3],
                "next_obs": stacks[t + len(ahead)],
                "_discount": 0 if ahead[-1][2] else GAMMA ** len(ahead),
            }
    return found


def play_carts(mode, padding="reset", capacity=1000, observations="obs", **options):
    """The usual loop. Returns the buffer, and the episodes as far as it has been shown them."""
    episodes, rng = [], np.random.default_rng(0)
    envs = SyncVectorEnv([functools.partial(Recorder, episodes, padding)] * ENVS, autoreset_mode=mode)
    options |= {"num_envs": envs.num_envs, "autoreset": envs.metadata["autoreset_mode"], "observations": observations}
    buffer = ReplayBuffer(capacity, CART_FIELDS, seed=0, episode_ends=ENDS, **options)
    obs, _ = envs.reset(seed=0)
    for _ in range(70):
        action = rng.integers(2, size=ENVS)
        next_obs, reward, terminated, truncated, info = envs.step(action)
        row = {"obs": obs, "action": action, "reward": reward, "terminated": terminated, "truncated": truncated}
        buffer.push(row, final_obs=next_obs if mode == AutoresetMode.DISABLED else info.get("final_obs"))
        obs, ended = next_obs, terminated | truncated
        if mode == AutoresetMode.DISABLED and ended.any():
            obs, _ = envs.reset(options={"reset_mask": ended})

    assert {tuple(steps[-1][2:]) for _, steps in episodes if steps} >= {(0, 0), (0, 1), (1, 0)}
    for _, steps in episodes:
        if steps and not any(steps[-1][2:]):
            steps.pop()  # the observation after it is yet to be pushed
    return buffer, episodes


def states_of(batch, expected):
    """Compares each transition with the naive one."""
    states = [stack[-1].tobytes() for stack in batch["obs"]]
    for name in expected[states[0]]:
        wanted = np.array([expected[state][name] for state in states], batch[name].dtype)
        np.testing.assert_allclose(batch[name], wanted, rtol=1e-12, err_msg=name, strict=True)
    return states


@pytest.mark.parametrize(("padding", "n_step"), [("reset", 1), ("reset", 3), ("zero", 3), ("zero", 50)])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_state_has_the_transition_that_gymnasiums_own_stacks_give(mode, padding, n_step):
    buffer, episodes = play_carts(mode, padding)
    expected = naive_transitions(episodes, n_step)
    batch = buffer.sample(4000, frames=FRAMES, padding=padding, n_step=n_step, gamma=GAMMA)
    assert list(batch) == [*CART_FIELDS, "next_obs", "_discount"]
    assert set(states_of(batch, expected)) == set(expected)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_state_goes_when_its_oldest_frame_does(mode):
    buffer, episodes = play_carts(mode, capacity=50)
    held = {frame.tobytes() for frame in buffer.sample(2000, steps=1)["obs"][:, 0]}
    expected = naive_transitions(episodes, 3)
    whole = {state for state, one in expected.items() if all(frame.tobytes() in held for frame in one["obs"])}
    batch = buffer.sample(2000, frames=FRAMES, n_step=3, gamma=GAMMA)
    assert set(states_of(batch, expected)) == whole < held & set(expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_saved_buffer_gives_a_loader_the_same_transitions(tmp_path, workers):
    buffer, episodes = play_carts(AutoresetMode.NEXT_STEP, "zero", alpha=0.6)
    buffer.save(tmp_path / "replay")
    loaded, expected = ReplayBuffer.load(tmp_path / "replay"), naive_transitions(episodes, 3)
    options = {"frames": FRAMES, "padding": "zero", "n_step": 3, "gamma": GAMMA}
    np.testing.assert_equal(loaded.sample(500, **options), buffer.sample(500, **options))

    source = pickle.loads(pickle.dumps(ringfeed.from_replay(loaded, 4000, **options)))
    ids = {}
    for batch in ringfeed.DataLoader(source, batch_size=1000, num_workers=workers, seed=0):
        assert list(batch) == [*CART_FIELDS, "next_obs", "_discount", "_id", "_weight"]
        ids.update(zip(states_of(batch, expected), batch["_id"].tolist(), strict=True))
    assert set(ids) == set(expected) and len(set(ids.values())) == len(ids)


@pytest.mark.parametrize("observations", ["obs", None])
@pytest.mark.parametrize("steps", [1, FRAMES])
def test_runs_leave_out_the_rows_that_an_autoreset_makes(observations, steps):
    buffer, episodes = play_carts(AutoresetMode.NEXT_STEP, observations=observations)
    runs = {run.tobytes() for run in buffer.sample(4000, steps=steps)["obs"]}
    assert runs == {stack[-steps:].tobytes() for stacks, _ in episodes for stack in stacks[steps - 1 : -1]}


def counting(capacity=1000, **options):
    usual = {"seed": 0, "episode_ends": ENDS, "observations": "obs", "autoreset": "disabled"}
    return ReplayBuffer(capacity, COUNTING_FIELDS, **usual | options)


def steps_of(obs, terminated=False, truncated=False):
    obs = np.asarray(obs, np.int64)
    flags = {"terminated": np.full(obs.shape, terminated, bool), "truncated": np.full(obs.shape, truncated, bool)}
    return {"obs": obs, "reward": np.ones(obs.shape, np.float32)} | flags


def distinct(batch, *names):
    """The sorted distinct draws, each as a flat list of these fields' values."""
    return np.unique(np.column_stack([batch[name] for name in names]), axis=0).tolist()


def test_four_frames_and_three_steps_train_on_all_twenty_states():
    buffer = counting(num_envs=8, autoreset="same_step")
    for t in range(20):
        buffer.push(steps_of(100 * np.arange(8) + t, terminated=t == 19))
    batch = buffer.sample(4000, frames=4, n_step=3, gamma=0.5)
    expected = [
        [100 * env + max(t - back, 0) for back in (3, 2, 1, 0)]
        + {17: [1.75, 0], 18: [1.5, 0], 19: [1, 0]}.get(t, [1.75, 0.125])
        for env in range(8)
        for t in range(20)
    ]
    assert distinct(batch, "obs", "reward", "_discount") == expected and buffer.pushed == 160


def test_a_horizon_and_a_discount_that_change_in_place_count_at_once():
    buffer = counting(num_envs=1, autoreset="same_step")
    buffer.push(steps_of(np.arange(9)))
    n_step, gamma = np.array(3), np.array(0.5)
    assert buffer.sample(500, n_step=n_step, gamma=gamma)["_discount"].min() == 0.5**3
    gamma += 0.25
    assert buffer.sample(500, n_step=n_step, gamma=gamma)["_discount"].min() == 0.75**3
    n_step -= 1
    assert buffer.sample(500, n_step=n_step, gamma=gamma)["_discount"].min() == 0.75**2


def test_a_step_of_eight_environments_gives_runs_of_one():
    buffer = ReplayBuffer(1000, COUNTING_FIELDS, seed=0, episode_ends=ENDS, num_envs=8)
    for t in range(10):
        buffer.push(steps_of(100 * np.arange(8) + t, terminated=t == 4))
    firsts = [100 * env + t for env in range(8) for t in (0, 1, 5, 6)]
    assert distinct(buffer.sample(1000, steps=4), "obs") == [list(range(first, first + 4)) for first in firsts]


@pytest.mark.parametrize("as_lists", [False, True])
def test_pushes_that_may_be_a_vector_environments_ask_which_they_are(as_lists):
    buffer = ReplayBuffer(1000, COUNTING_FIELDS, episode_ends=ENDS)
    rows = {name: array.tolist() if as_lists else array for name, array in steps_of(range(8)).items()}
    buffer.push(rows)
    with pytest.raises(ArgumentError, match=r"one step of 8 environments or 8 steps of one.*num_envs=8.*envs=0"):
        buffer.push(rows)
    assert buffer.pushed == 8


@pytest.mark.parametrize(
    ("sizes", "options", "envs"),
    [
        ([1] * 12, {}, None),
        ([6, 6], {}, None),  # whole episodes
        ([2, 3, 2, 5], {}, None),
        ([4, 4, 4], {"num_envs": 1}, None),
        ([4, 4, 4], {}, 0),
        ([4, 4, 4], {"num_envs": 5}, 3),
    ],
)
def test_several_rows_are_otherwise_one_environments_steps(sizes, options, envs):
    buffer = ReplayBuffer(100, COUNTING_FIELDS, seed=0, episode_ends=ENDS, **options)
    for obs in np.split(np.arange(12), np.cumsum(sizes)[:-1]):
        buffer.push(steps_of(obs, truncated=obs % 6 == 5), envs=envs)
    assert distinct(buffer.sample(200, steps=5), "obs") == [list(range(first, first + 5)) for first in (0, 1, 6, 7)]


def test_environments_may_step_at_their_own_pace():
    buffer, rng, counts = counting(num_envs=5), np.random.default_rng(0), np.zeros(5, np.int64)
    for turn in range(30):
        ready = rng.random(5) < 0.5
        envs = rng.permutation(np.flatnonzero(ready)) if turn % 2 else ready
        buffer.push(steps_of((100 * np.arange(5) + counts)[envs]), envs=envs)
        counts += ready
    expected = [[100 * env + t, 100 * env + t + 1] for env in range(5) for t in range(counts[env] - 1)]
    assert distinct(buffer.sample(2000), "obs", "next_obs") == expected


@pytest.mark.parametrize("envs", [None, 1, [1], [False, True]])
def test_an_environment_that_is_reset_early_begins_an_episode(envs):
    buffer = counting(num_envs=2, autoreset="next_step")
    buffer.push(steps_of([0, 100]))
    buffer.push(steps_of([1, 101], truncated=[False, True]))
    buffer.reset_envs(envs)
    buffer.push(steps_of([2, 200]))
    buffer.push(steps_of([3, 201]))
    first = [[0, 0, 0, 1], [2, 2, 2, 3]] if envs is None else [[0, 0, 0, 1], [0, 1, 1, 2], [1, 2, 2, 3]]
    second = [[100, 100, 100, 101], [200, 200, 200, 201]]
    assert distinct(buffer.sample(200, frames=2), "obs", "next_obs") == first + second


def test_each_state_has_its_own_priority_and_weight():
    buffer = counting(alpha=1)
    buffer.push(steps_of(range(4), truncated=[0, 0, 0, 1]), [1, 2, 3, 4], final_obs=[0, 0, 0, 4])
    buffer.push(steps_of(50), 30)  # its outcome is unknown
    batch = buffer.sample(50, frames=4, n_step=3, gamma=1)
    buffer.update(batch["_id"][batch["obs"][:, -1] == 3], 14)
    batch, priorities = buffer.sample(20000, frames=4, n_step=3, gamma=1, beta=1), np.array([1, 2, 3, 14])
    states = batch["obs"][:, -1]
    np.testing.assert_allclose(np.bincount(states) / 20000, priorities / 20, atol=0.01)
    np.testing.assert_allclose(batch["_weight"], 1 / priorities[states], rtol=1e-6)


def test_a_loader_waits_for_the_first_transition():
    buffer = counting(num_envs=2)
    buffer.push(steps_of([0, 100]))
    with pytest.raises(ringfeed.Error, match="holds 2 of the 3 rows awaited"):
        next(iter(ringfeed.DataLoader(ringfeed.from_replay(buffer, 50, timeout=0), batch_size=50)))
    batches = iter(ringfeed.DataLoader(ringfeed.from_replay(buffer, 50), batch_size=50, num_workers=1))
    buffer.push(steps_of(1), envs=0)
    assert distinct(next(batches), "obs", "next_obs") == [[0, 1]]


def play_counting(buffer, first):
    for t in range(10):
        buffer.push(steps_of([first + t, first + 100 + t]))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_each_process_and_copy_has_environments_of_its_own():
    buffer = counting(num_envs=2)
    play_counting(buffer, 0)
    actor = multiprocessing.get_context("fork").Process(target=play_counting, args=(buffer, 200))
    actor.start()
    play_counting(copy.copy(buffer), 400)
    actor.join()
    expected = [[100 * env + max(t - 1, 0), 100 * env + t, 100 * env + t + 1] for env in range(6) for t in range(9)]
    batch = buffer.sample(2000, frames=2)
    assert distinct(batch | {"next_obs": batch["next_obs"][:, 1]}, "obs", "next_obs") == expected


@pytest.mark.parametrize("as_gymnasium", [False, True])
def test_several_observations_and_rewards_keep_their_own_names(as_gymnasium):
    fields = {"speed": "float16", "score": ("float32", 2), "screen": ("uint8", (1, 2)), "dead": "int32", "cut": "bool"}
    names = {"episode_ends": ["dead", "cut"], "terminated": "dead", "reward": "score"}
    buffer = ReplayBuffer(9, fields, num_envs=2, autoreset="SameStep", observations=["screen", "speed"], **names)
    row = {"speed": [1, 2], "score": [[1, 2], [3, 4]], "screen": [[[1, 1]], [[2, 2]]], "dead": [0, 0], "cut": [0, 0]}
    final = {"screen": [[[8, 8]], [[9, 9]]], "speed": [6, 7]}
    if as_gymnasium:
        final = np.array([{name: values[env] for name, values in final.items()} for env in range(2)])
    buffer.push(row)
    buffer.push(row | {"speed": [3, 4], "dead": [256, 0], "cut": [1, 1]}, final_obs=final)
    batch = buffer.sample(200, n_step=2, gamma=0.5)
    assert distinct(batch, "speed", "score", "dead", "cut", "next_speed", "_discount") == [
        [1, 1.5, 3, 256, 1, 6, 0],
        [2, 4.5, 6, 0, 1, 7, 0.25],
        [3, 1, 2, 256, 1, 6, 0],
        [4, 3, 4, 0, 1, 7, 0.5],
    ]
    assert (batch["next_screen"] == batch["next_speed"][:, None, None] + 2).all()


def create(fields, without=None, **options):
    usual = {"episode_ends": ENDS, "observations": "obs", "autoreset": "disabled"}
    kept = {name: kind for name, kind in COUNTING_FIELDS.items() if name != without}
    return ReplayBuffer(9, kept | fields, **usual | options)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda b: create({}, autoreset=None), "needs `autoreset`.*next_step for Gymnasium"),
        (lambda b: create({}, autoreset=True), r'envs.metadata\["autoreset_mode"\]'),
        (lambda b: create({}, episode_ends=None), "needs `episode_ends`"),
        (lambda b: create({}, observations="state"), '`observations`: there is no field "state"'),
        (lambda b: create({}, observations=[]), "`observations` is empty"),
        (lambda b: create({}, observations="truncated"), "in both"),
        (lambda b: create({}, observations=None, reward="reward"), "need `observations`"),
        (lambda b: create({}, reward="gain"), '`reward`: there is no field "gain"'),
        (lambda b: create({}, observations=["obs", "reward"]), "give each its own"),
        (lambda b: create({"reward": "int8"}), "float32 or float64"),
        (lambda b: create({"next_obs": "int64"}), "stored once; remove that field"),
        (lambda b: create({"_discount": "float32"}), "choose another"),
        (
            lambda b: create({"done": "bool"}, without="terminated", episode_ends=["done", "truncated"]),
            "set `terminated`",
        ),
        (lambda b: create({"dead": "bool"}, terminated="dead"), 'add field "dead"'),
        (lambda b: create({}, episode_ends="truncated", terminated="terminated"), 'add field "terminated"'),
        (lambda b: create({}, episode_ends="terminated", autoreset="next_step"), 'add field "truncated"'),
        (lambda b: create({"done": "bool"}, episode_ends="done", observations=None), 'add field "terminated"'),
        (lambda b: b.push(steps_of([1]), envs=[True]), "mask of length 1, but `num_envs` is 2"),
        (lambda b: b.reset_envs([True, False, False]), "mask of length 3, but `num_envs` is 2"),
        (lambda b: create({}, num_envs=10), "rows of all environments"),
        (lambda b: b.push(steps_of([1, 2, 3])), "`num_envs` is 2, but the push has 3 rows"),
        (lambda b: b.push(steps_of([1, 2]), envs=[0, 2]), "environment 2, but the last is 1"),
        (lambda b: b.push(steps_of([1, 2]), envs=[0]), "1 environments for 2 rows"),
        (lambda b: b.push(steps_of([1, 2]), envs=[0, -1]), "numbers from 0"),
        (lambda b: b.push(steps_of([1, 2], truncated=[0, 1])), "row 1 truncates its episode.*`final_obs`"),
        (lambda b: b.push(steps_of([1, 2], truncated=[0, 1]), final_obs=[3, None]), "row 1 ends its episode"),
        (lambda b: b.push(steps_of([1, 2]), final_obs=[3]), "an entry for each row"),
        (lambda b: b.push(steps_of([1, 2]), final_obs=[None]), "1 entries"),
        (lambda b: b.push(steps_of([1, 2]), final_obs=np.ones(2)), "`final_obs`: field 'obs' takes int64"),
        (lambda b: b.push(steps_of([1, 2]), final_obs={"state": [1, 2]}), r"keys \['obs'\]"),
        (lambda b: counting(autoreset="next_step").push(steps_of(1), final_obs=2), "leave out `final_obs`"),
        (lambda b: counting(observations=None).push(steps_of(1), final_obs=2), "with `observations`"),
        (lambda b: counting(observations=None).sample(1, frames=4), "with `observations`"),
        (lambda b: b.reset_envs(2), "the last is 1"),
        (lambda b: b.sample(1, n_step=3), "`n_step` needs `gamma`"),
        (lambda b: b.sample(1, gamma=0), "`gamma` is 0"),
        (lambda b: b.sample(1, frames=4, steps=2), "leave out `steps`"),
        (lambda b: b.sample(1, frames=257), "the most is 256"),
        (lambda b: b.sample(1, n_step=1025, gamma=1), "the most is 1024"),
        (lambda b: b.sample(1, padding="edge"), '"reset" or "zero"'),
        (lambda b: ringfeed.from_replay(b, n_step=3), "`n_step` needs `gamma`"),
    ],
)
def test_wrong_calls_name_the_choice_and_change_nothing(call, text):
    buffer = counting(num_envs=2)
    buffer.push(steps_of([0, 100]))
    with pytest.raises(ArgumentError, match=text):
        call(buffer)
    with pytest.raises(ringfeed.StateError, match="next observation; push more"):
        buffer.sample(1)
    buffer.push(steps_of([1, 101]))
    assert distinct(buffer.sample(50), "obs", "next_obs") == [[0, 1], [100, 101]]


def test_an_end_flag_of_minus_zero_takes_its_final_observation():
    buffer = create({"truncated": "float32"}, num_envs=2, seed=0)
    step = {"obs": [1, 2], "reward": [0, 0], "terminated": [False, False], "truncated": np.float32([-0.0, 1])}
    with pytest.raises(ArgumentError, match="row 0 ends its episode"):
        buffer.push(step, final_obs=np.array([None, 72], object))
    buffer.push(step, final_obs=np.array([71, 72], object))
    batch = buffer.sample(32)
    assert set(zip(batch["obs"].tolist(), batch["next_obs"].tolist(), strict=True)) == {(1, 71), (2, 72)}


@pytest.mark.parametrize("mode", [None, "sync"])
def test_one_set_of_fields_takes_the_rewards_of_either_kind_of_vector_environment(mode):
    envs = gymnasium.make_vec("CartPole-v1", num_envs=2, vectorization_mode=mode)
    buffer = ReplayBuffer(9, CART_FIELDS, num_envs=2, autoreset=envs.metadata["autoreset_mode"], episode_ends=ENDS)
    obs, _ = envs.reset(seed=0)
    action = np.zeros(2, np.int64)
    _, reward, terminated, truncated, _ = envs.step(action)
    buffer.push({"obs": obs, "action": action, "reward": reward, "terminated": terminated, "truncated": truncated})
    assert buffer.sample(4)["reward"].tolist() == [1, 1, 1, 1]
