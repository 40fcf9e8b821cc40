"""Playing a report's runs afresh, so that they can be compared episode by episode."""

import dataclasses
import io
import warnings
from collections.abc import Callable
from typing import Any

from tailwise.api.environments import Source
from tailwise.api.loading import load
from tailwise.api.matches import Match, reference_policies
from tailwise.api.replaying import Studio
from tailwise.errors import InputError
from tailwise.reports.page.results import Clip, Group, Reference, RunResult, Section
from tailwise.reports.page.statistics import Calibration, Sample
from tailwise.reports.video.encoding import gif_pieces
from tailwise.runs.forecasts import Forecaster
from tailwise.runs.taping import Worst, play_taped

CLIP_SECONDS = 6


@dataclasses.dataclass(frozen=True)
class Survey:
    """It fills in a section. The k-th run of every group plays the k-th set of episodes."""

    section: Section
    source: Source
    count: int
    seed: int
    on_progress: Callable[[str], None]

    def play(self) -> None:
        section = self.section
        for group in section.groups:
            for place, run in enumerate(group.runs):
                self.on_progress(f"evaluating {run.name}")
                try:
                    self._measure(run, place)
                except InputError as error:
                    kept = "Its figures are the stored ones" if run.sample else "It has no figures"
                    run.notes.append(f"{kept}, because {error}")
                    warnings.warn(f"{run.name} was not played again: {error}", stacklevel=3)
        self.on_progress("evaluating the reference policies")
        names = reference_policies(self.source)
        section.references = [Reference(name, [self._sample(name, 0)]) for name in names]
        if best := section.best_reference:
            best.samples += [self._sample(best.name, place) for place in range(1, section.seeds)]

    def film(self, most: int) -> None:
        """The worst episode of each of the first groups."""
        groups = [group for group in self.section.groups if any(run.worst for run in group.runs)]
        try:
            self.section.clips += map(self._clip, groups[:most])
        except InputError as error:
            self.section.notes.append(f"There are no replays, because {error}")

    def _measure(self, run: RunResult, place: int) -> None:
        policy, worst = load(run.folder.path), Worst(1)
        critic = Forecaster(policy) if Forecaster.serves(policy) else None
        run.sample = self._sample(policy, place, worst, *filter(None, [critic]))
        run.worst = worst.tapes[0]
        if critic:
            run.calibration = Calibration.of(critic.forecasts(), means_only=critic.means_only)

    def _match(self, policy: Any) -> Match:
        """All play alone if one must, since the batch's size decides which episodes they meet."""
        sizes = [run.record.agent.settings.get("environments") for run in self.section.runs]
        return Match(policy, self.source, alone=1 in sizes)

    def _sample(self, policy: Any, place: int, *watchers: Any) -> Sample:
        seed, runs = (self.seed + place) % 2**32, self.section.runs
        with self._match(policy).ready(self.count, seed) as (actor, batch):
            played = play_taped(actor, batch, self.count, seed, watchers)
        has_failed = any(row.failures for run in runs for row in run.rows)
        return Sample.of(played, seed, can_fail=has_failed)

    def _clip(self, group: Group) -> Clip:
        tapes = [(run.worst, run) for run in group.runs if run.worst]
        tape, run = min(tapes, key=lambda pair: pair[0].standing)
        self.on_progress(f"filming {run.name}")
        with Studio.opened(self._match(load(run.folder.path)), self.count, self.seed) as studio:
            scene = studio.scene(tape, CLIP_SECONDS, run.name)
        scene.frame(scene.film.ending).save(still := io.BytesIO(), "png", optimize=True)
        gif = b"".join(gif_pieces(scene, studio.camera.rate))
        return Clip(group, run, len(scene.film.shots) / studio.camera.rate, gif, still.getvalue())
