"""highway-env's documented recipe: Stable-Baselines3's DQN on highway-fast-v0."""

import sys

import gymnasium
from stable_baselines3 import DQN


def untrained(seed=0):
    return DQN(
        "MlpPolicy",
        gymnasium.make("highway_env:highway-fast-v0"),
        policy_kwargs={"net_arch": [256, 256]},
        learning_rate=5e-4,
        buffer_size=15_000,
        learning_starts=200,
        batch_size=32,
        gamma=0.8,
        train_freq=1,
        gradient_steps=1,
        target_update_interval=50,
        seed=seed,
    )


if __name__ == "__main__":
    untrained().learn(20_000).save(sys.argv[1])
