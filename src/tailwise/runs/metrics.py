"""The rows of `metrics.csv`, and their copy in TensorBoard."""

import csv
import importlib.util
import itertools
import math
import os
import struct
import time
from pathlib import Path
from typing import Any, NamedTuple

from tailwise.errors import InputError
from tailwise.files import make_folder, replacing, writing
from tailwise.runs.folder import RunFolder

RESUMABLE = "The run can be resumed from its last checkpoint."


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
    """All the rows, or just the first `count`, whatever a crash has left after them."""
    kinds = Row.__annotations__
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            lines = list(itertools.islice(csv.DictReader(file), count))
        rows = [Row(*(kinds[name](line[name] or "nan") for name in kinds)) for line in lines]
    except KeyError as column:
        raise InputError(
            f"cannot read {path}: its first line has no column {column}. Put back the file as the "
            "run wrote it, with commas, and edit only a copy."
        ) from None
    except (OSError, ValueError, csv.Error) as error:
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
        self._path = folder.metrics
        self._board = None
        if importlib.util.find_spec("tensorboardX"):  # the `tensorboard` extra
            self._board = _Board(folder.tensorboard, self.rows[-1].steps + 1 if kept else 0)

    def append(self, row: Row) -> None:
        self.rows.append(row)
        with writing(self._path, RESUMABLE), self._path.open("a", newline="") as file:
            csv.writer(file).writerow(_cells(row))
        if self._board:
            self._board.append(row)

    def sync(self) -> None:
        """Put the rows on disk, so that no checkpoint is ever ahead of them."""
        with writing(self._path, RESUMABLE), self._path.open("ab") as file:
            os.fsync(file.fileno())


class _Board:
    """One sitting's events. `SummaryWriter` writes from a thread, and hangs if the disk is full."""

    def __init__(self, folder: Path, first_step: int) -> None:
        make_folder(folder)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log={"status": "START"})  # hides later, older rows

    def append(self, row: Row) -> None:
        values = [
            {"tag": f"train/{name}", "simple_value": value}
            for name, value in zip(Row._fields[2:], row[2:], strict=True)
            if not math.isnan(value)
        ]
        self._write(step=row.steps, summary={"value": values})

    def _write(self, **fields: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import masked_crc32c

        event = Event(wall_time=time.time(), **fields).SerializeToString()
        parts = struct.pack("<Q", len(event)), event
        with writing(self._path, RESUMABLE), self._path.open("ab") as file:
            file.writelines(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


def _cells(row: Row) -> list[float | str]:
    return ["" if math.isnan(value) else value for value in row]
