"""An adaptive policy as one JSON file, with all that it needs to run."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.errors import InputError, check_whole
from tailwise.files import read_saved, replacing
from tailwise.minimax.networks import SeesCounts, SeesPosterior, Weights
from tailwise.minimax.policies import AdaptivePolicy, CountingPolicy, Mixture, PosteriorPolicy
from tailwise.minimax.problem import Problem
from tailwise.planning import Labels, from_outcomes
from tailwise.planning.limits import MOST_STEPS

FORMAT = 1
GRAPH = ("roots", "actions", "first", "follows")


def save_policy(policy: AdaptivePolicy, path: str | Path) -> None:
    """Write a policy from `minimax_policy`, `bayes_optimal` or `UnknownTransitions`."""
    match policy:
        case Mixture():
            graph = {name: getattr(policy, name) for name in ("weights", *GRAPH)}
            content = {"kind": "mixture", **_stored_problem(policy.problem), "graph": graph}
        case PosteriorPolicy():
            task = _stored_problem(policy.problem)
            content = {"kind": "posterior", **task, "weights": policy.weights}
        case CountingPolicy():
            content = {"kind": "counting", **policy.network._asdict(), "weights": policy.weights}
        case _:
            raise InputError(f"only Tailwise's own adaptive policies can be saved, got {policy!r}.")
    text = json.dumps({"format": FORMAT} | content, default=np.ndarray.tolist, allow_nan=False)
    with replacing(Path(path)) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def load_policy(path: str | Path) -> AdaptivePolicy:
    """Read what `save_policy` or `tailwise minimax --out` wrote."""
    return read_saved(path, FORMAT, "a saved minimax policy", _policy)


def _stored_problem(problem: Problem) -> dict[str, Any]:
    mdp = problem.mdp
    return {
        "horizon": problem.horizon,
        "discount": problem.discount,
        "start": mdp.labels.states[problem.start],
        "labels": mdp.labels._asdict(),
        "outcomes": mdp.listing()._asdict(),
    }


def _policy(stored: dict[str, Any]) -> AdaptivePolicy:
    if "by_step" in stored:
        raise ValueError("it is from `solve` or `plan`. Use tailwise.planning.load_policy.")
    if stored["kind"] == "counting":
        for name in SeesCounts._fields:
            check_whole(name, stored[name], 1, MOST_STEPS if name == "horizon" else 2000)
        network = SeesCounts(*(int(stored[name]) for name in SeesCounts._fields))
        return CountingPolicy(network, _weights(stored["weights"], network))
    labels = Labels(*(tuple(stored["labels"][name]) for name in Labels._fields))
    mdp = from_outcomes(**stored["outcomes"], labels=labels)
    problem = Problem.of(mdp, stored["horizon"], stored["discount"], stored["start"])
    if stored["kind"] == "posterior":
        return PosteriorPolicy(problem, _weights(stored["weights"], SeesPosterior.of(problem)))
    return _mixture(stored["graph"], problem)


def _weights(stored: dict[str, Any], network: SeesCounts | SeesPosterior) -> Weights:
    shapes = network.shapes(len(stored["second"]))
    weights = {name: np.array(stored[name], np.float32) for name in shapes}
    if any(w.shape != shapes[name] or not np.isfinite(w).all() for name, w in weights.items()):
        raise ValueError("its weights do not fit its network")
    return weights


def _mixture(stored: dict[str, Any], problem: Problem) -> Mixture:
    weights = np.array(stored["weights"], float)
    roots, actions, first, follows = (np.array(stored[name], np.intp) for name in GRAPH)
    if not (weights.shape == roots.shape and weights.min() >= 0 and abs(weights.sum() - 1) < 1e-9):
        raise ValueError("the weights of its mixture do not total 1")
    # Give each node the state that its parents' events lead to, and check its action there.
    sizes, linked = np.diff(first), follows >= 0
    parents, places = np.repeat(np.arange(len(actions)), sizes), np.arange(len(follows))
    states, events = np.full(len(actions), problem.start), problem.events
    for _ in range(problem.horizon):
        rows, before = states * problem.mdp.actions + actions, states.copy()
        event = ((events.first[rows] - first[:-1])[parents] + places)[linked]
        states[follows[linked]] = events.next_state.take(event, mode="clip")
        if (states == before).all():
            break
    listed = np.diff(events.first).reshape(problem.mdp.allowed.shape)[states, actions]
    offered = problem.mdp.barrier[states, actions] == 0
    if min(actions.min(), roots.min()) < 0 or (states[roots] != problem.start).any():
        raise ValueError("its graph does not begin at the start")
    if not (offered & ((sizes == listed) | (sizes == 0))).all():
        raise ValueError("its graph does not fit its models")
    return Mixture(problem, weights, roots, actions, first, follows)
