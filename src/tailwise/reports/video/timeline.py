"""The panel that follows the members' disagreement through an episode."""

import itertools

import numpy as np
from PIL import Image, ImageDraw

from tailwise.reports.video import canvas
from tailwise.reports.video.canvas import Canvas, Scale
from tailwise.runs.filming import Film

LEFT, RIGHT, TOP, BOTTOM = 56, 20, 36, 26


class TimelinePanel:
    """Without an ensemble it follows the speed, or else the return. It is drawn twice, pale and
    strong, and each frame shows the strong one as far as the present."""

    def __init__(self, size: tuple[int, int], film: Film, steps_per_second: float) -> None:
        self._size, self._film, self._rate = size, film, steps_per_second
        self._title, self._values = _series(film)
        self._threshold = film.threshold if any(d.disagreement for d in film.decisions) else None
        self._across = Scale(0, len(film.decisions) / steps_per_second, LEFT, size[0] - RIGHT)
        self._up = Scale.covering([0, self._threshold or 0, *self._values], size[1] - BOTTOM, TOP)
        self._past, self._future = self._drawn(canvas.BLUE), self._drawn(canvas.FAINT)

    def draw(self, steps: float) -> Image.Image:
        image, now = self._future.copy(), round(self._across(steps / self._rate))
        image.paste(self._past.crop((0, 0, now + 1, image.height)))
        ImageDraw.Draw(image).line([(now, TOP), (now, image.height - BOTTOM)], canvas.MUTED)
        return image

    def _drawn(self, colour: str) -> Image.Image:
        sheet, across, up = Canvas(self._size), self._across, self._up
        edges = np.linspace(across.start, across.end, len(self._values) + 1)
        sheet.text(16, 16, self._title, canvas.INK, bold=True)
        if self._threshold is not None:
            for at, decision in enumerate(self._film.decisions):
                if decision.handed_over:
                    sheet.box(edges[at], up.end, edges[at + 1], up.start, canvas.PALE_AMBER)
        for tick in up.ticks(4):
            sheet.line([(across.start, up(tick)), (across.end, up(tick))], canvas.FAINT, 0.5)
            sheet.text(
                LEFT - 8, up(tick), f"{tick:.3g}" if abs(tick) < 1 else f"{tick:g}", side="r"
            )
        for tick in across.ticks(7):
            sheet.text(across(tick), up.start + 14, f"{tick:g} s", side="m")
        if self._threshold is not None:
            level = up(self._threshold)
            for left in np.arange(across.start, across.end, 10):
                sheet.line([(left, level), (min(left + 6, across.end), level)], canvas.AMBER, 1.5)
            sheet.text(across.end, 16, "- - threshold", canvas.AMBER, "r")
        stairs = [(x, up(y)) for at, y in enumerate(self._values) for x in edges[at : at + 2]]
        sheet.line(stairs, colour, 2)
        return sheet.image()


def _series(film: Film) -> tuple[str, list[float]]:
    decisions = film.decisions
    if any(decision.disagreement for decision in decisions):
        return "Disagreement in the ensemble", [decision.disagreement for decision in decisions]
    if np.isfinite(speeds := [decision.speed for decision in decisions]).all():
        return "Speed, m/s", speeds
    return "Return so far", list(itertools.accumulate(decision.reward for decision in decisions))
