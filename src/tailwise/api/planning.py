"""`plan`: a cautious policy from a log of transitions."""

from pathlib import Path
from typing import Any

from tailwise.api.outputs import check_outputs, save_plot
from tailwise.beliefs import Plan, plan_from_log
from tailwise.planning import Log, read_log, save_policy
from tailwise.risk import RiskMeasure, parse_risk


def plan(
    log: str | Path | Log,
    discount: float,
    horizon: int | None = None,
    *,
    start: Any = None,
    epistemic_risk: str | RiskMeasure = "cvar:0.25",
    confidence: float = 0.9,
    seed: int = 0,
    encoding: str | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
) -> Plan:
    """Choose among the actions tried, by their risk over the models that could have made the log.

    `start` is a state's label; by default, the log's first. `out` and `plot` name files for the
    policy and for a picture of its value.
    """
    risk = parse_risk(epistemic_risk)
    check_outputs(log, out, plot)
    log = log if isinstance(log, Log) else read_log(log, encoding=encoding)
    found = plan_from_log(log, discount, horizon, start, risk, confidence, seed)
    if out is not None:
        save_policy(found.policy, out)
    if plot is not None:
        from tailwise.reports.planning_plots import plot_plan

        save_plot(plot_plan(found), plot)
    return found
