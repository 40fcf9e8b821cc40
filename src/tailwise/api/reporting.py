"""`report`: one self-contained HTML page on a run or on several."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tailwise.api.environments import Foreign, Source, source_of_run
from tailwise.api.gathering import gather
from tailwise.api.matches import check_episodes, episode_count
from tailwise.api.outputs import check_destination
from tailwise.api.replaying import MOST_SHOWN
from tailwise.api.surveying import Survey
from tailwise.errors import InputError, check_whole, checked_seed, suggestion
from tailwise.files import replacing
from tailwise.reports.page.findings import findings_of
from tailwise.reports.page.grouping import plain, sections_of
from tailwise.reports.page.rendering import render_page
from tailwise.reports.page.results import Reference, RunResult, Section

MOST_EPISODES = 100_000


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
    envs: Sequence[str] = (),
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
        envs: The `module:NAME` of each of the runs' environments whose code may be imported.
            For any other that is not built in or Gymnasium's own, the stored figures are used.
        episodes: For each run: 2,000 by default on a native environment, and 100 on any other.
        seed: That of the episodes of each group's first run. Its next run gets the next seed.
        replays: The most that the page holds. Each shows the end of a group's worst episode.
        on_progress: Called with a few words on what is being done.
    """
    seed = checked_seed(seed)
    check_episodes(episodes, MOST_EPISODES)
    check_whole("replays", replays, 0, MOST_SHOWN)
    path = Path(out)
    check_destination(path, (".html", ".htm"))
    found, left_out = gather([runs] if isinstance(runs, str | Path) else runs)
    for reason in left_out:
        warnings.warn(reason, stacklevel=2)
    for run in found:
        _drop_outdated_stress(run)
    known = list(dict.fromkeys(run.record.env.name for run in found))
    envs = [envs] if isinstance(envs, str) else envs
    if unknown := [env for env in envs if env not in known]:
        raise InputError(
            f"no run was trained on {unknown[0]}. {suggestion(str(unknown[0]), known)}"
        )
    sections, left = sections_of(found), int(replays)
    for at, section in enumerate(sections):
        if source := _source(section, envs):
            survey = Survey(section, source, episode_count(source, episodes), seed, on_progress)
            survey.play()
            survey.film(math.ceil(left / (len(sections) - at)))
            left -= len(section.clips)
        else:
            stored = next((run.references for run in section.runs if run.references), {})
            section.references = [
                Reference(key, [its] * section.seeds) for key, its in stored.items()
            ]
    on_progress("drawing the figures")
    findings = {section.title: findings_of(section) for section in sections}
    title = plain(title or ", ".join(known))
    page = render_page(title, sections, findings, left_out)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    names = tuple(run.name for section in sections for run in section.runs)
    return Report(path, names, {key: list(map(str, its)) for key, its in findings.items()})


def _drop_outdated_stress(run: RunResult) -> None:
    if run.stress and 0 < (tested := run.stress.summary["steps"]) < run.folder.checkpoint_steps():
        run.stress = None
        run.notes.append(
            f"Its stress test is of an earlier policy, at step {tested:,}, and is not used."
        )


def _source(section: Section, trusted: Sequence[str]) -> Source | None:
    """`None`, with a note on the page, if the environment cannot or may not be made."""
    stored = section.runs[0].record.env
    try:
        source = source_of_run(stored, stored.name if stored.name in trusted else None)
        if isinstance(source, Foreign):
            with source.opened():
                pass
    except InputError as error:
        section.notes.append(
            "These figures are those that the runs stored when training ended, and what needs "
            f"fresh episodes is left out. Nothing was played again, because {error}"
        )
        warnings.warn(f"only the stored figures are used, because {error}", stacklevel=3)
        return None
    return source
