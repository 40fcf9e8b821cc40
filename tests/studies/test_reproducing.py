"""Whole studies. Where they would train, the settings are checked and the runs made up."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import tailwise
from tailwise.runs.metrics import Row
from tailwise.studies import inferential_induction
from tailwise.studies.lab import Lab
from tailwise.sweeps import jobs
from tailwise.sweeps.grids import Grid, Options
from tailwise.sweeps.results import SavedRun

SCORES = dict.fromkeys(
    ("mean_return", "cvar_return", "failure_rate", "mean_speed", "mean_length", "mean_reward"), 1.0
)
SUMMARY = {
    "training_failures": 5,
    "evaluation": SCORES,
    "references": {"random": SCORES, "brake": SCORES},
}
METRICS = [Row(steps, 0, 1, 0, 0, 1, 1, 1, 0) for steps in range(1, 201)]


@pytest.fixture
def agents(monkeypatch):
    """Every variant does equally well. This holds the settings that each would have had."""
    asked = {}

    def sweep(settings, out, **_):
        grid, variants = Grid.read(settings, Options, out), []
        for point in grid.points():
            values = {key: choice.value for key, choice in point.items()}
            record = jobs.check(grid.request(point)).settings["record"]
            asked[tuple(values.values())] = record["agent"]["settings"]
            runs = [SavedRun(out, seed) for seed in grid.seeds]
            for run in runs:
                vars(run).update(summary=SUMMARY, metrics=METRICS)
            variants.append(tailwise.Variant("", values, out, runs, {}))
        return tailwise.Sweep(out, variants, 0)

    monkeypatch.setattr(tailwise, "sweep", sweep)
    monkeypatch.setattr("tailwise.studies.reproducing.save_plot", lambda *_: None)
    return asked


def test_the_highways_agents_differ_only_in_what_names_them(agents, tmp_path):
    result = tailwise.reproduce("sentinel", out=tmp_path)
    assert not any(check.holds for check in result.checks)

    def changes(name):
        return {key for key, value in agents[name,].items() if value != agents["composite",][key]}

    assert agents["composite",] == tailwise.Sentinel.paper().model_dump(mode="json")
    assert changes("additive") == {"epistemic_risk"}
    assert changes("neutral") == {"risk", "epistemic_risk"}
    assert changes("categorical DQN") == changes("neutral") | {"members", "mask_probability"}
    assert agents["UA-DQN",]["exploration"]["kind"] == "thompson"
    assert not changes("UA-DQN") & {"network", "learning_rate", "schedule", "discount"}


@pytest.mark.parametrize(
    ("study", "claim"),
    [
        ("epistemic-risk", "ersbi: aversion crashes less while learning"),
        ("inferential-induction", "chain: BBI earns the published reward, less 5%"),
        ("exploration", "Deep exploration finds more than dithering"),
    ],
)
def test_runs_that_show_nothing_support_no_claim(study, claim, agents, tmp_path):
    checks = tailwise.reproduce(study, quick=True, out=tmp_path).checks
    assert {check.claim: check.holds for check in checks}[claim] is False


def test_the_belief_on_the_chain_nears_the_truth():
    belief = inferential_induction.belief_after(4000, np.random.default_rng(0))
    believed, truth = belief.mean(), tailwise.Chain().mdp
    np.testing.assert_allclose(believed.to_dense()[0], truth.to_dense()[0], atol=0.05)
    np.testing.assert_allclose(believed.rewards[0], truth.rewards[0], atol=0.1)
    visits = belief.concentration.sum(axis=(0, 2))
    assert visits[0] / visits.sum() == pytest.approx(0.8, abs=0.02)


def test_a_failed_run_is_never_left_out(monkeypatch, tmp_path):
    broken = tailwise.Variant("", {}, tmp_path, [], {tmp_path / "seed-101": "it diverged."})
    monkeypatch.setattr(tailwise, "sweep", lambda *_, **__: tailwise.Sweep(tmp_path, [broken], 0))
    with pytest.raises(tailwise.InputError, match="seed-101 failed: it diverged"):
        Lab(tmp_path, quick=False).sweep("any", {})


def test_bad_input_is_refused_before_anything_is_made(tmp_path):
    with pytest.raises(tailwise.InputError, match="Did you mean 'sentinel'"):
        tailwise.reproduce("sentinal", out=tmp_path / "new")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(tailwise.InputError, match="cannot make the folder"):
        tailwise.reproduce("sentinel", out=tmp_path / "notes")
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_quick_run_is_kept_apart_and_says_that_it_is_no_evidence(tmp_path):
    command = [sys.executable, "-m", "tailwise", "reproduce", "bayesian-games", "--quick"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    saved = json.loads((tmp_path / "runs/bayesian-games/quick/study.json").read_text())
    assert "too small to be evidence" in saved["caution"]
    assert saved["caution"] in shown
    assert len(saved["checks"]) == 6
    for check in saved["checks"]:
        assert check["claim"] in shown
        assert check["interval"][0] <= check["figure"] <= check["interval"][1]
        assert check["holds"] == (check["interval"][0] > 0)
    assert [Image.open(tmp_path / plot).format for plot in saved["plots"]] == ["PNG"] * 2
