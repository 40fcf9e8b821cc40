"""The thesis's three methods (Algorithms 4 and 5), for a batch of games at once.

Each returns the policies, and for each game whether play went round in a cycle.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tailwise.games.ascent import climb, improve, slope
from tailwise.games.decision import Batch, Policies, greedy
from tailwise.risk import RiskMeasure
from tailwise.risk.spelling import NEUTRAL

Measures = Sequence[RiskMeasure]
Learned = tuple[Policies, np.ndarray]
ANSWER_STEPS, ANSWER_LAST_STEP = 20, 0.03
NEAR, FAR = 0.03, 0.2
"""Play has cycled if it ends this near to earlier policies, and was this far away in between."""


def iterated_best_response(batch: Batch, risks: Measures, start: Policies, rounds: int) -> Learned:
    """The players take turns to answer the others' latest policies."""

    def play(policies: Policies) -> Iterator[Policies]:
        while True:
            for player, risk in enumerate(risks):
                policies[player] = _answer(batch, player, risk, policies, policies[player])
            yield policies

    return _watch(play(list(start)), rounds)


def fictitious_play(batch: Batch, risks: Measures, start: Policies, rounds: int) -> Learned:
    """Every player answers the others' average behaviour so far. The result is that average."""

    def play(answers: Policies, averages: Policies) -> Iterator[Policies]:
        for count in range(1, rounds + 1):
            answers = [_answer(batch, i, r, averages, answers[i]) for i, r in enumerate(risks)]
            averages = [a + (new - a) / count for a, new in zip(averages, answers, strict=True)]
            yield averages

    return _watch(play(start, start), rounds)


def dual_ascent(batch: Batch, risks: Measures, start: Policies, rounds: int) -> Learned:
    """All the players climb the sum of their objectives."""

    def welfare(policies: Policies) -> tuple[np.ndarray, list[np.ndarray]]:
        gradients = []
        for player, policy in enumerate(policies):
            decisions = [batch.decision(player, policies, payee) for payee in range(len(risks))]
            slopes = [slope(d, risk, policy) for d, risk in zip(decisions, risks, strict=True)]
            value, gradient = (np.sum(parts, axis=0) for parts in zip(*slopes, strict=True))
            gradients.append(gradient)
        return value, gradients

    return climb(welfare, start, rounds, last_step=1e-4), np.zeros(batch.size, bool)


def _answer(
    batch: Batch, player: int, risk: RiskMeasure, policies: Policies, previous: np.ndarray
) -> np.ndarray:
    """A best response: exact where it is a plain maximum, and otherwise by gradient steps."""
    decision = batch.decision(player, policies)
    if decision.transitions is None and (risk in NEUTRAL or len(decision.masses) == 1):
        return greedy((decision.beliefs[:, :, None, None] * decision.rewards).sum(1))
    return improve(decision, risk, previous, ANSWER_STEPS, ANSWER_LAST_STEP)


def _watch(play: Iterator[Policies], rounds: int) -> Learned:
    """Play the rounds, keeping the last few and a sample of the rest to look for a cycle in.

    The sample is even on a log scale, because each lap of fictitious play is longer than the last.
    """
    sampled = set(np.geomspace(max(rounds / 30, 1), rounds, 200).round().tolist())
    history = []
    for count, policies in zip(range(1, rounds + 1), play, strict=False):
        if count in sampled or count > rounds - 32:
            flat = [policy.reshape(-1, policy.shape[-1]) for policy in policies]
            history.append(np.concatenate(flat, dtype=np.float32))
    distances = np.array([np.abs(earlier - history[-1]).max(0) for earlier in reversed(history)])
    returned = (distances < NEAR) & (np.maximum.accumulate(distances) > FAR)
    return policies, np.asarray(returned.any(0))
