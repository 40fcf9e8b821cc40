"""What every built-in agent must do."""

import jax
import numpy as np
import pytest
from probes import BRISK, GAMBLE, SAFE, Aim, Forever, Match, SafeOrGamble, Stake, trained

from tailwise import TD3, CrossEntropy, InputError, Move, Network, Policy, evaluate
from tailwise.agents.protocol import Task
from tailwise.api.catalogue import AGENTS
from tailwise.api.resolving import agent_of, described, rebuilt_agent
from tailwise.runs.ledger import Tally

DISCRETE = ["sentinel", "dqn", "c51", "qr-dqn", "bootstrapped-dqn", "ua-dqn", "reinforce"]
CONTINUOUS = ["sentinel-ac", "ddpg", "td3", "sampled-q", "reinforce"]
THOROUGH = {"search": CrossEntropy(samples=24, elites=6, refits=2)}


def brisk(name, **changes):
    return agent_of(name).replace(BRISK).replace(changes)


@pytest.mark.parametrize("name", AGENTS)
def test_settings_survive_storage(name):
    agent = agent_of(name)
    assert dict(rebuilt_agent(described(agent), None, None)) == dict(agent)


@pytest.mark.parametrize("name", DISCRETE)
def test_actions_keep_their_offset_and_large_observations_are_scaled(name):
    policy, _ = trained(Match(), brisk(name), steps=20_480)
    assert policy.predict([[999], [1000], [1001]])[0].tolist() == [-1, 0, 1]
    assert {len(part) for part in jax.tree.leaves(policy.explain([[999], [1000]]))} == {2}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_uneven_bounds_are_reached_and_large_rewards_are_scaled(name):
    agent = brisk(name, network=Network(shared_layers=(32,), member_layers=(32,)))
    policy, _ = trained(Aim(), agent.replace(THOROUGH if name == "sampled-q" else {}))
    actions, _ = policy.predict([[-1], [1]])
    assert all(map(Aim().action_space.contains, actions))
    np.testing.assert_allclose(actions[:, 0], [-1, 1], atol=0.1 if name == "sampled-q" else 0.05)
    np.testing.assert_allclose(actions[:, 1], [6, 10], atol=1)
    assert {len(part) for part in jax.tree.leaves(policy.explain([[-1], [1]]))} == {2}


@pytest.mark.parametrize(
    ("name", "changes", "best"),
    [
        ("dqn", {"priority_exponent": 0.6}, GAMBLE),
        ("c51", {"risk": "cvar:0.25"}, SAFE),
        ("ua-dqn", {"risk": "mean-std:1"}, SAFE),
    ],
)
def test_neutral_agents_gamble_and_averse_ones_do_not(name, changes, best):
    policy, _ = trained(SafeOrGamble(), brisk(name, **changes), steps=20_480)
    assert policy.predict([0])[0] == best
    if name == "dqn":  # prioritised replay must not bias what is learned
        np.testing.assert_allclose(policy.explain([0]).mean, [0.5, 0.7], atol=0.03)


@pytest.mark.parametrize(("risk", "stake"), [("mean", 1), ("cvar:0.25", 0)])
def test_the_actor_climbs_the_risk(risk, stake):
    policy, _ = trained(Stake(), brisk("sentinel-ac", risk=risk, actor_learning_rate=0.01))
    assert policy.predict([0])[0] == pytest.approx([stake], abs=0.1)


@pytest.mark.parametrize("name", ["dqn", "reinforce"])
def test_a_time_limit_is_not_an_end(name):
    told = trained(Forever(), brisk(name, discount=0.9))[0].explain([0])
    np.testing.assert_allclose(told.baseline if name == "reinforce" else told.mean, 10, atol=0.3)


@pytest.mark.parametrize(
    ("name", "env", "changes", "message"),
    [
        ("dqn", Aim(), {}, "Use sentinel-ac, td3"),
        ("td3", Match(), {}, "Use sentinel, dqn"),
        ("dqn", Match(), {"risk": "cvar:0.1"}, "only the mean return.* qr-dqn"),
        ("td3", Aim(), {"risk": "cvar:0.1"}, "only the mean return.* sentinel-ac"),
        ("reinforce", Aim(), {"risk": "cvar:0.1"}, "Use sentinel"),
        ("reinforce", Aim(), {"epistemic_risk": "worst"}, "nobody to disagree with"),
        ("c51", Match(), {"epistemic_risk": "worst"}, "nobody to disagree with"),
        ("c51", Match(), {"risk": "worst"}, "quantile head"),
        ("dqn", Match(), {"exploration": "optimism"}, "needs members"),
        ("dqn", Match(), {"exploration": "gaussian"}, "Choose from: epsilon-greedy"),
        ("ddpg", Aim(), {"exploration": "boltzmann"}, "Choose from: gaussian"),
        ("td3", Aim(), {"backup": "own"}, "Use shared or worst"),
        ("ddpg", Aim(), {"head": "categorical", "track_returns": False}, "no reward_range"),
        ("dqn", Match(), {"warm_up": 1000}, "none of the 1,000 steps"),
    ],
)
def test_what_an_agent_cannot_honour_is_refused(name, env, changes, message):
    with pytest.raises(InputError, match=message):
        agent_of(name).suited_to(Task.of(env, 1000), changes)


def test_a_native_mask_holds_in_training_and_through_gymnasium():
    class NoMatch(Match):
        def allowed(self, observation):
            return observation - 999 != np.arange(3)

    policy, state = trained(NoMatch(), brisk("dqn"), steps=1280)
    assert Tally(*state.world.ledger.tally).reward.sum() == 0
    assert evaluate(policy, NoMatch(), episodes=64).mean_return == 0
    assert evaluate("random", NoMatch(), episodes=64).mean_return == 0


def test_a_tiny_signal_is_learned_beneath_a_constant_reward():
    class Offset(Match):
        horizon: int = 10
        reward_range = property(lambda self: None)

        def begin(self, key):
            return 1e-9 * jax.random.randint(key, (1,), -1, 2)

        def move(self, state, action, key):
            return Move(self.begin(key), 100.0 + (action == jax.numpy.sign(state[0])))

    policy, _ = trained(Offset(), brisk("dqn", n_steps=1, target_rate=1), steps=256_000)
    assert policy.predict([[-1e-9], [0], [1e-9]])[0].tolist() == [-1, 0, 1]
    np.testing.assert_allclose(policy.explain([0]).mean - 10_100, [-1, 0, -1], atol=3)


def test_a_network_of_ones_own_keeps_the_agents_other_layers():
    assert TD3(network=Network(dueling=False)).network == TD3().network.replace(dueling=False)


def test_a_quantile_that_has_run_away_is_not_backed_up():
    agent, task = brisk("qr-dqn", discount=0.9, n_steps=1), Task.of(Forever(), 12_800)
    policy, state = trained(Forever(), agent, steps=12_800)
    critic, memory = state.model.critic, state.world.memory
    wild = state.model._replace(critic=critic._replace(target=critic.target.rescaled(1, 1e4)))
    prepare = jax.jit(
        lambda: policy.agent._minibatches(task, wild, memory.replay, None, jax.random.key(0))
    )
    np.testing.assert_allclose(prepare()[0].targets, 10, rtol=1e-4)


def test_an_actor_that_pushes_hard_gives_the_bounds_exactly():
    task, agent = Task.of(Aim(), 1000), brisk("ddpg")
    model, _ = jax.jit(lambda: agent.init(task, jax.random.key(0)))()
    for push, bounds in [(-3.5, [-1, 2]), (0, [0, 6]), (3.5, [1, 10])]:
        actor = model.actor._replace(weights=model.actor.weights.rescaled(0, push))
        actions, _ = Policy(agent, task, model._replace(actor=actor)).predict([[0], [1]])
        assert actions.tolist() == [bounds] * 2
