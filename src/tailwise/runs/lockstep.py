"""Several seeds of one run in one compiled program, which is how small networks fill a GPU.

Each seed is an ordinary training, with its own folder, in a thread of its own. The threads take
turns, and meet whenever all of them want more rounds.
"""

import contextlib
import contextvars
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tailwise.compiled import jit
from tailwise.runs.loop import Loop, TrainingState
from tailwise.runs.native_loop import NativeLoop

Result = TypeVar("Result")
Advance = Callable[[TrainingState, int], TrainingState]


def in_lockstep(trainings: Sequence[Callable[[], Result]]) -> list[Result]:
    """Call functions that each train one seed. All their other settings must be equal."""
    company = _Company(len(trainings))
    with ThreadPoolExecutor(len(trainings), "tailwise-seed") as threads:
        return list(threads.map(company.take_part, trainings))


@contextlib.contextmanager
def advancing(loop: Loop) -> Iterator[Advance]:
    """The loop's own `advance` or, within `in_lockstep`, one that waits for the other seeds."""
    company = _company.get(None)
    if company and type(loop) is NativeLoop and loop.agent.next_replan(loop.task, 0) is None:
        yield functools.partial(company.advance, loop)
    else:
        with loop.running():
            yield loop.advance


@dataclasses.dataclass(eq=False)
class _Wish:
    state: TrainingState
    rounds: int


class _Company:
    """A seed that ends or fails leaves it, and seeds may have resumed from different steps."""

    def __init__(self, size: int) -> None:
        self._size, self._turn = size, threading.Condition()
        self._waiting: list[_Wish] = []
        self._program: Callable[..., list[TrainingState]] | None = None

    def take_part(self, training: Callable[[], Result]) -> Result:
        with self._turn:
            _company.set(self)
            try:
                return training()
            finally:
                self._size -= 1
                self._turn.notify_all()

    def advance(self, loop: NativeLoop, state: TrainingState, rounds: int) -> TrainingState:
        self._program = self._program or jit(functools.partial(_rounds_of_all, loop))
        mine = _Wish(state, rounds)
        self._waiting.append(mine)
        try:
            while mine.rounds:
                if sum(wish.rounds > 0 for wish in self._waiting) < self._size:
                    self._turn.wait()
                    continue
                shared = min(wish.rounds for wish in self._waiting)
                states = self._program([wish.state for wish in self._waiting], shared)
                for wish, after in zip(self._waiting, states, strict=True):
                    wish.state, wish.rounds = after, wish.rounds - shared
                self._turn.notify_all()
        finally:
            self._waiting.remove(mine)
        return mine.state


_company: contextvars.ContextVar[_Company] = contextvars.ContextVar("company")


def _rounds_of_all(
    loop: NativeLoop, states: list[TrainingState], count: Array
) -> list[TrainingState]:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    leaves, tree = jax.tree.flatten(jax.vmap(loop.rounds, (0, None))(stacked, count))
    return [jax.tree.unflatten(tree, own) for own in zip(*map(jnp.unstack, leaves), strict=True)]
