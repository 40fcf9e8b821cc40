"""`report`: one self-contained HTML page on a run or on several."""

import dataclasses
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tailwise.api.environments import Foreign, Source, is_same, source_of_run
from tailwise.api.evaluating import (
    check_sample,
    episode_count,
    playing,
    reference_policies,
)
from tailwise.api.gathering import gather
from tailwise.api.loading import load
from tailwise.api.outputs import check_destination
from tailwise.api.replaying import MOST_SHOWN, filming, ranked
from tailwise.errors import InputError, check_whole
from tailwise.files import replacing
from tailwise.reports.page.findings import findings_of
from tailwise.reports.page.grouping import plain, sections_of
from tailwise.reports.page.rendering import render_page
from tailwise.reports.page.results import Clip, Group, Reference, RunResult, Section
from tailwise.reports.page.statistics import Calibration, Sample
from tailwise.reports.video.encoding import gif_pieces
from tailwise.reports.video.frames import Replay
from tailwise.runs.filming import film
from tailwise.runs.forecasts import Forecaster
from tailwise.runs.taping import Worst, play_taped

MOST_EPISODES, CLIP_SECONDS = 100_000, 6


@dataclasses.dataclass(frozen=True)
class Report:
    path: Path
    runs: tuple[str, ...]
    """Their names on the page."""
    findings: dict[str, list[str]]
    """The conclusions, by the title of their section."""

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return dataclasses.asdict(self) | {"path": str(self.path)}


def report(
    runs: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    title: str | None = None,
    envs: Sequence[Any] = (),
    episodes: int | None = None,
    seed: int = 0,
    replays: int = 4,
    on_progress: Callable[[str], None] = lambda doing: None,
) -> Report:
    """Evaluate runs afresh, compare them, and write the evidence as one page.

    Args:
        runs: Run folders, or folders with runs anywhere below them.
        out: A name that ends in `.html`.
        title: By default, the environments' names.
        envs: Those of the runs' environments that are your own code, or that a module registers,
            as you gave them to `train`. For any that is left out, the page uses the stored figures.
        episodes: For each run: 2,000 by default on a native environment, and 100 on any other.
        seed: That of the episodes of each group's first run. Its next run gets the next seed.
        replays: The most that the page holds. Each shows the end of a group's worst episode.
        on_progress: Called with a few words on what is being done.
    """
    check_sample(episodes, seed)
    check_whole("episodes", episodes or 1, 1, MOST_EPISODES)
    check_whole("replays", replays, 0, MOST_SHOWN)
    path = Path(out)
    check_destination(path, (".html", ".htm"))
    found, left_out = gather([runs] if isinstance(runs, str | Path) else runs)
    for reason in left_out:
        warnings.warn(reason, stacklevel=2)
    envs = envs if isinstance(envs, list | tuple) else [envs]
    for env in envs:
        if not any(_is_named(run, env) for run in found):
            known = ", ".join(dict.fromkeys(run.record.env.name for run in found))
            raise InputError(f"none of the runs was trained on {env}. They were on: {known}.")
    sections, left = sections_of(found), int(replays)
    for at, section in enumerate(sections):
        if source := _source(section, envs):
            count = episode_count(source, episodes)
            _Survey(section, source, count, int(seed), on_progress).take(
                -(-left // (len(sections) - at))
            )
            left -= len(section.clips)
        if not section.references:
            stored = next((run.references for run in section.runs if run.references), {})
            seeds = max(len(group.runs) for group in section.groups)
            section.references = [Reference(name, [its] * seeds) for name, its in stored.items()]
    on_progress("drawing the figures")
    findings = {section.title: findings_of(section) for section in sections}
    title = plain(title or ", ".join(dict.fromkeys(run.record.env.name for run in found)))
    page = render_page(title, sections, findings, left_out)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    names = tuple(run.name for section in sections for run in section.runs)
    return Report(path, names, {key: list(map(str, its)) for key, its in findings.items()})


def _is_named(run: RunResult, env: Any) -> bool:
    stored = run.record.env
    return (
        env == stored.name
        if isinstance(env, str)
        else is_same(stored, env)
        or (isinstance(env, type) and stored.name.endswith(f":{env.__qualname__}"))
    )


def _source(section: Section, envs: Sequence[Any]) -> Source | None:
    first = section.runs[0]
    try:
        source = source_of_run(
            first.record.env, next((e for e in envs if _is_named(first, e)), None)
        )
        if isinstance(source, Foreign):
            with source.opened():
                pass
    except InputError as error:
        section.notes.append(
            "These figures are those that the runs stored when training ended, and what needs "
            f"fresh episodes is left out. Nothing was played again, because {error}"
        )
        return None
    return source


@dataclasses.dataclass(frozen=True)
class _Survey:
    """Fresh episodes for a section. The k-th run of every group plays the k-th set of them."""

    section: Section
    source: Source
    count: int
    seed: int
    on_progress: Callable[[str], None]

    def take(self, replays: int) -> None:
        section = self.section
        for group in section.groups:
            for place, run in enumerate(group.runs):
                self.on_progress(f"evaluating {run.name}")
                try:
                    self._measure(run, self._seed_of(place))
                except InputError as error:
                    kept = "Its figures are the stored ones" if run.sample else "It has no figures"
                    run.notes.append(f"{kept}, because {error}")
                    warnings.warn(f"{run.name} was not played again: {error}", stacklevel=3)
        self.on_progress("evaluating the reference policies")
        names = reference_policies(self.source)
        section.references = [Reference(name, [self._sample(name, self.seed)]) for name in names]
        if best := section.best_reference:
            places = range(1, max(len(group.runs) for group in section.groups))
            best.samples += [self._sample(best.name, self._seed_of(place)) for place in places]
        filmed = [group for group in section.groups if any(run.worst for run in group.runs)]
        try:
            section.clips += map(self._clip, filmed[:replays])
        except InputError as error:
            section.notes.append(f"There are no replays, because {error}")

    def _seed_of(self, place: int) -> int:
        return (self.seed + place) % 2**32

    def _measure(self, run: RunResult, seed: int) -> None:
        policy, worst = load(run.folder.path), Worst(1)
        forecaster = Forecaster(policy) if Forecaster.serves(policy) else None
        run.sample = self._sample(policy, seed, worst, *filter(None, [forecaster]))
        run.worst = worst.tapes[0]
        if forecaster:
            run.calibration = Calibration.of(
                forecaster.forecasts(), means_only=forecaster.means_only
            )

    def _sample(self, policy: Any, seed: int, *watchers: Any) -> Sample:
        runs = self.section.runs
        can_fail = bool(runs[0].record.env.failure) or any(
            row.failures for r in runs for row in r.rows
        )
        alone = any(run.record.agent.settings.get("environments") == 1 for run in runs)
        with playing(policy, self.source, self.count, seed, alone=alone) as ready:
            played = play_taped(*ready, self.count, seed, watchers)
        return Sample.of(played, seed, can_fail=can_fail)

    def _clip(self, group: Group) -> Clip:
        tapes = [(run.worst, run) for run in group.runs if run.worst]
        tape, run = min(tapes, key=lambda pair: pair[0].standing)
        self.on_progress(f"filming {run.name}")
        policy = load(run.folder.path)
        with filming(policy, self.source, self.count, self.seed) as (actor, camera):
            filmed = film(tape, camera, actor, CLIP_SECONDS)
            title = f"{run.name}: {ranked(1, self.count, tape.total)}"
            scene = Replay(filmed, camera, title, getattr(policy, "threshold", None))
        scene.frame(filmed.ending).quantize().save(still := io.BytesIO(), "png")
        gif = b"".join(gif_pieces(scene, camera.rate))
        return Clip(group, run, len(filmed.shots) / camera.rate, gif, still.getvalue())
