"""Model transfer (thesis §5; Eriksson et al. 2023): its gains over PSRL, in the hull and beyond."""

import numpy as np

import tailwise
from tailwise.planning import MDP
from tailwise.risk.intervals import over_seeds
from tailwise.runs.trials import learning_curves
from tailwise.studies.drawing import Samples, draw_curves, panels, pooled
from tailwise.studies.evidence import Check, lead
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.instances import SLIPS
from tailwise.studies.lab import Lab, Variants, named
from tailwise.transfer.agent import MLEMTRL

TASKS = ("chain", "lqr")
"""Their tuned sources are the paper's chains, and four sets of springs."""
NEVER = 10**9
AGENTS: Variants = {
    "mlemtrl": {"agent": "mlemtrl", "agent.assume": "hull"},
    "psrl": {"agent": "psrl"},
    "no data": {
        "agent": "mlemtrl",
        "agent.assume": "hull",
        "agent.track": False,
        "agent.replan_every": NEVER,
    },
}
"""The last keeps the policy of equal weights throughout training."""
DISTANCES = (0, 0.5, 1)
"""The share of the way from a mixture of the sources to an unrelated chain."""
REPLAN_GROWTH = 0.02


def study(lab: Lab) -> Findings:
    return papers_tasks(lab) | leaving_the_hull(lab)


def papers_tasks(lab: Lab) -> Findings:
    tasks = lab.size(TASKS, quick=TASKS[:1])
    runs = lab.sweep(
        "tasks",
        {
            "steps": lab.size(2000, quick=200),
            "seeds": lab.seeds(6, quick=2),
            "episodes": 8,
            "grid": {"env": tasks, "method": named(AGENTS)},
        },
    )
    plot, axes = panels(len(tasks))
    rows: list[list[Cell]] = []
    checks = []
    for task, panel in zip(tasks, axes, strict=True):
        tenths = {name: pooled(runs[task, name].curves("mean_reward"), 10) for name in AGENTS}
        for name, curves in tenths.items():
            figures = curves[:, 0], curves.mean(axis=1), curves[:, -1]
            rows.append([f"{task}, {name}", *map(over_seeds, figures)])
        checks += task_checks(task, tenths)
        steps = pooled(runs[task, "psrl"].curves("steps")[0], 10)
        draw_curves(panel, f"Reward a step on {task}", steps, tenths)
    table = Table("Reward a step in training", ("agent", "first tenth", "all", "last tenth"), rows)
    return Findings(checks, [table], {"tasks": plot})


def task_checks(task: str, tenths: Samples) -> list[Check]:
    ours, scratch, blind = (tenths[name] for name in AGENTS)
    return [
        Check(f"{task}: transfer starts higher than PSRL", lead(ours[:, 0], scratch[:, 0]), "more"),
        Check(
            f"{task}: the fit earns more than the mixture with no data",
            lead(ours.mean(axis=1), blind.mean(axis=1)),
            "more",
        ),
    ]


def leaving_the_hull(lab: Lab) -> Findings:
    """Each seed has its own targets. A sweep would compile for each, so they are played here."""
    sources, seeds = [tailwise.Chain(slip=slip) for slip in SLIPS], lab.seeds(30, quick=2)
    targets = [chain for seed in seeds for chain in outwards(seed)]
    transfer = MLEMTRL().replace(sources=sources)
    agents = {
        "mlemtrl": transfer.replace(assume="hull"),
        "meta-algorithm": transfer,
        "psrl": tailwise.PSRL(),
    }
    losses = {}
    for name, agent in agents.items():
        curves = learning_curves(
            sources[0],
            agent.replace(replan_growth=REPLAN_GROWTH),
            lab.size(2000, quick=100),
            np.repeat(seeds, len(DISTANCES)).tolist(),
            targets,
        )
        percent = 100 * np.array([curve.shortfalls for curve in curves])
        losses[name] = percent.reshape(len(seeds), len(DISTANCES), -1)
    steps = curves[0].steps
    losses["no data"] = np.repeat(losses["mlemtrl"][..., :1], len(steps), axis=-1)
    overall = {
        name: np.average(loss[..., :-1], -1, np.diff(steps)) for name, loss in losses.items()
    }

    plot, (left, right) = panels(2)
    inside = {name: loss[:, 0] for name, loss in losses.items()}
    final = {name: loss[..., -1] for name, loss in losses.items()}
    draw_curves(left, "Value lost in the hull, %", steps, inside)
    left.set_xscale("symlog")
    left.set_xlim(0, steps[-1])
    across = "share of the way from the hull to an unrelated chain"
    draw_curves(right, "Value lost at the end, %", np.array(DISTANCES), final, across)
    rows: list[list[Cell]] = [
        [name, *map(over_seeds, (inside[name][:, 0], overall[name][:, 0], *final[name].T))]
        for name in losses
    ]
    ends = (f"at the end, {distance:.0%} of the way out" for distance in DISTANCES)
    headings = ("agent", "in the hull, at first", "over training", *ends)
    table = Table("Value lost, in %, on chains whose slips differ by state", headings, rows)
    return Findings(hull_checks(overall, final), [table], {"hull": plot})


def outwards(seed: int) -> list[MDP]:
    random = np.random.default_rng(seed)
    mixed, unrelated = random.dirichlet(np.full(len(SLIPS), 0.5)) @ SLIPS, random.random(5)
    slips = (mixed + distance * (unrelated - mixed) for distance in DISTANCES)
    return [tailwise.Chain(slip=tuple(slip)).mdp for slip in slips]


def hull_checks(overall: Samples, final: Samples) -> list[Check]:
    """Each array is (seed, distance)."""
    ours, fitted = overall["mlemtrl"][:, 0], final["mlemtrl"]
    return [
        Check(
            "In the hull, transfer loses less than PSRL while learning",
            lead(overall["psrl"][:, 0], ours),
            "points less",
        ),
        Check(
            "It also loses less than the mixture with no data",
            lead(overall["no data"][:, 0], ours),
            "points less",
        ),
        Check(
            "The final loss grows with the distance from the hull",
            lead(fitted[:, -1], fitted[:, 0]),
            "points more",
        ),
        Check(
            "Far from the hull, the meta-algorithm loses less than the mixture",
            lead(fitted[:, -1], final["meta-algorithm"][:, -1]),
            "points less",
        ),
    ]
