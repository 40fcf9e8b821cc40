"""The report's plots. Each takes a section, and gives `None` where it has nothing to show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tailwise.reports.curves import smoothed
from tailwise.reports.page.results import Group, RunResult, Section
from tailwise.reports.page.statistics import joined
from tailwise.reports.plotting import GRID, dress, dress_curve, name_rows, scale_for_rates
from tailwise.risk import Estimate
from tailwise.runs.evaluation import TAIL

WIDTH, INK, REFERENCE, FAILURE = 10.0, "#22303c", "#7b8590", "#c8362f"
FEWEST_CHECKS, BINS = 5, 70
LABELS = {"mean_return": "Mean return", "cvar_return": "Worst quarter", "mean_speed": "Speed, m/s"}


def plot_frontier(section: Section) -> Figure | None:
    if not section.has("failure_rate"):
        return None
    names = ["mean_speed"] * section.has("mean_speed") + ["mean_return", "cvar_return"]
    figure, panels = _panels(2, 3.7, sharey=True)
    for axes, name in zip(panels, names, strict=False):
        for at, reference in enumerate(section.references):
            if {name, "failure_rate"} <= set(found := reference.figures):
                _point(axes, found[name], found["failure_rate"], REFERENCE, "s")
                place = found[name].value, found["failure_rate"].value
                # The first two, random and idle, tend to land together.
                _tag(axes, *place, reference.name, REFERENCE, (5, -11 if at == 1 else 5))
        for group in section.scored:
            seeds = np.array([(s.values[name], s.values["failure_rate"]) for s in group.samples])
            axes.plot(*seeds.T, ".", color=group.colour, alpha=0.4, mew=0)
            found = group.figures
            _point(axes, found[name], found["failure_rate"], group.colour, "o")
            _tag(axes, found[name].value, found["failure_rate"].value, group.tag, group.colour)
        what = {"mean_speed": "speed"}.get(name, LABELS[name].lower())
        dress(axes, f"{section.failure.capitalize()} rate against {what}", LABELS[name].lower())
        scale_for_rates(axes, 0.001 if section.scored[0].samples[0].count >= 1000 else 0.01)
        axes.set_ylim(top=2.2)
        axes.margins(x=0.1)
        axes.grid(axis="y", color=GRID)
    return figure


def plot_differences(section: Section) -> Figure | None:
    """A block of rows against the baseline, and one against the best reference policy."""
    rivals = list({id(c.against): c.against for c in section.comparisons}.values())
    if not rivals:
        return None
    blocks = [[c for c in section.comparisons if c.against is rival] for rival in rivals]
    names = ["failure_rate"] * section.has("failure_rate") + ["mean_return", "cvar_return"]
    figure = _figure(0.3 + sum(0.75 + 0.3 * len(block) for block in blocks))
    heights = [len(block) + 0.4 for block in blocks]
    grid = figure.subplots(
        len(blocks), len(names), squeeze=False, sharey="row", height_ratios=heights
    )
    for panels, rival, block in zip(grid, rivals, blocks, strict=True):
        for axes, name in zip(panels, names, strict=True):
            axes.axvline(0, color=INK, lw=0.8)
            for row, (group, _, (found, _)) in enumerate(block):
                if name in found:
                    axes.errorbar(
                        found[name].value, row, None, _errors(found[name]), "o", color=group.colour
                    )
            title = LABELS.get(name, f"{section.failure.capitalize()} rate, points")
            dress(axes, title if rival is rivals[0] else "", "")
            axes.use_sticky_edges = False
            axes.margins(x=0.1)
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            scale = 100 if name == "failure_rate" else 1
            axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _, by=scale: _signed(by * x)))
            axes.spines["left"].set_visible(False)
            axes.tick_params(axis="y", length=0)
        less = rival.tag if isinstance(rival, Group) else rival.name
        name_rows(panels[0], [f"{comparison.group.tag} − {less}" for comparison in block])
    return figure


def plot_returns(section: Section) -> Figure | None:
    rows = [(group, joined(group.samples).episodes) for group in section.scored]
    played = [(group, episodes) for group, episodes in rows if episodes]
    if not played:
        return None
    figure, (left, right) = _panels(2, max(1.1 + 0.5 * len(played), 3), width_ratios=[3, 2])
    edges = np.histogram_bin_edges(np.concatenate([e.returns for _, e in played]), BINS)
    for row, (group, episodes) in enumerate(played):
        returns, floor = np.sort(episodes.returns), row + 0.3
        tail = returns[: max(round(TAIL.level * len(returns)), 1)]
        whole, worst = (np.histogram(part, edges)[0] for part in (returns, tail))
        for counts, alpha in ((whole, 0.35), (worst, 1)):
            heights = floor - 0.75 * counts / whole.max()
            left.stairs(heights, edges, baseline=floor, fill=True, color=group.colour, alpha=alpha)
        left.hlines(floor, edges[0], edges[-1], GRID, lw=0.8, zorder=0)
        left.vlines(float(TAIL(returns)), floor, floor - 0.75, INK, lw=1.2)
        failed = np.unique(np.digitize(episodes.returns[episodes.failed > 0], edges[1:-1]))
        middles = (edges[failed] + edges[failed + 1]) / 2
        left.plot(middles, np.full(len(failed), floor + 0.08), "|", color=FAILURE, ms=5)
        ranks = np.unique(np.geomspace(1, len(returns), 200).round().astype(int))
        right.step(returns[ranks - 1], ranks / len(returns), where="post", color=group.colour)
    dress(left, "Returns, with the worst quarter dark", "return of an episode")
    name_rows(left, [group.tag for group, _ in played])
    left.spines["left"].set_visible(False)
    left.tick_params(axis="y", length=0)
    dress(right, "Episodes at or below a return", "return of an episode")
    right.set_yscale("log")
    right.minorticks_off()
    right.axhline(TAIL.level, color=REFERENCE, ls=":", lw=1)
    right.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    right.grid(axis="y", color=GRID)
    return figure


def shows_greedy(section: Section) -> bool:
    """Whether the runs checked their greedy policy often enough for that to be the curve."""
    checks = [
        sum(row.greedy_length > 0 for row in run.rows) for run in section.runs if run.finished
    ]
    return min(checks, default=0) >= FEWEST_CHECKS


def plot_learning(section: Section) -> Figure | None:
    greedy, titles = shows_greedy(section), {"mean_return": "Return per episode"}
    if not any(_curve(run, "mean_return", greedy)[0] for run in section.runs):
        return None
    if section.has("failure_rate"):
        titles["failure_rate"] = f"{section.failure.capitalize()} rate"
    figure, panels = _panels(len(titles), 3.4)
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        for group in section.groups:
            curves = [curve for run in group.runs if (curve := _curve(run, name, greedy))[0]]
            if not curves:
                continue
            steps = min((curve[0] for curve in curves), key=max)
            seeds = np.array([np.interp(steps, *curve) for curve in curves])
            band = seeds.min(axis=0), seeds.max(axis=0)
            axes.fill_between(steps, *band, color=group.colour, alpha=0.2, lw=0)
            axes.plot(steps, seeds.mean(axis=0), "-" if steps[1:] else "o", color=group.colour)
            end = steps[-1], seeds[:, -1].mean()
            if group.samples:
                end = max(run.steps for run in group.runs), group.figures[name].value
                axes.plot(*end, "D", color=group.colour)
            _tag(axes, *end, group.tag, group.colour, (6, -3))
        if (reference := section.best_reference) and name in reference.figures:
            level = reference.figures[name].value
            axes.axhline(level, color=REFERENCE, ls="--", lw=1)
            _tag(axes, 0, level, reference.name, REFERENCE, (4, 3))
        dress_curve(axes, title, rate=name == "failure_rate")
    return figure


def plot_calibration(section: Section) -> Figure | None:
    checked = [(group, group.calibration) for group in section.groups if group.calibration]
    names = list(dict.fromkeys(name for _, found in checked for name in found.checks))
    if not names:
        return None
    figure, panels = _panels(len(names), 3.7)
    for axes, name in zip(panels, names, strict=True):
        for group, found in checked:
            if bins := found.checks.get(name, [])[1:]:
                xs, ys = [check.predicted for check in bins], [check.realised for check in bins]
                errors = np.hstack([_errors(y) for y in ys])
                axes.errorbar(
                    xs, [y.value for y in ys], errors, fmt="o-", color=group.colour, ms=4, lw=1
                )
                _tag(axes, xs[-1], ys[-1].value, group.tag, group.colour)
        ends = *axes.get_xlim(), *axes.get_ylim()
        span = min(ends), max(ends)
        axes.plot(span, span, color=REFERENCE, ls="--", lw=1, zorder=0)
        axes.set(xlim=span, ylim=span, ylabel="realised")
        for place, words, side in (
            ((0.03, 0.93), "too gloomy", "left"),
            ((0.97, 0.04), "too hopeful", "right"),
        ):
            axes.text(*place, words, color=REFERENCE, ha=side, transform=axes.transAxes)
        dress(axes, f"{LABELS[name]}, discounted", "predicted")
    return figure


def _curve(run: RunResult, name: str, greedy: bool) -> tuple[Sequence[int], Sequence[float]]:
    if not greedy:
        return smoothed(run.rows, name)
    checks = [row for row in run.rows if row.greedy_length > 0]
    column = "greedy_return" if name == "mean_return" else "greedy_failure_rate"
    return [row.steps for row in checks], [getattr(row, column) for row in checks]


def _figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout=ConstrainedLayoutEngine(wspace=0.05))


def _panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = _figure(height)
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def _errors(found: Estimate) -> np.ndarray:
    """An unbounded interval gets no bar."""
    return np.nan_to_num(np.abs(np.subtract(found.interval, found.value)), posinf=0)[:, None]


def _point(axes: Axes, x: Estimate, y: Estimate, colour: str, marker: str) -> None:
    axes.errorbar(x.value, y.value, _errors(y), _errors(x), marker, color=colour, ms=6, lw=1)


def _tag(
    axes: Axes, x: float, y: float, tag: str, colour: str, offset: tuple[int, int] = (5, 4)
) -> None:
    weight = "normal" if colour == REFERENCE else "bold"
    axes.annotate(tag, (x, y), offset, textcoords="offset points", color=colour, weight=weight)


def _signed(value: float) -> str:
    return f"{value:+.4g}".replace("-", "−") if abs(value) > 1e-12 else "0"
