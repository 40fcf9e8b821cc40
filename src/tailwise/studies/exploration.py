"""Exploration: regret on bandits, deep sea, and the sampled against the learned maximiser."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import PositiveInt

import tailwise
from tailwise import bandits
from tailwise.api.tuning import tuned_settings
from tailwise.reports.regret import plot_regret
from tailwise.risk.intervals import over_seeds
from tailwise.settings import class_path
from tailwise.studies.drawing import Samples, draw_curves, draw_scores, panels
from tailwise.studies.evidence import Check, lead, within
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.lab import FIRST_SEED, Lab, Variants, named

ARMS = {
    "10 Bernoulli": (bandits.Bandit(), "mean"),
    "10 Gaussian": (
        bandits.Bandit(means=tuple(np.linspace(0, 1.8, 10)), spreads=(1,) * 10),
        "mean",
    ),
    "3 Gaussian, cvar:0.1": (bandits.Bandit(means=(0, 0.5, 1), spreads=(0.3, 1, 2)), "cvar:0.1"),
}
RULES: dict[str, bandits.BanditRule] = {
    "random": bandits.EpsilonGreedyBandit(epsilon=1),
    "epsilon-greedy": bandits.EpsilonGreedyBandit(),
    "ucb": bandits.UCB(),
    "thompson": bandits.ThompsonSampling(),
    "gittins": bandits.Gittins(discount=0.99),
}
DITHERING = tuned_settings(["deep-sea"], "bootstrapped-dqn") | {
    "exploration": {"kind": "epsilon-greedy", "persistence": 1},
    "prior_scale": 0,
    "double": True,
}
"""For `dqn`: plain ε-greedy, with the network and the settings that suit deep sea."""
DIVERS: Variants = {
    "bootstrapped-dqn": {"agent": "bootstrapped-dqn"},
    "epsilon-greedy dqn": {"agent": {"name": "dqn", **DITHERING}},
}
MAXIMISERS = {"sampled": {"agent": "sampled-q"}, "learned": {"agent": "ddpg"}}
CONTROLS = (1, 16)


def study(lab: Lab) -> Findings:
    return regret(lab) | deep_sea(lab) | maximisers(lab)


def regret(lab: Lab) -> Findings:
    pulls, runs = lab.size((2000, 200), quick=(100, 4))
    curves = {
        arms: {
            name: bandits.regret_curve(
                rule.replace(risk=risk), bandit, pulls=pulls, runs=runs, seed=FIRST_SEED
            )
            for name, rule in RULES.items()
            if name != "gittins" or not (bandit.spreads or lab.quick)
        }
        for arms, (bandit, risk) in ARMS.items()
    }
    rows: list[list[Cell]] = [
        [arms, *(found[name].final if name in found else "" for name in RULES)]
        for arms, found in curves.items()
    ]
    checks = [
        Check(
            f"{arms}: {name} has less regret than epsilon-greedy",
            lead(found["epsilon-greedy"].runs[-1], found[name].runs[-1]),
            "less",
        )
        for arms, found in curves.items()
        for name in ("ucb", "thompson")
    ]
    learners = {name: curve for name, curve in curves["10 Bernoulli"].items() if name != "random"}
    table = Table(f"Regret after {pulls:,} pulls, over {runs} runs", ("arms", *RULES), rows)
    return Findings(checks, [table], {"bandits": plot_regret(learners)})


def deep_sea(lab: Lab) -> Findings:
    size, episodes = lab.size((20, 2000), quick=(5, 100))
    runs = lab.sweep(
        "deep-sea",
        {
            "env": {"name": "deep-sea", "size": size},
            "steps": size * episodes,
            "seeds": lab.seeds(5, quick=1),
            "episodes": 1,
            "grid": {"method": named(DIVERS)},
        },
    )
    ended, missed = (
        {name: runs[name].curves(c) for name in DIVERS} for c in ("episodes", "failures")
    )
    found = {name: (ended[name] - missed[name]).cumsum(axis=1) for name in DIVERS}
    plot, (axes,) = panels(1)
    so_far = ended["bootstrapped-dqn"][0].cumsum()
    draw_curves(axes, f"Treasures so far in a deep sea of size {size}", so_far, found, "episodes")
    totals = {name: curves[:, -1] for name, curves in found.items()}
    rows: list[list[Cell]] = [
        [name, over_seeds(total), f"{np.count_nonzero(total)} of {len(total)}"]
        for name, total in totals.items()
    ]
    headings = ("agent", f"treasures in {episodes:,} episodes", "seeds that found any")
    check = Check("Deep exploration finds more than dithering", lead(*totals.values()), "more")
    return Findings(
        [check], [Table(f"Deep sea of size {size}", headings, rows)], {"deep-sea": plot}
    )


class Aim(tailwise.EpisodicEnvironment):
    """One step, whose cost is the controls' mean squared distance from a point that moves with the
    observation. Nothing is left to learn but the maximum over actions, which pays 0."""

    controls: PositiveInt = 1

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (1,))

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (self.controls,))

    def begin(self, key: Array) -> Array:
        return jax.random.uniform(key, (1,), minval=-1)

    def move(self, state: Array, action: Array, key: Array) -> tailwise.Move:
        point = 0.7 * jnp.sin(state + jnp.arange(self.controls))
        return tailwise.Move(state, -jnp.mean((action - point) ** 2), terminated=True)


def maximisers(lab: Lab) -> Findings:
    runs = lab.sweep(
        "maximisers",
        {
            "env": class_path(Aim),
            "steps": lab.size(32_000, quick=640),
            "seeds": lab.seeds(5, quick=1),
            "episodes": 256,
            "grid": {"env.controls": CONTROLS, "method": named(MAXIMISERS)},
        },
    )
    plot, axes = panels(len(CONTROLS))
    rows: list[list[Cell]] = []
    costs = []
    for controls, panel in zip(CONTROLS, axes, strict=True):
        random = -runs[controls, "sampled"].reference("random")["mean_return"]
        costs.append({name: -100 * runs[controls, name].scores() / random for name in MAXIMISERS})
        rows.append([str(controls), *map(over_seeds, costs[-1].values())])
        draw_scores(panel, f"Cost in % of random actions'; controls: {controls}", costs[-1])
    title = "The final cost of aiming, in % of that of random actions"
    table = Table(title, ("controls", *MAXIMISERS), rows)
    return Findings(maximiser_checks(*costs), [table], {"maximisers": plot})


def maximiser_checks(few: Samples, many: Samples) -> list[Check]:
    return [
        Check(
            "With one control, sampling is nearly as good as a learned maximiser",
            lead(few["sampled"], few["learned"]),
            "points more cost",
            within(2),
        ),
        Check(
            f"With {CONTROLS[-1]} controls, the learned maximiser is better",
            lead(many["sampled"], many["learned"]),
            "points less cost",
        ),
    ]
