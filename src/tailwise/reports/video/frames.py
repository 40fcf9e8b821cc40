"""A replay's frames: a heading, the environment's picture, and the two panels."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tailwise.reports.video import canvas
from tailwise.reports.video.choices import ChoicesPanel
from tailwise.reports.video.timeline import TimelinePanel
from tailwise.runs.cameras import Camera
from tailwise.runs.filming import Film, Shot

WIDTH, HEADING, PANEL_HEIGHT, PANEL_WIDTH = 960, 32, 212, 420
WIDE = 2
"""A picture this many times as wide as it is high has the panels below it, and not at its side."""
HOLD = 1.0
"""Seconds for which the end is shown, if the episode ended before its time."""
Box = tuple[int, int, int, int]
"""Left, top, width and height."""


class Layout(NamedTuple):
    height: int
    picture: Box
    choices: Box
    timeline: Box

    @classmethod
    def around(cls, height: int, width: int) -> "Layout":
        if width >= WIDE * height:
            below, half = HEADING + 2 * max(round(WIDTH * height / width / 2), 1), WIDTH // 2
            return cls(
                below + PANEL_HEIGHT,
                (0, HEADING, WIDTH, below - HEADING),
                (0, below, half, PANEL_HEIGHT),
                (half, below, half, PANEL_HEIGHT),
            )
        room, tall, upper = WIDTH - PANEL_WIDTH, 2 * PANEL_HEIGHT, PANEL_HEIGHT + 32
        scale = min(room / width, tall / height)
        width, height = max(round(width * scale), 1), round(height * scale)
        return cls(
            HEADING + tall,
            ((room - width) // 2, HEADING + (tall - height) // 2, width, height),
            (room, HEADING, PANEL_WIDTH, upper),
            (room, HEADING + upper, PANEL_WIDTH, tall - upper),
        )


class Replay:
    """One film, frame by frame, at its camera's rate."""

    def __init__(self, film: Film, camera: Camera, title: str, name: str) -> None:
        self.film, self._camera = film, camera
        self._layout = layout = Layout.around(*film.ending.picture().shape[:2])
        actions = camera.batch.envs.single_action_space
        self._choices = ChoicesPanel(layout.choices[2:], film, actions, camera.action_names)
        self._timeline = TimelinePanel(layout.timeline[2:], film, camera.steps_per_second)
        self._title = f"{canvas.shortened(name, 240, bold=True)}: {title}"
        self._drawn: tuple[int, Image.Image] | None = None

    def __len__(self) -> int:
        return len(self.film.shots) + self._held

    def __iter__(self) -> Iterator[Image.Image]:
        _keep_freed_memory()
        with ThreadPoolExecutor(1) as other_core:  # it draws a frame while the last is encoded
            drawing: list[Future[Image.Image]] = []
            for shot in self.film.shots:
                drawing.append(other_core.submit(self.frame, shot))
                if len(drawing) > 1:
                    yield drawing.pop(0).result()
            yield from (frame.result() for frame in drawing)
        yield from [self.frame(self.film.ending)] * self._held

    def frame(self, shot: Shot) -> Image.Image:
        film, layout = self.film, self._layout
        at = min(int(shot.steps), len(film.decisions) - 1)
        if self._drawn is None or self._drawn[0] != at:
            self._drawn = at, self._background(shot, at)
        image, picture = self._drawn[1].copy(), Image.fromarray(shot.picture())
        image.paste(
            picture.resize(layout.picture[2:], Image.Resampling.BILINEAR), layout.picture[:2]
        )
        image.paste(self._timeline.draw(shot.steps), layout.timeline[:2])
        clock = f"{shot.steps / self._camera.steps_per_second:.1f} s"
        canvas.write(image, (WIDTH - 16, HEADING / 2), clock, canvas.PAPER, "r")
        if shot is film.ending and film.failed:
            _flag(image, "failure", canvas.RED)
        elif film.decisions[at].handed_over and shot.explanation is not None:
            _flag(image, "handed over", canvas.AMBER)
        return image

    @functools.cached_property
    def _held(self) -> int:
        ended_early = self.film.terminated or self.film.failed or not self.film.shots
        return max(round(HOLD * self._camera.rate), 1) if ended_early else 0

    def _background(self, shot: Shot, at: int) -> Image.Image:
        """What changes only with a decision."""
        image = Image.new("RGB", (WIDTH, self._layout.height), canvas.PAPER)
        image.paste(canvas.INK, (0, 0, WIDTH, HEADING))
        canvas.write(image, (16, HEADING / 2), self._title, canvas.PAPER, bold=True)
        decision = self.film.decisions[at]
        image.paste(self._choices.draw(shot, decision), self._layout.choices[:2])
        if at and math.isfinite(speed := self.film.decisions[at - 1].speed):
            canvas.write(image, (WIDTH - 90, HEADING / 2), f"{speed:.0f} m/s", canvas.PAPER, "r")
        return image


def _flag(image: Image.Image, words: str, colour: str) -> None:
    ImageDraw.Draw(image).rectangle((WIDTH - 296, 5, WIDTH - 176, HEADING - 6), colour)
    canvas.write(image, (WIDTH - 236, HEADING / 2), words, canvas.PAPER, "m", bold=True)


def _keep_freed_memory() -> None:
    """glibc returns each frame's memory to the system, and faults it in again for the next, which
    takes a fifth of the time. It stops once it has freed a larger block (see mallopt(3))."""
    np.empty(2**24, np.uint8)
