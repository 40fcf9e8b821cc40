"""Deep exploration, the attitude to a gamble, and the memory that replay takes."""

import argparse
import itertools
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from measuring import SEEDS, in_parallel, measure, print_heading, print_row, trained

import tailwise
from tailwise.studies.exploration import DITHERING

MOST_EPISODES, SOLVED_BELOW = 10_000, 0.9
DIVERS = {
    "`bootstrapped-dqn`": ("bootstrapped-dqn", {}, (10, 20, 30)),
    "`dqn`, plain ε-greedy": ("dqn", {"exploration": DITHERING["exploration"]}, (10, 20)),
    "the same, with no hidden layer": ("dqn", DITHERING, (10, 20, 30)),
}
FRESH_SEEDS = range(111, 116)
IMAGE, BUFFERS = (84, 84, 4), (1024, 32_768)


def episodes_to_solve(diver, size, seed):
    """bsuite's rule: the share of bad episodes so far falls below 0.9 by episode 2^size + 100."""
    limit, rows = min(2**size + 100, MOST_EPISODES), []

    def solved():
        episodes, failures = np.sum([(row.episodes, row.failures) for row in rows], axis=0)
        return episodes if failures < SOLVED_BELOW * episodes <= SOLVED_BELOW * limit else None

    def watch(progress):
        rows.extend([progress.latest] if progress.latest else [])
        if rows and solved():
            progress.stop()

    options = {"env_settings": {"size": size}, "on_progress": watch, "episodes": 1}
    agent, settings, _ = DIVERS[diver]
    trained("deep-sea", agent, steps=limit * size, seed=seed, agent_settings=settings, **options)
    return solved()


def deep_sea_row(diver, size):
    found = [episodes_to_solve(diver, size, seed) for seed in FRESH_SEEDS]
    cells = ", ".join(f"{episodes:,}" if episodes else "never" for episodes in found)
    return diver, size, f"{sum(map(bool, found))} of {len(found)}", cells


class Gamble(tailwise.EpisodicEnvironment):
    """The action is the share that is staked: 0.5 for sure, against 1 at odds of 0.7 and else 0."""

    continuous: bool = False
    observation_space = property(lambda self: gymnasium.spaces.Box(0, 1, (1,)))

    @property
    def action_space(self):
        return gymnasium.spaces.Box(0, 1, (1,)) if self.continuous else gymnasium.spaces.Discrete(2)

    def begin(self, key):
        return jnp.zeros(1)

    def move(self, state, action, key):
        stake, won = action.sum(), jax.random.uniform(key) < 0.7
        return tailwise.Move(state, 0.5 * (1 - stake) + won * stake, terminated=True)


def gamble_row(agent, risk):
    env, settings = Gamble(continuous=agent == "sentinel-ac"), {"risk": risk}
    runs = (trained(env, agent, steps=6000, seed=s, agent_settings=settings) for s in SEEDS)
    stakes = (float(run.policy.predict([0])[0].sum()) for run in runs)
    return f"`{agent}`", f"`{risk}`", ", ".join(f"{stake:.2f}" for stake in stakes)


class Camera(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, IMAGE, np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.full(IMAGE, 7, np.uint8), {}

    def step(self, action):
        return self.reset()[0], 1.0, True, False, {}


def fill_and_save(size):
    settings = {"replay_size": size, "updates": 1, "batch_size": 2, "round_length": 16}
    trained(Camera, "dqn", steps=max(BUFFERS), agent_settings=settings, episodes=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["deep-sea", "gamble", "memory", "fill"])
    parser.add_argument("size", type=int, nargs="?", help=argparse.SUPPRESS)
    arguments, rows = parser.parse_args(), []
    if arguments.part == "deep-sea":
        print_heading("agent", "size", "solved", "by episode")
        jobs = [(diver, size) for diver, (*_, sizes) in DIVERS.items() for size in sizes]
        rows = in_parallel(deep_sea_row, jobs)
    elif arguments.part == "gamble":
        print_heading("agent", "risk", "the share staked, for each seed")
        rows = in_parallel(
            gamble_row, itertools.product(("sentinel", "sentinel-ac"), ("mean", "cvar:0.25"))
        )
    elif arguments.part == "memory":
        small, large = (measure(sys.executable, __file__, "fill", n).peak_gb for n in BUFFERS)
        raw = np.ptp(BUFFERS) * (2 * np.prod(IMAGE) + 4 + 4 + 1) / 1e9
        print_heading("further raw transitions, GB", "further peak memory, GB", "ratio")
        rows = [(f"{raw:.2f}", f"{large - small:.2f}", f"{(large - small) / raw:.2f}×")]
    else:
        fill_and_save(arguments.size)
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
