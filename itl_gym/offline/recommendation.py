"""Where a log supports changing current practice, and why practice is kept elsewhere."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.decision import Cautious
from itl_gym.inference.posterior import Posterior
from itl_gym.offline.practice import departs

THRESHOLD = 0.65
"""The probability with which a change must beat current practice in its state."""
NEGLIGIBLE = 0.1
"""An advantage is negligible below this share of how far one step's outcome typically lies from what was expected."""
HABITUAL = 0.9
"""An action taken this often is what practice is."""
UNBIASED = Cautious(always=0, unseen=0, avoided=0, tied=0, rounds=3)
"""The default decision with no margins. Drawn Q-values are centred on its, which have checked the prior."""

CHANGE, BEST, IF_EXPERT = "change", "practice is best", "best only if the behaviour is expert"
NO_DIFFERENCE, NEVER_TRIED, TOO_LITTLE = "no difference", "never tried", "too little data"
FAILED_CHECK, TERMINAL = "failed check", "terminal"


@dataclass(frozen=True, eq=False)
class Recommendation:
    """A policy that departs from current practice only where the log supports it.

    Attributes:
        status: `[S]`: "change", "terminal", or why practice is kept.
        advantage: `[3, S, A]`: the mean and interval of Q(s, a) less the mean Q of current practice there.
    """

    policy: Policy
    practice: Policy
    status: Array
    advantage: Array


@dataclass(frozen=True, eq=False)
class Standard:
    """What a change must show.

    Attributes:
        practice: The `[S, A]` table of current practice.
        margin: The size of an advantage that is negligible.
    """

    practice: Array
    margin: float
    threshold: float
    level: float

    def supported(self, posterior: Posterior, candidate: Array) -> tuple[Array, Array]:
        """Return the table that is `candidate` where it was logged and probably gains, and practice elsewhere.

        It also returns the `advantage` of a `Recommendation`.
        """
        task, logged, centre = posterior.task, posterior.visits > 0, UNBIASED.plan(posterior).q
        # An action that was never taken in a state may not be possible there, so the best logged one stands in for it.
        best_logged = task.policy(np.where(logged, centre, -np.inf).argmax(axis=1)).probabilities
        proposed = np.where((candidate * ~logged).any(axis=1, keepdims=True), best_logged, candidate)
        advantage, better = np.empty((3, *task.shape)), np.empty(task.n_states)
        for states in np.array_split(np.arange(task.n_states), min(task.n_states, 1 + posterior.q.size // 2_000_000)):
            q = np.where(task.allowed[states], posterior.q[:, states], 0)
            q += np.where(task.active[states], centre[states] - q.mean(axis=0), 0)
            gaps = q - (q * self.practice[states]).sum(axis=2, keepdims=True)
            gaps = np.where(np.abs(gaps) > 1e-8 * np.abs(q).max(), gaps, 0)
            advantage[:, states] = (
                gaps.mean(axis=0),
                *np.quantile(gaps, [0.5 - self.level / 2, 0.5 + self.level / 2], 0),
            )
            better[states] = np.mean((gaps * proposed[states]).sum(axis=2) > 0, axis=0)

        gain, low, _ = (advantage * proposed).sum(axis=2)
        pointless = self._alike(advantage, logged) & (low <= 0)
        pointless |= ((self.practice * proposed).sum(axis=1) >= HABITUAL) & (gain <= NEGLIGIBLE * self.margin)
        change = logged.any(axis=1) & (better >= self.threshold) & (gain > 0) & ~pointless
        return np.where(change[:, None], proposed, self.practice), np.where(task.allowed, advantage, np.nan)

    def statuses(
        self, table: Array, withdrawn: Array, advantage: Array, posterior: Posterior, plain: Posterior
    ) -> Array:
        """Return each state's status. `plain` is the posterior without the behaviour, and `withdrawn` an `[S]` mask."""
        task, logged = posterior.task, posterior.visits > 0
        usual, tried = self.practice >= HABITUAL, logged.sum(axis=1)
        best, plainly_best = (
            (each.probability_best * usual).sum(axis=1) >= self.threshold for each in (posterior, plain)
        )
        if_expert = best & (tried > 0) & (posterior.expertise > 0.5) & (not posterior.behaviour.untested)
        cases = {
            TERMINAL: task.terminal,
            CHANGE: departs(table, self.practice, task),
            FAILED_CHECK: withdrawn,
            BEST: (task.allowed.sum(axis=1) == 1) | (tried > 1) & plainly_best,
            NO_DIFFERENCE: self._alike(advantage, logged),
            IF_EXPERT: if_expert,
            NEVER_TRIED: tried == 1,
        }
        return np.select(list(cases.values()), list(cases), TOO_LITTLE)

    def _alike(self, advantage: Array, logged: Array) -> Array:
        """Return `[S]`: whether several actions were logged, and all are known to be within the margin of practice."""
        return (logged.sum(axis=1) > 1) & ((np.abs(advantage).max(axis=0) <= self.margin) | ~logged).all(axis=1)
