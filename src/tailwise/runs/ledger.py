"""Running totals of what happens in training, and the first sign of anything unsound."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tailwise.agents.protocol import Task, Transitions

NO_FAULT = 2**31 - 1


class Tally(NamedTuple):
    """Sums since the last row of metrics. Rewards and returns are the environment's own."""

    steps: Float[Array, " env"]
    reward: Float[Array, " env"]
    episodes: Float[Array, " env"]
    returns: Float[Array, " env"]
    lengths: Float[Array, " env"]
    failures: Float[Array, " env"]


class Ledger(NamedTuple):
    episode: Float[Array, "3 env"]
    """The return, the length and the failed steps of each episode in progress."""
    tally: Float[Array, "sum env"]
    """The fields of `Tally`, as one array."""
    faults: Int[Array, " fault"]
    """The step at which each of the faults that `fault_names` lists first happened."""

    @classmethod
    def empty(cls, task: Task, environments: int) -> "Ledger":
        return cls(
            episode=jnp.zeros((3, environments), jnp.float32),
            tally=jnp.zeros((len(Tally._fields), environments), jnp.float32),
            faults=jnp.full(len(fault_names(task)), NO_FAULT, jnp.int32),
        )

    def after(
        self, task: Task, transitions: Transitions, steps_before: Array, accounted_for: Array
    ) -> "Ledger":
        """`accounted_for` is false at a failure that the environment had no right to flag."""

        def count(sums: tuple[Array, Array], step: Transitions) -> tuple[tuple[Array, Array], None]:
            episode, tally = sums
            added = jnp.stack([step.reward, step.real, step.failure], dtype=jnp.float32)
            episode = jnp.where(step.first, 0, episode) + added
            done = step.terminated | step.truncated
            ended = done * jnp.stack([jnp.ones_like(step.reward), *episode[:2], episode[2] > 0])
            return (episode, tally + jnp.concatenate([added[1::-1], ended])), None

        (episode, tally), _ = jax.lax.scan(count, (self.episode, self.tally), transitions)
        sound = _soundness(task, transitions, accounted_for)
        steps = steps_before + jnp.arange(sound.shape[1], dtype=jnp.int32) + 1
        faults = jnp.minimum(self.faults, jnp.where(sound, NO_FAULT, steps).min(axis=1))
        return Ledger(episode, tally, faults)


def fault_names(task: Task) -> list[str]:
    return [
        *(
            f"the {part.name} is {'outside its space' if part.labels else 'not finite'}"
            for part in task.parts
        ),
        "the reward is not finite" + ", or outside reward_range" * bool(task.reward_range),
        "a failure is flagged, but it does not terminate or the environment's can_fail is not set",
        *["the action mask allows no action"] * task.masked,
    ]


def _soundness(
    task: Task, transitions: Transitions, accounted_for: Array
) -> Bool[Array, "fault n"]:
    reward, seen = transitions.reward, transitions.observation
    checks = [
        part.is_sound(before) & part.is_sound(after)
        for part, before, after in zip(
            task.parts, seen.parts, transitions.reached.parts, strict=True
        )
    ]
    if task.reward_range:
        least, most = task.reward_range
        slack = 1e-5 * (most - least)
        checks.append(jnp.isfinite(reward) & (reward >= least - slack) & (reward <= most + slack))
    else:
        checks.append(jnp.isfinite(reward))
    checks.append(accounted_for)
    if seen.allowed is not None:
        checks.append(seen.allowed.any(axis=-1) | ~transitions.real)
    return jnp.stack([check.reshape(reward.size, -1).all(axis=1) for check in checks])
