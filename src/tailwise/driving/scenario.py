"""A scenario: cars that are placed by hand, and what they are scripted to do."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from tailwise.driving.vehicles import LENGTH, SPEED_LIMIT
from tailwise.envs.boxes import is_number
from tailwise.errors import InputError, suggestion
from tailwise.settings import SettingError, Settings, read_toml

EGO: Final = "ego"
MOST_PLACED, FURTHEST = 200, 10_000.0


def _span(least: float, most: float) -> BeforeValidator:
    """A number, or the two ends of a range from which each episode draws one."""

    def read(given: Any) -> tuple[float, float]:
        ends = list(given) if isinstance(given, list | tuple) else [given, given]
        if len(ends) != 2 or not all(map(is_number, ends)):
            raise InputError(f"it must be a number, or a range such as [20, 30]; got {given!r}.")
        if not least <= ends[0] <= ends[1] <= most:
            raise InputError(
                f"it must lie between {least:g} and {most:g}, the lower end first; got {given!r}."
            )
        return ends[0], ends[1]

    return BeforeValidator(read)


Span = tuple[float, float]


def _lane(given: Any) -> Any:
    if given != EGO and not is_number(given):
        raise InputError(f'it must be a number, from 0 on the left, or "ego"; got {given!r}.')
    return given


Lane = Annotated[int | Literal["ego"], BeforeValidator(_lane)]


class PlacedCar(Settings):
    """It keeps its lane and its speed, but for events and for slowing behind another car."""

    name: str
    lane: Lane
    """A lane's number, or `ego` for the one that the ego car starts in."""
    ahead: Annotated[Span, _span(-FURTHEST, FURTHEST)]
    """Metres from the ego car's centre to this car's, at the start."""
    speed: Annotated[Span, _span(0, SPEED_LIMIT)]


class Event(Settings):
    """It happens once, as soon as `after` and `within` both allow."""

    car: str
    after: Annotated[Span, _span(0, 100_000)] = (0.0, 0.0)
    """Seconds since the start."""
    within: Annotated[Span, _span(0, FURTHEST)] | None = None
    """The ego car must be behind the car, by at most this many metres."""
    lane: Lane | None = None
    """The lane that the car steers for, whoever is there. `ego` is the ego car's at that time."""
    speed: Annotated[float, Field(ge=0, le=SPEED_LIMIT)] | None = None
    """The m/s that it then wants. If that is much lower, it brakes as hard as it can."""

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.lane is None and self.speed is None:
            raise InputError(f"the event of {self.car!r} does nothing. Give it a lane or a speed.")
        return self


def _each(kind: type[Settings], setting: str) -> BeforeValidator:
    """Reads a list of them, and says which one is at fault."""

    def read(given: Any) -> list[Settings]:
        if not isinstance(given, list | tuple):
            raise InputError(
                f"it must be a list. In a scenario file, begin each with [[scenario.{setting}]], "
                "in double brackets."
            )
        parts = []
        for number, part in enumerate(given, start=1):
            try:
                parts.append(kind(**part) if isinstance(part, dict) else part)
            except SettingError as error:
                name = part.get("name", part.get("car"))
                which = f"number {number}" + f", {name!r}" * (name is not None)
                raise SettingError(error.path, f"{error.problem} (In {which}.)") from None
        return parts

    return BeforeValidator(read)


class _Start(NamedTuple):
    name: str
    lane: Lane | None
    ahead: Span
    speed: Span


class Scenario(Settings):
    """Placed cars come on top of the road's traffic, which leaves room around them."""

    ego_lane: int | None = None
    """By default, any."""
    cars: Annotated[
        tuple[PlacedCar, ...], Field(max_length=MOST_PLACED), _each(PlacedCar, "cars")
    ] = ()
    events: Annotated[tuple[Event, ...], Field(max_length=MOST_PLACED), _each(Event, "events")] = ()

    @classmethod
    def shipped(cls, name: str) -> Self:
        return cls(**read_toml(Path(__file__).parent / "scenarios" / f"{name}.toml")["scenario"])

    @model_validator(mode="before")
    @classmethod
    def _is_not_a_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise InputError(
                f"it holds cars and events, and cannot be {given!r}. Name a scenario as the "
                "environment, as in --env highway-cut-in or --env my.toml."
            )
        return given

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        names = [car.name for car in self.cars]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise SettingError("cars", f"two are named {twice!r}. Give each its own name.")
        for event in self.events:
            if event.car not in names:
                mend = suggestion(event.car, names) if names else "Place it under scenario.cars."
                raise SettingError("events", f"no placed car is named {event.car!r}. {mend}")
        return self

    def check(self, lanes: int, duration: float, dt: float, ego_speed: float) -> None:
        """Refuse what cannot happen on this road."""
        wanted = [
            ("ego_lane", "the ego car is in", self.ego_lane),
            *(("cars", f"{car.name!r} is in", car.lane) for car in self.cars),
            *(("events", f"{event.car!r} steers for", event.lane) for event in self.events),
        ]
        for setting, who, lane in wanted:
            if isinstance(lane, int) and not 0 <= lane < lanes:
                raise SettingError(setting, f"{who} lane {lane}, but lanes are 0 to {lanes - 1}.")
        for event in self.events:
            if event.after[1] >= duration:
                raise SettingError(
                    "events",
                    f"that of {event.car!r} may come after {event.after[1]:g} s, but an episode "
                    f"lasts {duration:g} s.",
                )
        starts = [
            _Start("the ego car", EGO, (0, 0), (ego_speed, ego_speed)),
            *(_Start(repr(car.name), car.lane, car.ahead, car.speed) for car in self.cars),
        ]
        for pair in itertools.combinations(starts, 2):
            rear, front = sorted(pair, key=lambda start: start.ahead)
            closing = max(rear.speed[1] - front.speed[0], 0) * dt
            gap = front.ahead[0] - rear.ahead[1]
            if self._may_share_a_lane(rear.lane, front.lane) and gap <= LENGTH + closing:
                raise SettingError(
                    "cars",
                    f"{rear.name} and {front.name} could overlap at the start. Put them in "
                    f"different lanes, or over {LENGTH + closing:.3g} m apart.",
                )

    def _may_share_a_lane(self, *lanes: Lane | None) -> bool:
        first, second = (self.ego_lane if lane == EGO else lane for lane in lanes)
        return first is None or second is None or first == second
