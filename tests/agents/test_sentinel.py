import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import GAMBLE, SAFE, SMALL, Forever, Match, SafeOrGamble
from scipy import special, stats

import tailwise
from tailwise import Categorical, InputError, Quantiles, Sentinel
from tailwise.agents.deep.heads import Distribution
from tailwise.agents.protocol import Task
from tailwise.risk import CVaR, Mean, WorstCase, risk_parts
from tailwise.runs.loop import Loop

both_heads = pytest.mark.parametrize("head", [Categorical(21), Quantiles(16)], ids=lambda h: h.kind)


def trained(env, agent, steps=40_960):
    """The policy and the final state, without the run folder and closing evaluation."""
    loop = Loop(env, agent, Task.of(env, steps), two_cores=False)
    with loop.running():
        state = loop.advance(loop.start(jax.random.key(0)), steps // agent.round_steps)
    return tailwise.Policy(agent, loop.task, state.model), state


@both_heads
@pytest.mark.parametrize(("risk", "best"), [(Mean(), GAMBLE), (CVaR(0.25), SAFE)], ids=str)
def test_risk_attitude_changes_the_choice(head, risk, best):
    policy, _ = trained(SafeOrGamble(), SMALL.replace(head=head, risk=risk, discount=0.5))
    assert policy.predict([0])[0] == best


@both_heads
def test_the_learned_cvar_of_a_coin_toss_is_its_bad_side(head):
    policy, _ = trained(
        SafeOrGamble(odds=0.5), SMALL.replace(head=head, risk=CVaR(0.5), discount=0.5)
    )
    explained = policy.explain([0])
    np.testing.assert_allclose(explained.aleatory_risk, [0.5, 0], atol=0.05)
    np.testing.assert_allclose(explained.mean, [0.5, 0.5], atol=0.05)


@both_heads
def test_a_time_limit_is_not_an_end(head):
    policy, _ = trained(Forever(), SMALL.replace(head=head, discount=0.9))
    np.testing.assert_allclose(policy.explain([0]).mean, 10, atol=0.3)


def test_a_failure_penalty_changes_the_choice_but_not_the_reported_rewards():
    agent = SMALL.replace(risk=Mean(), failure_penalty=5, discount=0.5)
    policy, state = trained(SafeOrGamble(), agent)
    assert policy.predict([0])[0] == SAFE
    assert 0.5 < state.world.tally.returns.sum() / state.world.tally.episodes.sum() < 0.7


def test_actions_keep_their_offset_and_large_observations_are_scaled():
    policy, _ = trained(Match(), SMALL.replace(discount=0.5))
    assert policy.predict([[999], [1000], [1001]])[0].tolist() == [-1, 0, 1]


def test_a_member_learns_nothing_from_what_is_masked_for_it():
    agent, task = SMALL.replace(mask_probability=0.25), Task.of(Match(), 40_960)
    _, state = trained(Match(), agent, steps=1280)
    assert state.world.memory.mask.mean() == pytest.approx(0.25, abs=0.03)
    model, _ = agent.init(task, jax.random.key(1))
    shown = state.batch.minibatches
    batch = state.batch._replace(minibatches=shown._replace(masks=shown.masks.at[:, 0].set(False)))
    learned, _ = jax.jit(lambda: agent.update(task, model, batch))()
    moved = jnp.any(learned.weights.output.weight != model.weights.output.weight, axis=(1, 2))
    assert moved.tolist() == [False, True]


@pytest.mark.parametrize(("risk", "best"), [(Mean(), 0), (CVaR(0.5), 1)], ids=str)
def test_the_next_action_is_chosen_whole_by_its_risk(risk, best):
    values = jnp.array([[0.0, 4.0], [10.0, 4.0]]).reshape(2, 1, 2, 1)
    agent = Sentinel(members=1, head=Quantiles(2), risk=risk)
    assert agent.best_action(Distribution(values, np.full((2, 1, 1, 1), 0.5))) == best


@pytest.mark.parametrize(("epistemic_risk", "best"), [(Mean(), 0), (WorstCase(), 1)], ids=str)
def test_epistemic_aversion_avoids_what_the_members_dispute(epistemic_risk, best):
    values = jnp.array([[0.0, 4.0], [10.0, 4.0]]).reshape(1, 2, 2, 1).repeat(2, axis=0)
    agent = Sentinel(members=2, head=Quantiles(2), epistemic_risk=epistemic_risk, ftrl_rate=0)
    assert agent.best_action(Distribution(values, np.full((2, 1, 1, 1), 0.5))) == best


def test_explanations_agree_with_numpy(driver):
    import gymnasium

    agent, policy = driver.policy.agent, driver.policy
    observations, _ = gymnasium.make_vec("tailwise/highway-fast-v0", num_envs=4).reset(seed=0)
    told = policy.explain(observations)
    divergences = stats.entropy(told.masses.mean(axis=2, keepdims=True), told.masses, axis=-1)
    weights = special.softmax(-agent.ftrl_rate * divergences, axis=-1)
    parts = risk_parts(
        told.values, agent.risk, agent.epistemic_risk, weights=told.masses, model_weights=weights
    )
    np.testing.assert_allclose(told.member_weights, weights, atol=1e-4)
    np.testing.assert_allclose(told.composite_risk, parts.composite, atol=1e-3)
    np.testing.assert_allclose(told.aleatory_risk, parts.additive, atol=1e-3)
    np.testing.assert_allclose(told.epistemic_risk, parts.epistemic, atol=1e-3)
    means = (told.values * told.masses).sum(axis=-1)
    np.testing.assert_allclose(told.disagreement, means.std(axis=-1), atol=1e-3)
    np.testing.assert_array_equal(policy.predict(observations)[0], told.composite_risk.argmax(-1))


def test_the_papers_schedule():
    agent = Sentinel.paper().replace({"head.atoms": 5, "updates": 2})
    # Passes fall at steps 1, 3, 6, 10 and 15, and the fifth copies the targets.
    for steps, passes, copied in [(14, 4, False), (15, 5, True)]:
        model = trained(Forever(), agent, steps)[1].model
        assert model.passes == passes
        assert np.array_equal(model.target.output.bias, model.weights.output.bias) == copied


def test_the_default_support_holds_every_return_and_a_narrower_one_warns():
    task = Task.of(Forever(), 1)
    assert Sentinel(discount=0.9, failure_penalty=3).bounds(task) == pytest.approx((-3, 10))
    with pytest.warns(UserWarning, match="may clip"):
        Sentinel.paper().suited_to(task)


def test_one_member_cannot_honour_an_epistemic_risk():
    with pytest.raises(InputError, match="epistemic_risk"):
        Sentinel(members=1, epistemic_risk=CVaR(0.1)).suited_to(Task.of(Forever(), 1))


def test_driving_defaults_give_way_on_other_tasks_unless_they_were_set():
    road, other = Task.of(tailwise.HighwayFast(), 10**7), Task.of(Forever(), 1)
    assert Sentinel().suited_to(road) == Sentinel()
    brief = road.replace(steps=1000)
    assert Sentinel().suited_to(brief).risk == CVaR(0.5)
    assert Sentinel(risk=CVaR(0.1)).suited_to(brief).risk == CVaR(0.1)
    suited = Sentinel().replace(discount=0.92).suited_to(other)
    assert (suited.head, suited.failure_penalty, suited.discount) == (Quantiles(), 0, 0.92)
    assert Sentinel().suited_to(other, {"head.atoms": 8}).head == Quantiles(8)


@pytest.mark.parametrize("risk", ["worst", "var:0.1"])
def test_a_risk_that_picks_one_outcome_needs_the_quantile_head(risk):
    road = Task.of(tailwise.HighwayFast(), 1)
    assert Sentinel().suited_to(road, {"risk": risk}).head == Quantiles()
    with pytest.raises(InputError, match="Use the quantile head"):
        Sentinel(risk=risk, head="categorical").suited_to(road)
