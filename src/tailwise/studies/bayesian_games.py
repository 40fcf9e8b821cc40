"""Risk-sensitive Bayesian games (thesis §4; Eriksson et al. 2022): the solvers on random games."""

import itertools
from collections.abc import Mapping

import numpy as np

from tailwise.games import Solution, solve_games
from tailwise.risk import CVaR
from tailwise.risk.intervals import over_seeds
from tailwise.studies.drawing import Samples, draw_scores, panels
from tailwise.studies.evidence import Check, lead, weakest
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.instances import random_game
from tailwise.studies.lab import Lab

TAIL = CVaR(0.25)
RISKS = ("mean", str(TAIL))
RIVALS = ("best-response", "fictitious-play")
METHODS = (*RIVALS, "dual-ascent", "path-following")
"""The last is ours."""
FIGURES = ("mean", "CVaR 0.25", "exploitability")


def study(lab: Lab) -> Findings:
    return games_of(lab, "common-payoff") | games_of(lab, "general-sum")


def games_of(lab: Lab, kind: str) -> Findings:
    games = [
        random_game(seed, (2, 2), (2, 2), lab.size(3, quick=None), common=kind == "common-payoff")
        for seed in lab.seeds(20, quick=3)
    ]
    scores: dict[str, dict[str, np.ndarray]] = {figure: {} for figure in FIGURES}
    rows: list[list[Cell]] = []
    for method, risk in itertools.product(METHODS, RISKS):
        name, found = f"{method}, {risk}", solve_games(games, risk, method=method)
        for figure, values in zip(FIGURES, np.transpose(list(map(figures, found))), strict=True):
            scores[figure][name] = values
        solved = sum(one.status == "converged" for one in found)
        lotteries = sum(one.lottery is not None for one in found)
        count = f"{solved}" + f", and {lotteries} by lottery" * bool(lotteries)
        rows.append([name, *(over_seeds(scores[figure][name]) for figure in FIGURES), count])

    plot, axes = panels(len(FIGURES))
    for panel, figure in zip(axes, FIGURES, strict=True):
        draw_scores(panel, f"{kind}: {figure}", scores[figure])
    table = Table(f"{len(games)} {kind} games", ("method", *FIGURES, "equilibria"), rows)
    return Findings(checks(kind, scores), [table], {kind: plot})


def figures(found: Solution) -> tuple[float, float, float]:
    """Utilities are averaged over the players."""
    tails = TAIL(found.utilities.reshape(found.game.players, -1), found.game.prior.ravel())
    return found.means.mean(), tails.mean(), found.exploitability


def checks(kind: str, scores: Mapping[str, Samples]) -> list[Check]:
    tails = scores["CVaR 0.25"]

    def best_at(figure: str, risk: str) -> Check:
        ours, *theirs = (scores[figure][f"{name}, {risk}"] for name in ("dual-ascent", *RIVALS))
        claim = f"{kind}: dual ascent is the best of the paper's methods under {risk}"
        return Check(claim, weakest(lead(ours, rival) for rival in theirs), "more")

    gains = (
        lead(tails[f"{method}, {TAIL}"], tails[f"{method}, mean"])
        for method in (*RIVALS, "dual-ascent")
    )
    return [
        *map(best_at, FIGURES, RISKS),
        Check(f"{kind}: aversion raises CVaR under all three methods", weakest(gains), "more"),
    ]
