"""Neural policies that see what the history has shown.

They are written once, for JAX to train and for NumPy to run. Episodes are the first axis.
"""

from typing import NamedTuple

import numpy as np

from tailwise.minimax.problem import Problem
from tailwise.risk.arrays import Array

Weights = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]

RULED_OUT = -1e9
"""Stands for the logarithm of 0, which has no gradient."""
CLOCK = 3
"""Features that tell the time."""


class SeesPosterior(NamedTuple):
    """For a finite set. Its memory is the history's log-likelihood in each model.

    Untrained, it prefers the actions of least expected loss, the more firmly the surer it is of the
    model. The network learns how firmly, and when information is worth a loss.
    """

    losses: Array
    """(step, state, action, model), in units of a typical loss."""
    barrier: Array

    @classmethod
    def of(cls, problem: Problem) -> "SeesPosterior":
        losses = np.moveaxis(problem.losses, 1, -1) / typical_loss(problem)
        barrier = problem.mdp.barrier.clip(RULED_OUT)
        return cls(losses.clip(0, 1e12).astype(np.float32, "C"), barrier.astype(np.float32))

    def shapes(self, width: int) -> Shapes:
        _, states, actions, models = self.losses.shape
        return _shapes(states, actions + models + 1, width, actions + 1) | {"prior": (models,)}

    def logits(self, weights: Weights, step: Array, state: Array, evidence: Array) -> Array:
        xp = evidence.__array_namespace__()
        logs = evidence + weights["prior"]
        root = xp.exp((logs - logs.max(axis=1, keepdims=True)) / 2)
        root = root / xp.sqrt((root**2).sum(axis=1, keepdims=True))
        doubt = xp.abs(1 - (root**4).sum(axis=1, keepdims=True))
        expected = (self.losses[step, state] * root[:, None] ** 2).sum(axis=-1)
        expected = expected + 0.3 * doubt + 1e-4
        excess = xp.log(expected / expected.max(axis=1, keepdims=True))
        seen = [xp.tanh(excess), root, doubt]
        output = _outputs(weights, seen, step, len(self.losses), state)
        return output[:, 1:] - 4 * xp.exp(2 * xp.tanh(output[:, :1])) * excess + self.barrier[state]


class SeesCounts(NamedTuple):
    """For unknown transitions. Its memory counts them, as (state, action, next state)."""

    states: int
    actions: int
    horizon: int

    def shapes(self, width: int) -> Shapes:
        return _shapes(self.states, self.actions * (self.states + 1) ** 2, width, self.actions)

    def logits(self, weights: Weights, step: Array, state: Array, counts: Array) -> Array:
        xp, episodes = counts.__array_namespace__(), len(counts)
        tries = counts.sum(axis=-1, keepdims=True)
        shares = (counts - tries / self.states) / (tries + 0.5)
        table = xp.concat([shares, (tries + 1) ** -0.5], axis=-1)
        # The present state's rows come again in a fixed place, so that all states share a lesson.
        here = 3 * table[xp.arange(episodes), state]
        seen = [here.reshape(episodes, -1), table.reshape(episodes, -1)]
        return _outputs(weights, seen, step, self.horizon, state)


def first_weights(shapes: Shapes, random: np.random.Generator) -> Weights:
    """He-normal hidden layers, and outputs near 0."""
    spread = {name: (2 / shapes[name][0]) ** 0.5 for name in ("first", "second")}
    spread |= {"first_bias": 0.3, "output": 0.002}
    return {
        name: random.normal(0, spread.get(name, 0), shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def typical_loss(problem: Problem) -> float:
    """The median of the losses that are more than rounding."""
    losses = problem.losses[:: 1 + problem.horizon // 16]
    real = losses[losses > 1e-12 * np.abs(problem.optimal).max()]
    return float(np.median(real)) if real.size else 1.0


def _outputs(weights: Weights, seen: list[Array], step: Array, horizon: int, state: Array) -> Array:
    """Two hidden layers. The first has a bias for each state, in place of a one-hot input."""
    xp = seen[0].__array_namespace__()
    clock = xp.asarray([step / horizon, (1 + step) ** -0.5, (horizon - step) ** -0.5])
    inputs = xp.concat([*seen, xp.broadcast_to(clock, (len(state), CLOCK))], axis=1)
    hidden = xp.maximum(inputs @ weights["first"] + weights["first_bias"][state], 0)
    hidden = xp.maximum(hidden @ weights["second"] + weights["second_bias"], 0)
    return hidden @ weights["output"] + weights["output_bias"]


def _shapes(states: int, inputs: int, width: int, outputs: int) -> Shapes:
    return {
        "first": (inputs + CLOCK, width),
        "first_bias": (states, width),
        "second": (width, width),
        "second_bias": (width,),
        "output": (width, outputs),
        "output_bias": (outputs,),
    }
