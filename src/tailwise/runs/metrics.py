"""The rows of `metrics.csv`, and their copy in TensorBoard."""

import csv
import importlib.util
import math
import os
from pathlib import Path
from typing import NamedTuple

from tailwise.errors import InputError
from tailwise.files import replacing
from tailwise.runs.folder import RunFolder


class Row(NamedTuple):
    """Training since the row before, exploration included. What was not seen is NaN."""

    steps: int
    """Transitions since training began."""
    seconds: float
    """Time spent since training began."""
    episodes: int
    failures: int
    failure_rate: float
    mean_return: float
    mean_length: float
    mean_reward: float
    loss: float
    greedy_failure_rate: float = math.nan
    """This and the next two: the policy as it stands, on separate episodes. Few rows have them."""
    greedy_return: float = math.nan
    greedy_length: float = math.nan


def read_metrics(path: Path, count: int | None = None) -> list[Row]:
    """All the rows, or just the first `count`."""
    kinds = Row.__annotations__
    try:
        with path.open(newline="", encoding="utf-8") as file:
            lines = list(csv.DictReader(file))[:count]
        rows = [Row(*(kinds[name](line[name] or "nan") for name in kinds)) for line in lines]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot read {path}: {error}.") from None
    if count is not None and len(rows) < count:
        raise InputError(f"{path} has lost rows: the checkpoint follows {count} of them.")
    return rows


class MetricsLog:
    """Starts from the `kept` rows that the checkpoint knows of, and forgets any after them."""

    def __init__(self, folder: RunFolder, kept: int) -> None:
        self.rows = read_metrics(folder.metrics, kept) if kept else []
        with replacing(folder.metrics) as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows([Row._fields, *map(_cells, self.rows)])
        self._file = folder.metrics.open("a", newline="", buffering=1)
        self._board = None
        if importlib.util.find_spec("tensorboardX"):  # the `tensorboard` extra
            self._board = importlib.import_module("tensorboardX").SummaryWriter(
                str(folder.tensorboard), purge_step=self.rows[-1].steps + 1 if kept else 0
            )

    def append(self, row: Row) -> None:
        self.rows.append(row)
        csv.writer(self._file).writerow(_cells(row))
        if self._board:
            for name, value in zip(Row._fields[2:], row[2:], strict=True):
                if not math.isnan(value):
                    self._board.add_scalar(f"train/{name}", value, row.steps)

    def sync(self) -> None:
        """Put the rows on disk, so that no checkpoint is ever ahead of them."""
        os.fsync(self._file.fileno())
        if self._board:
            self._board.flush()

    def close(self) -> None:
        self._file.close()
        if self._board:
            self._board.close()


def _cells(row: Row) -> list[float | str]:
    return ["" if math.isnan(value) else value for value in row]
