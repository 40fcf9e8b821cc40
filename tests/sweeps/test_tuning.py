import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest

import tailwise
from tailwise import InputError
from tailwise.api.requests import TrainRequest
from tailwise.risk import CVaR
from tailwise.sweeps import tuning
from tailwise.sweeps.grids import Grid
from tailwise.sweeps.search import Search, TuneOptions

pytestmark = pytest.mark.usefixtures("in_this_process")
ARMS = {"name": "bandit", "means": [1.0, 0.5], "spreads": [2.0, 0.01]}
SETTINGS = {"env": ARMS, "agent": "ucb", "steps": 400, "episodes": 64, "seeds": 1}
SPEED = {"grid": {"env.speed": {"low": 0.0, "high": 1.0}}, "trials": 20, "seeds": 2}


def searched(search, stop_at=None, fail_at=None):
    """With no training: the return is the speed, and so is the failure rate."""
    while len(search.trials()) < search.total:
        trial, point = search.ask()
        speed = point["env.speed"].value
        if trial.number == stop_at:
            return speed
        run = SimpleNamespace(path=Path("runs/sweep/a"), returns=np.array([speed]))
        run.score = {"failure_rate": speed}.get
        if trial.number == fail_at:
            search.fail(trial, "the disk is full")
        else:
            assert search.tell(trial, [run]) or search.tell(trial, [run, run])
    return search.trials()


@pytest.fixture
def sitting():
    """Each call continues one study."""
    storage = optuna.storages.InMemoryStorage()
    return lambda **more: Search(Grid.read(SPEED | more, TuneOptions, None), [], optuna, storage)


def test_the_search_closes_in_on_the_limit_from_below_and_prunes(sitting):
    trials = searched(search := sitting(failure_limit=0.4))
    best, _ = search.best()
    assert best == trials[0]
    assert 0.35 < best.objective <= 0.4 < max(trial.objective for trial in trials)
    assert {(trial.state, len(trial.runs)) for trial in trials} == {("complete", 2), ("pruned", 1)}


def test_a_study_continues_with_the_failed_and_the_interrupted_trial(sitting):
    interrupted = searched(search := sitting(trials=3), fail_at=0, stop_at=1)
    (failed,) = search.trials()
    with pytest.raises(InputError, match=r"every trial failed.*disk is full"):
        search.best()
    trials = searched(sitting(trials=3, prune=False))
    speeds = {trial.number: trial.values["env.speed"] for trial in trials}
    assert (speeds[2], speeds[3]) == (failed.values["env.speed"], interrupted)
    assert len(set(speeds.values())) == 3
    assert searched(sitting(trials=3)) == trials
    with pytest.raises(InputError, match="began with another objective"):
        sitting(objective="cvar:0.1")


def test_a_grid_is_tried_whole_even_after_a_shorter_search_repeated_itself(sitting):
    grid = {"env.speed": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}
    shorter = searched(sitting(grid=grid, trials=5))
    assert len({trial.values["env.speed"] for trial in shorter}) < 5
    whole = searched(sitting(grid=grid))
    assert {trial.values["env.speed"] for trial in whole} == set(grid["env.speed"])


def test_a_saved_study_has_fractions_and_refuses_a_changed_file_or_damage(tmp_path, monkeypatch):
    def first_trial(grid, search, *_):
        drawn.update(search.ask()[0].params)
        raise KeyboardInterrupt

    drawn, file = {}, tmp_path / "chain.toml"
    monkeypatch.setattr(tuning, "_run_trials", first_trial)
    ranges = {"env.slip": {"low": 0, "high": 1}}
    settings = {"env": str(file), "agent": "q-learning", "grid": ranges, "out": tmp_path}
    file.write_text('road = "chain"')
    with pytest.raises(KeyboardInterrupt):
        tailwise.tune(settings)
    assert 0 < drawn["env.slip"] < 1
    file.write_text('road = "chain"\nlength = 3')
    with pytest.raises(InputError, match="other content in a file"):
        tailwise.tune(settings)
    (tmp_path / "study.db").write_text("not a database, and long enough to be taken for a header")
    with pytest.raises(InputError, match=r"cannot use the study in .*study\.db"):
        tailwise.tune(settings)


def test_the_winner_for_the_tail_is_rechecked_on_new_seeds_and_written(tmp_path):
    search = {"grid": {"risk": ["mean", "cvar:0.1"]}, "objective": "cvar:0.1", "recheck_seeds": 1}
    result = tailwise.tune(SETTINGS | search, out=tmp_path)
    assert (len(result.trials), result.winner.values) == (2, {"risk": "cvar:0.1"})
    (run,) = result.recheck.runs
    assert run.seed == 1
    assert result.objective == CVaR(0.1)(run.returns) == pytest.approx(0.48, abs=0.01)  # arm 1
    written = TrainRequest.read(result.settings_file, None)
    assert (written.env, written.agent) == (ARMS, {"name": "ucb", "risk": "cvar:0.1"})
    assert tomllib.loads(result.settings_file.read_text()) == result.summary()["best"]["settings"]
    with pytest.raises(InputError, match="where the winner would be written"):
        tailwise.tune(result.settings_file, out=tmp_path)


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
