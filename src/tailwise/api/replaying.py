"""`replay`: a policy's worst episodes, as a video."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from PIL import Image

from tailwise.api.environments import Foreign
from tailwise.api.matches import Match, episode_count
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
from tailwise.runs.taping import Tape, Worst, play_taped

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
    fallback: bool | Predictor = False,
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
    check_whole("worst", worst, 1, MOST_SHOWN)
    check_whole("seconds", seconds, 1, LONGEST_SHOWN)
    path = Path(out)
    check_destination(path, tuple(WRITERS))
    if path.suffix.lower() == ".mp4":
        extra("imageio_ffmpeg", "video")
    match = Match.of(run, env, seed, episodes, env_settings, failure, encoder, fallback)
    count, seed, found = episode_count(match.source, episodes), int(seed), Worst(int(worst))
    with Studio.opened(match, count, seed):
        pass  # what cannot be filmed is refused before the search
    on_progress(f"playing {count:,} episodes")
    with match.ready(count, seed) as (actor, batch):
        played = play_taped(actor, batch, count, seed, [found])
    name = Path(run).absolute().name if isinstance(run, str | Path) else type(run).__name__
    shown, lengths = [], []

    def frames(studio: Studio) -> Iterator[Image.Image]:
        for rank, tape in enumerate(found.tapes, start=1):
            on_progress(f"filming episode {rank} of {len(found.tapes)}")
            scene = studio.scene(tape, seconds, name, rank)
            shown.append(Shown(scene.film.failed, scene.film.total, len(scene.film.decisions)))
            lengths.append(len(scene) / studio.camera.rate)
            yield from scene

    with Studio.opened(match, count, seed) as studio, replacing(path) as partial:
        WRITERS[path.suffix.lower()](partial, frames(studio), studio.camera.rate)
    failures = int(np.nansum(played.failed))
    return Video(path, sum(lengths), len(played.returns), failures, tuple(shown))


@dataclasses.dataclass(frozen=True)
class Studio:
    """Where episodes that were found among `count` are played again."""

    actor: Predictor
    camera: Camera
    count: int

    @classmethod
    @contextlib.contextmanager
    def opened(cls, match: Match, count: int, seed: int) -> Iterator[Self]:
        if isinstance(match.source, Foreign):
            with match.on(_rendering(match.source)).ready(1, seed) as (actor, batch):
                yield cls(actor, ForeignCamera(batch), count)
        else:
            with match.ready(count, seed) as (actor, batch):
                yield cls(actor, NativeCamera(batch), count)

    def scene(self, tape: Tape, seconds: float, name: str, rank: int = 1) -> Replay:
        filmed = film(tape, self.camera, self.actor, seconds)
        place = "worst" if rank == 1 else f"no. {rank} among the worst"
        is_chosen = filmed.faithful and self.count > 1
        which = f"{place} of {self.count:,} episodes" if is_chosen else "a fresh episode"
        return Replay(filmed, self.camera, f"{which}, return {filmed.total:.4g}", name)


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
