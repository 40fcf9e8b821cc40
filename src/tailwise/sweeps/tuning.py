"""`tune`."""

import dataclasses
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from tailwise.api.requests import TrainRequest
from tailwise.errors import LAST_SEED, InputError, check_whole, extra
from tailwise.files import replacing
from tailwise.settings import dotted
from tailwise.sweeps.dispatch import Dispatcher, Problems, dispatching
from tailwise.sweeps.grids import Grid, Point, Range, Source, name_of, naming
from tailwise.sweeps.results import SweepProgress, Variant
from tailwise.sweeps.search import NO_FAILURES, Search, Trial, TuneOptions, number, searching
from tailwise.sweeps.sweeping import OnProgress


@dataclasses.dataclass(frozen=True)
class Tuning:
    path: Path
    trials: list[Trial]
    """The complete ones first, from the best down."""
    winner: Trial
    """Its own figures flatter it, since it was chosen for them."""
    settings: dict[str, Any]
    settings_file: Path
    recheck: Variant
    """The winner's runs on seeds that no trial used."""
    objective: float | None
    """Like the failure rate, the mean over the recheck's runs, unless all failed."""
    failure_rate: float | None
    within_limit: bool
    """Whether the winner kept to any `failure_limit`, both as a trial and in the recheck."""

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        runs = [run for trial in self.trials for run in trial.runs]
        return {
            "path": str(self.path),
            "runs": list(dict.fromkeys(runs + [str(run.path) for run in self.recheck.runs])),
            "failures": {str(path): why for path, why in self.recheck.failures.items()},
            "trials": list(map(dataclasses.asdict, self.trials)),
            "best": {
                "trial": self.winner.number,
                "values": self.winner.values,
                "settings": self.settings,
                "path": str(self.settings_file),
                "objective": self.objective,
                "failure_rate": self.failure_rate,
                "within_limit": self.within_limit,
                "recheck": self.recheck.summary(),
            },
        }


def tune(
    source: Source,
    *,
    ray: str | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    on_progress: OnProgress | None = None,
) -> Tuning:
    """Search a grid with Optuna, recheck the winner on new seeds, and write it as `best.toml`.

    Called again, it continues the same study. `source` is as for `sweep`, but an axis may be a
    range, and it also takes `trials`, `objective`, `failure_limit`, `prune` and `recheck_seeds`.
    The other arguments are those of `sweep`.
    """
    grid = Grid.read(source, TuneOptions, out)
    options, report = grid.options, on_progress or (lambda _: None)
    new_seeds = range(max(grid.seeds) + 1, max(grid.seeds) + 1 + options.recheck_seeds)
    extra("optuna", "tune")
    file = grid.out / "best.toml"
    if isinstance(source, str | Path) and file.exists() and file.samefile(source):
        raise InputError(f"{source} is where the winner would be written. Rename it.")
    with naming(source):
        check_whole("the recheck's last seed", new_seeds[-1], 0, LAST_SEED)
        corners = {name_of(point): grid.request(point) for point in _corners(grid)}
        for request in corners.values():
            _as_toml(request)
    with dispatching(ray, workers, options.batch_seeds) as dispatcher:
        with naming(source):
            tried = dispatcher.check(corners)
            if options.failure_limit is not None and not all(one.may_fail for one in tried):
                raise InputError(NO_FAILURES)
        resolved = [one.settings for one in tried]
        grid = _with_fractions(grid, resolved)
        with dispatcher.holding(grid.out), searching(grid, resolved) as search:
            _run_trials(grid, search, dispatcher, report)
            trials, (winner, point) = search.trials(), search.best()
            request = grid.request(point)
            with replacing(file) as partial:
                partial.write_text(_as_toml(request), encoding="utf-8")
            news = f"Rechecking trial {winner.number} on {len(new_seeds)} new seeds"
            report(SweepProgress(search.total, search.total, news))
            (checked,) = dispatcher.check({"winner": request})
            jobs = dispatcher.jobs(f"trial-{winner.number}", checked, new_seeds)
            problems = _gathered(dispatcher.start(jobs))
    recheck = Variant.of(name_of(point), winner.values, jobs, problems)
    objective, rate = options.score(recheck.runs) if recheck.runs else (None, None)
    within = options.allows(winner.failure_rate) and options.allows(rate)
    if not within:
        where = "its new seeds" if options.allows(winner.failure_rate) else "every trial"
        warnings.warn(f"the search broke its failure_limit on {where}.", stacklevel=2)
    settings = _settings(request)
    return Tuning(grid.out, trials, winner, settings, file, recheck, objective, rate, within)


def _run_trials(
    grid: Grid[TuneOptions], search: Search, dispatcher: Dispatcher, report: OnProgress
) -> None:
    """Several at a time, but not so many that none can learn from another."""
    at_once = min(dispatcher.pool.workers, max(search.total // 3, 2))
    done = len(search.trials())
    report(SweepProgress(done, search.total, f"{search.total} trials in {grid.out}, {done} done"))
    running: dict[Iterator[Any], set[Future[Any]]] = {}
    while running or done < search.total:
        while len(running) < min(at_once, search.total - done):
            running[_trial(grid, search, dispatcher)] = set()
        if all(running.values()):
            wait(set().union(*running.values()), return_when=FIRST_COMPLETED)
        for trial, awaited in list(running.items()):
            step = {future for future in awaited if not future.done()} or next(trial)
            if isinstance(step, Trial):
                del running[trial]
                done += 1
                report(SweepProgress(done, search.total, _news(step)))
            else:
                running[trial] = step


def _trial(
    grid: Grid[TuneOptions], search: Search, dispatcher: Dispatcher
) -> Iterator[set[Future[Any]] | Trial]:
    """Yields what it waits for, seed after seed, and at last how it ended."""
    trial, point = search.ask()
    try:
        checking = dispatcher.checking(grid.request(point))
        yield {checking}
        checked = checking.result()
    except InputError as error:  # settings that are sound apart may not be together
        yield search.fail(trial, str(error))
        return
    jobs = dispatcher.jobs(f"trial-{trial.number}", checked, grid.seeds)
    for count in range(1, len(jobs) + 1):
        started = dispatcher.start(jobs[:count] if grid.options.prune else jobs)
        yield started
        so_far = Variant.of("", {}, jobs[:count], _gathered(started))
        problem = next(iter(so_far.failures.values()), None)
        if ended := search.fail(trial, problem) if problem else search.tell(trial, so_far.runs):
            yield ended
            return


def _gathered(futures: set[Future[Problems]]) -> Problems:
    return {path: problem for future in futures for path, problem in future.result().items()}


def _news(trial: Trial) -> str:
    values = ", ".join(f"{key}={value}" for key, value in trial.values.items())
    rate = "" if trial.failure_rate is None else f", {trial.failure_rate:.1%} fail"
    outcome = trial.problem or f"{trial.objective:.4g}{rate}"
    return f"trial {trial.number} ({values}), {trial.state}: {outcome}"


def _corners(grid: Grid[TuneOptions]) -> list[Point]:
    """Each listed value and each end of a range, beside the first of every other axis."""
    if not grid.axes:
        raise InputError(
            'there is nothing to tune. Add a [grid], such as "agent.discount" = [0.9, 0.99].'
        )
    ends = {
        key: [number(key, end, axis) for end in (axis.low, axis.high)]
        if isinstance(axis, Range)
        else axis
        for key, axis in grid.axes.items()
    }
    first = {key: choices[0] for key, choices in ends.items()}
    return [first | {key: choice} for key, choices in ends.items() for choice in choices]


def _with_fractions(grid: Grid[TuneOptions], resolved: list[dict[str, Any]]) -> Grid[TuneOptions]:
    """A density from 1 to 2 is not just 1 or 2, however its ends are written."""
    fractional = {
        key.replace(".settings.", ".", 1)
        for settings in resolved
        for key, value in dotted(settings["record"]).items()
        if isinstance(value, float)
    }
    ranges = {
        key: axis.replace(low=float(axis.low), high=float(axis.high))
        for key, axis in grid.axes.items()
        if isinstance(axis, Range) and key in fractional
    }
    return dataclasses.replace(grid, axes=grid.axes | ranges)


def _settings(request: TrainRequest) -> dict[str, Any]:
    return request.model_dump(exclude={"seed", "out"}, exclude_defaults=True) | {
        # Dumping would turn a risk measure among these into a table that cannot be read back.
        section: value
        for section in ("env", "agent")
        if (value := getattr(request, section))
    }


def _as_toml(request: TrainRequest) -> str:
    try:
        return extra("tomli_w", "tune").dumps(_settings(request))
    except TypeError as error:
        raise InputError(
            f'{error}, so it could not be written to best.toml. Spell it out, as in "cvar:0.25".'
        ) from None
