"""`solve_game`: a game from a file, a built-in name or arrays, solved."""

from pathlib import Path

from tailwise.errors import InputError, suggestion
from tailwise.games import Game, Solution, merging, read_game, solve_games
from tailwise.games.assessing import Risks
from tailwise.games.solving import PATH, TOLERANCE

BUILT_IN = {"merging": merging}


def solve_game(
    game: Game | str | Path,
    risk: Risks = "mean",
    *,
    method: str = PATH,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 0,
) -> Solution:
    """Look for an equilibrium. `risk` is one measure for all the players, or one for each.

    The solution has converged if no player gains more than `tolerance` of their `Game.stakes`.

    >>> solve_game("merging").policies[0].round(3).tolist()
    [[1.0, 0.0]]
    """
    return solve_games(
        [_found(game)], risk, method=method, iterations=iterations, tolerance=tolerance, seed=seed
    )[0]


def _found(game: Game | str | Path) -> Game:
    if isinstance(game, Game):
        return game
    if not isinstance(game, str | Path):
        raise InputError(f"game must be a Game, a file or a name, got a {type(game).__name__}.")
    if game in BUILT_IN:
        return BUILT_IN[str(game)]()
    if str(game).isalpha() and not Path(game).exists():
        raise InputError(
            f"there is no file or built-in game {str(game)!r}. {suggestion(str(game), BUILT_IN)}"
        )
    return read_game(game)
