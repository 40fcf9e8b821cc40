"""Linear dynamics with quadratic costs, and their best policies by the Riccati equation."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import linalg

from tailwise.errors import InputError
from tailwise.planning.limits import check_discount


@dataclasses.dataclass(frozen=True, eq=False)
class LinearSystem:
    """With z = (1, state, action), the state changes by `z @ coefficients` plus normal noise, and
    a step pays `-z @ cost @ z`. A policy is a matrix: its action is `(1, state) @ policy`."""

    coefficients: np.ndarray
    noise: np.ndarray
    """The covariance of a step's noise."""
    cost: np.ndarray | None = None
    """`None` if the rewards are not known."""

    @classmethod
    def of(
        cls,
        a: Any,
        b: Any,
        state_cost: Any,
        action_cost: Any,
        *,
        drift: Any = 0.0,
        noise: Any = 0.0,
        reward: float = 0.0,
    ) -> Self:
        """s' - s = a s + b u + drift, and a step pays reward - sᵀ state_cost s - uᵀ action_cost u.

        `noise` is the standard deviation of each entry of the state, or one for them all.
        """
        try:
            a, b, state_cost, action_cost = (
                np.atleast_2d(np.asarray(part, float)) for part in (a, b, state_cost, action_cost)
            )
            coefficients = np.vstack([np.broadcast_to(drift, len(a)), a.T, b.T])
            variances = np.broadcast_to(noise, len(a)).astype(float) ** 2
        except (TypeError, ValueError) as error:
            raise InputError(f"a, b, drift and noise need a row for each state: {error}") from None
        if state_cost.shape != a.shape:
            raise InputError(f"state_cost must have the shape {a.shape}, got {state_cost.shape}.")
        return cls(
            coefficients, np.diag(variances), linalg.block_diag(-reward, state_cost, action_cost)
        )

    def __post_init__(self) -> None:
        size, states = np.shape(self.coefficients)
        cost = np.eye(size) if self.cost is None else self.cost
        if size <= states or self.noise.shape != (states, states) or cost.shape != (size, size):
            raise InputError(
                f"coefficients of shape {(size, states)} do not fit noise of shape "
                f"{self.noise.shape} and a cost of shape {cost.shape}."
            )
        if not all(np.isfinite(part).all() for part in (self.coefficients, self.noise, cost)):
            raise InputError("a linear system's numbers must all be finite.")

    @property
    def states(self) -> int:
        return len(self.noise)

    @property
    def actions(self) -> int:
        return len(self.coefficients) - 1 - self.states

    def discounted(self, discount: float) -> tuple[np.ndarray, np.ndarray]:
        """The same problem without a discount: the map from z to the next (1, state), and the
        symmetric cost."""
        check_discount(discount)
        if discount == 1:
            raise InputError("a linear system never ends, so it needs a discount below 1.")
        if self.cost is None:
            raise InputError("this linear system has no cost, so no policy is better than another.")
        onward = np.eye(1 + self.states, len(self.coefficients))
        onward[1:] += self.coefficients.T
        return np.sqrt(discount) * onward, (self.cost + self.cost.T) / 2


def best_linear_policy(system: LinearSystem, discount: float) -> np.ndarray:
    """The policy with the highest discounted return, if actions have no limits.

    >>> integrator = LinearSystem.of(0, 1, 1, 1, drift=2)
    >>> best_linear_policy(integrator, 0.999999).round(3).tolist()
    [[-2.0], [-0.618]]
    """
    onward, cost = system.discounted(discount)
    n = len(onward)
    a, b, cross, effort = onward[:, :n], onward[:, n:], cost[:n, n:], cost[n:, n:]
    curvatures = np.linalg.eigvalsh(cost[1:, 1:])
    if not system.actions or curvatures[0] < -1e-9 * abs(curvatures[-1]) or not cost[1:].any():
        raise InputError(
            "no policy is best: there must be an action, and rewards must fall off from a peak."
        )
    try:
        to_go = linalg.solve_discrete_are(a, b, cost[:n, :n], effort, s=cross)
        policy = -np.linalg.solve(effort + b.T @ to_go @ b, cross.T + b.T @ to_go @ a).T
        if _radius(a + b @ policy.T) < 1:
            return policy
    except (np.linalg.LinAlgError, ValueError):
        pass
    raise InputError(
        f"this model cannot be stabilised: left alone, its state grows by a factor of "
        f"{_radius(np.eye(n - 1) + system.coefficients[1:n]):.4g} a step, and no action can hold "
        "it at a finite cost. Check that the actions reach every part of the state that grows."
    )


def linear_value(system: LinearSystem, policy: Any, discount: float, start: Any) -> float:
    """A policy's expected discounted return, which is -inf if it lets the state run away.

    `start` is a state, or the matrix of second moments of (1, state).

    >>> round(linear_value(LinearSystem.of(0, 1, 1, 0), [[0], [-0.5]], 0.8, [2]), 6)
    -5.0
    """
    onward, cost = system.discounted(discount)
    chosen = np.vstack([np.eye(len(onward)), np.transpose(policy)])
    if _radius(onward @ chosen) >= 1:
        return -np.inf
    to_go = linalg.solve_discrete_lyapunov((onward @ chosen).T, chosen.T @ cost @ chosen)
    moments = start if np.ndim(start) == 2 else np.outer(*[np.append(1, start)] * 2)
    from_noise = discount / (1 - discount) * np.sum(to_go[1:, 1:] * system.noise)
    return -float(np.sum(to_go * moments) + from_noise)


def _radius(matrix: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())
