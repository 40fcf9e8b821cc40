"""Each study's checks on made-up results: as its paper has them, and the other way round."""

import numpy as np
import pytest

from tailwise.studies import (
    bayesian_games,
    epistemic_risk,
    exploration,
    inferential_induction,
    model_transfer,
    sentinel,
)


def around(means, sign=1):
    """Five seeds of each, with a little noise."""
    random = np.random.default_rng(0)
    return {
        name: sign * np.array(mean) + random.normal(0, 0.001, (5, *np.shape(mean)))
        for name, mean in means.items()
    }


def highway(sign, **changed):
    scores = {figure: around(means | changed, sign) for figure, means in sentinel.PUBLISHED.items()}
    return sentinel.highway_checks(scores, braking=20)


def ablations(sign):
    return sentinel.ablation_checks(around(sentinel.PUBLISHED_FALLS | {"K = 4, λ = 0": 5000}, sign))


def junction(sign):
    crashes = around({"seeking": 9, "neutral": 6, "averse": 2}, sign)
    final = around({"neutral": 7, "averse": 7 if sign > 0 else 6.8})
    return epistemic_risk.junction_checks("ersbi", crashes, final)


def rewards(sign):
    last = around({"bbi": 3.55 if sign > 0 else 3.3, "psrl": 3.65})
    return inferential_induction.reward_checks("chain", last)


def games(sign):
    skill = {"best-response": 1, "fictitious-play": 2, "dual-ascent": 3, "path-following": 9}
    scores = {
        figure: around(
            {
                f"{method}, {risk}": level + 0.5 * (risk == suited)
                for method, level in skill.items()
                for risk in bayesian_games.RISKS
            },
            sign,
        )
        for figure, suited in (("mean", "mean"), ("CVaR 0.25", "cvar:0.25"))
    }
    return bayesian_games.checks("general-sum", scores)


def transfer(sign):
    tenths = around({"mlemtrl": [2, 3], "psrl": [0, 9], "no data": [2, 2]}, sign)
    overall = around({"mlemtrl": [1, 50], "psrl": [5, 5], "no data": [9, 9]}, sign)
    final = around({"mlemtrl": [0, 9], "meta-algorithm": [1, 1]}, sign)
    return model_transfer.task_checks("lqr", tenths) + model_transfer.hull_checks(overall, final)


def maximisers(sign):
    few = around({"sampled": 1 if sign > 0 else 9, "learned": 1})
    return exploration.maximiser_checks(few, around({"sampled": 50, "learned": 5}, sign))


@pytest.mark.parametrize(
    "checks", [highway, ablations, junction, rewards, games, transfer, maximisers]
)
def test_claims_follow_the_results(checks):
    assert {check.verdict for check in checks(1)} == {"holds"}
    assert {check.verdict for check in checks(-1)} == {"fails"}


def test_one_better_rival_is_enough_to_spoil_a_claim_to_be_best():
    checks = {check.claim: check for check in highway(1, neutral=100)}
    assert checks["Composite risk has the highest CVaR"].verdict == "fails"
    assert checks["Composite risk crashes least in training"].verdict == "fails"
    assert checks["Composite has a higher CVaR than additive"].published == "2.62"
    assert checks["Composite has a higher CVaR than additive"].holds
