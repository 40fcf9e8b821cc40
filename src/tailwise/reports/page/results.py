"""What a report is about: runs, in groups that differ only in seed, in a section for each task."""

import dataclasses
import functools
from typing import Any, NamedTuple

from tailwise.reports.page.statistics import (
    Calibration,
    Difference,
    Figures,
    Sample,
    joined,
    paired,
    summarise,
)
from tailwise.runs.folder import Record, RunFolder
from tailwise.runs.metrics import Row
from tailwise.runs.taping import Tape

MOST_AGAINST_REFERENCE = 4
"""With more groups than this, only the baseline is compared with the best reference policy."""


class Stressed(NamedTuple):
    """A run's stored stress test."""

    nominal: Sample
    worst: Sample
    summary: dict[str, Any]


@dataclasses.dataclass
class RunResult:
    """What its folder holds, and then what is measured afresh."""

    name: str
    folder: RunFolder
    record: Record
    rows: list[Row]
    steps: int
    """As far as its training has come."""
    sample: Sample | None
    references: dict[str, Sample]
    """As stored."""
    stress: Stressed | None = None
    calibration: Calibration | None = None
    worst: Tape | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.steps >= self.record.task.steps


@dataclasses.dataclass
class Reference:
    """A fixed policy, with a sample for each set of episodes that it has played."""

    name: str
    samples: list[Sample]

    @functools.cached_property
    def figures(self) -> Figures:
        return summarise([joined(self.samples)])


@dataclasses.dataclass(eq=False)
class Group:
    name: str
    tag: str
    """A letter, which marks it in the figures."""
    colour: str
    runs: list[RunResult]

    @property
    def samples(self) -> list[Sample]:
        return [run.sample for run in self.runs if run.sample]

    @functools.cached_property
    def figures(self) -> Figures:
        return summarise(self.samples)

    @property
    def stressed(self) -> list[Stressed]:
        return [run.stress for run in self.runs if run.stress]

    @functools.cached_property
    def stress(self) -> tuple[Figures, Figures]:
        """Nominal and worst. Each run has its own worst conditions."""
        tests = self.stressed
        return summarise([t.nominal for t in tests]), summarise([t.worst for t in tests])

    @functools.cached_property
    def calibration(self) -> Calibration | None:
        seeds = [run.calibration for run in self.runs if run.calibration]
        return Calibration.across(seeds) if seeds else None


class Comparison(NamedTuple):
    group: Group
    against: Group | Reference
    difference: Difference


class Clip(NamedTuple):
    group: Group
    run: RunResult
    seconds: float
    gif: bytes
    still: bytes
    """A PNG of its last frame, for print."""


@dataclasses.dataclass
class Section:
    title: str
    groups: list[Group]
    """The first is the baseline."""
    references: list[Reference] = dataclasses.field(default_factory=list)
    clips: list[Clip] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def runs(self) -> list[RunResult]:
        return [run for group in self.groups for run in group.runs]

    @property
    def seeds(self) -> int:
        """The most that a group has."""
        return max(len(group.runs) for group in self.groups)

    @property
    def scored(self) -> list[Group]:
        return [group for group in self.groups if group.samples]

    def has(self, figure: str) -> bool:
        return bool(self.scored) and all(figure in group.figures for group in self.scored)

    @property
    def is_road(self) -> bool:
        return self.runs[0].record.task.observes_cars or self.has("mean_speed")

    @property
    def failure(self) -> str:
        """The word for one."""
        return "crash" if self.is_road else "failure"

    @property
    def best_reference(self) -> Reference | None:
        """That of the highest mean return."""
        return max(self.references, key=lambda r: r.samples[0].values["mean_return"], default=None)

    @functools.cached_property
    def comparisons(self) -> list[Comparison]:
        groups = self.scored
        rivals: list[tuple[Group, Group | Reference]] = [(group, groups[0]) for group in groups[1:]]
        if reference := self.best_reference:
            few = groups if len(groups) <= MOST_AGAINST_REFERENCE else groups[:1]
            rivals += [(group, reference) for group in few]
        found = ((group, other, paired(group.samples, other.samples)) for group, other in rivals)
        return [Comparison(group, other, gap) for group, other, gap in found if gap]
