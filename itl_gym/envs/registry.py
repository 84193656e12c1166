"""The entry points of the registered environments. Each domain is a module here with a `build` function."""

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


def _build(domain: str, settings: dict[str, Any]) -> dict[str, Any]:
    module = import_module(f"itl_gym.envs.{domain}")
    return {
        "mdp": module.build(**settings),
        "behaviour": module.behaviour() if hasattr(module, "behaviour") else None,
    }
