"""The policies that make logs, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path

from itl_gym.core import FiniteMDP, Policy
from itl_gym.envs.behaviours import performance_ratio
from itl_gym.inference.behaviour.expert import epsilon_expert
from itl_gym.io.saved import load
from itl_gym.workflows.specs.environments import ENVIRONMENTS, World
from itl_gym.workflows.specs.syntax import check_settings, parse, unknown, written


@dataclass(frozen=True, eq=False)
class Behaviour:
    """A logging policy. `epsilon` is set only where it is exactly the ε-optimal expert of Benac et al."""

    label: str
    policy: Policy
    epsilon: float | None = None


def make_behaviour(behaviour: str | Policy | None, world: World) -> Behaviour:
    """Return a behaviour given by name, as the path of a saved policy or as a `Policy`; or the world's default."""
    if isinstance(behaviour, Policy):
        return Behaviour("policy", _fitted(behaviour, world))
    text = _default(world) if behaviour is None else str(behaviour)
    if text not in _BEHAVIOURS and "=" not in text and Path(text).is_file():
        saved = load(text)
        if not isinstance(saved, Policy):
            raise ValueError(f"{text} holds a {type(saved).__name__}, not a policy")
        return Behaviour(text, _fitted(saved, world))
    name, settings = parse(text)
    if name not in _BEHAVIOURS:
        raise unknown("behaviour", name, _BEHAVIOURS, f"{', '.join(_BEHAVIOURS)} or the file of a saved policy")
    build = partial(_BEHAVIOURS[name], world)
    check_settings(name, build, settings)
    for setting, value in settings.items():
        if not isinstance(value, Real):
            raise ValueError(f"the {setting} of {name} must be a number, not {value!r}")
    exact = name == "expert" and not settings.get("temperature") and not settings.get("lapse")
    return Behaviour(written(name, settings), build(**settings), settings.get("epsilon", 0) if exact else None)


def _default(world: World) -> str:
    if getattr(world.env.unwrapped, "behaviour", None) is not None:
        return "own"
    if world.mdp is None:
        return "uniform"
    # ε is in units of Q, so the first paper's 4 suits its own world alone. A lapse has no units.
    return "expert(epsilon=4)" if world.id == ENVIRONMENTS["random"] else "expert(lapse=0.3)"


def _expert(world: World, epsilon: float = 0, temperature: float = 0, lapse: float = 0) -> Policy:
    return epsilon_expert(_true_model(world), epsilon, temperature=temperature, lapse=lapse)


def _boltzmann(world: World, temperature: float = 1) -> Policy:
    return _expert(world, temperature=temperature)


def _ratio(world: World, ratio: float = 0.5) -> Policy:
    return performance_ratio(_true_model(world), ratio)


def _true_model(world: World) -> FiniteMDP:
    if world.mdp is None:
        raise ValueError(f"the model of {world.label} is not known, so it has no expert; use uniform or a saved policy")
    return world.mdp


def _uniform(world: World) -> Policy:
    return world.task.policy(world.task.allowed)


def _own(world: World) -> Policy:
    policy = getattr(world.env.unwrapped, "behaviour", None)
    if policy is None:
        raise ValueError(f"{world.label} has no behaviour of its own")
    return _fitted(policy, world)


def _fitted(policy: Policy, world: World) -> Policy:
    try:
        return Policy(world.task.table(policy), world.task.offsets)
    except ValueError as error:
        raise ValueError(f"the behaviour does not fit {world.label}: {error}") from error


_BEHAVIOURS: dict[str, Callable[..., Policy]] = {
    "expert": _expert,
    "boltzmann": _boltzmann,
    "ratio": _ratio,
    "uniform": _uniform,
    "own": _own,
}
