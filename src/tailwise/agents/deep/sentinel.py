"""SENTINEL-K: an ensemble of return distributions that acts on composite risk (thesis §3.3)."""

from typing import Any

from jaxtyping import Array, Int

from tailwise.agents.deep.appraisal import Appraisal, Explanation, Judge, Outputs, picked
from tailwise.agents.deep.exploration import DiscreteExploration, EpsilonGreedy
from tailwise.agents.deep.heads import Categorical
from tailwise.agents.deep.inputs import batch_last
from tailwise.agents.deep.networks import Layout, Network, Weights
from tailwise.agents.deep.off_policy import Ensemble, OffPolicy, Returns
from tailwise.agents.protocol import Choice, Situation, Task
from tailwise.envs.spaces import Choices, Observation
from tailwise.errors import InputError
from tailwise.risk import CVaR
from tailwise.settings import SettingError


class Sentinel(OffPolicy):
    """Scores every discrete action, and takes the best.

    `Sentinel.paper()` gives the published settings. The agents of `dqn.py` are this one with other
    parts.
    """

    exploration: DiscreteExploration = EpsilonGreedy()
    double: bool = False
    """Whether the action to bootstrap from is chosen by the learned network, and only valued by
    the target network (van Hasselt et al. 2016)."""

    @staticmethod
    def paper() -> "Sentinel":
        """The settings of Eriksson et al. (2022)."""
        return Sentinel(
            risk=CVaR(0.25),
            epistemic_risk=CVaR(0.25),
            risk_warm_up=0.0,
            members=4,
            mask_probability=1 / 3,
            ftrl_rate=1.0,
            head=Categorical(51, support=(0, 40)),
            network=Network(
                car_layers=(), shared_layers=(), member_layers=(32, 32, 128), dueling=False
            ),
            exploration=EpsilonGreedy(start=1.0, end=0.01, decay=1.0, persistence=1),
            double=False,
            discount=0.99,
            n_steps=1,
            failure_penalty=0.0,
            scale_observations=False,
            track_returns=False,
            default_steps=100_000,
            environments=1,
            round_length=1,
            overlap=False,
            replay_size=100_000,
            warm_up=0,
            batch_size=32,
            updates=31,
            schedule="triangular",
            learning_rate=2.5e-4,
            final_learning_rate=1.0,
            target_rate=1.0,
            target_period=5,
        )

    def defaults_for(self, task: Task) -> dict[str, Any]:
        if "risk" in self.model_fields_set or not (
            task.observes_cars and isinstance(self.risk, CVaR)
        ):
            return super().defaults_for(task)
        # Given too few steps to learn safe overtaking, a very averse driver just crawls.
        level = round(min(max(1e6 / task.steps, 0.1), 0.5), 2)
        return {"risk": CVaR(level)} | super().defaults_for(task)

    def check(self, task: Task) -> None:
        if not isinstance(task.actions, Choices):
            raise InputError(
                f"this agent needs Discrete actions, and the environment has {task.actions}. "
                "Use sentinel-ac, td3, ddpg, sampled-q or reinforce."
            )
        super().check(task)
        if self.exploration.needs_members and self.members == 1:
            raise SettingError(
                "exploration",
                f"{self.exploration.kind} needs members that can disagree. Set members above 1, "
                "or use epsilon-greedy or boltzmann.",
            )

    def layout(self, task: Task) -> Layout:
        return Layout(self.members, task.actions.size, self.head.atoms)

    def mood_size(self, task: Task) -> int:
        return self.exploration.mood_size(task.actions.size)

    def decide(self, task: Task, model: Ensemble, observation: Observation) -> Int[Array, " env"]:
        return self._appraise(task, model, self.judge(task, model), batch_last(observation)).best()

    def assess(self, task: Task, model: Ensemble, observation: Observation) -> tuple[Array, Array]:
        judge, seen = self.judge(task, model), batch_last(observation)
        outputs = self._outputs(task, model, model.critic.weights, seen)
        best = judge(outputs, seen.allowed).best()
        return best, judge.explain(picked(outputs, best, axis=2)).disagreement

    def act(self, task: Task, model: Ensemble, situation: Situation, key: Array) -> Choice:
        judge = self.judge(task, model, situation.progress)
        appraisal = self._appraise(task, model, judge, batch_last(situation.observation))
        action, mood = self.exploration(appraisal, situation, key)
        return Choice(action, action != appraisal.best(), mood)

    def explain(self, task: Task, model: Ensemble, observation: Observation) -> Explanation:
        outputs = self._outputs(task, model, model.critic.weights, batch_last(observation))
        return self.judge(task, model).explain(outputs)

    def _outputs(self, task: Task, model: Ensemble, weights: Weights, seen: Observation) -> Outputs:
        def through(weights: Weights) -> Outputs:
            features = self.network.features(task, weights, model.scales.inputs, seen)
            return self.network(self.layout(task), weights, features)

        return through(weights) + through(model.prior) if model.prior else through(weights)

    def _appraise(self, task: Task, model: Ensemble, judge: Judge, seen: Observation) -> Appraisal:
        return judge(self._outputs(task, model, model.critic.weights, seen), seen.allowed)

    def _taken(
        self, task: Task, model: Ensemble, weights: Weights, seen: Observation, action: Array
    ) -> Returns:
        return picked(self._outputs(task, model, weights, seen), action, axis=2)

    def _best_next(
        self, task: Task, model: Ensemble, judge: Judge, reached: Observation, key: Array
    ) -> Returns:
        outputs = self._outputs(task, model, model.critic.target, reached)
        if self.double:
            appraisal = self._appraise(task, model, judge, reached)
        else:
            appraisal = judge(outputs, reached.allowed)
        best = appraisal.best(appraisal.risks if self.backup == "own" else None)
        return picked(outputs, best, axis=2)
