from types import SimpleNamespace

import numpy as np
import pytest

from tailwise.driving.adversary import Adversary
from tailwise.reports.page.findings import findings_of
from tailwise.reports.page.grouping import plain, sections_of
from tailwise.reports.page.results import RunResult
from tailwise.reports.page.statistics import Sample
from tailwise.runs.evaluation import Episodes


def run(seed=0, agent="sentinel", env=None, steps=100, robust=None, **settings):
    record = SimpleNamespace(
        env=SimpleNamespace(name="road", settings=env or {}, failure=None),
        agent=SimpleNamespace(name=agent, settings=settings),
        task=SimpleNamespace(steps=100, observes_cars=True),
        seed=seed,
        robust=robust,
    )
    return RunResult(f"run-{seed}", None, record, [], steps, None, {})


def seeds_by_name(*runs):
    (section,) = sections_of(runs)
    return [(group.name, [run.record.seed for run in group.runs]) for group in section.groups]


def test_groups_are_named_by_what_differs_and_the_risk_neutral_one_is_the_baseline():
    runs = [
        run(seed, risk=risk, head={"atoms": 8}) for risk in ("cvar:0.1", "mean") for seed in (1, 0)
    ]
    assert seeds_by_name(*runs) == [("risk=mean", [0, 1]), ("risk=cvar:0.1", [0, 1])]


def test_another_agent_is_named_as_such_and_not_by_all_its_settings():
    runs = run(agent="dqn", a=1, b=1), run(a=2, b=2), run(a=2, b=3)
    assert [name for name, _ in seeds_by_name(*runs)] == ["dqn", "sentinel, b=2", "sentinel, b=3"]


def test_robust_and_unfinished_runs_are_not_averaged_with_the_others():
    names = [name for name, _ in seeds_by_name(run(robust=Adversary()), run(1, steps=50), run(2))]
    assert names == ["robust=false", "robust=true", "robust=false (unfinished)"]


def test_shared_seeds_take_equal_places_and_a_repeated_seed_counts_once():
    runs = [run(seed, a=1) for seed in (1, 2, 3, 3)] + [run(seed, a=2) for seed in (2, 3)]
    assert seeds_by_name(*runs) == [("a=1", [2, 3, 1]), ("a=2", [2, 3])]
    assert "same settings and seed" in runs[2].notes[0]


def test_other_settings_of_the_environment_get_a_section_named_without_folders():
    sections = sections_of([run(env={"file": f"/home/{who}/m.csv", "n": 1}) for who in "ab"])
    assert [section.title for section in sections] == ["road, file=m.csv", "road, file=m.csv (2)"]


@pytest.mark.parametrize("path", ["/home/a b/x.csv", "C:\\Users\\a b\\x.csv", "\\\\host\\a\\x.csv"])
def test_a_message_keeps_the_name_of_a_file_and_loses_its_folders(path):
    assert plain(f"cannot read {path}: gone") == "cannot read x.csv: gone"


def test_conclusions_claim_only_the_differences_that_are_clear():
    random = np.random.default_rng(0)
    (section,) = sections_of([run(s, risk=risk) for risk in ("mean", "worst") for s in range(3)])
    for group, hazard, shifts in zip(
        section.groups, (0.3, 0.05), ([0] * 3, [-1, 0, 1.5]), strict=True
    ):
        for seed, each in enumerate(group.runs):
            returns, failed = random.normal(shifts[seed], 0.1, 500), random.random(500) < hazard
            each.sample = Sample.of(Episodes(returns, np.ones(500), failed, np.ones(500)), seed)
    leader, comparison = map(str, findings_of(section))
    assert leader.startswith("B (risk=worst) had the highest mean return and the lowest crash")
    assert comparison.startswith(
        "Against A (risk=mean), B has a lower crash rate and no clear difference in mean return."
    )
