"""Where a recipe works: its size, its seeds and its sweeps."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tailwise
from tailwise.errors import InputError

if TYPE_CHECKING:
    from tailwise.sweeps.results import Sweep
    from tailwise.sweeps.sweeping import OnProgress

FIRST_SEED = 101
"""Settings were tuned on lower ones."""
Size = TypeVar("Size")
Variants = Mapping[str, Mapping[str, Any]]
"""The settings under each name."""


@dataclasses.dataclass(frozen=True)
class Lab:
    path: Path
    quick: bool
    workers: int | None = None
    on_progress: "OnProgress | None" = None

    def size(self, full: Size, *, quick: Size) -> Size:
        return quick if self.quick else full

    def seeds(self, full: int, *, quick: int) -> range:
        return range(FIRST_SEED, FIRST_SEED + self.size(full, quick=quick))

    def sweep(self, name: str, settings: Mapping[str, Any]) -> "Sweep":
        """Every run must finish: leaving one out would break the pairs, and flatter its variant."""
        result = tailwise.sweep(
            settings, out=self.path / name, workers=self.workers, on_progress=self.on_progress
        )
        for path, problem in result.failures.items():
            raise InputError(f"{path} failed: {problem} Run the same study to try it again.")
        return result


def named(variants: Variants) -> list[dict[str, Any]]:
    """As an axis of a grid."""
    return [{"name": name, **settings} for name, settings in variants.items()]
