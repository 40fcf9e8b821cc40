"""A call of `train` or `evaluate` as data: a settings file, `KEY=VALUE` changes and options."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from tailwise.errors import InputError, suggestion
from tailwise.settings import SettingError, Settings, nest, read_toml

if TYPE_CHECKING:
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
            merged = nest(merged, {place: value})
        return cls(**merged)

    @classmethod
    def _unknown(cls, key: str) -> InputError:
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
            episodes=self.episodes,
            on_progress=on_progress,
        )


class EvaluateRequest(_Request):
    def evaluate(self, run: str, on_progress: Any = None) -> "Evaluation":
        from tailwise.api.evaluating import evaluate

        env, settings = _named(self.env)
        return evaluate(
            run,
            env,
            episodes=self.episodes,
            seed=self.seed,
            env_settings=settings,
            failure=self.failure,
            encoder=self.encoder,
            on_progress=on_progress,
        )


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
