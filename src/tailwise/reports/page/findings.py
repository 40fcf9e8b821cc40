"""A section's conclusions, in words, and the numbers as the page writes them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tailwise.reports.page.results import Comparison, Group, Reference, Section
from tailwise.risk import Estimate

MOST_COMPARISONS = 3
SMALL_ERROR = 0.02
"""A critic whose error is within this share of its prediction is called accurate."""


class Finding(NamedTuple):
    claim: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}"


class Written(NamedTuple):
    value: str
    interval: str
    """Empty if there is none."""

    def __str__(self) -> str:
        return f"{self.value} [{self.interval}]" if self.interval else self.value


def written(name: str, found: Estimate | float, *, change: bool = False) -> Written:
    """A figure to three digits or so, and its interval to the same decimals.

    >>> print(written("failure_rate", Estimate(0.002, (0.00054, 0.0051))))
    0.20% [0.05, 0.51]
    >>> print(written("mean_return", Estimate(-0.52, (-1.3, 0.26)), change=True))
    −0.52 [−1.30, +0.26]
    """
    value, ends = found if isinstance(found, Estimate) else (found, ())
    scale, unit = (100, " points" if change else "%") if name == "failure_rate" else (1, "")
    numbers = [scale * x for x in (value, *ends) if math.isfinite(x)]
    size = max(map(abs, numbers if change or not value else numbers[:1])) or 1
    decimals = min(max(2 - math.floor(math.log10(size)), 0), 2 if unit else 6)
    first, *others = (f"{x:{'+' * change}z,.{decimals}f}".replace("-", "−") for x in numbers)
    return Written(first + unit, ", ".join(others) if len(others) == 2 else "")


def findings_of(section: Section) -> list[Finding]:
    if not section.scored:
        return [Finding("There is no policy to judge yet.", "No run has a checkpoint to play.")]
    between = [found for found in section.comparisons if isinstance(found.against, Group)]
    leader = max(section.scored, key=lambda group: group.figures["mean_return"].value)
    found = list(_standings(section, leader))
    found += [_compared(section, comparison) for comparison in between[:MOST_COMPARISONS]]
    references = [c for c in section.comparisons if isinstance(c.against, Reference)]
    if references:
        own = next((c for c in references if c.group is leader), references[0])
        found.append(_compared(section, own))
    return [*found, *_critics(section), *_cautions(section)]


def _standings(section: Section, leader: Group) -> Iterator[Finding]:
    groups, rate = section.scored, f"{section.failure} rate"
    if len(groups) == 1:
        name = "failure_rate" if section.has("failure_rate") else "mean_return"
        what = rate if name == "failure_rate" else "mean return"
        figure = written(name, leader.figures[name]).value
        yield Finding(f"{leader.name} has a {what} of {figure}.", _figures(section, leader))
        return
    safest = leader
    if section.has("failure_rate"):
        safest = min([leader, *groups], key=lambda group: group.figures["failure_rate"].value)
    both = f" and the lowest {rate}" * (section.has("failure_rate") and safest is leader)
    yield Finding(f"{leader.name} had the highest mean return{both}.", _figures(section, leader))
    if safest is not leader:
        yield Finding(f"{safest.name} had the lowest {rate}.", _figures(section, safest))


def _figures(section: Section, group: Group) -> str:
    labels = {
        "failure_rate": f"{section.failure} rate",
        "mean_return": "mean return",
        "cvar_return": "worst quarter",
    }
    figures = group.figures
    parts = [
        f"{word} {written(key, figures[key])}" for key, word in labels.items() if key in figures
    ]
    if "mean_speed" in figures:
        parts.append(f"{written('mean_speed', figures['mean_speed']).value} m/s")
    text = ", ".join(parts)
    return f"{text[0].upper()}{text[1:]}."


def _compared(section: Section, comparison: Comparison) -> Finding:
    group, other, (figures, _) = comparison
    labels = {"failure_rate": f"{section.failure} rate", "mean_return": "mean return"}
    if "failure_rate" not in figures:
        labels = {"mean_return": "mean return", "cvar_return": "return in the worst quarter"}
    signs = {word: _sign(figures[name]) for name, word in labels.items()}
    clear = [f"a {'higher' if s > 0 else 'lower'} {word}" for word, s in signs.items() if s]
    unclear = " or ".join(word for word, sign in signs.items() if not sign)
    verdict = " and ".join(clear + [f"no clear difference in {unclear}"] * bool(unclear))
    rival = other.name if isinstance(other, Group) else f"the best reference policy, {other.name}"
    changes = (f"{word} {written(key, figures[key], change=True)}" for key, word in labels.items())
    return Finding(
        f"Against {rival}, {group.name} has {verdict}.",
        f"On the same episodes: {', '.join(changes)}.",
    )


def _sign(found: Estimate) -> int:
    """0 if the interval holds 0."""
    return (found.interval.low > 0) - (found.interval.high < 0)


def _critics(section: Section) -> Iterator[Finding]:
    """The critic that errs most on the hopeful side, which is the side that does harm."""
    checks = [
        (group, name, group.calibration.checks[name][0])
        for group in section.groups
        if group.calibration
        for name in list(group.calibration.checks)[-1:]
    ]
    if not checks:
        return
    group, name, (predicted, realised) = max(
        checks, key=lambda check: check[2].predicted - check[2].realised.value
    )
    what = "the worst quarter" if name == "cvar_return" else "its mean return"
    low, high = realised.interval
    if abs(realised.value - predicted) <= SMALL_ERROR * abs(predicted):
        verdict = f"predicts {what} to within {SMALL_ERROR:.0%}"
    elif low <= predicted <= high:
        verdict = f"shows no clear error about {what}"
    else:
        verdict = f"is too {'hopeful' if predicted > high else 'gloomy'} about {what}"
    whose = f"The most hopeful critic, that of {group.name}," if len(checks) > 1 else "The critic"
    if len(checks) == 1 < len(section.groups):
        whose = f"The critic of {group.name}"
    return_of = f"It predicts a discounted return of {written(name, predicted)}"
    yield Finding(f"{whose} {verdict}.", f"{return_of}, and {written(name, realised)} is realised.")


def _cautions(section: Section) -> Iterator[Finding]:
    alone = [group for group in section.scored if len(group.samples) == 1]
    if alone:
        which = "This rests" if len(alone) == len(section.scored) else "Part of this rests"
        yield Finding(
            f"{which} on a single training seed.",
            "Such intervals cover the luck of the episodes, and not that of training.",
        )
    if unfinished := sum(not run.finished for run in section.runs):
        yield Finding(
            f"{unfinished} of {len(section.runs)} runs did not reach the end of training."
            if len(section.runs) > 1
            else "The run did not reach the end of training.",
            "An unfinished run is judged at its last checkpoint, apart from the finished ones.",
        )
