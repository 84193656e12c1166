"""One environment with one behaviour: where logs come from, and how a policy is scored there."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import lru_cache

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Seed
from itl_gym.evaluation.episodes import compiled_form
from itl_gym.evaluation.rollouts import Rollout, rollout
from itl_gym.planning import Values, evaluate, solve
from itl_gym.planning.bellman import adopt, backup, kernel_model, new_plan
from itl_gym.workflows.specs import Behaviour, Spec, World, make_world
from itl_gym.workflows.specs.user_code import package_digest

ROLLOUTS = 1000
CHECKING_ROLLOUTS = 100
"""Enough where rollouts step through Python, and only confirm a value that is known exactly."""


@dataclass(frozen=True)
class Arena:
    """What the cells of one environment and behaviour share.

    Attributes:
        identity: Differs whenever anything else here may differ.
        references: What the behaviour, acting uniformly and the optimum achieve, by their columns in the results.
    """

    identity: str
    env: Spec = field(compare=False)
    behaviour: Behaviour = field(compare=False)
    rollouts: int = field(compare=False)
    references: dict[str, float] = field(compare=False)

    @property
    def world(self) -> World:
        return _rebuilt(self)


def make_arena(env: Spec, world: World, behaviour: Behaviour, rollouts: int | None, seed: int) -> Arena:
    """Return an arena with its references: exact where the model is known, and by rollout otherwise."""
    if rollouts is None:
        rollouts = CHECKING_ROLLOUTS if world.mdp and not compiled_form(world.env, behaviour.policy) else ROLLOUTS

    references = _references(world, behaviour.policy, rollouts, seed)
    module = type(world.env.unwrapped).__module__
    package = package_digest(module) if world.id and not module.startswith("itl_gym.") else None
    # The references notice a change that no source file shows, such as in a table that an environment reads.
    facts = env.identity, package, references, behaviour.epsilon, rollouts
    digest = hashlib.sha256(repr(facts).encode() + behaviour.policy.probabilities.tobytes())
    return Arena(digest.hexdigest(), env, behaviour, rollouts, references)


def sampled_return(world: World, policy: Policy, episodes: int, seed: Seed) -> Rollout:
    """Return what a policy earns up to the time limit, by running the environment itself."""
    return rollout(world.env, policy, episodes=episodes, seed=seed, discount=world.discount, max_steps=world.horizon)


def exact_return(world: World, model: FiniteMDP, policy: Policy) -> Values:
    """Return the expectation of `sampled_return` under `model`."""
    return evaluate(model, policy, horizon=world.horizon, discount=world.discount)


def worth(world: World, model: FiniteMDP, policy: Policy) -> Values:
    """Return the value by which policies are ranked, under `model`.

    Agents are not told the time limit, and one that solves its task worse can do better within it. So the limit
    applies only where a sum would otherwise be unbounded, or where rollouts are the only truth to compare with.
    """
    return evaluate(model, policy) if world.mdp and world.discount < 1 else exact_return(world, model, policy)


@lru_cache(maxsize=2)
def _rebuilt(arena: Arena) -> World:
    """Return the environment that a process builds once for all of an arena's cells."""
    world = make_world(arena.env)
    if world.mdp:
        value = worth(world, world.mdp, arena.behaviour.policy).value
        if not math.isclose(value, arena.references["behaviour_value"], abs_tol=1e-9):
            raise ValueError(f"{arena.env.label} builds a different model each time; give its randomness a fixed seed")
    return world


def _references(world: World, behaviour: Policy, rollouts: int, seed: int) -> dict[str, float]:
    policies = {"behaviour_value": behaviour, "uniform_value": world.task.policy(world.task.allowed)}
    if (mdp := world.mdp) is None:
        means = {name: sampled_return(world, policy, rollouts, seed).mean for name, policy in policies.items()}
        return means | {"behaviour_return": means["behaviour_value"]}
    policies["optimal_value"] = solve(mdp).policy
    return {name: worth(world, mdp, policy).value for name, policy in policies.items()} | {
        "behaviour_return": exact_return(world, mdp, behaviour).value,
        "optimal_return": _best_return(world, mdp),
    }


def _best_return(world: World, mdp: FiniteMDP) -> float:
    """Return the most that any policy can expect up to the time limit, by backward induction."""
    model = kernel_model(mdp.transitions, mdp.expected_rewards, mdp.task.allowed, world.discount)
    plan = new_plan(model)
    for _ in range(world.horizon):
        backup(model, plan, 0)
        adopt(plan)
    return float(mdp.task.initial @ plan.values[: mdp.task.n_states])
