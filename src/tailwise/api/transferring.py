"""`transfer_model`: a model and a policy for a new task, from its log and some known ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tailwise.api.outputs import check_outputs, save_plot
from tailwise.errors import InputError
from tailwise.files import write_json
from tailwise.planning import MDP, Log, TabularPolicy, save_policy
from tailwise.planning.linear import LinearSystem
from tailwise.transfer import Steps, Transfer, read_steps
from tailwise.transfer.fitting import check_request, transfer_linear, transfer_tabular
from tailwise.transfer.simplex import Assumption
from tailwise.transfer.tallies import Tally, read_tallies
from tailwise.transfer.trajectories import LinearSource

File = str | Path


def transfer_model(
    log: File | Log | Steps,
    sources: Sequence[File | MDP | Log | LinearSystem | Steps],
    discount: float = 0.99,
    *,
    assume: Assumption = "nothing",
    state: str | Sequence[str] = (),
    action: str | Sequence[str] = (),
    episode: str | None = None,
    reward: str | None = None,
    confidence: float = 0.95,
    encoding: str | None = None,
    out: File | None = None,
    plot: File | None = None,
) -> Transfer:
    """Find the mixture of `sources` under which `log` is likeliest, test it, and plan.

    `assume` says that the target is one `source`, lies in their `hull`, or `nothing`: the log's own
    model then takes over if the test fails. `state`, `action`, `episode` and `reward` name the
    columns of trajectory logs. `out` and `plot` name files for the policy and for the weights.
    """
    check_request(discount, assume, confidence)
    if not isinstance(sources, list | tuple) or isinstance(sources, Log | Steps) or not sources:
        raise InputError("give a list of one or more sources, as with --source FILE.")
    for given in (log, *sources):
        check_outputs(given, out, plot)
    named = [
        (str(given) if isinstance(given, File) else f"source {place}", given)
        for place, given in enumerate(sources)
    ]
    state, action = ([names] if isinstance(names, str) else names for names in (state, action))

    def tallies(name: str, given: Any) -> list[Tally]:
        if isinstance(given, File):
            return read_tallies(given, encoding)
        return Tally.of(name, _one_of(name, given, MDP, Log))

    def linear(name: str, given: Any, *kinds: type) -> Any:
        if isinstance(given, File):
            return read_steps(given, state, action, episode, reward, encoding=encoding)
        return _one_of(name, given, *kinds)

    if isinstance(log, Steps) or state or action or episode or reward:
        steps = linear("the log", log, Steps)
        fitted = [LinearSource.of(n, linear(n, given, LinearSystem, Steps)) for n, given in named]
        found = transfer_linear(steps, fitted, discount, assume, confidence, (state, action))
    else:
        target, *_ = tallies("the log", log)
        if not target.logged:
            raise InputError(f"{target.name} is a model. Give the log first, then each --source.")
        known = [tally for name, given in named for tally in tallies(name, given)]
        found = transfer_tabular(target, known, discount, assume, confidence)
    _save(found, out, plot)
    return found


def _one_of(name: str, given: Any, *kinds: type) -> Any:
    if not isinstance(given, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"{name} must be a file or {wanted} here, got {type(given).__name__}.")
    return given


def _save(found: Transfer, out: File | None, plot: File | None) -> None:
    if out is not None:
        if found.policy is None:
            raise InputError("there is no policy to save: that needs --action, and rewards.")
        if isinstance(found.policy, TabularPolicy):
            save_policy(found.policy, out)
        else:
            write_json(Path(out), found.policy.summary())
    if plot is not None:
        from tailwise.reports.transfer_plots import plot_weights

        save_plot(plot_weights(found.weighing), plot)
