"""The host loop: Python steps Gymnasium's environments between calls of the compiled learner."""

from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tailwise.agents.protocol import Agent, Choice, Situation, Task, Transitions
from tailwise.compiled import Packing, one_kernel
from tailwise.envs.foreign import ForeignBatch, observed
from tailwise.runs.loop import Loop, TrainingState

Packed = list[Any]


class HostLoop(Loop):
    """The episodes live in the environments, so each sitting begins new ones.

    An agent that overlaps plays each round while the one before is learned from, with the model
    that the learner started from.
    """

    def __init__(self, envs: ForeignBatch, agent: Agent[Any, Any, Any], task: Task) -> None:
        super().__init__(agent, task)
        self.envs, self.can_fail = envs, False
        self._first = np.ones(agent.environments, bool)
        self._mood = np.zeros((agent.environments, agent.mood_size(task)), np.float32)
        self._acting_model: Packed = []

    def _advance(self, state: TrainingState, rounds: int) -> TrainingState:
        done = int(state.world.rounds)
        books = self._books.pack_on_host((state.world, state.losses))
        model = jax.device_put(self._model.pack_on_host(state.model))
        if not self._acting_model:
            self._begin_episodes(state)
        if not (self._acting_model and self.agent.overlap):
            self._acting_model = model
        learn = self._learning.result()
        learning: Future[Any] | None = None

        def so_far() -> TrainingState:
            last_books, last_model = learning.result() if learning else (books, model)
            world, losses = self._books.unpack_on_host(last_books)
            return TrainingState(world, self._model.unpack_on_host(last_model), None, losses)

        for round_ in range(done, done + rounds):
            try:
                transitions = self._collect(round_)
            except BaseException:
                self.rescued = so_far()
                raise
            if self.agent.overlap:
                books, model = learning.result() if learning else (books, model)
                # XLA runs one thread's programs in turn, so acting would wait behind this one.
                learning = self._threads.submit(learn, books, model, transitions)
            else:
                books, model = learn(books, model, transitions)
            self._acting_model = model
        return so_far()

    def _compile(self, state: TrainingState) -> None:
        count = self.agent.environments
        step = self._transition_shapes(count)
        round_ = self._transition_shapes(self.agent.round_length, count)
        now = self.task.blank(count), self._first, self._mood, (np.uint32(0),) * 3
        self._books, self._model = Packing((state.world, state.losses)), Packing(state.model)
        self._now, self._step = Packing(now), Packing(step)
        self._choice = Packing(Choice(step.action, step.explored, self._mood), largest=np.inf)  # type: ignore[arg-type]
        model = jax.eval_shape(self._model.pack, state.model)
        self._learning = self._compiling(
            self._learn_round,
            jax.eval_shape(self._books.pack, (state.world, state.losses)),
            model,
            jax.eval_shape(jax.vmap(self._step.pack), round_),
            donate=(0,),
        )
        self._acting = self._compiling(
            one_kernel(self._act), model, jax.eval_shape(self._now.pack, now)
        )

    def _begin_episodes(self, state: TrainingState) -> None:
        entropy = np.random.SeedSequence(np.asarray(state.world.key_data).tolist())
        env_seed, self._seed = entropy.generate_state(2).tolist()
        self.envs.reset(env_seed >> 2)
        self._seen = observed(self.task, self.envs.seen)

    def _collect(self, round_: int) -> Packed:
        act, task, envs, steps = self._acting.result(), self.task, self.envs, []
        for index in range(self.agent.round_length):
            seen, first = self._seen, self._first
            now = self._now.pack_on_host((seen, first, self._mood, (self._seed, round_, index)))
            action, explored, self._mood = self._choice.unpack_on_host(act(self._acting_model, now))
            step, failure, real, reached = envs.step(task, task.actions.to_env(action))
            self.can_fail = self.can_fail or not np.isnan(failure).all()
            done = step.terminated | step.truncated
            self._seen = observed(task, envs.seen) if done.any() else reached
            self._first = done | ~real
            outcome = step.reward, reached, step.terminated, step.truncated, failure > 0, real
            transition = Transitions._make((seen, first, action, explored, *outcome))
            steps.append(self._step.pack_on_host(transition))
        return list(map(np.array, zip(*steps, strict=True)))

    def _act(self, model: Packed, now: Packed) -> Packed:
        observation, first, mood, (seed, round_, index) = self._now.unpack(now)
        situation = Situation(observation, first, mood, self._progress(round_))
        key = jax.random.wrap_key_data(jnp.stack([seed, round_ * self.agent.round_length + index]))
        choice = self.agent.act(self.task, self._model.unpack(model), situation, key)
        # After a NaN the ledger stops training and names it. The environment is spared it.
        return self._choice.pack(choice._replace(action=jnp.nan_to_num(choice.action)))

    def _learn_round(self, books: Packed, packed: Packed, steps: Packed) -> tuple[Packed, Packed]:
        (world, losses), model = self._books.unpack(books), self._model.unpack(packed)
        transitions = jax.vmap(self._step.unpack)(steps)
        transitions = transitions._replace(
            reward=jnp.where(transitions.real, transitions.reward, 0),
            failure=transitions.failure & transitions.real,
        )
        anything_goes = jnp.ones_like(transitions.real)
        world, batch = self._take_in(world, model, transitions, self._keys(world, 2), anything_goes)
        model, losses = self._learn(model, batch, losses)
        return self._books.pack((world, losses)), self._model.pack(model)
