"""`column_risk`: the risk of a column of a user's table."""

import dataclasses
from pathlib import Path

from tailwise.errors import InputError
from tailwise.risk import Interval, RiskMeasure, estimate, parse_risk
from tailwise.tables import read_numbers


@dataclasses.dataclass(frozen=True)
class ColumnRisk:
    risk: RiskMeasure
    value: float
    interval: Interval
    count: int


def column_risk(
    path: str | Path,
    column: str,
    risk: str | RiskMeasure,
    *,
    weights: str | None = None,
    confidence: float = 0.95,
    encoding: str | None = None,
) -> ColumnRisk:
    """Take each row as an independent outcome, higher being better. `weights` names a column."""
    measure = parse_risk(risk)
    columns = read_numbers(path, [column, weights] if weights else [column], encoding=encoding)
    if weights and (columns[1].min() < 0 or not columns[1].any()):
        raise InputError(f"{path}: the weights in {weights!r} must be at least 0, and not all 0.")
    return ColumnRisk(measure, *estimate(measure, *columns, confidence=confidence), len(columns[0]))
