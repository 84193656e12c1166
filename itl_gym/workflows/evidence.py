"""From a log as it was read to the evidence that it holds. Fitting and evaluating share this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from itl_gym.core import Dataset, FiniteMDP, Policy, Task
from itl_gym.core.arrays import Array
from itl_gym.io.logs import Log
from itl_gym.io.wording import listing, nearest, plain, quoted
from itl_gym.offline.panel import Panel, centred
from itl_gym.offline.stages import Stages
from itl_gym.workflows.specs import Spec, make_agent
from itl_gym.workflows.specs.user_code import described

DEFAULT_AGENT = "constrained"


def obstacle(log: Log) -> str | None:
    """Return why a log can give no verdict on any policy, or None if it can."""
    if not log.has_actions:
        return "the log has no actions, so there is no policy to choose; name the action column"
    if not log.has_rewards:
        return "the log has no rewards, so no policy is better than another; give a reward column or a rewards table"
    if (log.task.active.sum(axis=1) <= 1).all():
        return "no state has more than one action, so there is no policy to choose"
    return None


def panel_of(log: Log, ignore: str | Sequence[str]) -> tuple[Panel, Stages | None]:
    """Return a log's steps for the verdict. With a horizon, they are in states that have stages."""
    if log.task.discount == 1 and not log.dataset.terminated.any():
        raise ValueError(
            "no episode in the log ends, so at discount 1 a policy's total reward has no limit; give --horizon if"
            " episodes have a set length, a discount below 1 if recording only stopped, or mark the endings with"
            " terminal states or a terminated column"
        )
    panel = Panel(_with_unfinished(log), log.task, log.stages, log.times, _columns(log, ignore), log.horizon)
    if log.horizon is None:
        return panel, None
    stages = Stages.of(panel)
    return stages.applied(panel), stages


class Proposer:
    """Fits a new copy of an agent to any part of a log.

    Attributes:
        model: The model from the largest part so far, if the agent learns one.
    """

    def __init__(self, spec: Spec, seed: int) -> None:
        self._spec, self._seed, self._steps = spec, seed, 0
        self.model: FiniteMDP | None = None
        make_agent(spec, seed=seed)  # a bad setting is refused before the log is read

    def __call__(self, dataset: Dataset, task: Task) -> Array:
        agent: Any = make_agent(self._spec, seed=self._seed)
        try:
            agent.fit(dataset, task)
            table = task.table(Policy(task.table(agent.policy_)))
        except Exception as error:
            raise ValueError(f"the agent {self._spec.label} failed: {described(error)}") from error
        if len(dataset) > self._steps and isinstance(own := getattr(agent, "model_", None), FiniteMDP):
            self.model, self._steps = FiniteMDP(task, own.transitions), len(dataset)
        return table


def proposer_of(spec: Spec, seed: int) -> Proposer | None:
    """Return None for the default agent, whose fits the evidence holds already."""
    return None if spec.identity == DEFAULT_AGENT else Proposer(spec, seed)


def _with_unfinished(log: Log) -> Dataset:
    """Return the dataset with each pair's rewards moved to their mean over its unfinished steps too.

    Those steps have no next state, so they are not in the dataset, and yet they may have earned more or less than the
    rest. Rewards that follow from the transition need no such help.
    """
    data, rest, n_actions = log.dataset, log.unfinished, log.task.n_actions
    if rest is None or data.rewards is None:
        return data
    pairs, successors = data.steps(log.task)
    transitions = np.unique(pairs * (log.task.n_states + 1) + successors, return_inverse=True)[1]
    if not centred(data.rewards, transitions).any():
        return data
    size, others = log.task.active.size, rest.states * n_actions + rest.actions
    counts = np.bincount(pairs, data.step_weights, size)
    means = np.bincount(pairs, data.step_weights * data.rewards, size) / np.maximum(counts, 1e-300)
    excess = np.bincount(others, rest.rewards - means[others], size)[pairs]
    return replace(data, rewards=data.rewards + excess / (counts + np.bincount(others, minlength=size))[pairs])


def _columns(log: Log, ignore: str | Sequence[str]) -> dict[str, Array]:
    """Return the unused columns to check, as floats or as the numbers of their categories."""
    frame, ignored = log.other_columns, [ignore] if isinstance(ignore, str) else list(ignore)
    names = [str(name) for name in frame.columns]
    for name in ignored:
        if plain(name) not in map(plain, names):
            hint = f"the nearest are {listing(nearest(name, names))}" if names else "there are none"
            raise ValueError(f"--ignore {quoted(name)} is not one of the log's unused columns; {hint}")
    return {
        str(name): cells.to_numpy() if cells.dtype.kind == "f" else cells.cat.codes.to_numpy(np.int64)
        for name, cells in frame.items()
        if plain(name) not in map(plain, ignored)
    }
