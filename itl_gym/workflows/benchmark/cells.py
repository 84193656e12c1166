"""One cell of a sweep: one agent, fitted on one dataset and scored."""

import time
import warnings
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from itl_gym.core import Dataset, FiniteMDP, Policy, Task
from itl_gym.core.arrays import generator
from itl_gym.evaluation.metrics import transition_error
from itl_gym.evaluation.recording import record
from itl_gym.inference.priors.rewards import with_known_rewards
from itl_gym.io.endings import evident_terminals, start_distribution
from itl_gym.planning import solve
from itl_gym.workflows.benchmark.arena import Arena, exact_return, sampled_return, worth
from itl_gym.workflows.benchmark.parallel import alone
from itl_gym.workflows.specs import Spec, make_agent
from itl_gym.workflows.specs.user_code import described

Outcome: TypeAlias = dict[str, Any]
"""A cell's measurements, as values that JSON can hold."""


class Seeds(NamedTuple):
    log: int
    agent: int
    rollouts: int
    rewards: int


@dataclass(frozen=True)
class Trial:
    """One dataset. Every agent gets the same log, the same seed, the same rollout draws and the same new rewards."""

    arena: Arena
    episodes: int
    number: int
    seed: int

    @property
    def seeds(self) -> Seeds:
        """These follow from the trial alone, never from its place in a sweep or from who runs it."""
        return Seeds(*np.random.SeedSequence([self.seed, self.episodes, self.number]).generate_state(4).tolist())


@dataclass(frozen=True)
class Cell:
    trial: Trial
    agent: Spec
    transfer: bool

    @property
    def identity(self) -> str:
        trial = self.trial
        return repr(
            (trial.arena.identity, trial.episodes, trial.number, trial.seed, self.agent.identity, self.transfer)
        )


def run_cell(cell: Cell) -> Outcome:
    """Return a cell's measurements. If the agent fails, they are those made so far and an `error`."""
    with alone():
        dataset, task = _log(cell.trial)
        columns = dataset.states, dataset.actions, dataset.next_states
        outcome: Outcome = {"transitions": len(dataset), "checksum": zlib.crc32(np.concatenate(columns).tobytes())}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            for category in (UserWarning, RuntimeWarning):
                warnings.simplefilter("always", category)
            try:
                _measure(cell, dataset, task, outcome)
            except (Exception, SystemExit) as error:
                outcome["error"] = described(error)
    if caught:
        outcome["warning"] = " ".join(str(caught[0].message).split())
    return outcome


def _measure(cell: Cell, dataset: Dataset, task: Task, outcome: Outcome) -> None:
    arena, seeds = cell.trial.arena, cell.trial.seeds
    world, behaviour = arena.world, arena.behaviour
    agent = make_agent(cell.agent, seed=seeds.agent, expert=behaviour.policy, epsilon=behaviour.epsilon)
    start = time.perf_counter()
    agent.fit(dataset, task)
    outcome["fit_seconds"] = time.perf_counter() - start

    policy = Policy(task.table(agent.policy_), task.offsets)
    returns = sampled_return(world, policy, arena.rollouts, seeds.rollouts)
    outcome.update(rollout=returns.mean, rollout_low=returns.low, rollout_high=returns.high, value=returns.mean)
    if world.mdp:
        outcome.update(exact=exact_return(world, world.mdp, policy).value, value=worth(world, world.mdp, policy).value)
    if task.coordinates is not None and cell.trial.number == 0:
        outcome["policy"] = policy.probabilities.tolist()  # for the report's maps
    if isinstance(model := getattr(agent, "model_", None), FiniteMDP):
        outcome["predicted"] = worth(world, model, policy).value
        if world.mdp:
            outcome["model_error"] = transition_error(world.mdp, model)
    if cell.transfer and world.mdp and hasattr(agent, "plan"):
        changed, best = _new_rewards(cell.trial)
        outcome["transfer_regret"] = best - worth(world, changed, agent.plan(changed.rewards.pair)).value


@lru_cache(maxsize=1)
def _log(trial: Trial) -> tuple[Dataset, Task]:
    """Return all that an agent is given. What the environment does not state is estimated from the log."""
    world, policy = trial.arena.world, trial.arena.behaviour.policy
    dataset = record(world.env, policy, episodes=trial.episodes, seed=trial.seeds.log, max_steps=world.horizon)
    task = world.task
    if world.mdp is None:
        initial = start_distribution(dataset.states, dataset.episodes, task.n_states)
        task = task.replace(initial=initial, terminal=evident_terminals(dataset, task.n_states))
    return dataset, with_known_rewards(dataset, task)


@lru_cache(maxsize=1)
def _new_rewards(trial: Trial) -> tuple[FiniteMDP, float]:
    """Return the true dynamics with a random reward for each pair, and the optimal policy's value there."""
    world = trial.arena.world
    assert world.mdp is not None
    rewards = generator(trial.seeds.rewards).random(world.task.shape)
    if world.task.criterion == "discounted" and world.task.discount == 1:
        rewards -= 1  # costs, or a policy that never finishes would be worth any amount
    changed = world.mdp.with_rewards(rewards)
    return changed, worth(world, changed, solve(changed).policy).value
