"""The road from above, as a picture."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw

from tailwise.driving.vehicles import LANE_WIDTH, LENGTH, WIDTH, Cars

BEHIND, AHEAD, VERGE = 25.0, 95.0, 4.0  # m in view, around the ego car
PIXELS_PER_METRE = 8
SMOOTHING = 2  # drawn this much larger, then shrunk
DASH, DASH_PERIOD = 3.0, 9.0  # m
GRASS, ASPHALT, PAINT, GLASS = "#dfe6dc", "#454a52", "#e9ebee", "#22303c"
EGO, TRAFFIC, CRASHED = "#3ecf8e", "#8ab4e8", "#f0524f"


def draw_road(cars: Cars, origin: float, lanes: int) -> UInt8[np.ndarray, "height width 3"]:
    """One episode's cars, driving to the right. `origin` is where their `x` counts from."""
    left = float(cars.x[cars.ego.argmax()]) - BEHIND
    top, bottom = -LANE_WIDTH / 2, (lanes - 0.5) * LANE_WIDTH
    scale = PIXELS_PER_METRE * SMOOTHING
    size = round((BEHIND + AHEAD) * scale), round((bottom - top + 2 * VERGE) * scale)
    image = Image.new("RGB", size, GRASS)
    canvas = ImageDraw.Draw(image)

    def box(centre: complex, length: float, width: float, colour: str, heading: float = 0) -> None:
        corners = (np.array([1, 1, -1, -1]) * length + np.array([1j, -1j, -1j, 1j]) * width) / 2
        points = (centre + corners * np.exp(1j * heading) - complex(left, top - VERGE)) * scale
        canvas.polygon(list(zip(points.real, points.imag, strict=True)), fill=colour)

    view = BEHIND + AHEAD
    box(complex(left + view / 2, (top + bottom) / 2), view, bottom - top + 1, ASPHALT)
    for edge in (top, bottom):
        box(complex(left + view / 2, edge), view, 0.15, PAINT)
    for x in np.arange(left - (left + origin) % DASH_PERIOD, left + view + DASH, DASH_PERIOD):
        for lane in range(1, lanes):
            box(complex(x, top + lane * LANE_WIDTH), DASH, 0.15, PAINT)
    for car in np.flatnonzero(np.abs(cars.x - left - view / 2) < view / 2 + LENGTH):
        centre, heading = complex(cars.x[car], cars.y[car]), float(cars.heading[car])
        colour = CRASHED if cars.crashed[car] else EGO if cars.ego[car] else TRAFFIC
        box(centre, LENGTH, WIDTH, colour, heading)
        box(centre + 0.9 * np.exp(1j * heading), 0.8, WIDTH - 0.4, GLASS, heading)
    return np.array(image.reduce(SMOOTHING))
