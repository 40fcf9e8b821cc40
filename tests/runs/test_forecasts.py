from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from tailwise.api.environments import Foreign
from tailwise.envs.spaces import Choices
from tailwise.reports.page.statistics import Calibration
from tailwise.runs.forecasts import Forecaster
from tailwise.runs.taping import play_taped

DISCOUNT, PENALTY, HAZARD = 0.9, 3.0, 0.1


class Hazard(gymnasium.Env):
    """Pays 1 at each step, at which it may fail. The clock stops it after 5."""

    observation_space, action_space = gymnasium.spaces.Box(0, 9), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return [0], {}

    def step(self, action):
        self.steps, failed = self.steps + 1, self.np_random.random() < HAZARD
        return [self.steps], 1.0, failed, self.steps == 5, {"failure": failed}


class Oracle:
    """Knows the exact distribution of the return with no clock, for the action that it takes."""

    agent = SimpleNamespace(discount=DISCOUNT, failure_penalty=PENALTY)
    task = SimpleNamespace(actions=Choices(size=2))

    def predict(self, observation, **_):
        return np.ones(len(observation), int), None

    def explain(self, observation, masks):
        last = np.arange(100)
        values = np.cumsum(DISCOUNT**last) - PENALTY * DISCOUNT**last
        shape = len(observation), 2, 1, len(last)
        return SimpleNamespace(
            values=np.broadcast_to(np.stack([0 * values, values])[:, None], shape),
            masses=np.broadcast_to(HAZARD * (1 - HAZARD) ** last, shape),
            member_weights=np.ones(shape[:-1]),
        )


def test_a_critic_that_is_exactly_right_is_found_so_despite_the_penalty_and_the_time_limit():
    forecaster = Forecaster(Oracle())
    with Foreign(Hazard, {}, None).opened() as opened:
        played = play_taped(Oracle(), opened.batch(64), 2000, 0, [forecaster])
    found = forecaster.forecasts()
    assert len(found.realised) == 2000
    np.testing.assert_allclose(found.borrowed, np.where(played.failed, 0, DISCOUNT**5))
    checks = Calibration.of(found, means_only=False).checks
    truth = (1 - PENALTY * HAZARD) / (1 - DISCOUNT * (1 - HAZARD))
    assert checks["mean_return"][0].predicted == pytest.approx(truth, abs=1e-3)
    for predicted, realised in (checks["mean_return"][0], checks["cvar_return"][0]):
        assert realised.interval.low < predicted < realised.interval.high < predicted + 0.4
    variance = found.masses[0] @ (found.values[0] - truth) ** 2
    assert found.realised.var() == pytest.approx(variance, rel=0.06), "a draw, and not the mean"
