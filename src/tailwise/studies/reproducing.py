"""`reproduce`."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from tailwise.api.catalogue import STUDIES
from tailwise.api.outputs import save_plot
from tailwise.errors import InputError, suggestion
from tailwise.files import make_folder, write_json
from tailwise.studies.findings import TOO_SMALL, Findings, Reproduction
from tailwise.studies.lab import Lab

if TYPE_CHECKING:
    from tailwise.sweeps.sweeping import OnProgress


def reproduce(
    study: str,
    quick: bool = False,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    on_progress: "OnProgress | None" = None,
) -> Reproduction:
    """Run a paper's experiments, check its claims, and save its plots and `study.json`.

    Called again, it keeps the runs that are finished and resumes the others.

    Args:
        study: A name from `tailwise list`, such as `sentinel`.
        quick: Whether to run a small version, which is no evidence, in the folder `quick` of `out`.
        out: The folder for everything. By default, `runs/STUDY`.
        workers: The most runs at a time, as for `sweep`.
        on_progress: Called as each run of a sweep ends.
    """
    if study not in STUDIES:
        raise InputError(f"there is no study {study!r}. {suggestion(str(study), STUDIES)}")
    path = Path(out or Path("runs", study)).expanduser() / ("quick" if quick else "")
    make_folder(path)
    found: Findings = pkgutil.resolve_name(STUDIES[study])(Lab(path, quick, workers, on_progress))
    plots = [path / f"{name}.png" for name in found.plots]
    for figure, file in zip(found.plots.values(), plots, strict=True):
        if quick:
            figure.suptitle(TOO_SMALL, fontsize=10, fontweight="bold")
        save_plot(figure, file)
    result = Reproduction(study, quick, path, found.checks, found.tables, plots)
    write_json(path / "study.json", result.summary())
    return result
