"""Finding the runs of a report, and reading what their folders hold."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tailwise.api.loading import folder_of
from tailwise.api.pretrained import PREFIX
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
    folders = _named_folders(list(places))
    if not folders:
        raise InputError("name at least one run folder.")
    if len(folders) > MOST_RUNS:
        raise InputError(
            f"a report takes up to {MOST_RUNS:,} runs, and these are {len(folders):,}."
        )
    runs, errors = [], list[str]()
    for folder, name in folders.items():
        try:
            runs.append(_read(name, RunFolder(folder)))
        except InputError as error:
            if len(errors) + 1 == len(folders):
                raise
            errors.append(f"{name} is left out: {error}")
    return runs, errors


def _named_folders(places: list[str | Path]) -> dict[Path, str]:
    """Each by as few of the last parts of its path as place it and tell it from the others."""
    ends: dict[Path, tuple[tuple[str, ...], int]] = {}
    for place in places:
        top, is_pretrained = folder_of(place).path, str(place).startswith(PREFIX)
        for path in _runs_at(top):
            whole = Path(os.path.normpath(path.absolute()))  # a link keeps its own name
            parts = (str(place),) if is_pretrained else whole.parts[1:]
            depth = len(path.relative_to(top).parts) + (path == top or len(places) > 1)
            ends.setdefault(path.resolve(), (parts, depth))
    for more in range(max((len(parts) for parts, _ in ends.values()), default=0) + 1):
        names = [plain("/".join(parts[-depth - more :])) for parts, depth in ends.values()]
        if len(set(names)) == len(names):
            break
    return dict(zip(ends, names, strict=True))


def _runs_at(place: Path) -> list[Path]:
    if not place.is_dir():
        raise InputError(f"there is no folder {place}. Name a run, or a folder with runs below it.")
    if not (found := list(_runs_below(place))):
        raise InputError(f"{place} is not a run folder, and has none below it: no run.json.")
    return found


def _runs_below(top: Path) -> Iterator[Path]:
    """Linked folders count, once each."""
    visited = set()
    for path, folders, files in os.walk(top, followlinks=True):
        is_new, folder = (real := Path(path).resolve()) not in visited, RunFolder(path)
        visited.add(real)
        is_run = folder.record_file.name in files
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
