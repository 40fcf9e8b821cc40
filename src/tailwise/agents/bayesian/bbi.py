"""Bayesian backward induction (thesis §3.1; Jorge et al. 2020)."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from tailwise.agents.bayesian.replanning import Plan, Posterior, Tables
from tailwise.agents.bayesian.sampling import MOST_DRAWN, SamplingAgent, appraised
from tailwise.agents.protocol import Task
from tailwise.planning import MDP
from tailwise.planning.dynamic import best_actions
from tailwise.planning.limits import check_size
from tailwise.risk import Mean, RiskMeasure
from tailwise.settings import Positive

VIEW_DRAWS = 10
"""Value vectors behind a model's own view of a stage."""
VANISHING = 1e-100
"""A kernel below this in every model has degenerated."""


class Backups(NamedTuple):
    """The first stage's belief about each action's value."""

    values: np.ndarray
    """(model × draw, state, action)"""
    masses: np.ndarray
    """(model × draw, 1, 1)"""


def induce(
    models: MDP,
    discount: float,
    horizon: int,
    random: np.random.Generator,
    *,
    draws: int,
    bandwidth: float | None,
    risk: RiskMeasure,
) -> Backups:
    """Go back from the horizon with a Gaussian over value vectors.

    Each of its `draws` is backed up through each model, and weighs the more, the nearer it is to
    that model's own view of the values. With no `bandwidth` all weigh alike: the mean field.
    """
    vectors, live = np.zeros((draws, models.states)), ~models.terminal
    weights = np.repeat(models.masses[:, None] / draws, draws, axis=1)
    neutral = risk == Mean()
    for _ in range(horizon - 1):
        if neutral:  # backups are linear, so each model needs only its weighted mean of the draws
            shares = weights.sum(axis=1)
            means = weights @ vectors / np.maximum(shares, VANISHING)[:, None]
            scores = np.einsum("j,jsa->sa", shares, models.backup(means, discount))
        else:
            scores = risk.score(*_backups(models, vectors, weights, discount))
        chain = models.following(best_actions(models, scores))
        results = _backups(chain, vectors, weights, discount).values[..., 0]
        vectors = _gaussian_draws(results, weights.ravel(), draws, random)
        if bandwidth is not None:
            views = results.reshape(*weights.shape, -1)[:, :VIEW_DRAWS].mean(axis=1)
            weights = likelihood_weights(vectors[:, live], views[:, live], bandwidth)
            weights *= models.masses[:, None] / (draws * models.masses @ weights)
    return _backups(models, vectors, weights, discount)


def likelihood_weights(vectors: np.ndarray, views: np.ndarray, bandwidth: float) -> np.ndarray:
    """For each vector, how well each model's view accounts for it, as (model, vector).

    >>> likelihood_weights(np.array([[0.0]]), np.array([[0.0], [1.0]]), 1.0).round(3).tolist()
    [[0.622], [0.378]]
    """
    exponents = -0.5 * ((vectors - views[:, None]) / bandwidth) ** 2
    while True:
        kernels = np.exp(exponents).sum(axis=-1)
        if not kernels.max(axis=0).min() < VANISHING:
            return kernels / kernels.sum(axis=0)
        exponents = np.nan_to_num(exponents) / 4  # double the bandwidth


def _backups(models: MDP, vectors: np.ndarray, weights: np.ndarray, discount: float) -> Backups:
    if models.dense:
        rows = models.transitions.reshape(models.models, -1, models.states)
        ahead = (discount * vectors) @ rows.mT
    else:
        flat = models.transitions @ np.tile(discount * vectors.T, (models.models, 1))
        ahead = flat.reshape(models.models, -1, len(vectors)).mT
    values = ahead + models.rewards.reshape(models.models, 1, -1)
    return Backups(values.reshape(-1, *models.allowed.shape), weights.reshape(-1, 1, 1))


def _gaussian_draws(
    points: np.ndarray, masses: np.ndarray, draws: int, random: np.random.Generator
) -> np.ndarray:
    """From the Gaussian with the points' mean and covariance, which may be singular."""
    mean = masses @ points
    factor = np.sqrt(masses)[:, None] * (points - mean)
    if len(factor) > 4 * len(mean):  # a square factor then takes far fewer random numbers
        factor = np.linalg.qr(factor, mode="r")
    return mean + random.standard_normal((draws, len(factor))) @ factor


class BBI(SamplingAgent):
    """Acts by `epistemic_risk` of each action's value, under a belief about value functions."""

    horizon: Annotated[int, Field(ge=1, le=10_000)] = 100
    """Stages of the induction in a tabular task."""
    draws: Annotated[int, Field(ge=1, le=1000)] = 20
    """Value vectors at each stage."""
    bandwidth: Positive = 0.01
    """The kernel's, as a share of the range of values."""
    mean_field: bool = False
    """Whether to weigh every value vector alike in every model."""

    def check(self, task: Task) -> None:
        super().check(task)
        candidates = self.candidates(task)
        models = len(candidates.weights) if candidates else self.samples
        size = models * self.draws * self.planned_states(task) * task.actions.size
        check_size("models × draws × states × actions", size, MOST_DRAWN, "Lower draws or samples.")

    def plan(self, posterior: Posterior, model: Plan, random: np.random.Generator) -> Tables:
        value_range = posterior.reward_span / (1 - self.discount)
        values, masses = induce(
            self.drawn(posterior, random),
            self.discount,
            posterior.horizon or self.horizon,
            random,
            draws=self.draws,
            bandwidth=None if self.mean_field else self.bandwidth * value_range,
            risk=self.epistemic_risk,
        )
        told = appraised(self.epistemic_risk, values, masses)
        return told | {"preference": told["epistemic_risk"]}
