"""The tuned agents on Gymnasium's own environments, beside the published scores."""

import argparse

import numpy as np
from measuring import SEEDS, in_parallel, over_seeds, print_heading, print_row, trained

DISCRETE, CONTINUOUS = ("dqn", "sentinel"), ("ddpg", "td3", "sentinel-ac")
TARGETS = [  # the published score less its spread over seeds, where it has one
    ("CartPole-v1", DISCRETE, "500 ± 0", 500),
    ("Acrobot-v1", DISCRETE, "−74 ± 2", -76),
    ("MountainCar-v0", DISCRETE, "−107 ± 4", -111),
    ("LunarLander-v3", DISCRETE, "195 ± 28", 167),
    ("Pendulum-v1", CONTINUOUS, "−152", -152),
    ("MountainCarContinuous-v0", CONTINUOUS, "93.5", 93.5),
    ("CartPole-v1", ("c51", "qr-dqn", "ua-dqn", "reinforce"), "475 counts as solved", 475),
    ("Pendulum-v1", ("sampled-q",), "−200 counts as solved", -200),
]
EPISODES = {"Pendulum-v1": 500}  # its returns vary by 90 with the start alone


def row(env, agent, published, least, tuned, seeds):
    runs = [trained(env, agent, seed=s, tuned=tuned, episodes=EPISODES.get(env)) for s in seeds]
    returns = [run.evaluation.mean_return for run in runs]
    return (
        f"`{env}`",
        f"`{agent}`",
        f"{runs[0].metrics[-1].steps:,}",
        over_seeds(returns),
        f"{min(returns):.1f}",
        f"{runs[0].references['random'].mean_return:.1f}",
        published,
        "yes" if np.mean(returns) >= least else "no",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="ENV, AGENT or ENV/AGENT; all by default")
    parser.add_argument("--no-tuned", action="store_true", help="use the general defaults")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    jobs = [
        (env, agent, published, least, not arguments.no_tuned, arguments.seeds)
        for env, agents, published, least in TARGETS
        for agent in agents
        if not arguments.only or {env, agent, f"{env}/{agent}"} & set(arguments.only)
    ]
    print_heading(
        "environment", "agent", "steps", "return", "worst seed", "random", "published", "met"
    )
    for cells in in_parallel(row, jobs):
        print_row(*cells)


if __name__ == "__main__":
    main()
