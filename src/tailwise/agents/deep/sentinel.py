"""SENTINEL-K: an ensemble of return distributions that acts on composite risk (thesis §3.3)."""

import math
import warnings
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field

from tailwise.agents.deep.exploration import EpsilonGreedy
from tailwise.agents.deep.heads import Bounds, Categorical, Distribution, Head, Quantiles
from tailwise.agents.deep.networks import Moments, Network, Weights
from tailwise.agents.deep.replay import Replay
from tailwise.agents.protocol import Agent, Task, Transitions
from tailwise.compiled import largest, total
from tailwise.errors import InputError
from tailwise.risk import CVaR, Mean, Risk, VaR, WorstCase
from tailwise.risk.moments import standard_deviation
from tailwise.settings import NonNegative, Positive, PositiveShare, SettingError, Share

PerMember = Float[Array, "member action batch"]
WARM_UP_UPDATES = 100
ONE_OUTCOME_RISKS = (VaR, WorstCase)


class Ensemble(NamedTuple):
    """SENTINEL's model."""

    weights: Weights
    target: Weights
    moments: Moments
    optimiser: optax.OptState
    passes: Int[Array, ""]
    """Rounds in which it has learned."""


class Minibatches(NamedTuple):
    """One pass of samples, with their targets already worked out."""

    observations: Float[Array, "update ... batch"]
    actions: Int[Array, "update batch"]
    targets: Float[Array, "update atom member batch"]
    masks: Bool[Array, "update member batch"]


class Lessons(NamedTuple):
    """SENTINEL's batch."""

    minibatches: Minibatches
    moments: Moments
    """Those of the round's new observations."""
    due: Bool[Array, ""]
    """Whether there is a pass in this round."""


class Explanation(NamedTuple):
    """Why an action was chosen. Returns are discounted, and include any failure penalty."""

    values: Float[Array, "action member atom"]
    """Each member's possible returns after each action."""
    masses: Float[Array, "action member atom"]
    """Their probabilities."""
    member_weights: Float[Array, "action member"]
    mean: Float[Array, " action"]
    aleatory_risk: Float[Array, " action"]
    """`risk` of each member's returns, averaged over the members: additive risk."""
    epistemic_risk: Float[Array, " action"]
    """`epistemic_risk` of the members' mean returns."""
    composite_risk: Float[Array, " action"]
    """`epistemic_risk` of the members' risks. The action with the highest is chosen."""
    disagreement: Float[Array, " action"]
    """The standard deviation of the members' mean returns."""


class Sentinel(Agent[Ensemble, Replay, Lessons]):
    """Each member learns the return distribution from its own share of the experience.

    An action's score is `epistemic_risk`, over the members, of the `risk` of each one's returns.
    The defaults are tuned for a full-length run on the road; `defaults_for` adapts those that you
    have not set to other runs. `Sentinel.paper()` gives the published settings.
    """

    risk: Risk = CVaR(0.1)
    """The attitude to chance within each member's distribution."""
    epistemic_risk: Risk = CVaR(0.5)
    """The attitude to the members' disagreement. The mean gives additive risk."""
    risk_warm_up: Share = 0.5
    """The share of training over which the score moves from the mean to `risk`. An agent that is
    averse from the start can settle on crawling, before it has learned to overtake safely."""
    members: Annotated[int, Field(ge=1, le=64)] = 4
    mask_probability: PositiveShare = 0.9
    """The chance that a member learns from a transition."""
    ftrl_rate: NonNegative = 1.0
    """λ: how fast a member's weight falls with its divergence from the rest. 0 weights equally."""
    head: Head = Categorical(16)
    network: Network = Network()
    exploration: EpsilonGreedy = EpsilonGreedy()

    discount: Annotated[float, Field(ge=0, lt=1)] = 0.92
    n_steps: Annotated[int, Field(ge=1, le=32)] = 5
    """Rewards that a target sums before it bootstraps."""
    failure_penalty: NonNegative = 3.0
    """Taken off the reward of a failure, for learning only."""
    scale_observations: bool = True
    """Whether inputs are standardised by their running moments."""

    default_steps: Annotated[int, Field(ge=1)] = 10_000_000
    environments: Annotated[int, Field(ge=1, le=65_536)] = 128
    round_length: Annotated[int, Field(ge=1, le=4096)] = 8
    overlap: bool = True
    replay_size: Annotated[int, Field(ge=1, le=10**8)] = 262_144
    """Transitions that are kept, rounded up to whole rounds."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    updates: Annotated[int, Field(ge=1, le=4096)] = 8
    """Gradient steps in one pass."""
    schedule: Literal["steady", "triangular"] = "steady"
    """A pass in every round, or only in rounds 1, 3, 6, 10 and so on."""
    learning_rate: Positive = 2e-3
    final_learning_rate: Share = 0.02
    """The share of the rate that a cosine decay, after a short warm-up, ends at. 1 is constant."""
    target_rate: PositiveShare = 0.3
    """How far the target network moves towards the learned one."""
    target_period: Annotated[int, Field(ge=1)] = 1
    """Passes between those moves."""

    @classmethod
    def paper(cls) -> "Sentinel":
        """The settings of Eriksson et al. (2022)."""
        return cls(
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
            exploration=EpsilonGreedy(start=1.0, end=0.01, decay=1.0),
            discount=0.99,
            n_steps=1,
            failure_penalty=0.0,
            scale_observations=False,
            default_steps=100_000,
            environments=1,
            round_length=1,
            overlap=False,
            replay_size=100_000,
            batch_size=32,
            updates=31,
            schedule="triangular",
            learning_rate=2.5e-4,
            final_learning_rate=1.0,
            target_rate=1.0,
            target_period=5,
        )

    def defaults_for(self, task: Task) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if task.observes_cars:
            # Given too few steps to learn safe overtaking, a very averse driver just crawls.
            defaults["risk"] = CVaR(round(min(max(1e6 / task.steps, 0.1), 0.5), 2))
        else:  # returns may have any size, and failures any worth
            defaults |= {"risk": CVaR(0.25), "discount": 0.99, "failure_penalty": 0.0}
        if not task.observes_cars or isinstance(self.risk, ONE_OUTCOME_RISKS):
            defaults["head"] = Quantiles()
        if self.members == 1:
            defaults["epistemic_risk"] = Mean()
        return defaults

    def check(self, task: Task) -> None:
        if self.members == 1 and self.epistemic_risk != Mean():
            raise SettingError(
                "epistemic_risk", "one member has nobody to disagree with. Set members above 1."
            )
        if isinstance(self.head, Categorical) and isinstance(self.risk, ONE_OUTCOME_RISKS):
            raise SettingError(
                "risk",
                f"{self.risk} picks one of a categorical head's fixed atoms, so most actions would "
                "tie. Use the quantile head, or a CVaR.",
            )
        low, high = self.bounds(task)
        if not math.isfinite(high - low):
            raise InputError("SENTINEL needs the environment's reward_range to be finite.")
        support = getattr(self.head, "support", None)
        if support and (support[0] > low or support[1] < high):
            warnings.warn(
                f"returns can lie between {low:.3g} and {high:.3g}, so head.support {support} "
                "may clip them. Leave it unset to cover them all.",
                stacklevel=2,
            )

    def bounds(self, task: Task) -> Bounds:
        """The lowest and highest discounted return, the failure penalty included."""
        least, most = (reward / (1 - self.discount) for reward in task.reward_range)
        low, high = min(least, 0) - self.failure_penalty, max(most, 0)
        return low, high if high > low else low + 1

    def init(self, task: Task, key: Array) -> tuple[Ensemble, Replay]:
        weights = self.network.init(task, self.members, self.head.atoms, key)
        model = Ensemble(
            weights=weights,
            target=weights,
            moments=Moments.empty(task),
            optimiser=self._optimiser(task).init(weights),
            passes=jnp.zeros((), jnp.int32),
        )
        rounds = math.ceil(min(self.replay_size, task.steps) / self.round_steps)
        return model, Replay.empty(
            rounds * self.round_length, self.environments, task.observation_shape, self.members
        )

    def decide(
        self, task: Task, model: Ensemble, observation: Array, progress: Array | None = None
    ) -> Int[Array, " env"]:
        outputs = self.network(task, model.weights, model.moments, _batch_last(observation))
        return self.best_action(self.head.distribution(outputs, self.bounds(task)), progress)

    def act(
        self, task: Task, model: Ensemble, observation: Array, progress: Array, key: Array
    ) -> tuple[Int[Array, " env"], Bool[Array, " env"]]:
        best = self.decide(task, model, observation, progress)
        action = self.exploration(best, task.actions, progress, key)
        return action, action != best

    def remember(
        self, task: Task, model: Ensemble, memory: Replay, transitions: Transitions, key: Array
    ) -> tuple[Replay, Lessons]:
        mask_key, sample_key = jax.random.split(key)
        mask = jax.random.bernoulli(
            mask_key, self.mask_probability, (*transitions.action.shape, self.members)
        )
        reward = transitions.reward - self.failure_penalty * transitions.failure
        memory = memory.add(transitions._replace(reward=reward), mask)
        seen = _batch_last(transitions.observation.reshape(-1, *task.observation_shape))

        def prepare() -> Minibatches:
            return self._minibatches(task, model, memory, sample_key)

        if self.schedule == "steady":
            return memory, Lessons(prepare(), Moments.of(task, seen), due=jnp.array(True))
        due = _is_triangular(memory.rounds)
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(prepare))
        return memory, Lessons(
            jax.lax.cond(due, prepare, lambda: nothing), Moments.of(task, seen), due
        )

    def update(self, task: Task, model: Ensemble, batch: Lessons) -> tuple[Ensemble, Array]:
        if self.scale_observations:
            model = model._replace(moments=model.moments.merged(batch.moments))
        learned: tuple[Ensemble, Array] = jax.lax.cond(
            batch.due,
            lambda: self._pass(task, model, batch.minibatches),
            lambda: (model, jnp.float32(jnp.nan)),
        )
        return learned

    def explain(self, task: Task, model: Ensemble, observation: Array) -> Explanation:
        outputs = self.network(task, model.weights, model.moments, _batch_last(observation))
        returns = self.head.distribution(outputs, self.bounds(task))
        weights = self.member_weights(returns)
        risks, means = self.risk.score_sorted(*returns), Mean().score(*returns)
        values, masses = jnp.broadcast_arrays(*returns)
        explanation = Explanation(
            values=values,
            masses=masses,
            member_weights=weights,
            mean=Mean().score(means, weights),
            aleatory_risk=Mean().score(risks, weights),
            epistemic_risk=self.epistemic_risk.score(means, weights),
            composite_risk=self.epistemic_risk.score(risks, weights),
            disagreement=standard_deviation(means - means.mean(axis=0), 1 / self.members),
        )
        return Explanation(*(part.T for part in explanation))

    def member_weights(self, returns: Distribution) -> PerMember:
        """Follow the regularised leader: a member far from the ensemble's mean counts less."""
        if self.ftrl_rate == 0 or self.members == 1:
            return jnp.full(jnp.broadcast_shapes(*map(jnp.shape, returns))[1:], 1 / self.members)
        scores = jax.lax.optimization_barrier(-self.ftrl_rate * self.head.divergences(returns))
        odds = jnp.exp(scores - largest(scores))
        return odds / total(odds)

    def best_action(
        self, returns: Distribution, progress: Array | None = None
    ) -> Int[Array, " batch"]:
        """The action of highest composite risk. `returns` runs over atom, member, action, batch.

        `progress` is given in training, for the warm-up.
        """
        risks = self.risk.score_sorted(*returns)
        if progress is not None and self.risk_warm_up > 0:
            neutrality = jnp.maximum(1 - progress / self.risk_warm_up, 0)
            risks += neutrality * (Mean().score(*returns) - risks)
        risks, weights = jax.lax.optimization_barrier((risks, self.member_weights(returns)))
        scores = jax.lax.optimization_barrier(self.epistemic_risk.score(risks, weights))
        return jnp.argmax(scores, axis=0)

    def _minibatches(self, task: Task, model: Ensemble, memory: Replay, key: Array) -> Minibatches:
        """Sample a pass, and back up each member's returns after the action that all agree on."""
        bounds, progress = self.bounds(task), memory.rounds * (self.round_steps / task.steps)
        sample = memory.sample(
            key,
            self.updates * self.batch_size,
            round_length=self.round_length,
            n_steps=self.n_steps,
            discount=self.discount,
        )
        sample = jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(self.updates, self.batch_size, *x.shape[1:]), 1, -1),
            sample,
        )

        def target(stretch: tuple[Array, Array, Array]) -> Array:
            reward, discount, reached = stretch
            outputs = self.network(task, model.target, model.moments, reached)
            best = self.best_action(self.head.distribution(outputs, bounds), progress)
            after = self.head.distribution(_of_action(outputs, best), bounds)
            return self.head.target(after.backed_up(reward, discount), bounds)

        targets = jax.lax.map(target, (sample.reward, sample.discount, sample.reached))
        return Minibatches(sample.observation, sample.action, targets, sample.mask)

    def _pass(
        self, task: Task, model: Ensemble, minibatches: Minibatches
    ) -> tuple[Ensemble, Array]:
        optimiser, bounds = self._optimiser(task), self.bounds(task)

        def loss(weights: Weights, batch: Minibatches) -> Array:
            outputs = self.network(task, weights, model.moments, batch.observations)
            losses = self.head.loss(_of_action(outputs, batch.actions), batch.targets, bounds)
            return jnp.mean(batch.masks * losses) / self.mask_probability

        def descend(
            carry: tuple[Weights, optax.OptState], batch: Minibatches
        ) -> tuple[tuple[Weights, optax.OptState], Array]:
            weights, state = carry
            value, gradient = jax.value_and_grad(loss)(weights, batch)
            change, state = optimiser.update(gradient, state)
            return (optax.apply_updates(weights, change), state), value

        (weights, state), losses = jax.lax.scan(
            descend, (model.weights, model.optimiser), minibatches
        )
        passes = model.passes + 1
        rate = jnp.where(passes % self.target_period == 0, self.target_rate, 0)
        target = optax.incremental_update(weights, model.target, rate)
        return Ensemble(weights, target, model.moments, state, passes), losses.mean()

    def _optimiser(self, task: Task) -> optax.GradientTransformation:
        if self.final_learning_rate == 1:
            return optax.adam(self.learning_rate)
        rounds = task.steps / self.round_steps
        passes = rounds if self.schedule == "steady" else math.sqrt(2 * rounds)
        updates = math.ceil(passes * self.updates)
        return optax.adam(
            optax.warmup_cosine_decay_schedule(
                init_value=self.learning_rate / 10,
                peak_value=self.learning_rate,
                warmup_steps=min(WARM_UP_UPDATES, updates // 10),
                decay_steps=updates,
                end_value=self.learning_rate * self.final_learning_rate,
            )
        )


def _batch_last(observations: Array) -> Array:
    return jnp.moveaxis(observations.astype(jnp.float32), 0, -1)


def _of_action(
    outputs: Float[Array, "atom member action batch"], action: Int[Array, " batch"]
) -> Float[Array, "atom member batch"]:
    chosen = action == jnp.arange(outputs.shape[2])[:, None]
    return jax.lax.optimization_barrier(total(jnp.where(chosen, outputs, 0), 2))


def _is_triangular(count: Int[Array, ""]) -> Bool[Array, ""]:
    """Whether `count` is one of 1, 3, 6, 10, ..."""
    side = jnp.floor(jnp.sqrt(2.0 * count)).astype(count.dtype)
    return side * (side + 1) // 2 == count
