"""The bookkeeping around the compiled loop: metrics, checkpoints and interruptions."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from tailwise.errors import InputError
from tailwise.files import replacing
from tailwise.runs.checkpoints import load_tree, save_tree
from tailwise.runs.evaluation import native_batch, play_episodes
from tailwise.runs.folder import Record, RunFolder
from tailwise.runs.ledger import NO_FAULT, Tally, fault_names
from tailwise.runs.lockstep import advancing
from tailwise.runs.loop import Loop, TrainingState
from tailwise.runs.metrics import MetricsLog, Row
from tailwise.runs.native_loop import NativeLoop
from tailwise.runs.policy import Policy

CHECKPOINT_SECONDS = 10.0
QUICK_SAVE_SECONDS = 0.5
"""A checkpoint that takes longer to write, as with images, is written that much less often."""
BURST_SECONDS = 0.25
"""About how long the compiled loop runs before the host looks at the clock and for Ctrl-C."""
METRICS_ROWS = 200
CHECK_EPISODES, CHECK_SEED = 512, 2**32  # a seed that no user's evaluation can have
STEPS_PER_CHECKED_STEP = 32
"""The greedy policy is checked as often as this ratio of training to checking allows."""
OnRow = Callable[[Row, Any], None]
"""Takes a new row of metrics, and the model, which lasts only until it returns."""


class Training:
    """One sitting of a run: from its checkpoint, if it has one, to its end or an interruption.

    Rows of metrics fall at fixed steps. The clock only picks the rounds that are saved.
    """

    def __init__(self, folder: RunFolder, record: Record, loop: Loop) -> None:
        self.folder, self.record, self.loop = folder, record, loop
        self.round_steps = loop.agent.round_steps
        self.last_round = record.task.steps // self.round_steps
        self.rounds_per_row = math.ceil(self.last_round / METRICS_ROWS)
        self.resumed_from, self._stop = 0, threading.Event()

    def stop(self) -> None:
        """End this sitting at a row of metrics, as if it were the end of training."""
        self._stop.set()

    def run(self, on_row: OnRow) -> tuple[TrainingState, list[Row]]:
        """The final state, and every row of metrics."""
        self._began = time.monotonic()
        with advancing(self.loop) as self._play_rounds:
            state, rows = self._restore()
            log = MetricsLog(self.folder, rows)
            return self._train(state, log, on_row), log.rows

    def _restore(self) -> tuple[TrainingState, int]:
        if not self.folder.checkpoint.exists():
            return self.loop.start(jax.random.key(self.record.seed)), 0
        state, saved = load_tree(self.folder.checkpoint, self.loop.shapes)
        self.folder.refuse_foreign(saved)
        self._began -= float(saved["seconds"])
        self.resumed_from = int(saved["steps"])
        return state, int(saved["rows"])

    def _train(self, state: TrainingState, log: MetricsLog, on_row: OnRow) -> TrainingState:
        done, burst = self.resumed_from // self.round_steps, 1
        saved_at, slowness = time.monotonic(), 1.0
        with _deferring_interrupts() as interrupted:
            while done < self.last_round:
                row_ends = min(
                    (done // self.rounds_per_row + 1) * self.rounds_per_row, self.last_round
                )
                rounds, started = min(burst, row_ends - done), time.monotonic()
                state = self._advance(state, rounds, log, interrupted)
                done, now = done + rounds, time.monotonic()
                burst = max(1, min(2 * burst, int(rounds * BURST_SECONDS / (now - started + 1e-9))))
                if done == row_ends:
                    state = self._log(state, log, done * self.round_steps)
                    on_row(log.rows[-1], state.model)
                stopping = interrupted.is_set() or (self._stop.is_set() and done == row_ends)
                due = done == self.last_round or now - saved_at >= CHECKPOINT_SECONDS * slowness
                if stopping or due:
                    saved_at = time.monotonic()
                    self._save(state, log, done * self.round_steps)
                    slowness = max((time.monotonic() - saved_at) / QUICK_SAVE_SECONDS, 1)
                if interrupted.is_set():
                    raise KeyboardInterrupt
                if stopping:
                    break
        return state

    def _advance(
        self, state: TrainingState, rounds: int, log: MetricsLog, interrupted: threading.Event
    ) -> TrainingState:
        """If the environment breaks, what was learned until then is saved."""
        try:
            state = self._play_rounds(state, rounds)
        except BaseException:
            if self.loop.rescued:
                self._refuse_faults(self.loop.rescued)
                self._save(
                    self.loop.rescued, log, int(self.loop.rescued.world.rounds) * self.round_steps
                )
            if interrupted.is_set():  # Ctrl-C also reaches the processes that hold environments
                raise KeyboardInterrupt from None
            raise
        self._refuse_faults(state)
        return state

    def _log(self, state: TrainingState, log: MetricsLog, steps: int) -> TrainingState:
        """Write a row, and start the next tally from zero."""
        ledger = state.world.ledger
        tally = Tally(*np.asarray(ledger.tally, np.float64).sum(axis=1))
        losses, passes = np.asarray(state.losses).tolist()
        row = Row(
            steps=steps,
            seconds=round(time.monotonic() - self._began, 2),
            episodes=int(tally.episodes),
            failures=int(tally.failures),
            failure_rate=_ratio(tally.failures, tally.episodes * self.loop.can_fail),
            mean_return=_ratio(tally.returns, tally.episodes),
            mean_length=_ratio(tally.lengths, tally.episodes),
            mean_reward=_ratio(tally.reward, tally.steps),
            loss=_ratio(losses, passes),
        )
        log.append(self._with_check(row, log.rows, state.model))
        tally, losses = jax.device_put(
            jax.tree.map(np.zeros_like, (ledger.tally, state.losses)), may_alias=False
        )
        world = state.world._replace(ledger=ledger._replace(tally=tally))
        return state._replace(world=world, losses=losses)

    def _with_check(self, row: Row, earlier: list[Row], model: Any) -> Row:
        """Add the greedy policy's scores, if they are due. Exploration hides how good it is."""
        last = next((old for old in reversed(earlier) if not math.isnan(old.greedy_length)), None)
        since, length = (last.steps, last.greedy_length) if last else (0, row.mean_length)
        due = row.steps - since >= STEPS_PER_CHECKED_STEP * CHECK_EPISODES * length
        if not (due and isinstance(self.loop, NativeLoop)):
            return row
        policy = Policy(self.loop.agent, self.record.task, model)
        envs = native_batch(self.loop.env.nominal, CHECK_EPISODES)
        played = play_episodes(policy, envs, CHECK_EPISODES, CHECK_SEED)
        return row._replace(
            greedy_failure_rate=_ratio(played.failed.sum(), CHECK_EPISODES),
            greedy_return=_ratio(played.returns.sum(), CHECK_EPISODES),
            greedy_length=_ratio(played.lengths.sum(), CHECK_EPISODES),
        )

    def _save(self, state: TrainingState, log: MetricsLog, steps: int) -> None:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.model)):
            raise InputError(
                f"learning diverged by step {steps:,}. Start again with a lower learning_rate."
            )
        log.sync()
        saved = {"steps": steps, "rows": len(log.rows), "seconds": time.monotonic() - self._began}
        with replacing(self.folder.checkpoint) as partial:
            texts = {name: str(value) for name, value in saved.items()}
            save_tree(partial, state, texts | {"run": self.folder.signature()})

    def _refuse_faults(self, state: TrainingState) -> None:
        steps = np.asarray(state.world.ledger.faults).tolist()
        step, fault = min(zip(steps, fault_names(self.record.task), strict=True))
        if step != NO_FAULT:
            raise InputError(
                f"at step {step:,} of {self.record.env.name}, {fault}. "
                "Training has stopped, and nothing after that step was saved."
            )


def _ratio(total: Any, count: Any) -> float:
    return float(f"{total / count:.6g}") if count else math.nan


@contextlib.contextmanager
def _deferring_interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C and a request to terminate into a flag, so that there is time to save.

    A second one breaks into whatever is running, such as a simulator that hangs.
    """
    interrupted = threading.Event()

    def handle(*_: Any) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, handle))
        yield interrupted
