"""Every built-in NAME is the Gymnasium id `tailwise/NAME-v0`."""

from types import ModuleType
from typing import Any, ClassVar

from tailwise.api.catalogue import ENVIRONMENTS


class SingleEnvFactory:
    """`gymnasium.make` reads the render modes from its entry point, before it calls it."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}

    def __new__(cls, name: str, render_mode: str | None = None, **settings: Any) -> Any:
        from tailwise.envs.bridge import GymnasiumEnv

        return GymnasiumEnv(_native(name, settings), render_mode)


def make_vector(
    name: str,
    num_envs: int = 1,
    autoreset_mode: Any = "NextStep",
    render_mode: str | None = None,
    **settings: Any,
) -> Any:
    from tailwise.envs.bridge import GymnasiumVectorEnv

    return GymnasiumVectorEnv(_native(name, settings), num_envs, autoreset_mode, render_mode)


def register(gymnasium: ModuleType) -> None:
    for name in ENVIRONMENTS:
        gymnasium.register(
            f"tailwise/{name}-v0",
            entry_point=f"{__name__}:SingleEnvFactory",
            vector_entry_point=f"{__name__}:make_vector",
            kwargs={"name": name},
        )


def _native(name: str, settings: dict[str, Any]) -> Any:
    from tailwise.api.environments import native_environment

    return native_environment(name, settings)
