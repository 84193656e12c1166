"""Hard constraints: a known expert's actions are exactly the ε-ball of every state (Benac et al., section 4)."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel


@dataclass(frozen=True, eq=False)
class Constraints:
    """The `[S, A]` policy of an expert, whose ε is learned if it is None."""

    policy: Array
    epsilon: float | None = None

    @property
    def taken(self) -> Array:
        return self.policy > 0

    def violations(self, q: Array, states: Array, task: Task, epsilon: float) -> Array:
        """Return `[states, draws]`: by how much `[states, draws, A]` Q-values break the constraints."""
        result = np.empty(q.shape[:2])
        _fill(np.ascontiguousarray(q), 1.0 * self.taken[states], task.allowed[states], float(epsilon), result)
        return result

    def unmet(self, q: Array, task: Task, epsilon: float) -> str:
        """Return a message that names the constraint that `[S, A]` Q-values break most."""
        live = np.flatnonzero(~task.terminal)
        state = live[self.violations(q[live, None], live, task, epsilon).argmax()]
        actions = np.flatnonzero(task.allowed[state])
        best = q[state, actions].max()
        action = max(actions, key=lambda action: violation(q[state, action], self.taken[state, action], best, epsilon))
        return self.unmet_at(state * task.n_actions + action, task, epsilon)

    def unmet_at(self, pair: int, task: Task, epsilon: float) -> str:
        wish = "takes it, but it stays more than" if self.taken.flat[pair] else "never takes it, but it stays within"
        return (
            f"no model was found that explains {task.place(pair)}: the expert {wish} ε = {epsilon:g} of the best "
            "action; check the expert and ε, or leave them out to learn the behaviour from the log"
        )


@inlined
def violation(value: float, taken: bool, best: float, epsilon: float) -> float:
    """Return by how much an action lies on the wrong side of the edge of the ε-ball. On the edge, it is inside."""
    excess = best - value - epsilon
    if taken:
        return max(excess, 0.0)
    return 0.0 if excess > 0 else 1e-12 * (abs(best) + epsilon) + 1e-100 - excess


@inlined
def state_violation(q: Array, taken: Array, allowed: Array, epsilon: float) -> float:
    """Return the total violation in one state, from `[A]` arrays."""
    best, best_taken, total = -np.inf, -np.inf, 0.0
    for action in range(len(q)):
        if allowed[action] and q[action] > best:
            best = q[action]
        if taken[action] > 0 and q[action] > best_taken:
            best_taken = q[action]
    if epsilon == 0:  # no continuous draw has exact ties, so it is enough that the best action is the expert's
        return best - best_taken
    for action in range(len(q)):
        if allowed[action]:
            total += violation(q[action], taken[action] > 0, best, epsilon)
    return total


@kernel
def _fill(q: Array, taken: Array, allowed: Array, epsilon: float, out: Array) -> None:
    for state in range(len(q)):
        for draw in range(q.shape[1]):
            out[state, draw] = state_violation(q[state, draw], taken[state], allowed[state], epsilon)
