"""A policy as one JSON file."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.files import read_saved, replacing
from tailwise.planning.limits import MOST_STAGED, check_timing
from tailwise.planning.mdp import Labels
from tailwise.planning.policy import Budget, TabularPolicy

FORMAT = 1


def save_policy(policy: TabularPolicy, path: str | Path) -> None:
    """Write the whole policy. `policy` in the file is only its first step, for people to read."""
    content: dict[str, Any] = {
        "format": FORMAT,
        **policy.summary(),
        "discount": policy.discount,
        "horizon": policy.horizon,
        "states": policy.labels.states,
        "actions": policy.labels.actions,
        "by_step": _runs(policy.actions.T),
    }
    if policy.budget:
        target, low, spacing, actions = policy.budget
        grid = {"target": target, "low": low.tolist(), "spacing": spacing.tolist()}
        content["by_budget"] = grid | _runs(actions)
    fields = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in content.items())
    text = "{\n  " + ",\n  ".join(fields) + "\n}\n"  # a field to a line
    with replacing(Path(path)) as partial:
        partial.write_text(text, encoding="utf-8")


def load_policy(path: str | Path) -> TabularPolicy:
    """Read what `save_policy`, `tailwise solve --out` or `tailwise plan --out` wrote."""
    return read_saved(path, FORMAT, "a saved policy", _policy)


def _policy(stored: dict[str, Any]) -> TabularPolicy:
    labels = Labels(tuple(stored["states"]), tuple(stored["actions"]))
    check_timing(stored["discount"], stored["horizon"])
    terminal = np.array([state not in stored["policy"] for state in labels.states])
    actions = _table(stored["by_step"], labels).reshape(len(terminal), -1).T
    budget = None
    if grid := stored.get("by_budget"):
        low, spacing = np.array([grid["low"], grid["spacing"]], float).reshape(2, len(terminal))
        table = _table(grid, labels).reshape(grid["shape"][0], len(terminal), grid["shape"][2])
        budget = Budget(float(grid["target"]), low, spacing, table)
    horizon = stored["horizon"] and int(stored["horizon"])
    timing = (stored["discount"], horizon, labels.state_index(stored["start"]))
    policy = TabularPolicy(actions, terminal, labels, *timing, budget)
    if policy.first_actions() != stored["policy"]:
        raise ValueError("its 'policy' has been edited, and no longer agrees with its tables")
    return policy


def _runs(table: np.ndarray) -> dict[str, list[int]]:
    """A table of actions by the lengths of its runs, which are long along its last axis."""
    flat = table.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    lengths = np.diff(starts, append=len(flat))
    return {"shape": list(table.shape), "runs": flat[starts].tolist(), "lengths": lengths.tolist()}


def _table(stored: dict[str, Any], labels: Labels) -> np.ndarray:
    runs, size = np.array(stored["runs"], int), math.prod(stored["shape"])
    known = runs.min() >= 0 and runs.max() < len(labels.actions)
    if not known or sum(stored["lengths"]) != size or size > 2 * MOST_STAGED:
        raise ValueError("a table of actions does not add up")
    runs = runs.astype(np.min_scalar_type(len(labels.actions)))
    return runs.repeat(stored["lengths"]).reshape(stored["shape"])
