"""Agents, environments and behaviours named in text, as in `spibb(threshold=20)` or `mine.py:Agent`."""

from itl_gym.workflows.specs.agents import AGENTS, agent_spec, is_built_in, is_given_expert, make_agent
from itl_gym.workflows.specs.behaviours import Behaviour, make_behaviour
from itl_gym.workflows.specs.environments import ENVIRONMENTS, World, env_spec, make_world
from itl_gym.workflows.specs.syntax import Spec

__all__ = [
    "AGENTS",
    "ENVIRONMENTS",
    "Behaviour",
    "Spec",
    "World",
    "agent_spec",
    "env_spec",
    "is_built_in",
    "is_given_expert",
    "make_agent",
    "make_behaviour",
    "make_world",
]
