"""Pictures of what `solve` and `plan` found."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tailwise.beliefs import Plan
from tailwise.beliefs.plans import THIN
from tailwise.planning import Solution, TabularPolicy, simulate
from tailwise.reports.plotting import (
    CHOSEN,
    GRID,
    NEUTRAL,
    PALE,
    WARNING,
    dress,
    name_rows,
    two_panels,
)

EPISODES, MOST_STATES = 20_000, 25
ACTION_COLOURS = LinearSegmentedColormap.from_list("actions", [CHOSEN, PALE, WARNING])


def plot_solution(solution: Solution) -> Figure:
    """The distribution of returns, or of the models' values, beside the neutral policy's."""
    figure, left, right = two_panels()
    mdp, shown = solution.mdp, {"this policy": (solution.best, CHOSEN)}
    if solution.policy is not solution.neutral.policy:
        shown = {"neutral policy": (solution.neutral, NEUTRAL)} | shown
    for name, (found, colour) in shown.items():
        if mdp.batched:
            left.ecdf(found.model_values, mdp.masses, color=colour, label=name)
        else:
            left.ecdf(simulate(mdp, found.policy, EPISODES), color=colour, label=name)
        left.axvline(found.value, color=colour, ls="--", lw=1, label=f"its {solution.objective}")
    if mdp.batched:
        dress(left, "Weight of the models at or below a value", f"{solution.risk} of the return")
    else:
        dress(left, f"Share of {EPISODES:,} simulated episodes at or below a return", "return")
    left.yaxis.set_major_formatter(PercentFormatter(1))
    left.set_ylim(0, 1.02)
    figure.legend(loc="outside lower left", ncols=4, frameon=False)
    policy = solution.policy
    states = np.flatnonzero(~policy.terminal)[:MOST_STATES]
    (_plot_choices if policy.depends_on == ["state"] else _plot_bands)(right, policy, states)
    name_rows(right, [policy.labels.states[state] for state in states])
    right.set_ylabel("state" if len(states) == sum(~policy.terminal) else "the first states")
    return figure


def plot_plan(plan: Plan) -> Figure:
    """The posterior of the value at the start, and each state's interval."""
    figure, left, right = two_panels()
    policy, share = plan.policy, f"{100 * plan.confidence:g}% interval"
    values = plan.values[:, policy.start]
    left.hist(values, 50, range=tuple(np.quantile(values, [0.002, 0.998])), color=PALE)
    left.axvspan(*plan.interval, color="#f0f0f0", zorder=0, label=share)
    left.axvline(plan.value, color=CHOSEN, label="value")
    left.axvline(plan.cautious_value, color=CHOSEN, ls="--", label=str(plan.epistemic_risk))
    left.set_yticks([])
    left.legend(frameon=False)
    dress(left, "The policy's value, over the models that fit the log", "value at the start")

    acting = np.flatnonzero(~policy.terminal)
    states = np.sort(acting[np.argsort(plan.support[acting], kind="stable")[:MOST_STATES]])
    thin, rows = plan.support[states] < THIN, np.arange(len(states))
    for kept, colour, label in ((~thin, CHOSEN, None), (thin, WARNING, "thin data")):
        right.hlines(rows[kept], *plan.intervals[states[kept]].T, color=colour)
        means = plan.values[:, states[kept]].mean(axis=0)
        right.plot(means, rows[kept], "o", color=colour, ms=4, label=label)
    if thin.any():
        right.legend(frameon=False)
    names, actions, _ = policy.labels
    name_rows(right, [f"{names[state]}: {actions[policy.actions[0, state]]}" for state in states])
    which = "Each state" if len(states) == len(acting) else "The states with least data"
    dress(right, f"{which}: action, value and {share}", "value")
    return figure


def _plot_choices(axes: Axes, policy: TabularPolicy, states: np.ndarray) -> None:
    """A dot under each state's action. Of many actions, only the chosen are shown."""
    chosen, count = policy.actions[0, states], len(policy.labels.actions)
    shown = np.arange(count) if count <= MOST_STATES else np.unique(chosen)
    names = [policy.labels.actions[action][:20] for action in shown]
    crowded = len(names) * (2 + max(map(len, names))) > 50
    axes.plot(shown.searchsorted(chosen), np.arange(len(states)), "o", color=CHOSEN, ms=8)
    axes.set_xticks(range(len(names)), names, rotation=90 * crowded, parse_math=False)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(color=GRID)
    dress(axes, "Action, the same at every step", "action")


def _plot_bands(axes: Axes, policy: TabularPolicy, states: np.ndarray) -> None:
    """A band of colours for each state: by the step, or at the first step by the budget."""
    if policy.budget:
        _, low, spacing, stages = policy.budget
        table = stages[0, states]
        edges = low[states, None] + spacing[states, None] * (np.arange(table.shape[1] + 1) - 0.5)
        edges[:, 0], edges[:, -1] = edges.min(), edges.max()  # the end budgets' actions hold beyond
        dress(axes, "Action at the first step", "return still needed")
    else:
        changes = np.flatnonzero(np.diff(policy.actions, axis=0).any(axis=1))
        steps = policy.horizon or int(1.25 * changes.max(initial=6)) + 3
        table = np.array([policy.stage(step)[states] for step in range(steps)]).T
        edges = np.tile(np.arange(steps + 1), (len(states), 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        dress(axes, "Action", "step")
    used = np.unique(table)
    colours = ACTION_COLOURS(np.linspace(0, 1, len(used)))
    for row, (actions, ends) in enumerate(zip(table, edges, strict=True)):
        starts = np.flatnonzero(np.append(True, actions[1:] != actions[:-1]))
        bands = np.column_stack([ends[starts], np.diff(ends[np.append(starts, -1)])])
        shades = colours[used.searchsorted(actions[starts])]
        axes.broken_barh(bands.tolist(), (row - 0.4, 0.8), facecolors=shades)
    listed = range(0, len(used), 1 + len(used) // 16)
    legend = axes.legend(
        [Patch(color=colours[place]) for place in listed],
        [policy.labels.actions[used[place]][:20] for place in listed],
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
