"""Safe policy improvement with soft baseline bootstrapping (Nadjahi et al. 2019; Scholl et al. 2022)."""

from dataclasses import dataclass

import numpy as np

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.agents.pessimism import worst_where
from itl_gym.agents.spibb import baseline
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.planning import evaluate

MAX_IMPROVEMENTS = 200


@dataclass
class SoftSPIBB(CountingAgent):
    """Improve on the behaviour b within Σₐ e(s, a) · |π − b| ≤ ε in each state, by the authors' greedy steps.

    The error e is √(2 log(2SA / δ) / count), so an unseen pair keeps its probability.

    Args:
        epsilon: ε.
        delta: δ.
        lower: Count only the increases of probability, as Lower-Approx-Soft-SPIBB does.
        behaviour: The policy that made the log. By default, the logged frequencies.
    """

    epsilon: float = 1.0
    delta: float = 1.0
    lower: bool = False
    behaviour: Policy | None = None

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        check_not_negative(epsilon=self.epsilon)
        if not 0 < self.delta <= 1:
            raise ValueError(f"delta must be above 0 and at most 1, not {self.delta}")
        task, model = model.task, worst_where(model, visits == 0)
        policy = behaviour = baseline(self.behaviour, visits, task)
        with np.errstate(divide="ignore"):
            errors = np.sqrt(2 * np.log(2 * visits.size / self.delta) / visits)
        for _ in range(MAX_IMPROVEMENTS):
            q, proposal = np.where(task.allowed, evaluate(model, Policy(policy)).q, 0), behaviour.copy()
            _move_probability(q, q.argsort(axis=1), errors, float(self.epsilon), bool(self.lower), proposal)
            improved = ((proposal - policy) * q).sum(axis=1, keepdims=True) > 1e-10 * np.abs(q).max(axis=1)[:, None]
            if not improved.any():
                break
            policy = np.where(improved, proposal, policy)
        return task.policy(policy)


@kernel
def _move_probability(q: Array, worst_first: Array, errors: Array, epsilon: float, lower: bool, policy: Array) -> None:
    """Empty the worst actions in turn, each into the action that gains most for its error, while the budget lasts."""
    n_states, n_actions = q.shape
    for state in range(n_states):
        budget = epsilon
        for giver in worst_first[state]:
            taker, best_rate = -1, 0.0
            for action in range(n_actions):
                rate = (q[state, action] - q[state, giver]) / errors[state, action]
                if rate > best_rate:
                    taker, best_rate = action, rate
            if taker < 0 or (not lower and errors[state, giver] == np.inf):
                continue
            giving, taking = errors[state, giver], errors[state, taker]
            mass = min(policy[state, giver], budget / taking if lower else budget / (2 * max(giving, taking)))
            policy[state, giver] -= mass
            policy[state, taker] += mass
            budget = max(budget - mass * (taking if lower else giving + taking), 0.0)
