"""Finding the runs of a report, and reading what their folders hold."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tailwise.api.resolving import described, rebuilt
from tailwise.errors import InputError
from tailwise.reports.page.grouping import plain
from tailwise.reports.page.results import RunResult, Stressed
from tailwise.reports.page.statistics import Sample
from tailwise.reports.stress import effects_table, read_stress
from tailwise.runs.folder import Named, RunFolder
from tailwise.runs.metrics import read_metrics

MOST_RUNS = 1000
DAMAGED = OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError


def gather(places: Iterable[str | Path]) -> tuple[list[RunResult], list[str]]:
    """The runs at or below these places, and why any others were left out."""
    folders = list(dict.fromkeys(path.resolve() for place in places for path in _runs_at(place)))
    if not folders:
        raise InputError("name at least one run folder.")
    if len(folders) > MOST_RUNS:
        raise InputError(
            f"a report takes up to {MOST_RUNS:,} runs, and these are {len(folders):,}."
        )
    shared = os.path.commonpath([folder.parent for folder in folders])
    runs, errors = [], []
    for folder in folders:
        name = plain(folder.relative_to(shared).as_posix())
        try:
            runs.append(_read(name, RunFolder(folder)))
        except InputError as error:
            if len(errors) + 1 == len(folders):
                raise
            errors.append(f"{name} is left out: {error}")
    return runs, errors


def _runs_at(place: str | Path) -> list[Path]:
    top = RunFolder(place).path
    if not top.is_dir():
        raise InputError(f"there is no folder {place}. Name a run, or a folder with runs below it.")
    if not (found := list(_runs_below(top))):
        raise InputError(f"{place} is not a run folder, and has none below it: no run.json.")
    return found


def _runs_below(top: Path) -> Iterator[Path]:
    """Linked folders count, once each."""
    visited = set()
    for path, folders, _ in os.walk(top, followlinks=True):
        is_new, folder = (real := Path(path).resolve()) not in visited, RunFolder(path)
        visited.add(real)
        is_run = os.path.exists(folder.record_file)  # noqa: PTH110 (it does not raise if forbidden)
        visible = [name for name in folders if is_new and not is_run and not name.startswith(".")]
        folders[:] = sorted(visible, key=_in_counting_order)
        if is_run:
            yield folder.path


def _in_counting_order(name: str) -> list[Any]:
    """
    >>> sorted(["seed-10", "seed-9"], key=_in_counting_order)
    ['seed-9', 'seed-10']
    """
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def _read(name: str, folder: RunFolder) -> RunResult:
    record = folder.record()
    env = _completed(record.env) if record.env.origin == "native" else record.env
    record = record.model_copy(update={"env": env, "agent": _completed(record.agent)})
    run = RunResult(name, folder, record, rows=[], steps=0, sample=None, references={})
    if folder.metrics.exists():
        try:
            run.rows = read_metrics(folder.metrics)
        except InputError as error:
            run.notes.append(f"It has no learning curve: {error}")
    run.steps = run.rows[-1].steps if run.rows else 0
    if folder.evaluation.exists():
        try:
            stored = json.loads(folder.evaluation.read_bytes())
            run.references = {key: Sample.stored(its) for key, its in stored["references"].items()}
            if stored["steps"] >= run.steps:  # or else it has been resumed since
                run.steps, run.sample = int(stored["steps"]), Sample.stored(stored["evaluation"])
        except DAMAGED:
            run.notes.append(f"Its {folder.evaluation.name} is damaged, and is not used.")
    if folder.stress.exists():
        try:
            found = read_stress(folder.stress)
            run.stress = Stressed(
                Sample.stored(found["nominal"]), Sample.stored(found["worst"]), found
            )
            effects_table(found)  # it reads the rest
        except DAMAGED:
            run.stress = None
            run.notes.append(f"Its {folder.stress.name} is damaged or too new, and is not used.")
    return run


def _completed(stored: Named) -> Named:
    """With the defaults of any settings that are newer than the run, so that it joins its like."""
    with contextlib.suppress(InputError):
        settings = described(rebuilt(stored, None, "")).settings
        return stored.model_copy(update={"settings": settings})
    return stored
