"""Times a replay buffer's transitions, of 4 frames and 3 steps, beside a plain copy of as many bytes and beside NumPy.

    python bench/python/replay_stacks.py

The figures are microseconds of CPU time for one call, the best of several rounds. NumPy gathers the same frames and
sums the same rewards, but looks for no episode's start or end.
"""

import time
from collections.abc import Callable

import numpy as np

import ringfeed

ENVS, ROWS, FRAMES, N_STEP, GAMMA, EPISODE = 8, 40_000, 4, 3, 0.99, 200


def microseconds(call: Callable[[], object], calls: int = 200) -> float:
    rounds, held = [], [call()]
    for _ in range(7):
        start = time.process_time()
        for _ in range(calls):
            held[0] = call()  # as in a training loop, the last batch lives until the next has come
        rounds.append((time.process_time() - start) / calls)
    return min(rounds) * 1e6


def measure(name: str, dtype: str, shape: tuple[int, ...], batch_size: int) -> None:
    fields = {"obs": (dtype, shape), "action": ("int64", ()), "reward": ("float32", ()), "done": ("bool", ())}
    buffer = ringfeed.ReplayBuffer(
        ROWS, fields, num_envs=ENVS, autoreset="next_step", episode_ends="done", observations="obs"
    )
    step = {field: np.ones((ENVS, *own), kind) for field, (kind, own) in fields.items()}
    for t in range(ROWS // ENVS):
        step["done"][:] = t % EPISODE == EPISODE - 2
        buffer.push(step)
    arrays = {field: np.ones((ROWS, *own), kind) for field, (kind, own) in fields.items()}
    rng, back, ahead = np.random.default_rng(0), ENVS * np.arange(1 - FRAMES, 1), ENVS * np.arange(N_STEP)
    powers = GAMMA ** np.arange(N_STEP)

    def gather() -> object:
        rows = rng.integers(ENVS * FRAMES, ROWS - ENVS * N_STEP, (batch_size, 1))
        stacks = arrays["obs"][rows + back], arrays["obs"][rows + back + ENVS * N_STEP]
        return stacks, arrays["action"][rows], arrays["reward"][rows + ahead] @ powers

    def copy() -> object:
        frames = batch_size * FRAMES
        first = int(rng.integers(ROWS - 2 * frames))
        return [arrays["obs"][start : start + frames].copy() for start in (first, first + frames)]

    times = {
        "sample": microseconds(lambda: buffer.sample(batch_size, frames=FRAMES, n_step=N_STEP, gamma=GAMMA)),
        "plain copy": microseconds(copy),
        "NumPy": microseconds(gather),
        f"push of {ENVS}": microseconds(lambda: buffer.push(step)),
    }
    print(f"{name}, batches of {batch_size}:", ", ".join(f"{what} {value:.1f}" for what, value in times.items()))


if __name__ == "__main__":
    measure("84 x 84 bytes", "uint8", (84, 84), 32)
    measure("4 floats", "float32", (4,), 256)
