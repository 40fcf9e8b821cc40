"""The policies and plots that commands write."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailwise.errors import InputError
from tailwise.files import make_folder, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx")


def check_outputs(source: Any, out: str | Path | None, plot: str | Path | None) -> None:
    """Refuse a bad destination before the work, and make the folders."""
    paths = [Path(path) for path in (out, plot) if path is not None]
    read = isinstance(source, str | Path) and Path(source).exists()
    for path in paths:
        if read and path.exists() and path.samefile(source):
            raise InputError(f"{path} is the input, and would be lost. Choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a device or a pipe. Name a file, or use --json.")
    if out is not None and Path(out).suffix.lower() in TABLE_SUFFIXES + PLOT_SUFFIXES:
        raise InputError(f"a policy is saved as JSON. Name it {Path(out).with_suffix('.json')}.")
    if plot is not None and Path(plot).suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"the plot's name must end in one of {', '.join(PLOT_SUFFIXES)}.")
    for path in paths:
        make_folder(path.parent)


def check_destination(path: Path, suffixes: tuple[str, ...]) -> None:
    """The same, for a command that reads no file of the kind that it writes."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    check_outputs(None, path, None)


def save_plot(figure: "Figure", path: str | Path) -> None:
    with replacing(Path(path)) as partial:
        figure.savefig(partial)
