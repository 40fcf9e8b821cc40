"""The Optuna study behind `tune`: what to try next, what to give up on, and what is best."""

import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tailwise.errors import InputError, extra
from tailwise.risk import Mean, Risk
from tailwise.settings import Share, dotted
from tailwise.sweeps.grids import MOST_RUNS, Choice, Grid, Options, Point, Range, values_of
from tailwise.sweeps.results import SavedRun

NO_FAILURES = (
    "failure_limit needs an environment that reports failures. On a Gymnasium one, say what "
    'counts, as in failure = "terminated".'
)
OVER_THE_LIMIT = -1e12
"""Times 1 + its failure rate, the value of a trial that fails too often. The sampler and the pruner
then both rank it below all that do not, which Optuna's constraints do only for the sampler."""


class TuneOptions(Options):
    seeds: Any = 3
    """For each trial."""
    trials: Annotated[int, Field(ge=1, le=MOST_RUNS)] = 30
    objective: Risk = Mean()
    """The measure of a run's evaluation returns whose mean over seeds is maximised."""
    failure_limit: Share | None = None
    """The highest failure rate, as a mean over seeds, that a winner may have."""
    prune: bool = True
    recheck_seeds: Annotated[int, Field(ge=1, le=1000)] = 5

    def score(self, runs: list[SavedRun]) -> tuple[float, float | None]:
        """The objective, and the failure rate if the environment reports one."""
        rate = float(np.mean([run.score("failure_rate") for run in runs]))
        if np.isnan(rate) and self.failure_limit is not None:
            raise InputError(NO_FAILURES)
        value = float(np.mean([self.objective(run.returns) for run in runs]))
        return value, None if np.isnan(rate) else rate

    def allows(self, rate: float | None) -> bool:
        return self.failure_limit is None or (rate or 0) <= self.failure_limit


@dataclasses.dataclass(frozen=True)
class Trial:
    number: int
    state: str
    """`complete`, `pruned` or `failed`."""
    values: dict[str, Any]
    """Its value on each axis."""
    runs: list[str]
    objective: float | None = None
    """Like the failure rate, the mean over its runs."""
    failure_rate: float | None = None
    problem: str | None = None


class Search:
    def __init__(self, grid: Grid[TuneOptions], resolved: Any, optuna: Any, storage: Any) -> None:
        self._grid, self._states = grid, optuna.trial.TrialState
        self.total = int(min(grid.options.trials, grid.size))
        at_random = min(max(self.total // 3, 2), 10)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=min(at_random, 5))
        self._study = study = optuna.create_study(
            storage=storage,
            study_name="tailwise",
            direction="maximize",
            load_if_exists=True,
            pruner=pruner if grid.options.prune else optuna.pruners.NopPruner(),
        )
        self._refuse_another_search(resolved)
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=at_random,
            constant_liar=True,
            seed=len(study.trials),  # a restart must not draw the first trials again
        )
        for interrupted in study.get_trials(states=[self._states.RUNNING]):
            study.tell(interrupted.number, state=self._states.FAIL)
        failed = study.get_trials(states=[self._states.FAIL])
        self._replaced = {trial.number for trial in failed}
        kept = [_params(trial) for trial in study.trials if trial.number not in self._replaced]
        wanted, is_whole = list(map(_params, failed)), grid.size == self.total
        if is_whole:
            wanted += [{key: one.label for key, one in point.items()} for point in grid.points()]
        known = {frozenset(params.items()) for params in kept}
        for key, params in {frozenset(params.items()): params for params in wanted}.items():
            if key not in known and len(params) == len(grid.axes):
                study.enqueue_trial(params)
                kept.append(params)
        if is_whole:
            self.total = len(kept)  # an earlier, shorter search may have tried a point twice

    def ask(self) -> tuple[Any, Point]:
        trial = self._study.ask()
        for key, axis in self._grid.axes.items():
            if isinstance(axis, Range):
                whole = isinstance(axis.low, int) and isinstance(axis.high, int)
                suggest = trial.suggest_int if whole else trial.suggest_float
                suggest(key, axis.low, axis.high, log=axis.log)
            else:
                trial.suggest_categorical(key, [choice.label for choice in axis])
        return trial, self._point(trial.params)

    def tell(self, trial: Any, runs: list[SavedRun]) -> Trial | None:
        """Take in a trial's runs so far. Gives `None` if it should go on to its next seed."""
        objective, rate = self._grid.options.score(runs)
        value = objective if self._grid.options.allows(rate) else OVER_THE_LIMIT * (1 + (rate or 0))
        trial.report(value, len(runs))
        folders = [run.path.relative_to(self._grid.out).as_posix() for run in runs]
        if len(runs) == len(self._grid.seeds):
            return self._end(trial, ["complete", folders, objective, rate], values=value)
        if trial.should_prune():
            return self._end(trial, ["pruned", folders, objective, rate], state=self._states.PRUNED)
        return None

    def fail(self, trial: Any, problem: str) -> Trial:
        return self._end(trial, ["failed", [], None, None, problem], state=self._states.FAIL)

    def trials(self) -> list[Trial]:
        """Those that have ended, the best first, without those that a restart replaced."""
        return list(map(self._described, self._ranked()))

    def best(self) -> tuple[Trial, Point]:
        best = self._ranked()[0]
        if best.state != self._states.COMPLETE:
            raise InputError(f"every trial failed. The first said: {self._described(best).problem}")
        return self._described(best), self._point(best.params)

    def _ranked(self) -> list[Any]:
        states = [self._states.COMPLETE, self._states.PRUNED, self._states.FAIL]
        ended = (t for t in self._study.get_trials(states=states) if t.number not in self._replaced)
        return sorted(ended, key=lambda trial: (states.index(trial.state), -(trial.value or 0)))

    def _end(self, trial: Any, outcome: list[Any], **told: Any) -> Trial:
        trial.set_user_attr("outcome", outcome)
        return self._described(self._study.tell(trial, **told))

    def _point(self, params: dict[str, Any]) -> Point:
        return {
            key: number(key, params[key], axis)
            if isinstance(axis, Range)
            else next(choice for choice in axis if choice.label == params[key])
            for key, axis in self._grid.axes.items()
        }

    def _described(self, trial: Any) -> Trial:
        state, folders, *outcome = trial.user_attrs["outcome"]
        runs = [str(self._grid.out / folder) for folder in folders]
        return Trial(trial.number, state, values_of(self._point(trial.params)), runs, *outcome)

    def _refuse_another_search(self, resolved: Any) -> None:
        grid = self._grid
        given = {
            **{key: value for key, value in grid.shared.items() if key != "out"},
            "grid": grid.axes,
            "seeds": grid.seeds,
            "objective": grid.options.objective,
            "failure_limit": grid.options.failure_limit,
        }
        now = {key: json.dumps(value, default=str) for key, value in dotted(given).items()}
        digest = hashlib.sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()
        now["default, or other content in a file that its settings name"] = digest
        then = self._study.user_attrs.get("search", now)
        if changed := [key for key in now | then if now.get(key) != then.get(key)]:
            raise InputError(
                f"the study in {grid.out} began with another {changed[0]}. Change it back, choose "
                f"another out, or delete {grid.out / 'study.db'} to start again and keep the runs."
            )
        self._study.set_user_attr("search", now)


def _params(trial: Any) -> dict[str, Any]:
    """One that waits in the queue has drawn none yet."""
    return trial.system_attrs.get("fixed_params", trial.params)


def number(key: str, drawn: float, axis: Range) -> Choice:
    """Three digits are all that matter, and what the settings file should show.

    >>> number("x", 0.123456, Range(low=0, high=1)).value
    0.123
    >>> number("x", 0.999123456, Range(low=0.99, high=0.9999)).value
    0.99912
    """
    width = axis.high - axis.low
    decimals = 2 - math.floor(math.log10(min(abs(drawn) or width, width)))
    value = drawn if isinstance(drawn, int) else round(drawn, decimals)
    value = min(max(value, axis.low), axis.high)
    return Choice(value, {key: value})


@contextlib.contextmanager
def searching(grid: Grid[TuneOptions], resolved: Any) -> Iterator[Search]:
    """`resolved` is what the settings come to, with defaults and the content of named files."""
    optuna, sqlalchemy = extra("optuna", "tune"), extra("sqlalchemy", "tune")
    file = grid.out / "study.db"
    url = sqlalchemy.URL.create("sqlite", database=str(file.absolute())).render_as_string()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            storage = optuna.storages.RDBStorage(url)
            cleanup.callback(storage.engine.dispose)
            yield Search(grid, resolved, optuna, storage)
        except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
            raise InputError(f"cannot use the study in {file}: {cause}.") from None
