"""The tasks that are built from an MDP, the two continuous ones, and users' own files."""

import json

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tailwise import InputError
from tailwise.compiled import jit
from tailwise.envs.chains import Chain, DoubleLoop
from tailwise.envs.gap_acceptance import GapAcceptance
from tailwise.envs.grids import LavaLake, Maze
from tailwise.envs.inverted_pendulum import InvertedPendulum
from tailwise.envs.option import Option
from tailwise.envs.tabular import MDPEnvironment
from tailwise.planning import from_arrays, optimum

FILE = """state,action,next_state,probability,reward
home,rest,home,1,1
home,drive,road,1,0
road,drive,home,0.2,-3
road,drive,road,0.1,0.5
road,drive,road,0.3,2
road,drive,work,0.4,9
"""


def moved(env, state, action, count=20_000):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jit(jax.vmap(lambda key: env.move(state, action, key)))(keys))


@pytest.fixture
def commute(tmp_path):
    (tmp_path / "commute.csv").write_text(FILE)
    return tmp_path / "commute.csv"


@pytest.mark.parametrize(
    ("env", "best"),
    [(Chain(), 3.677), (DoubleLoop(), 0.4), (LavaLake(), 2.68), (Maze(), 0.091)],
    ids=["chain", "double-loop", "lava-lake", "maze"],
)
def test_the_best_reward_a_step_is_the_published_one(env, best):
    transitions, ends = env.mdp.to_dense(), env.mdp.terminal
    transitions[..., env.first_state] += transitions[..., ends].sum(axis=-1)
    transitions[..., ends] = 0
    values = optimum(from_arrays(transitions, env.mdp.rewards), 1 - 1e-6, tolerance=1e-2).values
    assert values[env.first_state] * 1e-6 == pytest.approx(best, rel=5e-3)


def test_sizes_and_slips():
    assert (Maze().mdp.states, LavaLake(map="large").mdp.states) == (264, 100)
    slips = np.array([0, 0.1, 0.2, 0.3, 1])
    returns = Chain(slip=list(slips)).mdp.to_dense()[..., 0]
    np.testing.assert_allclose(returns, np.column_stack([1 - slips, slips]))
    with pytest.raises(InputError, match="one for each of 5 states"):
        Chain(slip=[0.1, 0.2])


def test_a_file_is_played_with_its_probabilities_masks_and_ends(commute):
    env = MDPEnvironment(table=commute, start="road")
    states, actions = env.mdp.labels[:2]
    step = moved(env, env.first_state, actions.index("drive"))
    rewards, counts = np.unique(step.reward, return_counts=True)
    assert rewards.tolist() == [-3, 0.5, 2, 9]
    np.testing.assert_allclose(counts / counts.sum(), [0.2, 0.1, 0.3, 0.4], atol=0.01)
    np.testing.assert_array_equal(step.terminated, step.state == states.index("work"))
    assert env.spaces.masked
    assert env.allowed(np.array([env.first_state]))[0].tolist() == [a == "drive" for a in actions]
    assert not Chain().spaces.masked


def test_stored_settings_do_not_need_the_file(commute):
    env = MDPEnvironment(table=commute)
    commute.unlink()
    again = MDPEnvironment(**json.loads(env.model_dump_json()))
    assert env.spaces == again.spaces
    assert env == again
    np.testing.assert_array_equal(again.mdp.to_dense(), env.mdp.to_dense())


def test_one_model_of_a_set_is_named_and_can_be_changed():
    chains = [Chain(slip=0.1).mdp, Chain(slip=0.4).mdp]
    env = MDPEnvironment(table=chains, model=0).replace(model=1)
    np.testing.assert_allclose(env.mdp.to_dense(), chains[1].to_dense())
    with pytest.raises(InputError, match="one of the table's 2 models"):
        MDPEnvironment(table=chains)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": "raod"}, "Did you mean 'road'"),
        ({"start": "work"}, "offers no action"),
        ({"model": "a"}, "a single model"),
        ({"table": "nowhere.csv"}, "nowhere.csv"),
        ({"table": from_arrays([[[1]]], [[1e30]])}, "a larger unit"),
    ],
)
def test_a_bad_mdp_setting_is_named(commute, settings, message):
    with pytest.raises(InputError, match=message):
        MDPEnvironment(**{"table": commute} | settings)


@pytest.mark.parametrize(
    "text", ["S.L\n#.G", "\ufeffS.L\r\n#.G\r\n\r\n", "s;f;h\n#;f;g\n;;\n", "  S . L \n  # . G\n"]
)
def test_a_map_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "map.txt").write_bytes(text.encode())
    env = LavaLake(map=str(tmp_path / "map.txt"), slip=0)
    assert env.map == ("S.L", "#.G")
    assert optimum(env.mdp, 1).values[env.first_state] == 48
    assert [env.mdp.labels.states[state] for state in env.failing_states] == ["0,2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"S.G\n\n.x.", "line 3 holds 'X'"),
        (b"S.G\n..", "line 2 has 2 cells"),
        (b"S.G\nS..", "one S"),
        (b"", "one S"),
        ("S.G".encode("utf-16"), "env.encoding"),
        (b"SG" + b"." * 10_000, "limit is 10,000"),
    ],
    ids=range(6),
)
def test_a_bad_map_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "map.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        LavaLake(map=tmp_path / "map.txt")


def test_fewer_gaps_are_worth_taking_as_fewer_drivers_yield():
    plans = [optimum(GapAcceptance(unyielding=s).mdp, 0.99).actions for s in (0, 0.1, 0.4)]
    assert [1 + int(actions[1:].argmax()) for actions in plans] == [1, 4, 6]
    assert moved(GapAcceptance(), 1, 1).failure.mean() == pytest.approx(0.4, abs=0.01)


def test_the_pendulum_follows_its_equation():
    def rates(_, state):
        angle, spin = state
        top = 9.8 * np.sin(angle) - 0.1 * spin**2 * np.sin(2 * angle) / 2 - 5 * np.cos(angle)
        return spin, top / (2 / 3 - 0.1 * np.cos(angle) ** 2)

    step = moved(InvertedPendulum(noise=0), np.float32([0.4, -1]), 2, count=1)
    exact = solve_ivp(rates, (0, 0.1), [0.4, -1], rtol=1e-9).y[:, -1]
    np.testing.assert_allclose(step.state[0], exact, atol=0.04)


def test_the_option_pays_its_price_or_waits():
    waited = moved(Option(rise=0.25), np.float32([4, 1]), 0)
    np.testing.assert_allclose(np.unique(waited.state[:, 0]), [1.9, 4.75])
    assert (waited.state[:, 0] > 4).mean() == pytest.approx(0.25, abs=0.01)
    assert waited.terminated.all()
    np.testing.assert_allclose(waited.reward, 0.2)
    assert moved(Option(), np.float32([4, 9]), 1, count=1)[1:3] == (4, True)


def test_a_junctions_candidates_follow_its_settings_and_hide_its_share():
    junction = GapAcceptance(unyielding=0.1, mean_gap=5, courtesy=0.3, crash_cost=500)
    assert junction.candidates == junction.replace(unyielding=0.7).candidates
    true = junction.candidates.to_mdp()[junction.candidates.models.index("0.1")]
    np.testing.assert_allclose(true.to_dense(), junction.mdp.to_dense())
    np.testing.assert_allclose(true.rewards, junction.mdp.rewards)
