"""A run is a folder. This module knows its files, and keeps them whole."""

import contextlib
import hashlib
import importlib.metadata
import itertools
import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import filelock

from tailwise.agents.protocol import Task
from tailwise.driving.adversary import Adversary
from tailwise.errors import InputError
from tailwise.files import make_folder, partial_of, read_saved, write_json, writing
from tailwise.runs.checkpoints import MEND, SLIM, load_tree
from tailwise.settings import Settings

FORMAT = 1
UNREADABLE = OSError, ValueError, LookupError, TypeError
RECORDED_PACKAGES = ("tailwise", "jax", "jaxlib", "optax", "numpy", "gymnasium")


class Named(Settings):
    """An environment or an agent: its name, and every one of its settings."""

    name: str
    settings: dict[str, Any]


class NamedEnvironment(Named):
    """The `settings` of a Gymnasium environment are the keywords that it is made with."""

    origin: Literal["native", "name", "object"] = "native"
    """An object was handed over in Python, and cannot be made again from its name."""
    inexact: tuple[str, ...] = ()
    """The settings that JSON could only describe."""
    failure: str | None = None
    """The user's rule for what counts as one."""


class Record(Settings):
    """`run.json`: all that was decided before training began."""

    format: int = FORMAT
    env: NamedEnvironment
    agent: Named
    tuned: dict[str, Any]
    """The agent's settings that came from the tuned ones for the task, by dotted keys."""
    robust: Adversary | None = None
    task: Task
    seed: int
    threads: int
    versions: dict[str, str]


def current_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in RECORDED_PACKAGES}
    return versions | {"python": platform.python_version()}


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.record_file = self.path / "run.json"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.metrics = self.path / "metrics.csv"
        self.evaluation = self.path / "evaluation.json"
        self.fallback = self.path / "fallback.json"
        self.stress = self.path / "stress.json"
        self.learning_curve = self.path / "learning-curve.png"
        self.tensorboard = self.path / "tensorboard"
        self._lock_file = self.path / ".lock"

    @classmethod
    def first_free(cls, name: str) -> "RunFolder":
        """Claim `runs/NAME-N`. Runs that start together each get their own."""
        paths = (Path("runs", f"{name}-{number}") for number in itertools.count(1))
        return cls(next(path for path in paths if not path.exists() and make_folder(path)))

    @contextlib.contextmanager
    def created(self, record: Record) -> Iterator[None]:
        """Begin a run in a new or empty folder, and hold it."""
        make_folder(self.path)
        self._refuse_if_used()  # before the lock leaves a file in someone's folder
        with self.locked():
            self._refuse_if_used()
            write_json(self.record_file, record.model_dump(mode="json"))
            yield

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the operating system's lock, which ends with the process however that ends."""
        with writing(self._lock_file):
            try:
                held = filelock.FileLock(self._lock_file).acquire(blocking=False)
            except filelock.Timeout:
                raise InputError(
                    f"another process is training in {self.path}. Wait for it, or stop it."
                ) from None
        with held:
            yield

    def record(self) -> Record:
        if not self.record_file.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        return read_saved(self.record_file, FORMAT, "a run's record", lambda kept: Record(**kept))

    def signature(self) -> str:
        """What a checkpoint carries, to tell it from that of another run with the same shapes."""
        stored = json.loads(self.record_file.read_bytes())
        decisive = json.dumps(stored | {"threads": None, "versions": None}, sort_keys=True)
        return hashlib.sha256(decisive.encode()).hexdigest()[:16]

    def refuse_foreign(self, checkpoint_metadata: dict[str, str]) -> None:
        if checkpoint_metadata.get("run") != self.signature():
            raise InputError(
                f"{self.checkpoint} does not belong to this run: it was saved with another seed "
                f"or other settings. {MEND}"
            )

    def is_slim(self) -> bool:
        return SLIM in self._checkpoint_metadata()

    def checkpoint_steps(self) -> int:
        """0 if there is no checkpoint to read."""
        return int(self._checkpoint_metadata().get("steps", 0))

    def is_finished(self) -> bool:
        """Whether it was evaluated after its last step, and not after an early stop."""
        with contextlib.suppress(*UNREADABLE):
            return json.loads(self.evaluation.read_bytes())["steps"] == self.record().task.steps
        return False

    def counted_failures(self) -> bool:
        """Whether its environment told of failures, in training or in the closing evaluation."""
        with contextlib.suppress(*UNREADABLE):
            return json.loads(self.evaluation.read_bytes())["training_failures"] is not None
        return False

    def _checkpoint_metadata(self) -> dict[str, str]:
        try:
            return load_tree(self.checkpoint, {})[1]
        except InputError:
            return {}  # reading it in earnest will say what is wrong

    def _refuse_if_used(self) -> None:
        if self.record_file.exists():
            raise InputError(
                f"{self.path} already holds a run. Choose another folder, or continue that run "
                f"with: tailwise train --resume {self.path}"
            )
        if set(self.path.iterdir()) - {self._lock_file, partial_of(self.record_file)}:
            raise InputError(f"{self.path} is not empty. Choose a new or empty folder for the run.")
