"""Minimax-Bayes (thesis §3.4; Buening et al. 2023): Figure 4, Table 1 and the worst Beta prior."""

import functools
import math
from typing import Any

import numpy as np

from tailwise import minimax
from tailwise.reports.plotting import NEUTRAL, dress
from tailwise.risk import Interval
from tailwise.risk.intervals import over_seeds
from tailwise.studies.drawing import draw_curves, draw_scores, panels
from tailwise.studies.evidence import Check, exactly, lead, within
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.instances import random_models
from tailwise.studies.lab import Lab

PAPERS_SEED, PAPERS_PRIOR, PAPERS_REGRET = 567, 0.2944, 0.12309
PAPERS_REGRETS, PAPERS_UNIFORM_REGRETS = Interval(0.25, 0.36), "0.48 to 0.85"
PAPERS_BETA = 0.8
HORIZON = 5


def study(lab: Lab) -> Findings:
    return two_models(lab) | sixteen_models(lab) | bandits(lab)


def two_models(lab: Lab) -> Findings:
    problem = minimax.Problem.of(random_models(PAPERS_SEED, 2), HORIZON)
    exact = {
        name: minimax.minimax_policy(problem, name) for name in ("double-oracle", "cutting-planes")
    }
    found = exact["cutting-planes"]
    learned = [
        minimax.minimax_policy(problem, "descent-ascent", seed=seed, rounds=lab.size(600, quick=50))
        for seed in lab.seeds(5, quick=1)
    ]
    worst = np.array([exact_regrets(one.policy).max() for one in learned])
    uniform = minimax.bayes_optimal(problem)[1]
    dither = problem.regrets(lambda *_: dict.fromkeys(problem.mdp.labels.actions, 1 / 3))
    rows: list[list[Cell]] = [
        [name, f"{one.regret:.5f}", f"{one.prior[0]:.4f}"] for name, one in exact.items()
    ]
    rows += [
        ["descent-ascent", over_seeds(worst), over_seeds([one.prior[0] for one in learned])],
        ["the best for a uniform prior", f"{uniform.max():.5f}", ""],
        ["random actions", f"{dither.max():.5f}", ""],
        ["published", str(PAPERS_REGRET), str(PAPERS_PRIOR)],
    ]
    table = Table(
        "Two models (the paper's Figure 4)", ("policy", "worst regret", "worst prior"), rows
    )

    shares = np.linspace(0, 1, lab.size(51, quick=11))
    priors = np.column_stack([shares, 1 - shares])
    curves = {
        "the best policy for each prior": [
            p @ minimax.bayes_optimal(problem, p)[1] for p in priors
        ],
        "the minimax policy": priors @ found.regrets,
        "the best for a uniform prior": priors @ uniform,
    }
    plot, (axes,) = panels(1)
    runs = {name: np.array([curve]) for name, curve in curves.items()}
    draw_curves(axes, "Bayesian regret; × published", shares, runs, "prior of the first model")
    axes.plot(PAPERS_PRIOR, PAPERS_REGRET, "kx", mew=2)

    checks = [
        Check(
            "Figure 4's minimax regret is the paper's",
            exactly(found.regret),
            "regret",
            within(1e-5, of=PAPERS_REGRET),
            str(PAPERS_REGRET),
        ),
        Check(
            "Figure 4's worst prior is the paper's",
            exactly(found.prior[0]),
            "on the first model",
            within(1e-3, of=PAPERS_PRIOR),
            str(PAPERS_PRIOR),
        ),
        Check(
            "Descent-ascent comes near the minimax regret",
            over_seeds(worst / found.regret),
            "times as much",
            within(0.05, of=1),
        ),
    ]
    return Findings(checks, [table], {"two-models": plot})


def exact_regrets(policy: Any) -> np.ndarray:
    """Those of a network, which draws nothing but its actions, over every history."""
    states, actions, _ = policy.frame.labels

    @functools.cache
    def memory(history: Any, state: str) -> Any:
        if not history:
            return policy.first_memory(None)
        before, action, reward = history[-1]
        step = (states.index(before), actions.index(action), reward, states.index(state))
        return policy.remember(memory(history[:-1], before), *step)

    def rule(history: Any, state: Any) -> dict[str, float]:
        shares = policy.probabilities(memory(history, state), len(history), states.index(state))
        return dict(zip(actions, shares, strict=True))

    return policy.problem.regrets(rule)


def sixteen_models(lab: Lab) -> Findings:
    """The paper's seeds are unknown, so these are other sets."""
    seeds = lab.seeds(20, quick=3)
    problems = [minimax.Problem.of(random_models(seed, 16), HORIZON, 0.9) for seed in seeds]
    least = np.array([minimax.minimax_policy(problem).regret for problem in problems])
    uniform = np.array([minimax.bayes_optimal(problem)[1].max() for problem in problems])
    regrets = {"minimax": least, "the best for a uniform prior": uniform}
    published = "{} to {}".format(*PAPERS_REGRETS)
    rows: list[list[Cell]] = [
        [name, over_seeds(worst), f"{worst.min():.2f} to {worst.max():.2f}", theirs]
        for (name, worst), theirs in zip(
            regrets.items(), (published, PAPERS_UNIFORM_REGRETS), strict=True
        )
    ]
    headings = ("policy", "worst regret", "range", "published range")
    table = Table(f"{len(seeds)} sets of 16 models (the paper's Table 1)", headings, rows)
    plot, (axes,) = panels(1)
    draw_scores(axes, "Worst regret in sets of 16 models", regrets)
    checks = [
        Check(
            "Minimax has less worst regret than a uniform prior's policy",
            lead(uniform, least),
            "less",
        ),
        Check(
            "Its mean is in Table 1's range", over_seeds(least), "regret", PAPERS_REGRETS, published
        ),
    ]
    return Findings(checks, [table], {"sixteen-models": plot})


def bandits(lab: Lab) -> Findings:
    cases = lab.size([(2, 0.8), (2, 0.9), (2, 0.95), (5, 0.9)], quick=[(2, 0.9)])
    worst = {case: minimax.worst_beta_prior(*case) for case in cases}
    rows: list[list[Cell]] = []
    for (arms, discount), (successes, failures, regret) in worst.items():
        others = (
            minimax.bandit_regret([(size, size)] * arms, discount) for size in (PAPERS_BETA, 1)
        )
        names = f"{arms} arms, discount {discount}", f"Beta({successes:.2f}, {failures:.2f})"
        rows.append([*names, *(f"{each:.3f}" for each in (regret, *others))])
    headings = ("bandit", "worst prior", "its regret", "Beta(0.8, 0.8)'s", "Beta(1, 1)'s")
    table = Table("Bernoulli arms under Gittins play", headings, rows)

    found, sizes = worst[2, 0.9][:2], np.geomspace(0.3, 3, lab.size(12, quick=3))
    surface = [
        [minimax.bandit_regret([(wins, losses)] * 2, 0.9) for wins in sizes] for losses in sizes
    ]
    plot, (axes,) = panels(1)
    axes.clabel(axes.contour(sizes, sizes, surface, 12, colors=NEUTRAL, linewidths=1))
    axes.plot(*found, "o", label="the worst found")
    axes.plot(PAPERS_BETA, PAPERS_BETA, "x", mew=2, label="published")
    dress(axes, "Bayesian regret on two arms, at discount 0.9", "the prior's successes")
    axes.set_ylabel("its failures")
    axes.legend()
    check = Check(
        "The worst prior for two arms is near Beta(0.8, 0.8)",
        exactly(math.dist(found, (PAPERS_BETA, PAPERS_BETA))),
        "away",
        within(0.1),
    )
    return Findings([check], [table], {"bandits": plot})
