"""How a network's outputs stand for a return distribution, and how they are trained.

Atoms are the first axis and the batch is the last, so every operation is vectorised over the batch.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field, model_validator

from tailwise.agents.deep.bounds import Bounds
from tailwise.compiled import ascending, largest, total
from tailwise.settings import SettingError, Settings, by_kind

Atoms = Float[Array, "atom ..."]
TINY = 1e-12


class Distribution(NamedTuple):
    """Returns, with their probabilities. The two broadcast together."""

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
    support: tuple[float, float] | None = None
    """The first and last atom. By default they enclose every return that the task has shown."""

    def __init__(self, atoms: int = 51, **settings: Any) -> None:
        super().__init__(atoms=atoms, **settings)  # type: ignore[call-arg]

    @model_validator(mode="after")
    def _support_is_ordered(self) -> Self:
        if self.support and self.support[0] >= self.support[1]:
            raise SettingError("support", f"the low end must come first, got {self.support}.")
        return self

    def distribution(self, outputs: Atoms, bounds: Bounds, *, ordered: bool = True) -> Distribution:
        odds = jax.lax.optimization_barrier(jnp.exp(outputs - largest(outputs)))
        masses = odds * (1 / total(odds))
        values = bounds.low + bounds.width * np.linspace(0, 1, self.atoms)
        return Distribution(_column(values, odds), masses)

    def target(self, returns: Distribution, bounds: Bounds) -> Atoms:
        """Share each return's mass between the two atoms around it."""
        places = jnp.clip((returns.values - bounds.low) / bounds.width, 0, 1) * (self.atoms - 1)
        places, masses = jax.lax.optimization_barrier((places, returns.masses))
        distances = jnp.abs(places[:, None] - _column(np.arange(self.atoms), masses))
        return total(masses[:, None] * jnp.maximum(1 - distances, 0))

    def loss(self, outputs: Atoms, target: Atoms, bounds: Bounds) -> Array:
        """Cross-entropy."""
        logits = outputs - largest(jax.lax.stop_gradient(outputs))
        return jnp.log(total(jnp.exp(logits))) * total(target) - total(target * logits)

    def divergences(self, members: Distribution, bounds: Bounds) -> Float[Array, "member ..."]:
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

    def distribution(self, outputs: Atoms, bounds: Bounds, *, ordered: bool = True) -> Distribution:
        """Learned quantiles can cross, and putting them in order brings them nearer the truth."""
        masses = _column(np.full(self.atoms, 1 / self.atoms), outputs)
        values = bounds.returns(outputs)
        return Distribution(ascending(values) if ordered else values, masses)

    def target(self, returns: Distribution, bounds: Bounds) -> Atoms:
        return returns.values

    def loss(self, outputs: Atoms, target: Atoms, bounds: Bounds) -> Array:
        """The pinball loss. Huber smoothing would pull the quantiles towards the mean."""
        target = bounds.outputs(target)
        levels = _column((np.arange(self.atoms) + 0.5) / self.atoms, outputs)
        below = target[:, None] < outputs
        slope = jax.lax.optimization_barrier(total(below - levels))
        offset = total(jax.lax.stop_gradient(below - levels) * target[:, None])
        return total(slope * outputs - offset) / self.atoms**2

    def divergences(self, members: Distribution, bounds: Bounds) -> Float[Array, "member ..."]:
        """The same KL, between normals of equal mean and variance: it is infinite between atoms."""
        values = jax.lax.optimization_barrier(bounds.outputs(members.values))
        means = total(values) / self.atoms
        variances = total((values - means) ** 2) / self.atoms + TINY
        offsets = (means - total(means) / len(means)) ** 2
        pooled = total(variances + offsets) / len(means)
        return (jnp.log(variances / pooled) + (pooled + offsets) / variances - 1) / 2


class Expectation(Settings):
    """The mean return alone, as in DQN. It knows nothing of aleatory risk."""

    kind: Literal["expectation"] = "expectation"

    @property
    def atoms(self) -> int:
        return 1

    def distribution(self, outputs: Atoms, bounds: Bounds, *, ordered: bool = True) -> Distribution:
        return Distribution(bounds.returns(outputs), _column(np.ones(1), outputs))

    def target(self, returns: Distribution, bounds: Bounds) -> Atoms:
        return returns.values

    def loss(self, outputs: Atoms, target: Atoms, bounds: Bounds) -> Array:
        """The squared error. Huber's loss would overlook rare, large outcomes."""
        return (outputs[0] - bounds.outputs(target[0])) ** 2 / 2

    def divergences(self, members: Distribution, bounds: Bounds) -> Float[Array, "member ..."]:
        """There are no distributions to compare, so all members count equally."""
        return jnp.zeros_like(members.values[0])


def _column(values: Any, like: Atoms) -> Any:
    """Constants along the atom axis. Those in NumPy stay there, so they fold at compile time."""
    return values.astype(np.float32).reshape(-1, *[1] * (like.ndim - 1))


Head = Annotated[
    Categorical | Quantiles | Expectation, by_kind(Categorical, Quantiles, Expectation)
]
