"""A section's conclusions, in words, and the numbers as the page writes them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tailwise.reports.page.grouping import plain
from tailwise.reports.page.results import Comparison, Group, Reference, Section
from tailwise.risk import Estimate

MOST_COMPARISONS = 3


class Mention(NamedTuple):
    """A group within a sentence. After the first time, its letter is enough."""

    group: Group
    named: bool

    def __str__(self) -> str:
        return f"{self.group.tag} ({self.group.name})" if self.named else self.group.tag


class Finding(NamedTuple):
    claim: list[str | Mention]
    evidence: str

    def __str__(self) -> str:
        return f"{''.join(map(str, self.claim))} {self.evidence}"


Draft = tuple[list[str | Group], str]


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
    size = max(map(abs, numbers))
    size = (size if change else max(abs(numbers[0]), size / 10)) or 1
    decimals = min(max(2 - math.floor(math.log10(size)), 0), 2 if unit else 6)
    first, *others = (f"{x:{'+' * change}z,.{decimals}f}".replace("-", "−") for x in numbers)
    return Written(first + unit, ", ".join(others) if len(others) == 2 else "")


def findings_of(section: Section) -> list[Finding]:
    mentioned = set()

    def worded(part: str | Group) -> str | Mention:
        if isinstance(part, str) or len(section.groups) == 1:
            return part if isinstance(part, str) else part.name
        mention = Mention(part, named=part.tag not in mentioned)
        mentioned.add(part.tag)
        return mention

    return [Finding(list(map(worded, claim)), evidence) for claim, evidence in _drafts(section)]


def _drafts(section: Section) -> Iterator[Draft]:
    if not section.scored:
        yield ["There is no policy to judge yet."], "The table of runs says why."
        return
    groups = [group for group in section.scored if group.runs[0].finished] or section.scored
    leader = max(groups, key=lambda group: group.figures["mean_return"].value)
    yield from _standings(section, groups, leader)
    comparisons = [found for found in section.comparisons if found.group in groups]
    between = [found for found in comparisons if isinstance(found.against, Group)]
    references = [found for found in comparisons if isinstance(found.against, Reference)]
    for found in (between, references):
        found.sort(key=lambda comparison: comparison.group is not leader)
    for comparison in between[:MOST_COMPARISONS] + references[:1]:
        yield _compared(section, comparison)
    for group in [group for group in section.groups if group.stressed][:MOST_COMPARISONS]:
        yield _stressed(section, group)
    yield from _critics(section, groups)
    yield from _cautions(section, groups)


def _standings(section: Section, groups: list[Group], leader: Group) -> Iterator[Draft]:
    rate = f"{section.failure} rate"
    if len(groups) == 1:
        name = "failure_rate" if section.has("failure_rate") else "mean_return"
        what = rate if name == "failure_rate" else "mean return"
        figure = written(name, leader.figures[name]).value
        yield [leader, f" has a {what} of {figure}."], _figures(section, leader)
        return
    safest = leader
    if section.has("failure_rate"):
        safest = min([leader, *groups], key=lambda group: group.figures["failure_rate"].value)
    both = f" and the lowest {rate}" * (section.has("failure_rate") and safest is leader)
    yield [leader, f" had the highest mean return{both}."], _figures(section, leader)
    if safest is not leader:
        yield [safest, f" had the lowest {rate}."], _figures(section, safest)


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


def _compared(section: Section, comparison: Comparison) -> Draft:
    group, other, (figures, pairs) = comparison
    labels = {"failure_rate": f"{section.failure} rate", "mean_return": "mean return"}
    if "failure_rate" not in figures:
        labels = {"mean_return": "mean return", "cvar_return": "worst quarter"}
    signs = {word: _sign(figures[name]) for name, word in labels.items()}
    clear = [f"a {'higher' if s > 0 else 'lower'} {word}" for word, s in signs.items() if s]
    unclear = " or ".join(word for word, sign in signs.items() if not sign)
    verdict = " and ".join(clear + [f"no clear difference in {unclear}"] * bool(unclear))
    rival = (
        other if isinstance(other, Group) else f"the best reference policy ({plain(other.name)})"
    )
    changes = (f"{word} {written(key, figures[key], change=True)}" for key, word in labels.items())
    most = max(len(group.samples), len(other.samples) if isinstance(other, Group) else 0)
    over = f", for the {pairs} of {most} seeds that can be paired" * (pairs < most)
    evidence = f"On the same episodes{over}: {', '.join(changes)}."
    return ["Against ", rival, ", ", group, f" has {verdict}."], evidence


def _stressed(section: Section, group: Group) -> Draft:
    nominal, worst = group.stress
    name = "failure_rate" if "failure_rate" in worst else "mean_return"
    what = f"{section.failure} rate" if name == "failure_rate" else "mean return"
    before, after = written(name, nominal[name]), written(name, worst[name])
    leading = [plain(next(iter(test.summary["effects"]), "none")) for test in group.stressed]
    tested, count = len(group.stressed), len(group.runs)
    over = f", for the {tested} of {count} seeds tested" * (tested < count)
    return (
        ["Under stress, the ", what, " of ", group, f" goes from {before.value} to {after.value}."],
        f"In the worst conditions that a search found{over}, it is {after}. "
        f"The condition that matters most is {max(leading, key=leading.count)}.",
    )


def _sign(found: Estimate) -> int:
    """0 if the interval holds 0."""
    return (found.interval.low > 0) - (found.interval.high < 0)


def _critics(section: Section, groups: list[Group]) -> Iterator[Draft]:
    """The critic that errs most on the hopeful side, which is the side that does harm."""
    checks = [
        (group, name, group.calibration.checks[name][0])
        for group in groups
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
    if low <= predicted <= high:
        verdict = f"shows no clear error about {what}"
    else:
        verdict = f"is too {'hopeful' if predicted > high else 'gloomy'} about {what}"
    claim: list[str | Group] = ["The critic"]
    if len(checks) > 1:
        claim = ["The most hopeful critic, that of ", group, ","]
    elif len(section.groups) > 1:
        claim = ["The critic of ", group]
    return_of = f"It predicts a discounted return of {written(name, predicted)}"
    yield [*claim, f" {verdict}."], f"{return_of}, and {written(name, realised)} is realised."


def _cautions(section: Section, groups: list[Group]) -> Iterator[Draft]:
    if alone := sum(len(group.samples) == 1 for group in groups):
        which = "This rests" if alone == len(groups) else "Part of this rests"
        why = "Such intervals cover the luck of the episodes, and not that of training."
        yield [f"{which} on a single training seed."], why
    tests = [test.summary for group in section.groups for test in group.stressed]
    if any(
        (test["box"], test["searched"]) != (tests[0]["box"], tests[0]["searched"]) for test in tests
    ):
        why = "A wider box or a longer search can find worse, so their worst cases do not compare."
        yield ["The stress tests differ in their box or their length."], why
    if unfinished := sum(not run.finished for run in section.runs):
        which = f"{unfinished} of {len(section.runs)} runs" if section.runs[1:] else "The run"
        why = (
            "An unfinished run is played at its last checkpoint, and kept apart from finished ones."
        )
        yield [f"{which} did not reach the end of training."], why
