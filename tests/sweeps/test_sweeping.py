import json
import shutil

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import tailwise
from tailwise import InputError
from tailwise.cli import app
from tailwise.runs.folder import RunFolder
from tailwise.sweeps.results import SavedRun, Variant

pytestmark = pytest.mark.usefixtures("in_this_process")
SETTINGS = {"env": "bandit", "agent": "ucb", "steps": 400, "episodes": 64, "seeds": 2}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return tailwise.sweep(SETTINGS, out=tmp_path_factory.mktemp("sweep"))


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first.path, tmp_path / "out")


def command(out, *options, **changes):
    file = out.parent / "a.toml"
    file.write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in (SETTINGS | changes).items()))
    return CliRunner().invoke(app, ["sweep", str(file), "--out", str(out), *options])


def test_the_command_ends_with_a_table_and_the_way_to_a_report(first, out):
    ran = command(out)
    value, (low, high) = first.variants[0].estimate("mean_reward")
    assert ran.exit_code == 0
    assert f"{value:.3f} [{low:.3f}, {high:.3f}]" in ran.stdout
    assert f"tailwise report {out} --out" in ran.stdout


def test_a_variant_gives_what_its_runs_gave(first, tmp_path):
    alone = tailwise.train("bandit", "ucb", steps=400, episodes=64, seed=1, out=tmp_path)
    (variant,) = first
    assert variant.scores("mean_reward")[1] == alone.summary()["mean_reward"]
    assert variant.scores()[1] == alone.evaluation.mean_return
    assert variant.curves("mean_reward")[1].tolist() == [row.mean_reward for row in alone.metrics]
    np.testing.assert_equal(variant.runs[1].returns, alone.evaluation.returns)
    assert variant.estimate("failure_rate") is None
    with pytest.raises(InputError, match="Did you mean 'mean_return'"):
        variant.scores("mean_retrun")


def test_the_estimate_is_the_interquartile_mean(monkeypatch, tmp_path):
    scores = np.random.default_rng(0).standard_cauchy(12)
    monkeypatch.setattr(SavedRun, "score", lambda run, _: scores[run.seed])
    found = Variant("", {}, tmp_path, [SavedRun(tmp_path, s) for s in range(12)], {}).estimate()
    assert found.value == pytest.approx(stats.trim_mean(scores, 0.25))
    peer = stats.bootstrap([scores], lambda x: stats.trim_mean(x, 0.25), method="percentile", rng=0)
    assert found.interval == pytest.approx(peer.confidence_interval, abs=np.ptp(found.interval) / 5)


def test_a_new_axis_keeps_the_runs_that_had_its_value(out):
    grown = tailwise.sweep(SETTINGS | {"seeds": 1, "grid": {"steps": [400, 200]}}, out=out)
    assert grown.trained == 1
    assert (grown[400].path.name, grown[200].path.name) == ("settings", "steps=200")
    assert not grown.shares_its_folder


def test_runs_made_with_other_settings_are_never_reused(out):
    changed = tailwise.sweep(SETTINGS | {"seeds": 1, "episodes": 32}, out=out)
    assert changed.runs == [out / "settings_2" / "seed-0"]
    assert changed.variants[0].scores("episodes").tolist() == [32]
    assert changed.shares_its_folder
    shutil.copy(out / "settings/seed-1/run.json", out / "settings/seed-0")
    with pytest.raises(InputError, match="seed-0 holds a run with other settings"):
        tailwise.sweep(SETTINGS, out=out)


def test_a_bad_last_variant_is_refused_before_anything_is_made(tmp_path):
    grid = {"way": [{"name": "sound"}, {"name": "typo", "env.maens": [0.1, 0.2]}]}
    with pytest.raises(InputError, match=r"way=typo: setting env\.maens.*'means'"):
        tailwise.sweep(SETTINGS | {"grid": grid}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_takes_one_sweep_at_a_time(out):
    with RunFolder(out).locked(), pytest.raises(InputError, match="another process"):
        tailwise.sweep(SETTINGS, out=out)


def test_failed_runs_stop_no_other_and_set_the_exit_status(out):
    cut, foreign, new = (RunFolder(out / "settings" / f"seed-{seed}") for seed in range(3))
    shutil.copy(cut.checkpoint, foreign.checkpoint)
    cut.checkpoint.write_bytes(cut.checkpoint.read_bytes()[:-8])
    for folder in (cut, foreign):
        folder.evaluation.unlink()
    new.path.mkdir()
    (new.path / ".run.partial.json").write_text("{")  # as a kill at the very start leaves it
    ran = command(out, "--json", seeds=3)
    answer = json.loads(ran.stdout)
    assert (ran.exit_code, answer["runs"]) == (1, [str(new.path)])
    assert "is damaged" in answer["failures"][str(cut.path)]
    assert "another seed" in answer["failures"][str(foreign.path)]


def test_an_error_in_the_users_code_is_kept_with_its_traceback(out, monkeypatch):
    monkeypatch.setattr("tailwise.runs.training.Training.run", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        result = tailwise.sweep(SETTINGS | {"seeds": 3}, out=out)
    (failed,) = result.failures
    assert len(result.runs) == 2
    assert "1 / 0" in (failed / "error.txt").read_text()
