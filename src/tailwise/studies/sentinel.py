"""SENTINEL-K (thesis §3.3; Eriksson et al. 2022): the highway table, and two ablations."""

import warnings
from collections.abc import Mapping

import numpy as np

import tailwise
from tailwise.reports.plotting import NEUTRAL
from tailwise.risk.intervals import over_seeds
from tailwise.studies.drawing import Samples, draw_curves, draw_scores, panels
from tailwise.studies.evidence import Check, lead, weakest
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.lab import Lab, Variants, named

ROAD = {"name": "highway-fast", "lanes": 5, "cars": 10, "duration": 40}
PAPER = {"agent": "sentinel-paper", "tuned": False}
RISK_NEUTRAL = {"risk": "mean", "epistemic_risk": "mean"}
ONE_NETWORK = {"agent.members": 1, "agent.mask_probability": 1.0}
UA_DQN_PARTS = (
    *("members", "mask_probability", "head", "anchoring"),
    *("risk", "epistemic_risk", "ftrl_rate", "exploration"),
)
"""What makes UA-DQN itself. Its network and its training are the others'."""
AGENTS: Variants = {
    "categorical DQN": RISK_NEUTRAL | ONE_NETWORK,
    "UA-DQN": {f"agent.{part}": getattr(tailwise.UADQN(), part) for part in UA_DQN_PARTS},
    "neutral": RISK_NEUTRAL,
    "additive": {"epistemic_risk": "mean"},
    "composite": {},
}
FIGURES = {
    "mean_return": "return",
    "cvar_return": "CVaR 0.25",
    "training_failures": "crashes in training",
}
PUBLISHED = {
    "mean_return": dict(zip(AGENTS, (25.96, 24.46, 26.56, 26.82, 27.43), strict=True)),
    "cvar_return": dict(zip(AGENTS, (19.50, 16.9, 20.88, 21.54, 24.16), strict=True)),
    "training_failures": dict(zip(AGENTS, (840.0, 1061.0, 617.0, 646.0, 341.0), strict=True)),
}
ENSEMBLES: Variants = {
    "K = 1": ONE_NETWORK,
    "K = 2": {"agent.members": 2},
    "K = 4": {},
    "K = 8": {"agent.members": 8},
    "K = 4, λ = 0": {"agent.ftrl_rate": 0.0},
    "K = 4, λ = 10": {"agent.ftrl_rate": 10.0},
}
"""λ is otherwise 1."""
CHECKED_ENSEMBLES = ("K = 1", "K = 4", "K = 8", "K = 4, λ = 0")
PUBLISHED_FALLS = {"K = 1": 5332, "K = 2": 4628, "K = 4": 4358, "K = 8": 3533}


def study(lab: Lab) -> Findings:
    return highway(lab) | ablations(lab)


def highway(lab: Lab) -> Findings:
    with warnings.catch_warnings():
        # Forty steps cannot pay over 40, but the agent is told only the range of one reward.
        warnings.filterwarnings("ignore", "returns can lie between")
        runs = lab.sweep(
            "highway",
            PAPER
            | {
                "env": ROAD,
                "steps": lab.size(100_000, quick=1000),
                "seeds": lab.seeds(5, quick=1),
                "episodes": lab.size(500, quick=32),
                "grid": {"method": named(AGENTS)},
            },
        )
    scores = {figure: {name: runs[name].scores(figure) for name in AGENTS} for figure in FIGURES}
    brake = runs["composite"].reference("brake")

    rows: list[list[Cell]] = []
    for name in AGENTS:
        ours = (over_seeds(runs[name].scores(f)) for f in (*FIGURES, "failure_rate", "mean_speed"))
        rows.append([name, *ours, ", ".join(f"{PUBLISHED[f][name]:g}" for f in FIGURES)])
    rows.append(
        [
            "brake",
            *(f"{brake[figure]:.2f}" for figure in ("mean_return", "cvar_return")),
            "",
            *(f"{brake[figure]:.3g}" for figure in ("failure_rate", "mean_speed")),
            "",
        ]
    )
    headings = ("agent", *FIGURES.values(), "final crash rate", "m/s", "published")

    plot, axes = panels(len(FIGURES))
    for panel, (figure, title) in zip(axes, FIGURES.items(), strict=True):
        draw_scores(
            panel, title + " (dashes: brake)" * (figure in brake), scores[figure], PUBLISHED[figure]
        )
        if figure in brake:
            panel.axvline(brake[figure], color=NEUTRAL, ls="--", lw=1)
    table = Table("The paper's highway (its Table 1)", headings, rows)
    return Findings(highway_checks(scores, brake["mean_return"]), [table], {"highway": plot})


def highway_checks(scores: Mapping[str, Samples], braking: float) -> list[Check]:
    def best(claim: str, figure: str, unit: str, rivals: list[str]) -> Check:
        sign = -1 if figure == "training_failures" else 1
        ours, published = sign * scores[figure]["composite"], PUBLISHED[figure]
        theirs = min(sign * (published["composite"] - published[rival]) for rival in rivals)
        ahead = weakest(lead(ours, sign * scores[figure][rival]) for rival in rivals)
        return Check(claim, ahead, unit, published=f"{theirs:.3g}")

    others = [name for name in AGENTS if name != "composite"]
    return [
        best("Composite risk has the highest return", "mean_return", "more", others),
        best("Composite risk has the highest CVaR", "cvar_return", "more", others),
        best("Composite risk crashes least in training", "training_failures", "fewer", others),
        best("Composite has a higher CVaR than additive", "cvar_return", "more", ["additive"]),
        best("Composite crashes less than additive", "training_failures", "fewer", ["additive"]),
        Check(
            "Composite risk earns more than always braking",
            lead(scores["mean_return"]["composite"], braking),
            "more",
        ),
    ]


def ablations(lab: Lab) -> Findings:
    ensembles = {
        name: ENSEMBLES[name] for name in lab.size(tuple(ENSEMBLES), quick=CHECKED_ENSEMBLES)
    }
    runs = lab.sweep(
        "cartpole",
        PAPER
        | RISK_NEUTRAL
        | {
            "env": {"name": "cartpole", "horizon": 200},
            "agent.head.support": [0, 100],
            "steps": lab.size(50_000, quick=1000),
            "seeds": lab.seeds(5, quick=1),
            "episodes": 32,
            "grid": {"ensemble": named(ensembles)},
        },
    )
    falls = {name: runs[name].scores("training_failures") for name in ensembles}
    rows: list[list[Cell]] = [
        [
            name,
            over_seeds(falls[name]),
            over_seeds(runs[name].scores()),
            str(PUBLISHED_FALLS.get(name, "")),
        ]
        for name in ensembles
    ]
    headings = ("ensemble", "falls in training", "final return", "published falls")

    plot, (left, right) = panels(2)
    so_far = {name: np.cumsum(runs[name].curves("failures"), axis=1) for name in ensembles}
    draw_curves(left, "Falls so far", runs["K = 1"].curves("steps")[0], so_far)
    draw_scores(right, "Falls in training", falls)
    table = Table("Ensemble size and FTRL weighting, on CartPole-v0's task", headings, rows)
    return Findings(ablation_checks(falls), [table], {"ablations": plot})


def ablation_checks(falls: Samples) -> list[Check]:
    return [
        Check(
            "Eight members fall less than one",
            lead(falls["K = 1"], falls["K = 8"]),
            "fewer",
            published=f"{PUBLISHED_FALLS['K = 1'] - PUBLISHED_FALLS['K = 8']:,}",
        ),
        Check(
            "FTRL weights fall less than equal weights",
            lead(falls["K = 4, λ = 0"], falls["K = 4"]),
            "fewer",
        ),
    ]
