"""Tailwise's own files: never left half written, and refused clearly when damaged."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tailwise.errors import InputError, check_whole

Built = TypeVar("Built")


@contextlib.contextmanager
def writing(path: Path, comfort: str = "") -> Iterator[None]:
    """Name the file when the system refuses a write, as on a full disk."""
    try:
        yield
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}. {comfort}"
        raise InputError(message.rstrip()) from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of `path` in one step, or not at all.

    A symbolic link stays, and what it leads to is replaced.
    """
    with writing(path):
        existed = path.exists()
        if existed and not path.is_file():
            raise InputError(f"{path} is a folder, a device or a pipe. Name a file.")
    target = Path(os.path.realpath(path))
    partial = partial_of(target.with_name(path.name))
    with writing(path, "The earlier version is intact." * existed):
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def partial_of(path: Path) -> Path:
    """Where `replacing` writes. Only a kill leaves a file there."""
    return path.with_name(f".{path.stem}.partial{path.suffix}")


def make_folder(path: Path) -> bool:
    """Whether it is new."""
    try:
        path.mkdir(parents=True)
    except OSError as error:
        if path.is_dir():
            return False
        raise InputError(f"cannot make the folder {path}: {error.strerror}.") from None
    return True


def read_saved(path: str | Path, newest: int, what: str, build: Callable[[Any], Built]) -> Built:
    """Build something from a JSON file that states its `format`."""
    try:
        stored = json.loads(Path(path).read_bytes())
        check_whole("format", stored["format"], 1, 1000)
        if stored["format"] <= newest:
            return build(stored)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        cause = f"it has no key {error}." if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not {what}: {cause}") from None
    raise InputError(f"{path} was saved by a later version of Tailwise. Upgrade Tailwise.")


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
