"""Epistemic risk (thesis §3.2; Eriksson and Dimitrakakis 2020): caution that fades with doubt."""

from tailwise.risk.intervals import over_seeds
from tailwise.studies.drawing import Samples, draw_curves, draw_scores, panels
from tailwise.studies.evidence import Check, lead, within
from tailwise.studies.findings import Cell, Findings, Table
from tailwise.studies.lab import Lab, named

ATTITUDES = {
    "seeking": {"epistemic_risk": "entropic:-1"},
    "neutral": {"epistemic_risk": "mean"},
    "averse": {"epistemic_risk": "entropic:1"},
}
AGENTS = ("ersbi", "erspg")
JUNCTION = {"name": "gap-acceptance", "unyielding": 0.1}
"""Here the best policy takes some risks, so lasting caution would cost return."""
EARLY_ROWS = 20
"""Of metrics: the first tenth of training."""
ALIKE_PERCENT = 2


def study(lab: Lab) -> Findings:
    return junction(lab) | option(lab)


def junction(lab: Lab) -> Findings:
    plot, axes = panels(len(AGENTS))
    runs = lab.sweep(
        "junction",
        {
            "env": JUNCTION,
            "steps": lab.size(10_000, quick=400),
            "seeds": lab.seeds(8, quick=2),
            "episodes": 512,
            "grid": {"agent": AGENTS, "attitude": named(ATTITUDES)},
        },
    )
    rows: list[list[Cell]] = []
    found = []
    for agent, panel in zip(AGENTS, axes, strict=True):
        so_far = {name: runs[agent, name].curves("failures").cumsum(axis=1) for name in ATTITUDES}
        early = {name: curves[:, EARLY_ROWS - 1] for name, curves in so_far.items()}
        final = {name: runs[agent, name].scores("mean_return") for name in ATTITUDES}
        rows += [
            [f"{agent}, {name}", over_seeds(early[name]), over_seeds(final[name])]
            for name in ATTITUDES
        ]
        found += junction_checks(agent, early, final)
        steps, shown = runs[agent, "neutral"].curves("steps")[0], slice(2 * EARLY_ROWS)
        crashes = {name: curves[:, shown] for name, curves in so_far.items()}
        draw_curves(panel, f"Crashes so far: {agent}", steps[shown], crashes)
    random = runs.variants[0].reference("random")["mean_return"]
    rows.append(["random", "", f"{random:.2f}"])
    headings = ("agent", f"crashes in the first {steps[EARLY_ROWS - 1]:,} steps", "final return")
    table = Table("A junction whose drivers are unknown", headings, rows)
    return Findings(found, [table], {"junction": plot})


def junction_checks(agent: str, crashes: Samples, final: Samples) -> list[Check]:
    return [
        Check(
            f"{agent}: aversion crashes less while learning",
            lead(crashes["neutral"], crashes["averse"]),
            "fewer",
        ),
        Check(
            f"{agent}: risk seeking crashes more while learning",
            lead(crashes["seeking"], crashes["neutral"]),
            "more",
        ),
        ends_alike(f"{agent}: the averse agent ends as good as the neutral one", final),
    ]


def ends_alike(claim: str, final: Samples) -> Check:
    shares = (final["averse"] - final["neutral"]) / abs(final["neutral"].mean())
    return Check(claim, over_seeds(100 * shares), "% more", within(ALIKE_PERCENT))


def option(lab: Lab) -> Findings:
    rises = lab.size((0.25, 0.75), quick=(0.25,))
    attitudes = {name: ATTITUDES[name] for name in ("neutral", "averse")}
    runs = lab.sweep(
        "option",
        {
            "env": "option",
            "agent": "erspg",
            "steps": lab.size(2000, quick=200),
            "seeds": lab.seeds(5, quick=2),
            "episodes": 512,
            "grid": {"env.rise": rises, "attitude": named(attitudes)},
        },
    )
    plot, axes = panels(len(rises))
    rows: list[list[Cell]] = []
    found = []
    for rise, panel in zip(rises, axes, strict=True):
        final = {name: runs[rise, name].scores("mean_return") for name in attitudes}
        random = runs[rise, "neutral"].reference("random")["mean_return"]
        rows.append([str(rise), *map(over_seeds, final.values()), f"{random:.2f}"])
        found.append(ends_alike(f"option, p = {rise}: the averse agent ends as good", final))
        draw_scores(panel, f"Final return on the option, p = {rise}", final)
    table = Table("The final return of erspg on the option", ("p", *attitudes, "random"), rows)
    return Findings(found, [table], {"option": plot})
