"""What `solve` and `plan` found, for a terminal."""

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from tailwise.beliefs import Plan
from tailwise.beliefs.plans import THIN
from tailwise.planning import Solution, TabularPolicy
from tailwise.reports.tabulating import MOST_NAMES, MOST_ROWS, some_of, text_table
from tailwise.risk import Mean


def solution_report(solution: Solution) -> Group:
    mdp, policy, neutral = solution.mdp, solution.policy, solution.neutral
    size = f"{mdp.states:,} states" + (f", {mdp.models:,} models" if mdp.batched else "")
    scores = [["this policy", solution.value, solution.mean]]
    if solution.objective != "mean":
        scores.append(["neutral policy", neutral.value, neutral.mean])
    headings = ["", *dict.fromkeys([solution.objective, "mean"])]
    parts: list[RenderableType] = [
        Text(f"{_problem(policy)}; {size}"),
        text_table(headings, [row[: len(headings)] for row in scores], words=1),
    ]
    if mdp.batched:
        best, worst = solution.best, np.argsort(solution.best.model_values)[:MOST_NAMES]
        columns = {"weight": mdp.masses, str(solution.risk): best.model_values}
        columns["mean"] = best.model_means
        rows = [[mdp.labels.models[i], *(cells[i] for cells in columns.values())] for i in worst]
        title = "model" if len(worst) == mdp.models else "worst models"
        parts.append(text_table([title, *columns], rows, words=1))
    actions = list(policy.first_actions().items())
    parts.append(text_table(["state", "action"], actions[:MOST_ROWS], words=2))
    notes = policy_notes(policy)
    if terminal := [mdp.labels.states[state] for state in np.flatnonzero(mdp.terminal)]:
        notes.append(f"Terminal states: {some_of(terminal)}.")
    if not solution.optimal:
        notes.append("This is the best policy that a heuristic found. A better one may exist.")
    return Group(*parts, *map(Text, notes))


def plan_report(plan: Plan) -> Group:
    policy, share = plan.policy, f"{100 * plan.confidence:g}%"
    lines = [
        f"{_problem(policy)}; {plan.visits.sum():,} rows",
        f"Value: {plan.value:.6g}, with a {share} credible interval of "
        f"{plan.interval.low:.6g} to {plan.interval.high:.6g}",
    ]
    if plan.epistemic_risk != Mean():
        lines.append(f"Cautious value ({plan.epistemic_risk}): {plan.cautious_value:.6g}")
    states, actions, _ = policy.labels
    rows = [
        [
            states[state],
            actions[policy.actions[0, state]],
            f"{plan.support[state]:,}",
            plan.values[:, state].mean(),
            "{:.4g} to {:.4g}".format(*plan.intervals[state]),
        ]
        for state in np.flatnonzero(~policy.terminal)[:MOST_ROWS]
    ]
    untried = [f"{action} in {state}" for state, some in plan.untried.items() for action in some]
    lists = {
        f"Thin data, with under {THIN} rows for the action": plan.thin,
        "Never tried, so unknown and never chosen": untried,
        "No action logged, so nothing is earned after": plan.no_action,
    }
    notes = policy_notes(policy) + [f"{why}: {some_of(it)}." for why, it in lists.items() if it]
    if plan.no_action_chance:
        notes.append(
            "The policy leads to a state with no logged action, with a discounted chance of "
            f"{100 * plan.no_action_chance:.3g}%. The value leaves out all that follows."
        )
    table = text_table(
        ["state", "action", "times tried", "value", f"{share} interval"], rows, words=2
    )
    return Group(*map(Text, lines), table, *map(Text, notes))


def _problem(policy: TabularPolicy) -> str:
    steps = "" if policy.horizon is None else f", {policy.horizon:,} steps"
    return f"From state {policy.labels.states[policy.start]}, discount {policy.discount:g}{steps}"


def policy_notes(policy: TabularPolicy) -> list[str]:
    notes, hidden = [], np.count_nonzero(~policy.terminal) - MOST_ROWS
    if hidden > 0:
        notes.append(f"{hidden:,} more states are not shown. --json and --out have them all.")
    if policy.depends_on != ["state"]:
        also = " and on the return so far" if policy.budget else ""
        notes.append(
            f"These are the actions at the first step. Later ones depend on the step{also}; "
            "--out saves them all."
        )
    return notes
