"""The compiled training loop: simulator and learner, round after round."""

import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import psutil
from jaxtyping import Array, Float, Int

from tailwise.agents.protocol import Agent, Task, Transitions
from tailwise.compiled import jit, jit_once
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError

FAULTS = (
    "the observation is not finite",
    "the reward is not finite, or outside reward_range",
    "a failure is flagged, but it does not terminate or the environment's can_fail is not set",
)
NO_FAULT = 2**31 - 1
STATE_COPIES = 3
"""Memory at its peak, as a multiple of the state's size: restoring one copies it twice."""


class Tally(NamedTuple):
    """Sums for each environment, since the last row of metrics. Returns are its own."""

    reward: Float[Array, " env"]
    episodes: Float[Array, " env"]
    returns: Float[Array, " env"]
    lengths: Float[Array, " env"]
    failures: Float[Array, " env"]


class World(NamedTuple):
    """All that playing a round changes."""

    env: Any
    observation: Array
    episode_return: Float[Array, " env"]
    episode_length: Float[Array, " env"]
    memory: Any
    tally: Tally
    faults: Int[Array, " fault"]
    """The step at which each of `FAULTS` first happened."""
    rounds: Int[Array, ""]
    key: Array


class TrainingState(NamedTuple):
    """Everything that the rest of training depends on."""

    world: World
    model: Any
    batch: Any
    """The latest batch, which an agent that overlaps has yet to learn from."""
    losses: Float[Array, " 2"]
    """The sum and the count of the losses since the last row of metrics."""


class Loop:
    """Advances training by any number of rounds. The result does not depend on how they are split.

    Playing and learning are fused in one compiled loop. With `two_cores`, for an agent that
    overlaps, they are two compiled halves that run side by side and meet after every round: XLA
    keeps only one core busy with networks this small.
    """

    def __init__(
        self, env: Environment[Any], agent: Agent[Any, Any, Any], task: Task, *, two_cores: bool
    ) -> None:
        self.env, self.agent, self.task = env, agent, task
        self.two_cores = two_cores and agent.overlap
        self.start = jit_once(self._start)

    @functools.cached_property
    def shapes(self) -> TrainingState:
        """The state's shapes and types, with no memory behind them."""
        shapes: TrainingState = self.start.eval_shape(jax.eval_shape(jax.random.key, 0))
        return shapes

    def refuse_if_too_large(self) -> None:
        needed = STATE_COPIES * sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self.shapes))
        available = psutil.virtual_memory().total
        if needed > available:
            raise InputError(
                f"these settings need about {needed / 1e9:,.0f} GB of memory, and this machine has "
                f"{available / 1e9:.0f} GB. Choose a smaller replay, batch or network."
            )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Compile in the background, and hold the second thread, for calls of `advance`."""
        state = self.shapes
        with ThreadPoolExecutor(2, "tailwise") as self._threads:

            def compiling(function: Any, *arguments: Any, donate: tuple[int, ...]) -> Future[Any]:
                lowered = jit(function, donate_argnums=donate).lower(*arguments)
                return self._threads.submit(lowered.compile)

            if self.two_cores:
                self._programs = [
                    compiling(self._play, state.world, state.model, donate=(0,)),
                    compiling(self._learn, state.model, state.batch, state.losses, donate=()),
                ]
            else:
                self._programs = [compiling(self._rounds, state, 0, donate=(0,))]
            yield

    def advance(self, state: TrainingState, rounds: int) -> TrainingState:
        """Train for more rounds. The state passed in is used up."""
        programs = [program.result() for program in self._programs]
        if not self.two_cores:
            return _finished(programs[0], state, rounds)
        play, learn = programs
        world, model, batch, losses = state
        for _ in range(rounds):
            learning = self._threads.submit(_finished, learn, model, batch, losses)
            world, batch = _finished(play, world, model)
            model, losses = learning.result()
        return TrainingState(world, model, batch, losses)

    def _start(self, key: Array) -> TrainingState:
        env_key, agent_key, key = jax.random.split(key, 3)
        env = self.env.reset(env_key, self.agent.environments)
        model, memory = self.agent.init(self.task, agent_key)
        zeros = jnp.zeros(self.agent.environments, jnp.float32)
        world = World(
            env=env,
            observation=self.env.observe(env),
            episode_return=zeros,
            episode_length=zeros,
            memory=memory,
            tally=Tally(*[zeros] * len(Tally._fields)),
            faults=jnp.full(len(FAULTS), NO_FAULT, jnp.int32),
            rounds=jnp.zeros((), jnp.int32),
            key=key,
        )
        batch = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._play, world, model)[1])
        return TrainingState(world, model, batch, jnp.zeros(2, jnp.float32))

    def _rounds(self, state: TrainingState, count: Int[Array, ""]) -> TrainingState:
        def one_round(_: Array, state: TrainingState) -> TrainingState:
            world, batch = self._play(state.world, state.model)
            lesson = state.batch if self.agent.overlap else batch
            model, losses = self._learn(state.model, lesson, state.losses)
            return TrainingState(world, model, batch if self.agent.overlap else state.batch, losses)

        final: TrainingState = jax.lax.fori_loop(0, count, one_round, state)
        return final

    def _learn(self, model: Any, batch: Any, losses: Array) -> tuple[Any, Array]:
        model, loss = self.agent.update(self.task, model, batch)
        return model, losses + jnp.where(jnp.isnan(loss), 0, jnp.stack([loss, 1]))

    def _play(self, world: World, model: Any) -> tuple[World, Any]:
        agent, task = self.agent, self.task
        progress = world.rounds * (agent.round_steps / task.steps)
        keys = jax.random.split(world.key, 2 * agent.round_length + 2)

        def one_step(world: World, keys: Array) -> tuple[World, Transitions]:
            action, explored = agent.act(task, model, world.observation, progress, keys[0])
            env, step = self.env.step(world.env, action + task.first_action, keys[1])
            outcome = step.outcome
            transition = Transitions(
                observation=world.observation,
                action=action,
                explored=explored,
                reward=outcome.reward,
                reached=step.reached,
                terminated=outcome.terminated,
                truncated=outcome.truncated,
                failure=outcome.failure,
            )
            returns, lengths = world.episode_return + outcome.reward, world.episode_length + 1
            done = outcome.done
            counted = Tally(outcome.reward, done, done * returns, done * lengths, outcome.failure)
            return world._replace(
                env=env,
                observation=step.observation,
                episode_return=jnp.where(done, 0, returns),
                episode_length=jnp.where(done, 0, lengths),
                tally=jax.tree.map(jnp.add, world.tally, counted),
            ), transition

        played, transitions = jax.lax.scan(
            one_step, world._replace(memory=None), keys[2:].reshape(-1, 2)
        )
        memory, batch = agent.remember(task, model, world.memory, transitions, keys[1])
        faults = jnp.minimum(world.faults, self._faults(transitions, world.rounds))
        return played._replace(
            memory=memory, faults=faults, rounds=world.rounds + 1, key=keys[0]
        ), batch

    def _faults(self, transitions: Transitions, rounds: Array) -> Int[Array, " fault"]:
        count, (least, most) = self.agent.round_steps, self.task.reward_range
        slack = 1e-5 * (most - least)
        reward = transitions.reward.reshape(count)
        seen = (transitions.observation + transitions.reached).reshape(count, -1)
        accounted_for = ~transitions.failure | (transitions.terminated & self.env.can_fail)
        sound = jnp.stack(
            [
                jnp.isfinite(seen).all(axis=1),
                (reward >= least - slack) & (reward <= most + slack),
                accounted_for.reshape(count),
            ]
        )
        return jnp.where(sound, NO_FAULT, rounds * count + jnp.arange(count) + 1).min(axis=1)


def _finished(program: Any, *arguments: Any) -> Any:
    return jax.block_until_ready(program(*arguments))
