"""Minimax-Bayes: the experiments of Buening et al. (2023), with their time and memory."""

import argparse
import functools
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import TAILWISE, measure, print_heading, print_row, with_interval
from scipy import stats

from tailwise import minimax, planning

SEEDS = range(101, 106)
"""Nothing was tuned on these."""
CHAIN_REWARDS = [[0.4, 1.6]] * 4 + [[8.4, 3.6]]
"""The expected rewards of the Chain task, in which each action has the other's effect 20% of
the time: on to the next state, where the last pays 10, or back to the first for 2."""


def random_models(seed, models):
    """The paper's: five states, three actions, and a reward for the first action in the last."""
    transitions = np.random.RandomState(seed).exponential(1, (models, 5, 3, 5))
    rewards = np.zeros((5, 3))
    rewards[4, 0] = 1
    return planning.from_arrays(transitions / transitions.sum(axis=-1, keepdims=True), rewards)


def exact_regrets(policy):
    """Those of a network, which draws nothing but its actions, over every history."""
    states, actions, _ = policy.frame.labels

    @functools.cache
    def memory(history, state):
        if not history:
            return policy.first_memory(None)
        before, action, reward = history[-1]
        step = (states.index(before), actions.index(action), reward, states.index(state))
        return policy.remember(memory(history[:-1], before), *step)

    def rule(history, state):
        shares = policy.probabilities(memory(history, state), len(history), states.index(state))
        return dict(zip(actions, shares, strict=True))

    return policy.problem.regrets(rule)


def over_seeds(values, form):
    mean, margin = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return with_interval(mean, (mean - margin, mean + margin), form)


def figure():
    problem = minimax.Problem.of(random_models(567, 2), 5)
    print_heading("method", "worst regret", "prior of the first model", "gap")
    for method in ("double-oracle", "cutting-planes"):
        found = minimax.minimax_policy(problem, method)
        print_row(method, f"{found.regret:.5f}", f"{found.prior[0]:.4f}", f"{found.gap:.0e}")
    runs = [minimax.minimax_policy(problem, "descent-ascent", seed=seed) for seed in SEEDS]
    worst = np.array([exact_regrets(run.policy).max() for run in runs])
    prior, gap = over_seeds([run.prior[0] for run in runs], ".3f"), worst.max() - found.regret
    print_row("descent-ascent", over_seeds(worst, ".4f"), prior, f"at most {gap:.4f}")
    print_row("the uniform prior's best response", f"{found.uniform_regrets.max():.5f}", "", "")
    dither = problem.regrets(lambda *_: dict.fromkeys("012", 1 / 3))
    print_row("random actions", f"{dither.max():.5f}", "", "")


def table():
    methods = ("double-oracle", "cutting-planes")
    print_heading("seed", "minimax regret", "the uniform prior's best response", *methods)
    for seed in SEEDS:
        mdp, cells = random_models(seed, 16), []
        places = np.nonzero(mdp.transitions)
        rows = np.column_stack([*places, mdp.transitions[places], mdp.rewards[places[:3]]])
        with tempfile.TemporaryDirectory() as folder:
            file, names = (
                Path(folder, "set.csv"),
                "model,state,action,next_state,probability,reward",
            )
            np.savetxt(file, rows, "%.17g", ",", header=names, comments="")
            for method in methods:
                options = ("--horizon", 5, "--discount", 0.9, "--method", method, "--json")
                run = measure(*TAILWISE, "minimax", file, *options)
                found = json.loads(run.output)
                cells.append(f"{found['gap']:.0e}, {run.seconds:.1f} s, {run.peak_gb:.2f} GB")
        print_row(seed, f"{found['regret']:.4f}", f"{found['uniform_regret']:.4f}", *cells)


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


def bandits():
    print_heading("arms", "discount", "worst prior", "regret", "Beta(0.8, 0.8)", "Beta(1, 1)")
    for arms, discount in [(2, 0.8), (2, 0.9), (2, 0.95), (5, 0.9)]:
        successes, failures, regret = minimax.worst_beta_prior(arms, discount)
        others = [minimax.bandit_regret([(size, size)] * arms, discount) for size in (0.8, 1)]
        prior = f"Beta({successes:.2f}, {failures:.2f})"
        print_row(arms, discount, prior, *(f"{value:.3f}" for value in (regret, *others)))


def main():
    parts = {"figure": figure, "table": table, "infinite": infinite, "bandits": bandits}
    parts["infinite-seed"] = infinite_seed
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("seed", nargs="?", help="for infinite-seed")
    arguments = parser.parse_args()
    if (arguments.part == "infinite-seed") != bool(arguments.seed):
        parser.error("infinite-seed needs a seed, and the other parts take none")
    parts[arguments.part](*filter(None, [arguments.seed]))


if __name__ == "__main__":
    main()
