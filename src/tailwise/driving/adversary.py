"""Robust training: minimax-Bayes on the road (thesis §3.4).

An adversary holds a prior over a box of conditions, and moves it towards the agent's regret.
"""

import contextlib
from typing import Annotated, Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from pydantic import BeforeValidator, Field

from tailwise.driving.road import Conditions, Driving, Road
from tailwise.driving.vehicles import between
from tailwise.envs.boxes import Box, check_corners, plausible_box, stated_box, values_at
from tailwise.envs.protocol import Environment, Outcome
from tailwise.errors import InputError
from tailwise.settings import Positive, SettingError, Settings, Share, dotted

LEVELS = 5
"""The evenly spaced values, both ends included, that the adversary can give each condition."""
OPTIMISM = 20.0
"""What can be had under some conditions is taken to be a soft maximum of the returns there: their
entropic risk at this much appetite, with returns as a share of the most that an episode can pay."""
UNIFORM_SHARE = 0.2
"""Of the prior, what stays even, so that no level's regret goes out of date."""
Ranges = tuple[tuple[str, tuple[float, float]], ...]


def _ranges(given: Any) -> Any:
    """A dictionary would make the settings unhashable, so they are kept as pairs."""
    with contextlib.suppress(TypeError, ValueError):
        given = dict(given)
    return tuple(stated_box(given).items()) if given else ()


class Adversary(Settings):
    nominal_share: Share = 0.85
    """Of the episodes, those that keep the road's own conditions."""
    temperature: Positive = 0.02
    """The regret that makes a level e times as likely, as a share of the most an episode pays."""
    memory: Annotated[int, Field(ge=1)] = 10_000
    """About how many of its latest episodes the adversary estimates regrets from."""
    box: Annotated[Ranges, BeforeValidator(_ranges)] = ()
    """The range of each condition, by its dotted key. By default, the road's plausible box."""

    def against(self, road: Any) -> "Adversary":
        """With its box stated and checked."""
        if not isinstance(road, Driving):
            raise InputError("robust training needs a built-in road, whose conditions can vary.")
        box = dict(self.box) or plausible_box(road)
        check_corners(road, box)
        if fixed := [key for key in box if not road.can_vary([key])]:
            raise SettingError(
                f"box.{fixed[0]}", "it cannot differ between episodes. Leave it out."
            )
        return self.replace(box=tuple(box.items()))


class Standing(NamedTuple):
    """Fading sums over the episodes at each level of each condition."""

    episodes: Float[Array, "condition level"]
    returns: Float[Array, "condition level"]
    optimism: Float[Array, "condition level"]
    """Of `exp(OPTIMISM * return)`."""

    @property
    def regret(self) -> Float[Array, "condition level"]:
        episodes = self.episodes + 1e-9  # a level that has not been tried has none
        return jnp.log((self.optimism + 1e-9) / episodes) / OPTIMISM - self.returns / episodes


class Contest(NamedTuple):
    road: Road
    chosen: Bool[Array, "condition level batch"]
    """The levels of each episode. A nominal one has none."""
    earned: Float[Array, " batch"]
    standing: Standing


class Contested(Environment[Contest]):
    """A road whose episodes begin under conditions that the adversary draws.

    The prior is a product over the conditions. The gradient of the expected regret in one level's
    probability is the regret at that level, so with an entropy bonus the adversary's best reply is
    a softmax of those regrets.
    """

    can_fail: ClassVar[bool] = True

    road: Driving
    adversary: Adversary

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return self.road.observation_space

    @property
    def action_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete:
        return self.road.action_space

    @property
    def nominal(self) -> Driving:
        return self.road

    @property
    def levels(self) -> dict[str, np.ndarray]:
        box: Box = dict(self.adversary.box)
        return values_at(box, np.linspace(np.zeros(len(box)), 1, LEVELS))

    def prior(self, standing: Standing) -> Float[Array, "condition level"]:
        reply = jax.nn.softmax(standing.regret / self.adversary.temperature, axis=1)
        return between(reply, 1 / LEVELS, UNIFORM_SHARE)

    def reset(self, key: Array, count: int) -> Contest:
        standing = Standing(*jnp.zeros((3, len(self.adversary.box), LEVELS), jnp.float32))
        draw_key, key = jax.random.split(key)
        chosen = self._drawn(standing, draw_key, count)
        road = self.road.reset(key, count, self._conditions(chosen))
        return Contest(road, chosen, jnp.zeros(count, jnp.float32), standing)

    def restart(self, state: Contest, where: Bool[Array, " batch"], key: Array) -> Contest:
        draw_key, key = jax.random.split(key)
        chosen = jnp.where(where, self._drawn(state.standing, draw_key, len(where)), state.chosen)
        road = state.road._replace(conditions=self._conditions(chosen))
        earned = jnp.where(where, 0, state.earned)
        return Contest(self.road.restart(road, where, key), chosen, earned, state.standing)

    def observe(self, state: Contest) -> Array:
        return self.road.observe(state.road)

    def advance(self, state: Contest, action: Array, key: Array) -> tuple[Contest, Outcome]:
        road, outcome = self.road.advance(state.road, action, key)
        earned = state.earned + outcome.reward / self.road.horizon
        ended = state.chosen & outcome.done
        kept = jnp.exp(-ended[0].sum() / self.adversary.memory)
        terms = jnp.ones(()), earned, jnp.exp(OPTIMISM * earned)
        standing = Standing(
            *(
                kept * old + (ended * new).sum(-1)
                for old, new in zip(state.standing, terms, strict=True)
            )
        )
        return Contest(road, state.chosen, earned, standing), outcome

    def _drawn(self, standing: Standing, key: Array, count: int) -> Array:
        draws = jax.random.uniform(key, (len(standing.episodes) + 1, count), jnp.float32)
        ends = jnp.cumsum(self.prior(standing), axis=1)[:, :-1, None]
        level = (draws[1:, None] >= ends).sum(axis=1, keepdims=True)
        return (level == jnp.arange(LEVELS)[:, None]) & (draws[0] >= self.adversary.nominal_share)

    def _conditions(self, chosen: Bool[Array, "condition level batch"]) -> Conditions:
        nominal = dotted(self.road.model_dump())
        changes = {
            key: jnp.where(marks.any(axis=0), (marks * levels[:, None]).sum(axis=0), nominal[key])
            for (key, levels), marks in zip(self.levels.items(), chosen, strict=True)
        }
        return self.road.conditions(chosen.shape[-1], changes)
