"""The worst Beta prior for Bernoulli bandits, against an agent who knows it and plays Gittins."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from tailwise.errors import InputError, check_whole
from tailwise.planning.gittins import gittins_table
from tailwise.planning.limits import check_discount, steps_that_matter
from tailwise.risk.measure import checked_floats

LARGEST_DISCOUNT = 0.95
EVEN_RATES, EXACT_PULLS = 256, 20
"""The integral over rates is cut evenly, and at each index met within this many pulls."""


class WorstBeta(NamedTuple):
    """Every arm's prior is Beta(`successes`, `failures`)."""

    successes: float
    failures: float
    regret: float


def bandit_regret(priors: Any, discount: float) -> float:
    """The least Bayesian regret over arms with Beta priors, given as (successes, failures) each.

    By Whittle's formula, Gittins play earns `1 - ∫ Π E[discount ** pulls]` a step, where an arm's
    `pulls` last until its index falls below a rate, and the integral is over rates from 0 to 1.

    >>> round(bandit_regret([(1, 1), (1, 1)], discount=0), 4)  # 2/3 - 1/2
    0.1667
    """
    priors = checked_floats("priors", priors)
    if priors.ndim != 2 or priors.shape[1] != 2 or not len(priors):
        raise InputError(
            "priors must hold (successes, failures) for each arm, as [(1, 1), (2, 4)]."
        )
    check_discount(discount, LARGEST_DISCOUNT)
    distinct, counts = np.unique(priors, axis=0, return_counts=True)
    pulls = steps_that_matter(discount, None, 1e-2)
    tables = [gittins_table(wins, losses, discount, pulls) for wins, losses in distinct]
    early = [table[:EXACT_PULLS, :EXACT_PULLS].ravel() for table in tables]
    cuts = np.unique(np.concatenate([np.linspace(0, 1, EVEN_RATES + 1), *early]))
    cuts = cuts[np.isfinite(cuts)]
    rates = (cuts[1:] + cuts[:-1]) / 2
    left, below = np.ones((2, len(rates)))
    for (wins, losses), count, table in zip(distinct, counts, tables, strict=True):
        left *= _discount_on_leaving(wins, losses, table, discount, rates) ** count
        below *= special.betainc(wins, losses, rates) ** count
    # The best arm pays 1 - ∫ below a step.
    return float(np.diff(cuts) @ (left - below) / (1 - discount))


def worst_beta_prior(arms: int = 2, discount: float = 0.9) -> WorstBeta:
    """The Beta prior, shared by the arms, whose least Bayesian regret is greatest.

    It is a local search from the uniform prior.
    """
    check_whole("arms", arms, 2, 1000)
    found = optimize.minimize(
        lambda logs: -bandit_regret([np.exp(logs)] * int(arms), discount),
        np.zeros(2),
        method="COBYQA",
        bounds=[(-5, 5)] * 2,
        options={"initial_tr_radius": 0.5, "final_tr_radius": 0.01},
    )
    successes, failures = np.exp(found.x).tolist()
    return WorstBeta(successes, failures, -float(found.fun))


def _discount_on_leaving(
    successes: float, failures: float, table: np.ndarray, discount: float, rates: np.ndarray
) -> np.ndarray:
    """E[discount ** pulls] for each rate. An arm that outlasts the table is never left."""
    ahead = np.zeros((len(table) + 1, len(rates)))
    for pulls in reversed(range(len(table))):
        wins = np.arange(pulls + 1)[:, None]
        chance = (successes + wins) / (successes + failures + pulls)
        staying = discount * (chance * ahead[1:] + (1 - chance) * ahead[:-1])
        ahead = np.where(table[wins, pulls - wins] < rates, 1, staying)
    return ahead[0]
