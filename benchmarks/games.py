"""The game solvers: how often they find an equilibrium, and their speed beside Nashpy's."""

import argparse
import collections
import resource
import time

import numpy as np
from game_oracle import cvar_gain
from measuring import print_heading, print_row

from tailwise.games import Game, solve_games
from tailwise.risk import CVaR, Mean
from tailwise.studies.instances import random_game

OTHER_RISKS = (
    "worst",
    "evar:0.3",
    "wang:0.2",
    "entropic:5",
    "mean-std:1",
    "var:0.3",
    "optimistic-cvar:0.3",
)
FIRST_SEED = 1000
"""The tests, and the choice of the solvers' constants, use lower seeds."""


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def one_shot():
    games = [random_game(FIRST_SEED + seed) for seed in range(100)]
    print_heading("risk", "solved of 100", "largest exploitability", "median, s", "slowest, s")
    for risk, level in ((Mean(), 1), (CVaR(0.25), 0.25)):
        gains, seconds = [], []
        for game in games:
            (found,), took = timed(solve_games, [game], risk)
            each = [cvar_gain(game, found.policies, player, level) for player in range(2)]
            gains.append(max(each / game.payoff_ranges))
            seconds.append(took)
        figures = f"{max(gains):.0e}", f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"
        print_row(risk, np.sum(np.less(gains, 1e-3)), *figures)


def variety(count=20):
    print_heading("game", "risk", f"converged of {count}", "seconds each")
    cases = [("2 players", (3, 3), risk) for risk in OTHER_RISKS]
    cases.append(("3 players", (2, 2, 2), ["cvar:0.25", "mean", "evar:0.5"]))
    for name, types, risk in cases:
        games = [random_game(FIRST_SEED + s, types, (3,) * len(types)) for s in range(count)]
        found, seconds = timed(solve_games, games, risk)
        print_row(name, risk, sum(s.status == "converged" for s in found), f"{seconds / count:.2f}")


def sizes():
    print_heading("types", "actions", "states", "status", "seconds")
    for types, actions, states in ((1, 100, None), (10, 5, None), (2, 2, 10), (1, 3, 50)):
        game = random_game(FIRST_SEED, (types,) * 2, (actions,) * 2, states)
        (found,), seconds = timed(solve_games, [game], CVaR(0.25))
        print_row(types, actions, states or 1, found.status, f"{seconds:.1f}")


def matrix(count=1000, rounds=200):
    import nashpy

    tables = np.random.default_rng(FIRST_SEED).random((count, 2, 3, 3))
    peers = [nashpy.Game(*pair) for pair in tables]

    def ours():
        games = [Game.from_payoffs(*pair) for pair in tables]
        return solve_games(games, method="fictitious-play", iterations=rounds)

    def theirs():
        return [collections.deque(peer.fictitious_play(rounds), 1)[0] for peer in peers]

    def peer_exploitability(peer, row, column):
        best = max(peer[pure, column][0] for pure in np.eye(3))
        reply = max(peer[row, pure][1] for pure in np.eye(3))
        return max([best, reply] - peer[row, column])

    (found, seconds), (counts, peer_seconds) = timed(ours), timed(theirs)
    reached = [
        peer_exploitability(p, *np.divide(c, rounds)) for p, c in zip(peers, counts, strict=True)
    ]
    print_heading(f"{count:,} games, {rounds} rounds", "Tailwise", "Nashpy", "ratio")
    print_row("seconds", f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.0f}×")
    gains = [solution.exploitability for solution in found]
    print_row("mean exploitability", f"{np.mean(gains):.4f}", f"{np.mean(reached):.4f}", "")

    checked = [
        peer_exploitability(peer, *(policy[0] for policy in solution.policies))
        for peer, solution in zip(peers, found, strict=True)
    ]
    zero_sum = solve_games([Game.from_payoffs(table, -table) for table in tables[:100, 0]])
    values = [peer[peer.linear_program()][0] for peer in map(nashpy.Game, tables[:100, 0])]
    errors = np.subtract(values, [solution.values[0] for solution in zero_sum])
    print_heading("against Nashpy", "largest difference")
    print_row("exploitability", f"{np.abs(np.subtract(gains, checked)).max():.0e}")
    print_row("values of 100 zero-sum games", f"{np.abs(errors).max():.0e}")


def main():
    parts = {"one-shot": one_shot, "variety": variety, "sizes": sizes, "matrix": matrix}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
    print(f"\npeak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
