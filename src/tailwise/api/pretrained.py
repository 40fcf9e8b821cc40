"""The drivers that come with Tailwise, each a slim run folder. Listing them imports nothing."""

from pathlib import Path

from tailwise.errors import InputError

PREFIX = "pretrained:"
FOLDER = Path(__file__).parent.parent / "pretrained"


def names() -> list[str]:
    """As they are written wherever a run is taken."""
    return sorted(PREFIX + record.parent.name for record in FOLDER.glob("*/run.json"))


def path_of(run: str | Path) -> Path:
    """The folder of a pretrained driver, or else the path as it was given."""
    name = str(run)
    if not name.startswith(PREFIX):
        return Path(run)
    if name not in names():
        raise InputError(f"there is no {name}. Choose from: {', '.join(names())}.")
    return FOLDER / name.removeprefix(PREFIX)
