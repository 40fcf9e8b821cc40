"""Roads from above, as pictures. The ego car drives to the right."""

import cmath
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from tailwise.driving.vehicles import LANE_WIDTH, LENGTH, WIDTH, Cars
from tailwise.envs.sketch import SMOOTHING, Picture

VIEW, VERGE = 120.0, 4.0  # m along the road, and beside it
PIXELS_PER_METRE = 8
DASH, DASH_PERIOD = 3.0, 9.0  # m
EDGE, KERB, LINE = LANE_WIDTH / 2, 0.5, 0.15  # m
FAR = 1000.0  # m: well out of the picture
GRASS, ASPHALT, PAINT, GLASS = "#dfe6dc", "#454a52", "#e9ebee", "#22303c"
EGO, TRAFFIC, CRASHED = "#3ecf8e", "#8ab4e8", "#f0524f"
BARRIER, WALL, ROOF, SHADOW = "#f2b134", "#9a8f84", "#c9bfb4", "#22303c38"
FAINTLY = "59"  # opacity


class Canvas:
    """A stretch of ground. Points are complex, with `y` downwards."""

    def __init__(self, left: float, top: float, bottom: float) -> None:
        self.left, self.right = left, left + VIEW
        self._corner, self._scale = complex(left, top), PIXELS_PER_METRE * SMOOTHING
        size = round(VIEW * self._scale), round((bottom - top) * self._scale)
        self._image = Image.new("RGB", size, GRASS)
        self._opaque, self._blending = (ImageDraw.Draw(self._image, m) for m in ("RGB", "RGBA"))

    def shape(self, corners: Iterable[complex], colour: str) -> None:
        points = [(corner - self._corner) * self._scale for corner in corners]
        draw = self._opaque if len(colour) == len("#rrggbb") else self._blending
        draw.polygon([(point.real, point.imag) for point in points], fill=colour)

    def box(
        self, centre: complex, length: float, width: float, colour: str, heading: float = 0
    ) -> None:
        ahead, aside = cmath.rect(length / 2, heading), 1j * cmath.rect(width / 2, heading)
        corners = ahead + aside, ahead - aside, -ahead - aside, aside - ahead
        self.shape((centre + corner for corner in corners), colour)

    def strip(self, y: float, width: float, colour: str, start: float, end: float) -> None:
        """A band along the road."""
        start, end = max(start, self.left), min(end, self.right)
        if start < end:
            self.box(complex((start + end) / 2, y), end - start, width, colour)

    def dashes(self, y: float, origin: float = 0, end: float = np.inf) -> None:
        first = self.left - (self.left + origin) % DASH_PERIOD
        for x in np.arange(first, self.right + DASH, DASH_PERIOD):
            self.strip(y, LINE, PAINT, x - DASH / 2, min(x + DASH / 2, end))

    def road(self, lanes: int) -> None:
        width = lanes * LANE_WIDTH
        self.strip(width / 2 - EDGE, width + 2 * KERB, ASPHALT, -np.inf, np.inf)
        for y in (-EDGE, width - EDGE):
            self.strip(y, LINE, PAINT, -np.inf, np.inf)

    def cars(self, cars: Cars, hidden: np.ndarray | bool = False) -> None:
        hidden = np.broadcast_to(hidden, cars.x.shape)
        for car in np.flatnonzero(np.abs(cars.x - self.left - VIEW / 2) < VIEW / 2 + LENGTH):
            centre, heading = complex(cars.x[car], cars.y[car]), float(cars.heading[car])
            colour = CRASHED if cars.crashed[car] else EGO if cars.ego[car] else TRAFFIC
            opacity = FAINTLY if hidden[car] else ""
            self.box(centre, LENGTH, WIDTH, colour + opacity, heading)
            windscreen = centre + cmath.rect(0.9, heading)
            self.box(windscreen, 0.8, WIDTH - 0.4, GLASS + opacity, heading)

    def picture(self) -> Picture:
        return np.array(self._image.reduce(SMOOTHING))


def draw_road(cars: Cars, origin: float, lanes: int) -> Picture:
    """One episode's cars. `origin` is where their `x` counts from."""
    canvas = Canvas(_ego_x(cars) - 25, -EDGE - VERGE, lanes * LANE_WIDTH - EDGE + VERGE)
    canvas.road(lanes)
    for lane in range(1, lanes):
        canvas.dashes(lane * LANE_WIDTH - EDGE, origin)
    canvas.cars(cars)
    return canvas.picture()


def draw_merge(cars: Cars) -> Picture:
    """The ramp ends at `x = 0`. The view is centred, since the danger comes from behind."""
    canvas = Canvas(_ego_x(cars) - VIEW / 2, -EDGE - VERGE, LANE_WIDTH + EDGE + VERGE)
    outer = 1j * (LANE_WIDTH + EDGE + KERB)
    canvas.shape([-FAR, -FAR + outer, 1 + outer, 16 + 1j * EDGE, 16], ASPHALT)
    canvas.road(1)
    canvas.strip(EDGE, 2 * LINE, ASPHALT, -np.inf, 0)
    canvas.dashes(EDGE, end=0)
    canvas.strip(LANE_WIDTH + EDGE, LINE, PAINT, -np.inf, 0)
    canvas.strip(LANE_WIDTH + KERB, LANE_WIDTH - KERB, BARRIER, 0, 1)
    _posts(canvas)
    canvas.cars(cars)
    return canvas.picture()


def draw_crossing(cars: Cars, setback: float, sight: float) -> Picture:
    """The ground that the building hides is shaded, and cars beyond `sight` are faint."""
    eye, corner = _ego_x(cars), complex(-setback, setback)
    canvas = Canvas(max(eye - 90, -60), -14, 42)
    canvas.box(0, LANE_WIDTH + 2 * KERB, FAR, ASPHALT)
    for x in (-EDGE, EDGE):
        canvas.box(x, LINE, FAR, PAINT)
    canvas.road(1)
    canvas.box(0, LANE_WIDTH - LINE, LANE_WIDTH + 3 * KERB, ASPHALT)
    for y in np.linspace(-1.4, 1.4, 4):
        canvas.box(complex(-EDGE - 0.2, y), 0.3, 0.6, PAINT)
    _posts(canvas)
    if eye < -setback:
        beyond = corner + FAR * (corner - eye) / abs(corner - eye)
        canvas.shape([corner, beyond, corner + 1j * FAR], SHADOW)
    for inset, colour in ((0, WALL), (0.6, ROOF)):
        canvas.box(corner + complex(-FAR, FAR) / 2, FAR - 2 * inset, FAR - 2 * inset, colour)
    canvas.cars(cars, hidden=np.asarray(cars.y) - LENGTH / 2 >= sight)
    return canvas.picture()


def _posts(canvas: Canvas) -> None:
    """Along the verge, so that motion shows where the road has no dashes."""
    period = 2 * DASH_PERIOD
    for x in np.arange(canvas.left - (canvas.left + period / 2) % period, canvas.right + 1, period):
        canvas.box(complex(x, -EDGE - 3 * KERB), 0.5, 0.5, WALL)


def _ego_x(cars: Cars) -> float:
    return float(cars.x[cars.ego.argmax()])
