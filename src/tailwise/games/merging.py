"""The built-in merging game."""

from collections.abc import Sequence

import numpy as np

from tailwise.games.game import Game

# Seconds lost. The merging car goes (first row) or yields; the other driver goes (first column) or
# yields. If both go, they brake hard. A merging car that yields waits for the next gap.
MERGING_CAR = [[8, 0], [4, 4]]
OTHER_DRIVER = {
    "courteous": [[8, 1], [2, 1]],  # would rather let a car in than pass it
    "distracted": [[0, 3], [0, 3]],  # has not seen the car, so sees no reason to slow
    "aggressive": [[8, 3], [0, 4]],  # gives way only to avoid braking hard
}


def merging(prior: Sequence[float] = (0.6, 0.1, 0.3)) -> Game:
    """A car on a ramp meets a driver who is courteous, distracted or aggressive, by `prior`."""
    seconds_lost = [[[MERGING_CAR] * len(OTHER_DRIVER)], [list(OTHER_DRIVER.values())]]
    names = {
        "players": ["merging car", "other driver"],
        "types": [["any"], list(OTHER_DRIVER)],
        "actions": [["go", "yield"]] * 2,
    }
    return Game([prior], -np.array(seconds_lost), names=names)
