"""Inferential induction (thesis §3.1; Jorge et al. 2020): BBI's beliefs about values, and play."""

import numpy as np
from scipy.stats import wasserstein_distance

import tailwise
from tailwise import beliefs, planning
from tailwise.agents.bayesian.bbi import induce
from tailwise.risk import Mean
from tailwise.risk.intervals import over_seeds
from tailwise.studies.drawing import Samples, draw_curves, draw_scores, panels, pooled
from tailwise.studies.evidence import Check, above, lead
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.lab import Lab, Variants, named

DISCOUNT, HORIZON, MODELS, DRAWS, BANDWIDTH = 0.99, 100, 10, 50, 0.01
POLICY = np.tile([0.8, 0.2], (5, 1))
PUBLISHED_DISTANCES = {
    10: {"BBI": 22.80, "the mean MDP": 30.69},
    100: {"BBI": 16.41, "the mean MDP": 17.90},
    1000: {"BBI": 4.18, "the mean MDP": 4.27},
}
AGENTS: Variants = {"bbi": {"agent": "bbi", "agent.draws": DRAWS}, "psrl": {"agent": "psrl"}}
PUBLISHED_REWARDS = {
    "chain": {"bbi": 3.55, "psrl": 3.65},
    "double-loop": {"bbi": 0.40, "psrl": 0.40},
    "lava-lake": {"bbi": 1.6},
}
NEARLY = 0.95
"""The published rewards are read off plots."""


def study(lab: Lab) -> Findings:
    return value_distributions(lab) | rewards(lab)


def value_distributions(lab: Lab) -> Findings:
    plot, axes = panels(len(PUBLISHED_DISTANCES))
    rows: list[list[Cell]] = []
    checks = []
    for (steps, published), panel in zip(PUBLISHED_DISTANCES.items(), axes, strict=True):
        found = np.transpose([distances(steps, seed) for seed in lab.seeds(40, quick=2)])
        ours = dict(zip(("BBI", "the mean field", "the mean MDP"), found, strict=True))
        rows.append(
            [f"{steps:,}", *map(over_seeds, found), ", ".join(map(str, published.values()))]
        )
        checks.append(
            Check(
                f"After {steps:,} steps, BBI is nearer the truth than the mean MDP",
                lead(ours["the mean MDP"], ours["BBI"]),
                "nearer",
                published=f"{published['the mean MDP'] - published['BBI']:.2f}",
            )
        )
        draw_scores(panel, f"Distance after {steps:,} steps", ours, published)
    title = "Wasserstein distance from the true distribution of a policy's value on chain"
    table = Table(title, ("steps", *ours, "published: BBI, mean MDP"), rows)
    return Findings(checks, [table], {"value-distributions": plot})


def distances(steps: int, seed: int) -> list[float]:
    """Those of BBI, the mean field and the mean MDP from the Monte Carlo truth, at the start."""
    random = np.random.default_rng(seed)
    belief = belief_after(steps, random)
    truth = beliefs.value_distribution(belief, POLICY, DISCOUNT, HORIZON, seed=random)[:, 0]
    models, found = belief.sample(random, MODELS).mixing(POLICY), []
    value_range = np.ptp(tailwise.Chain().reward_range) / (1 - DISCOUNT)
    for bandwidth in (BANDWIDTH * value_range, None):
        values, masses = induce(
            models, DISCOUNT, HORIZON, random, draws=DRAWS, bandwidth=bandwidth, risk=Mean()
        )
        found.append(wasserstein_distance(values[:, 0, 0], truth, masses.ravel()))
    point = planning.evaluate_policy(belief.mean(), POLICY, DISCOUNT, HORIZON)[0]
    return [*found, wasserstein_distance([point], truth)]


def belief_after(steps: int, random: np.random.Generator) -> beliefs.TabularBelief:
    """The paper's prior, after so many steps of `POLICY` on the chain."""
    outcomes, state = tailwise.Chain().mdp.outcomes, 0
    states, actions = np.divmod(outcomes.rows, 2)
    chances = POLICY[states, actions] * outcomes.probability
    counts, moments = np.zeros((5, 2, 5)), np.zeros((2, 5, 2))
    for _ in range(steps):
        drawn = random.choice(len(chances), p=chances * (states == state))
        action, reached = actions[drawn], outcomes.next_state[drawn]
        counts[state, action, reached] += 1
        moments[:, state, action] += outcomes.reward[drawn] ** np.array([1, 2])
        state = reached
    return beliefs.TabularBelief.prior(5, 2).updated(counts, *moments)


def rewards(lab: Lab) -> Findings:
    runs = lab.sweep(
        "rewards",
        {
            "tuned": False,
            "agent.concentration": 0.5,
            "agent.reward_prior": [0, 1, 1, 1],
            "agent.replan_growth": 0.05,
            "steps": lab.size(100_000, quick=200),
            "seeds": lab.seeds(5, quick=2),
            "episodes": 8,
            "grid": {"env": list(PUBLISHED_REWARDS), "method": named(AGENTS)},
        },
    )
    plot, axes = panels(len(PUBLISHED_REWARDS))
    rows: list[list[Cell]] = []
    checks = []
    for (task, published), panel in zip(PUBLISHED_REWARDS.items(), axes, strict=True):
        last = {agent: runs[task, agent].scores("mean_reward") for agent in AGENTS}
        random = runs[task, "bbi"].reference("random")
        dithering = f"{random['mean_return'] / random['mean_length']:.3f}"
        theirs = ", ".join(map(str, published.values()))
        rows.append([task, *map(over_seeds, last.values()), dithering, theirs])
        checks += reward_checks(task, last)
        curves = {agent: pooled(runs[task, agent].curves("mean_reward")) for agent in AGENTS}
        steps = pooled(runs[task, "bbi"].curves("steps")[0])
        draw_curves(panel, f"Reward a step on {task}", steps, curves)
    headings = ("task", *AGENTS, "random", "published")
    table = Table("Reward a step in the last tenth of training", headings, rows)
    return Findings(checks, [table], {"rewards": plot})


def reward_checks(task: str, last: Samples) -> list[Check]:
    published = PUBLISHED_REWARDS[task]["bbi"]
    margin = float(f"{(1 - NEARLY) * published:.2g}")
    return [
        Check(
            f"{task}: BBI earns the published reward, less 5%",
            over_seeds(last["bbi"]),
            "a step",
            above(published - margin),
            str(published),
        ),
        Check(
            f"{task}: BBI keeps up with PSRL, by that margin",
            lead(last["bbi"], last["psrl"]),
            "more",
            above(-margin),
        ),
    ]
