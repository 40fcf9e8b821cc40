"""A call of `train`, `evaluate` or `stress` as data: a settings file, changes and options."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from tailwise.errors import InputError, suggestion
from tailwise.settings import SettingError, Settings, nest, read_toml

if TYPE_CHECKING:
    from tailwise.api.stressing import Stress
    from tailwise.api.training import Run
    from tailwise.runs.evaluation import Evaluation


class _Request(Settings):
    """`env` and `agent` each hold a `name` and settings; given as a string, just the name."""

    env: dict[str, Any] = Field(default_factory=dict)
    seed: int = 0
    episodes: int | None = None
    failure: str | None = None
    encoder: str | None = None

    @classmethod
    def read(cls, file: Path | None, changes: list[str] | None, /, **options: Any) -> Self:
        """Options win over changes, and changes over the file."""
        given = {key: value for key, value in options.items() if value is not None}
        entries = [
            *(read_toml(file).items() if file else ()),
            *map(_read_change, changes or ()),
            *given.items(),
        ]
        merged: dict[str, Any] = {}
        for key, value in entries:
            if key in ("env", "agent") and isinstance(value, str):
                place = f"{key}.name"
            else:
                place = f"agent.{key}" if key in ("risk", "epistemic_risk") else key
            if place.partition(".")[0] not in cls.model_fields:
                raise cls._unknown(key)
            if key == "robust" and value is True and isinstance(merged.get(key), dict):
                continue  # the adversary's settings already say so
            merged = nest(merged, {place: value})
        return cls(**merged)

    @classmethod
    def _unknown(cls, key: str) -> InputError:
        if key.partition(".")[0] in ("road", "scenario"):
            return SettingError(
                key,
                "it belongs in a scenario file, which goes where an environment's name does: "
                "tailwise train my.toml, or --env my.toml.",
            )
        prefixes = " or ".join(
            f"{part}.{key}" for part in ("env", "agent") if part in cls.model_fields
        )
        return SettingError(
            key,
            f"there is no such setting here. {suggestion(key, cls.model_fields)} "
            f"Others belong to a section, as in {prefixes}.",
        )


class TrainRequest(_Request):
    agent: dict[str, Any] = Field(default_factory=dict)
    steps: int | None = None
    out: Path | None = None
    tuned: bool = True
    robust: bool | dict[str, Any] = False

    def train(self, on_progress: Any = None) -> "Run":
        (env, env_settings), (agent, agent_settings) = _named(self.env), _named(self.agent)
        if env is None:
            raise InputError("name an environment, as in: tailwise train highway-fast")
        if self.encoder:
            agent_settings = nest(agent_settings, {"network.encoder": self.encoder})
        from tailwise.api.training import train

        return train(
            env,
            agent,
            steps=self.steps,
            seed=self.seed,
            out=self.out,
            env_settings=env_settings,
            agent_settings=agent_settings,
            failure=self.failure,
            tuned=self.tuned,
            robust=self.robust,
            episodes=self.episodes,
            on_progress=on_progress,
        )


class EvaluateRequest(_Request):
    fallback: bool = False

    def evaluate(self, run: str, on_progress: Any = None) -> "Evaluation":
        from tailwise.api.evaluating import evaluate

        return evaluate(run, **self.keywords(), on_progress=on_progress)

    def keywords(self) -> dict[str, Any]:
        """The arguments of `evaluate`, and of the calls that extend it."""
        env, settings = _named(self.env)
        return dict(self) | {"env": env, "env_settings": settings}


class StressRequest(EvaluateRequest):
    box: dict[str, Any] | None = None
    search_episodes: int | None = None

    def stress(self, run: str, plot: Path | None, on_progress: Any = None) -> "Stress":
        from tailwise.api.stressing import stress

        return stress(run, **self.keywords(), plot=plot, on_progress=on_progress)


def range_change(given: str) -> str:
    """
    >>> range_change("mix.timid=0:.5")
    'box.mix.timid=[0.0, 0.5]'
    """
    key, _, ends = given.partition("=")
    try:
        low, high = map(float, re.split("[:,]", ends.strip("[] ")))
    except ValueError:
        raise InputError(
            f"cannot read --box {given!r}. Write KEY=LOW:HIGH, as in density=1:1.5."
        ) from None
    return f"box.{key.strip()}=[{low}, {high}]"


def _named(section: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    settings = dict(section)
    name = settings.pop("name", None)
    return None if name is None else str(name), settings


def _read_change(change: str) -> tuple[str, Any]:
    """The value is read as TOML if it can be, and is otherwise text.

    >>> _read_change("agent.network.car_layers=[32, 32]"), _read_change("risk = cvar:0.1")
    (('agent.network.car_layers', [32, 32]), ('risk', 'cvar:0.1'))
    """
    match = re.fullmatch(r"\s*([\w.-]+)\s*=\s*(.*\S)\s*", change)
    if not match:
        raise InputError(f"cannot read --set {change!r}. Write KEY=VALUE, as in env.density=1.5.")
    key, text = match[1].replace("-", "_"), match[2]
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text
