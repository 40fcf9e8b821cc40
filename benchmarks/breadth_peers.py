"""The same jobs, as they are done with the quickest other library that we know of."""

import functools
import json
from pathlib import Path

import numpy as np


@functools.cache
def network():
    """That of highway-env's recipe, which is a single one where ours is an ensemble of four."""
    import recipe

    return recipe.untrained()


def train(steps, settings):
    from stable_baselines3 import DQN

    DQN(
        "MlpPolicy",
        "Acrobot-v1",
        policy_kwargs={"net_arch": settings["network.shared_layers"]},
        batch_size=settings["batch_size"],
        buffer_size=settings["replay_size"],
        learning_starts=settings["warm_up"],
        train_freq=settings["round_length"],
        gradient_steps=settings["updates"],
    ).learn(steps)


def evaluate(episodes, length=30):
    """As many decisions as that many whole episodes take."""
    import simulator

    envs = simulator.make("envpool", "highway-fast", episodes)
    observation, _ = envs.reset()
    for _ in range(length):
        observation = envs.step(network().predict(observation, deterministic=True)[0])[0]


def replay(seconds, rate=25):
    """The road alone: no search for the worst episode, no policy and no panels."""
    import gymnasium
    from PIL import Image

    config = {"simulation_frequency": rate, "policy_frequency": rate, "screen_width": 960}
    env = gymnasium.make("highway_env:highway-fast-v0", config=config, render_mode="rgb_array")
    env.reset(seed=0)
    frames = []
    for _ in range(seconds * rate):
        env.step(1)
        frames.append(Image.fromarray(env.render()))
    frames[0].save("peer.gif", save_all=True, append_images=frames[1:], duration=1000 // rate)


def load(file):
    from stable_baselines3 import DQN

    return DQN.load(file)


def export(file):
    import torch

    torch.onnx.export(load(file).policy.q_net, (torch.zeros(1, 4),), "peer.onnx", dynamo=False)


def cvar(values, axis=-1):
    quarter = values.shape[axis] // 4
    return np.partition(values, quarter, axis)[..., :quarter].mean(axis)


def cvar_interval(values):
    from scipy.stats import bootstrap

    return bootstrap([values], cvar, n_resamples=1000, batch=100, method="percentile")


def column_risk(file):
    import pandas

    return cvar_interval(pandas.read_csv(file)["score"].to_numpy())


def solve(file, discount):
    import pandas
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    table = pandas.read_csv(file)
    actions = table.action.max() + 1
    rows = table.state * actions + table.action
    moves = sparse.csr_array((table.probability, (rows, table.next_state)))
    rewards = np.bincount(rows, table.probability * table.reward)
    problem = DiscreteDP(rewards, moves, discount, *np.divmod(np.arange(len(rewards)), actions))
    return problem.solve("modified_policy_iteration", epsilon=1e-6)


def solve_game(file):
    import nashpy

    rewards = np.array(json.loads(Path(file).read_text())["rewards"])
    return nashpy.Game(*rewards[:, 0, 0]).lemke_howson(0)


def live_bandit(arms):
    """Its two calls: to select an arm, and to learn of a reward."""
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(arms)), LearningPolicy.ThompsonSampling())
    bandit.fit([0], [0])
    return bandit.predict, lambda arm, reward: bandit.partial_fit([arm], [reward])
