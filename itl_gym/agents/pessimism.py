"""The worst case, as the pessimistic baselines use it."""

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.draws import sampling_discount


def least_value(model: FiniteMDP) -> float:
    """Return a bound below the return of any policy under any dynamics, given a model's rewards."""
    task, rewards = model.task, model.rewards
    by_successor = rewards.arrival + (0 if rewards.table is None else np.append(rewards.table.min(axis=(0, 1)), 0))
    by_successor = by_successor + rewards.pair[task.active].min()
    ends = np.append(task.terminal, model.transitions.can_end)
    for_ever = by_successor[:-1][~task.terminal].min() / (1 - sampling_discount(task))
    return float(by_successor[ends].min(initial=for_ever))


def worst_where(model: FiniteMDP, distrusted: Array) -> FiniteMDP:
    """Return a discounted model in which the pairs of an `[S, A]` mask end the episode with the least value."""
    task, pairs = model.task, np.flatnonzero(distrusted)
    kept = model.transitions.mixed(sparse.diags_array(1.0 * ~distrusted.ravel())).matrix
    ended = sparse.csr_array((np.ones(len(pairs)), (pairs, np.full(len(pairs), task.n_states))), kept.shape)
    rewards = np.where(distrusted, least_value(model), model.expected_rewards)
    discounted = task.replace(rewards=rewards, criterion="discounted", discount=sampling_discount(task))
    return FiniteMDP(discounted, Transitions.from_sparse(kept + ended, *task.shape))
