"""Tabular Q-learning (Watkins 1989): the baseline that keeps no belief."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.acting import among_allowed, best_allowed, epsilon_greedy
from tailwise.agents.bayesian.folding import fold_real, put
from tailwise.agents.bayesian.replanning import Discount, Outlook
from tailwise.agents.protocol import Agent, Choice, Situation, Task, Transitions
from tailwise.envs.spaces import Observation
from tailwise.errors import InputError
from tailwise.planning.limits import check_size
from tailwise.risk import Mean, Risk
from tailwise.settings import PositiveShare, SettingError, Share

MOST_PAIRS = 10_000_000


class QTable(NamedTuple):
    """The model."""

    entries: Float[Array, "state action 2"]
    """The value, and the number of updates behind it."""


class QLearning(Agent[QTable, None, Transitions]):
    """Explores with a probability that falls from 1 to `epsilon`, and breaks ties at random."""

    discount: Discount = 0.99
    risk: Risk = Mean()
    epistemic_risk: Risk = Mean()
    epsilon: Share = 0.05
    epsilon_decay: PositiveShare = 0.5
    """The share of training over which the probability falls."""
    step_decay: Share = 0.6
    """The nth update of a state and action has the step size n to the power of minus this."""

    def check(self, task: Task) -> None:
        for name, mend in (("risk", "sentinel"), ("epistemic_risk", "ersbi, erspg or bbi")):
            if getattr(self, name) != Mean():
                raise SettingError(name, f"q-learning learns only the mean return. Use {mend}.")
        if not states.is_tabular(task):
            mend = "dqn or bbi" if task.actions.kind == "discrete" else "sampled-q or td3"
            raise InputError(f"q-learning needs Discrete observations and actions. Use {mend}.")
        pairs = states.state_count(task) * task.actions.size
        check_size("states × actions", pairs, MOST_PAIRS, "Use dqn.")

    def init(self, task: Task, key: Array) -> tuple[QTable, None]:
        shape = states.state_count(task), task.actions.size, 2
        return QTable(jnp.zeros(shape, jnp.float32)), None

    def explain(self, task: Task, model: QTable, observation: Observation) -> Outlook:
        entries = jnp.asarray(model.entries)[states.state_index(task, observation)]
        return Outlook(preference=entries[..., 0], mean=entries[..., 0], visits=entries[..., 1])

    def decide(self, task: Task, model: QTable, observation: Observation) -> Array:
        return best_allowed(self.explain(task, model, observation).preference, observation)

    def act(self, task: Task, model: QTable, situation: Situation, key: Array) -> Choice:
        values = self._values(task, model, situation.observation)
        fallen = jnp.minimum(situation.progress / self.epsilon_decay, 1)
        action, explored = epsilon_greedy(values, 1 + (self.epsilon - 1) * fallen, key)
        return Choice(action, explored, situation.mood)

    def remember(
        self, task: Task, model: QTable, memory: None, transitions: Transitions, key: Array
    ) -> tuple[None, Transitions]:
        return None, transitions

    def update(self, task: Task, model: QTable, batch: Transitions) -> tuple[QTable, Array]:
        def learn(carry: tuple[QTable, Array], step: Transitions, _: Array) -> tuple[QTable, Array]:
            model, loss = carry
            pair = states.state_index(task, step.observation), step.action
            value, count = model.entries[pair]
            best = self._values(task, model, step.reached).max()
            over = step.terminated | (best == -jnp.inf)
            error = step.reward + jnp.where(over, 0, self.discount * best) - value
            entry = jnp.stack([value + (count + 1) ** -self.step_decay * error, count + 1])
            return QTable(put(model.entries, pair, entry)), loss + error**2

        model, loss = fold_real(learn, (model, jnp.float32(0)), batch)
        return model, loss / batch.real.sum()

    def _values(self, task: Task, model: QTable, observation: Observation) -> Array:
        return among_allowed(self.explain(task, model, observation).preference, observation)
