"""Minimax-Bayes: the time and memory of the exact methods, and the infinite setting."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import SEEDS, TAILWISE, measure, over_seeds, print_heading, print_row

from tailwise.studies.instances import random_models

CHAIN_REWARDS = [[0.4, 1.6]] * 4 + [[8.4, 3.6]]
"""The expected rewards of the Chain task, in which each action has the other's effect 20% of
the time: on to the next state, where the last pays 10, or back to the first for 2."""


def speed():
    methods = ("double-oracle", "cutting-planes")
    print_heading("seed", *methods)
    for seed in SEEDS:
        mdp, cells = random_models(seed, 16), []
        places = np.nonzero(mdp.transitions)
        rows = np.column_stack([*places, mdp.transitions[places], mdp.rewards[places[:3]]])
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "set.csv")
            names = "model,state,action,next_state,probability,reward"
            np.savetxt(file, rows, "%.17g", ",", header=names, comments="")
            for method in methods:
                options = ("--horizon", 5, "--discount", 0.9, "--method", method, "--json")
                run = measure(*TAILWISE, "minimax", file, *options)
                found = json.loads(run.output)
                cells.append(f"{found['gap']:.0e}, {run.seconds:.1f} s, {run.peak_gb:.2f} GB")
        print_row(seed, *cells)


def infinite_seed(seed):
    """Train both ways, and print each policy's Bayesian regret under each test prior."""
    from tailwise.minimax.dirichlet import UnknownTransitions

    task = UnknownTransitions(CHAIN_REWARDS, horizon=1000)
    found = task.solve(seed=int(seed))
    seconds = time.process_time()
    on, back = np.eye(5)[[1, 2, 3, 4, 4]], np.eye(5)[[0] * 5]
    chain = np.stack([0.8 * on + 0.2 * back, 0.2 * on + 0.8 * back], axis=1)
    priors = {
        "uniform": 1,
        "a third of the way": (2 + found.concentration) / 3,
        "two thirds": (1 + 2 * found.concentration) / 3,
        "the worst found": found.concentration,
        "deterministic": 1e-3,
        "near Chain": 1000 * chain + 0.01,
    }
    uniform = task.best_response(seed=int(seed))
    dither = type(uniform)(uniform.network, {name: 0 * w for name, w in uniform.weights.items()})
    policies = {"descent-ascent": found.policy, "the uniform prior": uniform, "random": dither}
    regrets = {
        name: {test: task.regret(policy, prior, models=512).value for test, prior in priors.items()}
        for name, policy in policies.items()
    }
    print(json.dumps({"seconds": seconds, "gap": found.gap, "regrets": regrets}))


def infinite():
    measured = [measure(sys.executable, __file__, "infinite-seed", seed) for seed in SEEDS]
    runs = [json.loads(run.output) for run in measured]
    names = list(runs[0]["regrets"])
    regrets = np.array([[list(row.values()) for row in run["regrets"].values()] for run in runs])
    print_heading("test prior", *names)
    for test, cells in zip(runs[0]["regrets"]["random"], regrets.T, strict=True):
        print_row(test, *(over_seeds(cell, ",.0f") for cell in cells))
    worst = regrets.max(axis=-1)
    print_row("worst of these", *(over_seeds(cell, ",.0f") for cell in worst.T))
    print("\nWorst of each seed:", worst[:, :2].round().tolist())
    print("Lower by", over_seeds(worst[:, 1] - worst[:, 0], ",.0f"))
    print("Gap:", over_seeds([run["gap"] for run in runs], ",.0f"))
    print(
        "Processor seconds to solve, imports and compiling included:",
        [round(run["seconds"]) for run in runs],
    )
    print(f"Peak memory: {max(run.peak_gb for run in measured):.2f} GB")


def main():
    parts = {"speed": speed, "infinite": infinite, "infinite-seed": infinite_seed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("seed", nargs="?", help="for infinite-seed")
    arguments = parser.parse_args()
    if (arguments.part == "infinite-seed") != bool(arguments.seed):
        parser.error("infinite-seed needs a seed, and the other parts take none")
    parts[arguments.part](*filter(None, [arguments.seed]))


if __name__ == "__main__":
    main()
