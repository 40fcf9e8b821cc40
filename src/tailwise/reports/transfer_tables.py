"""What `transfer` found, for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from tailwise.planning import TabularPolicy
from tailwise.reports.planning_tables import policy_notes
from tailwise.reports.tabulating import MOST_ROWS, some_of, text_table
from tailwise.transfer import Transfer, loss_bound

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
    verdict = "is consistent with a" if found.realisable else "rules out every"
    notes = [
        f"The log {verdict} mixture of the sources "
        f"(p = {weighing.p_value:.2g}; transitions: {weighing.transitions:,})."
    ]
    if weighing.indistinct:
        notes.append(f"The log cannot tell these sources apart: {some_of(weighing.indistinct)}.")
    if found.impossible:
        listed = ["{}, {} to {} (×{:,})".format(*each) for each in found.impossible]
        notes.append(f"Impossible in every source, and left out of the fit: {some_of(listed)}.")
    if found.no_action:
        notes.append(
            f"No action logged, so nothing is earned after: {some_of([*found.no_action])}."
        )
    if found.gaps is None:
        notes.append(f"Gap to the hull: {found.gap:.3g} standard deviations of a step's noise.")
    else:
        notes.append(
            f"Gap to the hull: {found.gap:.3f} in L1, give or take {found.gaps.sampling:.2g}."
        )
    if found.gaps and found.bound is not None:
        says_something = loss_bound(sum(found.gaps), found.discount) < 1 / (1 - found.discount)
        notes += [f"The mixture's policy loses at most {found.bound:.3g}."] * says_something
    weights = text_table([title, "weight", f"{share} interval"], rows, words=1)
    return Group(weights, *map(Text, notes), *_policy(found))


def _policy(found: Transfer) -> list[RenderableType]:
    policy = found.policy
    if policy is None:
        lacking = "rewards that determine a quadratic" if found.model.actions else "--action"
        return [Text(f"There is no policy: that needs {lacking}.")]
    heading = Text(f"\nBest policy in {MODELS[found.planned_in]}, at discount {found.discount:g}:")
    if isinstance(policy, TabularPolicy):
        actions = list(policy.first_actions().items())[:MOST_ROWS]
        notes = map(Text, policy_notes(policy))
        return [heading, text_table(["state", "action"], actions, words=2), *notes]
    terms = ["constant", *(f"× {name}" for name in policy.states)]
    rows = [[term, *gains] for term, gains in zip(terms, policy.matrix, strict=True)]
    return [heading, text_table(["", *policy.actions], rows, words=1)]
