"""A bandit for a running service: `select` an arm, and `update` it when its reward is known."""

import itertools
import numbers
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.agents.bandits.agent import ArmReport, BanditRule
from tailwise.agents.bandits.evidence import Atoms, Evidence
from tailwise.agents.bandits.rules import RULES, rule_name, rule_of
from tailwise.envs.bandit import MOST_ARMS
from tailwise.errors import InputError, check_whole, suggestion
from tailwise.files import read_saved, write_json
from tailwise.planning.limits import LARGEST_REWARD, generator

FORMAT = 1
LISTED_ARMS = 20
Arm = str | int


class LiveBandit:
    """`arms` are names or whole numbers, or how many to number from 0.

    Rewards may come late, in any order, or never. Threads can share one object.

    >>> bandit = LiveBandit(["red", "blue"], "ucb")
    >>> bandit.update("red", 2.5)
    >>> bandit.select(), bandit.best()
    ('blue', 'red')
    """

    def __init__(
        self,
        arms: int | Iterable[Arm],
        rule: BanditRule | str = "thompson",
        *,
        seed: int | None = None,
    ) -> None:
        self.arms, self.rule = _checked_arms(arms), rule_of(rule)
        self._places = {arm: place for place, arm in enumerate(self.arms)}
        self._evidence = self.rule.no_evidence(np, len(self.arms))
        self._random = generator(seed)
        self._updating = threading.Lock()

    def select(self, among: Iterable[Arm] | None = None) -> Arm:
        """The arm to pull next, out of them all or of `among`."""
        return self.arms[self.rule.choose(self._evidence, self._random, self._allowed(among))]

    def update(self, arm: Arm, reward: float) -> None:
        """Learn from one pull. If it is refused, nothing changes."""
        place = self._place(arm)
        reward = reward.item() if isinstance(reward, np.generic) else reward
        if not (isinstance(reward, (float, numbers.Real)) and abs(reward) <= LARGEST_REWARD):
            raise InputError(
                f"the reward of arm {arm!r} must be a finite number within ±{LARGEST_REWARD:g}, "
                f"got {reward!r:.80}."
            )
        self.rule.check_reward(reward)
        with self._updating:
            self._evidence = self._evidence.updated(place, float(reward))

    def best(self, among: Iterable[Arm] | None = None) -> Arm:
        """The arm that has done best so far, with no exploration."""
        return self.arms[self.rule.best(self._evidence, self._allowed(among))]

    def explain(self) -> dict[Arm, ArmReport]:
        columns = (column.tolist() for column in self.rule.report(self._evidence))
        return dict(zip(self.arms, map(ArmReport, *columns), strict=True))

    def state(self) -> dict[str, Any]:
        """All that `restore` needs, the random generator included, ready for JSON."""
        name = rule_name(self.rule)
        if RULES.get(name) is not type(self.rule):
            raise InputError(f"{name} is not a built-in rule, so it could not be restored.")
        random = self._random.bit_generator.state
        return {
            "format": FORMAT,
            "arms": list(self.arms),
            "rule": name,
            "settings": self.rule.model_dump(mode="json"),
            "evidence": {key: part.tolist() for key, part in _flat(self._evidence).items()},
            # As text, since many readers of JSON round whole numbers of 128 bits.
            "random": {key: hex(number) for key, number in random["state"].items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "LiveBandit":
        """A bandit that goes on exactly as the one that gave `state`."""
        try:
            if state["format"] <= FORMAT:
                return cls._restored(state)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            cause = f"it has no key {error}." if isinstance(error, KeyError) else error
            raise InputError(f"the state is damaged, or is not a saved bandit: {cause}") from None
        raise InputError("the state was saved by a later version of Tailwise. Upgrade Tailwise.")

    def save(self, path: str | Path) -> None:
        """Write `state` as JSON, whole or not at all."""
        with self._updating:
            write_json(Path(path), self.state())

    @classmethod
    def load(cls, path: str | Path) -> "LiveBandit":
        return read_saved(path, FORMAT, "a saved bandit", cls._restored)

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> "LiveBandit":
        bandit = cls(state["arms"], rule_of(state["rule"]).replace(dict(state["settings"])))
        bandit._evidence = _checked_evidence(state["evidence"], bandit._evidence)
        bits = bandit._random.bit_generator
        words = {key: int(text, 16) for key, text in dict(state["random"]).items()}
        bits.state = {**bits.state, "state": words}
        return bandit

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.state(),)

    def _place(self, arm: Arm) -> int:
        try:
            return self._places[arm]
        except (KeyError, TypeError):
            names = [name for name in self.arms if isinstance(name, str)]
            hint = suggestion(str(arm), names, map(repr, self.arms[:LISTED_ARMS]))
            raise InputError(f"there is no arm {arm!r:.80}. {hint}") from None

    def _allowed(self, among: Iterable[Arm] | None) -> np.ndarray | None:
        if among is None:
            return None
        allowed = np.zeros(len(self.arms), bool)
        if isinstance(among, Iterable) and not isinstance(among, str):
            allowed[list(map(self._place, among))] = True
        if not allowed.any():
            raise InputError(f"among must be a list of at least one arm, got {among!r:.80}.")
        return allowed


def _checked_arms(arms: int | Iterable[Arm]) -> tuple[Arm, ...]:
    if isinstance(arms, str) or not isinstance(arms, Iterable):
        check_whole("arms, unless it is a list of names,", arms, 1, MOST_ARMS)
        return tuple(range(int(arms)))
    listed = itertools.islice(arms, MOST_ARMS + 1)
    names = tuple(arm.item() if isinstance(arm, np.generic) else arm for arm in listed)
    if not 1 <= len(names) <= MOST_ARMS:
        raise InputError(f"a bandit must have from 1 to {MOST_ARMS:,} arms.")
    seen = set()
    for arm in names:
        if not isinstance(arm, Arm):
            raise InputError(f"an arm must be named by text or a whole number, got {arm!r:.80}.")
        if arm in seen:
            raise InputError(f"the arm {arm!r} is listed twice. Give each its own name.")
        seen.add(arm)
    return names


def _flat(evidence: Evidence) -> dict[str, np.ndarray]:
    parts = evidence._asdict()
    atoms = parts.pop("atoms")
    return parts | (atoms._asdict() if atoms else {})


def _checked_evidence(stored: dict[str, Any], empty: Evidence) -> Evidence:
    parts = {}
    for key, like in _flat(empty).items():
        parts[key] = part = np.array(stored[key], like.dtype)
        exact = part.shape == like.shape and np.array_equal(part, stored[key])
        negative = key in ("pulls", "scatter", "weights") and (part < 0).any()
        if not exact or negative or not np.isfinite(part).all():
            raise ValueError(f"its {key!r} cannot belong to these arms")
    atoms = empty.atoms and Atoms(parts.pop("values"), parts.pop("weights"))
    evidence = Evidence(**parts, atoms=atoms)
    means, slack = evidence.mean[evidence.pulls > 0], 1e-9 * evidence.span
    if (means < evidence.low - slack).any() or (means > evidence.high + slack).any():
        raise ValueError("a mean lies outside the rewards seen")
    if atoms and not np.array_equal(atoms.weights.sum(axis=0), evidence.pulls):
        raise ValueError("its 'weights' do not add up to its 'pulls'")
    return evidence
