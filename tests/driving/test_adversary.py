import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import SMALL
from staging import KEY

import tailwise
from tailwise import Adversary, HighwayFast, InputError
from tailwise.compiled import jit
from tailwise.driving.adversary import Contested
from tailwise.envs.protocol import Outcome


class Rigged(HighwayFast):
    """Episodes of one step. Density lowers what anyone can earn; spacing makes the agent slip."""

    cars: int = 0
    duration: float = 1.0

    def advance(self, state, action, key):
        best = 1 - 0.5 * (state.conditions["density"] - 1)
        slips = jax.random.uniform(key, best.shape) < 0.3 * (state.conditions["ego_spacing"] - 1)
        done = jnp.ones_like(slips)
        return state, Outcome(best - 0.5 * slips, done, ~done, ~done, {})


def test_the_prior_moves_towards_regret_and_not_towards_a_low_return():
    box = {"density": (1, 2), "ego_spacing": (1, 2)}
    env = Contested(
        road=Rigged(), adversary=Adversary(box=box, nominal_share=0.25, temperature=0.05)
    )

    def step(state, key):
        return env.step(state, jnp.zeros(2000, int), key)[0], None

    state = jit(lambda: jax.lax.scan(step, env.reset(KEY, 2000), jax.random.split(KEY, 60))[0])()
    density, spacing = np.asarray(env.prior(state.standing))
    assert (np.diff(spacing) > 0).all()
    assert spacing[-1] > 0.4
    np.testing.assert_allclose(density, 0.2, atol=0.07)

    drawn = np.asarray(state.road.conditions["ego_spacing"])
    nominal = ~np.asarray(state.chosen).any(axis=(0, 1))
    assert nominal.mean() == pytest.approx(0.25, abs=0.04)
    assert set(drawn[nominal]) == {1.5}
    assert (drawn[~nominal] == 2).mean() == pytest.approx(spacing[-1], abs=0.07)


def test_a_robust_run_keeps_its_adversary_and_is_judged_on_the_nominal_road(tmp_path):
    road, robust = HighwayFast(cars=2, duration=4), {"box.density": [1, 2]}
    run = tailwise.train(road, SMALL, steps=2560, robust=robust, out=tmp_path, episodes=64)
    assert run.prior["density"]["levels"] == [1, 1.25, 1.5, 1.75, 2]
    assert sum(run.prior["density"]["probabilities"]) == pytest.approx(1)
    assert run.evaluation == tailwise.evaluate(run.policy, road, episodes=64)
    assert tailwise.resume(tmp_path, episodes=64).prior == run.prior


@pytest.mark.parametrize(
    ("env", "robust", "message"),
    [
        ("cartpole", True, "needs a built-in road"),
        ("highway-fast", {"box": {"lanes": [2, 4]}}, "robust.box.lanes: it cannot differ"),
        ("highway-fast", {"box": {"density": [1, 9]}}, "robust.box.density: .* cars could touch"),
        ("highway-fast", {"box": {"density": 2}}, "robust.box.density: give a range"),
        ("highway-fast", {"box": [1, 2]}, "robust.box: a box names each setting"),
        ("highway-fast", {"temprature": 1}, "Did you mean 'temperature'"),
    ],
)
def test_an_impossible_adversary_is_refused_before_a_folder_is_made(tmp_path, env, robust, message):
    with pytest.raises(InputError, match=message):
        tailwise.train(env, robust=robust, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
