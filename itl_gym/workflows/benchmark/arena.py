"""One environment with one behaviour: where logs come from, and how a policy is scored there."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Seed
from itl_gym.evaluation.episodes import compiled_form
from itl_gym.evaluation.rollouts import Rollout, rollout
from itl_gym.planning import Values, evaluate, solve
from itl_gym.workflows.specs import Behaviour, Spec, World, make_world
from itl_gym.workflows.specs.user_code import package_digest

ROLLOUTS = 1000
CHECKING_ROLLOUTS = 100
"""Enough where rollouts step through Python, and only confirm a value that is known exactly."""

shared_world = lru_cache(maxsize=4)(make_world)
"""Each process builds an environment once for all of its cells."""


@dataclass(frozen=True)
class Arena:
    """What the cells of one environment and behaviour share.

    Attributes:
        identity: Differs whenever anything else here may differ.
        references: The returns of the behaviour, of acting uniformly and of the optimal policy.
    """

    identity: str
    env: Spec = field(compare=False)
    behaviour: Behaviour = field(compare=False)
    rollouts: int = field(compare=False)
    references: dict[str, float] = field(compare=False)

    @property
    def world(self) -> World:
        return shared_world(self.env)


def make_arena(env: Spec, behaviour: Behaviour, rollouts: int | None, seed: int) -> Arena:
    """Return an arena with its reference returns: exact where the model is known, and by rollout otherwise."""
    world = shared_world(env)
    if rollouts is None:
        rollouts = CHECKING_ROLLOUTS if world.mdp and not compiled_form(world.env, behaviour.policy) else ROLLOUTS

    def value(policy: Policy) -> float:
        return expected(world, world.mdp, policy).value if world.mdp else sampled(world, policy, rollouts, seed).mean

    references = {
        "behaviour_value": value(behaviour.policy),
        "uniform_value": value(world.task.policy(world.task.allowed)),
        "optimal_value": value(solve(world.mdp).policy) if world.mdp else np.nan,
    }
    module = type(world.env.unwrapped).__module__
    package = package_digest(module) if world.id and not module.startswith("itl_gym.") else None
    # The references notice a change that no source file shows, such as in a table that an environment reads.
    facts = env.identity, package, references, behaviour.epsilon, rollouts
    digest = hashlib.sha256(repr(facts).encode() + behaviour.policy.probabilities.tobytes())
    return Arena(digest.hexdigest(), env, behaviour, rollouts, references)


def expected(world: World, model: FiniteMDP, policy: Policy) -> Values:
    """Return the benchmark's one measure under `model`: the return over the world's horizon, at its discount."""
    return evaluate(model, policy, horizon=world.horizon, discount=world.discount)


def sampled(world: World, policy: Policy, episodes: int, seed: Seed) -> Rollout:
    """Return the same measure, estimated by running the environment itself."""
    return rollout(world.env, policy, episodes=episodes, seed=seed, discount=world.discount, max_steps=world.horizon)
