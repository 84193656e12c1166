"""What a user's own policy is worth: judged from a log, or run in an environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from itl_gym.core import Policy, Task
from itl_gym.evaluation.practice import Practice
from itl_gym.evaluation.rollouts import Rollout
from itl_gym.evaluation.verdict import Verdict, judge
from itl_gym.io.logs import Account
from itl_gym.io.policies import PartialPolicy, read_partial_policy
from itl_gym.io.sources import LogSource, as_log
from itl_gym.io.tables import Source
from itl_gym.io.wording import counted, listing
from itl_gym.workflows.benchmark.arena import ROLLOUTS, exact_return, sampled_return
from itl_gym.workflows.evidence import default_agent, obstacle
from itl_gym.workflows.specs import World, make_world


@dataclass(frozen=True, eq=False)
class Judgement:
    """The verdict on a policy from a log.

    Attributes:
        policy: As it was judged, numbered as in `task`, with current practice in the states that it left out.
        notes: Which states it left out, and which it named that the log lacks.
    """

    verdict: Verdict
    policy: Policy
    task: Task
    account: Account
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([str(self.verdict), *self.account.cautions, *self.notes])


@dataclass(frozen=True, eq=False)
class Score:
    """A policy's return in an environment: by rollout and, where the model is known, exactly."""

    world: World
    rollout: Rollout
    exact: float | None
    notes: tuple[str, ...]


def judge_policy(policy: Source | Policy | Mapping, log: LogSource, *, seed: int = 0, **options: Any) -> Judgement:
    """Return the verdict that `fit_log` would give if it had recommended this policy.

    Args:
        policy: A table of `state`, `action` and perhaps `probability`, a mapping from states to actions, a saved
            policy, or a `Policy` numbered as the log's task is. States left out follow current practice.
        log, options: As for `fit_log`.
    """
    read = as_log(log, **options)
    if reason := obstacle(read):
        raise ValueError(reason)
    names = {key: options[key] for key in ("state", "action") if options.get(key)}
    partial = read_partial_policy(policy, read.task, **names)
    posterior = default_agent(read, seed).posterior_
    whole = partial.completed(Practice(posterior.visits, posterior.task).policy)
    notes = _notes(partial, "the log", "follows current practice")
    return Judgement(judge(whole, posterior, seed=seed), whole, read.task, read.account, notes)


def score_policy(policy: Source | Policy, env: Any, *, episodes: int | None = None, seed: int = 0) -> Score:
    """Return a policy's return up to an environment's time limit. In states that it leaves out, it acts at random."""
    world = make_world(env)
    partial = read_partial_policy(policy, world.task, owner=world.label)
    whole = partial.completed(world.task.policy(world.task.allowed))
    exact = exact_return(world, world.mdp, whole).value if world.mdp else None
    returns = sampled_return(world, whole, episodes or ROLLOUTS, seed)
    return Score(world, returns, exact, _notes(partial, world.label, "acts at random"))


def _notes(partial: PartialPolicy, owner: str, fallback: str) -> tuple[str, ...]:
    notes = []
    if states := partial.left_out:
        notes.append(f"The policy {fallback} in the {counted(len(states), 'state')} left out: {listing(states)}.")
    if states := partial.unknown:
        notes.append(f"The policy names {counted(len(states), 'state')} that {owner} lacks: {listing(states)}.")
    return tuple(notes)
