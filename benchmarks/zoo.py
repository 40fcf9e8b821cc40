"""Whole processes, with nothing compiled beforehand, beside RL Baselines3 Zoo's recipes.

A recipe is stopped once it has taken `--patience` times as long as Tailwise did.
"""

import argparse
import json
import sys
import tempfile
import time

from measuring import SEEDS, TAILWISE, measure, print_heading, print_row

DQN_KEYS = (
    *("learning_rate", "batch_size", "gamma", "gradient_steps", "train_freq", "buffer_size"),
    *("target_update_interval", "exploration_final_eps", "exploration_fraction", "learning_starts"),
)
DQN_RECIPES = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 0.99, 128, 256, 100_000, 10, 0.04, 0.16, 1000),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 0.99, 4, 4, 50_000, 250, 0.1, 0.12, 0),
    "MountainCar-v0": (120_000, 4e-3, 128, 0.98, 8, 16, 10_000, 600, 0.07, 0.2, 1000),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 0.99, 4, 4, 50_000, 250, 0.1, 0.12, 0),
}
TD3_STEPS = {"Pendulum-v1": 20_000, "MountainCarContinuous-v0": 300_000}


def follow_recipe(env, deadline):
    """Prints the share of its steps that it took."""
    import numpy as np
    from stable_baselines3 import DQN, TD3
    from stable_baselines3.common import noise

    if env in DQN_RECIPES:
        steps, *values = DQN_RECIPES[env]
        settings = dict(zip(DQN_KEYS, values, strict=True))
        model = DQN("MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, **settings)
    else:
        steps, zero = TD3_STEPS[env], np.zeros(1)
        settings = {"action_noise": noise.OrnsteinUhlenbeckActionNoise(zero, zero + 0.5)}
        if env == "Pendulum-v1":
            gaussian = noise.NormalActionNoise(zero, zero + 0.1)
            settings = {"gamma": 0.98, "learning_starts": 10_000, "action_noise": gaussian}
        model = TD3("MlpPolicy", env, policy_kwargs={"net_arch": [400, 300]}, **settings)
    model.learn(steps, callback=lambda *_: time.time() < deadline)
    print(min(model.num_timesteps / steps, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="ENV")
    parser.add_argument("--patience", type=float, default=4)
    parser.add_argument("--recipe-until", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.recipe_until:
        follow_recipe(*arguments.only, arguments.recipe_until)
        return
    print_heading("environment", "agent", "return", "Tailwise, s", "the recipe, s", "ratio", "GB")
    for env in arguments.only or (*DQN_RECIPES, *TD3_STEPS):
        agent = "dqn" if env in DQN_RECIPES else "td3"
        with tempfile.TemporaryDirectory() as out:
            options = "--agent", agent, "--seed", SEEDS[0], "--out", out, "--json"
            ours = measure(*TAILWISE, "train", env, *options)
        deadline = time.time() + arguments.patience * ours.seconds
        theirs = measure(sys.executable, __file__, env, "--recipe-until", deadline)
        share = float(theirs.output)
        print_row(
            f"`{env}`",
            f"`{agent}`",
            f"{json.loads(ours.output)['evaluation']['mean_return']:.1f}",
            f"{ours.seconds:.1f}",
            f"{theirs.seconds:.1f}" + f", stopped at {share:.0%} of its steps" * (share < 1),
            "over " * (share < 1) + f"{theirs.seconds / ours.seconds:.1f}×",
            f"{ours.peak_gb:.2f}, {theirs.peak_gb:.2f}",
        )


if __name__ == "__main__":
    main()
