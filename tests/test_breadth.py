"""The breadth benchmark leaves nothing out."""

import inspect

from breadth_jobs import JOBS

import tailwise
from tailwise.cli import COMMANDS


def test_every_command_and_top_level_function_has_a_job():
    functions = {name for name in tailwise.__all__ if inspect.isfunction(getattr(tailwise, name))}
    assert "train" in functions
    assert functions <= {job.call for job in JOBS.values()}
    assert set(COMMANDS) <= {job.command for job in JOBS.values()}
