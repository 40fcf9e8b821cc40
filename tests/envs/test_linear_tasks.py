import jax
import numpy as np
import pytest

from tailwise import InputError
from tailwise.compiled import jit_once
from tailwise.driving.lane_keeping import VEHICLES, LaneKeeping
from tailwise.envs.lqr import LQR
from tailwise.planning.linear import best_linear_policy, linear_value


def test_masses_obey_newtons_law_in_their_own_positions():
    env, random = LQR(masses=3, motors=2, stiffness=(15, 20, 25)), np.random.default_rng(0)
    stretch, rate, push = random.normal(size=3), random.normal(size=3), random.normal(size=2)
    joint = np.append(push, 0) - np.array(env.stiffness) * stretch
    acceleration = (joint - np.append(joint[1:], 0)) / 4.19
    faster = 0.03 * np.diff(acceleration, prepend=0)
    z = np.concatenate([[1], stretch, rate, push])
    np.testing.assert_allclose(z @ env.system.coefficients, [*0.03 * (rate + faster), *faster])
    assert -z @ env.system.cost @ z == pytest.approx(1 - stretch @ stretch / 2 - 0.05 * push @ push)


@pytest.mark.parametrize("name", VEHICLES)
def test_steering_round_a_bend_follows_the_understeer_formula(name):
    env = LaneKeeping(vehicle=name, grip=0.6)
    car, base = env.vehicle, env.vehicle.front + env.vehicle.rear
    understeer = car.rear / car.front_stiffness - car.front / car.rear_stiffness
    angle = env.curvature * (base + car.mass / base * understeer / env.grip * env.speed**2)
    steady = np.linalg.solve(env.system.coefficients[2:].T, -env.system.coefficients[0])
    assert steady[-1] == pytest.approx(car.steering_ratio * angle)


@pytest.mark.parametrize("env", [LQR(), LaneKeeping()], ids=["lqr", "lane-keeping"])
def test_play_earns_the_value_that_the_model_gives(env):
    policy = best_linear_policy(env.system, 0.95)

    def step(state, key):
        state, outcome = env.advance(state, policy[0] + state.states @ policy[1:], key)
        return state, outcome.reward

    def play(key):
        return jax.lax.scan(step, env.reset(key, 512), jax.random.split(key, 150))[1]

    returns = 0.95 ** np.arange(150) @ np.asarray(jit_once(play)(jax.random.key(0)))
    exact = linear_value(env.system, policy, 0.95, np.diag([1, *env.start_variances]))
    assert returns.mean() == pytest.approx(exact, abs=3 * returns.std() / 512**0.5)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (LQR, {"motors": 3}, "motors"),
        (LQR, {"stiffness": (1, 2, 3)}, "one a spring"),
        (LaneKeeping, {"vehicle": "lorry"}, "Choose from: city-car"),
        (LaneKeeping, {"vehicle": {"mass": 10}}, "within one step"),
    ],
)
def test_impossible_settings_are_refused(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**settings)
