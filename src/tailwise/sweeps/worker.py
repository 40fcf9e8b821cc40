"""The far end of a call: a process that answers one after another, until its parent is gone.

It is started as a module, so the user's script is never imported again. Calls are pickled, and pass
only between the processes of one sweep.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, BinaryIO

from tailwise.errors import InputError
from tailwise.process import start_with

ONE_THREAD = {"PJRT_NPROC": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""The environment of every worker. A run's last bits depend on its thread count."""
SECONDS_TO_SAVE = 2.0


def question(function: Callable[[Any], Any], argument: Any) -> bytes:
    try:
        return pickle.dumps((function, argument))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _unreachable(error) from None


def answer(asked: bytes) -> bytes:
    """The call is unpickled here, so that JAX is imported only once it has a cache."""
    start_with("tailwise.api.training")
    with warnings.catch_warnings(record=True) as warned:
        # Another worker may be half way through writing an entry. It is then compiled here too.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache")
        try:
            function, argument = _unpickled(asked)
            result = function(argument)
        except Exception as error:
            result = InputError(str(error) if isinstance(error, InputError) else repr(error))
    return pickle.dumps((result, [str(warning.message) for warning in warned]))


def result_of(answered: bytes) -> tuple[Any, list[str]]:
    """What the function returned, and its warnings."""
    result, warned = pickle.loads(answered)
    if isinstance(result, InputError):
        raise result
    return result, warned


def _unpickled(asked: bytes) -> Any:
    try:
        return pickle.loads(asked)
    except (AttributeError, ImportError) as error:
        raise _unreachable(error) from None


def _unreachable(error: Exception) -> InputError:
    return InputError(
        f"a setting cannot be sent to another process ({error}). "
        "Define its class or function in a module of its own, and import it."
    )


def _listen(parent: BinaryIO, questions: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends. A run in progress then has a moment to save."""
    try:
        while True:
            questions.put(pickle.load(parent))
    finally:
        signal.raise_signal(signal.SIGTERM)
        time.sleep(SECONDS_TO_SAVE)
        os._exit(1)


def main(core: str) -> None:
    if core:
        os.sched_setaffinity(0, {int(core)})
    if hasattr(signal, "pthread_sigmask"):  # Ctrl-C is the parent's: a second signal would not save
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    parent, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever an environment prints
    questions: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(parent, questions), daemon=True).start()
    try:
        while True:
            pickle.dump(answer(questions.get()), answers)
            answers.flush()
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
