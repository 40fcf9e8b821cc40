import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

import tailwise
from tailwise import InputError
from tailwise.api.requests import TrainRequest
from tailwise.risk import CVaR
from tailwise.sweeps.grids import Grid
from tailwise.sweeps.search import TuneOptions, searching

pytestmark = pytest.mark.usefixtures("in_this_process")
ARMS = {"name": "bandit", "means": [1.0, 0.5], "spreads": [2.0, 0.01]}
SETTINGS = {"env": ARMS, "agent": "ucb", "steps": 400, "episodes": 64, "seeds": 1}
SPEED = {"grid": {"env.speed": {"low": 0.0, "high": 1.0}}, "trials": 20, "seeds": 2}


def searched(out, stop_at=None, **settings):
    """A search with no training: the return is the speed, and so is the failure rate."""
    grid = Grid.read(SPEED | settings, TuneOptions, out)
    with searching(grid) as search:
        while len(search.trials()) < search.total:
            trial, point = search.ask()
            speed = point["env.speed"].value
            if trial.number == stop_at:
                return speed
            run = SimpleNamespace(path=out / "a", returns=np.array([speed]))
            run.score = {"failure_rate": speed}.get
            assert search.tell(trial, [run]) or search.tell(trial, [run, run])
        return search.trials(), search.best()[0]


def test_the_search_closes_in_on_the_limit_from_below_and_prunes(tmp_path):
    trials, best = searched(tmp_path, failure_limit=0.4)
    assert best == trials[0]
    assert 0.35 < best.objective <= 0.4 < max(trial.objective for trial in trials)
    assert {(trial.state, len(trial.runs)) for trial in trials} == {("complete", 2), ("pruned", 1)}


def test_a_study_continues_with_the_interrupted_trial_and_refuses_another_search(tmp_path):
    interrupted = searched(tmp_path, stop_at=1, trials=3)
    trials, _ = searched(tmp_path, trials=3, prune=False)
    speeds = {trial.number: trial.values["env.speed"] for trial in trials}
    assert (sorted(speeds), speeds[2], len(set(speeds.values()))) == ([0, 2, 3], interrupted, 3)
    with pytest.raises(InputError, match="began with another objective"):
        searched(tmp_path, objective="cvar:0.1")
    (tmp_path / "study.db").write_text("not a database, and long enough to be taken for a header")
    with pytest.raises(InputError, match=r"cannot use the study in .*study\.db"):
        searched(tmp_path)


def test_the_winner_for_the_tail_is_rechecked_on_new_seeds_and_written(tmp_path):
    tuning = {"grid": {"risk": ["mean", "cvar:0.1"]}, "objective": "cvar:0.1", "recheck_seeds": 1}
    result = tailwise.tune(SETTINGS | tuning, out=tmp_path)
    assert (len(result.trials), result.winner.values) == (2, {"risk": "cvar:0.1"})
    (run,) = result.recheck.runs
    assert run.seed == 1
    assert result.objective == CVaR(0.1)(run.returns) == pytest.approx(0.48, abs=0.01)  # arm 1
    written = TrainRequest.read(result.settings_file, None)
    assert (written.env, written.agent) == (ARMS, {"name": "ucb", "risk": "cvar:0.1"})
    assert tomllib.loads(result.settings_file.read_text()) == result.summary()["best"]["settings"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "nothing to tune"),
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"objective": "cvra:0.1"}, "objective"),
        ({"grid": {"steps": {"low": 9, "high": 1}}}, "low must be below high"),
        ({"grid": {"steps": {"low": 1, "hihg": 9}}}, "high"),
        ({"grid": {"steps": {"low": 0, "high": 9}}}, "steps=0: steps must be"),
        ({"grid": {"steps": [9]}, "failure_limit": 0.1}, "reports failures"),
        ({"grid": {"risk": [CVaR(0.1)]}}, "Spell it out"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tailwise.tune(SETTINGS | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
