"""`tailwise train`."""

import math
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tailwise.cli import common
from tailwise.errors import InputError
from tailwise.process import start_with

if TYPE_CHECKING:
    import rich.progress

    from tailwise.api.training import Progress
    from tailwise.runs.metrics import Row

RISK_SETTINGS = ("risk", "epistemic_risk")


def train(
    env: Annotated[
        str | None,
        typer.Argument(
            metavar="ENV", help="A built-in name, a scenario file, a Gymnasium id, or module:Class."
        ),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            help="One from `tailwise list`. By default sentinel, or sentinel-ac for continuous "
            "actions."
        ),
    ] = None,
    risk: Annotated[
        str | None, typer.Option(help=f"The attitude to chance: {common.RISK_SPELLINGS}")
    ] = None,
    epistemic_risk: Annotated[
        str | None, typer.Option(help="The attitude to what the agent does not know.")
    ] = None,
    robust: Annotated[
        bool | None,
        typer.Option("--robust", help="On a road: train against an adversary of the conditions."),
    ] = None,
    steps: Annotated[
        float | None, typer.Option(metavar="N", help="Transitions to learn from, such as 2e5.")
    ] = None,
    seed: common.Seed = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder; runs/ENV-N by default.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Continue a run that was stopped.")
    ] = None,
    own_env: Annotated[
        str | None, typer.Option("--env", help="With --resume: your own environment.")
    ] = None,
    failure: common.Failure = None,
    encoder: common.Encoder = None,
    episodes: common.Episodes = None,
    tuned: Annotated[
        bool | None, typer.Option(help="Whether to use the settings tuned for a known task.")
    ] = None,
    changes: common.Changes = None,
    config: common.Config = None,
    json: common.Json = False,
) -> None:
    """Train an agent, and compare it with the reference policies."""
    from tailwise.api.requests import TrainRequest

    if env and own_env and env != own_env:
        raise InputError(f"two environments are named, {env} and {own_env}. Name one.")
    env = env or own_env
    options = {"agent": agent, "risk": risk, "epistemic_risk": epistemic_risk, "failure": failure}
    settings = options | {
        "steps": steps,
        "seed": seed,
        "out": out,
        "tuned": tuned,
        "robust": robust,
    }
    if resume and (changes or config or any(value is not None for value in settings.values())):
        raise InputError(
            "--resume continues with the run's own settings, its length included. "
            "Leave the others out."
        )
    supplied = {"env": env, "encoder": encoder, "episodes": episodes}
    request = None if resume else TrainRequest.read(config, changes, **supplied, **settings)
    start_with("tailwise.api.training")

    with common.progress_bar() as bar:
        reporter = _Reporter(bar)
        try:
            run = request.train(reporter) if request else _resume(resume, supplied, reporter)
        except KeyboardInterrupt:
            if reporter.path:
                bar.console.print(f"Stopped. Continue with: {_resume_command(reporter.path)}")
            raise typer.Exit(130) from None
    if json:
        common.show_json(run.summary())
        return
    from tailwise.reports.scores import score_table

    common.show(score_table({"trained": run.evaluation, **run.references}))
    print(f"The run, with its learning curve, is in {run.path}")


def _resume_command(run: Path) -> str:
    from tailwise.runs.folder import RunFolder

    record = RunFolder(run).record()
    encoder = record.agent.settings.get("network", {}).get("encoder")
    own = ["--env", record.env.name] * (":" in record.env.name)
    own += ["--encoder", encoder["name"]] if encoder else []
    return shlex.join(["tailwise", "train", "--resume", str(run), *own])


def _resume(run: Any, supplied: dict[str, Any], reporter: "_Reporter") -> Any:
    from tailwise.api.loading import folder_of
    from tailwise.api.training import resume

    os.environ["PJRT_NPROC"] = str(folder_of(run).record().threads)  # read when XLA first runs
    return resume(run, **supplied, on_progress=reporter)


class _Reporter:
    """Moves the bar; in a log, where there is none, prints a line for each tenth."""

    def __init__(self, bar: "rich.progress.Progress") -> None:
        self.bar, self.task = bar, bar.add_task("compiling", total=None)
        self.path: Path | None = None
        self.tenths, self.greedy, self.rows = 0, "", list["Row"]()

    def __call__(self, progress: "Progress") -> None:
        self.path, row = progress.path, progress.latest
        if row is None:
            risks = [f"{name} {value}" for name, value in progress.agent if name in RISK_SETTINGS]
            self.bar.console.print(
                f"Training in {self.path}: {', '.join([f'{progress.total_steps:,} steps', *risks])}"
            )
            if progress.tuned:
                from tailwise.api.tuning import tuned_notice

                self.bar.console.print(tuned_notice(progress.tuned))
            return
        self.rows.append(row)
        if not math.isnan(row.greedy_return):
            scores = _scores(row.greedy_return, row.greedy_failure_rate)
            self.greedy = f"; at {row.steps:,}, the policy had {scores}"
        text = f"{row.steps:,} steps: {_exploring(self.rows)}{self.greedy}"
        label = "evaluating" if row.steps == progress.total_steps else text
        self.bar.update(
            self.task, completed=row.steps, total=progress.total_steps, description=label
        )
        tenths = 10 * row.steps // progress.total_steps
        if tenths > self.tenths:
            if self.bar.disable:
                self.bar.console.print(f"{row.seconds:5.0f} s, {text}")
            self.tenths, self.rows = tenths, []


def _exploring(rows: list["Row"]) -> str:
    """Over all the episodes of these rows."""
    ended = [row for row in rows if row.episodes]
    if not (count := sum(row.episodes for row in ended)):
        return "no episode ended"
    mean_return = sum(row.episodes * row.mean_return for row in ended) / count
    failure_rate = sum(row.episodes * row.failure_rate for row in ended) / count
    return f"{_scores(mean_return, failure_rate)} while exploring"


def _scores(mean_return: float, failure_rate: float) -> str:
    failures = "" if math.isnan(failure_rate) else f", {failure_rate:.1%} fail"
    return f"return {mean_return:.1f}{failures}"
