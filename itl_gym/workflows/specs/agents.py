"""Agents by name."""

import copy
from functools import partial
from typing import Any

from itl_gym import agents
from itl_gym.core import Policy
from itl_gym.workflows.specs.syntax import Spec, check_settings, parameters, parse, unknown
from itl_gym.workflows.specs.user_code import is_user_code, user_spec

AGENTS = {
    "mle": "MLE",
    "dirichlet": "DirichletPosterior",
    "constrained": "ConstrainedPosterior",
    "l1-logistic": "L1Logistic",
    "cloning": "BehaviourCloning",
    "spibb": "SPIBB",
    "soft-spibb": "SoftSPIBB",
    "ramdp": "RaMDP",
    "r-min": "RMin",
    "duipi": "DUIPI",
    "pessimistic-vi": "PessimisticVI",
}
LOGGING_POLICY = ("expert", "behaviour")
"""The settings through which an agent can be told the policy that made the log."""


def agent_spec(agent: Any) -> Spec:
    """Return the checked spec of an agent given as text, as a class or as an unfitted object."""
    if isinstance(agent, Spec):
        return agent
    if not isinstance(agent, str):
        if not callable(agent) and not hasattr(agent, "fit"):
            raise ValueError(f"an agent needs a method fit(dataset, task), and {type(agent).__name__} has none")
        return Spec.given(agent)
    name, settings = parse(agent)
    if name in AGENTS:
        spec = Spec.named(name, name, partial(_built_in, AGENTS[name]), settings)
    elif is_user_code(name):
        spec = user_spec(name, settings)
    else:
        raise unknown("agent", name, AGENTS, f"{', '.join(AGENTS)} or file.py:Class")
    check_settings(name, spec.load(), settings)
    return spec


def is_built_in(spec: Spec) -> bool:
    return getattr(spec.load(), "__module__", "").startswith("itl_gym.")


def is_given_expert(spec: Spec) -> bool:
    """Whether an agent is told the logging policy: by a setting of True, or as an object that already holds one."""
    return any(
        spec.settings.get(name) is True or isinstance(getattr(spec.load(), name, None), Policy)
        for name in LOGGING_POLICY
    )


def make_agent(
    agent: Any, *, seed: int | None = None, expert: Policy | None = None, epsilon: float | None = None
) -> Any:
    """Return a new, unfitted agent.

    It gets `seed` if it takes one and has none. The logging policy, `expert`, replaces a setting `expert=True` or
    `behaviour=True`. With the former the agent gets `epsilon` too, if it takes one and has none.
    """
    spec = agent_spec(agent)
    target, settings = spec.load(), dict(spec.settings)
    if not isinstance(target, type) and hasattr(target, "fit"):
        made = copy.deepcopy(target)
        if getattr(made, "seed", 0) is None:
            made.seed = seed
        return made
    offered = {"seed": seed, "epsilon": epsilon if settings.get("expert") is True else None}
    for name in LOGGING_POLICY:
        if settings.get(name) is True:
            if expert is None:
                raise ValueError(f"{spec.label} asks for the policy that made the log, which is not known here")
            settings[name] = expert
    taken = {name: value for name, value in offered.items() if value is not None and name in parameters(target)}
    return target(**taken | settings)


def _built_in(name: str) -> type:
    return getattr(agents, name)
