"""The entry points of the registered environments.

Each domain is a module here with a function `build`, which returns its model. It may also have `behaviour`, which
gets all of the environment's settings and returns the policy that is followed in practice.
"""

import inspect
from importlib import import_module
from typing import Any

from itl_gym.envs.tabular import TabularEnv
from itl_gym.envs.vector import TabularVectorEnv


def make_env(domain: str, render_mode: str | None = None, **settings: Any) -> TabularEnv:
    return TabularEnv(render_mode=render_mode, **_build(domain, settings))


def make_vector_env(
    domain: str,
    num_envs: int,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> TabularVectorEnv:
    parts = _build(domain, settings)
    return TabularVectorEnv(num_envs=num_envs, max_episode_steps=max_episode_steps, render_mode=render_mode, **parts)


make_env.metadata = TabularEnv.metadata  # type: ignore[attr-defined]  # where gym.make looks for render modes


def settings_of(domain: str, *functions: str) -> list[str]:
    """Return the names of the settings that some of a domain's functions take."""
    module = import_module(f"itl_gym.envs.{domain}")
    signatures = [inspect.signature(getattr(module, name)) for name in functions if hasattr(module, name)]
    return [name for each in signatures for name, taken in each.parameters.items() if taken.kind != taken.VAR_KEYWORD]


def _build(domain: str, settings: dict[str, Any]) -> dict[str, Any]:
    module = import_module(f"itl_gym.envs.{domain}")
    for_behaviour = set(settings_of(domain, "behaviour")) - set(settings_of(domain, "build"))
    return {
        "mdp": module.build(**{name: value for name, value in settings.items() if name not in for_behaviour}),
        "behaviour": module.behaviour(**settings) if hasattr(module, "behaviour") else None,
    }
