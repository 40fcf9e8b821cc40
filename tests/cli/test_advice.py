"""What a newcomer is told: along the way, and after the usual mistakes."""

import importlib.metadata
import math
import types

import gymnasium
import pytest
from typer.testing import CliRunner

import tailwise
from tailwise.api.requests import TrainRequest
from tailwise.cli import app, common
from tailwise.cli.train import _Reporter
from tailwise.runs.metrics import Row


class GivesTuples(tailwise.CartPole):
    def move(self, state, action, key):
        return tuple(super().move(state, action, key))


@pytest.mark.parametrize(
    ("env", "options", "advice"),
    [
        ("highway-fast-v0", {}, "highway_env:highway-fast-v0, and Tailwise's own is highway-fast"),
        ("envs/follow.py:Follow", {}, "envs.follow:Follow"),
        ("envs/follow.py", {}, "envs.follow:MyEnv"),
        ("highway-fast", {"env_settings": {"vehicles_density": 2}}, "Did you mean 'density'"),
        ("highway_env:highway-v0", {"env_settings": {"duration": 5}}, "env.config.duration"),
        ("cartpole", {"agent_settings": {"gamma": 0.8}}, "Did you mean 'discount'"),
        ("cartpole", {"agent": "DQN"}, "Did you mean 'dqn'"),
        (GivesTuples, {}, "must return a tailwise.Move"),
    ],
)
def test_a_mistake_is_answered_with_its_mend(env, options, advice, tmp_path, monkeypatch):
    monkeypatch.delitem(gymnasium.registry, "highway-fast-v0", raising=False)  # if imported before
    with pytest.raises(tailwise.InputError, match=advice):
        tailwise.train(env, steps=1, episodes=1, out=tmp_path, **options)


def test_steps_may_have_an_exponent(monkeypatch):
    def refuse(request, _):
        raise tailwise.InputError(repr(request.steps))

    monkeypatch.setattr(TrainRequest, "train", refuse)
    assert str(CliRunner().invoke(app, "train cartpole --steps 2e4").exception) == "20000"


def test_help_is_whole_and_the_version_is_shown():
    assert "..." not in CliRunner().invoke(app, "--help").stdout.partition("Commands")[2]
    assert CliRunner().invoke(app, "--version").stdout.strip() == importlib.metadata.version(
        "tailwise"
    )


def test_a_line_of_progress_pools_its_episodes_and_dates_the_greedy_check(capsys):
    rows = [
        Row(10, 1, 3, 3, 1.0, 2.0, 1, 0, 0, greedy_failure_rate=0.5, greedy_return=7),
        Row(20, 2, 1, 0, 0.0, 6.0, 1, 0, 0),
        Row(30, 3, 0, 0, math.nan, math.nan, math.nan, 0, 0),
    ]
    with common.progress_bar() as bar:
        report = _Reporter(bar)
        for row in rows:
            report(types.SimpleNamespace(path=None, latest=row, total_steps=300))
    assert capsys.readouterr().err.strip() == (
        "3 s, 30 steps: return 3.0, 75.0% fail while exploring; "
        "at 10, the policy had return 7.0, 50.0% fail"
    )
