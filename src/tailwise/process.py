"""Starting a process that is Tailwise's own: a command, or a sweep's worker."""

import contextlib
import functools
import gc
import importlib
import os

import platformdirs


@functools.cache
def start_with(module: str) -> None:
    """Import the module that does the work, with compiled programs kept in the user's cache folder.

    Its objects last as long as the process, and are put out of the collector's sight.
    Searching them again and again would take a fifth of a short command's time.
    """
    folder = platformdirs.user_cache_path("tailwise") / "compiled"
    with contextlib.suppress(OSError):  # with no cache folder, it just compiles each time
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
