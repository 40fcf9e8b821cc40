"""`stress`: the worst conditions for a policy, within a stated box."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.api.catalogue import REFERENCE_POLICIES
from tailwise.api.environments import Source, with_changes
from tailwise.api.loading import folder_of
from tailwise.api.matches import MOST_EPISODES, Match, episode_count, reference_policies, scored
from tailwise.api.outputs import check_outputs, save_plot
from tailwise.api.resolving import section
from tailwise.driving.road import Driving
from tailwise.envs.boxes import (
    Box,
    check_corners,
    plausible_box,
    stated_box,
    values_at,
    whole_settings,
)
from tailwise.envs.failures import FailureTest
from tailwise.envs.protocol import Environment
from tailwise.envs.varying import Varied
from tailwise.errors import InputError, check_whole
from tailwise.files import write_json
from tailwise.reports.stress import FORMAT, plot_stress
from tailwise.runs.evaluation import Episodes, Evaluation
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import Predictor
from tailwise.runs.stress import LEVELS, Effect, Points, Trials, search

BATCHED_EPISODES, SEPARATE_EPISODES = 40_960, 1600
"""The default length of a search, where conditions can differ within a batch and where not."""
SEPARATE_POINTS = 16
"""Where they cannot, each round of the search makes the environment this many times."""
FEWEST_EPISODES = 400


@dataclasses.dataclass(frozen=True)
class Stress:
    """`nominal` and `worst` are measured on episodes that the search did not see."""

    box: Box
    nominal: Evaluation
    worst: Evaluation
    settings: dict[str, float]
    """The worst conditions, as changes to the environment."""
    objective: str
    """What the search went by: `failure_rate`, or `mean_return` if failures were too rare."""
    effects: dict[str, Effect]
    """From the condition that matters most to the one that matters least."""
    references: dict[str, Evaluation]
    """The cautious reference policies under the worst conditions."""
    searched: int
    seed: int = 0
    steps: int | None = None
    """Those of the checkpoint that was tested, if the policy came from a run folder."""
    path: Path | None = None
    """The file that holds the summary, if it was saved."""

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "format": FORMAT,
            "nominal": self.nominal.summary(),
            "worst": self.worst.summary() | {"settings": self.settings},
            "box": self.box,
            "objective": self.objective,
            "searched": self.searched,
            "seed": self.seed,
            "steps": self.steps,
            "effects": {key: effect._asdict() for key, effect in self.effects.items()},
            "references": {name: its.summary() for name, its in self.references.items()},
        }


def stress(
    policy: Predictor | str | Path,
    env: Any = None,
    *,
    box: Mapping[str, Any] | None = None,
    search_episodes: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    fallback: bool | Predictor = False,
    env_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    encoder: Any = None,
    plot: str | Path | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Stress:
    """Search a box of conditions for the highest failure rate, and measure it again there.

    The test of a run folder on its own environment, with no fallback, is saved in that folder,
    unless it is pretrained or `box` takes the place of a plausible one. The arguments that are not
    listed here are those of `evaluate`.

    Args:
        box: A range for each numeric setting of the environment, as in `{"density": (1, 2)}`.
            By default, a road's plausible box.
        search_episodes: 40,960 by default on a road, and 1,600 where the environment must be made
            anew for each point.
        episodes: Those of each closing measurement.
        plot: A file for the picture of the result.
        on_progress: Called with the episodes that have been searched, and their total.
    """
    check_outputs(None, None, plot)
    match = Match.of(policy, env, seed, episodes, env_settings, failure, encoder, fallback)
    is_run = isinstance(policy, str | Path) and policy not in REFERENCE_POLICIES
    folder = folder_of(str(policy)) if is_run else None
    steps = folder.checkpoint_steps() if folder else None  # now, since training may be going on
    usual = plausible_box(match.source) if isinstance(match.source, Environment) else {}
    ranges, whole = _box_for(match.source, box, usual)
    batched = isinstance(match.source, Driving) and match.source.can_vary(ranges)
    apart, varying = _with_conditions(match, ranges, whole)
    default = BATCHED_EPISODES if batched else SEPARATE_EPISODES
    total, seed = default if search_episodes is None else search_episodes, int(seed)
    check_whole("search_episodes", total, FEWEST_EPISODES, MOST_EPISODES)

    random, seeds = np.random.default_rng(seed), itertools.count((seed + 1) * 2**33)
    searched = 0

    def report(finished: int) -> None:
        if on_progress:
            on_progress(min(searched + finished, total), total)

    def trial(points: Points) -> Trials:
        nonlocal searched
        if batched:
            trials = _together(match, ranges, points, next(seeds), report)
        else:
            trials = _apart(apart, ranges, whole, varying, points, seeds, report)
        searched += len(trials.points)
        return trials

    count = episode_count(match.source, episodes)
    nominal = match.play(count, seed)
    found = search(trial, len(ranges), total, random)
    settings = {
        key: round(value) if key in whole else _tidy(value, *ranges[key])
        for key, value in values_at(ranges, found.worst).items()
    }
    at_worst = match.on(with_changes(match.source, settings))
    cautious = sorted({"brake", "idm"}.intersection(reference_policies(match.source)))
    others = [at_worst, *(Match(name, at_worst.source) for name in cautious)]
    usually, worst, *references = scored(
        [nominal, *(other.play(count, seed) for other in others)],
        can_fail=match.can_fail or found.effects[0].failure_rate is not None,
    )
    objective = "failure_rate" if found.by_failures else "mean_return"
    effects = sorted(
        zip(ranges, found.effects, strict=True),
        key=lambda named: -np.ptp(getattr(named[1], objective)),
    )
    result = Stress(
        box=ranges,
        nominal=usually,
        worst=worst,
        settings=settings,
        objective=objective,
        effects=dict(effects),
        references=dict(zip(cautious, references, strict=True)),
        searched=searched,
        seed=seed,
        steps=steps,
    )
    is_standard = match.is_as_trained and not fallback and usual in ({}, ranges)
    if folder and is_standard and not folder.is_slim():
        result = _saved(result, folder)
    if plot:
        save_plot(plot_stress(result.summary()), plot)
    return result


def _saved(result: Stress, folder: RunFolder) -> Stress:
    """A folder that cannot be written to must not cost the result."""
    try:
        write_json(folder.stress, result.summary())
    except InputError as error:
        warnings.warn(f"the result is not saved in the run: {error}", stacklevel=3)
        return result
    return dataclasses.replace(result, path=folder.stress)


def _box_for(source: Source, given: Mapping[str, Any] | None, usual: Box) -> tuple[Box, set[str]]:
    """The box, and those of its settings that are whole numbers."""
    with section("box"):
        box = stated_box(given) if given else usual
    if not box:
        raise InputError(
            "this environment states no plausible box of conditions. Give a range for one or more "
            "of its settings, as in --box gravity=8:12."
        )
    if not isinstance(source, Environment):
        return box, set()
    check_corners(source, box)
    return box, whole_settings(source, box)


def _with_conditions(match: Match, box: Box, whole: set[str]) -> tuple[Match, list[str]]:
    """A match that takes some of the box's settings as conditions, with no new compilation."""
    source = match.source
    if isinstance(source, Driving):
        return match, [key for key in box if source.can_vary([key])]
    if isinstance(source, Environment) and not whole and (varied := Varied(env=source)).serves(box):
        return match.on(varied), list(box)
    return match, []


def _together(
    match: Match, box: Box, points: Points, seed: int, report: Callable[[int], None]
) -> Trials:
    """Each episode of a compiled batch has its own conditions."""
    played = match.play(len(points), seed, report, conditions=values_at(box, points))
    return Trials(points, played.episodes.returns, played.episodes.failed)


def _apart(
    match: Match,
    box: Box,
    whole: set[str],
    varying: list[str],
    points: Points,
    seeds: Iterator[int],
    report: Callable[[int], None],
) -> Trials:
    """The environment is made anew for each of a few points, which cover the ranges evenly.

    Each has episodes of its own, since the intervals take them all to be independent.
    """
    count = min(max(SEPARATE_POINTS, LEVELS * len(box)), len(points))
    ranks = points[:count].argsort(axis=0).argsort(axis=0)
    low, high = points.min(axis=0), points.max(axis=0)
    chosen, each, waves = low + (high - low) * (ranks + 0.5) / count, len(points) // count, []
    for index, point in enumerate(chosen):
        values = values_at(box, point).items()
        settings = {key: round(value) if key in whole else float(value) for key, value in values}
        conditions = {key: np.full(each, settings.pop(key)) for key in varying}
        at_point = match.on(with_changes(match.source, settings))
        waves.append(at_point.play(each, next(seeds), conditions=conditions).episodes)
        report((index + 1) * each)
    played = Episodes(*map(np.concatenate, zip(*waves, strict=True)))
    return Trials(chosen.repeat([len(w.returns) for w in waves], 0), played.returns, played.failed)


def _tidy(value: float, low: float, high: float) -> float:
    """Rounded to about a hundredth of its range, so that it can be typed."""
    digits = 2 - int(np.floor(np.log10(high - low)))
    return min(max(round(float(value), digits), low), high)
