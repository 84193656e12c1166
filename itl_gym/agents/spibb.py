"""Safe policy improvement with baseline bootstrapping (Laroche et al. 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.agents.pessimism import worst_where
from itl_gym.core import FiniteMDP, Policy, Task
from itl_gym.core.arrays import Array
from itl_gym.planning import solve


@dataclass
class SPIBB(CountingAgent):
    """Keep the behaviour's probability of rarely seen actions, and give the rest to the best other action.

    Args:
        threshold: Pairs seen at most this often keep their probability.
        smoothing: Added to every count of next states.
        behaviour: The policy that made the log. By default, the logged frequencies. If it is given, the pairs that
            were never logged are worth the least possible.
    """

    threshold: int = 10
    smoothing: float = 0.0
    behaviour: Policy | None = None

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        """Solve the MDP in which choosing an action means giving it all the probability that is free to move."""
        check_not_negative(threshold=self.threshold)
        if self.behaviour is not None:
            model = worst_where(model, visits == 0)
        task, trusted = model.task, visits > self.threshold
        behaviour = baseline(self.behaviour, visits, task)
        kept, free = behaviour * ~trusted, (behaviour * trusted).sum(axis=1)
        choices = np.where(trusted.any(axis=1, keepdims=True), trusted, np.arange(task.n_actions) == 0)

        states, actions = np.nonzero(choices)
        tables = kept[states]
        tables[np.arange(len(states)), actions] += free[states]
        choice, action = np.nonzero(tables)
        entries = states[choice] * task.n_actions + actions[choice], states[choice] * task.n_actions + action
        mix = sparse.csr_array((tables[choice, action], entries), shape=(kept.size, kept.size))
        rewards = (mix @ model.expected_rewards.ravel()).reshape(task.shape)
        best = solve(FiniteMDP(task.replace(rewards=rewards, allowed=choices), model.transitions.mixed(mix))).policy
        return task.policy(kept + free[:, None] * best.probabilities)


def baseline(behaviour: Policy | None, visits: Array, task: Task) -> Array:
    """Return the `[S, A]` probabilities of the behaviour if it is given, and else the logged frequencies."""
    return task.table(task.policy(visits) if behaviour is None else behaviour)
