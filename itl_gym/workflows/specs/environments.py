"""Environments by name, with as much of their model as can be trusted."""

import contextlib
import copy
import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from itl_gym.core import FiniteMDP, Task
from itl_gym.core.foreign import DEFAULT_DISCOUNT, UnknownModelError, discrete_spaces
from itl_gym.envs import TabularEnv
from itl_gym.envs.registry import settings_of
from itl_gym.evaluation.episodes import TRANSPARENT, time_limit, wrapper_layers
from itl_gym.io.saved import is_saved, load
from itl_gym.workflows.specs.syntax import Spec, check_settings, parse, unknown
from itl_gym.workflows.specs.user_code import described, is_user_code, user_spec

ENVIRONMENTS = {
    "random": "itl_gym/RandomMDP-v0",
    "disease": "itl_gym/DiseaseProgression-v0",
    "robot": "itl_gym/RobotNavigation-v0",
    "garnet": "itl_gym/Garnet-v0",
    "wet-chicken": "itl_gym/WetChicken-v0",
    "maze": "itl_gym/Maze-v0",
    "sepsis-simulator": "itl_gym/SepsisSimulator-v0",
    "sepsis": "itl_gym/ICUSepsis-v0",
}
DEFAULT_HORIZON = 1000
"""Where an environment has no time limit, episodes are cut off here."""

_COMMON_SETTINGS = {"discount", "max_episode_steps"}


@dataclass(frozen=True, eq=False)
class World:
    """An environment, what an agent may know of it, and its true model if that is known."""

    label: str
    env: gym.Env
    task: Task
    mdp: FiniteMDP | None
    horizon: int

    @property
    def discount(self) -> float:
        """The discount of a return. Under the average criterion a return is a plain sum."""
        return 1.0 if self.task.criterion == "average" else self.task.discount

    @property
    def id(self) -> str | None:
        return self.env.spec.id if self.env.spec else None


def env_spec(env: Any) -> Spec:
    """Return the spec of an environment given as text, an `Env`, a `FiniteMDP`, or a function that makes one."""
    if not isinstance(env, str):
        return env if isinstance(env, Spec) else Spec.given(env)
    name, settings = parse(env)
    if is_user_code(name):
        spec = user_spec(name, settings)
        check_settings(name, spec.load(), settings.keys() - _COMMON_SETTINGS)
        return spec
    if is_saved(name):
        model, content = load(name), hashlib.sha256(Path(name).read_bytes()).hexdigest()
        check_settings(str(name), lambda: None, settings.keys() - _COMMON_SETTINGS)
        return Spec.named(str(name), content, lambda: model, settings)
    id_ = ENVIRONMENTS.get(name, name)
    if id_ not in gym.registry and ":" not in id_:
        choices = f"{', '.join(ENVIRONMENTS)}, a Gymnasium id, a saved model or file.py:Name"
        raise unknown("environment", name, [*ENVIRONMENTS, *gym.registry], choices)
    if id_ in ENVIRONMENTS.values():
        known = settings_of(gym.spec(id_).kwargs["domain"], "build", "behaviour")
        if mistyped := settings.keys() - _COMMON_SETTINGS - set(known):
            raise unknown(f"{name} setting", min(mistyped), known)
    # A registration travels to workers that never ran the code that made it.
    return Spec.named(name, id_, partial(partial, gym.make, gym.registry.get(id_, id_)), settings)


def make_world(env: Any) -> World:
    """Return a new environment with its task. Any takes the settings `discount` and `max_episode_steps`."""
    spec = env_spec(env)
    try:
        return _world(spec)
    except Exception as error:
        cause = error if isinstance(error, ValueError | gym.error.Error) else described(error)
        raise ValueError(f"cannot use the environment {spec.label}: {cause}") from error


def _world(spec: Spec) -> World:
    target, settings = spec.load(), dict(spec.settings)
    discount, horizon = settings.pop("discount", None), settings.pop("max_episode_steps", None)
    if horizon is not None and not (isinstance(horizon, int) and horizon > 0):
        raise ValueError(f"max_episode_steps must be a whole number, at least 1, not {horizon!r}")
    if isinstance(target, partial) and target.func is gym.make:
        settings["max_episode_steps"] = horizon
    made = target(**settings) if callable(target) else copy.deepcopy(target)
    env = TabularEnv(made) if isinstance(made, FiniteMDP) else made
    if not isinstance(env, gym.Env):
        raise ValueError(f"it is a {type(env).__name__}, not a gymnasium.Env or a FiniteMDP")
    limit = time_limit(env)
    if horizon and limit and horizon > limit:
        raise ValueError(f"it cuts episodes off at {limit} steps, so max_episode_steps cannot be {horizon}")

    shape, offsets = discrete_spaces(env)
    mdp = None
    if _follows_its_model(env):
        with contextlib.suppress(UnknownModelError):
            mdp = FiniteMDP.from_env(env, discount=discount)
    task = (
        mdp.task if mdp else Task(*shape, discount=DEFAULT_DISCOUNT if discount is None else discount, offsets=offsets)
    )
    return World(spec.label, env, task, mdp, horizon or limit or DEFAULT_HORIZON)


def _follows_its_model(env: gym.Env) -> bool:
    """Whether nothing stands between the published model, if there is one, and what an agent would meet."""
    *wrappers, inner = wrapper_layers(env)
    if any(type(wrapper) not in TRANSPARENT for wrapper in wrappers):
        return False
    if hasattr(inner, "P") and not hasattr(inner, "initial_state_distrib"):
        return False
    # A subclass that steps in its own way inherits a model that no longer describes it.
    return all(sum(method in vars(kind) for kind in type(inner).__mro__) <= 2 for method in ("step", "reset"))
