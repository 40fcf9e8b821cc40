"""What `transfer` found, for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from tailwise.planning import TabularPolicy
from tailwise.reports.planning_tables import MOST_ROWS, _policy_notes, _some, _table
from tailwise.transfer import Transfer

MODELS = {"source": "the best source", "mixture": "the mixture", "log": "the log's own model"}


def transfer_report(found: Transfer) -> Group:
    weighing, share = found.weighing, f"{100 * found.weighing.confidence:g}%"
    shown = sorted((-weighing.weights).argsort(kind="stable")[:MOST_ROWS])
    rows = [
        [
            weighing.sources[index],
            f"{weighing.weights[index]:.3f}",
            "{:.3f} to {:.3f}".format(*weighing.intervals[index]),
        ]
        for index in shown
    ]
    title = "source" if len(shown) == len(weighing.sources) else "heaviest sources"
    verdict = "are consistent with a" if found.realisable else "rule out every"
    notes = [
        f"{weighing.transitions:,} transitions {verdict} mixture of the sources "
        f"(p = {weighing.p_value:.2g})."
    ]
    if weighing.indistinct:
        notes.append(f"The log cannot tell these sources apart: {_some(weighing.indistinct)}.")
    if found.impossible:
        listed = ["{}, {} to {} (×{:,})".format(*each) for each in found.impossible]
        notes.append(f"Impossible in every source, and left out of the fit: {_some(listed)}.")
    if found.gaps is None:
        notes.append(f"Gap to the hull: {found.gap:.3g} standard deviations of a step's noise.")
    else:
        notes.append(
            f"Gap to the hull: {found.gap:.3g} in L1, give or take {found.gaps.sampling:.2g}."
        )
    if found.bound is not None:
        notes.append(f"Theorem 7's bound on what the mixture's policy loses: {found.bound:.3g}.")
    weights = _table([title, "weight", f"{share} interval"], rows, words=1)
    return Group(weights, *map(Text, notes), *_policy(found))


def _policy(found: Transfer) -> list[RenderableType]:
    policy = found.policy
    if policy is None:
        return [Text("There is no policy: that needs --action, and a column of rewards.")]
    heading = Text(f"\nBest policy in {MODELS[found.planned_in]}, at discount {found.discount:g}:")
    if isinstance(policy, TabularPolicy):
        actions = list(policy.first_actions().items())[:MOST_ROWS]
        notes = map(Text, _policy_notes(policy))
        return [heading, _table(["state", "action"], actions, words=2), *notes]
    terms = ["offset", *(f"× {name}" for name in policy.states)]
    rows = [[term, *gains] for term, gains in zip(terms, policy.matrix, strict=True)]
    return [heading, _table(["", *policy.actions], rows, words=1)]
