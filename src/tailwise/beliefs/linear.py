"""Bayesian multivariate linear regression, with a matrix-normal inverse-Wishart belief."""

from typing import NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.risk.arrays import Array, namespace


class LinearModels(NamedTuple):
    """Models of `outputs = features @ coefficients + noise`, along the first axis."""

    coefficients: np.ndarray
    covariance: np.ndarray
    """That of the noise."""


class LinearBelief(NamedTuple):
    """The noise's covariance is inverse-Wishart(`scale`, `degrees`). Given it, the coefficients are
    normal around `mean`, with `precision` among their rows."""

    mean: Array
    """(feature, output)"""
    precision: Array
    scale: Array
    degrees: Array

    @classmethod
    def prior(
        cls, features: int, outputs: int, precision: float = 0.01, noise: float = 1.0
    ) -> "LinearBelief":
        """Coefficients around 0, and noise whose expected variance is `noise`."""
        if not (0 < precision < np.inf and 0 < noise < np.inf):
            raise InputError(f"precision and noise must be above 0, got {precision} and {noise}.")
        mean, degrees = np.zeros((features, outputs)), np.asarray(outputs + 2.0)
        return cls(mean, precision * np.eye(features), noise * np.eye(outputs), degrees)

    def updated(self, count: Array, xx: Array, xy: Array, yy: Array) -> "LinearBelief":
        """After `count` rows of features X and outputs Y, given as XᵀX, XᵀY and YᵀY."""
        precision, pull = self.precision + xx, self.precision @ self.mean
        mean = namespace(precision, xy).linalg.solve(precision, pull + xy)
        scale = self.scale + yy + self.mean.T @ pull - mean.T @ (pull + xy)
        return LinearBelief(mean, precision, (scale + scale.T) / 2, self.degrees + count)

    def sample(self, random: np.random.Generator, draws: int) -> LinearModels:
        from scipy.stats import invwishart

        mean, precision, scale, degrees = (np.asarray(part, float) for part in self)
        shape = draws, *scale.shape
        covariance = invwishart.rvs(float(degrees), scale, draws, random).reshape(shape)
        noise = random.standard_normal((draws, *mean.shape)) @ np.linalg.cholesky(covariance).mT
        spread = np.linalg.solve(np.linalg.cholesky(precision).T, noise)
        return LinearModels(mean + spread, covariance)
