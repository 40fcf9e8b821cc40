"""Learned aleatory CVaR against the exact one, on a task whose return distribution is known."""

import itertools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from measuring import SEEDS, print_heading, print_row, trained

import tailwise
from tailwise.risk import CVaR

STEPS, ODDS, DISCOUNT = 4, (0.5, 0.8), 0.9
WIDE = {"environments": 128, "round_length": 8, "batch_size": 256, "target_rate": 0.3}
LEVELS = (0.1, 0.25, 0.5)


class Coins(tailwise.EpisodicEnvironment):
    """Four tosses that each pay 0 or 1. The first action picks a fair or a biased coin for all."""

    observation_space = property(lambda self: gymnasium.spaces.Box(0, STEPS, (2,), np.float32))
    action_space = property(lambda self: gymnasium.spaces.Discrete(2))
    reward_range = property(lambda self: (0.0, 1.0))

    def begin(self, key):
        return jnp.zeros(2)

    def move(self, state, action, key):
        tosses, odds = state
        odds = jnp.where(tosses == 0, jnp.array(ODDS)[action], odds)
        won = jax.random.uniform(key) < odds
        return tailwise.Move(jnp.array([tosses + 1, odds]), won, terminated=tosses + 1 == STEPS)


def main():
    tosses = np.array(list(itertools.product([0, 1], repeat=STEPS)))
    returns = tosses @ DISCOUNT ** np.arange(STEPS)
    chances = [np.where(tosses, odds, 1 - odds).prod(axis=1) for odds in ODDS]

    print_heading("head", "largest error over both coins and three levels, as a share of the range")
    for head in (tailwise.Categorical(), tailwise.Quantiles()):
        errors = []
        for seed in SEEDS:
            agent = tailwise.Sentinel(head=head, discount=DISCOUNT, **WIDE)
            run = trained(Coins(), agent, steps=150_000, seed=seed)
            told = run.policy.explain([0, 0])
            learned = [
                (CVaR(level)(told.values, told.masses) * told.member_weights).sum(axis=-1)
                for level in LEVELS
            ]
            exact = [CVaR(level)(returns, chances) for level in LEVELS]
            errors.append(np.abs(np.subtract(learned, exact)).max() / np.ptp(returns))
        print_row(f"{head.kind}, {head.atoms} atoms", ", ".join(f"{e:.1%}" for e in errors))


if __name__ == "__main__":
    main()
