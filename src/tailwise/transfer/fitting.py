"""From a target's log and some sources to a model, a policy, and how far to trust them."""

import dataclasses
import itertools
import typing
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError, suggestion
from tailwise.planning import MDP, LinearSystem, TabularPolicy, best_linear_policy, optimum
from tailwise.planning.limits import check_discount
from tailwise.risk.intervals import tail_mass
from tailwise.transfer.bounds import Gaps, gaps, loss_bound
from tailwise.transfer.linear import LinearData, LinearHull
from tailwise.transfer.simplex import Assumption
from tailwise.transfer.tabular import Impossible, TabularData, TabularHull
from tailwise.transfer.tallies import Tally, shared_labels
from tailwise.transfer.trajectories import LinearSource, Steps


class LinearPolicy(NamedTuple):
    """Its action is `(1, state) @ matrix`."""

    matrix: np.ndarray
    states: Sequence[str]
    actions: Sequence[str]

    def act(self, state: Any) -> np.ndarray:
        return self.matrix[0] + np.asarray(state, float) @ self.matrix[1:]

    def summary(self) -> dict[str, Any]:
        rules = {
            action: {"offset": offset, "gains": dict(zip(self.states, gains, strict=True))}
            for action, (offset, *gains) in zip(self.actions, self.matrix.T.tolist(), strict=True)
        }
        return {"policy": rules}


class Weighing(NamedTuple):
    """What the target's data say of the sources, each in the order given."""

    sources: list[str]
    weights: np.ndarray
    intervals: np.ndarray
    """(source, 2), over all mixtures."""
    indistinct: list[str]
    """The sources whose weights the data leave open."""
    p_value: float
    """That of the hypothesis that the target is a mixture of the sources."""
    confidence: float
    transitions: int

    @property
    def realisable(self) -> bool:
        """False if the data rule out every mixture. Few data rule out little."""
        return self.p_value > 1 - self.confidence


@dataclasses.dataclass(frozen=True, eq=False)
class Transfer:
    weighing: Weighing
    model: MDP | LinearSystem
    planned_in: str
    """Which `model` is: the best `source`, the `mixture`, or the `log`'s own."""
    policy: TabularPolicy | LinearPolicy | None
    """`None` for trajectories without actions or without known rewards."""
    discount: float
    gap: float
    """The estimated distance from the target to the hull."""
    gaps: Gaps | None = None
    bound: float | None = None
    """The most that the mixture's policy loses, at the given confidence, if rewards are alike."""
    impossible: Sequence[Impossible] = ()
    no_action: Sequence[str] = ()
    """Where every source is a log, the states that `model` ends in for want of a logged action."""

    @property
    def weights(self) -> np.ndarray:
        return self.weighing.weights

    @property
    def realisable(self) -> bool:
        return self.weighing.realisable

    def summary(self) -> dict[str, Any]:
        return {
            **self.weighing._asdict(),
            "weights": self.weights.tolist(),
            "intervals": self.weighing.intervals.tolist(),
            "realisable": self.realisable,
            "gap": self.gap,
            "bound": self.bound,
            "impossible": [each._asdict() for each in self.impossible],
            "no_action": list(self.no_action),
            "planned_in": self.planned_in,
            "discount": self.discount,
            "policy": self.policy and self.policy.summary()["policy"],
        }


def check_request(discount: float, assume: str, confidence: float) -> None:
    check_discount(discount)
    tail_mass(confidence)
    if assume not in (known := typing.get_args(Assumption)):
        raise InputError(f"assume cannot be {assume!r}. {suggestion(str(assume), known)}")


def transfer_tabular(
    target: Tally, sources: Sequence[Tally], discount: float, assume: Assumption, confidence: float
) -> Transfer:
    labels, ends = shared_labels(sources), bool((target.next_state < 0).any())
    data = TabularHull(sources, labels, ends=ends).given(target)
    weighing = _weigh(data, assume, confidence)
    planned_in, weights = _choice(weighing, assume), weighing.weights
    model = data.own_model(weights) if planned_in == "log" else data.mixture(weights)
    model = _without_unused_end(model)
    start = int(model.terminal.argmin())
    policy = TabularPolicy.of(model, optimum(model, discount).actions, discount, None, start)
    found = gaps(data, weights, confidence)
    paid = np.concatenate([[0], target.reward, *(source.reward for source in sources)])
    bound = loss_bound(min(sum(found), 2), discount, float(np.ptp(paid)))
    unknown = model.terminal & all(source.logged for source in sources)
    return Transfer(
        *(weighing, model, planned_in, policy, discount, found.realisability, found),
        bound=bound if discount < 1 else None,
        impossible=data.impossible,
        no_action=list(itertools.compress(labels.states[:-1], unknown)),
    )


def transfer_linear(
    target: Steps,
    sources: Sequence[LinearSource],
    discount: float,
    assume: Assumption,
    confidence: float,
    columns: tuple[Sequence[str], Sequence[str]] = ((), ()),
) -> Transfer:
    """The cost is the sources', unless they have none or the target's rewards rule it out."""
    hull, sizes = LinearHull(sources), (target.state.shape[1], target.action.shape[1])
    hull.check_sizes("the log", *sizes)
    data = LinearData(hull, target.moments())
    weighing = _weigh(data, assume, confidence)
    planned_in, weights = _choice(weighing, assume), weighing.weights
    model = data.own_model(weights) if planned_in == "log" else data.mixture(weights)
    model = dataclasses.replace(model, cost=target.cost_beside(model.cost, confidence))
    policy = None
    if model.actions and model.cost is not None:
        names = (given or list(map(str, range(n))) for given, n in zip(columns, sizes, strict=True))
        policy = LinearPolicy(best_linear_policy(model, discount), *names)
    elif model.actions and target.reward is not None:
        warnings.warn("the rewards do not determine a quadratic: no policy.", stacklevel=2)
    return Transfer(
        weighing, model, planned_in, policy, discount, data.gap(data.likelihood.fit("hull"))
    )


def _weigh(data: TabularData | LinearData, assume: Assumption, confidence: float) -> Weighing:
    likelihood, names = data.likelihood, data.hull.names
    intervals = likelihood.intervals(confidence)
    indistinct = [names[index] for index in np.flatnonzero(likelihood.indistinct(intervals))]
    p_value = data.p_value(likelihood.fit("hull"), np.random.default_rng(0))
    weights = likelihood.fit(assume)
    return Weighing(names, weights, intervals, indistinct, p_value, confidence, data.count)


def _choice(weighing: Weighing, assume: Assumption) -> str:
    if assume == "source":
        return "source"
    return "mixture" if assume == "hull" or weighing.realisable else "log"


def _without_unused_end(model: MDP) -> MDP:
    """So that the policy fits the sources' own files."""
    transitions, last = model.transitions, model.states - 1
    if transitions[..., -1].any() if model.dense else (transitions.indices == last).any():
        return model
    transitions = transitions[:-1, :, :-1] if model.dense else transitions[: -model.actions, :-1]
    labels = model.labels._replace(states=model.labels.states[:-1])
    return MDP(transitions, model.rewards[:-1], model.allowed[:-1], labels)
