"""What a study gives back, as data and as tables for a terminal."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tailwise.reports.tabulating import text_table
from tailwise.risk import Estimate, Interval
from tailwise.studies.evidence import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

TOO_SMALL = "A quick run shows that the study works. It is too small to be evidence for any claim."
Cell = Estimate | str


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def summary(self) -> dict[str, Any]:
        rows = [dict(zip(self.headings, map(_plain, row), strict=True)) for row in self.rows]
        return {"title": self.title, "rows": rows}


@dataclasses.dataclass(frozen=True)
class Findings:
    checks: list[Check]
    tables: list[Table]
    plots: dict[str, "Figure"]
    """By the names of their files."""

    def __or__(self, more: "Findings") -> "Findings":
        return Findings(
            self.checks + more.checks, self.tables + more.tables, self.plots | more.plots
        )


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """A finished study. Its folder holds the plots, the runs, and `summary` as `study.json`."""

    study: str
    quick: bool
    path: Path
    checks: list[Check]
    tables: list[Table]
    plots: list[Path]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "study": self.study,
            "quick": self.quick,
            "caution": TOO_SMALL if self.quick else None,
            "path": str(self.path),
            "checks": [check.summary() for check in self.checks],
            "tables": [table.summary() for table in self.tables],
            "plots": list(map(str, self.plots)),
        }

    def shown(self) -> Iterator["RenderableType"]:
        for title, headings, rows in self.tables:
            yield title
            yield text_table(headings, (list(map(in_words, row)) for row in rows), words=1)
        yield "The claims. One holds if its whole 95% interval is in the range that it needs."
        headings = ("claim", "verdict", "figure", "needs", "published")
        yield text_table(headings, map(_row_of, self.checks), words=len(headings))
        yield f"The plots and study.json are in {self.path}."
        if self.quick:
            yield TOO_SMALL


def in_words(cell: Cell) -> str:
    """With the digits that the interval warrants.

    >>> in_words(Estimate(1234.56, Interval(1200.2, 1268.9)))
    '1,235 (1,200 to 1,269)'
    >>> in_words(Estimate(0.123094, Interval(0.123094, 0.123094)))
    '0.1231'
    """
    if isinstance(cell, str):
        return cell
    value, (low, high) = cell
    if not math.isfinite(high - low):
        return f"{value:,.4g} (no interval)"
    if math.isclose(low, high):
        return f"{value:,.4g}"
    digits = min(max(1 - math.floor(math.log10(high - low)), 0), 5)
    return f"{value:z,.{digits}f} ({low:z,.{digits}f} to {high:z,.{digits}f})"


def _row_of(check: Check) -> list[str]:
    figure = f"{in_words(check.figure)} {check.unit}"
    return [check.claim, check.verdict, figure, _range(check.needs), check.published or ""]


def _range(needs: Interval) -> str:
    low, high = needs
    return f"above {low:g}" if high == math.inf else f"{low:g} to {high:g}"


def _plain(cell: Cell) -> Any:
    if isinstance(cell, str):
        return cell
    return {"value": cell.value, "interval": cell.interval.summary()}
