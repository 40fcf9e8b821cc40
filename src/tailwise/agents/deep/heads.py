"""How a network's outputs stand for a return distribution, and how they are trained.

Atoms are the first axis and the batch is the last, so every operation is vectorised over the batch.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import BeforeValidator, Field, model_validator

from tailwise.compiled import ascending, largest, total
from tailwise.errors import InputError, suggestion
from tailwise.settings import SettingError, Settings

Atoms = Float[Array, "atom ..."]
Bounds = tuple[float, float]
"""The lowest and highest return that the task allows."""
TINY = 1e-12


class Distribution(NamedTuple):
    """Returns from worst to best, with their probabilities. The two broadcast together."""

    values: Atoms
    masses: Atoms

    def backed_up(self, reward: Array, discount: Array) -> "Distribution":
        """One Bellman backup; `discount` is 0 after a terminal step.

        >>> Distribution(jnp.array([0.0, 4.0]), jnp.full(2, 0.5)).backed_up(1, 0.5).values.tolist()
        [1.0, 3.0]
        """
        return Distribution(reward + discount * self.values, self.masses)


AtomCount = Annotated[int, Field(ge=2, le=256)]


class Categorical(Settings):
    """Probabilities of fixed, evenly spaced returns (C51; thesis eq. 2.7).

    Its loss notices an outcome however rare it is, which suits tasks that rarely fail.
    """

    atoms: AtomCount
    kind: Literal["categorical"] = "categorical"
    support: Bounds | None = None
    """The first and last atom. By default they enclose every return that the task allows."""

    def __init__(self, atoms: int = 51, **settings: Any) -> None:
        super().__init__(atoms=atoms, **settings)  # type: ignore[call-arg]

    @model_validator(mode="after")
    def _support_is_ordered(self) -> Self:
        if self.support and self.support[0] >= self.support[1]:
            raise SettingError("support", f"the low end must come first, got {self.support}.")
        return self

    def distribution(self, outputs: Atoms, bounds: Bounds) -> Distribution:
        odds = jax.lax.optimization_barrier(jnp.exp(outputs - largest(outputs)))
        masses = odds * (1 / total(odds))
        return Distribution(_column(np.linspace(*self.support or bounds, self.atoms), odds), masses)

    def target(self, returns: Distribution, bounds: Bounds) -> Atoms:
        """Share each return's mass between the two atoms around it."""
        low, high = self.support or bounds
        places = jnp.clip((returns.values - low) / (high - low), 0, 1) * (self.atoms - 1)
        places, masses = jax.lax.optimization_barrier((places, returns.masses))
        distances = jnp.abs(places[:, None] - _column(np.arange(self.atoms), masses))
        return total(masses[:, None] * jnp.maximum(1 - distances, 0))

    def loss(self, outputs: Atoms, target: Atoms, bounds: Bounds) -> Array:
        """Cross-entropy."""
        logits = outputs - largest(jax.lax.stop_gradient(outputs))
        return jnp.log(total(jnp.exp(logits))) * total(target) - total(target * logits)

    def divergences(self, members: Distribution) -> Float[Array, "member ..."]:
        """KL(mean of the members ‖ each member). Members are the second axis."""
        masses = jax.lax.optimization_barrier(members.masses)
        pooled = total(masses, 1)[:, None] / masses.shape[1]
        return total(pooled * jnp.log((pooled + TINY) / (masses + TINY)))


class Quantiles(Settings):
    """Learned returns at evenly spaced probabilities (QR-DQN).

    It cannot see an outcome that is rarer than `1 / (2 * atoms)`.
    """

    atoms: AtomCount
    kind: Literal["quantile"] = "quantile"

    def __init__(self, atoms: int = 32, **settings: Any) -> None:
        super().__init__(atoms=atoms, **settings)  # type: ignore[call-arg]

    def distribution(self, outputs: Atoms, bounds: Bounds) -> Distribution:
        masses = _column(np.full(self.atoms, 1 / self.atoms), outputs)
        # Learned quantiles can cross, and sorting them only brings them nearer the truth.
        return Distribution(ascending(self._returns(outputs, bounds)), masses)

    def target(self, returns: Distribution, bounds: Bounds) -> Atoms:
        return returns.values

    def loss(self, outputs: Atoms, target: Atoms, bounds: Bounds) -> Array:
        """The pinball loss. Huber smoothing would pull the quantiles towards the mean."""
        quantiles = self._returns(outputs, bounds)
        levels = _column((np.arange(self.atoms) + 0.5) / self.atoms, outputs)
        below = target[:, None] < quantiles
        slope = jax.lax.optimization_barrier(total(below - levels))
        offset = total(jax.lax.stop_gradient(below - levels) * target[:, None])
        return total(slope * quantiles - offset) / self.atoms**2

    def divergences(self, members: Distribution) -> Float[Array, "member ..."]:
        """The same KL, between normals of equal mean and variance: it is infinite between atoms."""
        count = members.values.shape[1]
        means = total(members.values) / self.atoms
        variances = total((members.values - means) ** 2) / self.atoms + TINY
        offsets = (means - total(means) / count) ** 2
        pooled = total(variances + offsets) / count
        return (jnp.log(variances / pooled) + (pooled + offsets) / variances - 1) / 2

    def _returns(self, outputs: Atoms, bounds: Bounds) -> Atoms:
        """Outputs near ±4 reach the task's bounds, so that they are of the size of logits."""
        low, high = bounds
        return (low + high) / 2 + outputs * ((high - low) / 8)


def _column(values: np.ndarray, like: Atoms) -> Any:
    """Constants along the atom axis. They stay in NumPy, so they fold at compile time."""
    return values.astype(np.float32).reshape(-1, *[1] * (like.ndim - 1))


HEADS: dict[str, type[Categorical | Quantiles]] = {
    "categorical": Categorical,
    "quantile": Quantiles,
}


def _read_head(head: Any) -> Any:
    """A head may be given by its kind alone, or as a dictionary that names its kind."""
    settings = {"kind": head} if isinstance(head, str) else head
    if not isinstance(settings, dict):
        return head
    kind = str(settings.get("kind", "categorical"))
    if kind not in HEADS:
        raise InputError(f"there is no head {kind!r}. {suggestion(kind, HEADS)}")
    return HEADS[kind](**settings)


Head = Annotated[Categorical | Quantiles, BeforeValidator(_read_head)]
