"""The panel that shows what the policy thought of each action."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image

from tailwise.reports.video import canvas
from tailwise.reports.video.canvas import Canvas, Scale
from tailwise.runs.filming import Decision, Film, Shot

MOST_ROWS, CURVE_POINTS = 8, 120
NAMES_WIDTH, TOP, BOTTOM, MARGIN = 104, 32, 26, 16
NEGLIGIBLE = 0.005
"""The mass at each end of a distribution that the axis need not cover."""
SCORES = {
    "composite_risk": "Predicted return",
    "preference": "Preference for each action",
    "risk": "Risk of each action's reward",
    "probabilities": "Probability of each action",
}
"""The field by which each kind of explanation ranks the actions, and the panel's title."""


class Outlook(NamedTuple):
    """An explanation, with a row for each action. Of continuous ones, only the chosen."""

    title: str
    scores: np.ndarray
    values: np.ndarray | None = None
    masses: np.ndarray | None = None
    """The members' mixture."""
    atoms: int = 1

    @classmethod
    def of(cls, told: Any, *, discrete: bool) -> "Outlook | None":
        field = next((name for name in SCORES if getattr(told, name, None) is not None), None)
        if field is None or not (discrete or hasattr(told, "masses")):
            return None
        scores = np.atleast_1d(getattr(told, field)).astype(float)
        if not hasattr(told, "masses"):
            return cls(SCORES[field], scores)
        mixture = told.values, told.masses * told.member_weights[..., None]
        values, masses = (part.reshape(len(scores), -1) for part in mixture)
        return cls(SCORES[field], scores, values, masses, told.values.shape[-1])

    def extent(self, allowed: np.ndarray | None) -> list[float]:
        rows = slice(None) if allowed is None else allowed
        ends = self.scores[rows].tolist()
        if self.values is not None and self.masses is not None:
            levels, masses = [NEGLIGIBLE, 1 - NEGLIGIBLE], self.masses[rows]
            found = np.quantile(self.values[rows], levels, weights=masses, method="inverted_cdf")
            blur = _kernel_width(self.values[rows], self.atoms)
            ends += [found[0] - blur, found[1] + blur]
        return ends


class ChoicesPanel:
    """Its axis stays the same throughout a film."""

    def __init__(
        self, size: tuple[int, int], film: Film, space: Any, names: Sequence[str] = ()
    ) -> None:
        self._size, self._space, self._names = size, space, names
        self._discrete = isinstance(space, gymnasium.spaces.Discrete)
        shots = {int(shot.steps): shot for shot in (*film.shots, film.ending)}.values()
        outlooks = [(self._outlook(shot), shot.allowed) for shot in shots]
        ends = [end for seen, allowed in outlooks if seen for end in seen.extent(allowed)]
        self._across = Scale.covering(ends, NAMES_WIDTH, size[0] - MARGIN)

    def draw(self, shot: Shot, decision: Decision) -> Image.Image:
        sheet, outlook = Canvas(self._size), self._outlook(shot)
        width, height = self._size
        title = outlook.title if outlook else "Action"
        sheet.text(MARGIN, 16, title, canvas.INK, bold=True)
        rows = self._rows(outlook, shot, decision)
        controls = [] if self._discrete else np.ravel(decision.action).tolist()[: MOST_ROWS - 2]
        if decision.handed_over and not outlook:
            rows, controls = [], []
            sheet.text(width / 2, height / 2, "The rule-based driver is in control.", side="m")
        tall = 1 if self._discrete else 3
        row_height = min((height - TOP - BOTTOM) / max(tall * len(rows) + len(controls), 1), 48)
        top = TOP + row_height * len(controls)
        self._draw_controls(sheet, controls, row_height)
        for row, name, chosen in rows:
            bottom = top + tall * row_height
            colour = canvas.AMBER if decision.handed_over else canvas.BLUE
            if chosen:
                shade = canvas.PALE_AMBER if decision.handed_over else canvas.PALE_BLUE
                sheet.box(MARGIN - 6, top + 1, width - MARGIN + 6, bottom + 1, shade)
            label = canvas.shortened(name, NAMES_WIDTH - MARGIN - 4, chosen)
            sheet.text(
                MARGIN, (top + bottom) / 2, label, colour if chosen else canvas.MUTED, "l", chosen
            )
            if outlook:
                self._draw_row(sheet, outlook, row, top, bottom, colour if chosen else canvas.GREY)
            top = bottom
        if outlook:
            for tick in self._across.ticks(7):
                sheet.text(self._across(tick), top + 14, f"{tick:.4g}", side="m")
        if outlook and outlook.values is not None:
            sheet.text(width - MARGIN, 16, "risk that it acts on", side="r")
            sheet.line([(width - MARGIN - 128, 9), (width - MARGIN - 128, 23)], canvas.INK, 2)
        return sheet.image()

    def _outlook(self, shot: Shot) -> Outlook | None:
        return Outlook.of(shot.explanation, discrete=self._discrete)

    def _rows(
        self, outlook: Outlook | None, shot: Shot, decision: Decision
    ) -> list[tuple[int, str, bool]]:
        """Each row's index, its name and whether it was chosen. Of many actions, the best."""
        if not self._discrete:
            return [(0, "return", True)] if outlook else []
        first, count = int(self._space.start), int(self._space.n)
        chosen = int(decision.action) - first
        offered = np.arange(count) if shot.allowed is None else np.flatnonzero(shot.allowed)
        scores = np.nan_to_num(outlook.scores, nan=-np.inf) if outlook else np.zeros(count)
        best = sorted(offered.tolist(), key=lambda row: (row != chosen, -scores[row]))[:MOST_ROWS]
        return [
            (row, self._names[row] if self._names else f"action {row + first}", row == chosen)
            for row in sorted(best)
        ]

    def _draw_row(
        self, sheet: Canvas, outlook: Outlook, row: int, top: float, bottom: float, colour: str
    ) -> None:
        across, floor, score = self._across, bottom - 2, outlook.scores[row]
        if outlook.values is None or outlook.masses is None or outlook.atoms == 1:
            floor = (top + bottom) / 2 + 1
        sheet.line([(across.start, floor), (across.end, floor)], canvas.FAINT)
        if outlook.values is None or outlook.masses is None:
            if np.isfinite(score):
                sheet.dot(across(score), floor, 5, colour)
            return
        if outlook.atoms == 1:  # each member knows only a mean
            for value in outlook.values[row]:
                sheet.dot(across(value), floor, 4, colour)
        else:
            grid = np.linspace(across.low, across.high, CURVE_POINTS)
            heights = _density(outlook.values[row], outlook.masses[row], grid, outlook.atoms)
            xs = np.linspace(across.start, across.end, CURVE_POINTS)
            ridge = zip(xs, floor - heights * (floor - top - 4), strict=True)
            sheet.area([(across.start, floor), *ridge, (across.end, floor)], colour)
        sheet.line([(across(score), top + 6), (across(score), bottom - 1)], canvas.INK, 2)

    def _draw_controls(self, sheet: Canvas, controls: list[float], row_height: float) -> None:
        """Each as a bar from the middle of its range."""
        left, right = NAMES_WIDTH, self._size[0] - MARGIN - 56
        for at, value in enumerate(controls):
            y = TOP + (at + 0.5) * row_height
            ends = [np.ravel(getattr(self._space, end, np.nan)) for end in ("low", "high")]
            low, high = (float(end[min(at, len(end) - 1)]) for end in ends)
            sheet.text(MARGIN, y, self._names[at] if self._names else f"control {at}")
            sheet.text(self._size[0] - MARGIN, y, f"{value:.2f}", canvas.INK, "r")
            if 0 < high - low < np.inf:
                x = Scale(low, high, left, right)(value)
                sheet.line([(left, y), (right, y)], canvas.FAINT, 6)
                sheet.line([((left + right) / 2, y), (x, y)], canvas.BLUE, 6)


def _density(values: np.ndarray, masses: np.ndarray, grid: np.ndarray, atoms: int) -> np.ndarray:
    """On the grid, with its peak at 1."""
    width = max(_kernel_width(values, atoms), 1.2 * (grid[1] - grid[0]))
    density = np.exp(-0.5 * ((grid[:, None] - values) / width) ** 2) @ masses
    return density / max(density.max(), 1e-3)


def _kernel_width(values: np.ndarray, atoms: int) -> float:
    """Just enough to join a member's atoms."""
    return 0.55 * float(np.ptp(values, axis=-1).max()) / (atoms - 1) if atoms > 1 else 0.0
