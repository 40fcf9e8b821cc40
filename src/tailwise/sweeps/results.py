"""What a sweep gives back: its variants, their runs, and figures over seeds."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from tailwise.errors import InputError, suggestion
from tailwise.risk import Estimate, PiecewiseDistortion, estimate
from tailwise.runs.folder import RunFolder
from tailwise.runs.metrics import Row, read_metrics
from tailwise.sweeps.jobs import RETURNS, Job

INTERQUARTILE_MEAN = PiecewiseDistortion((0, 0, 0.5, 1, 1))
FIGURES = ("failure_rate", "mean_return", "cvar_return", "mean_reward")


@dataclasses.dataclass(frozen=True)
class SavedRun:
    """A finished run, read from its folder as it is needed. `tailwise.load` gives its policy."""

    path: Path
    seed: int

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """`evaluation.json`."""
        return json.loads(RunFolder(self.path).evaluation.read_bytes())

    @functools.cached_property
    def metrics(self) -> list[Row]:
        return read_metrics(RunFolder(self.path).metrics)

    @functools.cached_property
    def returns(self) -> np.ndarray:
        """Of each episode of the closing evaluation."""
        return np.loadtxt(self.path / RETURNS, skiprows=1, ndmin=1)

    def score(self, figure: str) -> float:
        """A number of the evaluation or of the training. NaN if the environment has none."""
        found = self.summary | self.summary["evaluation"]
        numbers = [key for key, value in found.items() if isinstance(value, int | float | None)]
        if figure not in numbers:
            raise InputError(f"a run has no figure {figure!r}. {suggestion(figure, numbers)}")
        return math.nan if found[figure] is None else found[figure]


@dataclasses.dataclass(frozen=True)
class Variant:
    """One point of the grid, with a run for each seed that did not fail."""

    name: str
    values: dict[str, Any]
    """Its value on each axis; for a table of several settings, the table's name."""
    path: Path
    runs: list[SavedRun]
    failures: dict[Path, str]

    @classmethod
    def of(
        cls, name: str, values: dict[str, Any], jobs: list[Job], problems: Mapping[Path, str | None]
    ) -> Self:
        failures = {job.path: problem for job in jobs if (problem := problems.get(job.path))}
        runs = [SavedRun(job.path, job.seed) for job in jobs if job.path not in failures]
        return cls(name, values, jobs[0].path.parent, runs, failures)

    def scores(self, figure: str = "mean_return") -> np.ndarray:
        """One for each run: any number in `evaluation.json`, such as `training_failures`."""
        return np.array([run.score(figure) for run in self.runs], float)

    def estimate(self, figure: str = "mean_return") -> Estimate | None:
        """The interquartile mean over seeds, with a 95% bootstrap interval, if there are scores."""
        scores = self.scores(figure)
        scores = scores[~np.isnan(scores)]
        return estimate(INTERQUARTILE_MEAN, scores) if len(scores) else None

    def curves(self, column: str = "mean_return") -> np.ndarray:
        """A column of `metrics.csv`, such as `steps`, with a row for each run."""
        if column not in Row._fields:
            raise InputError(f"there is no column {column!r}. {suggestion(column, Row._fields)}")
        return np.array([[getattr(row, column) for row in run.metrics] for run in self.runs])

    def reference(self, name: str) -> dict[str, Any]:
        """The figures of a reference policy, such as `random`, on the first run's episodes."""
        return self.runs[0].summary["references"][name]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        found = {figure: self.estimate(figure) for figure in FIGURES}
        return {
            "name": self.name,
            "path": str(self.path),
            "seeds": [run.seed for run in self.runs],
            **{
                figure: one and {"value": one.value, "interval": one.interval.summary()}
                for figure, one in found.items()
            },
        }


@dataclasses.dataclass(frozen=True)
class Sweep:
    path: Path
    variants: list[Variant]
    """In the grid's order: the last axis changes fastest."""
    trained: int
    """The runs that this call finished. The others were found finished."""

    @property
    def runs(self) -> list[Path]:
        return list(dict.fromkeys(run.path for variant in self.variants for run in variant.runs))

    @property
    def failures(self) -> dict[Path, str]:
        return {path: why for variant in self.variants for path, why in variant.failures.items()}

    @property
    def shares_its_folder(self) -> bool:
        """Whether the folder also has the runs of other variants, as after a change of the file."""
        used = {record.parent.parent for record in self.path.glob("*/*/run.json")}
        return not used <= {variant.path for variant in self.variants}

    def __getitem__(self, values: Any) -> Variant:
        """The variant with these values, in the order of the axes: `sweep["mean", 1.5]`."""
        wanted = list(values) if isinstance(values, tuple) else [values]
        for variant in self.variants:
            if list(variant.values.values()) == wanted:
                return variant
        raise KeyError(
            f"{values!r}: the first variant is {tuple(self.variants[0].values.values())}"
        )

    def __iter__(self) -> Iterator[Variant]:
        return iter(self.variants)

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "path": str(self.path),
            "runs": list(map(str, self.runs)),
            "trained": self.trained,
            "failures": {str(path): problem for path, problem in self.failures.items()},
            "variants": [variant.summary() for variant in self.variants],
        }


@dataclasses.dataclass(frozen=True)
class SweepProgress:
    """`done` and `total` count runs, or in tuning, trials."""

    done: int
    total: int
    news: str
    """What has just happened, as a line for a log."""
