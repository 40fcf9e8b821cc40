"""Linear dynamics with quadratic costs, and their best policies by the Riccati equation."""

import dataclasses
from typing import Any, Self

import numpy as np

from tailwise.errors import InputError
from tailwise.planning.limits import check_discount

DOUBLINGS = 12
"""`long_horizon_policy` looks 2 to this power steps ahead."""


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
        from scipy.linalg import block_diag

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
        return cls(coefficients, np.diag(variances), block_diag(-reward, state_cost, action_cost))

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
    from scipy.linalg import solve_discrete_are

    onward, cost = system.discounted(discount)
    n = len(onward)
    a, b, cross, effort = onward[:, :n], onward[:, n:], cost[:n, n:], cost[n:, n:]
    curvatures = np.linalg.eigvalsh(cost[1:, 1:])
    if not system.actions or curvatures[0] < -1e-9 * abs(curvatures[-1]) or not cost[1:].any():
        raise InputError(
            "no policy is best: there must be an action, and rewards must fall off from a peak."
        )
    try:
        to_go = solve_discrete_are(a, b, cost[:n, :n], effort, s=cross)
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


def long_horizon_policy(system: LinearSystem, discount: float) -> np.ndarray:
    """The best policy for a model that was drawn or fitted. Every action must cost something.

    Such a model often cannot be stabilised, which the algebraic equation's solver refuses. So this
    doubles a finite horizon (Anderson 1978), for as long as the cost stays moderate.

    >>> long_horizon_policy(LinearSystem.of(0, 1, 1, 1, drift=2), 0.999999).round(3).tolist()
    [[-2.0], [-0.618]]
    """
    onward, cost = system.discounted(discount)
    n = len(onward)
    a, b, cross, effort = onward[:, :n], onward[:, n:], cost[n:, :n], cost[n:, n:]
    myopic = np.linalg.solve(effort, cross)
    drift, reach = a - b @ myopic, b @ np.linalg.solve(effort, b.T)
    to_go = cost[:n, :n] - cross.T @ myopic
    for _ in range(DOUBLINGS):
        if np.abs(drift).max() > 1e4:
            break
        damping = np.linalg.pinv(np.eye(n) + reach @ to_go, rcond=0)
        drift, reach, to_go = (
            drift @ damping @ drift,
            reach + drift @ damping @ reach @ drift.T,
            to_go + drift.T @ to_go @ damping @ drift,
        )
    return -np.linalg.lstsq(effort + b.T @ to_go @ b, cross + b.T @ to_go @ a)[0].T


def convex_cost(terms: np.ndarray, size: int, least_curvature: float = 0.0) -> np.ndarray:
    """The nearest convex cost to the one whose `terms` weigh the products of z's entries, in the
    order of `np.triu_indices(size)`.

    >>> convex_cost(np.array([1.0, 4.0, -3.0]), 2).tolist()
    [[1.0, 2.0], [2.0, 0.0]]
    """
    cost = np.zeros((size, size))
    cost[np.triu_indices(size)] = terms / 2
    cost += cost.T
    curvatures, axes = np.linalg.eigh(cost[1:, 1:])
    cost[1:, 1:] = axes * np.maximum(curvatures, least_curvature) @ axes.T
    return cost


def linear_value(system: LinearSystem, policy: Any, discount: float, start: Any) -> float:
    """A policy's expected discounted return, which is -inf if it lets the state run away.

    `start` is a state, or the matrix of second moments of (1, state).

    >>> round(linear_value(LinearSystem.of(0, 1, 1, 0), [[0], [-0.5]], 0.8, [2]), 6)
    -5.0
    """
    from scipy.linalg import solve_discrete_lyapunov

    onward, cost = system.discounted(discount)
    chosen = np.vstack([np.eye(len(onward)), np.transpose(policy)])
    if _radius(onward @ chosen) >= 1:
        return -np.inf
    to_go = solve_discrete_lyapunov((onward @ chosen).T, chosen.T @ cost @ chosen)
    moments = start if np.ndim(start) == 2 else np.outer(*[np.append(1, start)] * 2)
    from_noise = discount / (1 - discount) * np.sum(to_go[1:, 1:] * system.noise)
    return -float(np.sum(to_go * moments) + from_noise)


def _radius(matrix: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())
