"""Sweeps and tuning, for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from tailwise.reports.tabulating import decimals_for, text_table

HEADINGS = {
    "failure_rate": "failures, %",
    "mean_return": "return",
    "cvar_return": "worst quarter",
    "mean_reward": "training reward",
}
BEST_TRIALS = 10


def variant_table(variants: Sequence[Mapping[str, Any]]) -> Table:
    """A row for each variant's summary. Figures that no variant has are left out."""
    columns = {
        heading: _column([variant[figure] for variant in variants], 100 if "%" in heading else 1)
        for figure, heading in HEADINGS.items()
        if any(variant[figure] for variant in variants)
    }
    labels = [(variant["name"], len(variant["seeds"])) for variant in variants]
    rows = [(*label, *cells) for label, *cells in zip(labels, *columns.values(), strict=True)]
    table = text_table(["variant", "seeds", *columns], rows, words=1)
    table.caption = "Interquartile means over seeds, with 95% bootstrap intervals"
    return table


def trial_table(trials: Sequence[Mapping[str, Any]]) -> Table:
    """The first few, which should be the best."""
    rated = any(trial["failure_rate"] is not None for trial in trials)
    rows = [
        [str(trial["number"]), *map(str, trial["values"].values()), f"{trial['objective']:.4g}"]
        + [f"{100 * (trial['failure_rate'] or 0):.2f}"] * rated
        for trial in trials[:BEST_TRIALS]
    ]
    axes = list(trials[0]["values"])
    return text_table(["trial", *axes, "objective", *["failures, %"] * rated], rows, words=1)


def _column(figures: list[Any], scale: float) -> list[str]:
    """With three digits in the largest. One seed gives no interval."""
    largest = max(abs(scale * figure["value"]) for figure in figures if figure)
    decimals = decimals_for(largest)

    def cell(figure: Any) -> str:
        numbers = [figure["value"], *figure["interval"]]
        value, *ends = (f"{scale * x:.{decimals}f}" for x in numbers if x is not None)
        return f"{value} [{', '.join(ends)}]" if ends else value

    return [cell(figure) if figure else "" for figure in figures]
