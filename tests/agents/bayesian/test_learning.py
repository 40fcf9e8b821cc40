"""The Bayesian agents and Q-learning in the training loops."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import Aim, Breaks, Match, Probe, trained
from scipy.linalg import solve_discrete_are

import tailwise
from tailwise import InputError, Move
from tailwise.agents.bayesian.states import state_index
from tailwise.agents.protocol import Task
from tailwise.api.resolving import agent_of
from tailwise.envs.chains import Chain, DoubleLoop
from tailwise.envs.grids import Maze
from tailwise.envs.inverted_pendulum import InvertedPendulum
from tailwise.envs.spaces import Observation, Spaces
from tailwise.envs.tabular import MDPEnvironment
from tailwise.planning import from_arrays, from_gymnasium, optimum

FILE = """state,action,next_state,probability,reward
a,quit,end,1,-1
a,go,b,1,-2
b,go,c,0.5,-2
b,go,b,0.5,-2
c,quit,end,1,10
c,go,a,1,-2
"""


def agent(name, **changes):
    return agent_of(name).replace(changes)


@pytest.fixture
def errand(tmp_path):
    (tmp_path / "errand.csv").write_text(FILE)
    return tmp_path / "errand.csv"


@pytest.mark.parametrize("name", ["q-learning", "psrl", "mmbi", "erspg", "bbi"])
def test_masks_ends_and_time_limits_are_honoured(name, errand):
    env = MDPEnvironment(table=errand, horizon=6)
    changes = {"bbi": {"horizon": 20}}.get(name, {})
    policy, _ = trained(env, agent(name, discount=0.9, **changes), steps=3000)
    best, states = optimum(env.mdp, 0.9), np.flatnonzero(~env.mdp.terminal)
    actions, _ = policy.predict(states, action_masks=env.allowed(states))
    np.testing.assert_array_equal(actions, best.actions[states])
    told = policy.explain(states)
    values = told.preference if name == "psrl" else told.mean
    np.testing.assert_allclose(values[range(3), actions], best.values[states], atol=0.6)
    assert not told.visits[~env.allowed(states)].any()


@pytest.mark.parametrize(("name", "scale", "shift"), [("psrl", 1e-9, 0), ("mmbi", 1e6, -1e8)])
def test_the_default_prior_explores_at_any_scale_of_rewards(name, scale, shift):
    class Undeclared(MDPEnvironment):
        reward_range = property(lambda self: None)

    loop = DoubleLoop().mdp
    env = Undeclared(table=from_arrays(loop.to_dense(), scale * loop.rewards + shift))
    policy, _ = trained(env, agent(name), steps=3000)
    assert policy.predict([0, 5, 6, 7])[0].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("name", ["psrl", "erspg", "bbi"])
def test_linear_models_learn_to_balance(name):
    env = InvertedPendulum(horizon=100)
    policy, _ = trained(env, agent(name, replan_growth=0.15), steps=1000)
    assert tailwise.evaluate(policy, env, episodes=16).mean_length > 90  # at random, about 9
    assert {part.shape for part in jax.tree.leaves(policy.explain(np.zeros((16, 2))))} == {(16, 3)}


def test_psrl_finds_the_linear_quadratic_regulator():
    a, b, goal = np.array([[1.02, 0.1], [0, 1]]), np.array([[0], [0.1]]), np.array([1000, 0])

    class Regulator(Probe):
        observation_space = property(lambda _: gymnasium.spaces.Box(-np.inf, np.inf, (2,)))
        action_space = property(lambda _: gymnasium.spaces.Box(-10, 10, (1,)))
        reward_range = property(lambda _: None)

        def begin(self, key):
            return goal + jax.random.normal(key, (2,))

        def move(self, state, action, key):
            x, noise = state - goal, 0.01 * jax.random.normal(key, (2,))
            return Move(goal + a @ x + b @ action + noise, 5 - x @ x - 0.1 * jnp.sum(action**2))

    policy, _ = trained(Regulator(horizon=30), agent("psrl"), steps=1500)
    to_go = solve_discrete_are(0.99**0.5 * a, 0.99**0.5 * b, np.eye(2), 0.1)
    gain = -0.99 * np.linalg.solve(0.1 + 0.99 * b.T @ to_go @ b, b.T @ to_go @ a)
    np.testing.assert_allclose(policy.predict(goal + np.eye(2))[0], gain.T, rtol=0.05)


def test_a_run_on_a_file_resumes_exactly_without_it(errand, tmp_path):
    def stop_early(progress):
        if progress.latest and progress.latest.steps > 100:
            progress.stop()

    settings = {"steps": 400, "episodes": 2, "env_settings": {"table": errand, "horizon": 6}}
    whole = tailwise.train("mdp", "erspg", out=tmp_path / "whole", **settings)
    tailwise.train("mdp", "erspg", out=tmp_path / "cut", on_progress=stop_early, **settings)
    errand.unlink()
    assert 100 < tailwise.resume(tmp_path / "cut", episodes=2).resumed_from < 400
    jax.tree.map(
        np.testing.assert_array_equal, tailwise.load(tmp_path / "cut").model, whole.policy.model
    )
    assert tailwise.evaluate(tmp_path / "cut", episodes=2) == whole.evaluation


def test_candidate_models_tell_which_gymnasium_lake_this_is(tmp_path):
    lakes = [from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=s)) for s in (True, False)]
    settings = {"steps": 100, "episodes": 2, "env_settings": {"is_slippery": False}}
    run = tailwise.train("FrozenLake-v1", agent("ersbi", models=lakes), out=tmp_path, **settings)
    assert (run.evaluation.mean_return, run.evaluation.mean_length) == (1, 6)
    assert tailwise.load(tmp_path).agent.models.weights == (0.5, 0.5)


def test_aversion_needs_no_further_setting_at_the_junction(tmp_path, capsys):
    for risk, action in (("mean", "go"), ("cvar:0.25", "wait")):
        learner, out = agent("ersbi", epistemic_risk=risk), tmp_path / action
        tailwise.train("gap-acceptance", learner, steps=1, episodes=2, out=out)
        assert tailwise.load(out).predict(5)[0] == ("wait", "go").index(action)
    assert 'models="task"' in capsys.readouterr().err


def test_a_prior_of_ones_own_replaces_tuned_models():
    task = Task.of(tailwise.GapAcceptance(), 1)
    assert agent("bbi").suited_to(task, {"concentration": 1}, {"models": "task"}).models is None


def test_a_reward_of_nan_is_named_and_not_planned_on(tmp_path):
    with pytest.raises(InputError, match=r"step 40 .* reward is not finite"):
        tailwise.train(Breaks(), agent("bbi", replan_every=40), steps=200, out=tmp_path)


def test_discrete_observations_count_from_their_start():
    parts = gymnasium.spaces.Discrete(19, start=2), gymnasium.spaces.MultiDiscrete([2, 3])
    task = Spaces.of_gymnasium(gymnasium.spaces.Tuple(parts), gymnasium.spaces.Discrete(2))
    seen = Observation((np.array([2, 3, 20]), np.array([[0, 0], [1, 0], [1, 2]])))
    assert state_index(task, seen).tolist() == [0, 9, 113]


@pytest.mark.parametrize(
    ("name", "env", "changes", "message"),
    [
        ("q-learning", Match(), {}, "Use dqn or bbi"),
        ("q-learning", Chain(), {"epistemic_risk": "worst"}, "Use ersbi"),
        ("mmbi", Match(), {}, "Use bbi, erspg or psrl"),
        ("mmbi", Chain(), {"epistemic_risk": "worst"}, "Use ersbi"),
        ("psrl", Chain(), {"epistemic_risk": "worst"}, "Use ersbi"),
        ("psrl", Match(), {"concentration": 1}, "for a tabular task"),
        ("psrl", Aim(), {"epsilon": 0.1}, "Use dither"),
        ("psrl", Chain(), {"models": [DoubleLoop().mdp]}, "they have 9 states"),
        ("psrl", Chain(), {"models": "task"}, "offers no candidate models"),
        ("bbi", Aim(), {}, "Use psrl"),
        ("bbi", Chain(), {"risk": "cvar:0.1"}, "epistemic_risk"),
        ("bbi", Maze(), {"samples": 1000, "draws": 1000}, "Lower draws"),
        ("erspg", tailwise.DeepSea(size=200), {}, "Use q-learning or dqn"),
    ],
)
def test_what_an_agent_cannot_honour_is_refused(name, env, changes, message):
    with pytest.raises(InputError, match=message):
        agent_of(name).suited_to(Task.of(env, 1000), changes)
