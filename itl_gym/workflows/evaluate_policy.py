"""What a user's own policy is worth: judged from a log, or run in an environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_gym.core import Policy, Task
from itl_gym.evaluation.rollouts import Rollout
from itl_gym.io.logs import Account
from itl_gym.io.policies import ROUNDING, PartialPolicy, read_partial_policy
from itl_gym.io.sources import LogSource, as_log
from itl_gym.io.tables import Source
from itl_gym.io.wording import counted, listing
from itl_gym.offline.evidence import Evidence
from itl_gym.offline.interval import LEVEL
from itl_gym.offline.practice import departs
from itl_gym.offline.recommendation import THRESHOLD
from itl_gym.offline.verdict import Verdict
from itl_gym.workflows.benchmark.arena import ROLLOUTS, exact_return, sampled_return
from itl_gym.workflows.evidence import DEFAULT_AGENT, obstacle, panel_of, proposer_of
from itl_gym.workflows.origin import Origin, fingerprint
from itl_gym.workflows.specs import World, agent_spec, make_world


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


def judge_policy(
    policy: Source | Policy | Mapping,
    log: LogSource,
    *,
    agent: Any = None,
    level: float = LEVEL,
    threshold: float | None = None,
    ignore: str | Sequence[str] = (),
    seed: int | None = None,
    **options: Any,
) -> Judgement:
    """Return the verdict on a policy, taken as fixed before the log was seen.

    The policy that `fit_log` made from the same log is recognised, and gets the verdict that it got there.

    Args:
        policy: A table of `state`, `action` and perhaps `probability` and `stage`, a mapping from states to actions, a
            saved policy, or a `Policy` numbered as the log's task is. States left out follow current practice.
        agent, threshold, seed: Those of the fit that may have made the policy. By default they are the ones noted in
            its file, or else those of `fit_log`.
        log, level, ignore, options: As for `fit_log`.
    """
    read = as_log(log, **options)
    if reason := obstacle(read):
        raise ValueError(reason)
    panel, stages = panel_of(read, ignore)
    names = {key: options[key] for key in ("state", "action") if options.get(key)}
    staged = panel.task if stages and stages.splits_states else None
    partial = read_partial_policy(policy, read.task, staged=staged, **names)
    notes = _notes(partial, "the log", "follows current practice")
    if stages and partial.task is read.task:
        # An action that the log never shows at a stage is not offered there, so practice stands in for it.
        weights = partial.weights[stages.states]
        offered = ~(weights * ~panel.task.allowed).any(axis=1, keepdims=True)
        partial = replace(partial, task=panel.task, weights=weights * offered)
        if lost := int(np.sum(~offered)):
            notes += (f"Practice is kept in {counted(lost, 'state')} at whose stage the policy's action never occurs.",)

    default = Origin("", 0, THRESHOLD, DEFAULT_AGENT)
    noted = Origin.read(partial.origin) or default
    is_noted = noted.log == fingerprint(read.dataset)
    origin = noted if is_noted else default
    seed, threshold = origin.seed if seed is None else seed, origin.threshold if threshold is None else threshold
    proposer = proposer_of(agent_spec(origin.built_in_agent if agent is None else agent), seed)
    prior = stages.prior if stages else None
    evidence = Evidence(panel, proposer=proposer, prior=prior, level=level, threshold=threshold, seed=seed)
    given, advised = partial.completed(evidence.practice.policy).probabilities, evidence.recommendation.policy
    is_advised = np.abs(given - advised.probabilities)[~panel.task.terminal].max() <= ROUNDING
    # Mixtures that were rounded on their way through a spreadsheet stand for the exact ones.
    exact = panel.task.terminal | is_advised & (given.max(axis=1) < 1)
    whole = panel.task.policy(np.where(exact[:, None], advised.probabilities, given))
    whole = whole if departs(whole.probabilities, advised.probabilities, panel.task).any() else advised
    verdict = evidence.verdict(whole.probabilities, is_fixed=not (is_advised or is_noted))
    return Judgement(verdict, whole, panel.task, read.account, notes)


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
