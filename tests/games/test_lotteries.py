"""Where no stationary equilibrium is found, one of draws among policies is."""

import itertools
import json

import numpy as np
import pytest
from game_oracle import cvar_gain, utilities

from tailwise import solve_game
from tailwise.games import Game
from tailwise.studies.instances import random_game


@pytest.mark.parametrize(("seed", "level"), [(0, 1), (24, 0.5)])
def test_no_lottery_over_pure_policies_beats_the_lottery(seed, level):
    game = random_game(seed, (2, 2), (2, 2), states=2)
    found = solve_game(game, f"cvar:{level}")
    assert found.status == "stopped-short"
    assert "draws a policy before play" in found.verdict
    assert json.loads(json.dumps(found.summary()))["lottery"]["draws"][0][0][0]["chance"] > 0

    pure = [np.eye(2)[list(actions)] for actions in np.ndindex(2, 2)]
    pools, chances = [], []
    for of_player in found.lottery.draws:
        drawn = [(kind, *draw) for kind, draws in enumerate(of_player) for draw in draws]
        pools.append([[policy] * 2 for policy in [*(policy for *_, policy in drawn), *pure]])
        chances.append([[c * (k == kind) for k, c, _ in drawn] + [0] * 4 for kind in range(2)])
    tables = np.stack([utilities(game, pair) for pair in itertools.product(*pools)], -1)
    pooled = Game(game.prior, tables.reshape(2, 2, 2, *map(len, pools)))
    assert max(cvar_gain(pooled, chances, player, level) for player in range(2)) < 1e-3
