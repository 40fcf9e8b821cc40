"""An agent's sources, as plain data that a run can store, and as the hull for a task."""

import functools
import os
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from tailwise.agents.bayesian import states
from tailwise.agents.protocol import Task
from tailwise.driving.lane_keeping import LaneKeeping
from tailwise.envs.cartpole import STEPS_PER_SECOND, CartPole
from tailwise.envs.chains import Chain
from tailwise.envs.lqr import LQR, LinearEnvironment
from tailwise.envs.tabular import MOST_OUTCOMES, Row, TabularEnvironment
from tailwise.errors import InputError
from tailwise.planning import MDP, Labels, LinearSystem, Log
from tailwise.planning.building import with_end
from tailwise.planning.limits import check_size
from tailwise.settings import Settings
from tailwise.transfer.linear import LinearHull
from tailwise.transfer.tabular import TabularHull
from tailwise.transfer.tallies import Tally, read_tallies, shared_labels
from tailwise.transfer.trajectories import LinearSource, Steps, read_steps

Matrix = Annotated[tuple[tuple[float, ...], ...], Field(repr=False)]
POLE_COSTS, PUSH_COST, POLE_NOISE = (1.0, 0.1, 10.0, 0.1), 1.0, (1e-4, 0.01, 1e-4, 0.01)


class Variant(Settings):
    """A built-in task, with any of its settings. It takes its size from the target."""

    model_config = ConfigDict(extra="allow")

    env: Literal["chain", "lqr", "lane-keeping", "cartpole"]

    def opened(self, task: Task) -> Tally | LinearSource:
        kind, sizes = {
            "chain": (Chain, {"length": max(states.state_count(task), 2)}),
            "lqr": (LQR, {"masses": states.dimensions(task) // 2, "motors": task.actions.size}),
            "lane-keeping": (LaneKeeping, {}),
            "cartpole": (CartPole, {}),
        }[self.env]
        if (kind is Chain) != states.is_tabular(task):
            raise InputError(f"{self.env} cannot be a source for a task with an {task}.")
        return _opened(self.env, kind(**sizes | (self.model_extra or {})))[0]


class StoredTally(Settings):
    name: str
    states: tuple[str, ...]
    actions: tuple[str, ...]
    outcomes: Annotated[tuple[Row, ...], Field(min_length=1, repr=False)]
    logged: bool

    @classmethod
    def of(cls, tally: Tally) -> Self:
        name, (labels, actions, _), *columns, logged = tally
        check_size(f"the number of outcomes in {name}", len(tally.mass), MOST_OUTCOMES, "Cut it.")
        rows = tuple(zip(*(np.asarray(column).tolist() for column in columns), strict=True))
        return cls(name=name, states=labels, actions=actions, outcomes=rows, logged=logged)

    def opened(self, task: Task) -> Tally:
        state, action, to, mass, reward = map(np.array, zip(*self.outcomes, strict=True))
        labels = Labels(self.states, self.actions)
        return Tally(self.name, labels, state, action, to, mass, reward, self.logged)


class StoredSystem(Settings):
    name: str
    coefficients: Matrix
    noise: Matrix
    cost: Matrix

    @classmethod
    def of(cls, source: LinearSource) -> Self:
        if source.system.cost is None:
            raise InputError(
                f"{source.name} has no cost. A log needs rewards that determine a quadratic."
            )
        parts = {name: matrix.tolist() for name, matrix in vars(source.system).items()}
        return cls(name=source.name, **parts)

    def opened(self, task: Task) -> LinearSource:
        parts = map(np.array, (self.coefficients, self.noise, self.cost))
        return LinearSource(self.name, LinearSystem(*parts))


class _Trajectories(Settings):
    file: str
    state: tuple[str, ...]
    action: tuple[str, ...]
    episode: str | None = None
    reward: str | None = None
    encoding: str | None = None


def linearised(env: CartPole) -> LinearSystem:
    """CartPole near upright, with the action's number as the input, and a cost for straying."""
    mass = env.cart_mass + env.pole_mass
    lever = env.pole_mass * env.half_length / mass
    _, _, speed, angle, spin, action = each = np.eye(6)
    off_centre = 2 * action - each[0]
    push = env.force / mass * off_centre
    turning = (env.gravity * angle - push) / (4 / 3 * env.half_length - lever)
    rates = np.column_stack([speed, push - lever * turning, spin, turning])
    cost = np.diag([-1, *POLE_COSTS, 0]) + PUSH_COST * np.outer(off_centre, off_centre)
    return LinearSystem(rates / STEPS_PER_SECOND, np.diag(POLE_NOISE) ** 2, cost)


def _opened(name: str, given: Any) -> list[Tally] | list[LinearSource]:
    match given:
        case str() | os.PathLike():
            return read_tallies(os.fspath(given))
        case {"file": _}:
            log = _Trajectories(**given)
            steps = read_steps(log.file, **log.model_dump(exclude={"file"}))
            return _opened(log.file, steps)
        case MDP() | Log():
            return Tally.of(name, given)
        case LinearSystem() | Steps():
            return [LinearSource.of(name, given)]
        case TabularEnvironment():
            return _opened(name, given.mdp)
        case LinearEnvironment():
            return _opened(name, given.system)
        case CartPole():
            return _opened(name, linearised(given))
    raise InputError(
        f"{name} is {given!r:.60}. Give a model, a log, a file of either, or a built-in task such "
        'as {env = "chain", slip = 0.1}.'
    )


Source = Variant | StoredTally | StoredSystem
_MARKS: dict[str, type[Source]] = {"env": Variant, "outcomes": StoredTally, "noise": StoredSystem}


def _stored(given: Any) -> tuple[Source, ...]:
    several = isinstance(given, list | tuple) and not isinstance(given, Log | Steps)
    found: list[Source] = []
    for place, each in enumerate(given if several else [given]):
        marked = [kind for key, kind in _MARKS.items() if isinstance(each, dict) and key in each]
        if isinstance(each, Source):
            found.append(each)
        elif marked:
            found.append(marked[0](**each))
        else:
            found += [
                StoredTally.of(source) if isinstance(source, Tally) else StoredSystem.of(source)
                for source in _opened(f"source {place}", each)
            ]
    return tuple(found)


Sources = Annotated[tuple[Source, ...], BeforeValidator(_stored)]


@functools.lru_cache(maxsize=8)
def hull_for(task: Task, sources: tuple[Source, ...]) -> TabularHull | LinearHull:
    opened = [source.opened(task) for source in sources]
    tallies = [source for source in opened if isinstance(source, Tally)]
    systems = [source for source in opened if isinstance(source, LinearSource)]
    if wrong := systems if states.is_tabular(task) else tallies:
        kind = "is tabular" if wrong is tallies else "has continuous states"
        raise InputError(f"{wrong[0].name} {kind}, but the task has an {task}.")
    if tallies:
        return TabularHull(tallies, _labels(task, tallies), ends=True)
    hull, inputs = LinearHull(systems), task.actions.size
    inputs = 1 if task.actions.kind == "discrete" else inputs
    hull.check_sizes("the task", states.dimensions(task), inputs)
    return hull


def _labels(task: Task, sources: list[Tally]) -> Labels:
    """The sources' labels in the task's order: by value if they are the task's own numbers."""
    names, actions, _ = shared_labels(sources)
    names, count = names[:-1], states.state_count(task)
    if len(names) != count and names[-1] == "end":  # as `from_gymnasium` adds
        names = names[:-1]
    entries = [entry for part in task.parts for entry in part.labels]
    firsts = entries[0][0] if len(entries) == 1 else 0, getattr(task.actions, "first", 0)
    partial = all(source.logged for source in sources)

    def matched(what: str, given: tuple[str, ...], first: int, size: int) -> tuple[str, ...]:
        numbers = tuple(map(str, range(first, first + size)))
        if set(given) <= set(numbers) and (partial or len(given) == size):
            return numbers
        if partial:
            stray = next(name for name in given if name not in numbers)
            raise InputError(
                f"a log has the {what} {stray!r}. Without a model among the sources, logs must "
                f"number the {what}s as the task does: {numbers[0]} to {numbers[-1]}."
            )
        if len(given) != size:
            raise InputError(f"they have {len(given)} {what}s, but the task has {size}.")
        return given

    return Labels(
        with_end(matched("state", names, firsts[0], count)),
        matched("action", actions, firsts[1], task.actions.size),
    )
