"""The rules as agents."""

import gymnasium
import jax
import numpy as np
import pytest
from probes import Aim, trained

import tailwise
from tailwise import InputError, bandits
from tailwise.agents.protocol import Task


class Shop(gymnasium.Env):
    """Action -1 pays 500, action 0 pays 1,000 seven times in ten, and action 1 is forbidden."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, "f4"), {"action_mask": np.array([1, 1, 0], "i1")}

    def step(self, action):
        reward = {-1: 500.0, 0: 1000.0 * (self.np_random.random() < 0.7)}[int(action)]
        return np.zeros(1, "f4"), reward, True, False, {"action_mask": np.array([1, 1, 0], "i1")}


@pytest.mark.parametrize("name", ["ucb", "gittins"])
def test_a_stopped_run_resumes_loads_and_explains(name, tmp_path):
    def stop_early(progress):
        if progress.latest and progress.latest.steps >= 500:
            progress.stop()

    tailwise.train("bandit", name, steps=2000, out=tmp_path, episodes=64, on_progress=stop_early)
    run, policy = tailwise.resume(tmp_path, episodes=64), tailwise.load(tmp_path)
    assert 0 < run.resumed_from < 2000
    told = policy.explain(0)
    assert told.pulls.sum() == 2000
    most = told.pulls.argmax()
    truth, error = bandits.Bandit().means[most], float(told.standard_error[most])
    assert told.mean[most] == pytest.approx(truth, abs=3 * error)
    if name == "ucb":  # Gittins play may settle on another arm
        assert policy.predict(0)[0] == most == 6


def test_an_averse_rule_learns_from_a_masked_gymnasium_environment(tmp_path):
    agent = bandits.UCB(risk="cvar:0.25", atoms=4, environments=2)
    run = tailwise.train(Shop, agent, steps=400, out=tmp_path, episodes=8)
    told = run.policy.explain([0])
    assert run.evaluation.mean_return == 500
    np.testing.assert_array_equal(told.risk, [500, 0, np.nan])


@pytest.mark.parametrize("rule", [bandits.EpsilonGreedyBandit(), bandits.Gittins(discount=0.9)])
def test_a_round_of_many_pulls_is_all_counted(rule):
    arms = bandits.Bandit(means=(0.2, 0.8))
    _, state = trained(arms, rule.replace(environments=4, round_length=2), steps=800)
    assert state.model.pulls.sum() == 800
    assert state.model.pulls[1] > 700


def test_steps_spent_on_a_reset_teach_nothing():
    rule, task = bandits.UCB(), Task.of(bandits.Bandit(means=(0, 1)), 1)
    batch = np.array([0, 1]), np.array([9, 1], "f4"), np.array([False, True])
    model, loss = jax.jit(lambda: rule.update(task, rule.init(task, None)[0], batch))()
    assert (model.pulls.tolist(), model.high, loss) == ([0, 1], 1, 1)


def test_continuous_actions_are_refused():
    with pytest.raises(InputError, match="needs discrete actions"):
        bandits.UCB().suited_to(Task.of(Aim(), 10))
