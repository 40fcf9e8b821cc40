"""Sorting runs into sections and groups, and naming each by what sets it apart."""

import collections
import itertools
import json
import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from tailwise.reports.page.results import Group, RunResult, Section
from tailwise.settings import dotted

COLOURS = ("#1f5fa8", "#d9822b", "#2a9168", "#a8458b", "#6b5fc7", "#8a6d3b", "#2b9bb3", "#7d8c1f")
MOST_NAMED, LONGEST_VALUE = 3, 40
"""A name has all the differing settings if they are this few, and otherwise those that it needs."""
LEADING = ("risk", "epistemic_risk")
ABSOLUTE_PATH = re.compile(r"""(?<![\w.:/\\<~])(?:[A-Za-z]:)?[/\\]+(?:[^/\\'"\n,:<>]+[/\\]+)+""")
Flat = dict[str, Any]


def sections_of(runs: Sequence[RunResult]) -> list[Section]:
    tasks = _split(runs, lambda run: [run.record.env.name, env_settings(run)])
    labels = [(task[0].record.env.name, env_settings(task[0])) for task in tasks]
    titles = _names(labels, always=True, marks=[""] * len(tasks))
    return [Section(title, _groups(task)) for title, task in zip(titles, tasks, strict=True)]


def env_settings(run: RunResult) -> Flat:
    env = run.record.env
    return dotted(env.settings) | ({"failure": env.failure} if env.failure else {})


def agent_settings(run: RunResult) -> Flat:
    """With the length of training, and the adversary of robust training."""
    record = run.record
    flat = dotted(record.agent.settings) | {
        "steps": record.task.steps,
        "robust": bool(record.robust),
    }
    if record.robust:
        flat |= dotted({"robust": record.robust.model_dump(mode="json")})
    return {key: value for key, value in flat.items() if key != "default_steps"}


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(itertools.chain(LEADING, *settings))
    return [key for key in keys if len({json.dumps(flat.get(key)) for flat in settings}) > 1]


def spelled(value: Any) -> str:
    """A setting's value, as `--set` takes it.

    >>> spelled([64, 64]), spelled("/home/me/my models/a.csv"), spelled(True)
    ('[64, 64]', 'a.csv', 'true')
    """
    if isinstance(value, str):
        is_path = value.startswith("/") or PureWindowsPath(value).is_absolute()
        return plain(PureWindowsPath(value).name if is_path else value)
    return plain(json.dumps(value, ensure_ascii=False))


def plain(text: str) -> str:
    """Fit to send to someone else: printable, and with no folders before a file's name.

    >>> plain("cannot read /home/me/runs/a/metrics.csv: runs/a is\\x00 25 m/s")
    'cannot read metrics.csv: runs/a is? 25 m/s'
    """
    return "".join(c if c.isprintable() else "?" for c in ABSOLUTE_PATH.sub("", text))


def _groups(runs: list[RunResult]) -> list[Group]:
    """An unfinished run is not averaged with finished ones."""
    groups = _split(runs, lambda run: [run.record.agent.name, agent_settings(run), run.finished])
    groups.sort(key=lambda group: _precedence(group[0]))
    labels = [(group[0].record.agent.name, agent_settings(group[0])) for group in groups]
    names = _names(
        labels, always=False, marks=[" (unfinished)" * (not g[0].finished) for g in groups]
    )
    holders = collections.Counter(seed for g in groups for seed in {run.record.seed for run in g})
    return [
        Group(name, _tag(at), COLOURS[at % len(COLOURS)], _in_pairing_order(group, holders))
        for at, (name, group) in enumerate(zip(names, groups, strict=True))
    ]


def _precedence(run: RunResult) -> tuple[bool, ...]:
    """The plainest goes first, as the baseline."""
    return (
        not run.finished,
        run.record.agent.settings.get("risk") != "mean",
        bool(run.record.robust),
    )


def _in_pairing_order(runs: list[RunResult], holders: Mapping[int, int]) -> list[RunResult]:
    """The seeds that most groups have go first, so that equal places hold equal seeds.

    A second run of one seed is no further evidence, and is left out.
    """
    kept: dict[int, RunResult] = {}
    for run in runs:
        if (first := kept.setdefault(run.record.seed, run)) is not run:
            first.notes.append(f"{run.name} has the same settings and seed, and is left out.")
    return [kept[seed] for seed in sorted(kept, key=lambda seed: (-holders[seed], seed))]


def _split(runs: Iterable[RunResult], key: Callable[[RunResult], Any]) -> list[list[RunResult]]:
    parts = collections.defaultdict(list)
    for run in runs:
        parts[json.dumps(key(run), sort_keys=True)].append(run)
    return list(parts.values())


def _names(parts: list[tuple[str, Flat]], *, always: bool, marks: Sequence[str]) -> list[str]:
    """Each by its kind, `always` or where kinds differ, and by how it differs from its kind."""
    kinds = dict.fromkeys(kind for kind, _ in parts)
    telling = {kind: _telling([flat for its, flat in parts if its == kind]) for kind in kinds}
    names, taken = [], collections.Counter[str]()
    for (kind, flat), mark in zip(parts, marks, strict=True):
        words = [f"{plain(key)}={_cut(spelled(flat[key]))}" for key in telling[kind] if key in flat]
        name = ", ".join([plain(kind)] * (always or len(kinds) > 1 or not words) + words) + mark
        taken[name] += 1
        names.append(name if taken[name] == 1 else f"{name} ({taken[name]})")
    return names


def _telling(settings: list[Flat]) -> list[str]:
    def distinct(keys: list[str]) -> int:
        return len({json.dumps([flat.get(key) for key in keys]) for flat in settings})

    keys, needed = differing(settings), list[str]()
    if len(keys) <= MOST_NAMED:
        return keys
    for key in keys:
        if distinct([*needed, key]) > distinct(needed):
            needed.append(key)
    return needed


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"


def _tag(index: int) -> str:
    """
    >>> _tag(0), _tag(26)
    ('A', 'A2')
    """
    lap, letter = divmod(index, 26)
    return string.ascii_uppercase[letter] + (str(lap + 1) if lap else "")
