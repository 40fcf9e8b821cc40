"""Simple pictures of the small tasks."""

import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width 3"]
PAPER, INK, FAINT, BLUE, AMBER = "#f7f7f4", "#22303c", "#c9cdd2", "#1f5fa8", "#d08a2c"
WIDTH = 480
SMOOTHING = 2
"""A picture is drawn this much larger, then shrunk."""


class Sketch:
    """A canvas that shows the box between two corners. Points are complex, with y upwards."""

    def __init__(self, low: complex, high: complex) -> None:
        from PIL import Image, ImageDraw

        self._corner = complex(low.real, high.imag)
        self._scale = WIDTH * SMOOTHING / (high - low).real
        height = 2 * SMOOTHING * round((high - low).imag * self._scale / (2 * SMOOTHING))
        self._image = Image.new("RGB", (WIDTH * SMOOTHING, height), PAPER)
        self._canvas = ImageDraw.Draw(self._image)

    def bar(self, start: complex, end: complex, width: float, colour: str) -> None:
        ends = [self._pixel(start), self._pixel(end)]
        self._canvas.line(ends, colour, max(round(width * self._scale), 1))

    def disc(self, centre: complex, radius: float, colour: str) -> None:
        self._canvas.circle(self._pixel(centre), radius * self._scale, colour)

    def picture(self) -> Picture:
        return np.array(self._image.reduce(SMOOTHING))

    def _pixel(self, point: complex) -> tuple[float, float]:
        offset = (point - self._corner) * self._scale
        return offset.real, -offset.imag
