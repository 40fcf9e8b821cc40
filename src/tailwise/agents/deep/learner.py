"""What all deep agents share: a network, the scaling of what goes in and out, and Adam."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from pydantic import Field, field_validator

from tailwise.agents.deep.bounds import Bounds, Spread, Streaks
from tailwise.agents.deep.inputs import Scaling, first_scaling, merged, no_scaling, scaling_of
from tailwise.agents.deep.networks import Network
from tailwise.agents.protocol import Agent, Batch, Memory, Model, Task, Transitions
from tailwise.errors import InputError
from tailwise.risk import Mean, Risk
from tailwise.settings import Discount, NonNegative, Positive, SettingError, Share

WARM_UP_UPDATES = 100
MOST_UPDATES, MOST_LABELS = 4096, 65_536
Updates = Annotated[int, Field(ge=1, le=MOST_UPDATES)]
Tree = TypeVar("Tree")


class Scales(NamedTuple):
    """The sizes of observations and of returns. What is not tracked is `None`."""

    inputs: Scaling
    returns: Bounds | None
    targets: Spread | None = None
    """Those of the latest targets, if outputs focus on them."""

    def merged(self, new: "Scales") -> "Scales":
        returns = self.returns and new.returns and self.returns.merged(new.returns)
        return Scales(merged(self.inputs, new.inputs), returns, self.targets)


class DeepAgent(Agent[Model, Memory, Batch]):
    risk: Risk = Mean()
    """The attitude to chance within each member's distribution."""
    epistemic_risk: Risk = Mean()
    """The attitude to the members' disagreement. The mean gives additive risk."""
    network: Network = Network()
    discount: Discount = 0.99
    failure_penalty: NonNegative = 0.0
    """Taken off the reward of a failure, for learning only."""
    scale_observations: bool = True
    """Whether inputs are standardised by their running moments."""
    track_returns: bool = True
    """Whether outputs are scaled to the returns seen so far, or to all that `reward_range` allows.
    Without a `reward_range` they are then not scaled at all."""
    updates: Updates = 8
    """Gradient steps in one pass."""
    learning_rate: Positive = 1e-3
    final_learning_rate: Share = 0.02
    """The share of the rate that a cosine decay, after a short warm-up, ends at. 1 is constant."""

    @field_validator("network")
    @classmethod
    def _over_own_default(cls, given: Network) -> Network:
        """`Network(encoder=...)` keeps the layers that this kind of agent would have had."""
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        return cls.model_fields["network"].default.replace(changes)

    def check(self, task: Task) -> None:
        labels = sum(count for part in task.parts for _, count in part.labels)
        if labels > MOST_LABELS:
            raise InputError(
                f"the observation has {labels:,} discrete values, and a network takes at most "
                f"{MOST_LABELS:,}. Split them up in a MultiDiscrete, or describe them by a Box."
            )

    def possible_returns(self, task: Task) -> Bounds | None:
        """The lowest and highest discounted return, the failure penalty included."""
        if task.reward_range is None:
            return None
        least, most = (reward / (1 - self.discount) for reward in task.reward_range)
        return Bounds(min(least, 0) - self.failure_penalty, max(most, 0))

    def bounds(self, task: Task, scales: Scales) -> Bounds:
        if scales.returns and scales.targets:
            return scales.targets.focus(scales.returns)
        return scales.returns or self.possible_returns(task) or Bounds(-4.0, 4.0)

    def _first_scales(self, task: Task) -> tuple[Scales, Streaks | None]:
        inputs = first_scaling(task) if self.scale_observations else no_scaling(task)
        if not self.track_returns:
            return Scales(inputs, None), None
        least, most = task.reward_range or (0, 0)
        one_step = Bounds(jnp.float32(min(least, 0)), jnp.float32(max(most, 0)))
        return Scales(inputs, one_step), Streaks.empty(self.environments)

    def _take_in(
        self, task: Task, streaks: Streaks | None, transitions: Transitions
    ) -> tuple[Transitions, Streaks | None, Scales]:
        """Apply the failure penalty, and measure a round's scales."""
        reward = transitions.reward - self.failure_penalty * transitions.failure
        streaks = streaks and streaks.after(reward, transitions.terminated, self.discount)
        seen = transitions.observation
        inputs = scaling_of(task, seen) if self.scale_observations else no_scaling(task)
        scales = Scales(inputs, streaks and streaks.bounds(self.discount))
        return transitions._replace(reward=reward), streaks, scales

    def _optimiser(self, rate: float, updates: float) -> optax.GradientTransformation:
        """Adam, for this many `updates` in all of training."""
        if self.final_learning_rate == 1:
            return optax.adam(rate)
        steps = max(math.ceil(updates), 1)
        schedule = optax.warmup_cosine_decay_schedule(
            init_value=rate / 10,
            peak_value=rate,
            warmup_steps=min(WARM_UP_UPDATES, steps // 10),
            decay_steps=steps,
            end_value=rate * self.final_learning_rate,
        )
        return optax.adam(schedule)

    def _refuse_epistemic_risk(self, mend: str) -> None:
        if self.epistemic_risk != Mean():
            raise SettingError("epistemic_risk", f"one network has nobody to disagree with. {mend}")


def descend(
    loss: Callable[[Tree, Any], Array],
    optimiser: optax.GradientTransformation,
    start: tuple[Tree, optax.OptState],
    batches: Any,
) -> tuple[tuple[Tree, optax.OptState], Float[Array, ""]]:
    """A gradient step for each of `batches`. Also gives the mean loss."""

    def step(carry: tuple[Tree, optax.OptState], batch: Any) -> tuple[Any, Array]:
        weights, state = carry
        value, gradient = jax.value_and_grad(loss)(weights, batch)
        change, state = optimiser.update(gradient, state)
        return (optax.apply_updates(weights, change), state), value

    end, losses = jax.lax.scan(step, start, batches)
    return end, losses.mean()
