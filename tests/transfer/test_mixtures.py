"""The weights, their intervals, the test of the hull, and the thesis's bounds."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from tailwise import transfer_model
from tailwise.envs.chains import Chain
from tailwise.planning import (
    LinearSystem,
    Log,
    best_linear_policy,
    evaluate_policy,
    from_arrays,
    from_outcomes,
    optimum,
    read_mdp,
)
from tailwise.tables import read_numbers
from tailwise.transfer import Steps, loss_bound, sampling_radius
from tailwise.transfer.linear import LinearData, LinearHull
from tailwise.transfer.simplex import Multinomial
from tailwise.transfer.tabular import TabularHull
from tailwise.transfer.tallies import Tally, shared_labels
from tailwise.transfer.trajectories import LinearSource


def tables(random, count, concentration=1.0):
    return random.dirichlet(np.full(4, concentration), (count, 4, 2))


def log_of(mdp, size, random):
    state, action = random.integers(mdp.states, size=size), random.integers(2, size=size)
    reached = (mdp.to_dense()[state, action].cumsum(axis=1) < random.random((size, 1))).sum(axis=1)
    return Log(state, action, mdp.rewards[state, action], reached, mdp.labels)


def tabular_data(log, sources):
    tallies = [Tally.of("", source)[0] for source in sources]
    return TabularHull(tallies, shared_labels(tallies)).given(Tally.of("", log)[0])


def system(coefficients, noise=0.1):
    return LinearSystem(coefficients, noise**2 * np.array([[1, 0.5], [0.5, 1]]), np.eye(4))


def steps_of(truth, size, random):
    z = np.column_stack([np.ones(size), random.normal(size=(size, 3))])
    change = z @ truth.coefficients + random.multivariate_normal([0, 0], truth.noise, size)
    paid = -np.einsum("ni,ij,nj->n", z, truth.cost, z)
    return Steps.of(z[:, 1:3], z[:, 3], z[:, 1:3] + change, paid)


def best_by_slsqp(log_likelihood, sources):
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    options = {"bounds": [(1e-12, 1)] * sources, "constraints": total, "tol": 1e-13}
    found = optimize.minimize(lambda w: -log_likelihood(w), np.ones(sources) / sources, **options)
    return log_likelihood(found.x / found.x.sum())


@pytest.mark.parametrize("seed", range(12))
def test_tabular_weights_maximise_the_likelihood_of_the_raw_log(seed):
    random = np.random.default_rng(seed)
    *sources, _ = models = tables(random, 3 + seed % 5, 0.2 + seed % 2)
    *mdps, target = (from_arrays(each, np.zeros((4, 2))) for each in models)
    log = log_of(target, 3 * 10 ** (seed % 4), random)
    chances = np.array(sources)[:, log.state, log.action, log.next_state]

    def mean(weights):
        return np.log(weights @ chances).mean()

    likelihood = tabular_data(log, mdps).likelihood
    for start in (None, np.eye(len(sources))[0]):
        assert mean(likelihood.fit("hull", start)) > best_by_slsqp(mean, len(sources)) - 1e-6
    assert likelihood.fit("source").argmax() == np.log(chances).sum(axis=1).argmax()


@pytest.mark.parametrize("seed", range(8))
def test_linear_weights_maximise_the_likelihood_of_the_raw_log(seed):
    random = np.random.default_rng(seed)
    *sources, truth = 0.1 * random.normal(size=(3 + seed, 4, 2))
    steps = steps_of(system(truth), 2 * 10 ** (seed % 3), random)
    hull = LinearHull([LinearSource("", system(each)) for each in sources])
    data = LinearData(hull, steps.moments())

    def mean(weights):
        errors = steps.reached - steps.state - steps.features @ np.tensordot(weights, sources, 1)
        return stats.multivariate_normal.logpdf(errors, cov=data.noise).mean()

    assert mean(data.likelihood.fit("hull")) > best_by_slsqp(mean, len(sources)) - 1e-6


def test_an_interval_is_the_likelihood_ratio_interval_of_a_proportion():
    low, high = Multinomial(np.eye(2), np.array([7, 3])).intervals(0.95)[0]
    drops = stats.binom.logpmf(7, 10, 0.7) - stats.binom.logpmf(7, 10, [low, high])
    np.testing.assert_allclose(2 * drops, stats.chi2.ppf(0.95, 1), atol=1e-3)
    assert low < 0.7 < high


def test_the_odds_are_those_of_predicting_each_transition_from_the_earlier_ones():
    random = np.random.default_rng(0)
    sources = tables(random, 2)
    mdps = [from_arrays(each, np.zeros((4, 2))) for each in (*sources, sources.mean(axis=0))]
    log, counts, own = log_of(mdps[2], 300, random), np.full((4, 2, 5), 0.2), 0
    for place in zip(log.state, log.action, log.next_state, strict=True):
        own += np.log(counts[place] / counts[place[:2]].sum())
        counts[place] += 1
    grid = np.linspace([0, 1], [1, 0], 1001)
    each = np.log(grid @ sources[:, log.state, log.action, log.next_state]).sum(axis=1)
    data = tabular_data(log, mdps[:2])
    mixed = special.logsumexp(each, b=1 / 1001)
    assert data.log_odds(data.likelihood.fit("hull")) == pytest.approx(mixed - own, abs=0.5)


def test_collinear_sources_are_flagged_however_long_the_log():
    log = log_of(Chain(slip=0.1).mdp, 100_000, np.random.default_rng(0))
    sources = [Chain(slip=slip).mdp for slip in (0.01, 0.2, 0.5)]
    assert len(transfer_model(log, sources).weighing.indistinct) == 3
    found = transfer_model(log, sources[::2])
    assert not found.weighing.indistinct
    assert found.weights @ [0.01, 0.5] == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("size", [12, 600])
def test_false_alarms_are_rare_and_a_stranger_is_flagged(size, logged):
    random, alarms = np.random.default_rng(size), np.zeros(2)
    for trial in range(41):
        models, coefficients = tables(random, 3, 0.5), 0.3 * random.normal(size=(3, 4, 2))
        weights = np.append(random.dirichlet([1, 1]), 0) if trial < 40 else np.eye(3)[2]
        mixed = np.tensordot(weights, models, 1)
        *mdps, mdp = (from_arrays(each, np.zeros((4, 2))) for each in (*models[:2], mixed))
        systems = [system(each) for each in coefficients[:2]]
        if logged:
            mdps = [log_of(each, 200, random) for each in mdps]
            systems = [steps_of(each, 200, random) for each in systems]
        steps = steps_of(system(np.tensordot(weights, coefficients, 1)), size, random)
        both = (
            tabular_data(log_of(mdp, size, random), mdps),
            LinearData(LinearHull([LinearSource.of("", x) for x in systems]), steps.moments()),
        )
        flagged = [data.p_value(data.likelihood.fit("hull"), random) <= 0.05 for data in both]
        alarms += np.array(flagged) * (trial < 40)
    assert alarms.max() <= 4  # what a rate of 5% stays within, 19 times in 20
    assert all(flagged) or size == 12


@pytest.mark.parametrize("seed", range(30))
def test_theorem_7_holds_from_the_nearest_mixture(seed):
    random = np.random.default_rng(seed)
    sources, rewards, discount = tables(random, 2, 0.3), random.random((4, 2)), random.random()
    truth = np.average([*sources, tables(random, 1)[0]], 0, [*random.random(2), seed % 3 / 20])
    mdp, mdps = from_arrays(truth, rewards), [from_arrays(each, rewards) for each in sources]
    found = transfer_model(log_of(mdp, 5 + seed**3, random), mdps, discount, assume="hull")
    mixtures = np.tensordot(np.linspace([0, 1], [1, 0], 201), sources, 1)
    distances = np.abs(mixtures - truth).sum(axis=-1).max(axis=(1, 2))
    estimation = np.abs(mixtures[distances.argmin()] - found.model.to_dense()).sum(axis=-1).max()
    attained = evaluate_policy(mdp, found.policy.actions[0], discount)
    loss = (optimum(mdp, discount).values - attained).max()
    assert loss <= loss_bound(estimation + distances.min(), discount) + 1e-7
    assert loss <= found.bound
    assert abs(found.gap - distances.min()) <= found.gaps.sampling


def test_theorem_7_fails_from_the_likeliest_mixture():
    """The log's many visits to one state decide the weights, but only the other state matters."""

    def mdp(idle, winning):
        gamble, settle = [0, 0, winning, 1 - winning], [0, 0, 0.5, 0.5]
        ends = [[[0, 0, 1, 0]] * 2, [[0, 0, 0, 1]] * 2]
        rows = [[[idle, 1 - idle, 0, 0]] * 2, [gamble, settle], *ends]
        return from_arrays(rows, [[0, 0], [0, 0], [1, 1], [0, 0]])

    truth, sources = mdp(0.999, 1), [mdp(0.999, 0), mdp(0.99, 1)]
    state, reached = np.repeat([[0, 0, 1], [0, 1, 2]], [999_000, 1000, 1], axis=1)
    found = transfer_model(
        Log(state, 0 * state, 0.0 * state, reached, truth.labels), sources, 0.5, assume="hull"
    )
    loss = optimum(truth, 0.5).values - evaluate_policy(truth, found.policy.actions[0], 0.5)
    assert found.gap == pytest.approx(0.018, abs=1e-3)
    assert loss_bound(found.gap, 0.5) < loss.max() < loss_bound(sum(found.gaps[:2]), 0.5)


@pytest.mark.parametrize(("states", "visits"), [(2, 30), (2, 1000), (5, 100), (2000, 10_000)])
def test_remark_1_bounds_the_empirical_model(states, visits):
    seen = np.random.default_rng(0).multinomial(visits, np.full(states, 1 / states), 300) / visits
    errors, radius = np.abs(seen - 1 / states).sum(axis=1), sampling_radius(visits, states, 0.1)
    assert np.mean(errors > radius) <= 0.1
    assert radius < 2 * np.quantile(errors, 0.9)


def test_logs_of_trajectories_give_the_policy_of_the_system_behind_them():
    random = np.random.default_rng(0)
    ends = 0.3 * random.normal(size=(3, 4, 2))
    sources = [steps_of(system(each), 30_000, random) for each in ends[:2]]
    for coefficients, kind in ((ends[:2].mean(axis=0), "mixture"), (ends[2], "log")):
        found = transfer_model(steps_of(system(coefficients), 20_000, random), sources, 0.9)
        assert found.planned_in == kind
        best = best_linear_policy(system(coefficients), 0.9)
        np.testing.assert_allclose(found.policy.matrix, best, atol=0.1)
    assert found.gap > 1


def test_a_few_noisy_rewards_do_not_replace_the_sources_cost_but_other_rewards_do():
    random = np.random.default_rng(0)
    known, kept = system(0.3 * random.normal(size=(4, 2))), 0
    for size in [10, 11, 12, 15] * 10:
        steps = steps_of(known, size, random)
        noisy = steps._replace(reward=steps.reward + random.normal(size=size))
        kept += np.allclose(transfer_model(noisy, [known]).model.cost, known.cost)
    assert kept >= 36
    dearer = steps._replace(reward=steps.reward - 4 * steps.action[:, 0] ** 2)
    cost = transfer_model(dearer, [known]).model.cost
    np.testing.assert_allclose(cost, np.diag([1, 1, 1, 5]), atol=1e-6)


def test_logged_rewards_correct_the_sources_but_chance_in_transitions_does_not():
    chain, random = Chain(), np.random.default_rng(0)
    log = log_of(chain.mdp, 60, random)
    paid = np.where(log.next_state == 0, 2.0, 10 * (log.state == 4))
    found = transfer_model(log._replace(reward=paid), [chain.mdp], assume="hull")
    np.testing.assert_allclose(found.model.rewards, chain.mdp.rewards)
    log = log_of(chain.mdp, 20_000, random)
    found = transfer_model(log._replace(reward=3.0 * log.action), [chain.mdp], assume="hull")
    np.testing.assert_allclose(found.model.rewards, [[0, 3]] * 5, atol=0.3)


def test_memory_follows_the_transitions_of_a_long_chain():
    size = 30_000
    state = np.arange(size).repeat(2)
    reached = np.minimum(state + np.tile([0, 1], size), size - 1)
    sources = [
        from_outcomes(state, 0 * state, reached, np.tile([p, 1 - p], size), 0.0 * state)
        for p in (0.1, 0.9)
    ]
    log = Log(state[:200], 0 * state[:200], np.zeros(200), reached[:200], sources[0].labels)
    np.testing.assert_allclose(transfer_model(log, sources).weights, 0.5, atol=1e-4)


def test_one_of_a_hundred_published_models_is_picked_out(public_data):
    file = public_data / "riverswim-models" / "riverswim.csv"
    found = transfer_model(log_of(read_mdp(file)[3], 20_000, np.random.default_rng(0)), [file])
    assert found.weighing.intervals[3, 0] > 0.8
    assert not found.weighing.indistinct


def test_false_alarms_are_rare_among_the_published_models(public_data):
    models = read_mdp(public_data / "riverswim-models" / "riverswim.csv")
    tallies, p_values = Tally.of("", models), []
    hull = TabularHull(tallies, shared_labels(tallies))
    for seed in range(100):
        random = np.random.default_rng(seed)
        data = hull.given(Tally.of("", log_of(models[seed], 20_000, random))[0])
        p_values.append(data.p_value(data.likelihood.fit("hull"), random))
    assert np.sum(np.array(p_values) <= 0.05) <= stats.binom.ppf(0.95, 100, 0.05)
    assert min(p_values) < 0.2  # a test that never rejects would pass the line above


def test_two_seconds_of_a_real_driver_are_not_extrapolated(public_data):
    names = ["follower_speed(m/s)", "leader_speed(m/s)", "trajectory_number"]
    speed, leader, pair = read_numbers(public_data / "car-following" / "NGSIM.csv", names)
    rows = [np.flatnonzero(pair == number)[:-1] for number in np.unique(pair)]
    target, *others = (Steps.of(speed[i], leader[i], speed[i + 1]) for i in rows)
    model = transfer_model(Steps(*(part[:20] for part in target[:3])), others).model
    changes = target.reached - target.state
    assert np.std(changes - target.features @ model.coefficients) < 1.5 * changes.std()
