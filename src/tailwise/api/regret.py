"""`compare_bandits`: the regret of several rules on the same arms."""

from collections.abc import Iterable
from pathlib import Path

from tailwise.agents.bandits.agent import BanditRule
from tailwise.agents.bandits.regret import Regret, regret_curve
from tailwise.agents.bandits.rules import rule_name, rule_of
from tailwise.api.outputs import check_outputs, save_plot
from tailwise.envs.bandit import Bandit
from tailwise.errors import InputError
from tailwise.risk import RiskMeasure


def compare_bandits(
    bandit: Bandit,
    rules: Iterable[BanditRule | str] = ("epsilon-greedy", "ucb", "thompson"),
    *,
    risk: RiskMeasure | str = "mean",
    pulls: int = 1000,
    runs: int = 200,
    seed: int = 0,
    plot: str | Path | None = None,
) -> dict[str, Regret]:
    """Each rule's regret in terms of `risk`, under its name and the settings that it was given.

    A rule that sets no risk of its own maximises this one. `plot` names a file for the curves.
    """
    check_outputs(None, None, plot)
    given = [rules] if isinstance(rules, str | BanditRule) else rules
    named = {_label(rule): rule.over({"risk": risk}) for rule in map(rule_of, given)}
    if not named:
        raise InputError("there are no rules to compare. Name at least one, such as 'thompson'.")
    curves = {
        name: regret_curve(rule, bandit, pulls=pulls, runs=runs, seed=seed, risk=risk)
        for name, rule in named.items()
    }
    if plot is not None:
        from tailwise.reports.regret import plot_regret

        save_plot(plot_regret(curves), plot)
    return curves


def _label(rule: BanditRule) -> str:
    settings = [f"{name} {value}" for name, value in rule if name in rule.model_fields_set]
    return ", ".join([rule_name(rule), *settings])
