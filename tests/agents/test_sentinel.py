import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import GAMBLE, SAFE, SMALL, Forever, Match, SafeOrGamble, trained
from scipy import special, stats

import tailwise
from tailwise import Categorical, InputError, Quantiles, Sentinel
from tailwise.agents.deep.appraisal import Judge
from tailwise.agents.deep.bounds import Bounds
from tailwise.agents.protocol import Task
from tailwise.api.tuning import tuned_settings
from tailwise.risk import CVaR, Mean, WorstCase, risk_parts
from tailwise.runs.ledger import Tally

both_heads = pytest.mark.parametrize("head", [Categorical(21), Quantiles(16)], ids=lambda h: h.kind)


def best_of(values, **attitude):
    """The choice among two quantiles for each member and action."""
    attitude = {"risk": Mean(), "epistemic_risk": Mean(), "ftrl_rate": 0} | attitude
    return Judge(Quantiles(2), Bounds(-4, 4), **attitude)(values).best()


@both_heads
@pytest.mark.parametrize(("risk", "best"), [(Mean(), GAMBLE), (CVaR(0.25), SAFE)], ids=str)
def test_risk_attitude_changes_the_choice(head, risk, best):
    policy, _ = trained(SafeOrGamble(), SMALL.replace(head=head, risk=risk))
    assert policy.predict([0])[0] == best


@both_heads
def test_the_learned_cvar_of_a_coin_toss_is_its_bad_side(head):
    policy, _ = trained(
        SafeOrGamble(odds=0.5), SMALL.replace(head=head, risk=CVaR(0.5), discount=0.5)
    )
    explained = policy.explain([0])
    np.testing.assert_allclose(explained.aleatory_risk, [0.5, 0], atol=0.05)
    np.testing.assert_allclose(explained.mean, [0.5, 0.5], atol=0.05)


def test_where_every_tail_is_on_the_lowest_atom_the_better_mean_wins():
    head, task = Categorical(3, support=(0, 2)), Task.of(SafeOrGamble(), 1000)
    agent = SMALL.replace({"network.dueling": False}, head=head, risk=CVaR(0.1), discount=0.5)
    model, _ = agent.init(task, jax.random.key(0))
    weights, masses = model.critic.weights, np.array([0.5, 0.4, 0.1, 0.5, 0.1, 0.4], np.float32)
    weights = weights.rescaled(0, np.log(masses)[:, None])
    policy = tailwise.Policy(
        agent, task, model._replace(critic=model.critic._replace(weights=weights))
    )
    np.testing.assert_allclose(policy.explain([0]).composite_risk, 0, atol=1e-6)
    assert policy.predict([0])[0] == policy.assess([0])[0] == 1


@both_heads
def test_a_time_limit_is_not_an_end(head):
    policy, _ = trained(Forever(), SMALL.replace(head=head, discount=0.9))
    np.testing.assert_allclose(policy.explain([0]).mean, 10, atol=0.3)


def test_a_failure_penalty_changes_the_choice_but_not_the_reported_rewards():
    agent = SMALL.replace(risk=Mean(), failure_penalty=5, discount=0.5)
    policy, state = trained(SafeOrGamble(), agent)
    assert policy.predict([0])[0] == SAFE
    tally = Tally(*state.world.ledger.tally.sum(axis=1))
    assert 0.5 < tally.returns / tally.episodes < 0.7


def test_a_member_learns_nothing_from_what_is_masked_for_it():
    agent, task = SMALL.replace(mask_probability=0.25), Task.of(Match(), 40_960)
    _, state = trained(Match(), agent, steps=1280)
    assert state.batch.minibatches.masks.mean() == pytest.approx(0.25, abs=0.05)
    model, _ = agent.init(task, jax.random.key(1))
    shown = state.batch.minibatches
    batch = state.batch._replace(minibatches=shown._replace(masks=shown.masks.at[:, 0].set(False)))
    learned, _ = jax.jit(lambda: agent.update(task, model, batch))()
    moved = jnp.any(
        learned.critic.weights.output.weight != model.critic.weights.output.weight, axis=(1, 2)
    )
    assert moved.tolist() == [False, True]


@pytest.mark.parametrize(("risk", "best"), [(Mean(), 0), (CVaR(0.5), 1)], ids=str)
def test_the_next_action_is_chosen_whole_by_its_risk(risk, best):
    values = jnp.array([[0.0, 4.0], [10.0, 4.0]]).reshape(2, 1, 2, 1)
    assert best_of(values, risk=risk) == best


@pytest.mark.parametrize(("epistemic_risk", "best"), [(Mean(), 0), (WorstCase(), 1)], ids=str)
def test_epistemic_aversion_avoids_what_the_members_dispute(epistemic_risk, best):
    values = jnp.array([[0.0, 4.0], [10.0, 4.0]]).reshape(1, 2, 2, 1).repeat(2, axis=0)
    assert best_of(values, epistemic_risk=epistemic_risk) == best


def test_the_score_that_an_actor_climbs_has_the_plain_value_and_slope():
    judge, random = (
        Judge(Categorical(5), Bounds(-1, 3), CVaR(0.3), Mean(), 0),
        np.random.default_rng(0),
    )
    logits, direction = random.normal(size=(2, 5, 1, 2, 3))

    def plain(logits):
        masses = np.moveaxis(special.softmax(logits[:, 0], axis=0), 0, -1)
        return CVaR(0.3)(np.broadcast_to(np.linspace(-1, 3, 5), masses.shape), masses).sum()

    climbed = jax.value_and_grad(lambda logits: judge(logits, smooth=True).scores.sum())
    value, slope = jax.device_get(jax.jit(climbed)(logits))
    rise = plain(logits + 1e-6 * direction) - plain(logits)
    assert value == pytest.approx(plain(logits), abs=1e-4)
    assert np.vdot(slope, direction) == pytest.approx(rise / 1e-6, abs=1e-3)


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
    agent = Sentinel.paper().replace({"head.atoms": 5, "discount": 0.9, "updates": 2})
    # Passes fall at steps 1, 3, 6, 10 and 15, and the fifth copies the targets.
    for steps, passes, copied in [(14, 4, False), (15, 5, True)]:
        model = trained(Forever(), agent, steps)[1].model
        assert model.passes == passes
        assert (
            np.array_equal(model.critic.target.output.bias, model.critic.weights.output.bias)
            == copied
        )


def test_the_default_support_holds_every_return_and_a_narrower_one_warns():
    task = Task.of(Forever(), 1)
    assert Sentinel(discount=0.9, failure_penalty=3).possible_returns(task) == pytest.approx(
        (-3, 10)
    )
    with pytest.warns(UserWarning, match="may clip"):
        Sentinel.paper().suited_to(task)


def test_one_member_cannot_honour_an_epistemic_risk():
    with pytest.raises(InputError, match="epistemic_risk"):
        Sentinel(members=1, epistemic_risk=CVaR(0.1)).suited_to(Task.of(Forever(), 1))


def test_settings_come_from_changes_then_the_agent_then_the_task_then_the_tuned_ones():
    road, other = Task.of(tailwise.HighwayFast(), 10**7), Task.of(Forever(), 10**4)
    tuned = tuned_settings(["highway-fast"], "sentinel")
    suited = Sentinel().suited_to(road, {}, tuned)
    assert (suited.risk, suited.head, suited.discount) == (CVaR(0.1), Categorical(16), 0.92)
    brief = road.replace(steps=1000)
    assert Sentinel().suited_to(brief, {}, tuned).risk == CVaR(0.5)
    assert Sentinel().suited_to(brief, {}, tuned | {"risk": "cvar:0.2"}).risk == CVaR(0.2)
    assert Sentinel(risk=CVaR(0.1)).suited_to(brief, {}, tuned).risk == CVaR(0.1)
    assert Sentinel(discount=0.99).suited_to(road, {}, tuned).discount == 0.99
    assert Sentinel(discount=0.5).suited_to(road, {"discount": 0.6}, tuned).discount == 0.6
    assert Sentinel().suited_to(road, {"head.atoms": 8}, tuned).head == Categorical(8)
    assert Sentinel().suited_to(other) == Sentinel()


@pytest.mark.parametrize("risk", ["worst", "var:0.1"])
def test_a_risk_that_picks_one_outcome_needs_the_quantile_head(risk):
    road, tuned = Task.of(tailwise.HighwayFast(), 1), tuned_settings(["highway"], "sentinel")
    assert Sentinel().suited_to(road, {"risk": risk}, tuned).head.kind == "quantile"
    with pytest.raises(InputError, match="Use the quantile head"):
        Sentinel(risk=risk, head="categorical").suited_to(road)
