"""`sweep`."""

import warnings
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path

from tailwise.sweeps.dispatch import Problems, dispatching
from tailwise.sweeps.grids import Grid, Options, Source, name_of, naming, values_of
from tailwise.sweeps.results import Sweep, SweepProgress, Variant

OnProgress = Callable[[SweepProgress], None]


def sweep(
    source: Source,
    *,
    ray: str | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    on_progress: OnProgress | None = None,
) -> Sweep:
    """Train every variant of a grid with every seed, each on one thread in another process.

    Runs that are finished are kept, and those that were interrupted are resumed. One that fails
    stops no other, and is listed in the result's `failures`.

    Args:
        source: A TOML file, or a mapping of the same shape: the keys of a settings file, `seeds`,
            `batch_seeds` and a `grid`.
        ray: The address of a Ray cluster, as `HOST:PORT` or `auto`.
        workers: The most runs at a time. By default, one for each core.
        out: The folder for all the runs, in place of the file's `out`.
        on_progress: Called at the start, and as each run ends. Without it, failures give a warning.
    """
    grid = Grid.read(source, Options, out)
    with naming(source):
        points = grid.points()
        names = list(map(name_of, points))
        requests = dict(zip(names, map(grid.request, points), strict=True))
    report = on_progress or (lambda _: None)
    problems: Problems = {}
    with dispatching(ray, workers, grid.options.batch_seeds) as dispatcher:
        with naming(source):
            checked = dispatcher.check(requests, len(requests) * len(grid.seeds))
        with dispatcher.holding(grid.out):
            jobs = [dispatcher.jobs(*one, grid.seeds) for one in zip(names, checked, strict=True)]
            is_done = {job.path: job.is_done() for seeds in jobs for job in seeds}
            kept, total = sum(is_done.values()), len(is_done)
            report(SweepProgress(kept, total, f"{total} runs in {grid.out}, {kept} done before"))
            for future in as_completed(set().union(*map(dispatcher.start, jobs))):
                for path, problem in future.result().items():
                    problems[path] = problem
                    news = f"{path} failed: {problem}" if problem else f"{path} is finished"
                    report(SweepProgress(kept + len(problems), total, news))
    variants = [
        Variant.of(name, values_of(point), seeds, problems)
        for name, point, seeds in zip(names, points, jobs, strict=True)
    ]
    result = Sweep(grid.out, variants, trained=list(problems.values()).count(None))
    if result.failures and not on_progress:
        path, problem = next(iter(result.failures.items()))
        warnings.warn(f"{len(result.failures)} runs failed, as {path}: {problem}", stacklevel=2)
    return result
