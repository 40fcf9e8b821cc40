"""What `minimax` found, for a terminal."""

import numpy as np
from rich.console import Group
from rich.text import Text

from tailwise.minimax import MinimaxSolution, Mixture
from tailwise.reports.tabulating import some_of, text_table

MOST_MODELS = 25


def minimax_report(solution: MinimaxSolution) -> Group:
    policy, problem, uniform = solution.policy, solution.policy.problem, solution.uniform_regrets
    states, _, models = problem.mdp.labels
    lines = [
        f"From state {states[problem.start]}, discount {problem.discount:g}, {problem.horizon:,} "
        f"steps; {len(models):,} models; by {solution.method}"
    ]
    if solution.estimated:
        low, high = solution.interval
        lines += [
            f"Worst regret, estimated: {solution.regret:.4g} (95%: {low:.4g} to {high:.4g})",
            f"Gap, estimated: {solution.gap:.3g}. No policy gets below {solution.lower_bound:.4g}.",
        ]
    else:
        lines.append(f"Worst regret: {solution.regret:.6g}, with a gap of {solution.gap:.2g}")
    columns = {"worst prior": solution.prior.round(4), "regret": solution.regrets}
    if solution.errors is not None:
        columns["standard error"] = np.array([f"{error:.2g}" for error in solution.errors])
    columns["best return"] = problem.optimal
    if uniform is not None:
        lines.append(f"Worst regret of the best policy for a uniform prior: {uniform.max():.6g}")
    shown = telling_models(solution)
    rows = [[models[i], *(cells[i] for cells in columns.values())] for i in shown]
    notes = []
    if len(shown) < len(models):
        notes.append(
            f"{len(models) - len(shown):,} more models are not shown. --json has them all."
        )
    if terminal := [states[state] for state in np.flatnonzero(problem.mdp.terminal)]:
        notes.append(f"Terminal states: {some_of(terminal)}.")
    if isinstance(policy, Mixture) and len(policy.roots) > 1:
        notes.append(f"The policy draws one of {len(policy.roots)} at the start of each episode.")
    notes.append("Its actions depend on the history; --out saves it.")
    return Group(
        *map(Text, lines), text_table(["model", *columns], rows, words=1), *map(Text, notes)
    )


def telling_models(solution: MinimaxSolution) -> np.ndarray:
    """Those of most weight in the worst prior, and always the one of most regret."""
    order = np.lexsort([-solution.regrets, -solution.prior.round(4)])
    worst = order == solution.regrets.argmax()
    return order[worst | ((~worst).cumsum() < MOST_MODELS)]
