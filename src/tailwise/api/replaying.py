"""`replay`: a policy's worst episodes, as a video."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from tailwise.api.environments import Foreign, Source
from tailwise.api.evaluating import check_sample, episode_count, playing, plays_alone, resolved
from tailwise.api.outputs import check_destination
from tailwise.api.resolving import from_module
from tailwise.envs.failures import FailureTest
from tailwise.errors import InputError, check_whole, extra
from tailwise.files import replacing
from tailwise.reports.video.encoding import write_gif, write_mp4
from tailwise.reports.video.frames import Replay
from tailwise.runs.cameras import Camera, ForeignCamera, NativeCamera
from tailwise.runs.filming import film
from tailwise.runs.policy import Predictor
from tailwise.runs.taping import Worst, play_taped

WRITERS = {".gif": write_gif, ".mp4": write_mp4}
MOST_SHOWN, LONGEST_SHOWN = 100, 600


@dataclasses.dataclass(frozen=True)
class Shown:
    """An episode of a video."""

    failed: bool
    total_return: float
    length: int


@dataclasses.dataclass(frozen=True)
class Video:
    path: Path
    seconds: float
    episodes: int
    """How many were searched."""
    failures: int
    """Among those."""
    shown: tuple[Shown, ...]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return dataclasses.asdict(self) | {"path": str(self.path)}


def replay(
    run: Predictor | str | Path,
    out: str | Path,
    env: Any = None,
    *,
    worst: int = 1,
    seconds: int = 120,
    episodes: int | None = None,
    seed: int = 0,
    env_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    encoder: Any = None,
    on_progress: Callable[[str], None] = lambda doing: None,
) -> Video:
    """Film the worst of the episodes that `evaluate` plays, at true speed.

    Args:
        run: A run folder, the name of a reference policy, or anything with a batched `predict`.
        out: A name that ends in `.gif`, or in `.mp4` with the `video` extra.
        worst: How many episodes to show: failures first, then those of the lowest return.
        seconds: Of a longer episode, only the last so many are shown.
        on_progress: Called with a few words on what is being done.

    The others are as for `evaluate`.
    """
    check_sample(episodes, seed)
    check_whole("worst", worst, 1, MOST_SHOWN)
    check_whole("seconds", seconds, 1, LONGEST_SHOWN)
    path = Path(out)
    check_destination(path, tuple(WRITERS))
    if path.suffix.lower() == ".mp4":
        extra("imageio_ffmpeg", "video")
    policy, source = resolved(run, env, env_settings, failure, encoder)
    count, seed, found = episode_count(source, episodes), int(seed), Worst(int(worst))
    with contextlib.ExitStack() as held:
        with filming(policy, source, count, seed):
            pass  # what cannot be filmed is refused before the search
        on_progress(f"playing {count:,} episodes")
        with playing(policy, source, count, seed, alone=plays_alone(policy)) as ready:
            played = play_taped(*ready, count, seed, [found])
        actor, camera = held.enter_context(filming(policy, source, count, seed))
        shown, lengths = [], []

        def frames() -> Iterator[Image.Image]:
            for rank, tape in enumerate(found.tapes, start=1):
                on_progress(f"filming episode {rank} of {len(found.tapes)}")
                filmed = film(tape, camera, actor, seconds)
                total = sum(decision.reward for decision in filmed.decisions)
                shown.append(Shown(filmed.failed, total, len(filmed.decisions)))
                title = f"{_name(run)}: {ranked(rank, len(played.returns), total)}"
                scene = Replay(filmed, camera, title, getattr(policy, "threshold", None))
                lengths.append(len(scene))
                yield from scene

        with replacing(path) as partial:
            WRITERS[path.suffix.lower()](partial, frames(), camera.rate)
    failures = int(np.nansum(played.failed))
    return Video(path, sum(lengths) / camera.rate, len(played.returns), failures, tuple(shown))


@contextlib.contextmanager
def filming(
    policy: Predictor | str | Path, source: Source, count: int, seed: int
) -> Iterator[tuple[Predictor, Camera]]:
    """A camera for episodes that were found among `count`, and the policy made ready for it."""
    if isinstance(source, Foreign):
        with playing(policy, _rendering(source), 1, seed, alone=True) as (actor, batch):
            yield actor, ForeignCamera(batch)
    else:
        with playing(policy, source, count, seed, alone=False) as (actor, batch):
            yield actor, NativeCamera(batch)


def ranked(rank: int, count: int, total: float) -> str:
    """
    >>> ranked(2, 2000, 7.123)
    'worst no. 2 of 2,000 episodes, return 7.12'
    """
    place = "worst" if rank == 1 else f"worst no. {rank}"
    return f"{place} of {count:,} episodes, return {total:.3g}"


def _rendering(source: Foreign) -> Foreign:
    """The same environment, asked for pictures if there is a way to ask."""
    given = source.given
    if isinstance(given, gymnasium.vector.VectorEnv):
        raise InputError("a vector environment cannot be filmed. Pass its id, or one environment.")
    maker = from_module(given) if isinstance(given, str) else given
    if maker is not None:
        takes = inspect.signature(maker).parameters if callable(maker) else {}
        if "render_mode" not in takes and all(p.kind != p.VAR_KEYWORD for p in takes.values()):
            return source
    return Foreign(given, {**source.settings, "render_mode": "rgb_array"}, source.failure)


def _name(run: Predictor | str | Path) -> str:
    return Path(run).absolute().name if isinstance(run, str | Path) else type(run).__name__
