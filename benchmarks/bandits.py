"""Bandits: the speed of Thompson sampling beside MABWiser."""

import argparse
import sys
import time

import numpy as np
from measuring import calls_per_second, measure, print_heading, print_row

from tailwise import bandits

BERNOULLI, PULLS, SEED = bandits.Bandit(), 2000, 100


def live_rate(select, update):
    """Pulls a second, each one choice and one update."""
    random = np.random.default_rng(SEED)

    def pull():
        arm = select()
        update(arm, int(random.random() < BERNOULLI.means[arm]))

    return calls_per_second(pull, 2)


def simulated_rate(runs=1000):
    started = time.perf_counter()
    bandits.regret_curve("thompson", BERNOULLI, pulls=PULLS, runs=runs, seed=SEED)
    return PULLS * runs / (time.perf_counter() - started)


def speed():
    peak = measure(sys.executable, __file__, "simulation-alone").peak_gb
    from mabwiser.mab import MAB, LearningPolicy

    arms = list(range(len(BERNOULLI.means)))
    peer, ours = MAB(arms, LearningPolicy.ThompsonSampling()), bandits.LiveBandit(arms)
    peer.fit([0], [0])
    peer_rate = live_rate(peer.predict, lambda arm, reward: peer.partial_fit([arm], [reward]))
    rates = {"MABWiser": peer_rate, "LiveBandit": live_rate(ours.select, ours.update)}
    rates |= {f"simulation, {runs:,} runs": simulated_rate(runs) for runs in (32, 200, 1000)}
    print_heading("Thompson sampling, 10 Bernoulli arms", "pulls a second", "ratio")
    for name, rate in rates.items():
        print_row(name, f"{rate:,.0f}", f"{rate / peer_rate:.1f}×")
    print(f"\nPeak memory with 1,000 runs: {peak:.2f} GB. Nothing is compiled.")


def main():
    parts = {"speed": speed, "simulation-alone": simulated_rate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
