"""Smooth shapes, text and axes with Pillow, which draws a panel far sooner than Matplotlib."""

import functools
import importlib.util
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

PAPER, INK, MUTED, FAINT = "#ffffff", "#22303c", "#66717c", "#e3e6ea"
BLUE, PALE_BLUE, GREY, AMBER, PALE_AMBER = "#1f5fa8", "#e9f1fa", "#b4bcc5", "#b96f0e", "#fbecd3"
RED = "#c8362f"
SMOOTHING = 2


class Scale(NamedTuple):
    """From values between `low` and `high` to pixels between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def covering(cls, values: Iterable[float], start: float, end: float) -> "Scale":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        margin = 0.06 * (high - low) if high - low > 1e-6 * abs(high) else max(abs(high), 1) / 2
        return cls(low - margin * (low != 0), high + margin, start, end)

    def __call__(self, value: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    def ticks(self, most: int) -> list[float]:
        """Round values.

        >>> Scale(-0.3, 12.5, 0, 100).ticks(5)
        [0.0, 5.0, 10.0]
        """
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        gap = next(size * power for size in (1, 2, 5, 10) if size * power >= least)
        return [
            at * gap for at in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)
        ]


class Canvas:
    """Shapes are drawn larger and shrunk. Text goes on top, at its own size."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._image = Image.new("RGB", (size[0] * SMOOTHING, size[1] * SMOOTHING), PAPER)
        self._draw = ImageDraw.Draw(self._image)
        self._words: list[tuple[tuple[float, float], str, str, str, bool]] = []

    def line(self, points: Iterable[tuple[float, float]], colour: str, width: float = 1) -> None:
        self._draw.line(self._scaled(points), colour, round(width * SMOOTHING), "curve")

    def area(self, points: Iterable[tuple[float, float]], colour: str) -> None:
        self._draw.polygon(self._scaled(points), colour)

    def box(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        self.area([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def dot(self, x: float, y: float, radius: float, colour: str) -> None:
        self._draw.circle((x * SMOOTHING, y * SMOOTHING), radius * SMOOTHING, colour)

    def text(
        self,
        x: float,
        y: float,
        words: str,
        colour: str = MUTED,
        side: str = "l",
        bold: bool = False,
    ) -> None:
        self._words.append(((x, y), words, colour, side, bold))

    def image(self) -> Image.Image:
        image = self._image.reduce(SMOOTHING)
        for words in self._words:
            write(image, *words)
        return image

    def _scaled(self, points: Iterable[tuple[float, float]]) -> list[float]:
        return (np.array(list(points), float) * SMOOTHING).ravel().tolist()


def write(
    image: Image.Image,
    at: tuple[float, float],
    words: str,
    colour: str = MUTED,
    side: str = "l",
    bold: bool = False,
) -> None:
    """One line, centred on the height of `at`, whose left, middle or right `side` is there."""
    mask = _lettering(words, bold)
    left = at[0] - mask.width * {"l": 0, "m": 0.5, "r": 1}[side]
    image.paste(colour, (round(left), round(at[1]) - mask.height // 2), mask)


def shortened(words: str, width: float, bold: bool = False) -> str:
    """As much of their end as fits in so many pixels, on one line."""
    words = " ".join(words.split())[-200:]
    while len(words) > 1 and _font(bold).getlength(words) > width:
        words = "…" + words[2:]
    return words


@functools.lru_cache(maxsize=512)
def _lettering(words: str, bold: bool) -> Image.Image:
    mask = Image.new("L", (math.ceil(_font(bold).getlength(words)) + 1, 20))
    ImageDraw.Draw(mask).text((0, 10), words, 255, _font(bold), "lm")
    return mask


@functools.cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    """The font of the plots, found without the time that importing Matplotlib takes."""
    package = Path(getattr(importlib.util.find_spec("matplotlib"), "origin", "")).parent
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / name, 13)
