"""A native environment's settings as conditions, so that one program serves all their values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
from jaxtyping import Array
from pydantic import SkipValidation

from tailwise.envs.boxes import Box
from tailwise.envs.protocol import Environment, Outcome
from tailwise.envs.spaces import Spaces


class Setting(NamedTuple):
    state: Any
    conditions: dict[str, Array]


class Varied(Environment[Setting]):
    """A whole batch has the conditions that its first episode is given."""

    env: SkipValidation[Environment[Any]]

    @property
    def can_fail(self) -> bool:  # type: ignore[override]
        return self.env.can_fail

    @property
    def observation_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete:
        return self.env.observation_space

    @property
    def action_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete:
        return self.env.action_space

    @property
    def spaces(self) -> Spaces:
        return self.env.spaces

    def conditions(self, count: int, changes: Mapping[str, Array]) -> dict[str, Array]:
        return {name: values[0] for name, values in changes.items()}

    def reset(self, key: Array, count: int, conditions: Any = None) -> Setting:
        return Setting(self._under(conditions).reset(key, count), conditions)

    def observe(self, state: Setting) -> Array:
        return self._under(state.conditions).observe(state.state)

    def advance(self, state: Setting, action: Array, key: Array) -> tuple[Setting, Outcome]:
        after, outcome = self._under(state.conditions).advance(state.state, action, key)
        return state._replace(state=after), outcome

    def restart(self, state: Setting, where: Array, key: Array) -> Setting:
        return state._replace(state=self._under(state.conditions).restart(state.state, where, key))

    def serves(self, box: Box) -> bool:
        """Whether these settings act only through arithmetic that JAX can trace."""

        def one_step(conditions: dict[str, Array]) -> Any:
            key, actions = jax.random.key(0), self.spaces.actions
            state = self.reset(key, 2, conditions)
            state, _ = self.advance(state, actions.to_env(jnp.asarray(actions.zeros(2))), key)
            return self.observe(state)

        if self.env.inputs or self.spaces.masked or set(box) - set(type(self.env).model_fields):
            return False
        try:
            for corner in (
                dict(zip(box, ends, strict=True)) for ends in zip(*box.values(), strict=True)
            ):
                made = self.env.replace(corner)  # its validators may derive other values
                if made != self._under(corner) or made.spaces != self.spaces:
                    return False
            jax.eval_shape(one_step, corner)
        except Exception:  # the environment's own code, given a traced number
            return False
        return True

    def _under(self, conditions: Mapping[str, Any]) -> Environment[Any]:
        """Made from the fields alone, so that nothing cached from the old values is kept."""
        kind = type(self.env)
        fields = {name: getattr(self.env, name) for name in kind.model_fields}
        return kind.model_construct(**fields | dict(conditions))
