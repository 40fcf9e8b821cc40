"""Evaluations side by side, for a terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from tailwise.reports.tabulating import counted, decimals_for
from tailwise.risk import Interval
from tailwise.runs.evaluation import Evaluation


def score_table(evaluations: dict[str, Evaluation]) -> Table:
    """A row for each policy. Columns that the environment does not report are left out."""
    largest = max(abs(scored.mean_return) for scored in evaluations.values())
    form = f"{{:.{decimals_for(largest)}f}}"
    handing = any(scored.fallback_share for scored in evaluations.values())
    rows = {name: _cells(scored, form, handing) for name, scored in evaluations.items()}
    first = next(iter(evaluations.values()))
    uncounted = "\nThe environment told of no failures; see --failure."
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=f"{counted(first.episodes, 'episode')}, with 95% intervals"
        + uncounted * (first.failures is None),
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column("policy", overflow="fold")
    for heading in next(iter(rows.values())):
        table.add_column(heading, justify="right", overflow="fold")
    for name, cells in rows.items():
        table.add_row(Text(name), *cells.values())
    return table


def _cells(scored: Evaluation, form: str, handing: bool) -> dict[str, Text]:
    cells = {}
    if scored.failure_rate is not None and scored.failure_interval:
        low, high = scored.failure_interval
        share = "{:.2f}" if scored.failure_rate < 0.1 else "{:.1f}"
        percent = Interval(100 * low, 100 * high)
        cells["failures, %"] = _with_interval(100 * scored.failure_rate, percent, share)
    cells["return"] = _with_interval(scored.mean_return, scored.return_interval, form)
    cells["worst quarter"] = _with_interval(scored.cvar_return, scored.cvar_interval, form)
    cells["steps"] = Text(f"{scored.mean_length:.1f}")
    if scored.mean_speed is not None:
        cells["m/s"] = Text(f"{scored.mean_speed:.1f}")
    if handing:
        cells["handed over"] = Text(f"{scored.fallback_share or 0:.1%}")
    return cells


def _with_interval(value: float, interval: Interval, form: str) -> Text:
    low, high = map(form.format, interval)
    return Text.assemble(form.format(value), (f" [{low}, {high}]", "dim"))
