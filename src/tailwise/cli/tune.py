"""`tailwise tune`."""

import collections
import shlex

import typer

from tailwise.cli import common, sweep
from tailwise.process import start_with


def tune(
    file: sweep.File,
    ray: sweep.Ray = None,
    workers: sweep.Workers = None,
    out: sweep.Out = None,
    json: common.Json = False,
) -> None:
    """Search for the best settings, and recheck them on new seeds. Run it again to continue."""
    start_with("tailwise.sweeps.tuning")
    from tailwise.reports.sweep_tables import trial_table, variant_table
    from tailwise.sweeps.tuning import tune

    with sweep.reporting() as report:
        result = tune(file, ray=ray, workers=workers, out=out, on_progress=report)
    if json:
        common.show_json(result.summary())
    else:
        states = collections.Counter(trial.state for trial in result.trials)
        print(f"Trials: {', '.join(f'{count} {state}' for state, count in states.items())}")
        common.show(trial_table([vars(t) for t in result.trials if t.state == "complete"]))
        if result.recheck.runs:
            print(f"On new seeds, trial {result.winner.number} scores {result.objective:.4g}:")
            common.show(variant_table([result.recheck.summary()]))
        command = shlex.join(["tailwise", "train", "--config", str(result.settings_file)])
        print(f"To train with its settings: {command}")
    sweep.exit_if_failed(result.recheck.failures)
    if not result.within_limit:
        raise typer.Exit(1)
